"""From ``sample_cost`` to one checked row of costs for each node."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sksoftmargin._core.nouns import Nouns
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.frames import as_frame, is_column, is_frame, to_array, to_list
from sksoftmargin._input.labels import Observations


def as_costs(table: Any, name: str = "sample_cost") -> Floats:
    try:
        return np.array(
            to_array(to_list(table) if isinstance(table, Iterator) else table), np.float64
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers: {error}") from None


def read_cost_table(
    table: Any, n_rows: int, classes: Array, unit: str, name: str = "sample_cost"
) -> Floats:
    """Return (n_rows, K) costs. A frame with a column named after each class is read by name."""
    costs, shape = as_costs(table, name), (n_rows, len(classes))
    if is_frame(table):
        position = {str(column): k for k, column in enumerate(as_frame(table).columns)}
        if all(str(label) in position for label in classes):
            costs = costs[:, [position[str(label)] for label in classes]]
    if len(classes) == 1 and costs.ndim == 1:
        costs = costs[:, np.newaxis]
    if costs.shape != shape and (n_rows or costs.size):
        has_other_labels = costs.ndim == 2 and costs.shape[1] > len(classes)
        advice = " If a fold may lack a label, give a data frame whose columns are the labels."
        raise ValueError(
            f"{name} must have a row for each {unit} and a column for each class, {shape}, but "
            f"has shape {costs.shape}.{advice * has_other_labels}"
        )
    return costs.reshape(shape)


def list_cost_tables(sample_cost: Any, count: int, unit: str) -> list[Any]:
    """Return the tables of ``count`` examples, unread."""
    expected = f"sample_cost must be a list of one table for each {unit}, {count} in all"
    if is_column(sample_cost):
        sample_cost = to_list(sample_cost)
    is_listed = isinstance(sample_cost, Iterable) and not isinstance(sample_cost, str | Mapping)
    if not is_listed or is_frame(sample_cost):
        raise ValueError(f"{expected}, but is of type {type(sample_cost).__name__}.")
    tables = list(as_yielded(sample_cost))
    if len(tables) != count:
        raise ValueError(f"{expected}, but has {len(tables)}.")
    return tables


def stack_cost_tables(sample_cost: Any, offsets: Ints, classes: Array, nouns: Nouns) -> Floats:
    """Return (n_nodes, K) costs, from a table for each example."""
    tables = list_cost_tables(sample_cost, len(offsets) - 1, nouns.example)
    rows = [
        read_cost_table(table, length, classes, nouns.part, f"sample_cost[{index}]")
        for index, (table, length) in enumerate(zip(tables, np.diff(offsets).tolist()))
    ]
    return np.vstack([np.empty((0, len(classes))), *rows])


def check_node_costs(
    costs: Floats, observations: Observations, offsets: Ints, nouns: Nouns
) -> None:
    """Refuse costs that are not finite, are negative, or charge for a label that y allows."""
    is_charged = observations.allows[observations.codes] & (costs != 0)
    rules = {
        "finite and not negative": ~np.isfinite(costs) | (costs < 0),
        "zero at the true label, and at any that y leaves open": is_charged,
    }
    for rule, is_broken in rules.items():
        for node, k in np.argwhere(is_broken)[:1].tolist():
            n = int(np.searchsorted(offsets, node, "right")) - 1
            part = f", {nouns.part} {node - offsets[n]}" * (nouns.part != nouns.example)
            raise ValueError(
                f"sample_cost must be {rule}, but is {costs[node, k]} in column {k} at "
                f"{nouns.example} {n}{part}."
            )


def cost_sums(costs: Floats, observations: Observations, node_weight: Floats) -> Floats:
    """Return (K, K) weighted sums of the nodes' costs, with true labels in rows."""
    return np.column_stack([observations.counts(node_weight * column) for column in costs.T])


def mean_costs(sums: Floats, counts: Floats) -> Floats:
    """Return the mean cost of each mistake. For a label that never occurs it is that of all."""
    counts = counts[:, np.newaxis]
    overall = sums.sum() / max(counts.sum() * (len(sums) - 1), 1e-300)
    means = overall * (1 - np.eye(len(sums)))
    return np.asarray(np.divide(sums, counts, out=means, where=counts > 0))
