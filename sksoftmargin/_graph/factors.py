"""The factors of many graphs, as the structures of factor graphs see them.

An example's pairs, read flat, are the *cells* of its factors: one for each labelling of a factor's
nodes, the last node's label varying fastest. A *slot* is a node of a factor.

A structure that cannot serve an example returns NaN for it.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from sksoftmargin._compile.jit import implements, routine
from sksoftmargin._compile.simd import flat
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.graph_batch import Layout
from sksoftmargin._inference import base

Class = TypeVar("Class", bound=type)


class Factors(NamedTuple):
    topology: Ints  # (n_examples,)
    first_node: Ints  # (n_topologies + 1,)
    first_factor: Ints  # (n_topologies + 1,)
    first_slot: Ints  # (n_factors + 1,)
    first_cell: Ints  # (n_factors + 1,)
    nodes: Ints  # (n_slots,), counted within the topology
    first_fixed: Ints  # (n_factors,): where its fixed scores start, or -1; empty if none has any
    fixed: Floats

    def per_topology(self, first: Ints) -> Ints:
        """Return the slots or cells of each topology, given where each factor's begin."""
        return np.diff(first[self.first_factor])

    @property
    def most_nodes(self) -> int:
        return int(np.diff(self.first_node).max(initial=0))

    @property
    def most_cells(self) -> int:
        return int(self.per_topology(self.first_cell).max(initial=0))

    @property
    def cells_per_node(self) -> float:
        return 1.0 + float(self.first_cell[-1] / max(self.first_node[-1], 1))

    def slots(self) -> tuple[Ints, Ints]:
        """Return the factor of each slot, and its node counted through all topologies."""
        arity = np.diff(self.first_slot)
        factor = np.repeat(np.arange(len(arity), dtype=np.int32), arity)
        return factor, self.nodes + np.repeat(
            self.first_node[:-1], self.per_topology(self.first_slot)
        )


def make_factors(layout: Layout, K: int) -> Factors:
    """The fixed tables of the layout are for K labels."""
    groups = [nodes for topology in layout.topologies for nodes in topology.factors.values()]
    counts, arities = np.array([nodes.shape for nodes in groups], np.int64).reshape(-1, 2).T
    arity = arities.repeat(counts)
    n_factors = [sum(map(len, topology.factors.values())) for topology in layout.topologies]
    first_fixed, fixed = _stack_fixed(layout)
    factors = Factors(
        topology=frozen(layout.topology, np.int64),
        first_node=offsets_of([topology.n_nodes for topology in layout.topologies]),
        first_factor=offsets_of(n_factors),
        first_slot=offsets_of(arity),
        first_cell=offsets_of(K**arity),
        nodes=np.concatenate([np.empty(0, np.int32), *map(np.ravel, groups)], dtype=np.int32),
        first_fixed=first_fixed,
        fixed=fixed,
    )
    require_memory(
        48 * factors.most_cells,
        "The factors of the largest graph",
        "use fewer labels, or factors of fewer nodes",
    )
    return factors


def _stack_fixed(layout: Layout) -> tuple[Ints, Floats]:
    starts, tables, size = [np.empty(0, np.int64)], [np.empty(0)], 0
    for topology in layout.topologies if layout.has_fixed_scores else ():
        for name, nodes in topology.factors.items():
            if name not in topology.fixed:
                starts.append(np.full(len(nodes), -1))
                continue
            own = topology.fixed[name]
            starts.append(size + np.arange(len(nodes)) % len(own) * own[0].size)
            tables.append(own.ravel())
            size += own.size
    return np.concatenate(starts), np.concatenate(tables)


def group_by(keys: Ints, n_keys: int) -> tuple[Ints, Ints]:
    """Sort in linear time. Return where each key starts, and the order."""
    rows = sp.csr_array(
        (np.ones(len(keys), bool), keys, np.arange(len(keys) + 1)), (len(keys), n_keys)
    )
    columns = rows.tocsc()
    return columns.indptr.astype(np.int64), columns.indices.astype(np.int64)


@routine
def factor_range(factors: Factors, n: int) -> tuple[int, int]:
    topology = factors.topology[n]
    return factors.first_factor[topology], factors.first_factor[topology + 1]


# The factors that may have fixed scores: all those of example n, or none.
@routine
def fixed_range(factors: Factors, n: int) -> tuple[int, int]:
    first, stop = factor_range(factors, n)
    return first, stop if len(factors.fixed) else first


# cells += the fixed scores of example n
@routine
def add_fixed(factors: Factors, n: int, cells: Floats) -> None:
    first, stop = fixed_range(factors, n)
    for f in range(first, stop):
        start, cell = factors.first_fixed[f], factors.first_cell[f] - factors.first_cell[first]
        for y in range(factors.first_cell[f + 1] - factors.first_cell[f] if start >= 0 else 0):
            cells[cell + y] += factors.fixed[start + y]


# No labelling that is allowed scores more than this in magnitude.
@routine
def score_limit(nodes: Floats, cells: Floats) -> float:
    limit = 0.0
    for scores in flat(nodes)[0], cells:
        for i in range(len(scores)):
            limit += abs(scores[i]) if scores[i] > -np.inf else 0.0
    return limit


# Which of a factor's cells the labels pick.
@routine
def cell_of(nodes: Ints, first_slot: int, stop_slot: int, labels: Ints, K: int) -> int:
    y = 0
    for slot in range(first_slot, stop_slot):
        y = K * y + labels[nodes[slot]]
    return y


@routine
def labelling_score(factors: Factors, n: int, scores: base.Parts, labels: Ints) -> float:
    value = _sum_cells(factors, n, labels, scores.pairs)
    for t in range(len(scores.nodes)):
        value += scores.nodes[t, labels[t]]
    return value


@routine
def _sum_cells(factors: Factors, n: int, labels: Ints, pair_scores: Floats) -> float:
    first, stop = factor_range(factors, n)
    value, slots, cells = 0.0, factors.first_slot, flat(pair_scores)[0]
    for f in range(first, stop):
        y = cell_of(factors.nodes, slots[f], slots[f + 1], labels, pair_scores.shape[1])
        value += cells[factors.first_cell[f] - factors.first_cell[first] + y]
        if len(factors.fixed) and factors.first_fixed[f] >= 0:
            value += factors.fixed[factors.first_fixed[f] + y]
    return value


def _pair_score(structure: Any, n: int, labels: Ints, pair_scores: Floats) -> float:
    return _sum_cells(structure.factors, n, labels, pair_scores)


def _add_pairs(structure: Any, n: int, labels: Ints, amount: float, pairs: Floats) -> None:
    factors = structure.factors
    first, stop = factor_range(factors, n)
    slots, cells = factors.first_slot, flat(pairs)[0]
    for f in range(first, stop):
        y = cell_of(factors.nodes, slots[f], slots[f + 1], labels, pairs.shape[1])
        cells[factors.first_cell[f] - factors.first_cell[first] + y] += amount


def _fixed_score(structure: Any, n: int, parts: base.Parts) -> float:
    factors, cells, value = structure.factors, flat(parts.pairs)[0], 0.0
    first, stop = fixed_range(factors, n)
    for f in range(first, stop):
        start, cell = factors.first_fixed[f], factors.first_cell[f] - factors.first_cell[first]
        for y in range(factors.first_cell[f + 1] - factors.first_cell[f] if start >= 0 else 0):
            if factors.fixed[start + y] > -np.inf:
                value += cells[cell + y] * factors.fixed[start + y]
    return value


def _without_fixed_scores(structure: Any) -> Any:
    barriers = np.where(np.isneginf(structure.factors.fixed), -np.inf, 0.0)
    return structure._replace(factors=structure.factors._replace(fixed=barriers))


def over_factors(structure: Class) -> Class:
    """Give a structure with a field ``factors`` the methods that need no inference."""
    implements(base.pair_score, structure)(_pair_score)
    implements(base.add_pairs, structure)(_add_pairs)
    implements(base.fixed_score, structure)(_fixed_score)
    extended: Any = structure
    extended.has_fixed_scores = property(lambda self: len(self.factors.fixed) > 0)
    extended.without_fixed_scores = _without_fixed_scores
    return structure
