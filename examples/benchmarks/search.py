"""Time the default SoftmaxMarginSearchCV against GridSearchCV on 5 betas times 3 values of C.

    SKSOFTMARGIN_DATA=<folder> python examples/benchmarks/search.py [names]

Both have the same five folds, and refit their winner. The times are of the processor, on one
thread. "text" is sentences of CoNLL-2003 as strings, scored by F1; "recordings" are activity
recordings in one table; "rows" are scikit-learn's digits, unscaled; "news" are sparse rows, on
which every candidate is quick to fit. --share scales the training sets.
"""

import argparse
import itertools
import time

import numpy as np
import pandas as pd
import workloads
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from sksoftmargin import SoftmaxMarginClassifier, SoftmaxMarginSearchCV, TableTagger, TextTagger

BETAS = 0.01, 1.0, 4.0, 10.0, np.inf


def as_texts(sentences, labellings):
    """Turn words and IOB2 tags into strings, and spans in characters."""
    spans = [[] for _ in sentences]
    for words, tags, own in zip(sentences, labellings, spans):
        starts = itertools.accumulate((len(word) + 1 for word in words), initial=0)
        for word, tag, start in zip(words, tags, starts):
            if tag != "O":
                own.append((own.pop()[0] if tag[0] == "I" else start, start + len(word), tag[2:]))
    return list(map(" ".join, sentences)), spans


def text(share):
    sentences, tags = workloads.ner_words()
    step = round(len(tags) / (150 * share))
    X, y = as_texts(sentences[::step], tags[::step])
    splits = KFold(5).split(X)
    return TextTagger(), "estimator__", splits, (X, y), as_texts(*workloads.ner_words("testb"))


def recordings(share):
    signals, activities = workloads.hapt()
    frames = [pd.DataFrame(x).add_prefix("x").assign(recording=n) for n, x in enumerate(signals)]
    table, y = pd.concat(frames, ignore_index=True), np.concatenate(activities)
    is_test = table["recording"].to_numpy() >= 10
    rows = np.flatnonzero(~is_test)[:: max(round(12 / share), 1)]
    tests = np.flatnonzero(is_test)[:: max(round(12 / share), 1)]
    X = table.iloc[rows]
    splits = GroupKFold(5).split(X, groups=X["recording"])
    model = TableTagger(group="recording")
    return model, "estimator__", splits, (X, y[rows]), (table.iloc[tests], y[tests])


def rows(share):
    return classify(*load_digits(return_X_y=True), round(300 * share))


def news(share):
    return classify(*workloads.news(), round(2000 * share))


def classify(X, y, n_train):
    train, test = np.split(np.random.default_rng(1).permutation(len(y)), [n_train])
    splits = StratifiedKFold(5).split(train, y[train])
    model = SoftmaxMarginClassifier(random_state=0)
    return model, "", splits, (X[train], y[train]), (X[test], y[test])


def compare(name, model, prefix, splits, train, test):
    beta_name, C_name, splits = f"{prefix}beta", f"{prefix}C", list(splits)
    grid = [
        {beta_name: [beta], C_name: [max(1 / beta, 0.1) * factor for factor in (0.1, 1, 10)]}
        for beta in BETAS
    ]
    for beta in 1, np.inf:  # so that neither search pays for loading the kernels
        clone(model).set_params(**{beta_name: beta, C_name: 0.1}).fit(*train).score(*train)
    seconds = []
    for search in SoftmaxMarginSearchCV(model, cv=splits), GridSearchCV(model, grid, cv=splits):
        started = time.process_time()
        best = search.fit(*train).best_params_
        seconds.append(time.process_time() - started)
        print(
            f"{name:<11} {type(search).__name__:<22} {seconds[-1]:6.1f} s  test score "
            f"{100 * search.score(*test):.2f}  beta={best[beta_name]:g}, C={best[C_name]:g}",
            flush=True,
        )
    print(f"{name:<11} {seconds[1] / seconds[0]:.1f} times as fast", flush=True)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (text, recordings, rows, news)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(cases))
    parser.add_argument("--share", type=float, default=1.0)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.names:
            compare(name, *cases[name](arguments.share))
