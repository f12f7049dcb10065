"""Tree-reweighted belief propagation, which bounds the soft maximum of any graph from above.

Call a factor a *parent* of each of its nodes but the lowest, and give it a weight rho such that the
parents of every node weigh at most 1 together. Eliminating the nodes from last to first, with
Hoelder's inequality to keep a node's parents apart, bounds A_beta whatever the messages are. The
least such bound is convex in the scores, its gradient is the beliefs, and sweeps approach it. It is
exact on a tree in which every node comes after its parent.

    belief[i] = scores[i] + sum_f message[f, i]
    message[f, i] = A_(beta / rho) over f's other nodes j of (cells[f] + sum_j cavity[f, j])
    cavity[f, j] = rho belief[j] - message[f, j]
"""

import math
from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, routine, subroutine
from sksoftmargin._compile.simd import LANES, exp, flat, load, maximum, splat, store
from sksoftmargin._compile.tables import copy, exp_row, exp_table, row_max, scale_row, transpose
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.factors import (
    Factors,
    add_fixed,
    cell_of,
    factor_range,
    group_by,
    labelling_score,
    over_factors,
    score_limit,
)
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# exp(-this) is lost beside 1.
_NEGLIGIBLE = 37.0
# Decoding stops after this many sweeps without a better labelling.
_PATIENCE = 20
# Maximising messages can settle short of the least bound. Unless they prove a labelling the best,
# decoding goes on with soft ones, at these values of beta times a typical factor's range.
_ANNEALING = (np.inf, 8.0, 32.0, 128.0, 512.0)
# A pair is summed as odds, with one exp for each label, if they are all above exp(-this).
_MOST_LOG_ODDS = 600.0
_FORCING = 0.3


@over_factors
class Propagation(NamedTuple):
    factors: Factors
    max_sweeps: int
    tol: float
    forcing: float  # Marginals will do once a sweep's change is this share of the first one's.
    rho: Floats  # (n_factors,)
    own_weight: Floats  # (n_nodes,), through all topologies: 1 less the parents' rho
    first_link: Ints  # (2 n_nodes + 1,): a node's slots in its parents, then in its other factors
    links: Ints  # (n_slots, 2): the factor and the slot
    first_message: Ints  # (n_examples + 1,)
    # Kept from one call to the next, since weights change little. Threads take different examples.
    messages: Floats  # (the slots of all examples, K)
    fresh_messages: Floats  # (n_slots of one example, K) scratch, like all that follows
    beliefs: Floats  # (T, K)
    cells: Floats  # (R, K): the pair scores plus the fixed ones
    tables: Floats  # (2 R, K): each pair as its second node sees it, then as its first does
    shifts: Floats  # (n_factors of one example,): the score of odds 1; inf if tables has scores
    rows: Floats  # (3, K): a cavity, a message and its sums
    joint: Floats  # (the cells of one factor,)
    trial: Ints  # (T,)

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset({"log_partition"})

    @property
    def work_per_node(self) -> float:
        return 2000 * self.factors.cells_per_node

    def fork(self) -> Self:
        scratch = {name: np.empty_like(getattr(self, name)) for name in self._fields[-8:]}
        return self._replace(**scratch)

    def with_early_exit(self) -> Self:
        """Let the messages converge together with the weights, by a few sweeps at each visit."""
        return self._replace(forcing=_FORCING)


def make_propagation(factors: Factors, K: int, max_sweeps: int, tol: float) -> Propagation:
    n_nodes, starts = factors.first_node[-1], factors.first_slot[:-1]
    factor, node = factors.slots()
    is_child = node > np.minimum.reduceat(node, starts)[factor]
    n_parents = np.bincount(node[is_child], minlength=n_nodes)
    rho = 1 / np.maximum.reduceat(np.where(is_child, n_parents[node], 1), starts)
    first_link, order = group_by(2 * node + ~is_child, 2 * n_nodes)
    n_slots = factors.per_topology(factors.first_slot)
    first_message = offsets_of(n_slots[factors.topology])
    require_memory(
        8 * K * first_message[-1], "The messages of belief propagation", "pass fewer graphs at once"
    )
    return Propagation(
        factors=factors,
        max_sweeps=max_sweeps,
        tol=tol,
        forcing=0.0,
        rho=rho,
        own_weight=np.ones(n_nodes) - np.bincount(node[is_child], rho[factor[is_child]], n_nodes),
        first_link=first_link,
        links=np.column_stack([factor[order], order]),
        first_message=first_message,
        messages=np.zeros((first_message[-1], K)),
        fresh_messages=np.empty((n_slots.max(initial=0), K)),
        beliefs=np.empty((factors.most_nodes, K)),
        cells=np.empty((factors.most_cells // K, K)),
        tables=np.empty((2 * factors.most_cells // K, K)),
        shifts=np.empty(np.diff(factors.first_factor).max(initial=0)),
        rows=np.empty((3, K)),
        joint=np.empty(np.diff(factors.first_cell).max(initial=0)),
        trial=np.empty(factors.most_nodes, np.int32),
    )


class _Graph(NamedTuple):
    """One example. Its cells and messages are counted from those of its first factor."""

    first: int
    stop: int
    first_slot: Ints
    first_cell: Ints
    nodes: Ints
    rho: Floats
    own_weight: Floats
    first_link: Ints
    links: Ints
    cells: Floats
    messages: Floats
    beliefs: Floats
    tables: Floats
    shifts: Floats
    rows: Floats
    joint: Floats


@routine
def _open(net: Propagation, n: int, scores: Parts, messages: Floats) -> _Graph:
    factors, beliefs = net.factors, net.beliefs[: len(scores.nodes)]
    cells = net.cells[: len(scores.pairs)]
    copy(cells, scores.pairs)
    add_fixed(factors, n, flat(cells)[0])
    first, stop = factor_range(factors, n)
    first_node, slot0 = factors.first_node[factors.topology[n]], factors.first_slot[first]
    copy(beliefs, scores.nodes)
    for slot in range(slot0, factors.first_slot[stop]):
        for k in range(beliefs.shape[1]):
            beliefs[factors.nodes[slot], k] += messages[slot - slot0, k]
    return _Graph(
        first,
        stop,
        factors.first_slot,
        factors.first_cell,
        factors.nodes,
        net.rho,
        net.own_weight[first_node:],
        net.first_link[2 * first_node :],
        net.links,
        flat(cells)[0],
        messages,
        beliefs,
        net.tables[: 2 * len(cells)],
        net.shifts,
        net.rows,
        net.joint,
    )


# Messages must stay finite, so forbidden cells get a score too low to matter. The bound only rises.
# Returns a value that the bound can fall below only if no labelling is allowed.
@routine
def _soften_barriers(net: Propagation, scores: Parts, cells: Floats, beta: float) -> float:
    if not len(net.factors.fixed):
        return -np.inf
    (T, K), limit = scores.nodes.shape, score_limit(scores.nodes, cells)
    penalty = 4 * limit + 1 + (_NEGLIGIBLE + T * math.log(K)) / beta
    for i in range(len(cells)):
        cells[i] = max(cells[i], -penalty)
    return -2 * limit - 0.5


# Lay out each pair with a row for each label of the node that sends, as odds if they fit.
@routine
def _fill_tables(graph: _Graph, beta: float) -> None:
    tables, (n_rows, K) = graph.tables, graph.tables.shape
    for f in range(graph.first, graph.stop):
        if graph.first_slot[f + 1] - graph.first_slot[f] != 2:
            continue
        cell = graph.first_cell[f] - graph.first_cell[graph.first]
        row, sharpness = cell // K, beta / graph.rho[f]
        cells, table = graph.cells[cell : cell + K * K], flat(tables[row : row + K])
        top = bottom = cells[0]
        for y in range(K * K):
            table[0, y] = cells[y]
            top, bottom = max(top, cells[y]), min(bottom, cells[y])
        graph.shifts[f - graph.first] = np.inf
        if sharpness * (top - bottom) < _MOST_LOG_ODDS:
            graph.shifts[f - graph.first] = top
            exp_table(table, table, top, sharpness)
        transpose(tables[n_rows // 2 + row :], tables[row:])


# rows[1] = the message of pair f to a slot. With odds, it leaves the cavity's in rows[0], and in
# rows[2] their product with the table, which it returns the first row of.
@routine
def _pair_message(graph: _Graph, f: int, slot: int, beta: float) -> int:
    tables, rows, K, rho = graph.tables, graph.rows, graph.rows.shape[1], graph.rho[f]
    other, shift = 2 * graph.first_slot[f] + 1 - slot, graph.shifts[f - graph.first]
    row = (graph.first_cell[f] - graph.first_cell[graph.first]) // K
    row += len(tables) // 2 if slot < other else 0
    node, message = graph.nodes[other], other - graph.first_slot[graph.first]
    top, sharpness = -np.inf, beta / rho
    for j in range(K):
        rows[0, j] = rho * graph.beliefs[node, j] - graph.messages[message, j]
        top = max(top, rows[0, j])
    if shift < np.inf:
        for j in range(K):
            distance = sharpness * (top - rows[0, j])
            rows[0, j] = math.exp(-distance) if 0 < distance < 700 else 1.0 * (distance == 0)
        for k in range(0, K, LANES):
            sums = splat(1e-300)  # so that no sum is subnormal, which is slow
            for j in range(K):
                sums += rows[0, j] * load(tables, row + j, k)
            store(rows, 2, k, sums)
        for k in range(K):
            rows[1, k] = top + shift + math.log(rows[2, k]) / sharpness
        return int(row)
    for k in range(0, K, LANES):
        tops, sums = splat(-np.inf), splat(0.0)
        for j in range(K):
            tops = maximum(tops, load(tables, row + j, k) + rows[0, j])
        for j in range(K if beta < np.inf else 0):
            sums += exp(sharpness * (load(tables, row + j, k) + rows[0, j] - tops))
        store(rows, 1, k, tops)
        store(rows, 2, k, sums)
    for k in range(K if beta < np.inf else 0):
        rows[1, k] += math.log(rows[2, k]) / sharpness
    return int(row)


# A_beta of values[start : start + count]
@routine
def _log_sum_exp(values: Floats, start: int, count: int, beta: float) -> float:
    top, rest = values[start], 0.0
    for i in range(start + 1, start + count):
        distance = beta * abs(values[i] - top)
        odds = math.exp(-distance) if distance < _NEGLIGIBLE else 0.0
        rest = (rest + 1.0) * odds if values[i] > top else rest + odds
        top = max(top, values[i])
    return float(top + math.log(1.0 + rest) / beta if rest > 0.0 else top)


# joint[k, the others' labels] = cells[f] + the cavities of the others, for label k at the slot
@routine
def _fill_joint(graph: _Graph, f: int, slot: int) -> None:
    K, slot0 = graph.beliefs.shape[1], graph.first_slot[graph.first]
    size = graph.first_cell[f + 1] - graph.first_cell[f]
    cells = graph.cells[graph.first_cell[f] - graph.first_cell[graph.first] :]
    for y in range(size):
        score, remaining, place, stride = cells[y], y, 0, 1
        for other in range(graph.first_slot[f + 1] - 1, graph.first_slot[f] - 1, -1):
            remaining, k = divmod(remaining, K)
            if other == slot:
                place += k * (size // K)
            else:
                score += graph.rho[f] * graph.beliefs[graph.nodes[other], k]
                score -= graph.messages[other - slot0, k]
                place, stride = place + k * stride, stride * K
        graph.joint[place] = score


# Forwards, move the messages from each node's parents by a share of the way; then backwards, renew
# those from its other factors. Returns how far off they were, and the bound, which is
# sum_i own_weight[i] A_beta[belief[i]] plus what kept the backward messages' largest entries at 0.
@subroutine
@routine
def _sweep(graph: _Graph, beta: float, share: float) -> tuple[float, float]:
    first_slot, first_cell, first_link = graph.first_slot, graph.first_cell, graph.first_link
    messages, beliefs, renewed = graph.messages, graph.beliefs, graph.rows[1]
    (T, K), slot0, change, bound = beliefs.shape, first_slot[graph.first], 0.0, 0.0
    for step in range(2 * T):
        t, backwards = min(step, 2 * T - 1 - step), int(step >= T)
        for link in range(first_link[2 * t + backwards], first_link[2 * t + backwards + 1]):
            f, slot, top = graph.links[link, 0], graph.links[link, 1], -np.inf
            if first_slot[f + 1] - first_slot[f] == 2:
                _pair_message(graph, f, slot, beta)
            else:
                _fill_joint(graph, f, slot)
                count = (first_cell[f + 1] - first_cell[f]) // K
                for k in range(K):
                    renewed[k] = _log_sum_exp(graph.joint, k * count, count, beta / graph.rho[f])
            for k in range(K):
                top = max(top, renewed[k])
            for k in range(K):
                difference = renewed[k] - top - messages[slot - slot0, k]
                change += abs(difference)
                difference *= 1.0 if backwards else share
                messages[slot - slot0, k] += difference
                beliefs[t, k] += difference
            bound += backwards * top
        if backwards and graph.own_weight[t] > 1e-14:
            bound += graph.own_weight[t] * _log_sum_exp(beliefs[t], 0, K, beta)
    return change, bound


@implements(base.log_partition, Propagation)
def _log_partition(net: Propagation, n: int, scores: Parts, beta: float, marginals: Parts) -> float:
    messages, nodes = net.messages[net.first_message[n] : net.first_message[n + 1]], marginals.nodes
    for t in range(len(scores.nodes)):
        if row_max(scores.nodes, t) == -np.inf:
            return -np.inf
    graph, value, share = _open(net, n, scores, messages), np.inf, 1.0
    least, enough = _soften_barriers(net, scores, graph.cells, beta), net.tol * len(messages)
    _fill_tables(graph, beta)
    for sweep in range(net.max_sweeps):
        change, bound = _sweep(graph, beta, share)
        # Full steps can overshoot at a node whose other factors weigh more than 1 together.
        share = share / 2 if bound > value + 1e-10 * abs(value) else share
        # The bound settles long before the messages do.
        is_flat, value = 0.0 <= beta * (value - bound) < net.tol and not len(nodes), bound
        if sweep == 0 and len(nodes):
            enough = max(enough, net.forcing * beta * change)
        if beta * change <= enough or is_flat:
            break
    if value < least:
        messages[:] = 0.0
        value = -np.inf
    if len(nodes):
        for t in range(len(nodes)):
            mass = exp_row(nodes, t, graph.beliefs, t, row_max(graph.beliefs, t), beta)
            scale_row(nodes, t, 1.0 / mass)
        _factor_marginals(graph, beta, nodes, flat(marginals.pairs)[0])
    return value


# cells[f] = P(the lowest node) P(the others | it), in proportion to exp(beta / rho joint)
@routine
def _factor_marginals(graph: _Graph, beta: float, nodes: Floats, out: Floats) -> None:
    K = nodes.shape[1]
    for t in range(len(nodes)):
        for link in range(graph.first_link[2 * t + 1], graph.first_link[2 * t + 2]):
            f, slot = graph.links[link, 0], graph.links[link, 1]
            count, joint = (graph.first_cell[f + 1] - graph.first_cell[f]) // K, graph.joint
            cells = out[graph.first_cell[f] - graph.first_cell[graph.first] :]
            stride = K ** (graph.first_slot[f + 1] - 1 - slot)
            if count == K and graph.shifts[f - graph.first] < np.inf:
                first_row, rows = _pair_message(graph, f, slot, beta), graph.rows
                for k in range(K):
                    share = nodes[t, k] / rows[2, k]
                    for j in range(K):
                        mass = share * rows[0, j] * graph.tables[first_row + j, k]
                        cells[k * stride + j * (K + 1 - stride)] = mass if mass > 1e-150 else 0.0
                continue
            _fill_joint(graph, f, slot)
            for k in range(K):
                row, top, mass = joint[k * count : (k + 1) * count], -np.inf, 0.0
                for i in range(count):
                    top = max(top, row[i])
                for i in range(count):
                    row[i] = math.exp(beta / graph.rho[f] * (row[i] - top))
                    mass += row[i]
                for i in range(count):
                    before, after = divmod(i, stride)
                    cells[(before * K + k) * stride + after] = nodes[t, k] * row[i] / mass


# Label the nodes in order, each as well as the labels so far allow. A factor with a node still to
# come speaks through its message, unless ``revises`` says that all have labels. Returns whether a
# label changed.
@routine
def _label_greedily(graph: _Graph, scores: Floats, labels: Ints, revises: bool) -> bool:
    (T, K), slot0, has_changed = scores.shape, graph.first_slot[graph.first], False
    gains = graph.rows[0]
    for t in range(T):
        best = before = labels[t] if revises else 0
        for k in range(K):
            gains[k] = scores[t, k]
        for link in range(graph.first_link[2 * t], graph.first_link[2 * t + 2]):
            f, slot, is_complete = graph.links[link, 0], graph.links[link, 1], True
            start, stop = graph.first_slot[f], graph.first_slot[f + 1]
            for other in range(start, stop):
                is_complete &= revises or graph.nodes[other] <= t
            cells = graph.cells[graph.first_cell[f] - graph.first_cell[graph.first] :]
            for k in range(K):
                labels[t] = k
                if is_complete:
                    gains[k] += cells[cell_of(graph.nodes, start, stop, labels, K)]
                else:
                    gains[k] += graph.messages[slot - slot0, k]
        for k in range(K):
            best = k if gains[k] > gains[best] else best
        labels[t] = best
        has_changed |= best != before
    return has_changed


# The mean over the factors of their highest score less their lowest that is allowed
@routine
def _typical_range(graph: _Graph) -> float:
    ranges, cell0 = 0.0, graph.first_cell[graph.first]
    for f in range(graph.first, graph.stop):
        top, bottom = -np.inf, np.inf
        for i in range(graph.first_cell[f] - cell0, graph.first_cell[f + 1] - cell0):
            if graph.cells[i] > -np.inf:
                top, bottom = max(top, graph.cells[i]), min(bottom, graph.cells[i])
        ranges += max(top - bottom, 0.0)
    return ranges / (graph.stop - graph.first) if ranges > 0.0 else 1.0


# A good labelling and its score, which is the highest if it meets the bound.
@implements(base.argmax, Propagation)
def _argmax(net: Propagation, n: int, scores: Parts, labels: Ints) -> float:
    messages = net.fresh_messages[: net.first_message[n + 1] - net.first_message[n]]
    messages[:], labels[:] = 0.0, 0
    graph, trial, best, bound = _open(net, n, scores, messages), net.trial, -np.inf, np.inf
    unit = _typical_range(graph)
    _soften_barriers(net, scores, graph.cells, _ANNEALING[1] / unit)
    for sharpness in _ANNEALING:
        _fill_tables(graph, sharpness / unit)
        best_sweep = 0
        for sweep in range(net.max_sweeps):
            bound = min(bound, _sweep(graph, sharpness / unit, 1.0)[1])
            _label_greedily(graph, scores.nodes, trial, False)
            value = labelling_score(net.factors, n, scores, trial)
            if value > best:
                best, best_sweep = value, sweep
                for t in range(len(labels)):
                    labels[t] = trial[t]
            if bound - best <= 1e-12 * abs(bound):
                return best
            if sweep - best_sweep >= _PATIENCE:
                break
    for _ in range(net.max_sweeps):
        if not _label_greedily(graph, scores.nodes, labels, True):
            break
    return labelling_score(net.factors, n, scores, labels)
