"""python-crfsuite, set up to minimise the same objective as ours and to log its way there.

    python examples/benchmarks/crfsuite.py [sentences]

Run as a script, it times ``compat.CRF`` beside sklearn-crfsuite at the settings of its tutorials.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pycrfsuite
import workloads

from sksoftmargin import compat

# c1, c2 and max_iterations
TUTORIALS = [(0.1, 0.1, 100), (1.0, 0.001, 50), (0.5, 0.0, 100)]


class Run(pycrfsuite.Trainer):
    """One training run. ``seconds`` count from the first sequence read, as ours do."""

    def __init__(self, X, y, algorithm="lbfgs", **parameters):
        super().__init__(algorithm=algorithm, verbose=True)
        self.seconds, self.objectives = [], []
        self._started = time.perf_counter()
        for tokens, labels in zip(X, y):
            self.append(tokens, labels)
        every_weight = {"feature.possible_states": True, "feature.possible_transitions": True}
        self.set_params(every_weight | parameters)
        with tempfile.TemporaryDirectory() as folder:
            self.train(str(Path(folder, "model")))
            self._model = Path(folder, "model").read_bytes()

    def message(self, message):
        if self.logparser.feed(message) == "iteration":
            self.seconds.append(time.perf_counter() - self._started)
            self.objectives.append(self.logparser.last_iteration["loss"])

    def seconds_to(self, objective):
        """Return when the objective first fell to a value."""
        reached = np.flatnonzero(np.array(self.objectives) <= objective)
        if not len(reached):
            raise RuntimeError(f"CRFsuite stopped at {self.objectives[-1]}, above {objective}.")
        return self.seconds[reached[0]]

    def tagger(self):
        tagger = pycrfsuite.Tagger()
        tagger.open_inmemory(self._model)
        return tagger


def pixel_features(word):
    """Name the pixels that are on, and the markers of ``workloads.with_markers``."""
    tokens = [["intercept", *map(str, np.flatnonzero(pixels))] for pixels in word]
    tokens[0].append("start")
    tokens[-1].append("end")
    return tokens


def compare_tutorials(n_sentences=None):
    """Give CRFsuite its default features, and count the CPU time of one thread."""
    import sklearn_crfsuite

    X, y = (part[:n_sentences] for part in workloads.ner())
    compat.CRF(c1=1, max_iterations=8).fit(X[:2000], y[:2000])  # Load the kernels.
    for c1, c2, max_iterations in TUTORIALS:
        seconds, objectives = [], []
        for library in compat, sklearn_crfsuite:
            crf = library.CRF(
                c1=c1, c2=c2, max_iterations=max_iterations, all_possible_transitions=True
            )
            started = time.process_time()
            objectives.append(crf.fit(X, y).training_log_.last_iteration["loss"])
            seconds.append(time.process_time() - started)
        print(
            f"c1={c1:<4g} c2={c2:<6g} {max_iterations:>3} iterations: "
            f"{seconds[0]:.2f} s to F={objectives[0]:.1f}, "
            f"CRFsuite {seconds[1]:.2f} s to F={objectives[1]:.1f}, "
            f"ratio {seconds[1] / seconds[0]:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    compare_tutorials(*map(int, sys.argv[1:]))
