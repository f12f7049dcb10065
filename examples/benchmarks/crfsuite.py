"""python-crfsuite, set up to minimise the same objective as ours and to log its way there."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pycrfsuite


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
