"""Decoding a chain as it grows: each row is decided once ``lag`` more have come.

A row gets the state that the model's decoder would give it in the sequence so far, without the
weights of the end, since the sequence has not ended. Earlier decisions are not fed back into the
recursions, or one mistake would hold the chain in its state. They only bind the output, which never
takes a forbidden transition.

`Trellis` alone knows the states and the moves between them. The rest sees vectors over its states.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.decoders import decision_cost, entity_threshold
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
    """The S states of a chain, and one step of each recursion. -inf forbids."""

    def __init__(self, model: ChainModel) -> None:
        pairs = model.pair_weights() + model.transition_mask
        self.start, self.end = pairs[-2:]
        self.label_of = np.arange(model.n_states) // model.n_hidden
        self.allowed = np.isfinite(pairs[:-2])  # (S, S), from row to column
        self._into = np.ascontiguousarray(pairs[:-2].T)
        self._row_starts = np.arange(0, self._into.size, model.n_states)

    def _moves(self, row: Row) -> Floats:
        return self._into if row.steps is None else self._into + row.steps.T

    def emitted(self, row: Row) -> Floats:
        """Return the row's own score in each state."""
        return row.scores

    def best_step(self, forward: Floats, row: Row) -> tuple[Floats, Ints]:
        """Return max_i forward[i] + move[i, j] for each state j, and those i."""
        paths = self._moves(row) + forward
        previous = paths.argmax(1)
        return paths.ravel()[previous + self._row_starts], previous

    def sum_step(self, forward: Floats, row: Row, beta: float) -> Floats:
        """Return log sum_i exp(forward[i] + beta move[i, j]) for each state j."""
        return _logsumexp(beta * self._moves(row) + forward, axis=1)

    def sum_step_back(self, backward: Floats, row: Row, beta: float) -> Floats:
        """Return log sum_j exp(beta move[i, j] + backward[j]) for each state i."""
        return _logsumexp(beta * self._moves(row).T + backward, axis=1)


@dataclass(slots=True)
class _Pending:
    """A row that is not decided yet."""

    row: Row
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
        self._trellis, self._lag, self._beta = Trellis(model), lag, model.beta
        self._is_label = np.eye(len(model.classes))[self._trellis.label_of]  # (S, n_labels)
        self._cost = None if model.decoder == "map" else decision_cost(model) @ self._is_label.T
        self._sums = with_marginals or self._cost is not None
        self._pending: deque[_Pending] = deque()
        self._newest: _Pending | None = None
        self._decided: int | None = None  # the last state that was given out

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
            self._decided = self._towards(oldest.state, oldest.best)
        else:
            gains = self._gains(oldest, marginals)
            self._decided = self._towards(int(gains.argmax()), gains)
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
        entry = 0.0 if self._decided is None else _mask(trellis.allowed[self._decided])
        # What was given out may leave no way to an allowed end, or no way on at all.
        for first, last in (entry, end), (entry, 0.0), (0.0, end):
            if states := self._best_path([scores[0] + first, *scores[1:]], last):
                break
        self._pending.clear()
        return list(zip(trellis.label_of[states].tolist(), marginals))

    def _append(self, row: Row) -> None:
        """Take a step of the forward recursions, whose messages are shifted to a top of 0."""
        trellis, before, new = self._trellis, self._newest, _Pending(row)
        emitted = trellis.emitted(row)
        if before is None:
            new.best = trellis.start + emitted
        else:
            new.best, new.previous = trellis.best_step(before.best, row)
            new.best += emitted
        new.state = state = _top(new.best)
        new.best -= new.best[state]
        if self._sums:
            beta = self._beta
            arrived = trellis.sum_step(before.total, row, beta) if before else beta * trellis.start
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
            messages.append(trellis.sum_step_back(onward - onward.max(), later.row, beta))
        return messages[::-1]

    def _marginals(self, pending: _Pending, backward: Floats) -> Floats:
        logits = pending.total + backward
        odds: Floats = np.exp(logits - logits.max()) @ self._is_label
        return odds / odds.sum()  # type: ignore[no-any-return]

    def _gains(self, pending: _Pending, marginals: Any) -> Floats:
        """Return minus the expected cost of each state that can be reached. Scores break ties."""
        gains = 1e-12 * np.tanh(self._trellis.emitted(pending.row)) - marginals @ self._cost
        return np.where(np.isneginf(pending.best), -np.inf, gains)

    def _towards(self, wanted: int, preference: Floats) -> int:
        """Return the wanted state if it may come next, or else the first on a shortest way to it.

        So an entity that is noticed at its second token opens there, with a B tag.
        """
        allowed = self._trellis.allowed
        if self._decided is None or allowed[self._decided, wanted]:
            return wanted
        if not (choices := allowed[self._decided] & np.isfinite(preference)).any():
            return wanted
        near = np.arange(len(allowed)) == wanted
        while not (choices & near).any():
            wider = near | allowed[:, near].any(axis=1)
            near = choices if (wider == near).all() else wider
        return int(np.where(choices & near, preference, -np.inf).argmax())

    def _best_path(self, scores: list[Floats], end: Any) -> list[int]:
        """Return the best states of the pending rows under these scores; none if all are -inf."""
        best, pointers, trellis = scores[0], [], self._trellis
        moves = _mask(trellis.allowed.T)
        for each, own in zip(list(self._pending)[1:], scores[1:]):
            if self._cost is None:
                best, previous = trellis.best_step(best, each.row)
            else:  # Gains know of no weights but the constraints.
                best, previous = (moves + best).max(axis=1), (moves + best).argmax(axis=1)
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
