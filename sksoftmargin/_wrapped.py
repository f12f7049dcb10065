"""The protocol of wrappers, and the one way to look inside any nesting of them."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.saving import Versioned, shallow_copy
from sksoftmargin._core.stream import Stage
from sksoftmargin._core.typing import Ints


class Translation(NamedTuple):
    """Examples in the terms of the estimator inside a wrapper."""

    X: Any
    y: Any = None
    weight: Any = None


class Prepared(NamedTuple):
    """A wrapper's training data, which serves any values of its tagger's parameters."""

    X: Any
    y: Any
    params: dict[str, Any]  # sample_weight and sample_cost
    context: Any  # what else the wrapper has learnt


class Wrapper(Versioned, MetaEstimatorMixin, BaseEstimator):
    """Fits a copy of ``estimator`` as ``estimator_``, and predicts through it."""

    estimator: Any

    def _given_estimator(self) -> Any:
        return self.estimator

    def _view(self, tagger: Any) -> Any:
        """Return the innermost estimator as this wrapper predicts with it."""
        return tagger

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. A tagger's ``decoder`` and ``threshold`` need no new fit.

        Parameters
        ----------
        **params : dict
            Its own, and those of the estimator inside as ``estimator__<name>``.

        Returns
        -------
        self
            The estimator.
        """
        is_nested = any(name.startswith("estimator__") for name in params)
        if is_nested and "estimator" not in params:
            self.estimator = self._given_estimator()
        elif is_nested and params["estimator"] is None:
            self.estimator = params.pop("estimator")
            return self.set_params(**params)
        super().set_params(**params)
        pass_on_decoder(self, params)
        return self


class TaggerWrapper(Wrapper, ABC):
    """A wrapper whose input is not its tagger's. It fits in three steps, which a search can call.

    The parameters of the default tagger can be read and set while ``estimator`` is None.
    """

    @abstractmethod
    def _default_estimator(self) -> Any:
        """Return the tagger that None stands for."""

    def _given_estimator(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    @abstractmethod
    def _translate(self, X: Any, y: Any = None, weight: Any = None) -> Translation:
        """Turn the fitted wrapper's X, and any y and weights, into those of ``estimator_``."""

    @abstractmethod
    def _prepare(self, X: Any, y: Any, **params: Any) -> Prepared:
        """Check the arguments of ``fit``, and turn them into those of ``_trainee``."""

    def _sequence_of_rows(self, X: Any) -> Ints | None:
        """Return the number of each row's sequence, if X is one table."""
        return None

    def _stream_stage(self) -> Stage:
        """Return what turns the rows of one new stream into those of ``estimator_``."""
        raise TypeError(f"A stream cannot pass through a {type(self).__name__}.")

    def _trainee(self) -> Any:
        """Return a new estimator to fit to the prepared data."""
        return clone(self._given_estimator())

    @abstractmethod
    def _finish(self, prepared: Prepared, trained: Any) -> Self:
        """Set the fitted attributes, and leave the prepared data as it is."""

    def _train(self, prepared: Prepared) -> Self:
        X, y, params, _ = prepared
        trainee = self._trainee()
        return self._finish(prepared, trainee.fit(X, y, **sample_params(trainee, **params)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters of this estimator.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include those of the tagger, as ``estimator__<name>``.

        Returns
        -------
        dict
            The parameters by name.
        """
        params: dict[str, Any] = super().get_params(deep)
        if deep and self.estimator is None:
            defaults = self._default_estimator().get_params()
            params |= {f"estimator__{name}": value for name, value in defaults.items()}
        return params


class Facade:
    """Offers a fitted ``estimator_``, or else None, under the interface of another library."""

    estimator_: Any


class Nesting(NamedTuple):
    """An estimator, and the pipelines, searches and wrappers around it, from the outside in."""

    layers: tuple[Any, ...]
    prefixes: tuple[str, ...]  # of the parameters of each layer, and last of the core's
    core: Any

    @property
    def transformers(self) -> list[Any]:
        return [step for layer in self.layers for step in transformers_of(layer)]

    def find(self, kind: Any) -> Any:
        """Return the outermost layer of a class, or None."""
        return next((layer for layer in self.layers if isinstance(layer, kind)), None)

    def outside(self, layer: Any) -> Self:
        """Return the part of the nesting that has this layer as its core."""
        depth = list(map(id, self.layers)).index(id(layer))
        return type(self)(self.layers[:depth], self.prefixes[: depth + 1], layer)

    def predictor(self) -> Any:
        """Return the fitted core, with the temperature and the decoder of any calibration."""
        if not (isinstance(core := self.core, Versioned | Facade) and hasattr(core, "predict")):
            raise TypeError(
                "Expected an estimator of sksoftmargin, or a pipeline, search or wrapper that ends "
                f"in one, not {type(core).__name__}."
            )
        check_is_fitted(core)
        for layer in reversed(self.layers):
            if isinstance(layer, Wrapper):
                check_is_fitted(layer)
                core = layer._view(core)
        return core

    def translate(self, X: Any, y: Any = None, weight: Any = None) -> Translation:
        """Take examples through all the fitted layers, to the core."""
        for layer in self.layers:
            X = transform_through(layer, X)
            if isinstance(layer, TaggerWrapper):
                X, y, weight = layer._translate(X, y, weight)
        return Translation(X, y, weight)

    def sequence_of_rows(self, X: Any) -> Ints | None:
        """Return the number of each row's sequence, if the fitted layers take one table."""
        wrapper: TaggerWrapper | None = self.find(TaggerWrapper)
        return wrapper and wrapper._sequence_of_rows(self.outside(wrapper).translate(X).X)

    def around(self, core: Any) -> Any:
        """Return a shallow copy of the pipelines and tagger wrappers, with another core."""
        for layer in reversed(self.layers):
            if isinstance(layer, Pipeline):
                core = ending_in(layer, core)
            elif isinstance(layer, TaggerWrapper):
                inner, core = core, shallow_copy(layer)
                setattr(core, "estimator_" if hasattr(layer, "estimator_") else "estimator", inner)
        return core


def unwrap(estimator: Any, *, fitted: bool = True) -> Nesting:
    """Look inside an estimator: at its fitted parts where it has them, or at the given ones."""
    layers, prefixes = [], [""]
    while (inside := _inside(estimator, fitted)) is not None:
        layers.append(estimator)
        name, estimator = inside
        prefixes.append(f"{prefixes[-1]}{name}__")
    return Nesting(tuple(layers), tuple(prefixes), estimator)


def _inside(estimator: Any, fitted: bool) -> tuple[str, Any] | None:
    """Return the name of the parameter that holds the next estimator, and that estimator."""
    if isinstance(estimator, FrozenEstimator):
        return ("estimator", estimator.estimator) if fitted else None
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return name, last
    if isinstance(estimator, Wrapper):
        is_fitted = fitted and hasattr(estimator, "estimator_")
        return "estimator", estimator.estimator_ if is_fitted else estimator._given_estimator()
    if isinstance(estimator, Facade) and fitted and estimator.estimator_ is not None:
        return "estimator", estimator.estimator_
    if hasattr(estimator, "estimator") and not fitted:
        return "estimator", estimator.estimator
    if hasattr(estimator, "estimator") and hasattr(estimator, "refit"):  # any search
        return "estimator", getattr(estimator, "best_estimator_", estimator.estimator)
    return None


def transformers_of(layer: Any) -> list[Any]:
    """Return the steps of a pipeline before its last, with any pipeline among them unpacked."""
    return _unpacked(layer.steps[:-1]) if isinstance(layer, Pipeline) else []


def _unpacked(steps: list[tuple[str, Any]]) -> list[Any]:
    parts = (_unpacked(step.steps) if type(step) is Pipeline else [step] for _, step in steps)
    return [step for part in parts for step in part if step not in (None, "passthrough")]


def transform_through(layer: Any, X: Any) -> Any:
    for transformer in transformers_of(layer):
        X = transformer.transform(X)
    return X


def ending_in(pipeline: Pipeline, last: Any) -> Pipeline:
    """Return a shallow copy of a pipeline, with another last step."""
    pipeline = shallow_copy(pipeline)
    pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], last)]
    return pipeline


def pass_on_decoder(outer: Any, params: dict[str, Any]) -> None:
    """Give a decoder or threshold that was set at any depth to the estimator that decides."""
    given = unwrap(outer, fitted=False)
    changes = {
        name: params[prefix + name]
        for layer, prefix in reversed([*zip([*given.layers, given.core], given.prefixes)])
        for name in ("decoder", "threshold")
        if prefix + name in params and _decodes(layer)
    }
    for nesting in (given, unwrap(outer)) if changes else ():
        decider = next(filter(_decodes, [*nesting.layers, nesting.core]), None)
        for name, value in changes.items() if decider else ():
            setattr(decider, name, value)


def _decodes(estimator: Any) -> bool:
    return isinstance(estimator, Versioned) and hasattr(estimator, "decoder")


def sample_params(estimator: Any, **params: Any) -> dict[str, Any]:
    """Return the fit parameters by which any weights or costs reach the estimator inside."""
    prefix = ""
    for layer in () if get_config()["enable_metadata_routing"] else unwrap(estimator).layers:
        if isinstance(layer, Wrapper):  # It hands them on itself.
            break
        prefix += f"{layer.steps[-1][0]}__" if isinstance(layer, Pipeline) else ""
    return {prefix + name: value for name, value in params.items() if value is not None}
