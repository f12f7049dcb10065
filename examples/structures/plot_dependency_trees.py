"""
A structure of your own: dependency trees
=========================================

*Can a parser be trained anywhere from a CRF to a structured SVM?*

Yes, given the best tree and the sum over all trees. x is a list of words after a root, y has each
word's head, and ``S[h, d]`` scores the arc from head h to word d. By the matrix-tree theorem the
sum is the determinant of a Laplacian. Gaussian elimination finds it by removing the last word, and
turning each path through that word into an arc. This never subtracts, so it runs in logarithms at
any beta; with the maximum in place of the sum, it finds the best tree.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction import FeatureHasher

from sksoftmargin import SoftmaxMarginSearchCV, StructuredSoftmaxMarginEstimator
from sksoftmargin.inspection import plot_search
from sksoftmargin.structures import Structure, check_structure


class Trees(Structure):
    def features(self, x):
        arcs = [(x[h], x[d], max(-4, min(d - h, 4))) for h, d in np.ndindex(len(x), len(x))]
        names = [[f"{h} {d} {step > 0}", f"{h} > {step}", f"{step} > {d}"] for h, d, step in arcs]
        return FeatureHasher(2**12, input_type="string").transform(names)

    def encode(self, x, y):
        return np.equal.outer(range(len(x)), [-1, *y]).ravel()

    def decode(self, x, parts):
        return parts.reshape(len(x), -1).argmax(axis=0)[1:].tolist()

    def eliminate(self, x, scores, add):
        S, pivots = scores.reshape(len(x), -1).copy(), np.zeros(len(x))
        for k in range(len(x) - 1, 0, -1):
            pivots[k] = add.reduce(S[:k, k])
            S[:k, :k] = add(S[:k, :k], S[:k, k, None] - pivots[k] + S[k, :k])
        return S, pivots

    def argmax(self, x, scores):
        (S, pivots), heads = self.eliminate(x, scores, np.maximum), np.arange(len(x))
        for k in range(1, len(x)):  # Put word k back on the arcs that went through it,
            h, d, top = heads[1:k], np.arange(1, k), heads
            h[S[h, k] - pivots[k] + S[k, d] == S[h, d]] = k
            for _ in range(k.bit_length()):  # and find it a head that is not below it.
                top = top[top]
            heads[k] = np.where(top == 0, S[:, k], -np.inf).argmax()
        return self.encode(x, heads[1:])

    def marginals(self, x, scores):
        (S, pivots), P = self.eliminate(x, scores, np.logaddexp), np.zeros((len(x), len(x)))
        for k in range(1, len(x)):  # The chain rule, back through the elimination.
            into = S[:k, k] - pivots[k]
            via = P[:k, :k] * np.exp(into[:, None] + S[k, :k] - S[:k, :k])
            P[k, :k], P[:k, k] = via.sum(axis=0), via.sum(axis=1) + (1 - via.sum()) * np.exp(into)
        return pivots.sum(), P.ravel() * np.exp(scores - S.ravel())


# %%
# The sentences come from a small grammar, in which "near" may belong to a verb or to a noun.
# ``examples/reproductions/czech_parser.py`` trains the same structure on a treebank.
GRAMMAR = {  # the words of each kind, and how likely each dependent is before and after them
    "verb": ("saw found painted", {"noun": 1}, {"noun": 0.8, "how": 0.6}),
    "noun": ("cats owls roofs hats", {"adjective": 0.4}, {"which": 0.3}),
    "adjective": ("old red", {}, {}),
    "how": ("with near", {}, {"noun": 1}),
    "which": ("of near", {}, {"noun": 1}),
}


def grow(kind, head, rng):
    """Return the (word, its own key, its head's key) of a phrase."""
    (words, *sides), key = GRAMMAR[kind], object()
    before, after = (
        [row for each, p in side.items() if rng.random() < p for row in grow(each, key, rng)]
        for side in sides
    )
    return [*before, (str(rng.choice(words.split())), key, head), *after]


def make_sentences(count, seed):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        words, keys, heads = zip(("<root>", None, None), *grow("verb", None, rng))
        yield words, list(map(keys.index, heads[1:]))


# %%
# Lowering ``beta`` also regularises harder, so each ``beta`` needs its own ``C``.
if __name__ == "__main__":
    (X, y), (X_test, y_test) = zip(*make_sentences(40, 0)), zip(*make_sentences(300, 1))
    check_structure(Trees(), X[:5], y[:5])
    parser = StructuredSoftmaxMarginEstimator(Trees(), tol=1e-2, random_state=0)
    betas, factors = (0.1, 1, 10, np.inf), np.array([0.3, 3, 30])
    grid = [{"beta": [beta], "C": max(1 / beta, 0.1) * factors} for beta in betas]
    search = SoftmaxMarginSearchCV(parser, grid, cv=3)
    heads = search.fit(X, y).predict(X_test)
    print("best: beta={beta:g}, C={C:g}".format(**search.best_params_))
    print(f"heads right: {np.mean(np.concatenate(heads) == np.concatenate(y_test)):.1%}")
    plot_search(search).set(title="From CRF to structured SVM", ylabel="-(wrong heads a sentence)")
    plt.show()
