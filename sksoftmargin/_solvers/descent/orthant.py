"""Quadratic models under an l1 penalty or a floor, which put a kink at zero.

Cutting a Newton step off where weights cross zero ruins it if the features are correlated or
unscaled. Here a weight that reaches zero stays there, and the others adjust to that.
"""

from collections.abc import Callable

import numpy as np

from sksoftmargin._core.typing import Floats

_MAX_STOPS = 500


def stay_in_orthant(
    weights: Floats, signs: Floats, step: Floats, solve: Callable[[Floats], Floats]
) -> Floats:
    """Follow the model downhill from ``weights``, keeping ``signs * weights >= 0``.

    ``step`` leads to the model's minimum, and ``solve`` applies the inverse of its Hessian.
    """
    shape, signs = weights.shape, signs.ravel().copy()
    reached, rest = weights.ravel().copy(), step.ravel().copy()
    corrections = np.empty((min(_MAX_STOPS, len(rest)), len(rest)))
    stopped = []
    for count in range(len(corrections) + 1):
        crossing = np.flatnonzero(signs * (reached + rest) < 0)
        if not len(crossing):
            reached += rest
            break
        shares = -reached[crossing] / rest[crossing]
        first, share = crossing[shares.argmin()], max(shares.min(), 0.0)
        reached += share * rest
        rest *= 1 - share
        reached[first] = signs[first] = 0.0
        if count == len(corrections):
            break
        # Fixing one more weight takes a term of rank one from the inverse.
        unit = np.zeros(shape)
        unit.flat[first] = 1.0
        column = solve(unit).ravel() - corrections[:count, first] @ corrections[:count]
        if not column[first] > 0:
            break
        corrections[count] = column / np.sqrt(column[first])
        rest -= column * (rest[first] / column[first])
        stopped.append(first)
        rest[stopped] = 0.0
    return reached.reshape(shape) - weights
