"""Inference on a chain: Viterbi, forward-backward, and covariances.

Forward-backward rescales probabilities [1]_, and starts again in log space where those would
underflow, as they do at a large beta. The covariances are a second-order expectation [2]_. In the
equations, ``edges`` and ``factors`` are the table of the step into token t.

.. [1] L. Rabiner, "A tutorial on hidden Markov models and selected applications in speech
   recognition", Proceedings of the IEEE, 1989.
.. [2] Z. Li and J. Eisner, "First- and second-order expectation semirings with applications to
   minimum-risk training on translation forests", EMNLP, 2009.
"""

import math

import numpy as np

from sksoftmargin._chain.states import Chain, count_boundary, first_row, set_own_pairs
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
    row_max,
    scale_row,
    transpose,
)
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# While every sum of the scaled recursion exceeds this, what underflowed in it cannot matter.
_SAFE_MASS = 1e-140
# It prepares so many nodes at a time, and so wastes little where it has to give up.
_STRETCH = 32
# With more labels, a transposed copy of the transitions would push them out of the cache.
_MOST_TRANSPOSED = 64
# In log space, a term this far below the largest is lost in the rounding of their sum, and a label
# with less than this marginal is not followed back.
_NEGLIGIBLE_NATS, _NEGLIGIBLE_MARGINAL = 42.0, 1e-30


# best[t, j] = scores[t, j] + max_i (best[t - 1, i] + edges[i, j]), then back along the argmax
@implements(base.argmax, Chain)
def _viterbi(chain: Chain, n: int, parts: Parts, labels: Ints) -> float:
    set_own_pairs(chain, parts.pairs, np.inf)
    scores, best, edges = parts.nodes, chain.scratch[0], chain.edges
    (T, K), R = scores.shape, len(parts.pairs)
    for k in range(0, K, BAND):
        store(best, 0, k, load_band(scores, 0, k) + load_band(edges, R - 2, k))
    for t in range(1, T):
        previous, table = best[t - 1], edges[first_row(chain, n, t) :]
        for k in range(0, K, BAND):
            incoming = splat_band(-np.inf)
            for i in range(K):
                incoming = maximum(incoming, previous[i] + load_band(table, i, k))
            store(best, t, k, incoming + load_band(scores, t, k))
    value, label = -np.inf, 0
    for j in range(K):
        if best[T - 1, j] + edges[R - 1, j] > value:
            value, label = best[T - 1, j] + edges[R - 1, j], j
    labels[T - 1] = label
    for t in range(T - 2, -1, -1):
        top, following, table = -np.inf, label, edges[first_row(chain, n, t + 1) :]
        for i in range(K):
            if best[t, i] + table[i, following] > top:
                top, label = best[t, i] + table[i, following], i
        labels[t] = label
    return value


@implements(base.log_partition, Chain)
def _log_partition(chain: Chain, n: int, parts: Parts, beta: float, marginals: Parts) -> float:
    set_own_pairs(chain, parts.pairs, beta)
    value, (nodes, pairs) = _scaled_forward(chain, n, parts, beta), marginals
    is_scaled = value > -np.inf
    if not is_scaled:
        value = log_forward(chain, n, parts, beta)
    if len(nodes):
        if is_scaled:
            _scaled_backward(chain, n, nodes, pairs)
        else:
            _log_backward(chain, n, beta, nodes, pairs)
        count_boundary(chain, nodes, pairs)
    return value


# odds[t] = exp(beta (scores[t] - top[t])); returns the sum of the rows' tops
@routine
def _set_odds(odds: Floats, scores: Floats, beta: float) -> float:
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
def _scaled_forward(chain: Chain, n: int, parts: Parts, beta: float) -> float:
    scores, (T, K), R = parts.nodes, parts.nodes.shape, len(parts.pairs)
    forward, emission, incoming = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    factors = chain.factors
    value, product, mass = (T + 1) * chain.shift[0], 1.0, 1.0
    for k in range(0, K, BAND):
        store(incoming, 0, k, load_band(factors, R - 2, k))
    for t in range(T):
        if t % _STRETCH == 0:
            value += _set_odds(emission[t : min(t + _STRETCH, T)], scores[t:], beta)
        if t:
            multiply_row(incoming, t & 1, forward, t - 1, factors[first_row(chain, n, t) :])
        product *= mass
        if not 1e-20 < product < 1e20:
            value, product = value + math.log(product) / beta, 1.0
        sums, least, inverse = splat(0.0), splat(1.0), 1.0 / mass
        for k in range(0, K, LANES):
            arrived, emitted = load_or(incoming, t & 1, k, 1.0), inverse * load(emission, t, k)
            store(forward, t, k, arrived * emitted)
            store(emission, t, k, emitted)
            sums, least = sums + arrived * emitted, minimum(least, arrived)
        mass = total(sums)
        if not mass > _SAFE_MASS:
            return -np.inf
        if largest(_SAFE_MASS - least) > 0.0 and _has_underflow(chain, n, parts, t):
            return -np.inf
    mass = 0.0
    for j in range(K):
        mass += forward[T - 1, j] * factors[R - 1, j]
    if not mass > _SAFE_MASS:
        return -np.inf
    for j in range(K):
        chain.scratch[3, 0, j] = factors[R - 1, j] / mass
    return float(value + math.log(product * mass) / beta)


# Whether an allowed path reaches a state of token t that has next to no incoming mass. States that
# none reaches get a negative mark in incoming, and no emission, lest the backward pass overflow.
@routine
def _has_underflow(chain: Chain, n: int, parts: Parts, t: int) -> bool:
    scores, emission, incoming = parts.nodes, chain.scratch[1], chain.scratch[2]
    K, table = scores.shape[1], chain.edges[first_row(chain, n, t) :]
    for j in range(K):
        if incoming[t & 1, j] >= _SAFE_MASS or scores[t, j] == -np.inf:
            continue
        if t == 0 and chain.edges[len(parts.pairs) - 2, j] > -np.inf:
            continue  # If this start matters, the next token's check fails.
        for i in range(K if t else 0):
            if min(table[i, j], scores[t - 1, i]) > -np.inf and incoming[(t - 1) & 1, i] >= 0.0:
                return True
        incoming[t & 1, j], emission[t, j] = -1.0, 0.0
    return False


# backward[t - 1] = factors @ (emission[t] * backward[t]);  nodes[t] = forward[t] * backward[t]
# pairs = factors * sum_t outer(forward[t - 1], emission[t] * backward[t])
@routine
def _scaled_backward(chain: Chain, n: int, nodes: Floats, pairs: Floats) -> None:
    T, K = nodes.shape
    forward, emission, factors = chain.scratch[0], chain.scratch[1], chain.factors
    onward, backward = chain.scratch[2], chain.scratch[3]
    transposed, is_transposed = chain.transposed[0], len(pairs) == K + 2 and K <= _MOST_TRANSPOSED
    if is_transposed:
        transpose(transposed, factors)
    for t in range(T - 1, 0, -1):
        for k in range(0, K, BAND):
            store(nodes, t, k, load_band(forward, t, k) * load_band(backward, 0, k))
            store(onward, t, k, load_band(emission, t, k) * load_band(backward, 0, k))
        if is_transposed:
            multiply_row(backward, 0, onward, t, transposed)
        else:
            multiply_vector(backward, factors[first_row(chain, n, t) :], onward, t)
    for k in range(0, K, BAND):
        store(nodes, 0, k, load_band(forward, 0, k) * load_band(backward, 0, k))
    fill(pairs, 0.0)
    start = 1
    for stop in range(2, T + 1):  # One product for each run of steps that share a table
        first = first_row(chain, n, start)
        if stop == T or first_row(chain, n, stop) != first:
            add_product(pairs[first:][:K], forward[start - 1 : stop - 1].T, onward[start:], 0.0)
            start = stop
    sums, factors = flat(pairs), flat(factors[: len(pairs)])
    for k in range(0, pairs.size, BAND):
        store(sums, 0, k, load_band(sums, 0, k) * load_band(factors, 0, k))


# forward[t, j] = scores[t, j] + softmax_i (forward[t - 1, i] + edges[i, j]), less the row's top.
# Keeps that softmax's largest term and 1 / its sum, which give P(y[t - 1] = i | y[t] = j).
# Row T of forward is left holding the last node's marginal. Returns A_beta, also at beta = inf.
@subroutine
@routine
def log_forward(chain: Chain, n: int, parts: Parts, beta: float) -> float:
    scores, (T, K), R = parts.nodes, parts.nodes.shape, len(parts.pairs)
    forward, peak, inverse = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    edges, arriving, lead = chain.edges, chain.transposed[0], chain.scratch[3]
    for first in range(0, R - 2, K):
        transpose(arriving[first:], edges[first:])
    value, least_lead = 0.0, _NEGLIGIBLE_NATS / beta
    for t in range(T):
        first = first_row(chain, n, t)
        for k in range(0, K, BAND):
            top, second = load_band(edges, R - 2, k), splat_band(-np.inf)
            if t:
                top, previous = second, forward[t - 1]
                for i in range(K):
                    path = previous[i] + load_band(edges, first + i, k)
                    top, second = maximum(top, path), maximum(second, minimum(top, path))
            store(peak, t, k, top)
            store(inverse, t, k, splat_band(1.0))
            store(lead, 0, k, top - second)
            store(forward, t, k, top + load_band(scores, t, k))
        for j in range(K):
            if lead[0, j] < least_lead:  # At a large beta, few labels have two ways to be reached.
                sums = splat(0.0)
                for k in range(0, K, LANES):
                    sums += _odds_of_previous(forward, arriving, t, first + j, k, peak[t, j], beta)
                forward[t, j] += math.log(total(sums)) / beta
                inverse[t, j] = 1.0 / total(sums)
        shift = row_max(forward, t)
        if shift == -np.inf:
            return shift
        for k in range(0, K, BAND):
            store(forward, t, k, load_band(forward, t, k) - shift)
        value += shift
    combine(forward[T : T + 1], 1.0, forward[T - 1 : T], 1.0, edges[R - 1 :])
    shift = row_max(forward, T)
    mass = max(exp_row(forward, T, forward, T, shift, beta), 1.0)
    scale_row(forward, T, 1.0 / mass)
    return value + shift + math.log(mass) / beta


# exp(beta (forward[t - 1, i] + edges[i, j] - peak)) for the lanes i = k, k + 1, ..., and j's row
@routine
def _odds_of_previous(
    forward: Floats, arriving: Floats, t: int, row: int, k: int, peak: float, beta: float
) -> Lanes:
    return exp(beta * (load(forward, t - 1, k) + load_or(arriving, row, k, -np.inf) - peak))


# P(y[t - 1] = i | y[t] = j) for the lanes j = k, k + 1, ... and i's row, after log_forward
@routine
def _previous_given(chain: Chain, beta: float, t: int, i: int, row: int, k: int) -> Lanes:
    forward, peak, inverse = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    path = forward[t - 1, i] + load_or(chain.edges, row, k, -np.inf)
    return exp(beta * (path - load(peak, t, k))) * load(inverse, t, k)


# edge[t, i, j] = P(i | j) nodes[t, j];  nodes[t - 1] = sum_j edge[t];  pairs = sum_t edge[t]
@routine
def _log_backward(chain: Chain, n: int, beta: float, nodes: Floats, pairs: Floats) -> None:
    (T, K), R = nodes.shape, len(pairs)
    forward, peak, inverse = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    arriving, arrivals = chain.transposed[0], chain.transposed[1]
    fill(arrivals[: R - 2], 0.0)
    fill(nodes, 0.0)
    copy(nodes[T - 1 :], forward[T : T + 1])
    for t in range(T - 1, 0, -1):
        first = first_row(chain, n, t)
        for j in range(K):
            if nodes[t, j] > _NEGLIGIBLE_MARGINAL:
                row, top, share = first + j, peak[t, j], nodes[t, j] * inverse[t, j]
                for k in range(0, K, LANES):
                    edge = share * _odds_of_previous(forward, arriving, t, row, k, top, beta)
                    store(arrivals, row, k, load(arrivals, row, k) + edge)
                    store(nodes, t - 1, k, load(nodes, t - 1, k) + edge)
    for first in range(0, R - 2, K):
        transpose(pairs[first:], arrivals[first:])


# Forwards, past[t, j] = E[f of the parts before node t | y[t] = j]. Backwards, with
# surprise = past[t - 1, i] + node_values[t - 1, i] + pair_values[i, j] - past[t, j]:
#   edge[t, i, j] = P(i | j) (nodes[t, j] + marginal[t, j] surprise);  nodes[t - 1] = sum_j edge[t]
@implements(base.covariance, Chain)
def _covariance(
    chain: Chain, n: int, scores: Parts, beta: float, values: Parts, out: Parts
) -> float:
    (node_values, pair_values), (nodes, pairs) = values, out
    (T, K), R = nodes.shape, len(pairs)
    set_own_pairs(chain, scores.pairs, np.inf)
    log_forward(chain, n, scores, beta)
    # Node t's marginal takes the place of row t + 1 of the forward table, which is spent by then.
    marginal, past = chain.scratch[0], chain.scratch[3]
    for k in range(0, K, LANES):
        store(past, 0, k, chain.boundary * load(pair_values, R - 2, k))
    for t in range(1, T):
        for k in range(0, K, LANES):
            first, sums = first_row(chain, n, t), splat(0.0)
            for i in range(K):
                so_far = past[t - 1, i] + node_values[t - 1, i] + load(pair_values, first + i, k)
                sums += _previous_given(chain, beta, t, i, first + i, k) * so_far
            store(past, t, k, sums)
    mean = 0.0
    for j in range(K):
        whole = past[T - 1, j] + node_values[T - 1, j] + chain.boundary * pair_values[R - 1, j]
        nodes[T - 1, j] = whole
        mean += marginal[T, j] * whole
    for j in range(K):
        nodes[T - 1, j] = marginal[T, j] * (nodes[T - 1, j] - mean)
    fill(pairs, 0.0)
    for t in range(T - 1, 0, -1):
        for i in range(K):
            row, masses, sums = first_row(chain, n, t) + i, splat(0.0), splat(0.0)
            for k in range(0, K, LANES):
                given = _previous_given(chain, beta, t, i, row, k)
                so_far = past[t - 1, i] + node_values[t - 1, i] + load(pair_values, row, k)
                mass = given * load(marginal, t + 1, k)
                edge = given * load(nodes, t, k) + mass * (so_far - load(past, t, k))
                store(pairs, row, k, load(pairs, row, k) + edge)
                masses += mass
                sums += edge
            marginal[t, i], nodes[t - 1, i] = total(masses), total(sums)
    count_boundary(chain, nodes, pairs)
    return mean
