"""Multi-label data as factor graphs, with a node for each label."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy

from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Array, Floats, Ints, Matrix
from sksoftmargin._graph.graph_batch import Kind, Layout, Topology
from sksoftmargin._graph.graphs import Template, check_range
from sksoftmargin._input.frames import is_column, to_array, to_list
from sksoftmargin._input.labels import is_label, require_y
from sksoftmargin._input.matrices import as_matrix

GRAPHS = "auto", "full", "chow_liu"
_MOST_LABELS_IN_FULL = 10
BOTH_PRESENT = Kind(arity=2, n_features=1, tying=np.array([[-1, -1], [-1, 0]]))


def read_indicators(y: Any, n_samples: int) -> Array:
    """Return y as a matrix of 0 and 1, in a dtype that scikit-learn's metrics take."""
    require_y(y)
    y = as_matrix(y, "y").toarray() if sp.issparse(y) else y
    y = to_list(y) if isinstance(y, Iterator) or is_column(y) else y
    try:
        y = to_array(y)
    except ValueError:  # Lists of labels, of different lengths.
        y = np.empty(len(y))
    if y.ndim != 2 or not y.shape[1]:
        raise ValueError(
            f"y must have shape (n_samples, n_labels), not {y.shape}; MultiLabelBinarizer makes "
            "that from sets of labels."
        )
    if len(y) != n_samples:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_samples}, but y has {len(y)}."
        )
    # Frames of nullable or mixed dtypes give objects, perhaps an NA that cannot be compared.
    is_valid = np.vectorize(_is_indicator, [bool])(y) if y.dtype == object else (y == 0) | (y == 1)
    for sample, label in np.argwhere(~is_valid):
        raise ValueError(
            f"Unknown label type: y must hold 0 and 1 alone, but has {y[sample].tolist()[label]!r} "
            f"at sample {sample}, label {label}."
        )
    return np.asarray(y, np.int64 if y.dtype == object else None)


def _is_indicator(entry: Any) -> bool:
    return is_label(entry) and entry in (0, 1)


def check_label_classes(classes: Any, n_labels: int) -> None:
    """Accept each form in which scikit-learn's estimators take the classes of a multi-label y."""
    given = [np.asarray(each).tolist() for each in to_list(classes)]
    if given not in ([0, 1], [[0, 1]] * n_labels, list(range(n_labels))):
        raise ValueError(
            f"classes must number the {n_labels} columns of y from 0, or be [0, 1], but is "
            f"{given!r:.80}."
        )


def label_edges(graph: Any, y: Ints, weight: Floats) -> Ints:
    """Return the pairs of labels that interact, each once and in order."""
    n_labels = y.shape[1]
    require_memory(16 * n_labels**2, f"The interactions of {n_labels:,} labels", "use fewer labels")
    if graph is not None and not isinstance(graph, str):
        edges = check_edges(graph, n_labels, "graph")
    elif graph not in GRAPHS:
        raise ValueError(
            f"graph must be one of {GRAPHS} or pairs of labels ([] for none), not {graph!r}."
        )
    elif graph == "full" or (graph == "auto" and n_labels <= _MOST_LABELS_IN_FULL):
        require_memory(400 * n_labels**2, f"A full graph of {n_labels:,} labels", "use 'chow_liu'")
        edges = np.column_stack(np.triu_indices(n_labels, 1))
    else:
        require_memory(
            48 * n_labels**2, f"The Chow-Liu tree of {n_labels:,} labels", "pass pairs as graph"
        )
        # Every spanning tree has as many edges, and a zero would be read as no edge.
        distances = np.triu(1.0 - _mutual_information(y, weight), 1)
        edges = np.column_stack(minimum_spanning_tree(distances).nonzero())
    return np.unique(np.sort(edges, axis=1), axis=0).astype(np.int64)


def check_edges(pairs: Any, n_labels: int, name: str = "edges_") -> Ints:
    edges = Template(pairs).nodes
    if edges.shape[1] != 2:
        raise ValueError(f"{name} must have shape (n_edges, 2), not {edges.shape}.")
    check_range(edges, n_labels, name)
    return edges


def _mutual_information(y: Ints, weight: Floats) -> Floats:
    shares, information = weight / weight.sum(), np.zeros((y.shape[1],) * 2)
    for left in y, 1 - y:
        for right in y, 1 - y:
            joint, apart = (left.T * shares) @ right, np.outer(shares @ left, shares @ right)
            information += xlogy(joint, joint) - xlogy(joint, apart)
    return information.round(12)  # So that rounding does not settle ties.


def edge_names(edges: Ints) -> list[str]:
    return [f"{left}-{right}" for left, right in edges.tolist()]


def label_layout(edges: Ints, n_labels: int, n_samples: int) -> Layout:
    """Give each edge a template of its own, with one weight for both labels being present."""
    factors = dict(zip(edge_names(edges), edges[:, np.newaxis]))
    return Layout(
        kinds=dict.fromkeys(factors, BOTH_PRESENT),
        topologies=[Topology(n_labels, factors)],
        topology=np.zeros(n_samples, np.int64),
        first_feature=np.zeros(n_samples, np.int64),
        features=np.ones(len(edges)),
    )


def label_features(X: Matrix, n_labels: int) -> Matrix:
    """Give each label's node columns of its own, which hold a copy of its sample's row."""
    rows = sp.csr_array(X)
    require_memory(
        32 * rows.nnz * n_labels,
        f"A copy of X for each of the {n_labels:,} labels",
        "pass fewer samples or features",
    )
    nodes = rows[np.arange(X.shape[0]).repeat(n_labels)]
    shifts = np.tile(rows.shape[1] * np.arange(n_labels), X.shape[0])
    columns = nodes.indices + shifts.repeat(np.diff(nodes.indptr))
    shape = len(shifts), n_labels * rows.shape[1]
    return sp.csr_array((nodes.data, columns, nodes.indptr), shape=shape)
