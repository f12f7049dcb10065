from itertools import product

import numpy as np
import pytest

from sksoftmargin import metrics
from sksoftmargin.metrics import paired_bootstrap_test

TRUE = [["B-a", "I-a", "O"], ["B-b", "B-a"], ["O"], ["B-b", "B-a"]]
A = [["B-a", "I-a", "B-b"], ["B-b", "B-a"], ["B-a"], ["B-b", "B-a"]]
B = [["B-a", "I-a", "O"], ["O", "B-a"], ["O"], ["O", "B-a"]]


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [1, 2, 0.5, 3]])
@pytest.mark.parametrize(
    "metric",
    [
        "span_f1",
        "span_precision",
        "span_recall",
        "span_fbeta",
        "token_accuracy",
        "sequence_accuracy",
    ],
)
def test_agrees_with_all_possible_resamples(metric, weights):
    options = {"beta": 2} if metric == "span_fbeta" else {}

    def score(predicted, draw):
        times = np.bincount(draw, minlength=4) * weights
        return getattr(metrics, f"{metric}_score")(TRUE, predicted, sample_weight=times, **options)

    exact = np.array([score(A, draw) - score(B, draw) for draw in product(range(4), repeat=4)])
    observed = score(A, range(4)) - score(B, range(4))
    result = paired_bootstrap_test(
        iter(TRUE),
        A,
        B,
        metric=metric,
        sample_weight=weights,
        confidence_level=0.8,
        n_resamples=50_000,
        random_state=0,
        **options,
    )
    assert (result.score_a, result.difference) == pytest.approx((score(A, range(4)), observed))
    extreme = np.abs(exact - observed) > abs(observed) - 1e-9
    assert result.pvalue == pytest.approx(extreme.mean(), abs=0.01)
    for end, level in zip(result.confidence_interval, (0.1, 0.9)):
        low, high = np.quantile(exact, [level - 0.01, level + 0.01])
        assert low - 1e-9 <= end <= high + 1e-9


def test_equally_good_systems_are_told_apart_at_the_nominal_rate():
    rng = np.random.RandomState(0)
    true = [[1, 1]] * 80
    pvalues = [
        paired_bootstrap_test(
            true,
            *rng.binomial(1, 0.7, (2, 80, 2)).tolist(),
            metric="token_accuracy",
            n_resamples=299,
            random_state=rng,
        ).pvalue
        for _ in range(300)
    ]
    assert 0.05 < np.mean(np.less(pvalues, 0.1)) < 0.15


def test_identical_systems():
    result = paired_bootstrap_test(TRUE, A, A)
    assert (result.pvalue, result.confidence_interval) == (1, (0, 0))


def test_copies_within_a_group_add_no_evidence():
    alone = paired_bootstrap_test(TRUE, A, B, random_state=0)
    grouped = paired_bootstrap_test(TRUE * 8, A * 8, B * 8, groups=[*"wxyz"] * 8, random_state=0)
    assert grouped == alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1"}, "metric must be"),
        ({"beta": 2}, "beta must be given with"),
        ({"n_resamples": 10**9}, "n_resamples"),
        ({"confidence_level": 95}, "confidence_level"),
        ({"groups": [0]}, "groups must have"),
        ({"groups": [0] * 4}, "at least two"),
        ({"y_pred_b": B[:2]}, "y_pred_b has 2"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        paired_bootstrap_test(TRUE, A, **{"y_pred_b": B} | options)


def test_spacys_dicts_and_groups_of_any_kind():
    spans = [[(0, 4, "LOC")]] * 4
    y_true, groups = [{"entities": own} for own in spans], ["a", None, "a", 3]
    assert paired_bootstrap_test(y_true, spans, [[]] * 4, groups=groups).difference == 1
