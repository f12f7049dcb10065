"""Parse bibliographic references with punctuation on the nodes, and on the transitions too.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/citations.py

A field mostly ends at a punctuation mark. On the nodes a mark can only favour labels; on the
transitions it can favour a change of label. Both taggers have the default settings. They learn from
the AnyStyle project's core.xml, and are scored on the references of gold.xml that are not in it.
"""

import os
import re
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.inspection import top_transition_features
from sksoftmargin.metrics import span_f1_score


def read(name):
    """Return the references as tuples of words, and each word's field."""
    root = ElementTree.parse(Path(os.environ["SKSOFTMARGIN_DATA"], "citations", name)).getroot()
    references = [
        [(word, field.tag) for field in reference for word in (field.text or "").split()]
        for reference in root
    ]
    return [tuple(zip(*pairs)) for pairs in references if pairs]


def describe(word):
    shape = re.sub("[0-9]", "0", re.sub("[a-z]", "a", re.sub("[A-Z]", "A", word)))
    return {
        "lower": word.lower(),
        "shape": re.sub(r"(.)\1+", r"\1", shape),
        "length": len(word),
        "last": word[-1],
        "digits": word.isdigit(),
    }


def ending(word):
    return word[-1] if word[-1] in ".,:;)" else "alphanumeric" if word[-1].isalnum() else "other"


def features(words):
    own = [{"edge": True}, *map(describe, words), {"edge": True}]
    marks = [None, *map(ending, words)]
    return [
        token | {"previous": before, "next": after, "mark": mark}
        for before, token, after, mark in zip(own, own[1:], own[2:], marks)
    ]


train = read("core.xml")
seen = {words for words, _ in train}
test = [pair for pair in read("gold.xml") if pair[0] not in seen]
(X, y), (X_test, y_test) = (
    ([features(words) for words, _ in pairs], [list(fields) for _, fields in pairs])
    for pairs in (train, test)
)

print(f"{len(X):,} references to learn from, {len(X_test):,} to score")
print(f"{'punctuation on':16} whole right  field F1  CPU s  passes")
for name, chosen in ("nodes", None), ("transitions too", ["mark"]):
    tagger = ChainSoftmaxMarginTagger(transition_features=chosen, random_state=0)
    tagger.set_params(tol=0.5).fit(X[:300], y[:300])  # Compile before the clock runs.
    began = time.process_time()
    tagger.set_params(tol=1e-3).fit(X, y)
    seconds, predicted = time.process_time() - began, tagger.predict(X_test)
    right = 100 * np.mean([true == fields for true, fields in zip(y_test, predicted)])
    f1 = 100 * span_f1_score(y_test, predicted, scheme="runs")
    print(f"{name:16} {right:10.1f}% {f1:9.1f} {seconds:6.1f} {tagger.n_iter_:7}", flush=True)

for feature, before, after, weight in top_transition_features(tagger, 5):
    print(f"{weight:+.2f}  {feature:18} {before} -> {after}")
