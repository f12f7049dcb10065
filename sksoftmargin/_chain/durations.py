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
    Lanes,
    exp,
    largest,
    load,
    load_or,
    maximum,
    minimum,
    splat,
    store,
    total,
)
from sksoftmargin._compile.tables import exp_row, fill, new_table, row_max
from sksoftmargin._core.durations import Durations
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# Smaller probabilities count as zero, lest their products be subnormal, which is slow.
_NEGLIGIBLE_MARGINAL, _NEGLIGIBLE_ODDS = 1e-30, 1e-200
_SAFE_MASS = 1e-100  # What underflowed in a larger sum cannot matter.
_GAP = 8  # slots, which is a line of the cache
# The (T + 1, K) tables of the scratch space
_TOP, _MASS, _PEAK, _WAYS, _LOOPED, _FRESH, _ODDS = range(7)


class DurationChain(NamedTuple):
    """A structure. Each label's counters fill whole vectors in a row of S slots, with gaps between.

    So the recursions need no slices, which would take longer than the arithmetic.
    """

    transition_mask: Floats  # (K + 2, K): -inf where a transition is forbidden, else 0
    boundary: float  # the count of a start or an end: 1, or 0 for a model without them
    units: Floats  # (D, K): the count of a run that reaches a length
    first: Ints  # (K,): label k has the slots first[k] : first[k] + sizes[k]
    sizes: Ints  # (K,)
    least: Ints  # (K,)
    is_open: Array  # (K,) of bool: the last counter loops
    slots: Floats  # (1, S): 0, 1, 2, ...
    edges: Floats  # (K + 3, K): the scores of changes of label, the start, the end and the loops
    factors: Floats  # (K + 1, K): exp(beta (changes - their column's top)), and those tops
    arcs: Floats  # (1, S): the score of the arc into each counter; -inf in the gaps
    counters: Floats  # (2, S): at even and odd tokens
    stays: Floats  # (1, S): how often a run goes on from each counter; before the first, begins
    history: Floats  # (T, S)
    scratch: Floats  # (7, T + 1, K)

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset({"log_partition", "argmax"})

    @property
    def work_per_node(self) -> float:
        return 3.0 * max(len(self.least), 16) ** 2 + 8.0 * self.arcs.size

    def fork(self) -> Self:
        fresh: dict[str, Any] = {f: new_table(*getattr(self, f).shape) for f in self._fields[8:]}
        return self._replace(**fresh)


def make_duration_chain(
    transition_mask: Floats, offsets: Ints, durations: Durations, units: Floats, boundary: bool
) -> DurationChain:
    """Make room for the sequences that start at ``offsets``."""
    K, T = transition_mask.shape[1], int(np.diff(offsets).max(initial=1))
    _, least, sizes, is_open = durations.within(T)
    *first, S = np.cumsum([_GAP, *(-(-sizes // LANES) * LANES + _GAP)]).tolist()
    task = f"Inference on a sequence of {T:,} tokens with durations that sum to {sizes.sum():,}"
    require_memory(8 * T * (S + 7 * K), task, "cut long sequences into pieces, or lower the bounds")
    shapes = (K + 3, K), (K + 1, K), (1, S), (2, S), (1, S), (T, S), (7, T + 1, K)
    fixed = transition_mask.copy(), float(boundary), units.copy(), np.array(first, np.int64)
    slots, scratch = np.arange(float(S))[np.newaxis], (new_table(*shape) for shape in shapes)
    return DurationChain(*fixed, sizes, least, is_open, slots, *scratch)


@routine
def _slots(chain: DurationChain, k: int) -> tuple[int, int]:
    return chain.first[k], chain.first[k] + chain.sizes[k]


# The first slot of label k from which a run may end at token t of T. A cut run may be short.
@routine
def _first_exit(chain: DurationChain, k: int, t: int, T: int) -> int:
    return int(chain.first[k] + (0 if t == T - 1 else min(chain.least[k] - 1, t)))


# arcs[k, d] = units[d, k] pairs[K + d, k], plus the transition from k to k if d > 0
@subroutine
@routine
def _set_arcs(chain: DurationChain, pairs: Floats, beta: float) -> None:
    (D, K), mask, edges, arcs = chain.units.shape, chain.transition_mask, chain.edges, chain.arcs
    for i in range(K + 2):
        for j in range(K):
            edges[i, j] = pairs[i if i < K else i + D, j] + mask[i, j]
    fill(arcs, -np.inf)
    for k in range(K):
        for d in range(chain.sizes[k]):
            gain = chain.units[d, k] * pairs[K + d, k] if d < D else 0.0
            arcs[0, chain.first[k] + d] = gain + edges[k, k] if d else gain
        edges[K + 2, k], edges[k, k] = edges[k, k] if chain.is_open[k] else -np.inf, -np.inf
    for k in range(0, K if beta < np.inf else 0, LANES):
        top = splat(-np.inf)
        for i in range(K):
            top = maximum(top, load(edges, i, k))
        for i in range(K):
            store(chain.factors, i, k, exp(beta * (load(edges, i, k) - top)))
        store(chain.factors, K, k, top)


@implements(base.set_shared_pairs, DurationChain)
def _set_shared_pairs(chain: DurationChain, pairs: Floats, beta: float) -> None:
    _set_arcs(chain, pairs, beta)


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


# The soft maximum of some terms is kept as a bound on them plus log(a sum) / beta.
#   counter[t, k, 0] = softmax_i (ends[t - 1, i] + edges[i, k]) + arcs[k, 0] + scores[t, k]
#   counter[t, k, d] = counter[t - 1, k, d - 1] + arcs[k, d] + scores[t, k]
#   ends[t, k] = softmax_d counter[t, k, d], over the lengths that may end
# The first soft maximum is (peak, ways) and the last (top, mass). history[t] gets the terms of
# mass, or at beta = inf their counters. Row T of mass is left holding P(y[T - 1] = k) / mass.
@subroutine
@routine
def _forward(chain: DurationChain, scores: Floats, beta: float) -> float:
    (T, K), top, mass = scores.shape, chain.scratch[_TOP], chain.scratch[_MASS]
    fill(chain.counters, -np.inf)
    value = shift = 0.0
    for t in range(T):
        _arrive(chain, t, shift, beta)
        for k in range(K):
            _loop(chain, t, k, beta)
        for k in range(K):
            top[t, k] = _advance(chain, t, k, scores[t, k] - shift, _first_exit(chain, k, t, T))
        for k in range(K if beta < np.inf else 0):
            mass[t, k] = _exponentiate(chain, t, k, top[t, k], beta)
        value += shift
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


# Write what enters each label at token t into the slot before its counters of token t - 1.
@routine
def _arrive(chain: DurationChain, t: int, shift: float, beta: float) -> None:
    peak, ways = chain.scratch[_PEAK], chain.scratch[_WAYS]
    if not (t and beta < np.inf and _arrive_scaled(chain, t, shift, beta)):
        _arrive_in_log_space(chain, t, beta)
    for k in range(len(chain.first)):
        more = math.log(ways[t, k]) / beta if ways[t, k] != 1.0 else 0.0
        chain.counters[1 - (t & 1), chain.first[k] - 1] = peak[t, k] + more


# ways[t] = (mass[t - 1] * odds[t]) @ factors, where odds[t] = exp(beta (top[t - 1] - shift)).
# That takes K exponentials, not K^2. Returns whether it is exact.
@routine
def _arrive_scaled(chain: DurationChain, t: int, shift: float, beta: float) -> bool:
    odds, mass, K = chain.scratch[_ODDS], chain.scratch[_MASS], len(chain.first)
    exp_row(odds, t, chain.scratch[_TOP], t - 1, shift, beta)
    for k in range(0, K, LANES):
        sums = splat(0.0)
        for i in range(K):
            sums += mass[t - 1, i] * odds[t, i] * load(chain.factors, i, k)
        store(chain.scratch[_WAYS], t, k, sums)
        store(chain.scratch[_PEAK], t, k, shift + load(chain.factors, K, k))
    least = 1.0
    for k in range(K):
        least = min(least, chain.scratch[_WAYS, t, k])
    return least > _SAFE_MASS


# It leaves a negative mark in the odds.
@routine
def _arrive_in_log_space(chain: DurationChain, t: int, beta: float) -> None:
    top, mass, edges, K = chain.scratch[_TOP], chain.scratch[_MASS], chain.edges, len(chain.first)
    chain.scratch[_ODDS, t, 0] = -1.0
    for k in range(0, K, LANES):
        best, sums = splat(-np.inf) if t else load(edges, K, k), splat(0.0)
        for i in range(K if t else 0):
            best = maximum(best, top[t - 1, i] + load(edges, i, k))
        for i in range(K if t and beta < np.inf else 0):
            sums += mass[t - 1, i] * exp(beta * (top[t - 1, i] + load(edges, i, k) - best))
        store(chain.scratch[_PEAK], t, k, best)
        store(chain.scratch[_WAYS], t, k, maximum(sums, 1.0))


# exp(beta (top[t - 1, i] + edges[i, j] - peak[t, j])) for the lanes j = k, k + 1, ...
@routine
def _odds_of_change(chain: DurationChain, t: int, i: int, k: int, beta: float) -> Lanes:
    if chain.scratch[_ODDS, t, 0] >= 0.0:
        return chain.scratch[_ODDS, t, i] * load(chain.factors, i, k)
    path = chain.scratch[_TOP, t - 1, i] + load_or(chain.edges, i, k, -np.inf)
    return exp(beta * (path - load(chain.scratch[_PEAK], t, k)))


# Two arcs lead into a last counter that loops. Keep their shares, and add the loop to the other.
@routine
def _loop(chain: DurationChain, t: int, k: int, beta: float) -> None:
    last, before, shares = _slots(chain, k)[1] - 1, 1 - (t & 1), (0.0, 1.0)
    looped = chain.counters[before, last] + chain.edges[len(chain.edges) - 1, k]
    if looped > -np.inf:
        looped, fresh = looped - chain.arcs[0, last], chain.counters[before, last - 1]
        odds = math.exp(-beta * abs(looped - fresh)) if beta < np.inf else 0.0
        chain.counters[before, last - 1] = max(looped, fresh) + math.log(1.0 + odds) / beta
        larger = 1.0 / (1.0 + odds)
        shares = (larger, odds * larger) if looped > fresh else (odds * larger, larger)
    chain.scratch[_LOOPED, t, k], chain.scratch[_FRESH, t, k] = shares


# Move label k's counters on by one, copy those that may end to the history, and return their top.
@routine
def _advance(chain: DurationChain, t: int, k: int, score: float, first_exit: int) -> float:
    (start, stop), top = _slots(chain, k), splat(-np.inf)
    for slot in range(start, stop, LANES):
        counter = load(chain.counters, 1 - (t & 1), slot - 1) + load(chain.arcs, 0, slot) + score
        store(chain.counters, t & 1, slot, counter)
        # The product is -inf for the runs that are too short, and inf for the others.
        counter = minimum(counter, (load(chain.slots, 0, slot) - (first_exit - 0.5)) * np.inf)
        store(chain.history, t, slot, counter)
        top = maximum(top, counter)
    return largest(top)


@routine
def _exponentiate(chain: DurationChain, t: int, k: int, top: float, beta: float) -> float:
    (start, stop), sums = _slots(chain, k), splat(0.0)
    for slot in range(start, stop, LANES):
        odds = maximum(exp(beta * (load(chain.history, t, slot) - top)) - _NEGLIGIBLE_ODDS, 0.0)
        store(chain.history, t, slot, odds)
        sums += odds
    return total(sums)


@implements(base.argmax, DurationChain)
def _viterbi(chain: DurationChain, n: int, parts: Parts, labels: Ints) -> float:
    value, (T, K), top = (
        _forward(chain, parts.nodes, np.inf),
        parts.nodes.shape,
        chain.scratch[_TOP],
    )
    label, slot = 0, 0  # The slot before a label's means that its run has not begun.
    for t in range(T - 1, -1, -1):
        if slot < chain.first[label]:
            best, following = -np.inf, label
            for k in range(K):
                edge = chain.edges[K + 1, k] if t == T - 1 else chain.edges[k, following]
                if top[t, k] + edge > best:
                    best, label = top[t, k] + edge, k
            slot, last = _first_exit(chain, label, t, T), _slots(chain, label)[1] - 1
            while slot < last and chain.history[t, slot] < top[t, label]:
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
    (T, K), mass, ways = nodes.shape, chain.scratch[_MASS], chain.scratch[_WAYS]
    ends, begins = mass[T], ways[T:]
    fill(chain.counters, 0.0)
    fill(chain.stays, 0.0)
    for t in range(T - 1, -1, -1):
        for k in range(K):
            nodes[t, k] = _retreat(chain, t, k, ends[k] if ends[k] > _NEGLIGIBLE_MARGINAL else 0.0)
        for k in range(K):
            # The slot after the counters takes what has looped.
            (start, stop), counters, now = _slots(chain, k), chain.counters, t & 1
            last = counters[now, stop - 1] if counters[now, stop - 1] > _NEGLIGIBLE_ODDS else 0.0
            counters[now, stop] = last * chain.scratch[_LOOPED, t, k]
            counters[now, stop - 1] = last * chain.scratch[_FRESH, t, k]
            chain.stays[0, start - 1] += counters[now, start]
            begins[0, k] = counters[now, start] / ways[t, k]
        for i in range(K if t else 0):
            sums = splat(0.0)
            for k in range(0, K, LANES):
                odds = maximum(_odds_of_change(chain, t, i, k, beta) - _NEGLIGIBLE_ODDS, 0.0)
                edge = odds * load(begins, 0, k)
                store(pairs, i, k, load(pairs, i, k) + mass[t - 1, i] * edge)
                sums += edge
            ends[i] = total(sums)


# Write the marginals of label k's counters at token t, and return their sum.
@routine
def _retreat(chain: DurationChain, t: int, k: int, ends: float) -> float:
    (start, stop), sums = _slots(chain, k), splat(0.0)
    for slot in range(start, stop, LANES):
        stays = load(chain.counters, 1 - (t & 1), slot + 1)
        marginal = stays + ends * load(chain.history, t, slot)
        store(chain.stays, 0, slot, load(chain.stays, 0, slot) + stays)
        store(chain.counters, t & 1, slot, marginal)
        sums += marginal
    return total(sums)


# Write the pairs that the stays and the first and last node give.
@routine
def _count_pairs(chain: DurationChain, nodes: Floats, pairs: Floats) -> None:
    D, K = chain.units.shape
    for k in range(K):
        start, stop = _slots(chain, k)
        for d in range(min(stop - start, D)):
            pairs[K + d, k] = chain.units[d, k] * chain.stays[0, start + d - 1]
        for slot in range(start, stop):
            pairs[k, k] += chain.stays[0, slot]
        pairs[-2, k], pairs[-1, k] = chain.boundary * nodes[0, k], chain.boundary * nodes[-1, k]
