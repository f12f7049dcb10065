"""Seed numpy's global generator, which an estimator with ``random_state=None`` draws from.

A plugin, so that it also reaches doctests, and fixtures that outlive one test.
"""

import numpy as np
import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup():
    np.random.seed(0)  # noqa: NPY002


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call():
    np.random.seed(0)  # noqa: NPY002
