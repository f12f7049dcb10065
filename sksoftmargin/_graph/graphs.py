"""The containers for factor graphs."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.saving import public
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._graph.tying import check_table_shape, check_tying
from sksoftmargin._input.frames import is_column, is_frame, to_array, to_list
from sksoftmargin._input.matrices import as_matrix


@public()
class Template:
    """Factors that share their weights.

    A factor scores the labels of its nodes by ``sum_d features[d] * table[d, label_1, ...]``. The
    table is learnt, and is the same for all factors of the template in all graphs. To that
    it adds ``fixed[label_1, ...]``.

    Parameters
    ----------
    nodes : array-like of shape (n_factors, arity), or sparse matrix of shape (n_nodes, n_nodes)
        The nodes of each factor. A sparse adjacency matrix gives a factor for each of its non-zero
        entries, row by row; if they lie symmetrically, for those above the diagonal. Its values
        are not used.
    features : array-like of shape (n_factors, n_features) or (n_factors,), default=None
        The features of each factor. None is a single feature that is always 1.
    tying : {"full", "symmetric", "antisymmetric", "potts"}, array of int or None, default="full"
        Which entries of the table are one weight. "full" has a weight for each entry, "symmetric"
        one for all orders of the same labels, and "potts" a single one for the entries whose labels
        are not all equal. "antisymmetric" changes the sign whenever two labels swap places. Each
        feature has weights of its own. None learns nothing, and leaves the fixed scores alone.

        An array of shape ``(n_classes,) * arity`` numbers the weight of each entry from 0, with -1
        for an entry that stays zero. With a further first axis of length ``n_features`` it ties
        across the features too.
    fixed : array-like of shape (n_classes,) * arity, default=None
        Scores that are added and not learnt, in the order of the tagger's ``classes_``; ``-inf``
        forbids. With a further first axis of length ``n_factors``, each factor has its own. The
        features do not scale them. They belong to the graph, so pass them in prediction too.

    Examples
    --------
    >>> from sksoftmargin import Template
    >>> Template([(0, 1), (1, 2)], features=[0.9, 0.1], tying="potts")
    <Template: 2 factors of 2 nodes, 1 features>
    >>> differ = Template([(0, 1)], tying=None, fixed=[[-float("inf"), 0], [0, -float("inf")]])
    """

    fixed: Floats | None = None  # for templates that were saved before they had it

    def __init__(
        self,
        nodes: Any,
        features: ArrayLike | None = None,
        tying: Any = "full",
        fixed: ArrayLike | None = None,
    ) -> None:
        self.nodes = _edges_of(nodes) if sp.issparse(nodes) else _read_nodes(nodes)
        self.features = _read_features(features, len(self.nodes))
        self.tying = check_tying(tying, self.nodes.shape[1], self.features.shape[1])
        self.fixed = None if fixed is None else _read_fixed(fixed, *self.nodes.shape)
        if tying is None and fixed is None:
            raise ValueError("tying=None learns nothing, so the template needs fixed scores.")
        _check_nodes(self.nodes)

    def __repr__(self) -> str:
        return (
            f"<Template: {len(self.nodes)} factors of {self.nodes.shape[1]} nodes, "
            f"{self.features.shape[1]} features>"
        )


@public()
class FactorGraph:
    """Nodes to be labelled, and the factors that join them.

    Parameters
    ----------
    features : {array-like, sparse matrix} of shape (n_nodes, n_features), list or int
        The features of the nodes: a matrix, or for each node a feature dict or a list of feature
        names. An int is a number of nodes that have no features.
    templates : mapping of str to Template, Template, array-like or sparse matrix, default=None
        The factors, by the name of their template. An edge list or an adjacency matrix stands for
        a :class:`Template` with a full table, and one without a name is called "edges".

    Attributes
    ----------
    n_nodes : int
        The number of nodes.

    Examples
    --------
    >>> import numpy as np
    >>> from sksoftmargin import FactorGraph, Template
    >>> FactorGraph(np.eye(3), [(0, 1), (1, 2)])
    <FactorGraph: 3 nodes, factors {'edges': 2}>
    >>> FactorGraph(np.eye(3), {"clique": Template([(0, 1, 2)], tying="symmetric")})
    <FactorGraph: 3 nodes, factors {'clique': 1}>
    """

    def __init__(self, features: Any, templates: Any = None) -> None:
        self.features = _read_node_features(features)
        self.templates = _read_templates(templates, self.n_nodes)

    @property
    def n_nodes(self) -> int:
        return len(self.features) if isinstance(self.features, list) else self.features.shape[0]

    def __repr__(self) -> str:
        counts = {name: len(template.nodes) for name, template in self.templates.items()}
        return f"<FactorGraph: {self.n_nodes} nodes, factors {counts}>"


def recheck(graph: FactorGraph, place: str) -> FactorGraph:
    """Build a graph anew: the kernels trust it, and anything may have been assigned to it."""
    try:
        checked = FactorGraph(graph.features)
        checked.templates = _read_templates(graph.templates, checked.n_nodes, rebuild=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from None
    return checked


def _read_templates(given: Any, n_nodes: int, rebuild: bool = False) -> dict[str, Template]:
    if not isinstance(given, Mapping):
        given = {} if given is None else {"edges": given}
    templates = {}
    for name, template in given.items():
        if not isinstance(name, str):
            raise TypeError(f"The name of a template must be a string, not {name!r}.")
        try:
            if not isinstance(template, Template):
                template = Template(template)
            elif rebuild:
                template = Template(
                    template.nodes, template.features, template.tying, template.fixed
                )
        except ValueError as error:
            raise ValueError(f"Template {name!r}: {error}") from None
        check_range(template.nodes, n_nodes, f"Template {name!r}")
        templates[name] = template
    return templates


def check_range(nodes: Ints, n_nodes: int, place: str) -> None:
    if nodes.size and not 0 <= nodes.min() <= nodes.max() < n_nodes:
        factor, position = np.argwhere((nodes < 0) | (nodes >= n_nodes))[0]
        node = nodes[factor, position]
        reason = "nodes count from 0" if node < 0 else f"there are {n_nodes} nodes"
        raise ValueError(f"{place} has node {node} in factor {factor}, out of range: {reason}.")


def _check_nodes(nodes: Ints) -> None:
    place = "The template"
    check_range(nodes, np.iinfo(np.int32).max, place)
    for position in range(1, nodes.shape[1]):
        for factor in np.nonzero(nodes[:, :position] == nodes[:, position, np.newaxis])[0]:
            raise ValueError(
                f"{place} has node {nodes[factor, position]} twice in factor {factor}."
            )


def _read_nodes(nodes: Any) -> Ints:
    expected = "nodes must be integers of shape (n_factors, arity) or a sparse adjacency matrix"
    try:
        is_table = hasattr(nodes, "shape") and not is_column(nodes)
        array = to_array(nodes if is_table else to_list(nodes))
    except (TypeError, ValueError):
        raise ValueError(
            f"{expected}; factors of another arity need a template of their own."
        ) from None
    if array.shape == (0,):
        array = array.reshape(0, 2)
    if array.ndim != 2 or not array.shape[1] or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{expected}, not {array.dtype} of shape {array.shape}.")
    return array.astype(np.int64, order="C")


def _edges_of(adjacency: Any) -> Ints:
    adjacency = sp.csr_array(as_matrix(adjacency, "The adjacency matrix") != 0)
    if adjacency.shape[0] != adjacency.shape[1]:
        raise ValueError(f"The adjacency matrix must be square, but has shape {adjacency.shape}.")
    adjacency.sort_indices()
    edges = np.column_stack(adjacency.nonzero()).astype(np.int64)
    is_directed = (adjacency != adjacency.T).nnz > 0
    return edges if is_directed else edges[edges[:, 0] <= edges[:, 1]]


def _read_features(features: Any, n_factors: int) -> Floats:
    if features is None:
        return np.ones((n_factors, 1))
    array = features.toarray() if sp.issparse(features) else to_array(features)
    array = array[:, np.newaxis] if array.ndim == 1 else array
    if array.ndim != 2 or len(array) != n_factors or not array.shape[1]:
        raise ValueError(
            f"There are {n_factors} factors, so features must have shape ({n_factors}, "
            f"n_features), not {array.shape}."
        )
    array = as_matrix(array, "The features of the factors").astype(np.float64, order="C")
    if not np.abs(array).max(initial=0.0) <= MAX_FEATURE_VALUE:
        factor, column = np.argwhere(~(np.abs(array) <= MAX_FEATURE_VALUE))[0]
        raise ValueError(
            f"The template holds {array[factor, column]} at factor {factor}, feature {column}. "
            f"Features must not be NaN, infinity or larger than {MAX_FEATURE_VALUE:g}."
        )
    return np.asarray(array)


def _read_fixed(fixed: Any, n_factors: int, arity: int) -> Floats:
    try:
        table = np.asarray(fixed)
        if table.dtype.kind not in "iuf":
            raise TypeError
    except (TypeError, ValueError):
        raise ValueError(
            f"fixed must be a table of numbers, with -inf to forbid, not {fixed!r:.60}."
        ) from None
    table = table.astype(np.float64, order="C")
    check_table_shape(table.shape, "fixed", arity, n_factors, "factors")
    for place in np.argwhere(~((np.abs(table) <= MAX_FEATURE_VALUE) | np.isneginf(table))):
        raise ValueError(
            f"fixed holds {table[*place]} at {place.tolist()}. A fixed score must be -inf or a "
            f"number no larger than {MAX_FEATURE_VALUE:g}."
        )
    return table


def _read_node_features(features: Any) -> Any:
    if isinstance(features, numbers.Integral):
        if int(features) < 0:
            raise ValueError(f"A graph cannot have {features} nodes.")
        return np.empty((int(features), 0))
    if hasattr(features, "shape") and len(features.shape) != 1:
        if len(features.shape) != 2:
            raise ValueError(
                f"features must have shape (n_nodes, n_features), not {features.shape}; "
                "grid_graph takes an image."
            )
        matrix = as_matrix(features, "features")
        return features if is_frame(features) else matrix  # A frame keeps its names.
    rows = to_list(features)
    if rows and np.isscalar(rows[0]):
        raise ValueError(
            f"features starts with {rows[0]!r:.60}, but expected the features of a node: a row "
            "of numbers, a feature dict or a list of feature names."
        )
    return rows
