"""X and y, checked and encoded. Reading them changes no estimator, so fits can share them."""

from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.dicts import Vocabulary
from sksoftmargin._input.labels import Observations
from sksoftmargin._input.node_features import NodeFeatures
from sksoftmargin._input.sequences import LazyNames


class Columns(NamedTuple):
    """The features that an estimator expects of X."""

    n_features: int
    names: Array | LazyNames | None = None
    vocabulary: Vocabulary | None = None  # if X has feature dicts

    @classmethod
    def of_vocabulary(cls, vocabulary: Vocabulary) -> "Columns":
        return cls(len(vocabulary), vocabulary.names, vocabulary)

    def name_array(self) -> Array | None:
        return self.names.array if isinstance(self.names, LazyNames) else self.names


class Inputs(NamedTuple):
    """An X. Example n has the nodes ``offsets[n] : offsets[n + 1]``."""

    features: NodeFeatures
    offsets: Ints
    source: Any  # X in a form that can be indexed, and read again
    columns: Columns
    layout: Any = None  # what else the structure needs to know of the examples
    moved: Ints | None = None  # If features were added, the new column of each old one.


class Data(NamedTuple):
    """An X with its y."""

    inputs: Inputs
    observations: Observations
    y: Any  # in a form that can be indexed
    weight: Floats  # (n_examples,)
    shares_label: bool = False  # The nodes of an example have one label among them.
    has_sample_cost: bool = False
    all_counts: Floats | None = None  # of the labels, if this is one of several shards

    def node_weights(self) -> Floats:
        """Return how much each node's label counts."""
        lengths = np.diff(self.inputs.offsets)
        return np.repeat(self.weight / lengths if self.shares_label else self.weight, lengths)

    def counts(self) -> Floats:
        """Return how often each label occurs, by weight."""
        if self.all_counts is not None:
            return self.all_counts
        return self.observations.counts(self.node_weights())
