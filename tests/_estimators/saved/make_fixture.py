"""Write ``format_N.pickle``: small models in the present format, with their answers.

Run it once, after raising ``FORMAT_VERSION``. The older files stay as they are, since every later
release must open them.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    MultiInstanceSoftmaxMarginClassifier,
    SoftmaxMarginClassifier,
)
from sksoftmargin._estimators.model import FORMAT_VERSION
from sksoftmargin.costs import PrecisionRecall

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


def main():
    models = {
        "pruned classifier": SoftmaxMarginClassifier(C=10, l1_ratio=0.5, decoder="min_cost"),
        "tagger": ChainSoftmaxMarginTagger(beta=2, cost=PrecisionRecall(1, 3), constraints="bio"),
        "online tagger": ChainSoftmaxMarginTagger(loss="mira"),
        "bags": MultiInstanceSoftmaxMarginClassifier(n_hidden_states=2),
    }
    saved = {}
    for name, model in models.items():
        X, y = DATA[name]
        model.set_params(random_state=0).fit(X, y)
        if name.startswith("pruned"):
            model.prune()
        methods = "predict", "decision_function", "predict_proba"
        answers = {
            method: getattr(model, method)(X) for method in methods if hasattr(model, method)
        }
        saved[name] = model, answers
    with Path(__file__).with_name(f"format_{FORMAT_VERSION}.pickle").open("xb") as file:
        pickle.dump(saved, file, protocol=4)


if __name__ == "__main__":
    main()
