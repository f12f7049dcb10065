"""Small helpers for numpy arrays."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sksoftmargin._core.typing import Array


def frozen(array: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """Return a contiguous read-only view, so that all input shares one compiled signature."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
