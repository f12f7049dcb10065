"""A checked X, as every estimator hands it on."""

from typing import Any, NamedTuple

from sksoftmargin._core.typing import Ints
from sksoftmargin._input.node_features import NodeFeatures


class Inputs(NamedTuple):
    features: NodeFeatures
    offsets: Ints
    source: Any  # X in a form that can be indexed, and read again
    layout: Any = None  # what else the structure needs to know of the examples
    moved: Ints | None = None  # If features were added, the new column of each old one.
