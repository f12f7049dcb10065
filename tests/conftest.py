import gc
import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets; tests that ask for it skip without it."""
    if not os.environ.get("SKSOFTMARGIN_DATA"):
        pytest.skip("SKSOFTMARGIN_DATA is not set")
    return Path(os.environ["SKSOFTMARGIN_DATA"])


@pytest.fixture
def interruptible():
    """Let a single Ctrl-C through.

    A job that a shell starts in the background ignores it. And Python discards one that arrives
    in a callback of the garbage collector, such as Hypothesis's after a long collection.
    """
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()
    yield
    gc.enable()
    signal.signal(signal.SIGINT, before)
