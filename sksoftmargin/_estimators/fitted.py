"""How a record of a model appears as an estimator's attributes, and how those are saved."""

import dataclasses
import functools
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.exceptions import NotFittedError

from sksoftmargin._core.model import Model
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.saving import Versioned, shallow_copy
from sksoftmargin._core.strings import pack_strings, unpack_strings
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.data import Columns
from sksoftmargin._input.sequences import LazyNames
from sksoftmargin.features._names import FeatureNames

Fitted = TypeVar("Fitted", bound="FittedAttributes")

_PARAMETERS = "decoder", "threshold"  # These can be changed with no new fit.


class FittedAttributes(Versioned):
    """Keeps each field of the record in an attribute, such as ``coef_``, that users may assign."""

    _record: ClassVar[type[Model]] = Model
    _public_fields: ClassVar[tuple[str, ...]] = "classes", "cost", "coef", "intercept"

    @classmethod
    @functools.cache
    def _attributes(cls) -> dict[str, str]:
        """Return the attribute for each field."""
        public = *cls._public_fields, "kept_features"
        return {
            name: name if name in _PARAMETERS else f"{name}_" if name in public else f"_{name}"
            for name in (field.name for field in dataclasses.fields(cls._record))
        }

    def __setattr__(self, name: str, value: Any) -> None:
        """Take a list for a fitted array."""
        is_field = name.endswith("_") and name[:-1] in self._public_fields
        super().__setattr__(name, np.array(value) if is_field and type(value) is list else value)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _require_fitted(self) -> None:
        # check_is_fitted builds the tags, which takes as long as tagging a sentence.
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    @property
    def model_(self) -> Any:
        """All that was learnt, as one record. It is for the package's own tools."""
        self._require_fitted()
        own, attributes = vars(self), self._attributes().items()
        return self._record(**{name: own[each] for name, each in attributes if each in own})

    @model_.setter
    def model_(self, model: Model) -> None:
        attributes = self._attributes().items()
        set_attributes(self, {each: getattr(model, name) for name, each in attributes})

    @property
    def columns_(self) -> Columns:
        """The features that X must have. It is for the package's own tools."""
        self._require_fitted()
        own = vars(self)
        names = own.get("_lazy_names", own.get("feature_names_in_"))
        return Columns(own["n_features_in_"], names, own.get("vocabulary_"))

    @columns_.setter
    def columns_(self, columns: Columns) -> None:
        is_lazy = isinstance(columns.names, LazyNames)
        values = {
            "n_features_in_": columns.n_features,
            "feature_names_in_": None if is_lazy else columns.names,
            "_lazy_names": columns.names if is_lazy else None,
            "vocabulary_": columns.vocabulary,
        }
        set_attributes(self, values)

    @functools.cached_property
    def feature_names_in_(self) -> Array:
        """The names of the features, if X had any."""
        if "_lazy_names" not in vars(self):
            raise AttributeError(f"This {type(self).__name__} has no feature_names_in_.")
        names: Array = vars(self)["_lazy_names"].array
        return names

    # What is saved is plain arrays, and nothing that grows with the training data.

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        state.pop("_solver_state", None)
        names = state.pop("feature_names_in_", None)
        if "_lazy_names" in state:
            state["_lazy_names"] = state["_lazy_names"].state
        elif names is not None:
            state["_packed_names"] = None if "vocabulary_" in state else pack_strings(names)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_lazy_names" in state:
            state["_lazy_names"] = FeatureNames(state["_lazy_names"])
        if "_packed_names" in state:
            packed = state.pop("_packed_names")
            names = state["vocabulary_"].names if packed is None else unpack_strings(packed)
            state["feature_names_in_"] = object_array(names)
        super().__setstate__(state)


def set_attributes(estimator: FittedAttributes, values: dict[str, Any]) -> None:
    """Assign the values, and delete the attributes whose value is None."""
    for name, value in values.items():
        if value is None:
            vars(estimator).pop(name, None)
        else:
            vars(estimator)[name] = value


def fitted_copy(estimator: Fitted, model: Model, columns: Columns | None = None) -> Fitted:
    """Return an estimator like this one, that predicts with another model."""
    copy = shallow_copy(estimator)
    copy.model_ = model
    if columns is not None:
        copy.columns_ = columns
    return copy
