"""Finding our estimator inside pipelines, searches and other wrappers."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sksoftmargin._core.saving import Versioned


class TaggerWrapper(Versioned, MetaEstimatorMixin, BaseEstimator, ABC):
    """Turns its input into sequences, and fits one tagger to them as ``estimator_``.

    The parameters of the default tagger can be read and set while ``estimator`` is None.
    """

    estimator: Any

    @abstractmethod
    def _default_estimator(self) -> Any:
        """Return the tagger that None stands for."""

    def _new_estimator(self) -> Any:
        return self._default_estimator() if self.estimator is None else clone(self.estimator)

    def _fit_inner(self, estimator: Any, X: Any, y: Any, **params: Any) -> Any:
        """Fit the tagger. A search steps in here, to share work among its candidates."""
        return estimator.fit(X, y, **params)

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

    def set_params(self, **params: Any) -> Self:
        """Set the parameters of this estimator.

        Parameters
        ----------
        **params : dict
            Its own, and those of the tagger as ``estimator__<name>``.

        Returns
        -------
        self
            The estimator.
        """
        is_nested = any(name.startswith("estimator__") for name in params)
        if is_nested and params.get("estimator", self.estimator) is None:
            params["estimator"] = self._default_estimator()
        super().set_params(**params)
        return self


class Unwrapped(NamedTuple):
    """The innermost estimator, and what its input goes through."""

    model: Any
    transformers: tuple[Any, ...] = ()
    prefix: str = ""  # of the model's fit parameters, as pipelines spell them

    def transform(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X


def unwrap(estimator: Any) -> Unwrapped:
    """Look inside any nesting of wrappers, at their fitted parts where they have them."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        *earlier, (name, last) = estimator.steps
        model, transformers, prefix = unwrap(last)
        own = (step for _, step in earlier if step not in (None, "passthrough"))
        return Unwrapped(model, (*own, *transformers), f"{name}__{prefix}")
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # any search
        return unwrap(getattr(estimator, "best_estimator_", estimator.estimator))
    if getattr(estimator, "_is_calibrator", False):  # It hands on fit parameters itself.
        return unwrap(getattr(estimator, "estimator_", estimator.estimator))._replace(prefix="")
    return Unwrapped(estimator)


def innermost(estimator: Any) -> tuple[Any, str]:
    """Return the unfitted model inside any wrappers, and the prefix that sets its parameters."""
    if isinstance(estimator, Pipeline):
        name, inner = estimator.steps[-1]
    elif isinstance(estimator, TaggerWrapper):
        name, inner = "estimator", estimator._new_estimator()
    elif hasattr(estimator, "estimator") and not isinstance(estimator, FrozenEstimator):
        name, inner = "estimator", estimator.estimator
    else:
        return estimator, ""
    model, prefix = innermost(inner)
    return model, f"{name}__{prefix}"


def sample_params(estimator: Any, **params: Any) -> dict[str, Any]:
    """Return the fit parameters by which any weights or costs reach the model inside."""
    prefix = "" if get_config()["enable_metadata_routing"] else unwrap(estimator).prefix
    return {prefix + name: value for name, value in params.items() if value is not None}
