"""Writing portable files, and refusing those that are damaged."""

import contextlib
import io
import json
import random
import struct
import subprocess
import sys
import time
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    GraphSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
    export,
    runtime,
)
from sksoftmargin.runtime._file import pack, unpack
from tests.released import portable

FOLDER = Path(portable.__file__).with_name("portable_1")
FILES = {path.stem: path.read_bytes() for path in FOLDER.glob("*.model")}
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
ODD_VALUES = [None, True, -1, 0, 1.5, 2**40, 10**400, "", "(", "x[0]", [], [[]], [2**31] * 2, {}]


def split(file):
    n_header = struct.unpack_from("<Q", file, 16)[0]
    data = zlib.decompress(file[32:])
    return json.loads(data[:n_header]), data[n_header:]


def join(header, body, version=1):
    head = json.dumps(header).encode()
    sizes = struct.pack("<IQQ", version, len(head), len(body))
    return b"sksoftmargin" + sizes + zlib.compress(head + body, 1)


def test_the_bytes_are_as_the_manual_says():
    arrays = {"a": np.float32([[0, 2], [-np.inf, 0]]), "b": ["é", "", "xy"], "c": np.array([7])}
    file = pack({"key": "value"}, arrays)
    header, body = split(file)
    assert file[:16] == b"sksoftmargin\2\0\0\0"
    assert header["arrays"][0] == {"name": "a", "type": "float32", "shape": [2, 2]}
    assert body == struct.pack("<B2f3IQ4sI", 0b01100000, 2, -np.inf, 1, 0, 2, 4, "éxy".encode(), 7)
    assert repr(unpack(io.BytesIO(file), 1e6)[1]) == repr(arrays)


def damage_bytes(data, rng):
    data, at = bytearray(data), rng.randrange(len(data))
    size = rng.choice([1, 1, 1, 4, len(data)])
    data[at : at + size] = rng.choice([rng.randbytes(min(size, 4)), b"\xff" * min(size, 4), b""])
    return bytes(data)


def damage_header(node, rng):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if node[key] and isinstance(node[key], dict | list) and rng.random() < 0.8:
        damage_header(node[key], rng)
    elif rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(ODD_VALUES)


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused_or_predicts_within_bounds(tmp_path, name):
    path, rng, X = tmp_path / "model", random.Random(0), EXPECTED[name]["X"]
    deadline, n_refused = time.process_time() + 60, 0
    tracemalloc.start()
    for trial in range(450):
        header, body = split(FILES[name])
        if trial % 3 == 1:
            damage_header(header, rng)
        elif trial % 3 == 2:
            body = damage_bytes(body, rng)
        # Only the first kind of damage is one that the checksum can see.
        path.write_bytes(join(header, body) if trial % 3 else damage_bytes(FILES[name], rng))
        try:
            loaded = runtime.load(path, max_bytes=10**7)
        except ValueError as error:
            assert str(error).startswith("Cannot load")
            n_refused += 1
            continue
        assert trial % 3 or path.read_bytes() == FILES[name]
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):  # X may no longer fit.
            assert len(loaded.predict(X)) == len(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert n_refused > 250
    assert peak < 5e7
    assert time.process_time() < deadline


def test_each_refusal_gives_its_reason(tmp_path):
    path, file = tmp_path / "model", FILES["dicts"]
    header, body = split(file)
    huge = header | {"arrays": [{"name": "weights", "type": "float32", "shape": [10**5] * 2}]}
    bomb = file[:32] + zlib.compress(bytes(10**7))
    for content, message in [
        (b"", "not a file from"),
        (b"\x80\x04pickle", "not a file from"),
        (file[:20], "damaged"),
        (file[:-1], "cut short"),
        (file + b"\0", "after its end"),
        (bomb, "longer than it says"),
        (join(header, body, version=3), "format 3.*Upgrade"),
        (join(huge, body), r"80,000,\d+,\d+ bytes or more, and max_bytes is 1,073,741,824"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            runtime.load(path)


def test_what_cannot_be_saved_is_named_and_leaves_the_file_as_it_was(tmp_path):
    path, X, y = tmp_path / "model", np.eye(2), [0, 1]
    path.write_text("before")
    broken, tiny = SoftmaxMarginClassifier().fit(X, y), SoftmaxMarginClassifier().fit(X, y)
    broken.coef_, tiny.coef_ = broken.coef_ * np.nan, tiny.coef_ * 1e-60
    for model, error, message in [
        (ChainSoftmaxMarginTagger(), NotFittedError, "not fitted"),
        (GraphSoftmaxMarginTagger(), TypeError, "not a GraphSoftmaxMarginTagger"),
        (make_pipeline(MinMaxScaler(), tiny), TypeError, "the step MinMaxScaler"),
        (broken, ValueError, "NaN"),
        (tiny, ValueError, "dtype='float64'"),
    ]:
        with pytest.raises(error, match=message):
            export.save(model, path, dtype="float32")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["before"]


def test_a_file_holds_only_the_weights_and_names_in_use(tmp_path):
    model = ChainSoftmaxMarginTagger().fit([[["used", "idle"], ["other"]]], [[0, 1]])
    model.coef_ = np.array([[0, 0, 0.5], [0, 0.25, 0]])  # idle, other, used
    export.save(model, tmp_path / "model")
    _, body = split((tmp_path / "model").read_bytes())
    assert (body.count(b"used"), body.count(b"idle")) == (1, 0)
    assert b"\x60" + struct.pack("<2f", 0.25, 0.5) in body


def test_the_frozen_files_predict_as_they_did_with_numpy_alone():
    """In a process that cannot import anything else, as where only numpy is installed."""
    absent = ["joblib", "llvmlite", "narwhals", "numba", "pandas", "scipy", "sklearn"]
    code = f"import sys, runpy; sys.modules.update(dict.fromkeys({absent}))\n"
    code += f"runpy.run_path({portable.__file__!r}, run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert int(printed.split()[0]) == len(list(FOLDER.parent.glob("*/*.model")))
