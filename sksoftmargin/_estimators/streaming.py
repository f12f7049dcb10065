"""A stream that ends in a fitted chain tagger."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sksoftmargin._core.fixed_lag import Row, scored_rows
from sksoftmargin._core.saving import shallow_copy
from sksoftmargin._core.stream import Stage, Stream, as_rows
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.decoding import recheck_decoder
from sksoftmargin._estimators.scoring import linear_scores


def open_stream(
    tagger: BaseStructuredEstimator, stages: Sequence[Stage], lag: int, return_proba: bool
) -> Stream:
    """Return a stream whose rows pass through these stages to the tagger as it is now."""
    tagger = shallow_copy(tagger)
    model = tagger.model_
    model.check_shapes()
    recheck_decoder(tagger, model)
    if not (model.pair_weights() < np.inf).all() or not np.isfinite(model.transition_coef).all():
        raise ValueError("A weight of pairs holds NaN or infinity, so there are no scores.")

    def score(rows: Any) -> list[Row]:
        inputs, steps = tagger._read_X([as_rows(rows)]), None
        if len(columns := model.transition_features):
            chosen = inputs.features.select(columns).design_matrix()[:, :-1]
            steps = chosen @ model.transition_coef.reshape(len(columns), -1)
        return scored_rows(linear_scores(model, inputs, None), steps)

    return Stream(model, [*stages, score], lag, return_proba)
