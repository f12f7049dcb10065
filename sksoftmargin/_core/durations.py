"""The durations of runs, as a chain of counters, in numpy.

A run of d tokens of label k scores ``duration[k, d - 1]``, or the last entry of that row if it is
longer, besides its nodes and transitions. Its length keeps within the label's bounds, but a run
that touches an end of the sequence may be shorter.

The counter (k, d) says that the present run has label k and d tokens so far. The labels decide the
counters, so nothing is hidden. The last counter of a label without an upper bound loops.
"""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._core.typing import Array, Floats, Ints

MAX_BOUND = 100_000


class Durations(NamedTuple):
    """The bounds and the scores of the runs of K labels."""

    gains: Floats  # (D, K): what a run adds to its score with each of its first D tokens
    least: Ints  # (K,)
    sizes: Ints  # (K,): the number of counters
    is_open: Array  # (K,) of bool: there is no upper bound

    @classmethod
    def of(cls, duration: Floats, bounds: Floats, n_scored: Ints | None = None) -> Self:
        """Read the fields of a record. At least ``n_scored`` lengths are told apart."""
        least, most = np.asarray(bounds, np.float64).T
        is_open = most == np.inf
        most = np.where(is_open, MAX_BOUND, most)
        is_whole = (least == least.round()) & (most == most.round())
        if not (is_whole & (least >= 1) & (least <= most) & (most <= MAX_BOUND)).all():
            raise ValueError(
                f"duration_bounds_ must hold whole numbers with 1 <= least <= most <= "
                f"{MAX_BOUND:,}, or a most of inf."
            )
        if not np.isfinite(duration).all():
            raise ValueError("duration_ holds NaN or infinity; duration_bounds_ forbids lengths.")
        gains = np.diff(np.asarray(duration, np.float64).T, axis=0, prepend=0.0)
        n_changing = ((gains.T != 0) * np.arange(1, len(gains) + 1)).max(axis=1)
        n_scored = np.maximum(n_changing, 0 if n_scored is None else n_scored)
        sizes = np.where(is_open, np.maximum(n_scored, least), most)
        return cls(gains, least.astype(np.int64), sizes.astype(np.int64), is_open)

    def within(self, n_tokens: int) -> Self:
        """Drop the counters that a sequence of so many tokens cannot reach."""
        return self._replace(sizes=np.minimum(self.sizes, n_tokens))


class Counters(NamedTuple):
    """The S counters of all labels, and the steps of the recursions over them.

    Messages are logarithms. ``add`` is ``np.logaddexp`` for sums, or ``np.maximum`` for Viterbi.
    """

    label: Ints  # (S,)
    length: Ints  # (S,): from 1
    least: Ints  # (S,): of the counter's label
    first: Ints  # (K,): the counter of length 1
    last: Ints  # (K,)
    onward: Ints  # (S,): the counter that staying leads to
    begin: Floats  # (K,): the score of the first token of a run
    switch: Floats  # (K, K): the score of a change of label, with begin; -inf on the diagonal
    stay: Floats  # (S,): the score of staying

    @classmethod
    def of(cls, transitions: Floats, durations: Durations) -> Self:
        """``transitions`` is (K, K), with -inf for what is forbidden."""
        gains, least, sizes, is_open = durations
        label, last = np.repeat(np.arange(len(sizes)), sizes), sizes.cumsum() - 1
        first, onward = last - sizes + 1, np.arange(1, len(label) + 1)
        length, onward[last] = onward - first[label], last
        stay = np.where(length < len(gains), gains[np.minimum(length, len(gains) - 1), label], 0.0)
        stay[last] = np.where(is_open, 0.0, -np.inf)
        switch = np.where(np.eye(len(sizes), dtype=bool), -np.inf, transitions + gains[0])
        stay += transitions.diagonal()[label]
        return cls(label, length, least[label], first, last, onward, gains[0], switch, stay)

    def scaled(self, factor: float) -> Self:
        """Multiply all scores. With a factor of 0, only what is forbidden remains."""
        begin, switch, stay = (
            np.multiply(each, factor, out=each.copy(), where=each > -np.inf)
            for each in (self.begin, self.switch, self.stay)
        )
        return self._replace(begin=begin, switch=switch, stay=stay)

    def may_leave(self, token: int | Ints) -> Array:
        """Mark the counters whose run may end at this token, which is not the last."""
        return np.asarray((self.length >= self.least) | (self.length > token))

    def start(self) -> Floats:
        """Return the message into the first token."""
        return np.where(self.length == 1, self.begin[self.label], -np.inf)

    def forward(self, message: Floats, token: int, add: np.ufunc) -> Floats:
        """Return the message into the next token, from this token's, which has its own score."""
        ends = add.reduceat(np.where(self.may_leave(token), message, -np.inf), self.first)
        stayed, arrived = message + self.stay, np.empty(len(message))
        arrived[1:] = stayed[:-1]
        arrived[self.first] = add.reduce(ends[:, np.newaxis] + self.switch)
        arrived[self.last] = add(arrived[self.last], stayed[self.last])
        return arrived

    def options(self, message: Floats, token: int | Ints, add: np.ufunc) -> tuple[Floats, Floats]:
        """Return the worth of staying and of leaving at a token, given the next token's message.

        That message has its token's own score. It may have a row for each of a column of tokens.
        """
        leave = add.reduce(self.switches(message), axis=-1)[..., self.label]
        stay = self.stay + message[..., self.onward]
        return stay, np.where(self.may_leave(token), leave, -np.inf)

    def switches(self, message: Floats) -> Floats:
        """Return the worth of each change of label into a token that has this message."""
        return np.asarray(self.switch + message[..., np.newaxis, self.first])

    def backward(self, message: Floats, token: int, add: np.ufunc) -> Floats:
        """Return the message into a token, from the next token's, which has its own score."""
        return np.asarray(add(*self.options(message, token, add)))

    def best_step(self, message: Floats, token: int) -> tuple[Floats, Ints]:
        """Return Viterbi's ``forward``, and the best counter before each."""
        exits = np.where(self.may_leave(token), message, -np.inf)
        ends, stayed = np.maximum.reduceat(exits, self.first), message + self.stay
        counters, changes = np.arange(len(message)), ends[:, np.newaxis] + self.switch
        best_exits = np.maximum.reduceat(counters * (exits == ends[self.label]), self.first)
        previous = counters - 1
        arrived = stayed[previous]
        arrived[self.first], previous[self.first] = changes.max(0), best_exits[changes.argmax(0)]
        looped = self.last[stayed[self.last] > arrived[self.last]]
        arrived[looped], previous[looped] = stayed[looped], looped
        return arrived, previous

    def successors(self, counter: int, token: int) -> Ints:
        """Return the counter that each label leads to after one at a token, or -1 if none."""
        label, length = self.label[counter], self.length[counter]
        may_leave = length >= self.least[counter] or length > token
        following = np.where((self.switch[label] > -np.inf) & may_leave, self.first, -1)
        following[label] = self.onward[counter] if self.stay[counter] > -np.inf else -1
        return following
