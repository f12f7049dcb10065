"""Measure what CalibratedTagger does to the marginals of entity taggers on CoNLL-2003.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/calibration.py

Each tagger learns from eng.train, takes its temperature from eng.testa, and is scored on eng.testb.
The data is by Tjong Kim Sang and De Meulder (2003).
"""

import os
from pathlib import Path

import numpy as np
from sklearn.frozen import FrozenEstimator

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger
from sksoftmargin.datasets import convert_tags, read_conll
from sksoftmargin.features import TokenFeatures

SETTINGS = {
    "CRF": {"cost": None},
    "beta = 1": {},
    "beta = 10": {"beta": 10, "C": 0.1},
    "beta = inf": {"beta": np.inf, "C": 0.1},
}


def read(name):
    words, tags = read_conll(Path(os.environ["SKSOFTMARGIN_DATA"], "conll2003", name))
    return words, convert_tags(tags, "iob2")


def describe(model):
    """Return the test tokens' log-loss, their mean confidence and the share that is right."""
    marginals = np.vstack(model.predict_proba(X_test))
    truth = np.searchsorted(model.classes_, np.concatenate(y_test))
    log_loss = -np.log(marginals[np.arange(len(truth)), truth]).mean()
    confidence, accuracy = marginals.max(axis=1).mean(), (marginals.argmax(axis=1) == truth).mean()
    return f"{log_loss:8.4f} {confidence:10.2%} {accuracy:8.2%}"


(words, y), (words_dev, y_dev), (words_test, y_test) = map(
    read, ["eng.train", "eng.testa", "eng.testb"]
)
features = TokenFeatures()
X = features.fit_transform(words)
X_dev, X_test = features.transform(words_dev), features.transform(words_test)

print(f"{'':22} log-loss confidence accuracy")
for name, settings in SETTINGS.items():
    tagger = ChainSoftmaxMarginTagger(constraints="bio", tol=1e-2, random_state=0, **settings)
    calibrated = CalibratedTagger(FrozenEstimator(tagger.fit(X, y))).fit(X_dev, y_dev)
    if hasattr(tagger, "predict_proba"):
        print(f"{name:22} {describe(tagger)}")
    print(f"{name + ', calibrated':22} {describe(calibrated)}")
