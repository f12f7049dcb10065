"""The fitted model inside an estimator, and the names of its states and features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._meta.wrapped import Unwrapped, unwrap


def find_model(estimator: Any) -> Unwrapped:
    inner = unwrap(estimator)
    if not isinstance(inner.model, BaseStructuredEstimator):
        raise TypeError(
            "estimator must be one of sksoftmargin's, or a pipeline or search that ends in one, "
            f"not {type(inner.model).__name__}."
        )
    check_is_fitted(inner.model)
    return inner


def find_chain(estimator: Any) -> Any:
    model = find_model(estimator).model
    if not hasattr(model, "transition_"):
        pairs = [name for name in ("template_tables_", "interaction_") if hasattr(model, name)]
        advice = f" The weights that join its labels are in {pairs[0]}." if pairs else ""
        raise TypeError(f"{type(model).__name__} has no transitions; a chain tagger does.{advice}")
    return model


def column_names(inner: Unwrapped, feature_names: ArrayLike | None) -> Array:
    """Name the columns of ``coef_``."""
    return input_names(inner, feature_names)[getattr(inner.model, "kept_features_", slice(None))]


def input_names(inner: Unwrapped, feature_names: ArrayLike | None) -> Array:
    """Name the columns of the model's X."""
    model, count = inner.model, inner.model.n_features_in_
    if feature_names is not None:
        names = np.asarray(feature_names, object)
        if names.shape != (count,):
            raise ValueError(
                f"feature_names must name the model's {count} input features, but has shape "
                f"{names.shape}."
            )
    elif hasattr(model, "feature_names_in_"):
        names = model.feature_names_in_
    elif len(names := _names_out(inner.transformers)) != count:
        names = object_array(f"x{column}" for column in range(count))
    return names


def _names_out(transformers: tuple[Any, ...]) -> Array:
    names = None
    for transformer in transformers:
        try:
            names = transformer.get_feature_names_out(names)
        except AttributeError:  # A later step, such as a vectorizer, may yet name its own.
            names = None
    return object_array(() if names is None else names)
