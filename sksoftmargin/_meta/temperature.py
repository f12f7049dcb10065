"""The temperature at which a tagger's marginals best predict held-out labels."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._meta.folds import Labelled
from sksoftmargin._meta.wrapped import unwrap

# The logarithms of the temperatures to scan, as multiples of the spread of the scores.
_LOG_GRID = np.arange(-8.0, 9.0)
_SMALLEST_PROBABILITY = 1e-300


class HeldOut(NamedTuple):
    """Scored examples, and what is known of their labels."""

    scored: ScoredExamples
    is_right: Array  # (n_nodes, n_states) of bool
    weight: Floats  # (n_nodes,): 0 where the label says nothing about the temperature

    def log_loss(self, temperature: float, doubt: float) -> float:
        """Return the tokens' log-loss, if each label is wrong with the probability ``doubt``."""
        marginals, _ = self.scored.marginals(1 / temperature)
        right, wrong = (
            np.log(np.maximum(marginals.sum(axis=1, where=states), _SMALLEST_PROBABILITY))
            for states in (self.is_right, ~self.is_right)
        )
        return -float((self.weight * ((1 - doubt) * right + doubt * wrong)).sum())


def score_held_out(estimator: Any, data: Labelled) -> HeldOut:
    """Score examples once, so that each temperature costs only the inference."""
    inner = unwrap(estimator)
    tagger = inner.model
    scored = tagger._scored(inner.transform(data.X))
    # Labels that the tagger never saw come last, and their columns are dropped.
    known = tagger.classes_.tolist()
    present = tagger._observe(data.y, scored.offsets, None, "y")[0].classes.tolist()
    classes = object_array(dict.fromkeys(known + present))
    observations, _ = tagger._observe(data.y, scored.offsets, classes, "y")
    is_right = observations.allows[observations.codes, : len(known)]
    weight = np.ones(len(data.y)) if data.weight is None else data.weight
    is_telling = is_right.any(axis=1) & ~is_right.all(axis=1)
    return HeldOut(
        scored,
        is_right.repeat(tagger._n_hidden, axis=1),
        weight.repeat(np.diff(scored.offsets)) * is_telling,
    )


def best_temperature(folds: list[HeldOut]) -> float:
    """Minimise the log-loss of the tokens of all folds."""
    n_tokens = sum(fold.weight.sum() for fold in folds)
    if not n_tokens:
        raise ValueError(
            "There is nothing to calibrate on: no held-out token has a label that the tagger knows."
        )
    spread = np.mean([_spread(fold.scored) for fold in folds if fold.weight.any()]) or 1.0
    # As in Platt scaling. Without it, data with no mistake would give a temperature of zero.
    doubt = 1 / (max(n_tokens, 1) + 2)

    def log_loss(log_multiple: float) -> float:
        return sum(fold.log_loss(spread * np.exp(log_multiple), doubt) for fold in folds)

    # The log-loss of marginals need not be convex, so a scan finds the valley first.
    coarse = _LOG_GRID[np.argmin([log_loss(each) for each in _LOG_GRID])]
    fine = minimize_scalar(log_loss, bounds=(coarse - 1, coarse + 1), options={"xatol": 1e-4})
    return float(spread * np.exp(fine.x))


def _spread(scored: ScoredExamples) -> float:
    """Return the size of a typical difference between scores."""
    return float(scored.scores.std(axis=1).mean() + np.abs(scored.pair_weights).max(initial=0))
