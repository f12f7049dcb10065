"""Factor graphs of images."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoftmargin._core.typing import Floats, Ints, Matrix
from sksoftmargin._graph.graphs import FactorGraph, Template
from sksoftmargin._input.matrices import as_matrix


def grid_graph(
    image: ArrayLike,
    *,
    neighbors: int = 4,
    tying: Any = "potts",
    contrast: ArrayLike | None = None,
    per_direction: bool = False,
) -> FactorGraph:
    """Build the graph of an image, with a node for each pixel, row by row.

    Parameters
    ----------
    image : array-like of shape (height, width) or (height, width, n_features)
        The features of the pixels.
    neighbors : {4, 8}, default=4
        Whether a pixel is joined to those beside it alone, or diagonally too.
    tying : {"potts", "symmetric", "antisymmetric", "full"} or array-like of int, default="potts"
        The tying of the edges' table, as in :class:`Template`. An edge starts at its upper or, in
        a row, its left pixel.
    contrast : array-like of shape (height, width) or (height, width, n_channels), default=None
        Colours that give each edge two features: 1, and ``exp(-d / (2 mean(d)))``, where d is the
        squared difference across the edge. A model can then let labels change where colours do.
    per_direction : bool, default=False
        Give the edges of each direction a template of their own: "right", "down", "down_right"
        and "down_left". Otherwise all belong to the template "edges".

    Returns
    -------
    FactorGraph
        A graph of ``height * width`` nodes.

    Examples
    --------
    >>> import numpy as np
    >>> from sksoftmargin import grid_graph
    >>> image = np.zeros((3, 4, 3))
    >>> grid_graph(image, neighbors=8, contrast=image)
    <FactorGraph: 12 nodes, factors {'edges': 29}>
    """
    if neighbors not in (4, 8):
        raise ValueError(f"neighbors must be 4 or 8, not {neighbors!r}.")
    pixels, shape = _read_pixels(image, "image")
    index = np.arange(len(pixels)).reshape(shape)
    ends = {"right": (index[:, :-1], index[:, 1:]), "down": (index[:-1], index[1:])}
    if neighbors == 8:
        ends["down_right"] = index[:-1, :-1], index[1:, 1:]
        ends["down_left"] = index[:-1, 1:], index[1:, :-1]
    edges = np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ends.values()])
    features = np.ones((len(edges), 1))
    if contrast is not None:
        colors, contrast_shape = _read_pixels(contrast, "contrast")
        if contrast_shape != shape:
            raise ValueError(f"image has {shape} pixels, but contrast has {contrast_shape}.")
        features = np.column_stack([features, _similarity(colors.astype(np.float64), edges)])
    counts = {name: first.size for name, (first, _) in ends.items()}
    counts = counts if per_direction else {"edges": len(edges)}
    stops = np.cumsum(list(counts.values()))
    templates = {
        name: Template(edges[stop - count : stop], features[stop - count : stop], tying)
        for (name, count), stop in zip(counts.items(), stops)
    }
    return FactorGraph(pixels, templates)


grid_graph.__module__ = "sksoftmargin"


def _read_pixels(image: ArrayLike, name: str) -> tuple[Matrix, tuple[int, int]]:
    array = np.asarray(image)
    if array.ndim not in (2, 3):
        raise ValueError(
            f"{name} must have shape (height, width) or (height, width, n_features), not "
            f"{array.shape}."
        )
    height, width, depth = np.atleast_3d(array).shape
    pixels = as_matrix(array.reshape(height * width, depth), name)
    for pixel in np.nonzero(~np.isfinite(pixels))[0]:
        row, column = divmod(int(pixel), width)
        raise ValueError(f"{name} holds NaN or infinity at row {row}, column {column}.")
    return pixels, (height, width)


def _similarity(colors: Floats, edges: Ints) -> Floats:
    squares = np.sum((colors[edges[:, 0]] - colors[edges[:, 1]]) ** 2, axis=1)
    return np.asarray(np.exp(-squares / (2 * squares.mean() if squares.any() else 1.0)))
