"""Checking that a model has the probabilities that a method or a decoder needs."""

import warnings
from typing import Any

import numpy as np

from sksoftmargin._core.model import Model
from sksoftmargin._core.parameters import check_number, check_option
from sksoftmargin._objective.losses import LOSSES

# Beyond this beta * cost, the scores show the margin and say next to nothing about probabilities.
_MAX_PROBABLE_SHARPNESS = 20


def has_probabilities(estimator: Any) -> bool:
    """Whether the fitted model, or the one that fitting would give, has a finite beta."""
    if estimator.__sklearn_is_fitted__():
        is_finite = estimator.model_.beta < np.inf
    else:
        loss = LOSSES.get(estimator.loss) if isinstance(estimator.loss, str) else None
        is_finite = (loss is None or loss.uses_beta) and not np.array_equal(estimator.beta, np.inf)
    if not is_finite:
        raise AttributeError(
            "There are no probabilities at beta=inf, nor for max-margin, the perceptron or MIRA. "
            "CalibratedTagger and scikit-learn's CalibratedClassifierCV supply them."
        )
    return True


def warn_if_too_sharp(model: Model) -> None:
    sharpness = model.beta * np.max(model.cost)
    is_biased = model.loss_name == "softmax_margin" and not model.is_calibrated
    if is_biased and sharpness > _MAX_PROBABLE_SHARPNESS:
        warnings.warn(
            f"beta times the largest cost is {sharpness:.4g}, which is too large for "
            "probabilities, and so for decoder='min_cost'. Divide the costs by a common factor "
            "or lower beta until the product is about 5, train with loss='log_likelihood', "
            "or calibrate the model.",
            stacklevel=4,
        )


def check_decoder(estimator: Any, loss_name: str, beta: float) -> None:
    decoder = check_option(estimator.decoder, "decoder", estimator._decoders)
    if decoder != "map" and beta == np.inf:
        raise ValueError(
            f"decoder={decoder!r} needs predict_proba, which loss={loss_name!r} with beta={beta} "
            "lacks; use decoder='map', a finite beta, or calibration."
        )
    if hasattr(estimator, "threshold"):
        check_number(estimator.threshold, "threshold", most=1)


def recheck_decoder(estimator: Any, model: Model) -> None:
    """Check the decoder before a prediction, since it may have been set after the fit."""
    if model.decoder != "map":
        check_decoder(estimator, model.loss_name, model.beta)
    if model.decoder == "min_cost":
        warn_if_too_sharp(model)
