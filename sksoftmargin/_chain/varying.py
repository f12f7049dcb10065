"""A chain whose transitions differ by position.

An example's pairs are tables of K rows of transitions, then the start and the end. Each step into a
token uses one of the tables, and steps that score alike share theirs.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sksoftmargin._chain.structure import SAFE_MASS, log_forward, set_odds
from sksoftmargin._compile.jit import implements, method, routine, subroutine
from sksoftmargin._compile.simd import (
    BAND,
    LANES,
    Lanes,
    exp,
    flat,
    load,
    load_band,
    load_or,
    maximum,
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
    inner,
    multiply_row,
    multiply_vector,
    new_table,
    row_max,
    scale_row,
)
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts


class StepTables(NamedTuple):
    """Which table of its sequence the step into each token uses."""

    table_of: Ints  # (n_tokens,): 0 for a first token, which no step leads into
    tokens: Ints  # (n_tables,): for the tables of all sequences, a token that uses each
    offsets: Ints  # (n_sequences + 1,): into tokens

    @classmethod
    def of(cls, offsets: Ints, keys: Ints) -> Self:
        """Give one table to the tokens of a sequence that have the same key, a number from 0."""
        owner = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        rows = np.flatnonzero(owner[1:] == owner[:-1]) + 1
        joint = owner[rows] * (int(keys.max(initial=0)) + 1) + keys[rows]
        _, firsts, inverse = np.unique(joint, return_index=True, return_inverse=True)
        table_offsets = np.searchsorted(owner[rows[firsts]], np.arange(len(offsets)))
        table_of = np.zeros(len(keys), np.int64)
        table_of[rows] = inverse - table_offsets[owner[rows]]
        return cls(table_of, rows[firsts], table_offsets)

    def n_rows(self, n_states: int) -> Ints:
        """Return the rows of each sequence's pairs."""
        return np.asarray(np.diff(self.offsets) * n_states + 2)


class VaryingChain(NamedTuple):
    barrier: Floats  # (K + 2, K): -inf where a transition is forbidden, else 0
    boundary: float  # the count of a start or an end: 1, or 0 for a model without them
    offsets: Ints  # (n_examples + 1,)
    table_of: Ints  # (n_nodes,)
    edges: Floats  # (R, K): an example's pair scores plus barrier
    factors: Floats  # (R, K): exp(beta (edges - their maximum))
    scratch: Floats  # (5, T + 1, K)

    @property
    def abilities(self) -> frozenset[str]:
        return base.ALL_ABILITIES

    @property
    def work_per_node(self) -> float:
        return 2.0 * max(self.edges.shape[1], 16) ** 2

    def fork(self) -> Self:
        edges, factors, scratch = (new_table(*each.shape) for each in self[-3:])
        return self._replace(edges=edges, factors=factors, scratch=scratch)


def make_varying_chain(
    barrier: Floats, offsets: Ints, tables: StepTables, boundary: bool = True
) -> VaryingChain:
    n_states, longest = barrier.shape[1], int(np.diff(offsets).max(initial=0))
    n_rows = int(tables.n_rows(n_states).max(initial=2))
    require_memory(
        56 * (longest + n_rows) * n_states,
        f"Inference on a sequence with {n_rows // n_states:,} tables of {n_states:,} x "
        f"{n_states:,} transitions",
        "cut long sequences into pieces",
    )
    edges, factors = np.empty((2, n_rows, n_states))
    scratch = np.empty((5, longest + 1, n_states))
    return VaryingChain(
        barrier, float(boundary), np.array(offsets), tables.table_of, edges, factors, scratch
    )


class _Steps(NamedTuple):
    """The step into token t goes from i to j with the score ``edges[K * table_of[t] + i, j]``."""

    edges: Floats
    table_of: Ints


@routine
def _load_steps(chain: VaryingChain, n: int, pair_scores: Floats) -> _Steps:
    (R, K), edges = pair_scores.shape, chain.edges[: len(pair_scores)]
    for first in range(0, R - 2, K):
        combine(edges[first : first + K], 1.0, pair_scores[first:], 1.0, chain.barrier)
    combine(edges[R - 2 :], 1.0, pair_scores[R - 2 :], 1.0, chain.barrier[K:])
    return _Steps(edges, chain.table_of[chain.offsets[n] :])


@implements(base.add_pairs, VaryingChain)
def _add_pairs(chain: VaryingChain, n: int, labels: Ints, amount: float, pairs: Floats) -> None:
    (R, K), table_of = pairs.shape, chain.table_of[chain.offsets[n] :]
    pairs[R - 2, labels[0]] += amount * chain.boundary
    pairs[R - 1, labels[-1]] += amount * chain.boundary
    for t in range(1, len(labels)):
        pairs[K * table_of[t] + labels[t - 1], labels[t]] += amount


@implements(base.pair_score, VaryingChain)
def _pair_score(chain: VaryingChain, n: int, labels: Ints, pair_scores: Floats) -> float:
    (R, K), table_of = pair_scores.shape, chain.table_of[chain.offsets[n] :]
    score = chain.boundary * (pair_scores[R - 2, labels[0]] + pair_scores[R - 1, labels[-1]])
    for t in range(1, len(labels)):
        score += pair_scores[K * table_of[t] + labels[t - 1], labels[t]]
    return float(score)


# max_i (table[t - 1, i] + the step from i to j), for the band j = k, k + 1, ...
@routine
def _best_incoming(steps: _Steps, table: Floats, t: int, k: int) -> Lanes:
    K, best = table.shape[1], splat_band(-np.inf)
    if t == 0:
        return load_band(steps.edges, len(steps.edges) - 2, k)
    previous, edges = table[t - 1], steps.edges[K * steps.table_of[t] :]
    for i in range(K):
        best = maximum(best, previous[i] + load_band(edges, i, k))
    return best


@implements(base.argmax, VaryingChain)
def _viterbi(chain: VaryingChain, n: int, parts: Parts, labels: Ints) -> float:
    steps, best = _load_steps(chain, n, parts.pairs), chain.scratch[0]
    T, K = parts.nodes.shape
    for t in range(T):
        for k in range(0, K, BAND):
            store(best, t, k, _best_incoming(steps, best, t, k) + load_band(parts.nodes, t, k))
    value, onward = -np.inf, steps.edges[-1]
    for t in range(T - 1, -1, -1):
        top, label = -np.inf, 0
        for i in range(K):
            if best[t, i] + onward[i] > top:
                top, label = best[t, i] + onward[i], i
        value = top if t == T - 1 else value
        labels[t], onward = label, steps.edges[K * steps.table_of[t] :, label]
    return value


@implements(base.log_partition, VaryingChain)
def _log_partition(
    chain: VaryingChain, n: int, parts: Parts, beta: float, marginals: Parts
) -> float:
    steps, (nodes, pairs) = _load_steps(chain, n, parts.pairs), marginals
    value = _scaled_forward(chain, steps, parts.nodes, beta)
    is_scaled = value > -np.inf and _is_exact(chain, steps, parts.nodes)
    if not is_scaled:
        value = _log_forward(chain, steps, parts.nodes, beta)
    if len(nodes):
        fill(pairs, 0.0)
        if is_scaled:
            _scaled_backward(chain, steps, nodes, pairs)
        else:
            _log_backward(chain, steps, beta, nodes, pairs)
        count_boundary(chain, nodes, pairs)
    return value


# incoming[t] = forward[t - 1] @ factors;  forward[t] = emission[t] * incoming[t], where
# emission[t] = exp(beta scores[t]) / sum(forward[t - 1]). Returns A_beta, or -inf if it underflows.
@routine
def _scaled_forward(chain: VaryingChain, steps: _Steps, scores: Floats, beta: float) -> float:
    (T, K), R, scratch = scores.shape, len(steps.edges), chain.scratch
    forward, emission, incoming = scratch[0], scratch[1], scratch[4]
    factors, shift = chain.factors[:R], row_max(flat(steps.edges), 0)
    exp_table(factors, steps.edges, shift, beta)
    value, product, mass = (T + 1) * shift + set_odds(emission[:T], scores, beta), 1.0, 1.0
    copy(incoming[:1], factors[R - 2 :])
    for t in range(T):
        if t:
            multiply_row(incoming, t, forward, t - 1, factors[K * steps.table_of[t] :])
        sums, inverse = splat(0.0), 1.0 / mass
        for k in range(0, K, LANES):
            emitted = inverse * load(emission, t, k)
            reached = emitted * load(incoming, t, k)
            store(emission, t, k, emitted)
            store(forward, t, k, reached)
            sums += reached
        product, mass = product * mass, total(sums)
        if not mass > SAFE_MASS:
            return -np.inf
        if not 1e-20 < product < 1e20:
            value, product = value + math.log(product) / beta, 1.0
    mass = inner(factors[R - 1 :], forward[T - 1 :])
    if not mass > SAFE_MASS:
        return -np.inf
    copy(scratch[3][:1], factors[R - 1 :])
    scale_row(scratch[3], 0, 1.0 / mass)
    return float(value + math.log(product * mass) / beta)


# Whether each state with next to no incoming mass is one that no allowed path reaches. Those get a
# negative mark in incoming, and no emission, lest the backward pass overflow in them.
@routine
def _is_exact(chain: VaryingChain, steps: _Steps, scores: Floats) -> bool:
    (T, K), edges = scores.shape, steps.edges
    emission, incoming = chain.scratch[1], chain.scratch[4]
    for t in range(T):
        for j in range(K):
            if incoming[t, j] > SAFE_MASS or scores[t, j] == -np.inf:
                continue
            if t == 0 and edges[len(edges) - 2, j] > -np.inf:
                return False
            for i in range(K if t else 0):
                is_open = edges[K * steps.table_of[t] + i, j] > -np.inf
                if is_open and incoming[t - 1, i] >= 0.0 and scores[t - 1, i] > -np.inf:
                    return False
            incoming[t, j], emission[t, j] = -1.0, 0.0
    return True


# onward[t] = emission[t] * backward[t];  backward[t - 1] = factors @ onward[t]
# nodes[t] = forward[t] * backward[t];  pairs = factors * sum_t outer(forward[t - 1], onward[t])
@routine
def _scaled_backward(chain: VaryingChain, steps: _Steps, nodes: Floats, pairs: Floats) -> None:
    (T, K), scratch, factors = nodes.shape, chain.scratch, chain.factors
    forward, emission, onward, backward = scratch[0], scratch[1], scratch[2], scratch[3]
    for t in range(T - 1, -1, -1):
        for k in range(0, K, BAND):
            behind = load_band(backward, 0, k)
            store(onward, t, k, load_band(emission, t, k) * behind)
            store(nodes, t, k, load_band(forward, t, k) * behind)
        if t:
            multiply_vector(backward, factors[K * steps.table_of[t] :], onward, t)
    start = 1
    for stop in range(2, T + 1):
        if stop == T or steps.table_of[stop] != steps.table_of[start]:
            table = pairs[K * steps.table_of[start] :][:K]
            add_product(table, forward[start - 1 : stop - 1].T, onward[start:], 0.0)
            start = stop
    sums, factors = flat(pairs), flat(factors[: len(pairs)])
    for k in range(0, pairs.size, BAND):
        store(sums, 0, k, load_band(sums, 0, k) * load_band(factors, 0, k))


@routine
def count_boundary(chain: VaryingChain, nodes: Floats, pairs: Floats) -> None:
    """Write the last two rows of the pairs from the first and the last node."""
    for j in range(nodes.shape[1]):
        pairs[-2, j], pairs[-1, j] = chain.boundary * nodes[0, j], chain.boundary * nodes[-1, j]


@method
def write_forward(chain: Any, n: int, parts: Parts, beta: float, out: Floats) -> float:
    """Write either chain's log forward table, each row less a constant, and return A_beta."""
    value = log_forward(chain, parts.nodes, beta)
    copy(out, chain.scratch[0])
    return value


@implements(write_forward, VaryingChain)
def _write_forward(chain: VaryingChain, n: int, parts: Parts, beta: float, out: Floats) -> float:
    value = _log_forward(chain, _load_steps(chain, n, parts.pairs), parts.nodes, beta)
    copy(out, chain.scratch[0])
    return value


# forward[t, j] = scores[t, j] + softmax_i (forward[t - 1, i] + the step), less the row's top. That
# softmax's largest term is peak[t, j], and 1 / its sum is share[t, j]. Row T of forward is left
# holding the last node's marginal. Returns A_beta, also at beta = inf.
@subroutine
@routine
def _log_forward(chain: VaryingChain, steps: _Steps, scores: Floats, beta: float) -> float:
    (T, K), value = scores.shape, 0.0
    forward, peak, share = chain.scratch[0], chain.scratch[1], chain.scratch[2]
    for t in range(T):
        for k in range(0, K, BAND):
            store(peak, t, k, _best_incoming(steps, forward, t, k))
        for k in range(0, K, LANES):
            sums = splat(0.0)
            for i in range(K if t else 0):
                sums += _against_peak(chain, steps, beta, t, i, k)
            store(share, t, k, maximum(sums, splat(1.0)))
        for j in range(K):
            forward[t, j] = scores[t, j] + peak[t, j] + math.log(share[t, j]) / beta
            share[t, j] = 1.0 / share[t, j]
        top = row_max(forward, t)
        if top == -np.inf:
            return top
        value += top
        for j in range(K):
            forward[t, j] -= top
    for j in range(K):
        forward[T, j] = forward[T - 1, j] + steps.edges[-1, j]
    top = row_max(forward, T)
    mass = max(exp_row(forward, T, forward, T, top, beta), 1.0)
    scale_row(forward, T, 1.0 / mass)
    return value + top + math.log(mass) / beta


# Times share[t, j] this is P(y[t - 1] = i | y[t] = j), for the lanes j = k, k + 1, ...
@routine
def _against_peak(chain: VaryingChain, steps: _Steps, beta: float, t: int, i: int, k: int) -> Lanes:
    row = steps.edges.shape[1] * steps.table_of[t] + i
    path = chain.scratch[0, t - 1, i] + load_or(steps.edges, row, k, -np.inf)
    return exp(beta * (path - load(chain.scratch[1], t, k)))


# step[t, i, j] = P(i | j) nodes[t, j];  nodes[t - 1] = sum_j step[t];  its table += step[t]
@routine
def _log_backward(
    chain: VaryingChain, steps: _Steps, beta: float, nodes: Floats, pairs: Floats
) -> None:
    (T, K), share = nodes.shape, chain.scratch[2]
    copy(nodes[T - 1 :], chain.scratch[0][T:])
    for t in range(T - 1, 0, -1):
        for i in range(K):
            row, sums = K * steps.table_of[t] + i, splat(0.0)
            for k in range(0, K, LANES):
                given = _against_peak(chain, steps, beta, t, i, k) * load(share, t, k)
                store(pairs, row, k, load(pairs, row, k) + given * load(nodes, t, k))
                sums += given * load(nodes, t, k)
            nodes[t - 1, i] = total(sums)


# Forwards, past[t, j] = E[f of the parts up to node t | y[t] = j]. Backwards, with
# surprise = past[t - 1, i] + the step's value + node t's value - past[t, j]:
#   step[t, i, j] = P(i | j) (nodes[t, j] + marginal[t, j] surprise);  nodes[t - 1] = sum_j step[t]
@implements(base.covariance, VaryingChain)
def _covariance(
    chain: VaryingChain, n: int, scores: Parts, beta: float, values: Parts, out: Parts
) -> float:
    steps, (nodes, pairs), (T, K) = _load_steps(chain, n, scores.pairs), out, out.nodes.shape
    share, past, marginal = chain.scratch[2], chain.scratch[3], chain.scratch[4]
    _log_forward(chain, steps, scores.nodes, beta)
    combine(past[:1], 1.0, values.nodes, chain.boundary, values.pairs[len(pairs) - 2 :])
    for t in range(1, T):
        for k in range(0, K, LANES):
            sums = splat(0.0)
            for i in range(K):
                so_far = past[t - 1, i] + load(values.pairs, K * steps.table_of[t] + i, k)
                sums += _against_peak(chain, steps, beta, t, i, k) * so_far
            store(past, t, k, sums * load(share, t, k) + load(values.nodes, t, k))
    copy(marginal[T - 1 : T], chain.scratch[0][T:])
    combine(past[T : T + 1], 1.0, past[T - 1 :], chain.boundary, values.pairs[len(pairs) - 1 :])
    mean = 0.0
    for j in range(K):
        mean += marginal[T - 1, j] * past[T, j]
    for j in range(K):
        nodes[T - 1, j] = marginal[T - 1, j] * (past[T, j] - mean)
    fill(pairs, 0.0)
    for t in range(T - 1, 0, -1):
        for i in range(K):
            row, masses, sums = K * steps.table_of[t] + i, splat(0.0), splat(0.0)
            for k in range(0, K, LANES):
                given = _against_peak(chain, steps, beta, t, i, k) * load(share, t, k)
                so_far = past[t - 1, i] + load(values.pairs, row, k) + load(values.nodes, t, k)
                mass = given * load(marginal, t, k)
                step = given * load(nodes, t, k) + mass * (so_far - load(past, t, k))
                store(pairs, row, k, load(pairs, row, k) + step)
                masses, sums = masses + mass, sums + step
            marginal[t - 1, i], nodes[t - 1, i] = total(masses), total(sums)
    count_boundary(chain, nodes, pairs)
    return mean
