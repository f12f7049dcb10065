import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from sksoftmargin.structures import check_structure

pytest.importorskip("matplotlib")
EXAMPLE = runpy.run_path(
    str(Path(__file__).parents[1] / "examples" / "structures" / "plot_dependency_trees.py")
)
TREES = EXAMPLE["Trees"]()


def all_trees(x):
    for heads in itertools.product(range(len(x)), repeat=len(x) - 1):
        ancestors = np.arange(len(x))
        for _ in x:
            ancestors = np.array([0, *heads])[ancestors]
        if not ancestors.any():
            yield TREES.encode(x, heads)


@pytest.mark.parametrize("n_words", [1, 2, 5])
@pytest.mark.parametrize("spread", [0, 1, 1e4])
def test_the_trees_match_enumeration(n_words, spread):
    x, rng = range(n_words + 1), np.random.default_rng(0)
    trees = np.array(list(all_trees(x)))
    draws = rng.normal(size=(50, len(x) ** 2))
    for scores in spread * np.vstack([draws, draws.round()]):  # Rounding makes ties.
        totals, (log_z, marginals) = trees @ scores, TREES.marginals(x, scores)
        assert_allclose(log_z, logsumexp(totals), atol=1e-9)
        assert_allclose(marginals, softmax(totals) @ trees, atol=1e-9)
        (found,) = totals[(trees == TREES.argmax(x, scores)).all(axis=1)]
        assert_allclose(found, totals.max(), atol=1e-9)


def test_the_trees_pass_the_check():
    assert check_structure(TREES, *zip(*EXAMPLE["make_sentences"](10, 0))) is None
