"""Viterbi and forward-backward for one sequence."""

from typing import NamedTuple

import numpy as np

from sksoftmargin._core.typing import Floats, Ints

_logsumexp = np.logaddexp.reduce


class Chain(NamedTuple):
    """The scores of a sequence of T >= 1 tokens and K states; -inf forbids."""

    nodes: Floats  # (T, K), with the start and the end
    transitions: Floats  # (K, K) from row to column, or (T, K, K) for the step into each token

    def steps(self, tokens: Ints | int) -> Floats:
        """Return the scores of the steps into some tokens."""
        return self.transitions if self.transitions.ndim == 2 else self.transitions[tokens]

    def best(self) -> list[int] | None:
        """Return the states with the highest score, or None if all are forbidden.

        The time goes into calling numpy, and these calls are the cheapest that do the job.
        """
        nodes, transitions = self
        n_tokens, n_states = nodes.shape
        paths = np.empty((n_states, n_states))  # to row from column
        flat, row_starts = paths.ravel(), np.arange(0, paths.size, n_states)
        best, pointers = nodes[0], []
        shared = transitions.T if transitions.ndim == 2 else None
        for t in range(1, n_tokens):
            paths[...] = best
            paths += transitions[t].T if shared is None else shared
            pointers.append(previous := paths.argmax(1))
            best = flat[previous + row_starts] + nodes[t]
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
        forward, backward = self.nodes.copy(), self.nodes.copy()
        for t, row in enumerate(forward):
            if t:
                row += _logsumexp(self.steps(t).T + forward[t - 1], axis=1)
            if (top := row.max()) == -np.inf:
                return None
            row -= top
        for t in reversed(range(len(backward) - 1)):
            backward[t] += _logsumexp(self.steps(t + 1) + backward[t + 1], axis=1)
            backward[t] -= backward[t].max()
        return forward, backward


def marginals(chain: Chain, forward: Floats, backward: Floats) -> Floats:
    """Return the (T, K) probabilities of the states."""
    logits = forward + backward - np.nan_to_num(chain.nodes, neginf=0.0)
    return np.asarray(np.exp(logits - _logsumexp(logits, axis=1, keepdims=True)))
