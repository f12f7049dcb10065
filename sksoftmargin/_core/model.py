"""The record of a fitted model.

Training returns one, an estimator shows it as its fitted attributes, and everything else that needs
a model reads it. A record never changes; ``dataclasses.replace`` makes another.
"""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from sksoftmargin._core.durations import Durations
from sksoftmargin._core.typing import Array, Floats, Ints

# Of all pairs of weights with a given difference, the penalty prefers these multiples of it.
HALVES = np.array([-0.5, 0.5])


def empty(*shape: int, dtype: type = float) -> Any:
    """Declare a field that has no entries until training fills it in."""
    return field(default_factory=lambda: np.zeros(shape, dtype))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model:
    """Linear scores for the states of nodes. State ``k * n_hidden + h`` belongs to label k."""

    blocks: ClassVar[tuple[str, ...]] = "coef", "intercept"  # the fields that are weights

    classes: Array
    cost: Any  # (n_labels, n_labels), with true labels in rows
    coef: Floats = empty(0, 0)  # (n_states, n_features); for two classes perhaps their difference
    intercept: Floats = empty(0)
    kept_features: Ints | None = None  # the columns of X that coef has, if not all
    n_hidden: int = 1
    beta: float = 1.0  # Probabilities are proportional to exp(beta score); inf has none.
    is_calibrated: bool = False  # Then beta was fitted on held-out data.
    loss_name: str = "softmax_margin"
    decoder: str = "map"
    # What further training needs to know of the data so far
    counts: Floats = empty(0)  # of each label, by weight
    order: list[Any] | None = None  # of the labels, if y was an ordered categorical
    n_examples_seen: int = 0

    @property
    def labels(self) -> Array:
        """The labels that a node can take."""
        return self.classes

    @property
    def n_states(self) -> int:
        return len(self.labels) * self.n_hidden

    @property
    def n_intercepts(self) -> int:
        """The number of intercepts that a state has in training."""
        return 1

    @property
    def is_exact(self) -> bool:
        """Whether training had exact inference."""
        return True

    def state_names(self) -> list[Any]:
        """Return the classes, or ``(class, hidden state)`` if there are several of those."""
        classes: list[Any] = self.classes.tolist()
        return classes if self.n_hidden == 1 else list(product(classes, range(self.n_hidden)))

    def by_label(self, by_state: Array) -> Array:
        """Split a last axis of states into labels and their hidden states."""
        return by_state.reshape(*by_state.shape[:-1], len(self.labels), self.n_hidden)

    def node_weights(self) -> tuple[Floats, Floats]:
        """Return the coefficients and intercepts, with a row for each of ``state_names``."""
        if np.size(self.intercept) == 1 and len(self.classes) * self.n_hidden == 2:
            return (self.coef.T * HALVES).T, HALVES * self.intercept
        return np.atleast_2d(self.coef), self.intercept

    def expected_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each block, in which the last axis of ``coef`` may be any."""
        n_rows = len(self.classes) * self.n_hidden
        n_rows = 1 if n_rows == 2 and np.size(self.intercept) == 1 else n_rows
        return {"coef": (n_rows, *np.shape(self.coef)[-1:]), "intercept": (n_rows,)}

    def check_shapes(self) -> None:
        """Users may assign to the fitted arrays, and the kernels index them without looking."""
        for name, expected in self.expected_shapes().items():
            if (shape := np.shape(getattr(self, name))) != expected:
                raise ValueError(f"{name}_ has shape {shape}; expected {expected}.")

    def signature(self) -> Any:
        """Return what two models must agree on, beside their features, to share weights."""
        return self.classes.tolist(), self.n_hidden

    def with_weights_of(self, other: Self) -> Self:
        """Return this model with the weights of another that has its signature and features."""
        return replace(self, **{name: getattr(other, name) for name in self.blocks})

    # Pruning, and features that come later

    def without_small_weights(self, threshold: float) -> Self:
        return replace(self, coef=np.where(np.abs(self.coef) <= threshold, 0.0, self.coef))

    def used_features(self, n_features: int) -> Array:
        """Mark the columns of X that have a weight other than zero."""
        used = np.zeros(n_features, bool)
        used[self.columns] = np.atleast_2d(self.coef).any(axis=0)
        return used

    @property
    def columns(self) -> Ints:
        """The column of X for each column of ``coef``."""
        kept = self.kept_features
        return np.arange(np.shape(self.coef)[-1]) if kept is None else kept

    def pruned(self, used: Array) -> Self:
        """Keep the weights of the marked columns alone, for the same X."""
        coef = np.asfortranarray(self.unpruned(len(used)).coef[..., used])
        return replace(self, coef=coef, kept_features=np.flatnonzero(used))

    def unpruned(self, n_features: int) -> Self:
        if self.kept_features is None:
            return self
        return self.moved(np.arange(n_features), n_features)

    def moved(self, places: Ints, n_features: int) -> Self:
        """Return the model for an X that has old column i at ``places[i]``, or lacks it for -1."""
        places = places[self.columns]
        coef = np.zeros((*self.coef.shape[:-1], n_features), order="F")
        coef[..., places[places >= 0]] = self.coef[..., places >= 0]
        return replace(self, coef=coef, kept_features=None)

    def selected(self, used: Array) -> Self:
        """Return the model for an X that has only the marked columns."""
        return self.moved(np.where(used, used.cumsum() - 1, -1), int(used.sum()))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChainModel(Model):
    """A linear chain, with K states."""

    blocks = (*Model.blocks, "transition", "start", "end", "duration")

    transition: Floats = empty(0, 0)  # (K, K), from row to column
    start: Floats = empty(0)
    end: Floats = empty(0)
    transition_mask: Floats  # (K + 2, K): -inf for the forbidden transitions, starts and ends
    transition_features: Ints = empty(0, dtype=np.int64)  # columns of X, in increasing order
    transition_coef: Floats  # (len(transition_features), K, K)
    # With durations: the score of each length of a run, and the least and most (or inf) tokens
    duration: Floats | None = None  # (K, D); longer runs have the last column's
    duration_bounds: Floats | None = None  # (K, 2)
    n_scored_lengths: Ints | None = None  # (K,): how many of a row's scores training may choose
    threshold: float = 0.5  # of decoder="entities"
    entity_prices: tuple[float, float] = 0.0, 0.0  # of a false and a missed entity
    # The features that marked all, the first or the last tokens in training, for CRFsuite's files
    markers: dict[str, str] = field(default_factory=dict)

    def pair_weights(self) -> Floats:
        """Return the (K + 2, K) weights of the transitions, the start and the end."""
        rows = self.transition, self.start[np.newaxis], self.end[np.newaxis]
        return np.concatenate(rows, dtype=np.float64)

    def durations(self) -> Durations | None:
        """Return the bounds and the scores of runs, checked, if the model has them."""
        if self.duration is None or self.duration_bounds is None:
            return None
        return Durations.of(self.duration, self.duration_bounds, self.n_scored_lengths)

    def expected_shapes(self) -> dict[str, tuple[int, ...]]:
        K = self.n_states
        shapes = {
            "coef": (K, *np.shape(self.coef)[-1:]),
            **dict.fromkeys(("intercept", "start", "end"), (K,)),
            "transition": (K, K),
            "transition_coef": (len(self.transition_features), K, K),
        }
        if self.n_scored_lengths is not None:
            n_lengths = int(self.n_scored_lengths.max(initial=1))
            shapes |= {"duration": (K, n_lengths), "duration_bounds": (K, 2)}
        elif self.duration is not None:
            raise ValueError("duration_ can be assigned only to a model fitted with durations.")
        return shapes

    def signature(self) -> Any:
        of_runs = self.duration_bounds, self.n_scored_lengths
        return super().signature(), [np.asarray(each).tolist() for each in of_runs]

    def with_weights_of(self, other: Self) -> Self:
        columns = self.transition_features, other.transition_features
        _, places, sources = np.intersect1d(*columns, return_indices=True)
        coef = np.zeros(self.transition_coef.shape)
        coef[places] = other.transition_coef[sources]
        return replace(super().with_weights_of(other), transition_coef=coef)

    def without_small_weights(self, threshold: float) -> Self:
        coef = np.where(np.abs(self.transition_coef) <= threshold, 0.0, self.transition_coef)
        is_used = coef.any(axis=(1, 2))
        return replace(
            super().without_small_weights(threshold),
            transition_features=self.transition_features[is_used],
            transition_coef=coef[is_used],
        )

    def used_features(self, n_features: int) -> Array:
        used = super().used_features(n_features)
        used[self.transition_features] |= self.transition_coef.any(axis=(1, 2))
        return used

    def moved(self, places: Ints, n_features: int) -> Self:
        columns = places[self.transition_features]
        order = np.argsort(columns)[np.count_nonzero(columns < 0) :]
        return replace(
            super().moved(places, n_features),
            transition_features=columns[order].astype(np.int64),
            transition_coef=self.transition_coef[order],
        )
