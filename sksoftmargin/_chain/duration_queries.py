"""Max-marginals, edges, entities and the n best labellings of a chain with durations."""

import heapq
from collections.abc import Iterator
from itertools import count, pairwise
from typing import NamedTuple, Self, cast

import numpy as np

from sksoftmargin._chain.durations import DurationChain, make_duration_chain
from sksoftmargin._chain.nbest import best_labellings
from sksoftmargin._chain.queries import max_marginals, pairwise_marginals
from sksoftmargin._core.durations import Counters, Durations
from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.run_chains import RunChains
from sksoftmargin._core.schemes import SpanRules
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import SharedPairs


class ScoredRuns(ScoredExamples):
    """Sequences whose structure is a ``DurationChain``."""

    @classmethod
    def of(
        cls, scores: Floats, offsets: Ints, pairs: Floats, mask: Floats, durations: Durations
    ) -> Self:
        """``pairs`` and ``mask`` are those of the plain chain."""
        chain = make_duration_chain(mask, offsets, durations, np.ones(durations.gains.shape), True)
        weights = np.ascontiguousarray(np.vstack([pairs[:-2], durations.gains, pairs[-2:]]))
        return cls(chain, SharedPairs.of_shape(*weights.shape), offsets, scores, weights)

    def in_numpy(self) -> RunChains:
        chain, K = cast(DurationChain, self.structure), self.scores.shape[1]
        gains = self.pair_weights[K:-2] * chain.units
        edges = np.delete(self.pair_weights, np.s_[K:-2], axis=0) + chain.transition_mask
        scores, bounds = self.scores.copy(), np.unique(self.offsets)
        scores[bounds[:-1]] += edges[-2]
        scores[bounds[1:] - 1] += edges[-1]
        durations = Durations(gains, chain.least, chain.sizes, chain.is_open)
        return RunChains(scores, self.offsets, Counters.of(edges[:-2], durations))

    def one_by_one(self) -> Iterator[RunChains]:
        scores, offsets, counters, _ = self.in_numpy()
        for n, (start, stop) in enumerate(pairwise(offsets)):
            yield RunChains(scores[start:stop], np.array([0, stop - start]), counters, n)

    def entities(self, beta: float, rules: SpanRules) -> EntityProbabilities:
        return self.in_numpy().entities(beta, rules)


@max_marginals.register
def _max_marginals(scored: ScoredRuns) -> Floats:
    tables = [scored.scores[:0]]
    for chain in scored.one_by_one():
        backward, (value,) = chain.backward(np.maximum)
        through = chain.through(backward, np.maximum)
        tables.append(value + np.maximum.reduceat(through, chain.counters.first, axis=1))
    return np.vstack(tables)


@pairwise_marginals.register
def _pairwise_marginals(scored: ScoredRuns, beta: float) -> Iterator[Floats]:
    n_nodes, K = scored.scores.shape
    require_memory(16 * n_nodes * K**2, "The pairwise marginals", "ask for fewer sequences")
    for chain in scored.one_by_one():
        _, marginals, stays, leaves, switches = posterior = chain.posterior(beta)
        edges = posterior.by_label(marginals * leaves)[:, :, np.newaxis] * switches
        edges[:, range(K), range(K)] = posterior.by_label(marginals * stays)
        yield edges[:-1]


@best_labellings.register
def _best_labellings(scored: ScoredRuns, n: int, n_hidden: int) -> Iterator[tuple[Ints, Floats]]:
    for chain in scored.one_by_one():
        require_memory(32 * n * (len(chain.scores) + n), f"The {n} best labellings", "lower n")
        yield _rank(chain, n) if len(chain.scores) else (np.empty((1, 0), np.int64), np.zeros(1))


class _Detours(NamedTuple):
    """The labellings that follow a path, take another step at one token, and then do their best."""

    path: Ints  # (T,): of counters
    scores: Floats  # falling
    tokens: Ints
    labels: Ints


def _rank(chain: RunChains, n: int) -> tuple[Ints, Floats]:
    """Find the n best labellings of one sequence, each as a detour from a better one.

    A detour comes after the last one of its path, so each labelling is found in one way alone.
    """
    counters, (backward, (value,)) = chain.counters, chain.backward(np.maximum)
    T, K = chain.scores.shape
    stay, leave = counters.options(backward[1:], np.arange(T - 1)[:, np.newaxis], np.maximum)
    switches = counters.switches(backward[1:])
    switched = counters.first[switches.argmax(axis=2)][:, counters.label]
    best_next = np.where(leave > stay, switched, counters.onward)

    def detours(path: Ints, score: float, first: int) -> _Detours:
        rows, before = np.arange(first, T - 1), path[first:-1]
        worth = switches[rows, counters.label[before]]
        worth[leave[rows, before] == -np.inf] = -np.inf
        worth[rows - first, counters.label[before]] = stay[rows, before]
        worth -= worth.max(axis=1, keepdims=True)
        worth[rows - first, counters.label[path[first + 1 :]]] = -np.inf
        order = np.argsort(-worth, axis=None, kind="stable")[:n]
        return _Detours(path, score + worth.flat[order], first + 1 + order // K, order % K)

    starts = counters.begin + backward[0, counters.first]
    order = np.argsort(-starts, kind="stable")
    root = _Detours(np.zeros(T, np.int64), value + (starts[order] - starts.max()), 0 * order, order)
    serial, found, scores = count(), list[Ints](), list[float]()
    queue = [(-value, next(serial), root, 0)]
    while queue and len(found) < n:
        *_, parent, rank = heapq.heappop(queue)
        path, token, label = parent.path.copy(), parent.tokens[rank], parent.labels[rank]
        stays = token and counters.label[path[token - 1]] == label
        path[token] = counter = counters.onward[path[token - 1]] if stays else counters.first[label]
        for t in range(token, T - 1):
            path[t + 1] = counter = best_next.item(t, counter)
        found.append(counters.label[path])
        scores.append(parent.scores[rank])
        for each, index in (parent, rank + 1), (detours(path, scores[-1], token), 0):
            if index < len(each.scores) and each.scores[index] > -np.inf:
                heapq.heappush(queue, (-each.scores[index], next(serial), each, index))
    return np.array(found), np.array(scores)
