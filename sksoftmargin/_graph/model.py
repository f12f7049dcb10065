"""The records of fitted models of factor graphs."""

from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np

from sksoftmargin._core.model import Model, empty
from sksoftmargin._core.typing import Array, Floats, Ints


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FactorModel(Model):
    inference: str = "auto"  # that of training, once it is chosen

    @property
    def is_exact(self) -> bool:
        return self.inference != "belief_propagation"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphModel(FactorModel):
    """Factor graphs. Each dict has an entry for each template."""

    blocks = (*Model.blocks, "template_weights")

    template_weights: dict[str, Floats] = field(default_factory=dict)
    kinds: dict[str, tuple[Any, ...]]  # the arity, the number of features and the tying
    patterns: dict[str, Ints]  # the number of the weight in each entry of the table

    def signature(self) -> Any:
        return super().signature(), joblib.hash(self.patterns)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MultiLabelModel(FactorModel):
    """Sets of classes. Each class is a node, whose label says whether it is present."""

    blocks = (*Model.blocks, "interaction")

    interaction: Floats = empty(0, 0)  # (n_classes, n_classes)
    edges: Ints  # (n_edges, 2)
    no_labels: Array  # a y without rows, for its dtype

    @property
    def labels(self) -> Array:
        return np.arange(2)

    @property
    def n_intercepts(self) -> int:
        return len(self.classes)

    def state_names(self) -> list[Any]:
        return list(range(len(self.classes)))

    def expected_shapes(self) -> dict[str, tuple[int, ...]]:
        n = len(self.classes)
        return {"coef": (n, *np.shape(self.coef)[-1:]), "intercept": (n,), "interaction": (n, n)}

    def signature(self) -> Any:
        return len(self.classes), np.asarray(self.edges).tolist()
