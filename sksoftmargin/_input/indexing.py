"""Taking rows of any container."""

from typing import Any

import numpy as np
import sklearn.utils

from sksoftmargin._input.frames import as_column, as_frame, is_column, is_frame

# Public from 1.10; the earlier name is to go in 1.15.
_safe_indexing = getattr(sklearn.utils, "safe_indexing", None) or sklearn.utils._safe_indexing


def safe_indexing(data: Any, rows: Any) -> Any:
    """Like scikit-learn's function, whose earlier releases do not know Arrow."""
    if type(data).__module__.startswith("pyarrow") and (is_frame(data) or is_column(data)):
        wrapped = as_frame(data) if is_frame(data) else as_column(data)
        return wrapped[np.arange(len(wrapped))[rows]].to_native()
    return _safe_indexing(data, rows)
