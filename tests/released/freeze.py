"""Save the fixtures of a release: ``python -m tests.released.freeze <format>``.

It refuses a folder that exists: what a release saved is never made again.
"""

import json
import pickle
import sys
from pathlib import Path

from tests.released.cases import CASES, answers, signatures, train


def write_json(path, entries):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(version):
    folder = Path(__file__).with_name(f"format_{version}")
    folder.mkdir()
    for name in CASES:
        model, path = train(name), folder / name.replace(" ", "_")
        path.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=4))
        write_json(path.with_suffix(".json"), answers(name, model))
    write_json(folder / "signatures.json", signatures())


if __name__ == "__main__":
    main(int(sys.argv[1]))
