"""What a saved estimator holds."""

from typing import Any

from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.saving import Versioned
from sksoftmargin._core.strings import pack_strings, unpack_strings


class SavedEstimator(Versioned):
    """Saves plain arrays, and nothing that grows with the training data."""

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        state.pop("_solved", None)
        if "feature_names_in_" in state:
            names = state.pop("feature_names_in_")
            state["_packed_names"] = None if "vocabulary_" in state else pack_strings(names)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_packed_names" in state:
            packed = state.pop("_packed_names")
            names = state["vocabulary_"].names if packed is None else unpack_strings(packed)
            state["feature_names_in_"] = object_array(names)
        super().__setstate__(state)
