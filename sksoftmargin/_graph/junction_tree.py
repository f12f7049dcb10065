"""Exact inference on a factor graph, by a junction tree with one clique for each node.

A clique's table has its own node varying fastest, then its separator. It is the sum of its *terms*:
the node's scores, some factors and the messages of its children, all of which lie in one pool.
A term that involves only the first few nodes is added while the table has only those, so a clique
costs a few times its size however many factors it holds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, kernel, routine
from sksoftmargin._compile.simd import flat
from sksoftmargin._compile.tables import exp_row
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.elimination import Elimination
from sksoftmargin._graph.factors import Factors, add_fixed, over_factors
from sksoftmargin._graph.graph_batch import Topology
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts
from sksoftmargin._inference.scorer import PairScorer, score_pairs


@over_factors
class JunctionTree(NamedTuple):
    factors: Factors
    first_clique: Ints  # (n_topologies + 1,); one that was left out has no cliques
    first_member: Ints  # (n_cliques + 1,)
    members: Ints
    first_term: Ints  # (n_cliques + 1,)
    terms: Ints  # (n_terms, 3): the length of its index, where that starts, its place in the pool
    indices: Ints  # for each cell of a table, the cell of a term that it agrees with
    places: Ints  # (n_cliques, 3): the size of its table, where that starts, its message's place
    tables: Floats  # scratch
    pools: Floats  # (4, n) scratch: the factors' cells, the nodes' and the messages
    spare: Floats  # (2, the largest table) scratch

    @property
    def abilities(self) -> frozenset[str]:
        return base.ALL_ABILITIES

    @property
    def work_per_node(self) -> float:
        return 256 + 64 * float(self.places[:, 0].sum() / max(len(self.places), 1))

    @property
    def serves(self) -> Ints:
        """For each example, whether it has a tree."""
        has_tree = np.diff(self.first_clique) == np.diff(self.factors.first_node)
        return np.asarray(has_tree[self.factors.topology])

    def fork(self) -> Self:
        scratch = {name: np.empty_like(getattr(self, name)) for name in self._fields[-3:]}
        return self._replace(**scratch)


def make_junction_tree(
    factors: Factors,
    K: int,
    topologies: Sequence[Topology],
    eliminations: Sequence[Elimination | None],
) -> JunctionTree:
    cliques, places, terms, pool_size = [], [], [], 0
    for topology, elimination in zip(topologies, eliminations):
        if elimination is not None:
            own_terms, own_places, own_size = _assign_terms(topology, elimination, K)
            cliques += elimination.cliques
            terms += own_terms
            places += own_places
            pool_size = max(pool_size, own_size)
    # Parts that lie alike in their cliques share an index.
    lengths = {where: K ** (max(where) + 1) for clique in terms for where, _ in clique}
    starts = dict(zip(lengths, offsets_of(list(lengths.values())).tolist()))
    n_cells = max((size + start for size, start, _ in places), default=0)
    largest = max((size for size, _, _ in places), default=0)
    require_memory(
        8 * (n_cells + 4 * pool_size + 2 * largest + sum(lengths.values())),
        f"A junction tree with cliques of up to {max(map(len, cliques), default=0)} nodes",
        "use inference='belief_propagation'",
    )
    rows = [
        row
        for clique in terms
        for row in sorted((lengths[where], starts[where], place) for where, place in clique)
    ]
    return JunctionTree(
        factors=factors,
        first_clique=offsets_of([len(each.cliques) if each else 0 for each in eliminations]),
        first_member=offsets_of(list(map(len, cliques))),
        members=np.array([node for clique in cliques for node in clique], np.int32),
        first_term=offsets_of(list(map(len, terms))),
        terms=np.array(rows, np.int64).reshape(-1, 3),
        indices=np.concatenate([np.empty(0, np.int32), *(_index(where, K) for where in lengths)]),
        places=np.array(places, np.int64).reshape(-1, 3),
        tables=np.empty(n_cells),
        pools=np.empty((4, pool_size)),
        spare=np.empty((2, largest)),
    )


# The positions of a term's nodes in its clique, slowest first, and its place in the pool.
_Term = tuple[tuple[int, ...], int]


def _assign_terms(
    topology: Topology, elimination: Elimination, K: int
) -> tuple[list[list[_Term]], list[tuple[int, int, int]], int]:
    """Return the terms and the places of each clique, and the size of the pool."""
    cliques, rank = elimination
    scopes = [scope for nodes in topology.factors.values() for scope in nodes.tolist()]
    scopes += [[node] for node in range(topology.n_nodes)]
    scopes += [clique[:0:-1] for clique in cliques]
    in_pool = offsets_of([K ** len(scope) for scope in scopes]).tolist()
    terms: list[list[_Term]] = [[] for _ in cliques]
    for scope, place in zip(scopes, in_pool):
        if scope:
            c = min(map(rank.__getitem__, scope))
            terms[c].append((tuple(map(cliques[c].index, scope)), place))
    sizes = [K ** len(clique) for clique in cliques]
    places = zip(sizes, offsets_of(sizes).tolist(), in_pool[len(scopes) - len(cliques) :])
    return terms, list(places), in_pool[-1]


def _index(positions: tuple[int, ...], K: int) -> Ints:
    strides = {position: K**power for power, position in enumerate(reversed(positions))}
    index = np.zeros(1, np.int32)
    for position in range(max(positions) + 1):
        index = np.add.outer(np.arange(K, dtype=np.int32) * strides.get(position, 0), index).ravel()
    return index


@routine
def _clique_range(tree: JunctionTree, n: int) -> tuple[int, int]:
    topology = tree.factors.topology[n]
    return tree.first_clique[topology], tree.first_clique[topology + 1]


@routine
def _fill_pool(parts: Parts, pool: Floats) -> None:
    for source in flat(parts.pairs)[0], flat(parts.nodes)[0]:
        for i in range(len(source)):
            pool[i] = source[i]
        pool = pool[len(source) :]


@routine
def _read_pool(pool: Floats, parts: Parts) -> None:
    for target in flat(parts.pairs)[0], flat(parts.nodes)[0]:
        for i in range(len(target)):
            target[i] = pool[i]
        pool = pool[len(target) :]


@routine
def _clear_pool(tree: JunctionTree, last: int, pool: Floats, value: float) -> None:
    pool[: tree.places[last, 2] + 1] = value


# table = the sum of a clique's terms
@routine
def _gather(terms: Ints, indices: Ints, pool: Floats, table: Floats) -> None:
    table[0], size = 0.0, 1
    for p in range(len(terms)):
        length, index, term = terms[p, 0], indices[terms[p, 1] :], pool[terms[p, 2] :]
        for start in range(size, length, size):
            copy = table[start:]
            for i in range(size):
                copy[i] = table[i]
        size = length
        for i in range(size):
            table[i] += term[np.uint32(index[i])]


# Each term += the table's sum over the nodes that it lacks; or the like with maxima. Spoils table.
@routine
def _scatter(terms: Ints, indices: Ints, table: Floats, pool: Floats, sums: bool) -> None:
    size = terms[len(terms) - 1, 0]
    for p in range(len(terms) - 1, -1, -1):
        length, index, term = terms[p, 0], indices[terms[p, 1] :], pool[terms[p, 2] :]
        for start in range(length, size, length):
            rest = table[start:]
            for i in range(length):
                table[i] = table[i] + rest[i] if sums else max(table[i], rest[i])
        size = length
        for i in range(size):
            cell = np.uint32(index[i])
            term[cell] = term[cell] + table[i] if sums else max(term[cell], table[i])


@routine
def _clique(tree: JunctionTree, c: int) -> tuple[Ints, Floats, int]:
    """Return a clique's terms, its table and the place of its message."""
    size, start = tree.places[c, 0], tree.places[c, 1]
    terms = tree.terms[tree.first_term[c] : tree.first_term[c + 1]]
    return terms, tree.tables[start : start + size], tree.places[c, 2]


# message[s] = A_beta over the clique's own node of table[s, .]. The table is left holding
# P(node | separator), or at beta = inf how far each label falls short of the best. Returns A_beta.
@routine
def _collect(tree: JunctionTree, n: int, scores: Parts, beta: float) -> float:
    K, pool, value = scores.nodes.shape[1], tree.pools[0], 0.0
    first, stop = _clique_range(tree, n)
    _fill_pool(scores, pool)
    add_fixed(tree.factors, n, pool)
    for c in range(first, stop):
        terms, table, place = _clique(tree, c)
        _gather(terms, tree.indices, pool, table)
        rows, message = table.reshape((len(table) // K, K)), pool[place:]
        for s in range(len(rows)):
            top = rows[s, 0]
            for k in range(1, K):
                top = max(top, rows[s, k])
            for k in range(K if top > -np.inf else 0):
                rows[s, k] -= top
            message[s] = top
        if beta < np.inf:
            row = table.reshape((1, len(table)))
            exp_row(row, 0, row, 0, 0.0, beta)
            for s in range(len(rows)):
                mass = 0.0
                for k in range(K):
                    mass += rows[s, k]
                mass = max(mass, 1.0)  # It is less only where all labels are forbidden.
                for k in range(K):
                    rows[s, k] /= mass
                message[s] += math.log(mass) / beta
        if len(rows) == 1:
            value += message[0]
    return value


@routine
def _declines(tree: JunctionTree, n: int) -> bool:
    first, stop = _clique_range(tree, n)
    return first == stop


# P(clique) = P(node | separator) P(separator), from the roots down, summed into pools[1]
@routine
def _distribute(tree: JunctionTree, n: int, K: int) -> None:
    masses, joint = tree.pools[1], tree.spare[0]
    first, stop = _clique_range(tree, n)
    _clear_pool(tree, stop - 1, masses, 0.0)
    for c in range(stop - 1, first - 1, -1):
        terms, table, place = _clique(tree, c)
        if len(table) == K:
            masses[place] = 1.0
        rows, given = joint[: len(table)].reshape((len(table) // K, K)), masses[place:]
        conditional = table.reshape(rows.shape)
        for s in range(len(rows)):
            for k in range(K):
                rows[s, k] = conditional[s, k] * given[s]
        _scatter(terms, tree.indices, joint, masses, True)


@implements(base.log_partition, JunctionTree)
def _log_partition(
    tree: JunctionTree, n: int, scores: Parts, beta: float, marginals: Parts
) -> float:
    if _declines(tree, n):
        return np.nan
    value = _collect(tree, n, scores, beta)
    if len(marginals.nodes):
        _distribute(tree, n, scores.nodes.shape[1])
        _read_pool(tree.pools[1], marginals)
    return value


@implements(base.argmax, JunctionTree)
def _argmax(tree: JunctionTree, n: int, scores: Parts, labels: Ints) -> float:
    if _declines(tree, n):
        return np.nan
    K, value = scores.nodes.shape[1], _collect(tree, n, scores, np.inf)
    first, stop = _clique_range(tree, n)
    for c in range(stop - 1, first - 1, -1):
        row, label = 0, 0
        for member in range(tree.first_member[c + 1] - 1, tree.first_member[c], -1):
            row = K * (row + labels[tree.members[member]])
        shortfall = tree.tables[tree.places[c, 1] + row :]
        for k in range(1, K):
            label = k if shortfall[k] > shortfall[label] else label
        labels[tree.members[tree.first_member[c]]] = label
    return value


# Upwards, below[s, k] = E[f of the parts in and under the clique | s, k], and its message is the
# mean over k. Downwards, cov[s, k] = P(k | s) (cov[s] + P(s) (below[s, k] - message[s])).
@implements(base.covariance, JunctionTree)
def _covariance(
    tree: JunctionTree, n: int, scores: Parts, beta: float, of_parts: Parts, out: Parts
) -> float:
    K, mean, below = scores.nodes.shape[1], 0.0, tree.spare[1]
    masses, values, covariances = tree.pools[1], tree.pools[2], tree.pools[3]
    first, stop = _clique_range(tree, n)
    _collect(tree, n, scores, beta)
    _distribute(tree, n, K)
    _fill_pool(of_parts, values)
    for c in range(first, stop):
        terms, table, place = _clique(tree, c)
        _gather(terms, tree.indices, values, below)
        for s in range(len(table) // K):
            values[place + s] = 0.0
            for i in range(s * K, s * K + K):
                values[place + s] += table[i] * below[i]
        if len(table) == K:
            mean += values[place]
    _clear_pool(tree, stop - 1, covariances, 0.0)
    for c in range(stop - 1, first - 1, -1):
        terms, table, place = _clique(tree, c)
        _gather(terms, tree.indices, values, below)
        for s in range(len(table) // K):
            for i in range(s * K, s * K + K):
                surprise = below[i] - values[place + s]
                below[i] = table[i] * (covariances[place + s] + masses[place + s] * surprise)
        _scatter(terms, tree.indices, below, covariances, True)
    _read_pool(covariances, out)
    return mean


# best[s, k] = best[s] + the shortfall of k given s, from the roots down
@kernel
def max_marginals(
    tree: JunctionTree,
    scorer: PairScorer,
    offsets: Ints,
    scores: Floats,
    pair_weights: Floats,
    buffers: Floats,
    indices: Ints,
    nodes: Floats,
) -> None:
    K, best = scores.shape[1], tree.pools[1]
    for n in indices:
        parts = score_pairs(
            scorer, n, pair_weights, Parts(scores[offsets[n] : offsets[n + 1]], buffers[0])
        )
        value = _collect(tree, n, parts, np.inf)
        first, stop = _clique_range(tree, n)
        _clear_pool(tree, stop - 1, best, -np.inf)
        for c in range(stop - 1, first - 1, -1):
            terms, table, place = _clique(tree, c)
            for i in range(len(table)):
                table[i] += value if len(table) == K else best[place + i // K]
            _scatter(terms, tree.indices, table, best, False)
        _read_pool(best, Parts(nodes[offsets[n] : offsets[n + 1]], buffers[1, : len(parts.pairs)]))
