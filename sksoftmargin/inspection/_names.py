"""The fitted model inside an estimator, and the names of its states and features."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.model import ChainModel, Model
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._wrapped import Nesting, unwrap


def find_chain(estimator: Any) -> ChainModel:
    core = unwrap(estimator).predictor()
    if not isinstance(model := core.model_, ChainModel):
        pairs = [name for name in ("template_tables_", "interaction_") if hasattr(core, name)]
        advice = f" The weights that join its labels are in {pairs[0]}." if pairs else ""
        raise TypeError(f"{type(core).__name__} has no transitions; a chain tagger does.{advice}")
    return model


def shown_weights(model: Model) -> tuple[Floats, Floats]:
    """Return coefficients and intercepts for each state. Of two classes, each opposes the other."""
    coef, intercept = model.node_weights()
    factor = len(coef) // len(np.atleast_2d(model.coef))
    return factor * coef, factor * intercept


def input_names(nesting: Nesting, feature_names: ArrayLike | None) -> Array:
    """Name the columns of the model's X."""
    model, count = nesting.core, nesting.core.n_features_in_
    if feature_names is not None:
        names = np.asarray(feature_names, object)
        if names.shape != (count,):
            raise ValueError(
                f"feature_names must name the model's {count} input features, but has shape "
                f"{names.shape}."
            )
    elif hasattr(model, "feature_names_in_"):
        names = model.feature_names_in_
    elif len(names := _names_out(nesting.transformers)) != count:
        names = object_array(f"x{column}" for column in range(count))
    return names


def _names_out(transformers: list[Any]) -> Array:
    names = None
    for transformer in transformers:
        try:
            names = transformer.get_feature_names_out(names)
        except AttributeError:  # A later step, such as a vectorizer, may yet name its own.
            names = None
    return object_array(() if names is None else names)
