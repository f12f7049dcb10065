"""Inference on whole sequences with durations, in numpy.

It is all of the runtime's inference for such a model, and answers an estimator's rarer questions.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._core.durations import Counters
from sksoftmargin._core.entities import EntityProbabilities, softmax
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.schemes import SpanRules
from sksoftmargin._core.typing import Array, Floats, Ints


class Posterior(NamedTuple):
    """Given x, the counters are a Markov chain. After a sequence's last token nothing follows."""

    counters: Counters
    marginals: Floats  # (n_tokens, S)
    stays: Floats  # (n_tokens, S): P(the run goes on | the counter)
    leaves: Floats  # (n_tokens, S): P(another label follows | the counter)
    switches: Floats  # (n_tokens, K, K): P(the column's label follows | the row's run ends)

    def by_label(self, by_counter: Floats) -> Floats:
        return np.add.reduceat(by_counter, self.counters.first, axis=1)

    def step(self, mass: Floats, rows: Ints | slice, counts: Array) -> Floats:
        """Move the (n, S) mass at some rows on by a token, along the marked (K, K) transitions."""
        counters, moved = self.counters, np.empty(mass.shape)
        stayed = mass * self.stays[rows] * counts.diagonal()[counters.label]
        ended = self.by_label(mass * self.leaves[rows])
        moved[:, 1:] = stayed[:, :-1]
        moved[:, counters.first] = np.einsum("ni,nij->nj", ended, self.switches[rows] * counts)
        moved[:, counters.last] += stayed[:, counters.last]
        return moved


class RunChains(NamedTuple):
    """Stacked sequences with durations; -inf forbids."""

    scores: Floats  # (n_tokens, K), with the start and the end
    offsets: Ints
    counters: Counters
    number: int = 0  # of the first sequence, for errors

    def with_scores(self, scores: Floats) -> Self:
        return self._replace(scores=scores, counters=self.counters.scaled(0.0))

    def backward(self, add: np.ufunc) -> tuple[Floats, Floats]:
        """Return the (n_tokens, S) backward messages, and the value of each sequence.

        A message has its token's own score, and is shifted to a largest entry of 0.
        """
        counters, values = self.counters, np.zeros(len(self.offsets) - 1)
        size = len(self.scores) * (len(counters.label) + counters.switch.size)
        require_memory(64 * size, "Inference with durations", "ask for fewer or shorter sequences")
        table = self.scores[:, counters.label]
        for n, (start, stop) in enumerate(pairwise(self.offsets.tolist())):
            for row in reversed(range(start, stop)):
                if row + 1 < stop:
                    table[row] += counters.backward(table[row + 1], row - start, add)
                if (top := table[row].max()) > -np.inf:
                    table[row] -= top
                values[n] += top
            if start < stop:
                values[n] += add.reduce(counters.start() + table[start])
            self._require_labelling(values[n], n)
        return table, values

    def through(self, backward: Floats, add: np.ufunc) -> Floats:
        """Return the worth of all labellings through each counter, less the row's largest."""
        counters, table = self.counters, np.empty(backward.shape)
        for start, stop in pairwise(self.offsets.tolist()):
            message = counters.start()
            for row in range(start, stop):
                table[row] = message + backward[row]
                message += self.scores[row, counters.label]
                message = counters.forward(message - message.max(), row - start, add)
        return np.asarray(table - table.max(axis=1, keepdims=True))

    def best(self) -> list[int]:
        """Return the labels with the highest score."""
        counters, path = self.counters, list[int]()
        for n, (start, stop) in enumerate(pairwise(self.offsets.tolist())):
            if start == stop:
                continue
            best, pointers = counters.start() + self.scores[start, counters.label], []
            for token, row in enumerate(self.scores[start + 1 : stop]):
                best, previous = counters.best_step(best, token)
                best += row[counters.label]
                pointers.append(previous)
            self._require_labelling(best.max(), n)
            backwards = [int(best.argmax())]
            for previous in reversed(pointers):
                backwards.append(previous.item(backwards[-1]))
            path += backwards[::-1]
        return list(counters.label[path].tolist())

    def _require_labelling(self, value: float, n: int) -> None:
        if value == -np.inf:
            raise ValueError(f"The constraints allow no labelling of sequence {self.number + n}.")

    def _sums(self, beta: float) -> tuple[Counters, Floats, Floats]:
        """Return the counters times beta, their backward messages and their marginals."""
        chains = self._replace(scores=beta * self.scores, counters=self.counters.scaled(beta))
        backward, _ = chains.backward(np.logaddexp)
        return chains.counters, backward, softmax(chains.through(backward, np.logaddexp), 1)

    def marginals(self, beta: float) -> Floats:
        """Return the (n_tokens, K) probabilities of the labels."""
        return np.add.reduceat(self._sums(beta)[2], self.counters.first, axis=1)

    def posterior(self, beta: float) -> Posterior:
        counters, backward, marginals = self._sums(beta)
        tokens = np.arange(len(backward)) - np.repeat(self.offsets[:-1], np.diff(self.offsets))
        following = np.roll(np.where(tokens[:, np.newaxis], backward, -np.inf), -1, axis=0)
        options = counters.options(following, tokens[:, np.newaxis], np.logaddexp)
        stays, leaves = softmax(np.array(options), 0)
        switches = softmax(counters.switches(following), 2)
        return Posterior(counters, marginals, stays, leaves, switches)

    def entities(self, beta: float, rules: SpanRules) -> EntityProbabilities:
        return _RunEntities(rules, self.offsets, self.posterior(beta))


class _RunEntities(EntityProbabilities):
    """The same three factors over counters, without a table for each pair of them."""

    def __init__(self, rules: SpanRules, offsets: Ints, posterior: Posterior) -> None:
        self.rules, self.offsets, self._posterior = rules, offsets, posterior
        label, breaks = posterior.counters.label, ~rules.continues
        is_bound = np.zeros(len(posterior.marginals) + 1, bool)
        is_bound[offsets] = True
        self.marginals = posterior.by_label(posterior.marginals)
        opens = np.roll(posterior.step(posterior.marginals, slice(None), breaks), 1, axis=0)
        opens[is_bound[:-1]] = posterior.marginals[is_bound[:-1]]
        self.closes = posterior.leaves * (posterior.switches * breaks).sum(axis=2)[:, label]
        self.closes += posterior.stays * breaks.diagonal()[label]
        self.closes[is_bound[1:]] = 1.0
        # The counters of each type, padded with one more, which never has any mass
        of_type = [np.flatnonzero(rules.type_of[label] == c) for c in range(len(rules.types))]
        self._states = np.full((len(of_type), max(map(len, of_type), default=0)), len(label))
        for row, own in zip(self._states, of_type):
            row[: len(own)] = own
        self.opens = np.pad(opens, ((0, 0), (0, 1)))[:, self._states]

    def _extend(self, mass: Floats, rows: Ints, types: Ints) -> tuple[Floats, Floats]:
        own = np.arange(len(mass))[:, np.newaxis], self._states[types]
        padded = np.zeros((len(mass), self.closes.shape[1] + 1))
        padded[own] = mass
        ends = np.minimum(np.einsum("ni,ni->n", padded[:, :-1], self.closes[rows]), 1.0)
        padded[:, :-1] = self._posterior.step(padded[:, :-1], rows, self.rules.continues)
        return ends, padded[own]
