"""The objective of examples that are all in this process."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import new_table
from sksoftmargin._compile.threads import run_shares, split_by_work, useful_threads
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference.base import NO_LABEL, Parts, covariance, scale_parts
from sksoftmargin._inference.linear import Weights
from sksoftmargin._inference.scorer import add_gradient, fit_buffer, score_parts
from sksoftmargin._objective.base import Evaluation, Hessian, Objective, Statistics
from sksoftmargin._objective.centring import FULL_ENOUGH, Centring
from sksoftmargin._objective.examples import Examples, Workspace, load_pair_weights, make_workspace
from sksoftmargin._objective.losses import (
    LOSSES,
    AgainstClamp,
    AgainstGold,
    Expectation,
    Loss,
    example_loss,
)
from sksoftmargin._objective.penalty import Penalty, dot
from sksoftmargin._objective.preconditioners import NodeHessian, weighted_gram
from sksoftmargin._objective.target import Target, add_cost, maximize_augmented, without_cost


@dataclass(frozen=True)
class Problem(Objective):
    examples: Examples
    loss: Loss
    beta: float
    penalty: Penalty
    is_hidden: bool = False
    n_threads: int = 1
    centring: Centring = Centring()  # noqa: RUF009, for it is immutable

    @functools.cached_property
    def statistics(self) -> Statistics:
        _, scorer, target, _ = self.examples
        weight = self.examples.weight[self.active]
        return Statistics(
            shape=scorer.shape,
            abilities=self.abilities,
            largest_cost=target.largest_cost,
            n_examples=len(self.active),
            n_nodes=len(self.node_weight),
            node_weight=float(self.node_weight.sum()),
            column_squares=scorer.features.column_squares(self.node_weight),
            is_sparse=len(scorer.features.indices) > 0,
            work=float(self.work.sum()),
            evenness=float(np.median(weight) / weight.mean()) if len(weight) else 0.0,
        )

    @property
    def abilities(self) -> frozenset[str]:
        structure, _, target, _ = self.examples
        return structure.abilities - (set() if target.is_additive else {"covariance"})

    @property
    def shape(self) -> tuple[int, int]:
        return self.examples.scorer.shape

    @property
    def largest_cost(self) -> float:
        return float(self.examples.target.largest_cost)

    @functools.cached_property
    def lengths(self) -> Ints:
        return np.diff(self.examples.scorer.offsets)

    @functools.cached_property
    def active(self) -> Ints:
        """The examples that count."""
        return np.flatnonzero((self.lengths > 0) & (self.examples.weight > 0))

    @functools.cached_property
    def node_weight(self) -> Floats:
        return np.repeat(self.examples.weight, self.lengths)

    @functools.cached_property
    def work(self) -> Floats:
        """Roughly the multiplications that each example takes in a pass."""
        features, offsets = self.examples.scorer.features, self.examples.scorer.offsets
        n_values = np.diff(features.indptr[offsets]) + self.lengths * features.dense.shape[1]
        inference = self.lengths * self.examples.structure.work_per_node
        return np.asarray(n_values * max(self.shape[1], 16) + inference)

    @functools.cached_property
    def threads(self) -> list[tuple[Examples, Workspace]]:
        """The first arguments of a kernel, for each thread."""
        n_threads = useful_threads(self.n_threads, self.work.sum())
        return [
            (self.examples.fork(), make_workspace(self.examples.scorer)) for _ in range(n_threads)
        ]

    def find_centring(self, node_weight: float | None = None) -> Centring:
        """Return the centring that suits the examples, or a stream of so many nodes like theirs."""
        features = self.examples.scorer.features
        if not features.bias:
            return Centring()
        bias = self.constant_for(node_weight or self.node_weight.sum() / features.n_intercepts)
        n_columns = np.count_nonzero(np.bincount(features.indices)) / features.n_intercepts
        n_entries = self.node_weight.sum() * n_columns
        is_full = dot(self.node_weight, np.diff(features.indptr)) >= FULL_ENOUGH * n_entries
        if not (is_full or len(features.values) + features.dense.size):  # All are zeros and ones.
            return Centring(np.zeros(features.n_features).reshape(features.n_intercepts, -1), bias)
        sums = features.column_sums(self.node_weight)
        return Centring.of(sums, features.n_intercepts, bias)

    def centred(self, centring: Centring | None = None) -> "Problem":
        """Return the problem to train on. Its ``centring`` turns its weights into the model's."""
        scorer, centring = self.examples.scorer, centring or self.find_centring()
        scorer = scorer._replace(features=centring.apply(scorer.features))
        return replace(self, examples=self.examples._replace(scorer=scorer), centring=centring)

    def with_target(self, target: Target, **changes: Any) -> "Problem":
        return replace(self, examples=self.examples._replace(target=target), **changes)

    def as_likelihood(self) -> "Problem":
        return self.with_target(without_cost(self.examples.target), loss=LOSSES["log_likelihood"])

    def completed(self, weights: Floats) -> "Problem":
        """Return the convex problem whose gold labellings are the best that the clamp allows."""
        target = self.examples.target
        clamped = self.with_target(without_cost(target)._replace(cost=target.clamp))
        chosen = clamped.posterior(weights, np.inf)
        gold = np.where(chosen.any(axis=1), chosen.argmax(axis=1), NO_LABEL).astype(np.int32)
        return self.with_target(target._replace(gold=gold), is_hidden=False)

    def form(self, beta: float) -> Any:
        """Return the loss as the kernels take it."""
        if self.loss.is_expectation:
            return Expectation(beta)
        return AgainstGold(beta) if self.has_gold else AgainstClamp(beta, self.loss.clamps)

    def run(self, kernel: Any, *arguments: Any) -> None:
        """Run ``kernel(examples, work, indices, *arguments)`` over all examples."""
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

    def losses(self, weights: Floats, beta: float) -> Floats:
        """Return each example's loss, unweighted."""
        values = np.zeros((2, len(self.lengths)))
        self.run(_evaluate, self.form(beta), Weights(weights), values, np.empty((0, 0)))
        return np.asarray(values[0])

    def total_loss(self, weights: Floats, beta: float) -> float:
        return float(np.sum(self.examples.weight * self.losses(weights, beta)))

    def evaluate(self, weights: Floats, beta: float) -> Evaluation:
        values = np.zeros((2, len(self.lengths)))
        gradient = self.sum_tables(_evaluate, self.form(beta), Weights(weights), values)
        loss, expected_cost = np.sum(values * self.examples.weight, axis=1).tolist()
        return Evaluation(loss, expected_cost, gradient)

    def posterior(self, weights: Floats, beta: float) -> Floats:
        """Return the nodes' marginals under exp(beta (s + D)); at inf, a best labelling's."""
        nodes = np.zeros((len(self.node_weight), self.shape[1]))
        self.run(_infer, Weights(weights), beta, nodes)
        return nodes

    def feature_gram(self) -> Floats:
        return weighted_gram(self.examples.scorer.features.design_matrix(), self.node_weight)

    @functools.cached_property
    def _node_hessian(self) -> NodeHessian:
        return NodeHessian(self.examples.scorer.features, self.node_weight, self.statistics)

    def hessian(self, weights: Floats, beta: float, ridge: Floats, free: Array) -> Hessian:
        n_node_rows, n_states = len(self.statistics.column_squares), self.shape[1]
        marginals = self.posterior(weights, beta)
        of_nodes = ridge[:n_node_rows], free[:n_node_rows]
        invert_nodes = self._node_hessian.inverse(marginals, beta, *of_nodes)
        # An example that is sure of its labelling adds no curvature.
        variance = np.sum(marginals * (1 - marginals), axis=1)
        n_unsure = np.concatenate([[0], np.cumsum(variance > 0)])[self.examples.scorer.offsets]
        unsure = self.active[np.diff(n_unsure)[self.active] > 0]
        pair_curvature = ridge[n_node_rows:] + beta * dot(self.node_weight, variance) / n_states**2

        def multiply(vector: Floats) -> Floats:
            arguments = Weights(weights), beta, Weights(vector)
            product = self.sum_tables(_add_hessian_product, *arguments, indices=unsure)
            return np.asarray((product + ridge * vector) * free)

        def precondition(residual: Floats) -> Floats:
            nodes, pairs = residual[:n_node_rows], residual[n_node_rows:]
            return np.ascontiguousarray(np.vstack([invert_nodes(nodes), pairs / pair_curvature]))

        return Hessian(multiply, precondition)


# values[:, n] = (l_n, E[D]);  gradient += weight[n] dl_n/dw, unless it has no rows
@kernel
def _evaluate(
    examples: Examples,
    work: Workspace,
    indices: Ints,
    form: Any,
    weights: Weights,
    values: Floats,
    gradient: Floats,
) -> None:
    scorer = examples.scorer
    load_pair_weights(examples, weights, form.beta, work.pair_weights)
    for n in indices:
        scores = score_parts(scorer, n, weights, work.pair_weights, work.scores)
        nodes, pairs = fit_buffer(scorer, n, work.marginals)
        residual = Parts(nodes[: len(nodes) if len(gradient) else 0], pairs)
        values[0, n], values[1, n] = example_loss(form, examples, work, n, scores, residual)
        if len(gradient):
            if examples.weight[n] != 1.0:
                scale_parts(residual, examples.weight[n])
            add_gradient(scorer, n, residual, gradient)


@kernel
def _infer(
    examples: Examples, work: Workspace, indices: Ints, weights: Weights, beta: float, nodes: Floats
) -> None:
    structure, scorer, target, _ = examples
    load_pair_weights(examples, weights, beta, work.pair_weights)
    for n in indices:
        start, stop = scorer.offsets[n], scorer.offsets[n + 1]
        scores = score_parts(scorer, n, weights, work.pair_weights, work.scores)
        marginals = Parts(nodes[start:stop], work.marginals.pairs[: len(scores.pairs)])
        labels = work.labels[: stop - start]
        maximize_augmented(target, structure, n, scores, beta, work.edited, labels, marginals)


# product += weight[n] beta Cov[phi, <vector, phi>], under the posterior of example n
@kernel
def _add_hessian_product(
    examples: Examples,
    work: Workspace,
    indices: Ints,
    weights: Weights,
    beta: float,
    vector: Weights,
    product: Floats,
) -> None:
    structure, scorer, target, weight = examples
    load_pair_weights(examples, weights, beta, work.pair_weights)
    pair_vector = vector.table[len(product) - len(work.pair_weights) :]
    for n in indices:
        scores = score_parts(scorer, n, weights, work.pair_weights, work.scores)
        add_cost(target, n, scores.nodes, scores.nodes)
        values = score_parts(scorer, n, vector, pair_vector, work.spare)
        out = fit_buffer(scorer, n, work.marginals)
        covariance(structure, n, scores, beta, values, out)
        scale_parts(out, beta * weight[n])
        add_gradient(scorer, n, out, product)
