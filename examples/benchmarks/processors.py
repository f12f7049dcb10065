"""Time the dual solver compiled for this processor, for AVX2 and for SSE 4.2.

    python examples/benchmarks/processors.py [ner] [pos] [czech]

It takes an x86 processor with at least AVX2, and about three minutes, much of it to compile.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workloads
from llvmlite import binding

from sksoftmargin import ChainSoftmaxMarginTagger, Vocabulary

TARGETS = {
    "native": {},
    "AVX2": {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx,+bmi2"},
    "SSE 4.2": {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+sse4.2"},
}


def fit_seconds(X, y):
    """Return the processor time of a CRF on one thread, the better of two."""
    crf = ChainSoftmaxMarginTagger(cost=0, solver="dual", n_jobs=1, random_state=0)
    crf.fit(X[:3], y[:3])
    seconds = []
    for _ in range(2):
        start = time.process_time()
        crf.fit(X, y)
        seconds.append(time.process_time() - start)
    return min(seconds)


def main(names):
    has_avx512 = binding.get_host_cpu_features().get("avx512f")
    print(f"{binding.get_host_cpu_name()}, {'with' if has_avx512 else 'without'} AVX-512")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            X, y = getattr(workloads, name)()
            path = Path(folder, f"{name}.pickle")
            path.write_bytes(pickle.dumps((Vocabulary().extend(X)[1], y)))
            seconds = {}
            # numba chooses its processor once, so each target takes a process.
            for target, settings in TARGETS.items():
                command = [sys.executable, __file__, "--time", path]
                seconds[target] = float(subprocess.check_output(command, env=os.environ | settings))
            ratios = (f"{k} {v:.2f} s ({v / seconds['native']:.2f})" for k, v in seconds.items())
            print(f"{name:<6}", *ratios, sep="   ", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--time"]:
        print(fit_seconds(*pickle.loads(Path(sys.argv[2]).read_bytes())))
    else:
        main(sys.argv[1:] or ["ner", "pos"])
