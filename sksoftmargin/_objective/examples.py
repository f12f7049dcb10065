"""The training data as the kernels take it, and a thread's scratch space for working on it."""

from typing import NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import routine
from sksoftmargin._compile.tables import new_table
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import CompiledStructure, Parts, set_shared_pairs
from sksoftmargin._inference.linear import Weights, read_pair_weights
from sksoftmargin._inference.scorer import Scorer
from sksoftmargin._objective.target import Target


class Examples(NamedTuple):
    structure: CompiledStructure
    scorer: Scorer
    target: Target
    weight: Floats  # (n_examples,)

    def fork(self) -> Self:
        return type(self)(
            self.structure.fork(), self.scorer.fork(), self.target.fork(), self.weight
        )

    def with_factors(self, factors: Floats) -> Self:
        features = self.scorer.features._replace(factors=factors)
        return self._replace(scorer=self.scorer._replace(features=features))


class Workspace(NamedTuple):
    scores: Parts
    marginals: Parts
    spare: Parts
    edited: Floats  # (T, K): the node scores plus a cost or a clamp
    pair_weights: Floats
    labels: Ints  # (T,)


def make_workspace(scorer: Scorer) -> Workspace:
    scores, marginals, spare = (scorer.new_parts() for _ in range(3))
    edited, pair_weights = new_table(*scores.nodes.shape), new_table(*scorer.pairs.floor.shape)
    labels = np.zeros(len(edited), np.int32)
    return Workspace(scores, marginals, spare, edited, pair_weights, labels)


@routine
def load_pair_weights(examples: Examples, weights: Weights, beta: float, out: Floats) -> None:
    read_pair_weights(weights, examples.scorer.pairs.floor, out)
    set_shared_pairs(examples.structure, out, beta)
