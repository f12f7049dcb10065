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
CACHES = "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"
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


@pytest.mark.slow
def test_a_second_process_compiles_nothing():
    exec(USE_EVERYTHING, {})
    assert run(COUNT_COMPILATIONS.format(USE_EVERYTHING), PACKAGE.parent) == ["0"]


ASK = "from sksoftmargin.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def small_package(root, value):
    """Write a package whose one kernel calls a routine in another file."""
    package = root / "sksoftmargin"
    (package / "_compile").mkdir(parents=True, exist_ok=True)
    for name in "__init__.py", "jit.py", "cache.py", "inlining.py":
        shutil.copy(PACKAGE / "_compile" / name, package / "_compile")
    (package / "__init__.py").touch()
    imports = "from sksoftmargin._compile.jit import kernel, routine\n"
    (package / "callee.py").write_text(f"{imports}@routine\ndef inner(): return {value}\n")
    (package / "caller.py").write_text(
        f"{imports}from sksoftmargin.callee import inner\n@kernel\ndef outer(): return inner()\n"
    )


@pytest.mark.slow
@pytest.mark.parametrize("is_zipped", [False, True])
def test_the_cache_notices_a_changed_callee_in_another_file(tmp_path, is_zipped):
    source, caches = tmp_path / "source", dict.fromkeys(CACHES, str(tmp_path / "cache"))
    for value, n_hits in ("1", "0"), ("1", "1"), ("2", "0"):
        if n_hits == "0":
            small_package(source, value)
            path = shutil.make_archive(source, "zip", source) if is_zipped else str(source)
        assert run(ASK, tmp_path, PYTHONPATH=path, **caches) == [value, n_hits]


def test_a_damaged_cache_is_mended(tmp_path):
    small_package(tmp_path, 7)
    caches = dict.fromkeys(CACHES, str(tmp_path / "cache"))
    assert run(ASK, tmp_path, **caches) == ["7", "0"]
    (path,) = tmp_path.rglob("*.nbc")
    sound = path.read_bytes()
    for damaged in b"", sound[:-100], sound[:500] + bytes([sound[500] ^ 1]) + sound[501:]:
        path.write_bytes(damaged)
        assert run(ASK, tmp_path, **caches) == ["7", "0"]
    assert run(ASK, tmp_path, **caches) == ["7", "1"]


def test_a_full_disk_only_leaves_the_kernel_uncached(tmp_path):
    pytest.importorskip("resource")
    small_package(tmp_path, 7)
    fill_up = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)); "
    caches = dict.fromkeys(CACHES, str(tmp_path / "cache"))
    assert run(fill_up + ASK, tmp_path, **caches) == ["7", "0"]
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.slow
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
    homes = dict.fromkeys(CACHES, str(tmp_path / "home"))
    ask = "import pickle; print(*pickle.load(open('model', 'rb')).predict([[3], [-3]]))"
    assert run(ask, tmp_path, **homes) == ["right", "left"]
    assert not list(tmp_path.rglob("*.nbc"))
