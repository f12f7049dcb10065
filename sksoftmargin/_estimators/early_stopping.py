"""Holding out data, and scoring weights on it, to stop a fit early."""

from collections.abc import Callable
from itertools import compress, pairwise
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from sksoftmargin._core.model import ChainModel, Model
from sksoftmargin._core.offsets import split_rows
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._estimators.data import Columns, Data
from sksoftmargin._estimators.fitted import fitted_copy
from sksoftmargin._estimators.objective import Estimator, from_table
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.labels import read_once
from sksoftmargin._input.splits import block_offsets, hold_out
from sksoftmargin._objective.problem import Problem


def hold_out_examples(
    estimator: Estimator, data: Data, rng: np.random.Generator
) -> tuple[Data, tuple[Any, Any]]:
    """Return the data with no weight on some examples, and the X and y of those."""
    offsets, weight = data.inputs.offsets, data.weight.copy()
    candidates = np.flatnonzero((weight > 0) & (np.diff(offsets) > 0))
    is_recording = len(candidates) == 1 and issubclass(estimator._record, ChainModel)
    if is_recording and len(blocks := block_offsets(data.y[candidates[0]])) > 3:
        return _hold_out_blocks(data, int(candidates[0]), blocks, estimator.validation_fraction)
    if len(candidates) < 2:
        raise ValueError(f"early_stopping needs more than one {estimator._nouns.example}.")
    codes = data.observations.codes
    labels = codes[offsets[:-1]] if data.shares_label else split_rows(codes, offsets)
    candidates = np.roll(candidates, rng.integers(len(candidates)))  # Neighbours stay together.
    held_out = np.sort(candidates[hold_out(labels[candidates], estimator.validation_fraction)[1]])
    weight[held_out] = 0.0
    X, y = (safe_indexing(each, held_out) for each in (data.inputs.source, data.y))
    return data._replace(weight=weight), (X, y)


def _hold_out_blocks(
    data: Data, index: int, blocks: Ints, fraction: float
) -> tuple[Data, tuple[Any, Any]]:
    """Do the same with stretches of one sequence, which become sequences of their own."""
    offsets, rows, labels = data.inputs.offsets, data.inputs.source[index], data.y[index]
    codes = data.observations.codes[offsets[index] : offsets[index + 1]]
    is_held_out = np.isin(range(len(blocks) - 1), hold_out(split_rows(codes, blocks), fraction)[1])
    firsts = np.flatnonzero(np.diff(is_held_out, prepend=not is_held_out[0]))
    bounds, is_held_out = np.append(blocks[firsts], blocks[-1]), is_held_out[firsts]
    held_out = list(compress(pairwise(bounds.tolist()), is_held_out))
    weight = np.insert(np.delete(data.weight, index), index, data.weight[index] * ~is_held_out)
    offsets = np.insert(offsets, index + 1, offsets[index] + bounds[1:-1])
    X, y = ([whole[start:stop] for start, stop in held_out] for whole in (rows, labels))
    return data._replace(inputs=data.inputs._replace(offsets=offsets), weight=weight), (X, y)


def validator(
    estimator: Estimator, model: Model, problem: Problem, columns: Columns, X: Any, y: Any
) -> Callable[[Floats], float]:
    """Return a function that scores a table of weights on held-out data."""
    candidate = fitted_copy(estimator, model, columns)
    X, y = candidate._read_X(X).source, read_once(y)
    scorer = check_scoring(candidate, estimator.scoring)

    def score(weights: Floats) -> float:
        candidate.model_ = from_table(estimator, model, problem, weights)
        return float(scorer(candidate, X, y))

    return score
