"""The padded batch without PyTorch. tests/test_torch.py holds it to much more."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from sksoftmargin._chain.batch import Batch
from sksoftmargin._objective.target import NodeCosts

K = 3
MASK = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 1, 0]], bool)
CODES = np.array([0, 2, 1, K, 1])  # The last sequence starts with an unknown label.
COST = np.vstack([1 - np.eye(K), np.zeros(K)])
CLAMP = np.vstack([np.where(np.eye(K), 0.0, -np.inf), np.zeros(K)])


def soft_maximum(nodes, pairs, beta):
    scores = [
        nodes[range(len(y)), y].sum()
        + pairs[y[:-1], y[1:]].sum()
        + pairs[K, y[0]]
        + pairs[-1, y[-1]]
        for y in map(list, itertools.product(range(K), repeat=len(nodes)))
    ]
    return max(scores) if beta == np.inf else logsumexp(beta * np.array(scores)) / beta


def enumerated_losses(emissions, pairs, beta):
    first, last = (
        soft_maximum(nodes + COST[codes], pairs, beta)
        - soft_maximum(nodes + CLAMP[codes], pairs, beta)
        for nodes, codes in zip(np.split(emissions[MASK], [3]), np.split(CODES, [3]))
    )
    return np.array([first, 0.0, last])


@pytest.mark.parametrize("beta", [0.5, np.inf])
def test_losses_and_their_pullback_match_enumeration(beta):
    random = np.random.default_rng(0)
    emissions, emission_step = random.normal(size=(2, *MASK.shape, K))
    pairs, pair_step = random.normal(size=(2, K + 2, K))
    batch, weights = Batch(emissions, MASK, pairs, np.zeros(pairs.shape)), np.array([2.0, 1, -3])
    losses, pullback = batch.losses(NodeCosts(batch.offsets, CODES, CODES, COST, CLAMP), beta, True)
    assert_allclose(losses, enumerated_losses(emissions, pairs, beta))

    ahead, behind = (
        weights @ enumerated_losses(emissions + h * emission_step, pairs + h * pair_step, beta)
        for h in (1e-6, -1e-6)
    )
    by_emissions, by_pairs = pullback(weights)
    slope = np.vdot(by_emissions, emission_step) + np.vdot(by_pairs, pair_step)
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


def test_only_the_layer_imports_pytorch():
    code = (
        "import sys, sksoftmargin, sksoftmargin._chain.batch\n"
        "sksoftmargin.ChainSoftmaxMarginTagger\n"
        "assert 'torch' not in sys.modules and 'torch' not in dir(sksoftmargin)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
