"""Belief propagation against enumeration: exact on trees, and a convex bound elsewhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from tests._graph.graph_cases import enumerate_graph, forest, loops, triples
from tests._inference.test_conformance import argmax, log_partition, sum_of_parts


class Case:
    def __init__(self, seed, shape, spread=1.0, forbidden=0.0):
        self.rng = rng = np.random.default_rng(seed)
        K, n_nodes = [(2, 8), (3, 6), (4, 4)][seed % 3]
        self.net, self.scorer, self.labellings, self.counts = enumerate_graph(
            rng, K, n_nodes, shape, "bp"
        )
        self.scores = spread * rng.standard_normal((n_nodes, K))
        self.scores[:, 1:][rng.random((n_nodes, K - 1)) < forbidden] = -np.inf
        self.weights = 3 * spread * rng.standard_normal(self.scorer.floor.shape)
        self.indicators = self.labellings[..., np.newaxis] == np.arange(K)
        self.totals = sum_of_parts(self.indicators, self.counts, self.scores, self.weights)

    def log_partition(self, beta, score_change=0.0, weight_change=0.0):
        nodes, pairs = np.empty(self.scores.shape), np.empty(self.weights.shape)
        scores, weights = self.scores + score_change, self.weights + weight_change
        return (
            log_partition(self.net, self.scorer, 1, scores, weights, beta, nodes, pairs),
            nodes,
            pairs,
        )

    def argmax(self):
        labels = np.empty(len(self.scores), np.int32)
        spare = np.zeros(self.scores.shape), np.zeros(self.weights.shape)
        value = argmax(self.net, self.scorer, 1, self.scores, self.weights, labels, *spare)
        assert_allclose(value, self.totals[(self.labellings == labels).all(axis=1)])
        return value


@pytest.mark.parametrize("beta", [1e-3, 1.0, 1e3])
def test_it_is_exact_on_a_forest(beta):
    for seed in range(12):
        case = Case(seed, forest, forbidden=0.2)
        value, nodes, pairs = case.log_partition(beta)
        masses = softmax(beta * case.totals)
        assert_allclose(value, logsumexp(beta * case.totals) / beta, rtol=1e-11)
        assert_allclose(nodes, np.tensordot(masses, case.indicators, 1), atol=1e-9)
        assert_allclose(pairs, np.tensordot(masses, case.counts, 1), atol=1e-9)
        assert_allclose(case.argmax(), case.totals.max())


@pytest.mark.parametrize("shape", [loops, triples])
@pytest.mark.parametrize("max_sweeps", [1, 2, 200])
def test_the_bound_is_never_below_the_exact_value(shape, max_sweeps):
    for seed in range(40):
        case = Case(seed, shape, spread=[1, 30][seed % 2], forbidden=0.15)
        case.net = case.net._replace(max_sweeps=max_sweeps)
        case.net.messages[:] = case.rng.standard_normal(case.net.messages.shape)
        for beta in 0.01, 1.0, 20.0, 1e6:
            value, nodes, pairs = case.log_partition(beta)
            assert value >= logsumexp(beta * case.totals) / beta - 1e-9
            assert_allclose(nodes.sum(axis=1), 1)
            assert np.isfinite(pairs).all() and not nodes[np.isneginf(case.scores)].any()


@pytest.mark.parametrize("shape", [loops, triples])
def test_beliefs_are_the_gradient_of_a_convex_bound(shape):
    for seed in range(12):
        case = Case(seed, shape)
        value, nodes, pairs = case.log_partition(1.0)
        changes = [case.rng.standard_normal(each.shape) for each in (nodes, pairs)]
        slope = np.vdot(changes[0], nodes) + np.vdot(changes[1], pairs)
        up, down, far = (
            case.log_partition(1.0, *(step * change for change in changes))[0]
            for step in (1e-4, -1e-4, 1.0)
        )
        assert_allclose((up - down) / 2e-4, slope, atol=1e-5)
        assert far >= value + slope


@pytest.mark.parametrize("shape", [loops, triples])
def test_decoding_mostly_finds_the_best_labelling(shape):
    cases = [Case(seed, shape, forbidden=0.1) for seed in range(50)]
    shortfalls = np.array([case.totals.max() - case.argmax() for case in cases])
    assert np.isfinite(shortfalls).all()
    assert np.mean(shortfalls < 1e-9) >= 0.8


def test_damping_ends_the_swinging_of_full_steps():
    def bound_after(n_calls, max_sweeps):
        case = Case(18, loops, spread=3)
        case.net = case.net._replace(max_sweeps=max_sweeps)
        return [case.log_partition(1.0)[0] for _ in range(n_calls)][-1]

    least = bound_after(1, 20_000)
    assert bound_after(1, 100) < least + 0.01
    assert bound_after(100, 1) > least + 1  # Each call starts with a full step.
