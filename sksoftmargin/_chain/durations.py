"""A chain whose runs of one label have bounds, and a score for each length [1]_.

Its states are the counters of ``_core/durations.py``. A counter has two arcs out, one that stays
and one that leaves, and all counters of a label leave alike. So a step costs K^2 plus the number of
counters. A long run's odds underflow at any beta, so the forward pass is in log space. It keeps
conditional probabilities, along which the backward pass hands the marginals down.

The pairs are K rows of transitions, a row for each length, the start and the end. A run counts in
the rows of all the lengths that it reaches. Their weights are thus the differences between the
scores of neighbouring lengths, and the usual penalty keeps the scores smooth.

.. [1] S.-Z. Yu, "Hidden semi-Markov models", Artificial Intelligence, 2010.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, routine, subroutine
from sksoftmargin._compile.simd import (
    LANES,
    exp,
    flat,
    load,
    load_or,
    maximum,
    splat,
    store,
    total,
)
from sksoftmargin._compile.tables import copy, exp_row, fill, row_max
from sksoftmargin._core.durations import Durations
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# Smaller probabilities count as zero, lest their products be subnormal, which is slow.
_NEGLIGIBLE_MARGINAL, _NEGLIGIBLE_ODDS = 1e-30, 1e-200
# The (T + 1, K) tables of the scratch space
_TOP, _MASS, _PEAK, _WAYS, _LOOPED, _FRESH = range(6)


class DurationChain(NamedTuple):
    """A structure. The counters lie in a column of S slots, with a spare one around each label."""

    transition_mask: Floats  # (K + 2, K): -inf where a transition is forbidden, else 0
    boundary: float  # the count of a start or an end: 1, or 0 for a model without them
    units: Floats  # (D, K): the count of a run that reaches a length
    first: Ints  # (K + 1,): label k has the slots first[k] : first[k + 1] - 1
    least: Ints  # (K,)
    is_open: Array  # (K,) of bool: the last counter loops
    edges: Floats  # (K + 2, K): the scores of changes of label, of the start and of the end
    arcs: Floats  # (S, 1): the score of the arc into each counter, and after a label's, of its loop
    counters: Floats  # (2, S, 1): at even and odd tokens
    visits: Floats  # (S, 1): how often each of those arcs is taken
    history: Floats  # (T, S, 1)
    scratch: Floats  # (6, T + 1, K)

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset({"log_partition", "argmax"})

    @property
    def work_per_node(self) -> float:
        return 3.0 * max(len(self.least), 16) ** 2 + 8.0 * len(self.arcs)

    def fork(self) -> Self:
        fresh: dict[str, Any] = {f: np.empty_like(getattr(self, f)) for f in self._fields[6:]}
        return self._replace(**fresh)


def make_duration_chain(
    transition_mask: Floats, offsets: Ints, durations: Durations, units: Floats, boundary: bool
) -> DurationChain:
    """Make room for the sequences that start at ``offsets``."""
    K, T = transition_mask.shape[1], int(np.diff(offsets).max(initial=1))
    _, least, sizes, is_open = durations.within(T)
    first = np.cumsum([1, *(sizes + 1)], dtype=np.int64)
    S = int(first[-1])
    task = f"Inference on a sequence of {T:,} tokens with durations that sum to {sizes.sum():,}"
    require_memory(8 * T * (S + 6 * K), task, "cut long sequences into pieces, or lower the bounds")
    shapes = (K + 2, K), (S, 1), (2, S, 1), (S, 1), (T, S, 1), (6, T + 1, K)
    fixed = transition_mask.copy(), float(boundary), units.copy()
    return DurationChain(*fixed, first, least, is_open, *map(np.empty, shapes))


@routine
def _slots(chain: DurationChain, k: int) -> tuple[int, int]:
    return chain.first[k], chain.first[k + 1] - 1


# The first slot of label k from which a run may end at token t of T. A cut run may be short.
@routine
def _first_exit(chain: DurationChain, k: int, t: int, T: int) -> int:
    return int(chain.first[k] + (0 if t == T - 1 else min(chain.least[k] - 1, t)))


# arcs[k, d] = units[d, k] pairs[K + d, k], plus the transition from k to k if d > 0
@subroutine
@routine
def _set_arcs(chain: DurationChain, pairs: Floats) -> None:
    (D, K), mask, edges, arcs = chain.units.shape, chain.transition_mask, chain.edges, chain.arcs
    for i in range(K + 2):
        for j in range(K):
            edges[i, j] = pairs[i if i < K else i + D, j] + mask[i, j]
    for k in range(K):
        start, stop = _slots(chain, k)
        for d in range(stop - start):
            gain = chain.units[d, k] * pairs[K + d, k] if d < D else 0.0
            arcs[start + d, 0] = gain + edges[k, k] if d else gain
        arcs[stop, 0], edges[k, k] = edges[k, k] if chain.is_open[k] else -np.inf, -np.inf


@implements(base.set_shared_pairs, DurationChain)
def _set_shared_pairs(chain: DurationChain, pairs: Floats, beta: float) -> None:
    _set_arcs(chain, pairs)


@implements(base.add_pairs, DurationChain)
def _add_pairs(chain: DurationChain, n: int, labels: Ints, amount: float, pairs: Floats) -> None:
    (D, K), d = chain.units.shape, 0
    pairs[-2, labels[0]] += amount * chain.boundary
    pairs[-1, labels[-1]] += amount * chain.boundary
    for t, k in enumerate(labels):
        if t:
            pairs[labels[t - 1], k] += amount
            d = d + 1 if labels[t - 1] == k else 0
        if d < D:
            pairs[K + d, k] += amount * chain.units[d, k]


@implements(base.pair_score, DurationChain)
def _pair_score(chain: DurationChain, n: int, labels: Ints, pairs: Floats) -> float:
    (D, K), d = chain.units.shape, 0
    score = chain.boundary * (pairs[-2, labels[0]] + pairs[-1, labels[-1]])
    for t, k in enumerate(labels):
        if t:
            score += pairs[labels[t - 1], k]
            d = d + 1 if labels[t - 1] == k else 0
        if d < D:
            score += pairs[K + d, k] * chain.units[d, k]
    return float(score)


# The soft maximum of some terms is kept as their largest plus log(a sum that is at least 1) / beta.
#   counter[t, k, 0] = softmax_i (ends[t - 1, i] + edges[i, k]) + arcs[k, 0] + scores[t, k]
#   counter[t, k, d] = counter[t - 1, k, d - 1] + arcs[k, d] + scores[t, k]
#   ends[t, k] = softmax_d counter[t, k, d], over the lengths that may end
# The first soft maximum is (peak, ways) and the last (top, mass). history[t] gets the terms of
# mass, or at beta = inf the counters. Row T of mass is left holding P(y[T - 1] = k) / mass.
@subroutine
@routine
def _forward(chain: DurationChain, scores: Floats, beta: float) -> float:
    (T, K), top, mass = scores.shape, chain.scratch[_TOP], chain.scratch[_MASS]
    fill(chain.counters[1], -np.inf)
    value = shift = 0.0
    for t in range(T):
        _arrive(chain, t, beta)
        for k in range(K):
            _advance(chain, t, k, scores[t, k] - shift, beta)
        value += shift
        for k in range(K):
            _leave(chain, t, k, _first_exit(chain, k, t, T), beta)
        shift = row_max(top, t)
        if shift == -np.inf:  # No run can end here.
            shift = 0.0
    for k in range(K):
        top[T, k] = top[T - 1, k] + chain.edges[K + 1, k]
    shift, ways = row_max(top, T), 0.0
    if beta == np.inf or shift == -np.inf:
        return value + shift
    exp_row(mass, T, top, T, shift, beta)
    for k in range(K):
        ways += mass[T, k] * mass[T - 1, k]
    for k in range(K):
        mass[T, k] /= ways
    return value + shift + math.log(ways) / beta


# Write what enters each label at token t into the spare slot before its counters of token t - 1.
@routine
def _arrive(chain: DurationChain, t: int, beta: float) -> None:
    top, mass, edges = chain.scratch[_TOP], chain.scratch[_MASS], chain.edges
    peak, ways, K = chain.scratch[_PEAK], chain.scratch[_WAYS], chain.edges.shape[1]
    for k in range(0, K, LANES):
        best, sums = splat(-np.inf) if t else load(edges, K, k), splat(0.0)
        for i in range(K if t else 0):
            best = maximum(best, top[t - 1, i] + load(edges, i, k))
        for i in range(K if t and beta < np.inf else 0):
            sums += mass[t - 1, i] * exp(beta * (top[t - 1, i] + load(edges, i, k) - best))
        store(peak, t, k, best)
        store(ways, t, k, maximum(sums, 1.0))
    for k in range(K):
        more = math.log(ways[t, k]) / beta if ways[t, k] > 1.0 else 0.0
        chain.counters[1 - (t & 1), chain.first[k] - 1, 0] = peak[t, k] + more


# Move label k's counters on by one. Looped and fresh are the shares of the two arcs into its last.
@routine
def _advance(chain: DurationChain, t: int, k: int, score: float, beta: float) -> None:
    (start, stop), before, now = (
        _slots(chain, k),
        chain.counters[1 - (t & 1)],
        chain.counters[t & 1],
    )
    old, arcs = flat(before[start - 1 : stop - 1]), flat(chain.arcs[start:stop])
    for d in range(0, stop - start, LANES):
        store(flat(now[start:stop]), 0, d, load(old, 0, d) + load(arcs, 0, d) + score)
    looped = before[stop - 1, 0] + chain.arcs[stop, 0]
    shares = 0.0, 1.0
    if looped > -np.inf:
        fresh = before[stop - 2, 0] + chain.arcs[stop - 1, 0]
        odds = math.exp(-beta * abs(looped - fresh)) if beta < np.inf else 0.0
        now[stop - 1, 0] = max(looped, fresh) + math.log1p(odds) / beta + score
        larger = 1.0 / (1.0 + odds)
        shares = (larger, odds * larger) if looped > fresh else (odds * larger, larger)
    chain.scratch[_LOOPED, t, k], chain.scratch[_FRESH, t, k] = shares


@routine
def _leave(chain: DurationChain, t: int, k: int, first_exit: int, beta: float) -> None:
    start, stop = _slots(chain, k)
    counters, kept = chain.counters[t & 1][first_exit:stop], chain.history[t][first_exit:stop]
    chain.scratch[_TOP, t, k] = top = row_max(flat(counters), 0)
    if beta == np.inf:
        copy(kept, counters)
    else:
        fill(chain.history[t][start:first_exit], 0.0)
        chain.scratch[_MASS, t, k] = exp_row(flat(kept), 0, flat(counters), 0, top, beta)


@implements(base.argmax, DurationChain)
def _viterbi(chain: DurationChain, n: int, parts: Parts, labels: Ints) -> float:
    value, (T, K), top = (
        _forward(chain, parts.nodes, np.inf),
        parts.nodes.shape,
        chain.scratch[_TOP],
    )
    label, slot = 0, 0  # The spare slot before a label means that its run has not begun.
    for t in range(T - 1, -1, -1):
        if slot < chain.first[label]:
            best, following = -np.inf, label
            for k in range(K):
                edge = chain.edges[K + 1, k] if t == T - 1 else chain.edges[k, following]
                if top[t, k] + edge > best:
                    best, label = top[t, k] + edge, k
            slot, last = _first_exit(chain, label, t, T), _slots(chain, label)[1] - 1
            while slot < last and chain.history[t, slot, 0] < top[t, label]:
                slot += 1
        labels[t] = label
        if slot < _slots(chain, label)[1] - 1 or chain.scratch[_LOOPED, t, label] == 0.0:
            slot -= 1
    return value


@implements(base.log_partition, DurationChain)
def _log_partition(
    chain: DurationChain, n: int, parts: Parts, beta: float, marginals: Parts
) -> float:
    value = _forward(chain, parts.nodes, beta)
    if len(marginals.nodes):
        fill(marginals.pairs, 0.0)
        if value > -np.inf:
            _backward(chain, beta, marginals.nodes, marginals.pairs)
            _count_pairs(chain, marginals.nodes, marginals.pairs)
        else:
            fill(marginals.nodes, 0.0)
    return value


# marginal[t, k, d] = marginal[t + 1, k, d + 1] + ends[k] history[t, k, d];  nodes[t] = sum_d of it
# edge[i, j] = marginal[t, j, 0] P(a run of i ends at t - 1 | one of j begins at t)
# ends[i] = sum_j edge[i, j] / mass[t - 1, i];  the pairs' transitions = sum_t edge
@routine
def _backward(chain: DurationChain, beta: float, nodes: Floats, pairs: Floats) -> None:
    (T, K), top, mass = nodes.shape, chain.scratch[_TOP], chain.scratch[_MASS]
    peak, ways = chain.scratch[_PEAK], chain.scratch[_WAYS]
    ends, begins = mass[T], ways[T:]
    fill(chain.counters[T & 1], 0.0)
    fill(chain.visits, 0.0)
    for t in range(T - 1, -1, -1):
        for k in range(K):
            nodes[t, k] = _retreat(chain, t, k, ends[k] if ends[k] > _NEGLIGIBLE_MARGINAL else 0.0)
        now = chain.counters[t & 1]
        for k in range(K):
            # The spare slot after the counters takes what has looped.
            start, stop = _slots(chain, k)
            last = now[stop - 1, 0] if now[stop - 1, 0] > _NEGLIGIBLE_ODDS else 0.0
            now[stop, 0] = last * chain.scratch[_LOOPED, t, k]
            now[stop - 1, 0] = last * chain.scratch[_FRESH, t, k]
            chain.visits[start, 0] += now[start, 0]
            begins[0, k] = now[start, 0] / ways[t, k]
        for i in range(K if t else 0):
            sums = splat(0.0)
            for k in range(0, K, LANES):
                path = top[t - 1, i] + load_or(chain.edges, i, k, -np.inf) - load(peak, t, k)
                edge = maximum(exp(beta * path) - _NEGLIGIBLE_ODDS, 0.0) * load(begins, 0, k)
                store(pairs, i, k, load(pairs, i, k) + mass[t - 1, i] * edge)
                sums += edge
            ends[i] = total(sums)


# Write the marginals of label k's counters at token t, and return their sum.
@routine
def _retreat(chain: DurationChain, t: int, k: int, ends: float) -> float:
    (start, stop), sums = _slots(chain, k), splat(0.0)
    later = flat(chain.counters[1 - (t & 1)][start + 1 : stop + 1])
    visits = flat(chain.visits[start + 1 : stop + 1])
    now, odds = flat(chain.counters[t & 1][start:stop]), flat(chain.history[t][start:stop])
    for d in range(0, stop - start, LANES):
        stays = load(later, 0, d)
        marginal = stays + ends * maximum(load(odds, 0, d) - _NEGLIGIBLE_ODDS, 0.0)
        store(visits, 0, d, load(visits, 0, d) + stays)
        store(now, 0, d, marginal)
        sums += marginal
    return total(sums)


# Write the pairs that the visits and the first and last node give.
@routine
def _count_pairs(chain: DurationChain, nodes: Floats, pairs: Floats) -> None:
    D, K = chain.units.shape
    for k in range(K):
        start, stop = _slots(chain, k)
        for d in range(min(stop - start, D)):
            pairs[K + d, k] = chain.units[d, k] * chain.visits[start + d, 0]
        for slot in range(start + 1, stop + 1):
            pairs[k, k] += chain.visits[slot, 0]
        pairs[-2, k], pairs[-1, k] = chain.boundary * nodes[0, k], chain.boundary * nodes[-1, k]
