"""The linear chain. Its pair table has K rows of transitions, then the start and the end."""

import math
from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, routine, subroutine
from sksoftmargin._compile.simd import (
    BAND,
    LANES,
    Lanes,
    exp,
    flat,
    largest,
    load,
    load_band,
    load_or,
    maximum,
    minimum,
    splat,
    splat_band,
    store,
    total,
)
from sksoftmargin._compile.tables import (
    add_product,
    combine,
    copy,
    exp_row,
    exp_table,
    fill,
    multiply_row,
    multiply_vector,
    new_table,
    row_max,
    scale_row,
    transpose,
)
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# While every sum of the scaled recursion exceeds this, what underflowed in it cannot matter.
SAFE_MASS = 1e-140
# It prepares so many nodes at a time, and so wastes little where it has to give up.
_STRETCH = 32
# With more labels, a transposed copy of the transitions would push them out of the cache.
_MOST_TRANSPOSED = 64
# In log space, a term this far below the largest is lost in the rounding of their sum, and a label
# with less than this marginal is not followed back.
_NEGLIGIBLE_NATS, _NEGLIGIBLE_MARGINAL = 42.0, 1e-30


class Chain(NamedTuple):
    barrier: Floats  # (K + 2, K): -inf where a transition is forbidden, else 0
    boundary: float  # the count of a start or an end: 1, or 0 for a model without them
    edges: Floats  # (K + 2, K): pair scores plus barrier
    factors: Floats  # (K + 2, K): exp(beta (edges - shift))
    shift: Floats  # (1,)
    scratch: Floats  # (4, T, K)
    transposed: Floats  # (2, K, K): more scratch

    @property
    def abilities(self) -> frozenset[str]:
        return base.ALL_ABILITIES

    @property
    def work_per_node(self) -> float:
        return float(max(self.edges.shape[1], 16) ** 2)

    def fork(self) -> Self:
        return self._replace(
            edges=new_table(*self.edges.shape),
            factors=new_table(*self.factors.shape),
            shift=np.empty(1),
            scratch=new_table(*self.scratch.shape),
            transposed=new_table(*self.transposed.shape),
        )


def make_chain(barrier: Floats, max_length: int, boundary: bool = True) -> Chain:
    n_states = barrier.shape[1]
    require_memory(
        48 * max_length * n_states + 48 * barrier.size,
        f"Inference on a sequence of {max_length:,} tokens with {n_states:,} labels",
        "cut long sequences into pieces",
    )
    return Chain(
        barrier=barrier,
        boundary=float(boundary),
        edges=np.empty(barrier.shape),
        factors=np.empty(barrier.shape),
        shift=np.empty(1),
        scratch=np.empty((4, max_length + 1, barrier.shape[1])),
        transposed=np.empty((2, n_states, n_states)),
    )


@subroutine
@routine
def _set_factors(edges: Floats, beta: float, factors: Floats) -> float:
    shift = row_max(flat(edges), 0)
    exp_table(factors, edges, shift, beta)
    return shift


@implements(base.set_shared_pairs, Chain)
def _set_shared_pairs(chain: Chain, pair_scores: Floats, beta: float) -> None:
    combine(chain.edges, 1.0, pair_scores, 1.0, chain.barrier)
    if beta < np.inf:
        chain.shift[0] = _set_factors(chain.edges, beta, chain.factors)


@implements(base.add_pairs, Chain)
def _add_pairs(chain: Chain, n: int, labels: Ints, amount: float, pairs: Floats) -> None:
    K, T = pairs.shape[1], len(labels)
    pairs[K, labels[0]] += amount * chain.boundary
    pairs[K + 1, labels[T - 1]] += amount * chain.boundary
    for t in range(1, T):
        pairs[labels[t - 1], labels[t]] += amount


@implements(base.pair_score, Chain)
def _pair_score(chain: Chain, n: int, labels: Ints, pair_scores: Floats) -> float:
    K, T = pair_scores.shape[1], len(labels)
    score = chain.boundary * (pair_scores[K, labels[0]] + pair_scores[K + 1, labels[T - 1]])
    for t in range(1, T):
        score += pair_scores[labels[t - 1], labels[t]]
    return float(score)


# best[t, j] = scores[t, j] + max_i (best[t - 1, i] + edges[i, j]), then back along the argmax
@implements(base.argmax, Chain)
def _viterbi(chain: Chain, n: int, parts: Parts, labels: Ints) -> float:
    scores = parts.nodes
    T, K = scores.shape
    best, edges = chain.scratch[0], chain.edges
    for k in range(0, K, BAND):
        store(best, 0, k, load_band(scores, 0, k) + load_band(edges, K, k))
    for t in range(1, T):
        previous = best[t - 1]
        for k in range(0, K, BAND):
            incoming = splat_band(-np.inf)
            for i in range(K):
                incoming = maximum(incoming, previous[i] + load_band(edges, i, k))
            store(best, t, k, incoming + load_band(scores, t, k))
    value, label = -np.inf, 0
    for j in range(K):
        if best[T - 1, j] + edges[K + 1, j] > value:
            value, label = best[T - 1, j] + edges[K + 1, j], j
    labels[T - 1] = label
    for t in range(T - 2, -1, -1):
        top, following = -np.inf, label
        for i in range(K):
            if best[t, i] + edges[i, following] > top:
                top, label = best[t, i] + edges[i, following], i
        labels[t] = label
    return value


@implements(base.log_partition, Chain)
def _log_partition(chain: Chain, n: int, parts: Parts, beta: float, marginals: Parts) -> float:
    scores, (nodes, pairs) = parts.nodes, marginals
    value = _scaled_forward(chain, scores, beta)
    if value > -np.inf:
        if len(nodes):
            _scaled_backward(chain, nodes, pairs)
        return value
    value = log_forward(chain, scores, beta)
    if len(nodes):
        _log_backward(chain, beta, nodes, pairs)
    return value


# odds[t] = exp(beta (scores[t] - top[t])); returns the sum of the rows' tops
@routine
def set_odds(odds: Floats, scores: Floats, beta: float) -> float:
    tops = 0.0
    for t in range(len(odds)):
        top = row_max(scores, t)
        for k in range(0, odds.shape[1], BAND):
            store(odds, t, k, load_band(scores, t, k) - top)
        tops += top
    exp_table(odds, odds, 0.0, beta)
    return tops


# forward[t] = emission[t] * (forward[t - 1] @ factors), where
# emission[t] = exp(beta scores[t]) / sum(forward[t - 1]). Returns A_beta, or -inf if it is inexact.
@routine
def _scaled_forward(chain: Chain, scores: Floats, beta: float) -> float:
    T, K = scores.shape
    forward, emission, incoming = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    factors = chain.factors
    value, product, mass = (T + 1) * chain.shift[0], 1.0, 1.0
    for k in range(0, K, BAND):
        store(incoming, 0, k, load_band(factors, K, k))
    for t in range(T):
        if t % _STRETCH == 0:
            value += set_odds(emission[t : min(t + _STRETCH, T)], scores[t:], beta)
        if t:
            multiply_row(incoming, 0, forward, t - 1, factors)
        product *= mass
        if not 1e-20 < product < 1e20:
            value, product = value + math.log(product) / beta, 1.0
        sums, least, inverse = splat(0.0), splat(1.0), 1.0 / mass
        for k in range(0, K, LANES):
            arrived, emitted = load_or(incoming, 0, k, 1.0), inverse * load(emission, t, k)
            store(forward, t, k, arrived * emitted)
            store(emission, t, k, emitted)
            sums, least = sums + arrived * emitted, minimum(least, arrived)
        mass = total(sums)
        if not mass > SAFE_MASS:
            return -np.inf
        if t and largest(SAFE_MASS - least) > 0.0:
            for j in range(K):
                if incoming[0, j] < SAFE_MASS and scores[t, j] > -np.inf:
                    return -np.inf
    mass = 0.0
    for j in range(K):
        mass += forward[T - 1, j] * factors[K + 1, j]
    if not mass > SAFE_MASS:
        return -np.inf
    for j in range(K):
        chain.scratch[3, 0, j] = factors[K + 1, j] / mass
    return float(value + math.log(product * mass) / beta)


# backward[t - 1] = factors @ (emission[t] * backward[t]);  nodes[t] = forward[t] * backward[t]
# pairs = factors * sum_t outer(forward[t - 1], emission[t] * backward[t])
@routine
def _scaled_backward(chain: Chain, nodes: Floats, pairs: Floats) -> None:
    T, K = nodes.shape
    forward, emission, factors = chain.scratch[0], chain.scratch[1], chain.factors
    onward, backward = chain.scratch[2], chain.scratch[3]
    transposed = chain.transposed[0]
    if K <= _MOST_TRANSPOSED:
        transpose(transposed, factors)
    for t in range(T - 1, 0, -1):
        for k in range(0, K, BAND):
            store(nodes, t, k, load_band(forward, t, k) * load_band(backward, 0, k))
            store(onward, t, k, load_band(emission, t, k) * load_band(backward, 0, k))
        if K <= _MOST_TRANSPOSED:
            multiply_row(backward, 0, onward, t, transposed)
        else:
            multiply_vector(backward, factors, onward, t)
    for k in range(0, K, BAND):
        store(nodes, 0, k, load_band(forward, 0, k) * load_band(backward, 0, k))
    fill(pairs, 0.0)
    add_product(pairs, forward[: T - 1].T, onward[1:], 0.0)
    for k in range(0, pairs.size, BAND):
        store(flat(pairs), 0, k, load_band(flat(pairs), 0, k) * load_band(flat(factors), 0, k))
    _count_boundary(chain, nodes, pairs)


@routine
def _count_boundary(chain: Chain, nodes: Floats, pairs: Floats) -> None:
    T, K = nodes.shape
    for j in range(K):
        pairs[K, j] = chain.boundary * nodes[0, j]
        pairs[K + 1, j] = chain.boundary * nodes[T - 1, j]


# forward[t, j] = scores[t, j] + softmax_i (forward[t - 1, i] + edges[i, j]), less the row's top.
# Keeps that softmax's largest term and 1 / its sum, which give P(y[t - 1] = i | y[t] = j).
# Row T of forward is left holding the last node's marginal. Returns A_beta, also at beta = inf.
@subroutine
@routine
def log_forward(chain: Chain, scores: Floats, beta: float) -> float:
    T, K = scores.shape
    forward, peak, inverse = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    edges, arriving, lead = chain.edges, chain.transposed[0], chain.scratch[3]
    transpose(arriving, edges)
    value, least_lead = 0.0, _NEGLIGIBLE_NATS / beta
    for t in range(T):
        for k in range(0, K, BAND):
            top, second = load_band(edges, K, k), splat_band(-np.inf)
            if t:
                top, previous = second, forward[t - 1]
                for i in range(K):
                    path = previous[i] + load_band(edges, i, k)
                    top, second = maximum(top, path), maximum(second, minimum(top, path))
            store(peak, t, k, top)
            store(inverse, t, k, splat_band(1.0))
            store(lead, 0, k, top - second)
            store(forward, t, k, top + load_band(scores, t, k))
        for j in range(K):
            if lead[0, j] < least_lead:  # At a large beta, few labels have two ways to be reached.
                sums = splat(0.0)
                for k in range(0, K, LANES):
                    sums += _odds_of_previous(forward, arriving, t, j, k, peak[t, j], beta)
                forward[t, j] += math.log(total(sums)) / beta
                inverse[t, j] = 1.0 / total(sums)
        shift = row_max(forward, t)
        if shift == -np.inf:
            return shift
        for k in range(0, K, BAND):
            store(forward, t, k, load_band(forward, t, k) - shift)
        value += shift
    combine(forward[T : T + 1], 1.0, forward[T - 1 : T], 1.0, edges[K + 1 :])
    shift = row_max(forward, T)
    mass = max(exp_row(forward, T, forward, T, shift, beta), 1.0)
    scale_row(forward, T, 1.0 / mass)
    return value + shift + math.log(mass) / beta


# exp(beta (forward[t - 1, i] + edges[i, j] - peak)) for the lanes i = k, k + 1, ...
@routine
def _odds_of_previous(
    forward: Floats, arriving: Floats, t: int, j: int, k: int, peak: float, beta: float
) -> Lanes:
    return exp(beta * (load(forward, t - 1, k) + load_or(arriving, j, k, -np.inf) - peak))


# P(y[t - 1] = i | y[t] = j) for the lanes j = k, k + 1, ..., after log_forward
@routine
def _previous_given(chain: Chain, beta: float, t: int, i: int, k: int) -> Lanes:
    forward, peak, inverse = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    path = forward[t - 1, i] + load_or(chain.edges, i, k, -np.inf)
    return exp(beta * (path - load(peak, t, k))) * load(inverse, t, k)


# edge[t, i, j] = P(i | j) nodes[t, j];  nodes[t - 1] = sum_j edge[t];  pairs = sum_t edge[t]
@routine
def _log_backward(chain: Chain, beta: float, nodes: Floats, pairs: Floats) -> None:
    T, K = nodes.shape
    forward, peak, inverse = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    arriving, arrivals = chain.transposed[0], chain.transposed[1]
    fill(arrivals, 0.0)
    fill(nodes, 0.0)
    copy(nodes[T - 1 :], forward[T : T + 1])
    for t in range(T - 1, 0, -1):
        for j in range(K):
            if nodes[t, j] > _NEGLIGIBLE_MARGINAL:
                top, share = peak[t, j], nodes[t, j] * inverse[t, j]
                for k in range(0, K, LANES):
                    edge = share * _odds_of_previous(forward, arriving, t, j, k, top, beta)
                    store(arrivals, j, k, load(arrivals, j, k) + edge)
                    store(nodes, t - 1, k, load(nodes, t - 1, k) + edge)
    transpose(pairs, arrivals)
    _count_boundary(chain, nodes, pairs)


# Forwards, past[t, j] = E[f of the parts before node t | y[t] = j]. Backwards, with
# surprise = past[t - 1, i] + node_values[t - 1, i] + pair_values[i, j] - past[t, j]:
#   edge[t, i, j] = P(i | j) (nodes[t, j] + marginal[t, j] surprise);  nodes[t - 1] = sum_j edge[t]
@implements(base.covariance, Chain)
def _covariance(
    chain: Chain, n: int, scores: Parts, beta: float, values: Parts, out: Parts
) -> float:
    (node_values, pair_values), (nodes, pairs) = values, out
    T, K = nodes.shape
    log_forward(chain, scores.nodes, beta)
    # Node t's marginal takes the place of row t + 1 of the forward table, which is spent by then.
    marginal, past = chain.scratch[0], chain.scratch[3]
    for k in range(0, K, LANES):
        store(past, 0, k, chain.boundary * load(pair_values, K, k))
    for t in range(1, T):
        for k in range(0, K, LANES):
            sums = splat(0.0)
            for i in range(K):
                so_far = past[t - 1, i] + node_values[t - 1, i] + load(pair_values, i, k)
                sums += _previous_given(chain, beta, t, i, k) * so_far
            store(past, t, k, sums)
    mean = 0.0
    for j in range(K):
        whole = past[T - 1, j] + node_values[T - 1, j] + chain.boundary * pair_values[K + 1, j]
        nodes[T - 1, j] = whole
        mean += marginal[T, j] * whole
    for j in range(K):
        nodes[T - 1, j] = marginal[T, j] * (nodes[T - 1, j] - mean)
    fill(pairs, 0.0)
    for t in range(T - 1, 0, -1):
        for i in range(K):
            masses = sums = splat(0.0)
            for k in range(0, K, LANES):
                given = _previous_given(chain, beta, t, i, k)
                so_far = past[t - 1, i] + node_values[t - 1, i] + load(pair_values, i, k)
                mass = given * load(marginal, t + 1, k)
                edge = given * load(nodes, t, k) + mass * (so_far - load(past, t, k))
                store(pairs, i, k, load(pairs, i, k) + edge)
                masses += mass
                sums += edge
            marginal[t, i], nodes[t - 1, i] = total(masses), total(sums)
    _count_boundary(chain, nodes, pairs)
    return mean
