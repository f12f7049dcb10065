"""The minimum cut, by the two search trees of Boykov and Kolmogorov (2004).

One tree grows from the source and one from the sink, along arcs with capacity to spare. Where they
touch, flow is pushed. Nodes that this cuts off from their root look for another parent, so the
trees need not be grown again.
"""

from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.jit import routine
from sksoftmargin._core.typing import Floats, Ints

SOURCE, FREE, SINK = 1, 0, -1
_ROOT, _ORPHAN = -1, -2
_NO_ARC = -1
_UNROOTED = 2**30


class FlowNetwork(NamedTuple):
    first_arc: Ints  # (T + 1,)
    head: Ints  # (n_arcs,)
    reverse: Ints  # (n_arcs,)
    spare: Floats  # (n_arcs,): the capacity that is left
    supply: Floats  # (T,): what is left from the source if positive, to the sink if negative


class Forest(NamedTuple):
    """Scratch space, one entry for each node."""

    side: Ints
    parent: Ints  # the arc to it
    depth: Ints  # as it was at the time of ...
    checked: Ints  # ... this push
    is_active: Ints
    active: Ints  # a ring of the nodes from which a tree may grow
    orphans: Ints  # a ring
    ends: Ints  # (4,): the start and the length of each ring


def make_forest(n_nodes: int) -> Forest:
    return Forest(*(np.empty(size, np.int32) for size in [n_nodes] * 7 + [4]))


@routine
def _push(ring: Ints, ends: Ints, which: int, node: int) -> None:
    place = ends[which] + ends[which + 1]
    ring[place - len(ring) if place >= len(ring) else place] = node
    ends[which + 1] += 1


@routine
def _pop(ring: Ints, ends: Ints, which: int) -> int:
    node = ring[ends[which]]
    ends[which] = ends[which] + 1 if ends[which] + 1 < len(ring) else 0
    ends[which + 1] -= 1
    return int(node)


@routine
def _activate(is_active: Ints, active: Ints, ends: Ints, node: int) -> None:
    if not is_active[node]:
        is_active[node] = 1
        _push(active, ends, 0, node)


@routine
def minimum_cut(network: FlowNetwork, forest: Forest) -> None:
    """Saturate the network. ``forest.side`` is then SOURCE where the source still reaches."""
    first_arc, head, reverse, spare, supply = network
    side, parent, depth, checked, is_active, active, _, ends = forest
    ends[:] = 0
    # Most paths have a single arc, and those need no trees.
    for node in range(len(supply)):
        for arc in range(first_arc[node], first_arc[node + 1] if supply[node] > 0.0 else 0):
            flow = min(supply[node], spare[arc], -supply[head[arc]])
            if flow > 0.0:
                supply[node], supply[head[arc]] = supply[node] - flow, supply[head[arc]] + flow
                spare[arc], spare[reverse[arc]] = spare[arc] - flow, spare[reverse[arc]] + flow
    for node in range(len(supply)):
        side[node] = SOURCE if supply[node] > 0.0 else SINK if supply[node] < 0.0 else FREE
        parent[node], depth[node], checked[node], is_active[node] = _ROOT, 1, 0, 0
        if side[node] != FREE:
            _activate(is_active, active, ends, node)
    clock = 0
    while ends[1]:
        node = _pop(active, ends, 0)
        arc = first_arc[node]
        while side[node] != FREE and arc < first_arc[node + 1]:
            other, downstream = head[arc], arc if side[node] == SOURCE else reverse[arc]
            if spare[downstream] > 0.0:
                if side[other] == -side[node]:
                    clock += 1
                    _augment(network, forest, downstream)
                    _adopt_orphans(network, forest, clock)
                    arc = first_arc[node]
                    continue
                is_nearer = checked[other] <= checked[node] and depth[other] > depth[node] + 1
                if side[other] == FREE:
                    side[other], is_nearer = side[node], True
                    _activate(is_active, active, ends, other)
                if is_nearer:
                    parent[other] = reverse[arc]
                    depth[other], checked[other] = depth[node] + 1, checked[node]
            arc += 1
        is_active[node] = 0


# Push all that fits along the path from the source, over the bridge, to the sink.
@routine
def _augment(network: FlowNetwork, forest: Forest, bridge: int) -> None:
    _, head, reverse, spare, supply = network
    parent, flow = forest.parent, spare[bridge]
    for side in (SOURCE, SINK):
        node = head[reverse[bridge] if side == SOURCE else bridge]
        while parent[node] != _ROOT:
            arc = parent[node]
            flow, node = min(flow, spare[reverse[arc] if side == SOURCE else arc]), head[arc]
        flow = min(flow, side * supply[node])
    spare[bridge] -= flow
    spare[reverse[bridge]] += flow
    for side in (SOURCE, SINK):
        node = head[reverse[bridge] if side == SOURCE else bridge]
        while node >= 0:
            arc = parent[node]
            if arc == _ROOT:
                supply[node] -= side * flow
                left = side * supply[node]
            else:
                downstream = reverse[arc] if side == SOURCE else arc
                spare[downstream] -= flow
                spare[reverse[downstream]] += flow
                left = spare[downstream]
            if not left > 0.0:
                parent[node] = _ORPHAN
                _push(forest.orphans, forest.ends, 2, node)
            node = -1 if arc == _ROOT else head[arc]


# Give each orphan the neighbour nearest to the root as its parent, or set it free.
@routine
def _adopt_orphans(network: FlowNetwork, forest: Forest, clock: int) -> None:
    first_arc, head, reverse, spare, _ = network
    side, parent, depth, checked, is_active, active, orphans, ends = forest
    while ends[3]:
        node = _pop(orphans, ends, 2)
        own, best_arc, best_depth = side[node], _NO_ARC, _UNROOTED
        for arc in range(first_arc[node], first_arc[node + 1]):
            if side[head[arc]] == own and spare[reverse[arc] if own == SOURCE else arc] > 0.0:
                distance = _distance_to_root(head, parent, depth, checked, head[arc], clock)
                if distance < best_depth:
                    best_arc, best_depth = arc, distance
        if best_arc != _NO_ARC:
            parent[node], depth[node], checked[node] = best_arc, best_depth + 1, clock
            continue
        side[node] = FREE
        for arc in range(first_arc[node], first_arc[node + 1]):
            other = head[arc]
            if side[other] == own:
                if spare[reverse[arc] if own == SOURCE else arc] > 0.0:
                    _activate(is_active, active, ends, other)
                if parent[other] == reverse[arc]:
                    parent[other] = _ORPHAN
                    _push(orphans, ends, 2, other)


# Walk up the tree, and note the depths on the way so that the next walk is short.
@routine
def _distance_to_root(
    head: Ints, parent: Ints, depth: Ints, checked: Ints, start: int, clock: int
) -> int:
    node, distance = start, 0
    while checked[node] != clock:
        if parent[node] == _ORPHAN:
            return _UNROOTED
        if parent[node] == _ROOT:
            depth[node], checked[node] = 1, clock
        else:
            node, distance = head[parent[node]], distance + 1
    distance += depth[node]
    node, remaining = start, distance
    while checked[node] != clock:
        depth[node], checked[node] = remaining, clock
        node, remaining = head[parent[node]], remaining - 1
    return int(distance)
