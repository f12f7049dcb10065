import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline

from sksoftmargin import CalibratedTagger, ChainSoftmaxMarginTagger, cross_val_marginals
from sksoftmargin.features import TokenFeatures

WORDS = [["a", "b"], ["b", "c", "a"], [], ["c"], ["b", "b"], ["c", "b"]]
TAGS = [["A", "B"], ["B", "C", "A"], [], ["C"], ["B", "C"], ["C", "B"]]
PIPELINE = make_pipeline(TokenFeatures(), ChainSoftmaxMarginTagger(random_state=0))


def test_each_sequence_is_predicted_by_the_other_folds_even_if_they_lack_a_label():
    groups, weight = np.array([0, 0, 1, 1, 0, 1]), np.arange(1, 7)
    marginals = cross_val_marginals(
        PIPELINE, WORDS, TAGS, cv=GroupKFold(2), groups=groups, sample_weight=weight
    )
    for index, words in enumerate(WORDS):
        others = np.flatnonzero(groups != groups[index])
        model = clone(PIPELINE).fit(
            [WORDS[i] for i in others],
            [TAGS[i] for i in others],
            chainsoftmaxmargintagger__sample_weight=weight[others],
        )
        expected = np.zeros((len(words), 3))
        expected[:, ["ABC".index(tag) for tag in model.classes_]] = model.predict_proba([words])[0]
        assert_allclose(marginals[index], expected)
    assert not marginals[0][:, 0].any()


def test_a_tagger_without_probabilities_needs_calibration():
    svm = clone(PIPELINE).set_params(chainsoftmaxmargintagger__beta=np.inf)
    with pytest.raises(TypeError, match="CalibratedTagger"):
        cross_val_marginals(svm, WORDS, TAGS)
    calibrated = CalibratedTagger(svm, cv=2)
    marginals = cross_val_marginals(calibrated, WORDS * 2, TAGS * 2, cv=2, sample_weight=[2] * 12)
    assert_allclose(np.vstack(marginals).sum(axis=1), 1)


def test_needs_a_partition():
    with pytest.raises(ValueError, match="exactly once"):
        cross_val_marginals(PIPELINE, WORDS, TAGS, cv=ShuffleSplit(2, random_state=0))
