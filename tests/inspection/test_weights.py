import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksoftmargin import (
    CalibratedTagger,
    MultiLabelSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
)
from sksoftmargin.inspection import top_features, top_transitions


def test_features_are_the_sorted_weights_by_name(fit_pipeline):
    pipeline = fit_pipeline()
    names = pipeline[0].get_feature_names_out()
    for label, row in zip(pipeline.classes_, pipeline[-1].coef_):
        weights = {name: weight for name, weight in zip(names, row) if weight}
        assert dict(top_features(pipeline, None)[label]) == weights
        ordered = sorted(weights.values())
        assert [weight for _, weight in top_features(pipeline, 3)[label]] == ordered[:-4:-1]
        assert [weight for _, weight in top_features(pipeline, 3, lowest=True)[label]] == ordered[
            :3
        ]


def test_pruning_and_calibration_change_nothing(fit_pipeline, sentences):
    pipeline = fit_pipeline(l1_ratio=0.9)
    before = top_features(pipeline, None)
    assert pipeline[-1].prune().coef_.shape[1] < pipeline[-1].n_features_in_
    assert top_features(pipeline, None) == before
    assert top_features(CalibratedTagger(pipeline, cv="prefit").fit(*sentences), None) == before


def test_two_classes_take_their_names_from_the_pipeline():
    steps = FunctionTransformer(list), CountVectorizer(), TfidfTransformer()
    pipeline = make_pipeline(*steps, SoftmaxMarginClassifier())
    pipeline.fit(["good film", "good book", "bad film", "bad book"], ["+", "+", "-", "-"])
    row = pipeline[-1].coef_[0]
    assert top_features(pipeline, 1) == {"+": [("good", -row.min())], "-": [("bad", row.max())]}


def test_names_from_a_frame_from_the_caller_or_by_position():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = SoftmaxMarginClassifier().fit(X, y)
    column = model.coef_[2].argmax()
    assert top_features(model)[2][0][0] == X.columns[column]
    assert top_features(model, feature_names=list("abcd"))[2][0][0] == "abcd"[column]
    assert top_features(model.fit(X.to_numpy(), y))[2][0][0] == f"x{column}"
    with pytest.raises(ValueError, match="4 input features"):
        top_features(model, feature_names=["a"])


@pytest.mark.parametrize("n_labels", [1, 2])
def test_each_of_several_labels_has_its_own_row(n_labels):
    model = MultiLabelSoftmaxMarginClassifier().fit(np.eye(3), np.eye(3)[:, :n_labels])
    assert top_features(model, 1) == {k: [(f"x{k}", model.coef_[k, k])] for k in range(n_labels)}
    with pytest.raises(TypeError, match="interaction_"):
        top_transitions(model)


def test_transitions_name_hidden_states_and_leave_out_the_forbidden(fit_pipeline):
    pipeline = fit_pipeline(n_hidden_states=2)
    states = [(label, h) for label in ("B-L", "I-L", "O") for h in (0, 1)]
    expected = [
        (states[i], states[j], weight)
        for (i, j), weight in np.ndenumerate(pipeline[-1].transition_)
        if (states[i][0], states[j][0]) != ("O", "I-L")
    ]
    assert top_transitions(pipeline, None) == sorted(expected, key=lambda entry: -entry[2])
    assert top_transitions(pipeline, 1, lowest=True) == [min(expected, key=lambda entry: entry[2])]
    assert list(top_features(pipeline)) == states


def test_refusals(fit_pipeline):
    with pytest.raises(NotFittedError):
        top_features(make_pipeline(SoftmaxMarginClassifier()))
    with pytest.raises(TypeError, match="not LogisticRegression"):
        top_features(LogisticRegression())
    with pytest.raises(TypeError, match="no transitions"):
        top_transitions(SoftmaxMarginClassifier().fit([[0], [1]], [0, 1]))
    with pytest.raises(ValueError, match="n must be"):
        top_features(fit_pipeline(), -1)
