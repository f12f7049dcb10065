"""The exact best labelling of a graph with two labels and submodular pairs, as a minimum cut."""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, routine
from sksoftmargin._compile.simd import flat
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.factors import (
    Factors,
    add_fixed,
    factor_range,
    group_by,
    labelling_score,
    over_factors,
    score_limit,
)
from sksoftmargin._graph.max_flow import SOURCE, FlowNetwork, Forest, make_forest, minimum_cut
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts

# A pair may miss submodularity by this share of its scores, which is rounding.
_SLACK = 1e-12


@over_factors
class GraphCut(NamedTuple):
    factors: Factors
    first_arc: Ints  # (n_nodes + 1,), through all topologies
    arc: Ints  # (n_slots,): the arc that leaves a pair's node for the other
    head: Ints  # (n_arcs,)
    reverse: Ints  # (n_arcs,)
    cells: Floats  # scratch: those of one example plus their fixed scores, if there are any
    spare: Floats  # (n_arcs,) scratch
    supply: Floats  # (T,) scratch
    forest: Forest

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset({"argmax"})

    @property
    def work_per_node(self) -> float:
        return 100 * self.factors.cells_per_node

    def fork(self) -> Self:
        scratch = {name: np.empty_like(getattr(self, name)) for name in self._fields[-4:-1]}
        forest = make_forest(len(self.supply))
        return self._replace(forest=forest, **scratch)


def make_graph_cut(factors: Factors) -> GraphCut:
    """The factors have one or two nodes."""
    starts = factors.first_slot[:-1][np.diff(factors.first_slot) == 2]
    slots = np.column_stack([starts, starts + 1]).ravel()
    first_arc, order = group_by(factors.slots()[1][slots], factors.first_node[-1])
    arc = np.zeros(len(factors.nodes), np.int32)
    arc[slots[order]] = np.arange(len(order))
    opposite = slots[order ^ 1]
    return GraphCut(
        factors=factors,
        first_arc=first_arc.astype(np.int32),
        arc=arc,
        head=factors.nodes[opposite],
        reverse=arc[opposite],
        cells=np.empty(factors.most_cells if len(factors.fixed) else 0),
        spare=np.empty(len(order)),
        supply=np.empty(factors.most_nodes),
        forest=make_forest(factors.most_nodes),
    )


# Let -penalty stand in for -inf, such that the pair stays submodular if it is. The cut stays exact
# as long as half the penalty outweighs all other scores.
@routine
def _made_finite(
    a: float, b: float, c: float, d: float, penalty: float
) -> tuple[float, float, float, float]:
    if min(b, c) > -np.inf:
        return max(a, -penalty), b, c, max(d, -penalty)
    b, c = max(b, -penalty), max(c, -penalty)
    if max(a, d) == -np.inf:
        return (b + c) / 2, b, c, (b + c) / 2
    return a if a > -np.inf else b + c - d, b, c, d if d > -np.inf else b + c - a


# The source's side has label 1. Up to a constant, a pair with the cells (a, b, c, d) scores
#   y_i (c + d - a - b) / 2 + y_j (b + d - a - c) / 2 - [y_i != y_j] (a + d - b - c) / 2
@implements(base.argmax, GraphCut)
def _argmax(cut: GraphCut, n: int, parts: Parts, labels: Ints) -> float:
    factors, scores, cells = cut.factors, parts.nodes, flat(parts.pairs)[0]
    supply, cell, penalty = cut.supply[: len(scores)], 0, np.inf
    if len(factors.fixed):
        for i in range(len(cells)):
            cut.cells[i] = cells[i]
        cells = cut.cells[: len(cells)]
        add_fixed(factors, n, cells)
        penalty = 4 * score_limit(scores, cells) + 1
    for t in range(len(scores)):
        supply[t] = scores[t, 1] - scores[t, 0]
    first, stop = factor_range(factors, n)
    for f in range(first, stop):
        slot = factors.first_slot[f]
        if factors.first_slot[f + 1] == slot + 1:
            supply[factors.nodes[slot]] += max(cells[cell + 1], -penalty) - max(
                cells[cell], -penalty
            )
            cell += 2
            continue
        a, b, c, d = cells[cell], cells[cell + 1], cells[cell + 2], cells[cell + 3]
        if penalty < np.inf:
            a, b, c, d = _made_finite(a, b, c, d, penalty)
        attraction = (a + d - b - c) / 2
        if attraction < -_SLACK * (abs(a) + abs(b) + abs(c) + abs(d)):
            return np.nan
        cut.spare[cut.arc[slot]] = cut.spare[cut.arc[slot + 1]] = max(attraction, 0.0)
        supply[factors.nodes[slot]] += (c + d - a - b) / 2
        supply[factors.nodes[slot + 1]] += (b + d - a - c) / 2
        cell += 4
    first_arc = cut.first_arc[factors.first_node[factors.topology[n]] :]
    minimum_cut(FlowNetwork(first_arc, cut.head, cut.reverse, cut.spare, supply), cut.forest)
    for t in range(len(scores)):
        labels[t] = cut.forest.side[t] == SOURCE
    return labelling_score(factors, n, parts, labels)
