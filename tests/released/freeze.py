"""Save the fixtures of a release: ``python -m tests.released.freeze <format>``.

It refuses a folder that exists: what a release saved is never made again.
"""

import json
import pickle
import sys
from pathlib import Path

from sksoftmargin import export, runtime
from tests.released import portable
from tests.released.cases import CASES, answers, as_lists, signatures, train


def write_json(path, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def freeze_portable(name, model, folder):
    """Export a model if it can be, and return what the estimator says of its training data."""
    path, X = folder / f"{name.replace(' ', '_')}.model", CASES[name][1]
    try:
        export.save(model, path, dtype="float64" if "chain" in name else "float32")
    except TypeError:
        return {}
    X = X.to_numpy() if hasattr(X, "to_numpy") else X
    is_text = isinstance(runtime.load(path, functions=portable.FUNCTIONS), runtime.TextTagger)
    predictions, probabilities = portable.ask(model, CASES[name][1], is_text)
    entry = {
        "X": json.loads(json.dumps(X, default=lambda array: array.tolist())),
        "predictions": as_lists(predictions),
        "probabilities": as_lists(probabilities),
    }
    return {path.stem: entry}


def main(version):
    folder, exported = Path(__file__).with_name(f"format_{version}"), {}
    folder.mkdir()
    for name in CASES:
        model, path = train(name), folder / name.replace(" ", "_")
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=4))
        exported |= freeze_portable(name, model, folder)
        write_json(path.with_suffix(".json"), answers(name, model))
    write_json(folder / "expected.json", exported)
    write_json(folder / "signatures.json", signatures())


if __name__ == "__main__":
    main(int(sys.argv[1]))
