"""Chains too long or too wide to enumerate, against the recursion in log space written in numpy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from sksoftmargin._chain.states import make_chain
from sksoftmargin._compile.jit import kernel
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts


@kernel
def infer(chain, scores, beta, marginals, labels):
    base.set_shared_pairs(chain, scores.pairs, beta)
    return base.log_partition(chain, 0, scores, beta, marginals), base.argmax(
        chain, 0, scores, labels
    )


def forward_backward(nodes, pairs):
    transitions, (start, end) = pairs[:-2], pairs[-2:]
    forward, backward = [start + nodes[0]], [end]
    for ahead, behind in zip(nodes[1:], nodes[:0:-1]):
        forward.append(logsumexp(forward[-1][:, None] + transitions, axis=0) + ahead)
        backward.append(logsumexp(transitions + behind + backward[-1], axis=1))
    forward, backward = np.array(forward), np.array(backward[::-1])
    value = logsumexp(forward[-1] + end)
    marginals = np.exp(forward + backward - value)
    edges = np.exp(forward[:-1, :, None] + transitions + (nodes + backward)[1:, None] - value)
    return value, marginals, np.vstack([edges.sum(axis=0), marginals[0], marginals[-1]])


@pytest.mark.parametrize("n_states", [1, 2, 3, 4, 9, 11, 13, 16, 17, 21, 44, 130])
@pytest.mark.parametrize("beta", [1.0, 20.0, 300.0])
def test_long_chains(n_states, beta):
    rng = np.random.default_rng(n_states)
    nodes, pairs = (
        rng.standard_normal((70, n_states)),
        rng.standard_normal((n_states + 2, n_states)),
    )
    pairs[:-2] += 8 * np.eye(n_states)
    nodes[50] *= 100  # The scaled recursion may have come far before it has to give up.
    nodes[:, 1:][rng.random((70, n_states - 1)) < 0.1] = -np.inf
    marginals = Parts(np.full(nodes.shape, np.nan), np.full(pairs.shape, np.nan))
    chain, labels = make_chain(np.zeros(pairs.shape), np.array([0, 70])), np.empty(70, np.int32)
    value, top = infer(chain, Parts(nodes, pairs), beta, marginals, labels)

    expected = forward_backward(beta * nodes, beta * pairs)
    assert_allclose(beta * value, expected[0], rtol=1e-13)
    assert_allclose(marginals.nodes, expected[1], rtol=1e-8, atol=1e-25)
    assert_allclose(marginals.pairs, expected[2], rtol=1e-8, atol=1e-25)
    steps = pairs[np.r_[-2, labels[:-1]], labels].sum() + pairs[-1, labels[-1]]
    assert_allclose(top, nodes[np.arange(70), labels].sum() + steps, rtol=1e-13)
    with np.errstate(over="ignore"):
        assert_allclose(top, forward_backward(1e9 * nodes, 1e9 * pairs)[0] / 1e9, rtol=1e-9)
