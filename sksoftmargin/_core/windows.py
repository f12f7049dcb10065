"""Statistics of the rows around each row of one sequence."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sksoftmargin._core.stream import Context
from sksoftmargin._core.typing import Floats

STATISTICS = "mean", "std", "change"


def windows(sizes: Sequence[int], center: bool) -> Context:
    """Return the stage that adds the STATISTICS of each size to the columns of a sequence."""
    reaches = [(size // 2, (size - 1) // 2) if center else (size - 1, 0) for size in sizes]
    before, after = map(max, zip(*reaches))
    return Context(partial(_with_windows, reaches), before, after)


def _with_windows(reaches: list[tuple[int, int]], x: Floats, wanted: slice) -> Floats:
    blocks, describe = [x[wanted]], _of_one if wanted.stop - wanted.start == 1 else _of_many
    for before, after in reaches:
        blocks += describe(x, wanted, min(before, len(x)), min(after, len(x)))
    return np.concatenate(blocks, axis=1)


def _of_one(x: Floats, wanted: slice, before: int, after: int) -> list[Floats]:
    """Describe one row with few calls of numpy, which take most of a stream's time."""
    window = x[max(wanted.start - before, 0) : wanted.stop + after]
    shares = np.full((1, len(window)), 1 / len(window))
    deviations = window - (mean := shares @ window)
    return [mean, np.sqrt(shares @ (deviations * deviations)), window[-1:] - window[:1]]


def _of_many(x: Floats, wanted: slice, before: int, after: int) -> list[Floats]:
    """Describe the rows t - before .. t + after that exist, in a time independent of the size.

    The windows of n = before + after + 1 consecutive rows share one row, their anchor. Each is a
    running sum leftwards from it plus one rightwards. Unlike differences of one long running sum,
    sums of deviations from the anchor lose no precision to an offset or a distant outlier.
    """
    n, t, last = before + after + 1, np.arange(wanted.start, wanted.stop), len(x) - 1
    anchors = t[::n, np.newaxis] + after
    around = anchors + np.arange(1 - n, n)  # (n_anchors, 2n - 1)
    level = x[np.minimum(anchors, last)]
    deviations = x[around.clip(0, last)] - level
    deviations[(around < 0) | (around > last)] = 0.0
    first, final = np.maximum(t - before, 0), np.minimum(t + after, last)
    counts = (final - first + 1)[:, np.newaxis]

    def average(terms: Floats) -> Floats:
        sums = terms[:, n - 1 :: -1].cumsum(axis=1)[:, ::-1] + terms[:, n - 1 :].cumsum(axis=1)
        return np.asarray(sums.reshape(-1, x.shape[1])[: len(t)] / counts)

    shift = average(deviations)
    variance = np.maximum(average(deviations * deviations) - shift * shift, 0.0)
    return [level[:, 0].repeat(n, axis=0)[: len(t)] + shift, np.sqrt(variance), x[final] - x[first]]
