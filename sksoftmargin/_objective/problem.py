"""The training objective F, as the solvers see it."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import add_rows, new_table, scale
from sksoftmargin._compile.threads import run_shares, split_by_work, useful_threads
from sksoftmargin._inference.base import Structure, maximize
from sksoftmargin._inference.linear import Weights, add_features
from sksoftmargin._objective.examples import (
    Examples,
    Workspace,
    load_pair_weights,
    make_workspace,
    score_example,
)
from sksoftmargin._objective.losses import (
    LOSSES,
    AgainstClamp,
    AgainstGold,
    Expectation,
    Loss,
    example_loss,
)
from sksoftmargin._objective.penalty import Penalty, dot
from sksoftmargin._utils.typing import Floats, Ints


class Evaluation(NamedTuple):
    """Weighted sums over the examples, without the penalty."""

    loss: float
    expected_cost: float
    gradient: Floats


class Posterior(NamedTuple):
    nodes: Floats  # (n_nodes, K); at beta = inf, a best labelling's indicators
    pairs: Floats  # (n_examples, R, K), if asked for


@dataclass(frozen=True)
class Problem:
    """F(w) = sum_n weight[n] loss(w, n) + penalty(w)."""

    structure: Structure
    examples: Examples
    loss: Loss
    beta: float
    penalty: Penalty
    is_hidden: bool = False  # Some observation allows more than one label.
    n_threads: int = 1

    @property
    def has_gold(self) -> bool:
        return self.loss.clamps and not self.is_hidden

    @property
    def is_convex(self) -> bool:
        return self.has_gold and not self.loss.is_online_rule

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the table of weights."""
        n_pair_rows, n_states = self.structure.pair_floor.shape
        return self.examples.tokens.n_features + 1 + n_pair_rows, n_states

    @property
    def largest_cost(self) -> float:
        return float(self.examples.cost.max())

    @property
    def mild_beta(self) -> float:
        """A beta at which the cost does not yet put kinks in the loss."""
        return min(self.beta, 1 / self.largest_cost) if self.largest_cost else self.beta

    @functools.cached_property
    def active(self) -> Ints:
        """The examples that count."""
        return np.flatnonzero((np.diff(self.examples.offsets) > 0) & (self.examples.weight > 0))

    @functools.cached_property
    def node_weight(self) -> Floats:
        return np.repeat(self.examples.weight, np.diff(self.examples.offsets))

    @functools.cached_property
    def column_squares(self) -> Floats:
        """The weighted sum of squares of each feature, the constant last."""
        return self.examples.tokens.column_squares(self.node_weight)

    @property
    def mean_square(self) -> float:
        """The mean of |x|^2 over the nodes."""
        return float(self.column_squares.sum() / self.node_weight.sum())

    @functools.cached_property
    def work(self) -> Floats:
        """Roughly the multiplications that each example takes in a pass."""
        tokens, offsets = self.examples.tokens, self.examples.offsets
        lengths = np.diff(offsets)
        n_values = np.diff(tokens.indptr[offsets]) + lengths * tokens.dense.shape[1]
        return np.asarray(
            n_values * max(self.shape[1], 16) + lengths * self.structure.work_per_node
        )

    @functools.cached_property
    def threads(self) -> list[tuple[Structure, Examples, Workspace]]:
        """The first arguments of a kernel, for each thread."""
        structure, examples = self.structure, self.examples
        return [
            (structure.fork(), examples, make_workspace(structure, examples.offsets))
            for _ in range(useful_threads(self.n_threads, self.work.sum()))
        ]

    def as_likelihood(self) -> "Problem":
        examples = self.examples._replace(cost=np.zeros(self.examples.cost.shape))
        return replace(self, examples=examples, loss=LOSSES["log_likelihood"])

    def form(self, beta: float) -> Any:
        """Return the loss as the kernels take it."""
        if self.loss.is_expectation:
            return Expectation(beta)
        return AgainstGold(beta) if self.has_gold else AgainstClamp(beta)

    def run(self, kernel: Any, *arguments: Any) -> None:
        """Run ``kernel(structure, examples, work, indices, *arguments)`` over all examples."""
        self._share(kernel, self.active, [arguments] * len(self.threads))

    def sum_tables(self, kernel: Any, *arguments: Any, indices: Ints | None = None) -> Floats:
        """Run a kernel that adds to a table like the weights, its last argument."""
        tables = [new_table(*self.shape) for _ in self.threads]
        indices = self.active if indices is None else indices
        self._share(kernel, indices, [(*arguments, table) for table in tables])
        for table in tables[1:]:
            tables[0] += table
        return tables[0]

    def _share(self, kernel: Any, indices: Ints, arguments: list[tuple[Any, ...]]) -> None:
        def task(thread: int, piece: Ints) -> None:
            kernel(*self.threads[thread], piece, *arguments[thread])

        if len(indices):
            run_shares(task, split_by_work(indices, self.work, len(self.threads)), self.work)

    def losses(self, weights: Floats, beta: float | None = None) -> Floats:
        """Return each example's loss, unweighted."""
        values = np.zeros((2, len(self.examples.weight)))
        form = self.form(self.beta if beta is None else beta)
        self.run(_evaluate, form, Weights(weights), values, weights[:0])
        return np.asarray(values[0])

    def objective(self, weights: Floats, beta: float | None = None) -> float:
        penalty = self.penalty(weights) if self.loss.is_penalized else 0.0
        return float(np.sum(self.examples.weight * self.losses(weights, beta))) + penalty

    def evaluate(self, weights: Floats, beta: float) -> Evaluation:
        values = np.zeros((2, len(self.examples.weight)))
        gradient = self.sum_tables(_evaluate, self.form(beta), Weights(weights), values)
        loss, expected_cost = np.sum(values * self.examples.weight, axis=1).tolist()
        return Evaluation(loss, expected_cost, gradient)

    def entropy_term(self, weights: Floats, evaluation: Evaluation) -> float:
        """Return sum_n weight[n] H(u_n) / beta, for the posteriors behind an evaluation."""
        return evaluation.loss - dot(weights, evaluation.gradient) - evaluation.expected_cost

    def posterior(
        self, weights: Floats, beta: float, edit: Floats, with_pairs: bool = False
    ) -> Posterior:
        """Return the marginals of exp(beta (s + edit[observed])), for the cost or the clamp."""
        examples = self.examples
        posterior = Posterior(
            np.zeros((len(examples.observed), self.shape[1])),
            np.zeros((len(examples.weight) * with_pairs, *self.structure.pair_floor.shape)),
        )
        self.run(_infer, Weights(weights), beta, edit, posterior)
        return posterior


# values[:, n] = (l_n, E[D]);  gradient += weight[n] dl_n/dw, unless it has no rows
@kernel
def _evaluate(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    form: Any,
    weights: Weights,
    values: Floats,
    gradient: Floats,
) -> None:
    load_pair_weights(structure, work, weights, form.beta)
    for n in indices:
        score_example(examples, work, n, weights)
        values[0, n], values[1, n] = example_loss(
            form, structure, examples, work, n, len(gradient) > 0
        )
        if len(gradient):
            start, weight = examples.offsets[n], examples.weight[n]
            nodes, pairs = work.nodes[: examples.offsets[n + 1] - start], work.pairs
            if weight != 1.0:
                scale(nodes, weight)
                scale(pairs, weight)
            add_features(examples.tokens, start, nodes, pairs, gradient)


@kernel
def _infer(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    weights: Weights,
    beta: float,
    edit: Floats,
    posterior: Posterior,
) -> None:
    load_pair_weights(structure, work, weights, beta)
    for n in indices:
        start, stop = examples.offsets[n], examples.offsets[n + 1]
        edited, labels = work.edited[: stop - start], work.labels[: stop - start]
        score_example(examples, work, n, weights)
        add_rows(edited, work.scores, edit, examples.observed[start:])
        pairs = posterior.pairs[n] if len(posterior.pairs) else work.pairs
        maximize(structure, n, edited, beta, labels, posterior.nodes[start:stop], pairs)
