"""Checking the fixed scores of templates against the labels of a model."""

from collections.abc import Iterator

import numpy as np

from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.graph_batch import Layout, Topology
from sksoftmargin._input.labels import Observations


def _tables(layout: Layout) -> Iterator[tuple[int, Topology, str, Floats]]:
    """Yield each graph's number and topology with the name and the tables of its templates."""
    for index, number in enumerate(layout.topology.tolist() if layout.has_fixed_scores else ()):
        for name, tables in layout.topologies[number].fixed.items():
            yield index, layout.topologies[number], name, tables


def _check_labels(layout: Layout, n_labels: int) -> None:
    for index, _, name, tables in _tables(layout):
        if tables.shape[-1] != n_labels:
            raise ValueError(
                f"The fixed scores of template {name!r} of graph {index} are for "
                f"{tables.shape[-1]} labels, but the model has {n_labels}."
            )


def for_states(layout: Layout, n_labels: int, n_hidden: int) -> Layout:
    """Return the layout with each label's fixed scores given to all of its hidden states."""
    _check_labels(layout, n_labels)
    if n_hidden == 1:
        return layout

    def spread(tables: Floats) -> Floats:
        for axis in range(1, tables.ndim):
            tables = tables.repeat(n_hidden, axis)
        return tables

    topologies = [
        each._replace(fixed={name: spread(tables) for name, tables in each.fixed.items()})
        for each in layout.topologies
    ]
    return layout._replace(topologies=topologies)


def check_allowed(layout: Layout, offsets: Ints, observations: Observations) -> None:
    """Refuse observations that leave some factor nothing but forbidden labels."""
    _check_labels(layout, len(observations.classes))
    for index, topology, name, tables in _tables(layout):
        nodes, is_open = topology.factors[name], tables > -np.inf
        if is_open.all():
            continue
        allows = observations.allows[observations.codes[offsets[index] + nodes]]
        for position in reversed(range(nodes.shape[1])):
            own = allows[:, position].reshape(len(nodes), *[1] * position, -1)
            is_open = (is_open & own).any(axis=-1)
        for factor in np.flatnonzero(~is_open):
            seen = [observations.classes[row].tolist() for row in allows[factor]]
            labels = [each[0] if len(each) == 1 else set(each) for each in seen]
            raise ValueError(
                f"y gives the nodes {nodes[factor].tolist()} of graph {index} the labels "
                f"{labels!r:.200}, which the fixed scores of template {name!r} forbid."
            )


def first_repelling(layout: Layout) -> str:
    """Name the first template of binary pairs whose fixed scores are not submodular, if any."""
    for index, _, name, tables in _tables(layout):
        if tables.ndim == 3:
            a, b, c, d = tables.reshape(-1, 4).T
            rounding = 1e-13 * np.abs(tables).sum(axis=(1, 2), where=np.isfinite(tables))
            if np.any(a + d + rounding < b + c):
                return f"template {name!r} of graph {index}"
    return ""
