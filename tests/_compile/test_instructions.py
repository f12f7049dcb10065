"""The kernels in the vectors of each kind of processor, whichever this one is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

# LLVM turns any vector into instructions that this processor has.
RUN_AS_IF = """
import sys
from unittest import mock
import pytest
with mock.patch("numba.config.CPU_FEATURES", sys.argv[1]):
    from sksoftmargin._compile import instructions
assert (instructions.LANES, instructions.BAND) == (int(sys.argv[2]), int(sys.argv[3]))
sys.exit(pytest.main(sys.argv[4:]))
"""
TESTS = "_compile/test_tables.py", "_inference/test_linear.py", "_chain/test_chain.py"


@pytest.mark.slow
@pytest.mark.parametrize(
    "processor", [("+avx,+avx512f", "16", "16"), ("+avx", "4", "16"), ("+neon", "4", "10")]
)
def test_each_width_of_vectors(tmp_path, processor):
    tests = Path(__file__).parents[1]
    process = subprocess.run(
        [sys.executable, "-c", RUN_AS_IF, *processor, *(str(tests / name) for name in TESTS)],
        cwd=tests.parent,
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
