"""The cache of compiled code, as other processes meet it."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import sksoftmargin

PACKAGE = Path(sksoftmargin.__file__).parent
pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

USE_EVERYTHING = """
import numpy as np
from sksoftmargin import ChainSoftmaxMarginTagger, SoftmaxMarginClassifier
X, y = [[{"w": "a"}, {"w": "b"}]], [["B-a", "O"]]
for solver in "auto", "dual", "online":
    for beta in np.inf, 1:
        tagger = ChainSoftmaxMarginTagger(beta=beta, solver=solver, tol=0.1).fit(X, y)
tagger.predict_proba(X), tagger.predict_nbest(X, 2), tagger.predict_spans(X)
SoftmaxMarginClassifier().fit(np.eye(3), [0, 1, 2]).predict(np.eye(3))
"""
COUNT_COMPILATIONS = """
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    exec({!r}, {{}})
print(len(recorder.buffer))
"""


def run(code, root, **environment):
    """Return the words that a new process prints, with the package taken from ``root``."""
    environment = os.environ | {"PYTHONPATH": str(root)} | environment
    process = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=root,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def test_a_second_process_compiles_nothing():
    exec(USE_EVERYTHING, {})
    assert run(COUNT_COMPILATIONS.format(USE_EVERYTHING), PACKAGE.parent) == ["0"]


def test_the_cache_notices_a_changed_callee_in_another_file(tmp_path):
    package = tmp_path / "sksoftmargin"
    package.mkdir()
    for name in "_jit.py", "_typing.py":
        shutil.copy(PACKAGE / name, package)
    (package / "__init__.py").touch()
    (package / "caller.py").write_text(
        "from sksoftmargin._compile.jit import kernel\n"
        "from sksoftmargin.callee import inner\n"
        "@kernel\n"
        "def outer(): return inner()\n"
    )
    ask = "from sksoftmargin.caller import outer; print(outer(), len(outer.stats.cache_hits))"
    for value, n_hits in ("1", "0"), ("1", "1"), ("2", "0"):
        (package / "callee.py").write_text(
            "from sksoftmargin._compile.jit import routine\n"
            f"@routine\ndef inner(): return {value}\n"
        )
        assert run(ask, tmp_path) == [value, n_hits]


def test_a_read_only_install_without_a_home_predicts(tmp_path):
    package = shutil.copytree(
        PACKAGE, tmp_path / "sksoftmargin", ignore=shutil.ignore_patterns("__pycache__")
    )
    # Permissions would not stop root, but nobody can make a folder where there is a file.
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    model = sksoftmargin.SoftmaxMarginClassifier().fit([[-1], [1]], ["left", "right"])
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    ask = "import pickle; print(*pickle.load(open('model', 'rb')).predict([[3], [-3]]))"
    assert run(ask, tmp_path, **homes) == ["right", "left"]
    assert not list(tmp_path.rglob("*.nbi"))
