"""Finding the cliques of a junction tree, by eliminating one node after another."""

import heapq
import itertools
import math
from typing import NamedTuple

from sksoftmargin._graph.graph_batch import Topology

# A clique of up to this many cells costs about as much as belief propagation around it.
SMALL_CLIQUE = 2**16
MAX_CLIQUE = 2**28
_SMALL_TREE = 2**25


class Elimination(NamedTuple):
    """Clique c is the c-th node to go, then its neighbours at that time in the order they go."""

    cliques: list[list[int]]
    rank: list[int]  # the clique that each node starts

    def n_cells(self, K: int) -> int:
        return sum(K ** len(clique) for clique in self.cliques)


def eliminate_within(topology: Topology, K: int, max_cells: int) -> Elimination | None:
    """Always take a node of least degree. Give up at a clique of more than ``max_cells`` cells."""
    max_nodes = int(math.log(max_cells + 0.5, K))
    neighbors: list[set[int]] = [set() for _ in range(topology.n_nodes)]
    for nodes in topology.factors.values():
        for left, right in itertools.permutations(nodes.T.tolist(), 2):
            for node, other in zip(left, right):
                neighbors[node].add(other)
    queue = [(len(others), node) for node, others in enumerate(neighbors)]
    heapq.heapify(queue)
    order: list[int] = []
    rank = [-1] * topology.n_nodes
    while queue:
        degree, node = heapq.heappop(queue)
        if rank[node] >= 0 or degree != len(neighbors[node]):
            continue
        if degree >= max_nodes:
            return None
        rank[node] = len(order)
        order.append(node)
        for other in neighbors[node]:
            neighbors[other] |= neighbors[node]
            neighbors[other] -= {node, other}
            heapq.heappush(queue, (len(neighbors[other]), other))
    cliques = [[node, *sorted(neighbors[node], key=rank.__getitem__)] for node in order]
    return Elimination(cliques, rank)


def eliminate_if_narrow(topology: Topology, K: int) -> Elimination | None:
    """Return the cliques if they are small, or no larger than the factors themselves."""
    largest = K ** max((nodes.shape[1] for nodes in topology.factors.values()), default=1)
    elimination = eliminate_within(topology, K, max(SMALL_CLIQUE, largest))
    if elimination and elimination.n_cells(K) <= _SMALL_TREE + topology.n_nodes * largest:
        return elimination
    return None
