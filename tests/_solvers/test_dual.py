"""The dual variables, and the weights that are moved along with them."""

import os
import threading

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
from sksoftmargin._estimators.objective import fitted_problem
from sksoftmargin._solvers.dual import state as dual_state
from sksoftmargin._solvers.dual.blocks import improve_blocks
from sksoftmargin._solvers.dual.lasso import LassoAscent
from sksoftmargin._solvers.dual.state import DualState
from sksoftmargin.datasets import make_digit_dates
from tests._estimators.enumeration import KINDS, make_data


def common_and_rare_words():
    words = (3000 ** np.random.default_rng(0).random((100, 20, 30))).astype(int)
    return words.astype(str).tolist(), (words[:, :, 0] % 5).tolist()


def state_of(model, X, y, **parameters):
    problem, _ = fitted_problem(model.partial_fit(X, y).set_params(**parameters), X, y, None)
    return problem, DualState(problem, np.random.default_rng(0), 1e-3)


@pytest.mark.parametrize("kind", ["classifier", "tagger"])
@pytest.mark.parametrize("beta", [2, np.inf])
def test_passes_raise_the_dual_and_never_beyond_the_primal(kind, beta):
    problem, state = state_of(KINDS[kind](beta=beta, C=0.1, fit_intercept=False), *make_data(kind))
    table, bounds = state.descent(), [0.0]
    for _ in range(60):
        state.sweep(table, 10.0)
        bounds.append(problem.penalty.dual_value(state.value(), table))
    assert_allclose(table, state.descent(), atol=1e-10)
    assert np.diff(bounds).min() > -1e-12
    assert 0.99 * problem(0.1 * table) < bounds[-1] <= problem(0.1 * table) + 1e-12


def test_an_l1_fit_is_about_as_sparse_as_its_optimum():
    """The mean of the passes would keep a trace of every weight that was ever in use."""
    X, y = common_and_rare_words()
    model = ChainSoftmaxMarginTagger(C=3, l1_ratio=0.5, solver="dual", random_state=0)
    loose, tight = (
        np.count_nonzero(model.set_params(tol=tol).fit(X, y).coef_) for tol in (1e-3, 1e-6)
    )
    assert loose <= 1.15 * tight


@pytest.mark.parametrize("beta", [1, np.inf])
def test_polishing_proves_the_lasso_sooner_and_truly(beta, monkeypatch):
    X, y = (
        common_and_rare_words() if beta == 1 else make_digit_dates(150, noise=0.3, random_state=0)
    )
    model = ChainSoftmaxMarginTagger(beta=beta, l1_ratio=1, solver="dual", random_state=0)
    polished = clone(model).fit(X, y)
    monkeypatch.setattr(LassoAscent, "_polish", lambda *_: None)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=round(1.3 * polished.n_iter_)).fit(X, y)
    assert polished.objective_ - polished.dual_gap_ <= model.objective_
    assert_allclose(polished.objective_, model.objective_, rtol=1e-3)


def test_a_sharp_lasso_goes_on_to_count_the_entropy():
    """The lasso's bound lags, which must not hide that only the entropy is missing."""
    model = ChainSoftmaxMarginTagger(beta=100, C=0.3, l1_ratio=1, solver="dual", random_state=0)
    model.set_params(max_iter=3000).fit(*common_and_rare_words())
    assert model.dual_gap_ <= 1e-4 * model.objective_


@pytest.mark.parametrize("beta", [1, np.inf])
def test_threads_lose_no_write_to_the_weights(beta):
    """Every step moves all the weights, so that without the lock some would be overwritten."""
    rng = np.random.default_rng(0)
    X, y = sp.csr_array(rng.standard_normal((20_000, 100))), rng.integers(16, size=20_000)
    problem, state = state_of(SoftmaxMarginClassifier(beta=beta), X, y, n_jobs=4)
    assert len(problem.threads) == 4
    table = state.descent()
    for _ in range(4):
        state.sweep(table, 1e3)
    assert_allclose(table, state.descent(), atol=1e-7)


@pytest.mark.parametrize("beta", [1, np.inf])
def test_threads_share_a_lock_and_wait_for_it_before_they_write(beta, monkeypatch):
    """A race may never show on a busy machine, so here the test itself holds the lock."""
    rng = np.random.default_rng(0)
    X, y = sp.csr_array(rng.standard_normal((3000, 100))), rng.integers(16, size=3000)
    _, state = state_of(SoftmaxMarginClassifier(beta=beta), X, y, n_jobs=2)
    table, calls = state.descent(), []
    monkeypatch.setattr(dual_state, "improve_blocks", lambda *arguments: calls.append(arguments))
    state.sweep(table, 1e3)
    first, second = (call[-1] for call in calls)
    assert first.lock is second.lock and first.direction is not second.direction

    first.lock[0] = 1
    thread = threading.Thread(target=improve_blocks, args=calls[0], daemon=True)
    thread.start()
    while thread.is_alive() and not first.direction.node.any():  # It is set just before the write.
        thread.join(0.01)
    thread.join(0.2)
    has_written, first.lock[0] = table.any(), 0
    thread.join()
    assert not has_written and table.any()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_threads_that_share_one_core_hand_the_lock_on():
    rng = np.random.default_rng(0)
    X, y = sp.csr_array(rng.standard_normal((20_000, 100))), rng.integers(16, size=20_000)
    _, state = state_of(SoftmaxMarginClassifier(), X, y, n_jobs=8)
    table, cores = state.descent(), os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        state.sweep(table, 1e3)
    finally:
        os.sched_setaffinity(0, cores)
    assert_allclose(table, state.descent(), atol=1e-7)
