"""Features on a chain's transitions: choosing them, and their place in the table of weights."""

import contextlib
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from sksoftmargin._chain.transition_scorer import StepFeatures, TransitionScorer
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._core.words.templates import format_template, parse_template
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.sequence_input import SequenceInput
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import PairScorer, SharedPairs
from sksoftmargin._input.node_features import NodeFeatures
from sksoftmargin._input.sequences import LazyNames


class TransitionFeatures(SequenceInput):
    """Puts the chosen features in ``Inputs.layout``, which is None if there are none."""

    transition_features_: Ints
    transition_coef_: Floats
    _coef_columns: Ints  # those of transition_coef_; they lag behind during a fit

    def _read_X(self, X: Any, *, reset: bool = False, grow: bool = False) -> Inputs:
        inputs: Inputs = super()._read_X(X, reset=reset, grow=grow)
        if reset or grow:
            self.transition_features_ = self._choose_columns(inputs.moved, reset)
        if not len(columns := self.transition_features_):
            return inputs
        if not (np.diff(columns, prepend=-1, append=self.n_features_in_) > 0).all():
            raise ValueError("transition_features_ must be columns of X, in increasing order.")
        if not inputs.offsets[-1]:
            columns = columns[:0]  # An X without tokens need not have the columns.
        return inputs._replace(layout=StepFeatures.of(inputs.features, inputs.offsets, columns))

    def _choose_columns(self, moved: Ints | None, reset: bool) -> Ints:
        columns, keys = _split_choice(self.transition_features)
        if moved is not None and not reset and columns:
            columns = moved[self.transition_features_].tolist()  # New features may shift them.
        for column in columns:
            if not 0 <= column < self.n_features_in_:
                raise ValueError(
                    f"transition_features has the column {column}, but those of X run from 0 to "
                    f"{self.n_features_in_ - 1}."
                )
        if keys and not hasattr(self, "feature_names_in_"):
            raise ValueError(
                f"transition_features names {keys[0]!r}, but the features of X have no names; "
                "give column numbers."
            )
        for key in keys:
            found = _columns_of(key, self.feature_names_in_)
            if reset and not found:
                raise ValueError(
                    f"transition_features names {key!r:.60}, which is no key, template or feature "
                    f"of X. It has {_sample_of_keys(self.feature_names_in_)}."
                )
            columns += found
        return np.unique(np.array(columns, np.int64))

    def _node_features(self, inputs: Inputs) -> NodeFeatures:
        n_rows = len(self.transition_features_) * self._n_states
        return _shifted(super()._node_features(inputs), n_rows)

    def _pair_scorer(self, inputs: Inputs) -> PairScorer:
        if inputs.layout is None:
            return SharedPairs.of_shape(self._n_states + 2, self._n_states)
        return TransitionScorer.of(inputs.layout, self._n_states)

    def _transition_rows(self, chosen: Ints | slice, columns: Ints) -> Floats:
        """Return part of ``transition_coef_`` as rows. The kernels index it without looking."""
        shape = len(columns), self._n_states, self._n_states
        if np.shape(self.transition_coef_) != shape:
            raise ValueError(
                f"transition_coef_ has shape {np.shape(self.transition_coef_)}; expected {shape}."
            )
        rows = np.asarray(self.transition_coef_[chosen], np.float64).reshape(-1, self._n_states)
        if not np.isfinite(rows).all():
            raise ValueError("transition_coef_ holds NaN or infinity, so there are no scores.")
        return rows

    def _get_weights(self, bias: float) -> Floats:
        table = super()._get_weights(bias)
        if not len(self._coef_columns):
            return table
        return np.vstack([self._transition_rows(slice(None), self._coef_columns), table])

    def _set_weights(self, table: Floats, features: NodeFeatures) -> None:
        n_chosen, K = len(self.transition_features_), self._n_states
        coef = table[: n_chosen * K].reshape(n_chosen, K, K).copy()
        self._set_transition_features(self.transition_features_, coef)
        of_nodes = features._replace(n_sparse=features.n_sparse - n_chosen * K)
        super()._set_weights(table[n_chosen * K :], of_nodes)

    def _with_new_features(self, table: Floats, inputs: Inputs) -> Floats:
        old, new, K = self._coef_columns, self.transition_features_, table.shape[1]
        rest = super()._with_new_features(table[len(old) * K :], inputs)
        if not len(new):
            return rest
        moved = old if inputs.moved is None else inputs.moved[old]
        _, source, place = np.intersect1d(moved, new, return_indices=True)
        coef = np.zeros((len(new), K, K))
        coef[place] = table[: len(old) * K].reshape(-1, K, K)[source]
        return np.vstack([coef.reshape(-1, K), rest])

    def _score_inputs(self, inputs: Inputs) -> ScoredExamples:
        if inputs.layout is None:
            return super()._score_inputs(inputs)
        # Only the features that occur, lest one sentence take a copy of all the weights.
        present, indices = np.unique(inputs.layout.indices, return_inverse=True)
        scored = super()._score_inputs(
            inputs._replace(layout=inputs.layout._replace(indices=indices))
        )
        rows = self._transition_rows(present, self.transition_features_)
        return scored._replace(pair_weights=np.vstack([rows, scored.pair_weights]))

    def _zero_small_weights(self, threshold: float) -> Array:
        coef = np.where(np.abs(self.transition_coef_) <= threshold, 0.0, self.transition_coef_)
        is_used = coef.any(axis=(1, 2))
        self._set_transition_features(self.transition_features_[is_used], coef[is_used])
        used = super()._zero_small_weights(threshold)
        columns = getattr(self, "kept_features_", np.arange(len(used)))
        return np.asarray(used | np.isin(columns, self.transition_features_))

    def _keep_features(self, used: Array) -> None:
        if hasattr(self, "vocabulary_"):
            self._renumber_transition_features(used)
        super()._keep_features(used)

    def _renumber_features(self, used: Array, names: LazyNames) -> None:
        self._renumber_transition_features(used)
        super()._renumber_features(used, names)

    def _renumber_transition_features(self, used: Array) -> None:
        is_used = used[self.transition_features_]
        columns = (np.cumsum(used) - 1)[self.transition_features_[is_used]]
        self._set_transition_features(columns, self.transition_coef_[is_used])

    def _set_transition_features(self, columns: Ints, coef: Floats) -> None:
        self.transition_features_ = self._coef_columns = columns
        self.transition_coef_ = coef

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        super()._migrate(state, version)
        if version < 2 and "transition_" in state:
            state["transition_features_"] = state["_coef_columns"] = np.empty(0, np.int64)
            state["transition_coef_"] = np.empty((0, *np.shape(state["transition_"])))


def _shifted(features: NodeFeatures, n_columns: int) -> NodeFeatures:
    """Put so many empty sparse columns in front."""
    if not n_columns:
        return features
    indices = frozen(features.indices + n_columns, np.int32)
    return features._replace(indices=indices, n_sparse=features.n_sparse + n_columns)


def _split_choice(choice: Any) -> tuple[list[int], list[str]]:
    """Return the column numbers and the strings of the ``transition_features`` parameter."""
    is_list = isinstance(choice, Collection) and not isinstance(choice, str | bytes | Mapping)
    columns, keys = [], []
    for entry in () if choice is None else choice if is_list else [choice]:
        if isinstance(entry, str):
            keys.append(str(entry))
        elif isinstance(entry, numbers.Integral) and not isinstance(entry, bool):
            columns.append(int(entry))
        else:
            raise TypeError(
                "transition_features must be None, or a list of column numbers, dict keys or "
                f"templates, but has {entry!r:.60}."
            )
    return columns, keys


def _columns_of(key: str, names: Array) -> list[int]:
    """Find the feature of this name, and those named ``key:value`` or ``key=value``."""
    prefixes: tuple[str, ...] = f"{key}:", f"{key}="
    with contextlib.suppress(ValueError):  # A template may be spelled with spaces or a plus.
        prefixes += (f"{format_template(parse_template(key))}=",)
    return [
        column
        for column, name in enumerate(names.tolist())
        if name.startswith(prefixes) or name == key
    ]


def _sample_of_keys(names: Array) -> str:
    keys = dict.fromkeys(name.partition("=")[0].partition(":")[0] for name in names.tolist())
    return f"{list(keys)!r:.300}"
