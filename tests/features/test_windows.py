import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sksoftmargin.features import Windows


def one_by_one(x, sizes, center):
    blocks = [x]
    for size in sizes:
        before = size // 2 if center else size - 1
        windows = [x[max(t - before, 0) : t - before + size] for t in range(len(x))]
        for describe in (lambda w: w.mean(axis=0)), (lambda w: w.std(axis=0)):
            blocks.append(np.reshape(list(map(describe, windows)), x.shape))
        blocks.append(np.reshape([w[-1] - w[0] for w in windows], x.shape))
    return np.hstack(blocks)


@pytest.mark.parametrize("center", [False, True])
def test_each_sequence_has_its_own_windows(center):
    rng, sizes = np.random.default_rng(0), [1, 2, 5, 8, 10**9]
    X = [rng.normal(size=(length, 2)) for length in (23, 1, 0, 2, 8, 16)]
    found = Windows(sizes, center=center).fit_transform(iter(X))
    assert found.lengths.tolist() == list(map(len, X))
    for x, own in zip(X, found):
        assert_allclose(own, one_by_one(x, sizes, center), atol=1e-12)


def test_an_offset_or_an_outlier_costs_no_precision():
    x = 1e9 + np.random.default_rng(0).normal(size=(200, 1))
    x[3], x[100:120] = 1e18, 1e9
    found, expected = Windows(7).fit_transform([x])[0], one_by_one(x, [7], False)
    assert_allclose(found[10:], expected[10:], rtol=1e-12, atol=1e-6)
    assert not found[106:120, 2].any()


def test_frames_keep_their_names_and_agree_with_pandas():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 2)), columns=["a", "b"])
    windows = pickle.loads(pickle.dumps(Windows([4], center=True).fit([frame])))
    found = pd.DataFrame(windows.transform([frame])[0], columns=windows.get_feature_names_out())
    assert_allclose(found.b_mean4, frame.b.rolling(4, min_periods=1, center=True).mean())
    with pytest.raises(ValueError, match="same names"):
        windows.transform([frame[["b", "a"]]])


@pytest.mark.parametrize(
    ("sizes", "X", "message"),
    [
        ([], [[[1.0]]], "sizes is empty"),
        ([2, 0], [[[1.0]]], "A size must be an integer"),
        (2, [[[1.0]], [[1.0], [np.nan]]], "sequence 1, token 1"),
    ],
)
def test_bad_input(sizes, X, message):
    with pytest.raises(ValueError, match=message):
        Windows(sizes).fit_transform(X)
