"""The packed form of training data, and a thread's scratch space for working on it."""

from typing import NamedTuple

import numpy as np

from sksoftmargin._compile.jit import routine
from sksoftmargin._compile.tables import add_rows, new_table
from sksoftmargin._data.node_features import NodeFeatures
from sksoftmargin._inference.base import Structure, set_pair_weights
from sksoftmargin._inference.linear import Weights, read_pair_weights, score_nodes
from sksoftmargin._utils.typing import Floats, Ints


class Examples(NamedTuple):
    """Example n has the nodes ``offsets[n] : offsets[n + 1]``."""

    tokens: NodeFeatures
    offsets: Ints  # (n_examples + 1,)
    weight: Floats  # (n_examples,)
    gold: Ints  # (n_nodes,): the true labelling, where it is known in full
    observed: Ints  # (n_nodes,): what was seen at a node, as a row of the next two
    cost: Floats  # (n_observations, K): the cost of each label
    clamp: Floats  # (n_observations, K): -inf for the labels that the observation rules out


class Workspace(NamedTuple):
    scores: Floats  # (T, K)
    edited: Floats  # (T, K): the scores plus a cost or a clamp
    nodes: Floats  # (T, K)
    other_nodes: Floats  # (T, K)
    pair_weights: Floats  # (R, K)
    pairs: Floats  # (R, K)
    other_pairs: Floats  # (R, K)
    labels: Ints  # (T,)


def make_workspace(structure: Structure, offsets: Ints) -> Workspace:
    n_pair_rows, n_states = structure.pair_floor.shape
    max_length = int(np.diff(offsets).max(initial=0))
    scores, edited, nodes, other_nodes = (new_table(max_length, n_states) for _ in range(4))
    pair_weights, pairs, other_pairs = (new_table(n_pair_rows, n_states) for _ in range(3))
    labels = np.zeros(max_length, np.int32)
    return Workspace(scores, edited, nodes, other_nodes, pair_weights, pairs, other_pairs, labels)


@routine
def load_pair_weights(structure: Structure, work: Workspace, weights: Weights, beta: float) -> None:
    read_pair_weights(weights, structure.pair_floor, work.pair_weights)
    set_pair_weights(structure, work.pair_weights, beta)


# work.scores = s and work.edited = s + D, for the nodes of example n
@routine
def score_example(examples: Examples, work: Workspace, n: int, weights: Weights) -> None:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    score_nodes(examples.tokens, start, weights, work.scores[: stop - start])
    add_rows(work.edited[: stop - start], work.scores, examples.cost, examples.observed[start:])
