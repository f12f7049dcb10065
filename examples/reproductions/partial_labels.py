"""Train an entity tagger on CoNLL-2003 with half of the tokens' labels hidden at random.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/partial_labels.py

The tagger keeps its defaults, and is scored on eng.testb. The data is by Tjong Kim Sang and
De Meulder (2003).
"""

import os
import time
from pathlib import Path

import numpy as np

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.datasets import convert_tags, read_conll
from sksoftmargin.features import TokenFeatures
from sksoftmargin.metrics import span_f1_score


def read(name):
    path = Path(os.environ["SKSOFTMARGIN_DATA"], "conll2003", name)
    tokens, tags = read_conll(path, columns=(0, 1))
    return tokens, convert_tags(tags, "iob2")


(tokens, y), (tokens_test, y_test) = read("eng.train"), read("eng.testb")
window = [f"{name}[{offset}]" for name in ("lower", "shape", "pos") for offset in range(-2, 3)]
affixes = [f"{name}{length}[0]" for name in ("prefix", "suffix") for length in range(1, 5)]
features = TokenFeatures(templates=["word[0]", *affixes, *window], columns=["pos"])
X, X_test = features.fit_transform(tokens), features.transform(tokens_test)

rng = np.random.default_rng(0)
half = [[tag if rng.random() < 0.5 else None for tag in tags] for tags in y]
LABELS = {
    "all labels": y,
    "half unknown": half,
    "half called O": [[tag or "O" for tag in tags] for tags in half],
}

print(f"{X.shape[1]:,} features\n{'':14} test F1  CPU s  iterations")
for name, labels in LABELS.items():
    tagger = ChainSoftmaxMarginTagger(random_state=0)
    tagger.fit(X[:200], labels[:200])  # Load or compile the kernels before the clock runs.
    began = time.process_time()
    tagger.fit(X, labels)
    seconds = time.process_time() - began
    f1 = 100 * span_f1_score(y_test, tagger.predict(X_test))
    print(f"{name:14} {f1:7.2f} {seconds:6.1f} {tagger.n_iter_:11}", flush=True)
