"""Check that the frozen portable files predict as they did. It needs numpy alone.

The files are never made again. expected.json has what the estimators gave when they were saved.
"""

import json
from pathlib import Path

from numpy.testing import assert_allclose

from sksoftmargin import runtime

FUNCTIONS = {"upper": str.isupper}


def ask(model, X, is_text):
    """Return the predictions, and the probabilities if there are any."""
    predicted = list(model.predict(X))
    if not is_text:
        return predicted, model.predict_proba(X) if hasattr(model, "predict_proba") else None
    probabilities = [[entity.probability for entity in each] for each in predicted]
    return [[list(entity[:3]) for entity in each] for each in predicted], probabilities


def check(path, expected):
    predictor = runtime.load(path, functions=FUNCTIONS)
    is_text = isinstance(predictor, runtime.TextTagger)
    predicted, probabilities = ask(predictor, expected["X"], is_text)
    assert predicted == expected["predictions"], path
    if expected["probabilities"] is not None:
        for found, known in zip(probabilities, expected["probabilities"], strict=True):
            known = [float("nan") if each is None else each for each in known]
            assert_allclose(found, known, atol=1e-5, err_msg=str(path))


def main():
    count = 0
    for answers in sorted(Path(__file__).parent.glob("*/expected.json")):
        for name, expected in json.loads(answers.read_text(encoding="utf-8")).items():
            check(answers.with_name(f"{name}.model"), expected)
            count += 1
    assert count
    print(count, "portable files predict as they did.")


if __name__ == "__main__":
    main()
