"""The dual solver's passes over the examples, for either form of its variables."""

from typing import Any

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import prefetch_range, scale
from sksoftmargin._inference.base import Structure, add_labelling
from sksoftmargin._inference.linear import add_features, prefetch_features
from sksoftmargin._objective.examples import Examples, Workspace
from sksoftmargin._solvers.dual.blocks import (
    Ascent,
    block_marginals,
    improve_block,
    prefetch_block,
)
from sksoftmargin._solvers.dual.marginals import MarginalBlocks
from sksoftmargin._utils.typing import Floats, Ints


@kernel
def ascend_blocks(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    blocks: Any,
    ascent: Ascent,
) -> None:
    for i, n in enumerate(indices):
        # The order is random, so an example's data is fetched while those before it are worked on.
        after, after_that = (
            indices[min(i + 1, len(indices) - 1)],
            indices[min(i + 2, len(indices) - 1)],
        )
        prefetch_range(
            examples.tokens.indptr,
            examples.offsets[after_that],
            examples.offsets[after_that + 1] + 1,
        )
        start, stop = examples.offsets[after], examples.offsets[after + 1]
        prefetch_range(examples.observed, start, stop)
        prefetch_features(examples.tokens, start, stop)
        prefetch_block(blocks, after, start, stop)
        improve_block(blocks, structure, examples, work, n, ascent)


# table += weight[n] (phi(gold) - E_u[phi])
@kernel
def add_descent(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    blocks: Any,
    table: Floats,
) -> None:
    for n in indices:
        start, stop, weight = examples.offsets[n], examples.offsets[n + 1], examples.weight[n]
        nodes, pairs = work.nodes[: stop - start], work.pairs
        block_marginals(blocks, structure, n, start, nodes, pairs)
        add_labelling(structure, n, examples.gold[start:stop], -1.0, nodes, pairs)
        scale(nodes, -weight)
        scale(pairs, -weight)
        add_features(examples.tokens, start, nodes, pairs, table)


# marginals[n] = the marginals of blocks[n]
@kernel
def expand_blocks(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    blocks: Any,
    marginals: MarginalBlocks,
) -> None:
    for n in indices:
        start, stop = examples.offsets[n], examples.offsets[n + 1]
        block_marginals(
            blocks, structure, n, start, marginals.nodes[start:stop], marginals.pairs[n]
        )
