"""Check that the frozen portable files predict as they did. It needs numpy alone.

The files are never made again. expected.json has what the estimators gave when they were saved.
"""

import json
from pathlib import Path

from numpy.testing import assert_allclose

from sksoftmargin import runtime

FOLDER = Path(__file__).with_name("portable_1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))


def main():
    for name, expected in EXPECTED.items():
        predictor, X = runtime.load(FOLDER / f"{name}.model"), expected["X"]
        predicted = list(predictor.predict(X))
        if isinstance(predictor, runtime.TextTagger):
            probabilities = [[entity.probability for entity in each] for each in predicted]
            predicted = [[list(entity[:3]) for entity in each] for each in predicted]
        else:
            probabilities = predictor.predict_proba(X)
        assert predicted == expected["predictions"], name
        for found, known in zip(probabilities, expected["probabilities"], strict=True):
            assert_allclose(found, known, atol=1e-5, err_msg=name)
    print(len(EXPECTED), "portable files predict as they did.")


if __name__ == "__main__":
    main()
