"""Decoding a chain as it grows: each row is decided once ``lag`` more have come.

A row gets the state that the model's decoder would give it in the sequence so far, without the
weights of the end, since the sequence has not ended. Earlier decisions are not fed back into the
recursions, or one mistake would hold the chain in its state. They only bind the output, which never
takes a forbidden transition, nor breaks the bounds of a duration.

`Trellis` alone knows the states and the moves between them. The rest sees vectors over its states.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.decoders import decision_cost, entity_threshold
from sksoftmargin._core.durations import Counters, Durations
from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.typing import Array, Floats, Ints

_logsumexp: Callable[..., Floats] = np.logaddexp.reduce


class Row(NamedTuple):
    """What the features of one row add to the score."""

    scores: Floats  # (K,)
    steps: Floats | None  # (K, K) from row to column, on the way into it


def scored_rows(scores: Floats, steps: Floats | None) -> list[Row]:
    """Split (T, K) scores, and any (T, K * K) scores of transition features."""
    if steps is None:
        return [Row(scores[t], None) for t in range(len(scores))]
    return list(map(Row, scores, steps.reshape(*scores.shape, -1)))


class Trellis:
    """The S states of a chain, and one step of each recursion. -inf forbids.

    A step goes from the row at the position ``t`` into ``row``.
    """

    def __init__(self, model: ChainModel) -> None:
        pairs = model.pair_weights() + model.transition_mask
        self.start, self.end = pairs[-2:]
        self.column_of: Ints = np.arange(model.n_states)  # of a row's K scores
        self.label_of = self.column_of // model.n_hidden
        self.allowed = np.isfinite(pairs[:-2])  # (K, K), from row to column
        self._successors = np.where(self.allowed, self.column_of, -1)
        self._into = np.ascontiguousarray(pairs[:-2].T)
        self._row_starts = np.arange(0, self._into.size, model.n_states)

    def _moves(self, row: Row) -> Floats:
        return self._into if row.steps is None else self._into + row.steps.T

    def emitted(self, row: Row) -> Floats:
        """Return the row's own score in each state."""
        return row.scores

    def successors(self, state: int, t: int) -> Ints:
        """Return the state that each of the K columns leads to from this one, or -1 if none."""
        return self._successors[state]  # type: ignore[no-any-return]

    def best_step(self, forward: Floats, row: Row, t: int) -> tuple[Floats, Ints]:
        """Return max_i forward[i] + move[i, j] for each state j, and those i."""
        paths = self._moves(row) + forward
        previous = paths.argmax(1)
        return paths.ravel()[previous + self._row_starts], previous

    def unweighted_step(self, forward: Floats, row: Row, t: int) -> tuple[Floats, Ints]:
        """Return the same, with 0 for each move that is allowed."""
        paths = _mask(self.allowed.T) + forward
        return paths.max(axis=1), paths.argmax(axis=1)

    def sum_step(self, forward: Floats, row: Row, t: int, beta: float) -> Floats:
        """Return log sum_i exp(forward[i] + beta move[i, j]) for each state j."""
        return _logsumexp(beta * self._moves(row) + forward, axis=1)

    def sum_step_back(self, backward: Floats, row: Row, t: int, beta: float) -> Floats:
        """Return log sum_j exp(beta move[i, j] + backward[j]) for each state i."""
        return _logsumexp(beta * self._moves(row).T + backward, axis=1)


class CounterTrellis(Trellis):
    """A chain with durations, whose states are counters."""

    def __init__(self, model: ChainModel, durations: Durations) -> None:
        super().__init__(model)
        self._counters = counters = Counters.of(self._into.T, durations)
        self._unweighted = counters.scaled(0.0)
        self._times_beta = counters.scaled(model.beta if model.beta < math.inf else 1.0)
        self.column_of = self.label_of = label = counters.label
        self.start, self.end = self.start[label] + counters.start(), self.end[label]

    def emitted(self, row: Row) -> Floats:
        return row.scores[self.column_of]

    def successors(self, state: int, t: int) -> Ints:
        return self._counters.successors(state, t)

    def best_step(self, forward: Floats, row: Row, t: int) -> tuple[Floats, Ints]:
        return self._counters.best_step(forward, t)

    def unweighted_step(self, forward: Floats, row: Row, t: int) -> tuple[Floats, Ints]:
        return self._unweighted.best_step(forward, t)

    def sum_step(self, forward: Floats, row: Row, t: int, beta: float) -> Floats:
        return self._times_beta.forward(forward, t, np.logaddexp)

    def sum_step_back(self, backward: Floats, row: Row, t: int, beta: float) -> Floats:
        return self._times_beta.backward(backward, t, np.logaddexp)


@dataclass(slots=True)
class _Pending:
    """A row that is not decided yet."""

    row: Row
    position: int
    best: Any = None  # (S,): the highest score of a path that ends here
    previous: Any = None  # (S,): that path's state at the row before
    state: int = -1  # on the best path to the newest row
    total: Any = None  # (S,): the logarithm of the sum over all paths that end here


class FixedLagDecoder:
    """Takes scored rows and gives their states. It holds ``lag`` rows and two messages."""

    def __init__(self, model: ChainModel, lag: int, with_marginals: bool) -> None:
        if entity_threshold(model) is not None:
            raise ValueError(
                f"A stream cannot choose whole entities, as decoder={model.decoder!r} does in this "
                "model. Set decoder='map'."
            )
        if with_marginals and model.beta == math.inf:
            raise ValueError(
                "return_proba needs probabilities, which there are not at beta=inf, nor for "
                "max-margin, the perceptron or MIRA. CalibratedTagger supplies them."
            )
        durations, self._lag, self._beta = model.durations(), lag, model.beta
        self._trellis = Trellis(model) if durations is None else CounterTrellis(model, durations)
        self._is_label = np.eye(len(model.classes))[self._trellis.label_of]  # (S, n_labels)
        self._cost = None if model.decoder == "map" else decision_cost(model) @ self._is_label.T
        self._sums = with_marginals or self._cost is not None
        self._pending: deque[_Pending] = deque()
        self._newest: _Pending | None = None
        self._decided: int | None = None  # the last state of the labels that were given out

    def push(self, row: Row) -> tuple[int, Any] | None:
        """Return the label's index and any marginals of the row that is now ``lag`` rows old."""
        self._append(row)
        if len(self._pending) <= self._lag:
            return None
        oldest, marginals = self._pending[0], None
        if self._sums:
            marginals = self._marginals(oldest, self._backward(np.zeros(len(self._is_label)))[0])
        self._pending.popleft()
        if self._cost is None:
            self._decided = self._towards(oldest.state, oldest.best, oldest.position)
        else:
            gains = self._gains(oldest, marginals)
            self._decided = self._towards(int(gains.argmax()), gains, oldest.position)
        return self._trellis.label_of.item(self._decided), marginals

    def flush(self, last_rows: Iterable[Row]) -> list[tuple[int, Any]]:
        """End the sequence with these rows, and return the same for all that are left."""
        for row in last_rows:
            self._append(row)
        if not (pending := list(self._pending)):
            return []
        trellis, end = self._trellis, self._trellis.end
        _top(pending[-1].best + end)
        marginals: list[Any] = [None] * len(pending)
        if self._sums:
            marginals = list(map(self._marginals, pending, self._backward(end)))
        if self._cost is None:
            scores = [pending[0].best, *(trellis.emitted(each.row) for each in pending[1:])]
        else:
            scores, end = list(map(self._gains, pending, marginals)), _mask(np.isfinite(end))
        states, t = self._best_path(scores, end), pending[0].position - 1
        if self._decided is not None and not self._can_follow(self._decided, t, states):
            is_next = np.isin(range(len(end)), trellis.successors(self._decided, t))
            scores[0] = scores[0] + _mask(is_next)
            # What was given out may leave no way to an allowed end, or no way on at all.
            states = self._best_path(scores, end) or self._best_path(scores, 0.0) or states
        self._pending.clear()
        return list(zip(trellis.label_of[states].tolist(), marginals))

    def _can_follow(self, state: int, t: int, states: list[int]) -> bool:
        """Tell whether the labels of these states may come after a state at the position t."""
        for position, column in enumerate(self._trellis.column_of[states].tolist(), t):
            if (state := self._trellis.successors(state, position).item(column)) < 0:
                return False
        return True

    def _append(self, row: Row) -> None:
        """Take a step of the forward recursions, whose messages are shifted to a top of 0."""
        trellis, before = self._trellis, self._newest
        t = -1 if before is None else before.position
        new, emitted = _Pending(row, t + 1), trellis.emitted(row)
        if before is None:
            new.best = trellis.start + emitted
        else:
            new.best, new.previous = trellis.best_step(before.best, row, t)
            new.best += emitted
        new.state = state = _top(new.best)
        new.best -= new.best[state]
        if self._sums:
            beta = self._beta
            arrived = (
                trellis.sum_step(before.total, row, t, beta) if before else beta * trellis.start
            )
            new.total = arrived + beta * emitted
            new.total -= new.total.max()
        # Trace back until the new best path joins the old one, which is usually at once.
        later = new
        for each in reversed(self._pending):
            if (state := later.previous.item(state)) == each.state:
                break
            each.state, later = state, each
        self._pending.append(new)
        self._newest = new

    def _backward(self, end: Floats) -> list[Floats]:
        """Return the backward message of each pending row, without the row's own score."""
        trellis, beta, messages = self._trellis, self._beta, [self._beta * end]
        for later in list(self._pending)[:0:-1]:
            onward = messages[-1] + beta * trellis.emitted(later.row)
            onward -= onward.max()
            messages.append(trellis.sum_step_back(onward, later.row, later.position - 1, beta))
        return messages[::-1]

    def _marginals(self, pending: _Pending, backward: Floats) -> Floats:
        logits = pending.total + backward
        odds: Floats = np.exp(logits - logits.max()) @ self._is_label
        return odds / odds.sum()  # type: ignore[no-any-return]

    def _gains(self, pending: _Pending, marginals: Any) -> Floats:
        """Return minus the expected cost of each state that can be reached. Scores break ties."""
        gains = 1e-12 * np.tanh(self._trellis.emitted(pending.row)) - marginals @ self._cost
        return np.where(np.isneginf(pending.best), -np.inf, gains)

    def _towards(self, wanted: int, preference: Floats, position: int) -> int:
        """Return the next state with the wanted one's column, or else on a shortest way to that.

        So an entity that is noticed at its second token opens there, with a B tag.
        """
        if self._decided is None:
            return wanted
        allowed, column = self._trellis.allowed, self._trellis.column_of.item(wanted)
        following = self._trellis.successors(self._decided, position - 1)
        if (state := following.item(column)) >= 0:
            return int(state)
        preference = preference[following]
        if not (choices := (following >= 0) & np.isfinite(preference)).any():
            return wanted
        near = np.arange(len(allowed)) == column
        while not (choices & near).any():
            wider = near | allowed[:, near].any(axis=1)
            near = choices if (wider == near).all() else wider
        return int(following[np.where(choices & near, preference, -np.inf).argmax()])

    def _best_path(self, scores: list[Floats], end: Any) -> list[int]:
        """Return the best states of the pending rows under these scores; none if all are -inf."""
        best, pointers, trellis = scores[0], [], self._trellis
        # The least expected cost keeps to the constraints, but ignores the transitions' weights.
        step = trellis.best_step if self._cost is None else trellis.unweighted_step
        for each, own in zip(list(self._pending)[1:], scores[1:]):
            best, previous = step(best, each.row, each.position - 1)
            best = best + own
            pointers.append(previous)
        states = [int((best := best + end).argmax())]
        for previous in reversed(pointers):
            states.append(previous.item(states[-1]))
        return states[::-1] if best[states[0]] > -np.inf else []


def _mask(allowed: Array) -> Floats:
    return np.where(allowed, 0.0, -np.inf)


def _top(scores: Floats) -> int:
    if scores[state := int(scores.argmax())] == -math.inf:
        raise ValueError("The constraints allow no labelling of the rows so far.")
    return state
