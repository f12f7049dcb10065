"""Newton directions, by preconditioned conjugate gradients on exact Hessian products."""

import numpy as np

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import scale
from sksoftmargin._inference.base import Structure, covariance
from sksoftmargin._inference.linear import Weights, add_features, score_nodes
from sksoftmargin._objective.examples import Examples, Workspace, load_pair_weights, score_example
from sksoftmargin._objective.penalty import dot
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.descent.line_search import Point
from sksoftmargin._solvers.descent.preconditioners import NodeHessian
from sksoftmargin._utils.typing import Floats, Ints

_MAX_PRODUCTS = 200
_FORCING = 0.1


class Newton:
    name = "newton"

    def __init__(self, problem: Problem) -> None:
        self._problem, self._node_hessian = problem, NodeHessian(problem)

    def reset(self) -> bool:
        return False

    def direction(self, point: Point) -> Floats:
        problem, beta = self._problem, point.beta
        examples, penalty = problem.examples, problem.penalty
        ridge = max(penalty.ridge, 1e-4 / penalty.C)  # The lasso alone leaves flat directions.
        free = (point.weights != 0) | (point.slope != 0) | penalty.is_smooth
        n_node_rows = examples.tokens.n_features + 1
        marginals = problem.posterior(point.weights, beta, examples.cost).nodes
        invert_nodes = self._node_hessian.inverse(marginals, beta, ridge, free[:n_node_rows])

        # An example that is sure of its labelling adds no curvature.
        node_doubt = np.sum(marginals * (1 - marginals), axis=1)
        doubt = np.diff(np.concatenate([[0], np.cumsum(node_doubt > 0)])[examples.offsets])
        doubtful = problem.active[doubt[problem.active] > 0]
        pair_curvature = ridge + beta * dot(problem.node_weight, node_doubt) / problem.shape[1] ** 2

        def precondition(residual: Floats) -> Floats:
            nodes, pairs = residual[:n_node_rows], residual[n_node_rows:]
            return np.ascontiguousarray(np.vstack([invert_nodes(nodes), pairs / pair_curvature]))

        def multiply(vector: Floats) -> Floats:
            arguments = Weights(point.weights), beta, Weights(vector)
            product = problem.sum_tables(_add_hessian_product, *arguments, indices=doubtful)
            return np.asarray((product + ridge * vector) * free)

        step, residual = np.zeros(problem.shape), -point.slope
        search = precondition(residual)
        size = first_size = dot(residual, search)
        for _ in range(_MAX_PRODUCTS):
            product = multiply(search)
            curvature = dot(search, product)
            if not curvature > 0:
                break
            step += size / curvature * search
            residual -= size / curvature * product
            preconditioned = precondition(residual)
            size, previous = dot(residual, preconditioned), size
            if size <= _FORCING**2 * first_size:
                break
            search = preconditioned + size / previous * search
        return step if step.any() else search


# product += weight[n] beta Cov[phi, <vector, phi>], under the posterior of example n
@kernel
def _add_hessian_product(
    structure: Structure,
    examples: Examples,
    work: Workspace,
    indices: Ints,
    weights: Weights,
    beta: float,
    vector: Weights,
    product: Floats,
) -> None:
    load_pair_weights(structure, work, weights, beta)
    pair_values = vector.table[len(product) - len(work.pairs) :]
    for n in indices:
        start, length = examples.offsets[n], examples.offsets[n + 1] - examples.offsets[n]
        node_values, nodes, pairs = work.other_nodes[:length], work.nodes[:length], work.pairs
        score_example(examples, work, n, weights)
        score_nodes(examples.tokens, start, vector, node_values)
        covariance(structure, n, work.edited[:length], beta, node_values, pair_values, nodes, pairs)
        scale(nodes, beta * examples.weight[n])
        scale(pairs, beta * examples.weight[n])
        add_features(examples.tokens, start, nodes, pairs, product)
