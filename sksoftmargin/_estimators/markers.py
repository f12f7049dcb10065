"""Features that can stand in for a chain's intercept, start or end, which CRFsuite lacks."""

import numpy as np

from sksoftmargin._core.typing import Floats
from sksoftmargin._estimators.data import Inputs
from sksoftmargin._input.node_features import NodeFeatures

USUAL_MARKERS = {
    "bias": "bias",
    "BOS": "first",
    "EOS": "last",
    "__BOS__": "first",
    "__EOS__": "last",
}


def find_markers(inputs: Inputs, earlier: dict[str, str] | None) -> dict[str, str]:
    """Return the usual names that are 1 on every token, or on every first or last one alone."""
    names, offsets = inputs.columns.names, inputs.offsets
    if not isinstance(names, np.ndarray) or not offsets[-1] or earlier == {}:
        return {}
    is_first = np.bincount(offsets, minlength=offsets[-1] + 1) > 0
    due = {"bias": True, "first": is_first[:-1], "last": is_first[1:]}
    is_usual = np.fromiter(map(USUAL_MARKERS.__contains__, names), bool, len(names))
    found = {}
    for column in np.flatnonzero(is_usual).tolist():
        name, role = names[column], USUAL_MARKERS[names[column]]
        is_still = earlier is None or earlier.get(role) == name
        if is_still and (_column(inputs.features, column) == due[role]).all():
            found[role] = name
    return found


def _column(features: NodeFeatures, column: int) -> Floats:
    if column >= features.n_sparse:
        return features.dense[:, column - features.n_sparse]
    entries = np.flatnonzero(features.indices == column)
    rows = np.searchsorted(features.indptr, entries, "right") - 1
    values = features.values[entries] if len(features.values) else None
    return np.asarray(np.bincount(rows, values, len(features.dense)), float)
