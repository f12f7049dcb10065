"""What the package's tools may ask of a fitted estimator, beside its ``model_``."""

from typing import Any

from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._estimators.base import BaseStructuredEstimator, ScoreBreakdown
from sksoftmargin._estimators.data import Inputs
from sksoftmargin._estimators.scoring import checked_inputs
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._input.labels import Observations


def encode(estimator: BaseStructuredEstimator, X: Any) -> Inputs:
    """Check and encode X. The methods that predict take the result in place of X."""
    return checked_inputs(estimator, X)[1]


def score_examples(estimator: BaseStructuredEstimator, X: Any) -> Any:
    """Return the ``ScoredExamples``, on which inference can run at any temperature."""
    return estimator._score(*checked_inputs(estimator, X))


def explain(estimator: BaseStructuredEstimator, X: Any, y: Any) -> ScoreBreakdown:
    """Take apart the score of the output y, for an X with one example."""
    model, inputs = checked_inputs(estimator, X)
    return estimator._explain(model, inputs._replace(source=X), y)


def observe_labels(
    tagger: BaseTagger, y: Any, offsets: Ints, classes: Array | None
) -> Observations:
    """Encode a tagger's y by any classes, or by those that it has."""
    return tagger._observe(y, offsets, classes, "y")[0]


def decoders_of(estimator: BaseStructuredEstimator) -> tuple[str, ...]:
    return estimator._decoders
