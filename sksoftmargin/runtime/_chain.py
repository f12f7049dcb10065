"""Viterbi and forward-backward for one sequence."""

from collections.abc import Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from sksoftmargin._utils.typing import Floats, Ints

_logsumexp = np.logaddexp.reduce


class Chain(NamedTuple):
    """The scores of a sequence of T >= 1 tokens and K states; -inf forbids."""

    nodes: Floats  # (T, K), with the start and the end
    transitions: Floats  # (K, K) from row to column, or (T, K, K) for the step into each token

    def steps(self, tokens: Ints) -> Floats:
        """Return the scores of the steps into some tokens."""
        return self.transitions if self.transitions.ndim == 2 else self.transitions[tokens]

    def _each_step(self) -> Iterable[Floats]:
        """Yield the (K, K) steps into the tokens from the second on, from column to row."""
        if self.transitions.ndim == 2:
            return repeat(self.transitions.T, len(self.nodes) - 1)
        return self.transitions[1:].swapaxes(1, 2)

    def best(self) -> list[int] | None:
        """Return the states with the highest score, or None if all are forbidden."""
        best, pointers = self.nodes[0], []
        row_starts = np.arange(0, len(best) ** 2, len(best))
        for step, scores in zip(self._each_step(), self.nodes[1:]):
            paths = step + best
            pointers.append(previous := paths.argmax(1))
            best = paths.take(previous + row_starts) + scores
        states = [int(best.argmax())]
        if best[states[0]] == -np.inf:
            return None
        for previous in reversed(pointers):
            states.append(previous.item(states[-1]))
        return states[::-1]

    def messages(self) -> tuple[Floats, Floats] | None:
        """Return the (T, K) forward and backward logarithms, or None if all is forbidden.

        Both hold the token's own score, and each row is shifted to a largest entry of 0.
        """
        forward, backward, steps = self.nodes.copy(), self.nodes.copy(), list(self._each_step())
        for t, row in enumerate(forward):
            if t:
                row += _logsumexp(steps[t - 1] + forward[t - 1], axis=1)
            if (top := row.max()) == -np.inf:
                return None
            row -= top
        for t in reversed(range(len(steps))):
            backward[t] += _logsumexp(steps[t].T + backward[t + 1], axis=1)
            backward[t] -= backward[t].max()
        return forward, backward


def marginals(chain: Chain, forward: Floats, backward: Floats) -> Floats:
    """Return the (T, K) probabilities of the states."""
    logits = forward + backward - np.nan_to_num(chain.nodes, neginf=0.0)
    return np.asarray(np.exp(logits - _logsumexp(logits, axis=1, keepdims=True)))
