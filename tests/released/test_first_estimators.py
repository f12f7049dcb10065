"""Four more estimators in format 1, saved in one file with their answers."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

ROWS = pd.DataFrame({"size": [1.0, 2.0, 4.0, 5.0], "idle": 0.0, "age": [0.0, 3.0, 1.0, 2.0]})
WORDS = [
    [{"word": "São", "vector": [1.0, 0.0]}, {"word": "Paulo"}, {"word": "grows"}],
    [{"word": "in", "vector": [0.0, 2.0]}, {"word": "Lima"}],
]
TAGS = [["B-LOC", "I-LOC", "O"], ["O", "B-LOC"]]
BAGS = [np.array([[0.0], [5.0]]), np.array([[1.0]]), np.array([[6.0], [0.0], [1.0]])]

DATA = {
    "pruned classifier": (ROWS, ["low", "low", "high", "high"]),
    "tagger": (WORDS, TAGS),
    "online tagger": (WORDS, TAGS),
    "bags": (BAGS, [1, 0, 1]),
}


def test_they_open_answer_and_learn():
    path = Path(__file__).with_name("first_estimators.pickle")
    for name, (model, answers) in pickle.loads(path.read_bytes()).items():
        X, y = DATA[name]
        assert model.predict(X).tolist() == answers.pop("predict").tolist()
        for method, expected in answers.items():
            assert_allclose(np.vstack(list(getattr(model, method)(X))), np.vstack(list(expected)))
        assert np.isfinite(model.partial_fit(X, y).objective_)
