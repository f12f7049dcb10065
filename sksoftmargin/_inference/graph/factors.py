"""What the structures of factor graphs share: the way from pair weights to factors, and back.

The pair table, read flat, holds the weights of all templates. A sparse basis turns them into the
*entries* of the templates' tables, and a factor's features turn those into its *cells*, one for
each labelling of its nodes, the last node's label varying fastest. A *slot* is a node of a factor.

A structure that cannot serve an example returns NaN for it.
"""

from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp

from sksoftmargin._compile.jit import implements, routine
from sksoftmargin._data.graph_batch import Layout
from sksoftmargin._data.sequences import offsets_of
from sksoftmargin._inference import base
from sksoftmargin._utils.arrays import frozen
from sksoftmargin._utils.memory import require_memory
from sksoftmargin._utils.typing import Floats, Ints, Matrix

Class = TypeVar("Class", bound=type)


class Factors(NamedTuple):
    topology: Ints  # (n_examples,)
    first_feature: Ints  # (n_examples,)
    features: Floats
    first_node: Ints  # (n_topologies + 1,)
    first_factor: Ints  # (n_topologies + 1,)
    template: Ints  # (n_factors,)
    first_slot: Ints  # (n_factors + 1,)
    first_cell: Ints  # (n_factors + 1,)
    nodes: Ints  # (n_slots,), counted within the topology
    first_entry: Ints  # (n_templates + 1,)
    n_features: Ints  # (n_templates,)
    basis_places: Ints  # (n_values, 3): the entry, and the row and column of the weight
    basis_values: Floats  # (n_values,)
    entries: Floats  # (n_entries,)
    counts: Floats  # (n_entries,) scratch

    def fork(self) -> Self:
        return self._replace(entries=np.empty_like(self.entries), counts=np.empty_like(self.counts))

    def most(self, first: Ints) -> int:
        """Return the most slots or cells of any topology, given where each factor's begin."""
        return int(np.diff(first[self.first_factor]).max(initial=0))

    @property
    def most_nodes(self) -> int:
        return int(np.diff(self.first_node).max(initial=0))

    @property
    def cells_per_node(self) -> float:
        return 1.0 + float(self.first_cell[-1] / max(self.first_node[-1], 1))

    def slots(self) -> tuple[Ints, Ints]:
        """Return the factor of each slot, and its node counted through all topologies."""
        factor = np.repeat(np.arange(len(self.template), dtype=np.int32), np.diff(self.first_slot))
        shift = np.repeat(self.first_node[:-1], np.diff(self.first_slot[self.first_factor]))
        return factor, self.nodes + shift


def make_factors(layout: Layout, patterns: dict[str, Ints], basis: Matrix, K: int) -> Factors:
    number = {name: index for index, name in enumerate(patterns)}
    groups = [group for topology in layout.topologies for group in topology.factors.items()]
    template = np.repeat(
        np.array([number[name] for name, _ in groups], np.int32),
        np.array([len(nodes) for _, nodes in groups], np.int64),
    )
    arity = np.array([pattern.ndim - 1 for pattern in patterns.values()], np.int64)
    n_factors = [sum(map(len, topology.factors.values())) for topology in layout.topologies]
    basis = sp.coo_array(basis)
    factors = Factors(
        topology=frozen(layout.topology, np.int64),
        first_feature=frozen(layout.first_feature, np.int64),
        features=frozen(layout.features),
        first_node=offsets_of([topology.n_nodes for topology in layout.topologies]),
        first_factor=offsets_of(n_factors),
        template=template,
        first_slot=offsets_of(arity[template]),
        first_cell=offsets_of((K**arity)[template]),
        nodes=np.concatenate(
            [np.empty(0, np.int32), *(nodes.ravel() for _, nodes in groups)], dtype=np.int32
        ),
        first_entry=offsets_of([pattern.size for pattern in patterns.values()]),
        n_features=np.array([len(pattern) for pattern in patterns.values()], np.int64),
        basis_places=frozen(np.column_stack([basis.row, *np.divmod(basis.col, K)]), np.int64),
        basis_values=frozen(basis.data),
        entries=np.empty(basis.shape[0]),
        counts=np.empty(basis.shape[0]),
    )
    require_memory(
        16 * factors.most(factors.first_cell),
        "The factors of the largest graph",
        "use fewer labels, or factors of fewer nodes",
    )
    return factors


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


# entries = basis @ weights
@routine
def set_entries(factors: Factors, weights: Floats, entries: Floats) -> None:
    entries[:] = 0.0
    places = factors.basis_places
    for i in range(len(places)):
        entries[places[i, 0]] += factors.basis_values[i] * weights[places[i, 1], places[i, 2]]


# pairs += amount * basis.T @ counts
@routine
def _add_counts(factors: Factors, amount: float, pairs: Floats) -> None:
    places = factors.basis_places
    for i in range(len(places)):
        count = factors.basis_values[i] * factors.counts[places[i, 0]]
        pairs[places[i, 1], places[i, 2]] += amount * count


# cells[f, y] = sum_d features[f, d] entries[template[f], d, y], for the factors of example n
@routine
def score_cells(factors: Factors, n: int, entries: Floats, cells: Floats) -> None:
    first, stop = factor_range(factors, n)
    feature, cell = factors.first_feature[n], 0
    for f in range(first, stop):
        template, size = factors.template[f], factors.first_cell[f + 1] - factors.first_cell[f]
        entry, n_features = factors.first_entry[template], factors.n_features[template]
        for y in range(size):
            score = factors.features[feature] * entries[entry + y]
            for d in range(1, n_features):
                score += factors.features[feature + d] * entries[entry + d * size + y]
            cells[cell + y] = score
        feature, cell = feature + n_features, cell + size


# pairs = the transpose of set_entries and score_cells, applied to the cells' marginals
@routine
def count_cells(factors: Factors, n: int, cells: Floats, pairs: Floats) -> None:
    first, stop = factor_range(factors, n)
    feature, cell, counts = factors.first_feature[n], 0, factors.counts
    counts[:] = 0.0
    for f in range(first, stop):
        template, size = factors.template[f], factors.first_cell[f + 1] - factors.first_cell[f]
        entry, n_features = factors.first_entry[template], factors.n_features[template]
        for d in range(n_features):
            for y in range(size):
                counts[entry + d * size + y] += factors.features[feature + d] * cells[cell + y]
        feature, cell = feature + n_features, cell + size
    pairs[:] = 0.0
    _add_counts(factors, 1.0, pairs)


# Which of a factor's cells the labels pick.
@routine
def cell_of(nodes: Ints, first_slot: int, stop_slot: int, labels: Ints, K: int) -> int:
    y = 0
    for slot in range(first_slot, stop_slot):
        y = K * y + labels[nodes[slot]]
    return y


@routine
def labelling_score(factors: Factors, n: int, scores: Floats, cells: Floats, labels: Ints) -> float:
    first, stop = factor_range(factors, n)
    value, slots = 0.0, factors.first_slot
    for t in range(len(scores)):
        value += scores[t, labels[t]]
    for f in range(first, stop):
        y = cell_of(factors.nodes, slots[f], slots[f + 1], labels, scores.shape[1])
        value += cells[factors.first_cell[f] - factors.first_cell[first] + y]
    return value


def _set_pair_weights(structure: Any, pair_weights: Floats, beta: float) -> None:
    set_entries(structure.factors, pair_weights, structure.factors.entries)


def _add_pair_counts(structure: Any, n: int, labels: Ints, amount: float, pairs: Floats) -> None:
    factors = structure.factors
    first, stop = factor_range(factors, n)
    feature, counts, slots = factors.first_feature[n], factors.counts, factors.first_slot
    counts[:] = 0.0
    for f in range(first, stop):
        template, size = factors.template[f], factors.first_cell[f + 1] - factors.first_cell[f]
        entry = factors.first_entry[template]
        entry += cell_of(factors.nodes, slots[f], slots[f + 1], labels, pairs.shape[1])
        for d in range(factors.n_features[template]):
            counts[entry + d * size] += factors.features[feature + d]
        feature += factors.n_features[template]
    _add_counts(factors, amount, pairs)


def over_factors(structure: Class) -> Class:
    """Give a structure with a field ``factors`` the methods that need no inference."""
    implements(base.set_pair_weights, structure)(_set_pair_weights)
    implements(base.add_pair_counts, structure)(_add_pair_counts)
    return structure
