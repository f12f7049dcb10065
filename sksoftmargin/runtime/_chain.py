"""The inference that the decoders need, for one sequence and in numpy."""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.schemes import SpanRules
from sksoftmargin._core.typing import Floats, Ints

_logsumexp = np.logaddexp.reduce


class NumpyChain(NamedTuple):
    """The scores of a sequence of T >= 1 tokens and K states; -inf forbids."""

    scores: Floats  # (T, K), with the start and the end
    transitions: Floats  # (K, K) from row to column, or (T, K, K) for the step into each token
    number: int  # of the sequence, for errors

    @property
    def offsets(self) -> Ints:
        return np.array([0, len(self.scores)])

    def steps(self, tokens: Ints | int) -> Floats:
        """Return the scores of the steps into some tokens."""
        return self.transitions if self.transitions.ndim == 2 else self.transitions[tokens]

    def best(self) -> list[int]:
        """Return the states with the highest score, by Viterbi's algorithm.

        The time goes into calling numpy, and these calls are the cheapest that do the job.
        """
        nodes, transitions, _ = self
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
            raise self._no_labelling()
        for previous in reversed(pointers):
            states.append(previous.item(states[-1]))
        return states[::-1]

    def marginals(self, beta: float) -> Floats:
        """Return the (T, K) probabilities of the states."""
        chain, forward, backward = self._messages(beta)
        logits = forward + backward - np.nan_to_num(chain.scores, neginf=0.0)
        return np.asarray(np.exp(logits - _logsumexp(logits, axis=1, keepdims=True)))

    def entities(self, beta: float, rules: SpanRules) -> EntityProbabilities:
        chain, forward, backward = self._messages(beta)
        tables = chain.scores, forward, backward
        return EntityProbabilities(rules, self.offsets, *tables, chain.steps)

    def with_scores(self, scores: Floats) -> Self:
        mask = np.where(np.isneginf(self.transitions), -np.inf, 0.0)
        return self._replace(scores=scores, transitions=mask)

    def _messages(self, beta: float) -> tuple[Self, Floats, Floats]:
        """Return the chain times beta, and its (T, K) forward and backward logarithms.

        Both hold the token's own score, and each row is shifted to a largest entry of 0.
        """
        chain = self._replace(scores=beta * self.scores, transitions=beta * self.transitions)
        forward, backward = chain.scores.copy(), chain.scores.copy()
        for t, row in enumerate(forward):
            if t:
                row += _logsumexp(chain.steps(t).T + forward[t - 1], axis=1)
            if (top := row.max()) == -np.inf:
                raise self._no_labelling()
            row -= top
        for t in reversed(range(len(backward) - 1)):
            backward[t] += _logsumexp(chain.steps(t + 1) + backward[t + 1], axis=1)
            backward[t] -= backward[t].max()
        return chain, forward, backward

    def _no_labelling(self) -> ValueError:
        return ValueError(f"The constraints allow no labelling of sequence {self.number}.")
