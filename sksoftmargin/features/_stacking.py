"""A classifier's log-probabilities of tokens, as features."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.feature_selection import SelectorMixin

from sksoftmargin._core.offsets import offsets_of, rows_of, split_rows
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.splits import block_offsets, is_default_cv, make_splits

# Trees give probabilities of 0, and so does a fold that lacks a label.
_LEAST_PROBABILITY = 1e-10


def classifies(estimator: Any) -> bool:
    """Tell whether it is a classifier, whose output in-sample would give the labels away."""
    # A selector such as RFE has the tags of the classifier that ranks its features.
    has_own_tags = hasattr(estimator, "__sklearn_tags__") and not isinstance(
        estimator, SelectorMixin
    )
    return hasattr(estimator, "predict") and has_own_tags and is_classifier(estimator)


def log_probabilities(classifier: Any, tokens: Any, classes: Array) -> Floats:
    """Return a column for each of ``classes``, of which the classifier may know only some."""
    if hasattr(classifier, "predict_proba"):
        given = classifier.predict_proba(tokens)
    else:
        given = classifier.predict(tokens)[:, np.newaxis] == classifier.classes_
    probabilities = np.zeros((len(given), len(classes)))
    probabilities[:, np.searchsorted(classes, classifier.classes_)] = given
    return np.log(np.maximum(probabilities, _LEAST_PROBABILITY))


class LabelledTokens(NamedTuple):
    """The tokens of all sequences, one after another."""

    tokens: Any
    lengths: list[int]
    labels: Array  # None, or a set, where a classifier has nothing to learn
    params: dict[str, Any]  # of fit

    def fit(self, classifier: Any, rows: Ints | None = None) -> Any:
        """Fit a clone to the tokens that have one label, among all or some."""
        rows = np.arange(len(self.labels)) if rows is None else rows
        if self.labels.dtype == object:
            rows = rows[list(map(np.isscalar, self.labels[rows]))]
        if not len(rows):
            raise ValueError("y, or a training fold of it, has no known label to learn from.")
        params = {
            name: value[rows] if name == "sample_weight" and value is not None else value
            for name, value in self.params.items()
        }
        labels = np.array(self.labels[rows].tolist())
        return clone(classifier).fit(safe_indexing(self.tokens, rows), labels, **params)

    def out_of_fold(self, classifier: Any, classes: Array, cv: Any, groups: Any) -> Floats:
        """Return each token's log-probabilities from a clone that did not see its sequence.

        With the default folds, a single sequence is cut into blocks, which are held out instead.
        """
        offsets = offsets_of(self.lengths)
        if is_default_cv(cv) and np.count_nonzero(self.lengths) == 1:
            offsets, groups = block_offsets(self.labels.tolist()), None
        everything = np.arange(len(offsets) - 1)
        y = split_rows(self.labels, offsets) if is_default_cv(cv) else None
        splits = make_splits(cv, everything, y, groups)
        if sorted(index for _, test in splits for index in everything[test]) != list(everything):
            raise ValueError("Tokenwise needs a cv that holds out each sequence exactly once.")
        starts, lengths = offsets[:-1], np.diff(offsets)
        result = np.empty((len(self.labels), len(classes)))
        for split in splits:
            train, test = (rows_of(starts[part], lengths[part]) for part in split)
            if len(test):
                held_out = safe_indexing(self.tokens, test)
                result[test] = log_probabilities(self.fit(classifier, train), held_out, classes)
        return result
