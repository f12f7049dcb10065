"""Structures as a user would write them, whose inference goes through all outputs."""

import functools
import itertools

import numpy as np

from sksoftmargin.structures import Structure


class ByEnumeration(Structure):
    def argmax(self, x, scores):
        outputs = self.outputs(x)
        return outputs[np.argmax(outputs @ scores)]

    def marginals(self, x, scores):
        outputs = self.outputs(x)
        totals = outputs @ scores
        odds = np.exp(totals - totals.max())
        return totals.max() + np.log(odds.sum()), odds @ outputs / odds.sum()


@functools.cache
def subsets(size, most):
    return np.array([row for row in itertools.product([0, 1], repeat=size) if sum(row) <= most])


class Subsets(ByEnumeration):
    """A few of the rows of x, so that outputs differ in their number of parts."""

    def __init__(self, most=2):
        self.most = most

    def outputs(self, x):
        return subsets(len(x), self.most)

    def features(self, x):
        return x

    def encode(self, x, y):
        return np.isin(np.arange(len(x)), y)

    def decode(self, x, parts):
        return np.flatnonzero(parts).tolist()

    def cost(self, x, y):
        return super().cost(x, y) * np.linspace(1, 2, len(x))


class SubsetsByArgmax(Subsets):
    marginals = None


def make_subsets(noise=1.0):
    rng = np.random.default_rng(0)
    X = [rng.standard_normal((rng.integers(1, 6), 3)) for _ in range(12)]
    scores = [x @ [2, -1, 1] + noise * rng.standard_normal(len(x)) for x in X]
    return X, [Subsets().decode(x, Subsets().argmax(x, each)) for x, each in zip(X, scores)]


class Chain(ByEnumeration):
    """The parts are each token's three labels, and then each pair of tokens' nine transitions."""

    def outputs(self, x):
        return np.array([self.encode(x, y) for y in itertools.product(range(3), repeat=len(x))])

    def features(self, x):
        nodes = np.vstack([np.kron(np.eye(3), token) for token in x])
        pairs = np.tile(np.eye(9), (len(x) - 1, 1))
        return np.vstack([np.pad(nodes, [(0, 0), (0, 9)]), np.pad(pairs, [(0, 0), (9, 0)])])

    def encode(self, x, y):
        hot = np.eye(3)[list(y)]
        return np.append(hot, hot[:-1, :, np.newaxis] * hot[1:, np.newaxis])

    def decode(self, x, parts):
        return parts[: 3 * len(x)].reshape(-1, 3).argmax(axis=1).tolist()

    def cost(self, x, y):
        return super().cost(x, y) * (np.arange(12 * len(x) - 9) < 3 * len(x))
