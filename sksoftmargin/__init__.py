"""Structured prediction with the softmax-margin loss, from CRF to structured SVM."""

from sksoftmargin import costs, datasets, features, metrics
from sksoftmargin._data.dicts import Vocabulary
from sksoftmargin._data.sequences import Sequences
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._estimators.classifier import SoftmaxMarginClassifier
from sksoftmargin._estimators.multi_instance import MultiInstanceSoftmaxMarginClassifier
from sksoftmargin._schemes import Entity

__version__ = "0.1.0"

__all__ = [
    "ChainSoftmaxMarginTagger",
    "Entity",
    "MultiInstanceSoftmaxMarginClassifier",
    "Sequences",
    "SoftmaxMarginClassifier",
    "Vocabulary",
    "costs",
    "datasets",
    "features",
    "metrics",
]
