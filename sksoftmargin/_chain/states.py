"""The linear chain: its states, and the tables of transitions between them.

A state is a column of the scores. A label has one state, or several hidden ones side by side, and
``entity_costs.py`` adds copies of the true states. An example's pairs are tables of K rows of
transitions, then the start and the end. In a plain chain all steps of all examples share one table.
Otherwise each step uses one of its example's tables, and steps that score alike share theirs.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from sksoftmargin._compile.jit import implements, routine, subroutine
from sksoftmargin._compile.simd import flat
from sksoftmargin._compile.tables import combine, exp_table, new_table, row_max
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference import base

_EMPTY = np.empty(0, np.int64)


def mask_transitions(allowed: Array, n_hidden: int = 1) -> Floats:
    """Turn the (n_labels + 2, n_labels) allowed transitions into the states' transition mask."""
    by_state = np.where(allowed, 0.0, -np.inf).repeat(n_hidden, axis=1)
    return np.vstack([by_state[:-2].repeat(n_hidden, axis=0), by_state[-2:]])


class StepTables(NamedTuple):
    """Which table of its sequence the step into each token uses."""

    table_of: Ints  # (n_tokens,): 0 for a first token, which no step leads into
    tokens: Ints  # (n_tables,): for the tables of all sequences, a token that uses each
    offsets: Ints  # (n_sequences + 1,): into tokens

    @classmethod
    def of(cls, offsets: Ints, keys: Ints) -> Self:
        """Give one table to the tokens of a sequence that have the same key, a number from 0."""
        owner = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        rows = np.flatnonzero(owner[1:] == owner[:-1]) + 1
        joint = owner[rows] * (int(keys.max(initial=0)) + 1) + keys[rows]
        _, firsts, inverse = np.unique(joint, return_index=True, return_inverse=True)
        table_offsets = np.searchsorted(owner[rows[firsts]], np.arange(len(offsets)))
        table_of = np.zeros(len(keys), np.int64)
        table_of[rows] = inverse - table_offsets[owner[rows]]
        return cls(table_of, rows[firsts], table_offsets)

    def n_rows(self, n_states: int) -> Ints:
        """Return the rows of each sequence's pairs."""
        return np.asarray(np.diff(self.offsets) * n_states + 2)


class Chain(NamedTuple):
    """A structure, whose inference is in ``recursions.py``."""

    transition_mask: Floats  # (K + 2, K): -inf where a transition is forbidden, else 0
    boundary: float  # the count of a start or an end: 1, or 0 for a model without them
    offsets: Ints  # (n_examples + 1,); this and the next are empty in a plain chain
    table_of: Ints  # (n_nodes,), as in StepTables
    edges: Floats  # (R, K): an example's pair scores plus the mask
    factors: Floats  # (R, K): exp(beta (edges - shift))
    shift: Floats  # (1,)
    scratch: Floats  # (4, T + 1, K)
    transposed: Floats  # (2, R - 2, K): more scratch

    @property
    def abilities(self) -> frozenset[str]:
        return base.ALL_ABILITIES

    @property
    def work_per_node(self) -> float:
        return (2.0 if len(self.offsets) else 1.0) * max(self.edges.shape[1], 16) ** 2

    def fork(self) -> Self:
        fresh: dict[str, Any] = {f: new_table(*getattr(self, f).shape) for f in self._fields[4:]}
        return self._replace(**fresh)


def make_chain(
    transition_mask: Floats, offsets: Ints, tables: StepTables | None = None, boundary: bool = True
) -> Chain:
    """Make room for the sequences that start at ``offsets``. Without tables, the chain is plain."""
    (R, K), T = transition_mask.shape, int((offsets[1:] - offsets[:-1]).max(initial=0))
    task, steps = f"Inference on a sequence of {T:,} tokens with {K:,} labels", (_EMPTY, _EMPTY)
    if tables is not None:
        R, steps = int(tables.n_rows(K).max(initial=2)), (np.array(offsets), tables.table_of)
        task += f" and {R // K:,} tables of transitions"
    require_memory(48 * (T + R) * K, task, "cut long sequences into pieces")
    edges, factors, shift = np.empty((R, K)), np.empty((R, K)), np.empty(1)
    scratch = np.empty((4, T + 1, K)), np.empty((2, R - 2, K))
    return Chain(transition_mask, float(boundary), *steps, edges, factors, shift, *scratch)


@routine
def first_row(chain: Chain, n: int, t: int) -> int:
    """Return the row of example n's pairs that starts the table of the step into token t."""
    if not len(chain.offsets):
        return 0
    return int(chain.edges.shape[1] * chain.table_of[chain.offsets[n] + t])


# edges = pairs + mask in each table;  factors = exp(beta (edges - shift)), unless beta = inf
@subroutine
@routine
def _set_edges(edges: Floats, factors: Floats, mask: Floats, pairs: Floats, beta: float) -> float:
    R, K = pairs.shape
    for first in range(0, R - 2, K):
        combine(edges[first : first + K], 1.0, pairs[first:], 1.0, mask)
    combine(edges[R - 2 : R], 1.0, pairs[R - 2 :], 1.0, mask[K:])
    if beta == np.inf:
        return 0.0
    shift = row_max(flat(edges[:R]), 0)
    exp_table(factors[:R], edges, shift, beta)
    return shift


@implements(base.set_shared_pairs, Chain)
def _set_shared_pairs(chain: Chain, pairs: Floats, beta: float) -> None:
    if not len(chain.offsets):
        chain.shift[0] = _set_edges(chain.edges, chain.factors, chain.transition_mask, pairs, beta)


@routine
def set_own_pairs(chain: Chain, pairs: Floats, beta: float) -> None:
    """Prepare for inference on one example, if examples have tables of their own."""
    if len(chain.offsets):
        chain.shift[0] = _set_edges(chain.edges, chain.factors, chain.transition_mask, pairs, beta)


@implements(base.add_pairs, Chain)
def _add_pairs(chain: Chain, n: int, labels: Ints, amount: float, pairs: Floats) -> None:
    pairs[-2, labels[0]] += amount * chain.boundary
    pairs[-1, labels[-1]] += amount * chain.boundary
    for t in range(1, len(labels)):
        pairs[first_row(chain, n, t) + labels[t - 1], labels[t]] += amount


@implements(base.pair_score, Chain)
def _pair_score(chain: Chain, n: int, labels: Ints, pairs: Floats) -> float:
    score = chain.boundary * (pairs[-2, labels[0]] + pairs[-1, labels[-1]])
    for t in range(1, len(labels)):
        score += pairs[first_row(chain, n, t) + labels[t - 1], labels[t]]
    return float(score)


@routine
def count_boundary(chain: Chain, nodes: Floats, pairs: Floats) -> None:
    """Write the last two rows of the pairs from the first and the last node."""
    for j in range(nodes.shape[1]):
        pairs[-2, j], pairs[-1, j] = chain.boundary * nodes[0, j], chain.boundary * nodes[-1, j]
