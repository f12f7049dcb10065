"""Parse Czech legal text with the dependency trees of the gallery, from a CRF to a structured SVM.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/czech_parser.py

The data is UD Czech-CLTT (Hladka, Zeman and Popel): ud/cs_cltt-ud-{train,test}.conllu. The parser
sees the treebank's own lemmas and tags. It chooses beta and C on the training sentences of up to 40
words, with the last fifth held out, and then trains on those of up to 60. The test score counts all
words of all sentences.
"""

import os
import runpy
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from sksoftmargin import SoftmaxMarginSearchCV, StructuredSoftmaxMarginEstimator
from sksoftmargin.datasets import read_conllu

Trees = runpy.run_path(str(Path(__file__).parents[1] / "structures" / "plot_dependency_trees.py"))[
    "Trees"
]
N_FEATURES, MAX_WORDS = 2**20, 60
GRID = [
    {"beta": [0.1], "C": [0.1, 1, 10]},
    {"beta": [1], "C": [0.01, 0.1, 1]},
    {"beta": [np.inf], "C": [0.001, 0.01]},
]


def hashed(strings):
    return np.array([zlib.crc32(string.encode()) for string in strings], np.uint64)


def mix(*codes):
    """Hash arrays of codes together."""
    total = np.zeros((1, 1), np.uint64)
    for code in codes:
        total = (total ^ np.asarray(code).astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        total ^= total >> np.uint64(29)
    return total


class CzechTrees(Trees):
    """A word is (lemma, coarse tag, positional tag). Heads run down the rows of each table."""

    def features(self, x):
        lemmas, coarse, tags = zip(*x)
        lemma, pos, tag = hashed(lemmas), hashed(t[:2] + t[4:5] for t in tags), hashed(tags)
        kind = hashed(word if t == "PUNCT" else t for word, t in zip(lemmas, coarse))
        h, d = np.ogrid[: len(x), : len(x)]
        before, after = np.roll(kind, 1), np.roll(kind, -1)
        agreement = mix(*(code[h] == code[d] for code in map(hashed, zip(*(t[2:5] for t in tags)))))

        def between(is_counted):
            counts = np.cumsum(is_counted)
            return np.clip(counts[np.maximum(h, d) - 1] - counts[np.minimum(h, d)], 0, 2)

        views = [(kind, kind), (pos, pos), (tag, tag), (lemma, lemma), (lemma, pos), (pos, lemma)]
        arcs = [mix(head[h], word[d]) for head, word in views]
        arcs += [mix(own[end]) for own in (lemma, pos) for end in (h, d)]
        arcs += [mix(arcs[0], a[h], b[d]) for a in (before, after) for b in (before, after)]
        arcs += [mix(arcs[0], side[end]) for side in (before, after) for end in (h, d)]
        arcs += [mix(arcs[0], agreement)]
        for kinds in ["VERB", "AUX"], ["NOUN"], ["PUNCT"], ["CONJ", "CCONJ"], ["ADP"], ["SCONJ"]:
            arcs.append(mix(arcs[0], between(np.isin(coarse, kinds))))
        step = np.sign(d - h) * np.digitize(abs(d - h), [1, 2, 3, 4, 6, 11, 21]) + 10
        codes = [mix(n, arc, way) for n, arc in enumerate(arcs) for way in (d > h, step)]
        columns = (np.stack(codes, axis=-1) % N_FEATURES).astype(np.int32).ravel()
        starts = np.arange(0, len(columns) + 1, len(codes), dtype=np.int32)
        return sp.csr_array((np.ones(len(columns), bool), columns, starts), (d.size**2, N_FEATURES))


def read(part, max_words=np.inf):
    path = Path(os.environ["SKSOFTMARGIN_DATA"], "ud", f"cs_cltt-ud-{part}.conllu")
    sentences = zip(*read_conllu(path, "head", columns=("lemma", "upos", "xpos")))
    kept = [(words, heads) for words, heads in sentences if len(words) <= max_words]
    return [[("<root>",) * 3, *words] for words, _ in kept], [list(map(int, y)) for _, y in kept]


def attachment_score(parser, X, y):
    return 100 * np.mean(np.concatenate(parser.predict(X)) == np.concatenate(y))


if __name__ == "__main__":
    X, y = read("train", MAX_WORDS)
    short = np.flatnonzero([len(heads) <= 40 for heads in y])
    split = np.split(short, [len(short) * 4 // 5])
    parser = StructuredSoftmaxMarginEstimator(CzechTrees(), tol=0.1, random_state=0)
    search = SoftmaxMarginSearchCV(parser, GRID, scoring=attachment_score, cv=[split]).fit(X, y)
    for params, score in zip(search.cv_results_["params"], search.cv_results_["mean_test_score"]):
        print(f"beta={params['beta']:<4g} C={params['C']:<6g} development {score:.1f}")
    X, y = read("test")
    scores = [attachment_score(search, [x], [heads]) for x, heads in zip(X, y)]  # to spare memory
    lengths = np.array(list(map(len, y)))
    print("chosen: beta={beta:g}, C={C:g}".format(**search.best_params_))
    print(f"test: {np.average(scores, weights=lengths):.1f} of 100 words have the right head")
    of_short = np.average(scores, weights=lengths * (lengths <= MAX_WORDS))
    print(f"      {of_short:.1f} in the sentences of up to {MAX_WORDS} words")
