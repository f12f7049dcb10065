"""CRFsuite's files, against python-crfsuite."""

import itertools
import pickle
import struct
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pycrfsuite
import pytest
import usaddress
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.export import read_crfsuite, write_crfsuite
from sksoftmargin.export._cqdb import lookup3
from sksoftmargin.export._crfsuite_format import CrfsuiteModel, pack_weights
from sksoftmargin.features import TokenFeatures

LABELLINGS = ["O", "S-é", "B-é E-é", "B-é I-é E-é O", "O O S-é", "S-é O B-é E-é", "O B-é E-é O"]


def make_data(seed, markers=(), n=40):
    """Noisy tokens with names of many lengths, in well-formed BIOES sequences."""
    rng = np.random.default_rng(seed)
    y = [labels.split() for labels in rng.choice(LABELLINGS, n).tolist()]
    X = []
    for labels in y:
        X.append([])
        for t, label in enumerate(labels):
            is_on = {"bias": True, "BOS": t == 0, "EOS": t == len(labels) - 1}
            token = {
                "hint": label if rng.random() < 0.6 else str(rng.choice(list("OBIES"))),
                "near": {"word": "ü" * rng.integers(20), "size": rng.normal()},
            }
            X[-1].append(token | {name: is_on[name] for name in markers})
    return X, y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.crfsuite"


@pytest.fixture
def model():
    return ChainSoftmaxMarginTagger(fit_intercept=False).fit(*make_data(0))


def assert_same(model, path, X, X_peer=None, marginals=True):
    peer = pycrfsuite.Tagger()
    peer.open(str(path))
    for x, x_peer, labels in zip(X, X_peer or X, model.predict(X)):
        assert peer.tag(x_peer) == list(map(str, labels))
        if marginals:
            found = [[peer.marginal(str(k), t) for k in model.classes_] for t in range(len(x))]
            np.testing.assert_allclose(found, model.predict_proba([x])[0], atol=1e-6)


def test_the_hash_has_its_published_value():
    assert lookup3([b"Four score and seven years ago"]) == [0x17770551]


def test_the_model_of_usaddress_tags_as_it_does_there():
    texts = [
        "123 Main St. Suite 100 Chicago, IL 60601",
        "PO Box 7, Nome AK",
        "corner of 5th Ave & W 42nd Street, New York",
        "Ödön Hall, 1½ Rue Élan #4",
        "60601",
    ]
    tagger = read_crfsuite(usaddress.MODEL_PATH)
    X = [usaddress.tokens2features(usaddress.tokenize(text)) for text in texts]
    assert list(tagger.predict(X)) == [[label for _, label in usaddress.parse(t)] for t in texts]
    assert_same(pickle.loads(pickle.dumps(tagger)), usaddress.MODEL_PATH, X)


def test_real_addresses_are_tagged_alike_after_a_round_trip(data_dir, path):
    addresses = ElementTree.parse(data_dir / "addresses" / "us50_test_tagged.xml").getroot()
    X = [usaddress.tokens2features([part.text for part in address]) for address in addresses]
    tagger = read_crfsuite(usaddress.MODEL_PATH)
    write_crfsuite(tagger, path)
    assert_same(tagger, usaddress.MODEL_PATH, X, marginals=False)
    assert_same(tagger, path, X[:100])
    assert path.stat().st_size <= Path(usaddress.MODEL_PATH).stat().st_size


@pytest.mark.parametrize(
    "algorithm, settings", [("lbfgs", {}), ("lbfgs", {"c1": 1.0}), ("ap", {}), ("arow", {})]
)
def test_what_crfsuite_trains_is_read(algorithm, settings, path):
    trainer = pycrfsuite.Trainer(algorithm, settings, verbose=False)
    for x, labels in zip(*make_data(0)):
        trainer.append([token | {b"\xff\n": 0.5, "": 1} for token in x], labels)
    trainer.train(str(path))
    X = [[token | {b"\xff\n": 2.0, "": 1} for token in x] for x in make_data(1)[0]]
    assert_same(read_crfsuite(path), path, X)


def test_a_model_of_one_label_and_no_attributes_is_read(path):
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([{"a": 1}, {"b": 1}], ["O", "O"])
    trainer.train(str(path))
    assert_same(read_crfsuite(path), path, [[{"a": 1}, {}]])


def test_a_model_that_was_read_can_be_trained_further(model, path):
    write_crfsuite(model, path)
    X, y = make_data(1)
    for go_on in "fit", "partial_fit":
        tagger = read_crfsuite(path).set_params(warm_start=True)
        assert getattr(tagger, go_on)(X, y).score(X, y) > 0.7


@pytest.mark.parametrize("constraints", [None, "bioes"])
@pytest.mark.parametrize(
    "markers", [m for n in (1, 2, 3) for m in itertools.combinations(["bias", "BOS", "EOS"], n)]
)
def test_any_marker_carries_intercepts_ends_and_constraints(markers, constraints, path):
    model = ChainSoftmaxMarginTagger(beta=2.5, constraints=constraints).fit(*make_data(0, markers))
    roles = {"bias": "bias", "BOS": "first", "EOS": "last"}
    write_crfsuite(model, path, **{roles[name]: name for name in markers})
    X = [x[start:] for x in make_data(1)[0] for start in range(len(x))]
    for i, x in enumerate(X):
        flags = [{"bias": 1, "BOS": t == 0, "EOS": t == len(x) - 1} for t in range(len(x))]
        X[i] = [token | {name: on[name] for name in markers} for token, on in zip(x, flags)]
    assert_same(model, path, X)
    again = read_crfsuite(path)
    assert list(again.predict(X)) == list(model.predict(X))
    np.testing.assert_allclose(*(np.vstack(m.predict_proba(X)) for m in (again, model)), atol=1e-6)


@pytest.mark.parametrize("role, name", [("bias", "bias"), ("first", "BOS"), ("last", "EOS")])
def test_a_marker_may_be_new(role, name, path):
    model = ChainSoftmaxMarginTagger(constraints="bioes").fit(*make_data(0))
    with pytest.raises(ValueError, match=r"first=\.\.\..*fit_intercept=False"):
        write_crfsuite(model, path)
    write_crfsuite(model, path, **{role: name})
    assert_same(model, path, make_data(1, [name])[0])


@pytest.mark.parametrize("name, other", [("BOS", "bias"), ("EOS", "bias"), ("bias", "BOS")])
def test_a_feature_that_is_nearly_a_marker_is_not_taken_for_one(name, other, path):
    X, y = make_data(0, [name, other])
    for x in [x for x in X if len(x) > 2][:2]:
        x[1][name] = not x[1][name]
    model = ChainSoftmaxMarginTagger().fit(X, y)
    write_crfsuite(model, path)  # The other is an exact marker.
    assert_same(model, path, X)
    model.fit([[token | {other: None} for token in x] for x in X], y)
    with pytest.raises(ValueError, match=f"a feature must carry them.*='{name}'"):
        write_crfsuite(model, path)


@pytest.mark.parametrize(
    "parameters",
    [
        {"beta": 0.01},
        {"beta": 30, "cost": {"O": {"S-é": 0.1}}},
        {"beta": np.inf},
        {"loss": "perceptron"},
        {"l1_ratio": 0.9},
        {"constraints": {p for labels in LABELLINGS for p in itertools.pairwise(labels.split())}},
    ],
)
def test_any_beta_and_cost_carry_over(parameters, path):
    model = ChainSoftmaxMarginTagger(fit_intercept=False, **parameters)
    X, y = make_data(0)
    write_crfsuite(model.fit(X, y).prune(), path)
    assert_same(model, path, make_data(1)[0], marginals=hasattr(model, "predict_proba"))


def test_weights_that_overflow_crfsuites_marginals_warn_and_still_tag(path):
    model = ChainSoftmaxMarginTagger(beta=1e4, constraints="bioes").fit(*make_data(0, ["bias"]))
    with pytest.warns(UserWarning, match="marginals overflow"):
        write_crfsuite(model, path, bias="bias")
    assert_same(model, path, make_data(1, ["bias"])[0], marginals=False)


def test_columns_and_integer_labels_get_names(path):
    X = np.random.default_rng(0).normal(size=(20, 4, 6)) * [0, 1, 1, 0, 1, 1]
    model = ChainSoftmaxMarginTagger(fit_intercept=False).fit(X, 10 * (X[..., 1] > 0) + 5).prune()
    write_crfsuite(model, path)
    assert_same(model, path, X, [[dict(zip("012345", row)) for row in x] for x in X])


@pytest.mark.parametrize(
    "edit, message",
    [
        (lambda m: m.set_params(n_hidden_states=2).fit(*make_data(0)), "n_hidden_states=1"),
        (lambda m: setattr(m, "transition_coef_", np.ones((1, 5, 5))), "transition_coef_"),
        (lambda m: m.set_params(decoder="min_cost"), "decoder='map'"),
        (lambda m: m.coef_.fill(np.nan), "weight of nan"),
        (lambda m: m.fit([[["a\0b"], ["c"]]], [["A", "B"]]), "feature 'a.x00b'.*NUL"),
        (lambda m: m.fit([[["a"], ["c"]]], [["A", "\ud800"]]), "label.*surrogate"),
        (lambda m: m.fit([[["a" * 100_001], ["c"]]], [["A", "B"]]), "more than 100,000 bytes"),
        (lambda m: m.fit([[{"v": [1.0]}, {"v": "0"}]], [["A", "B"]]), "called 'v:0'"),
    ],
)
def test_what_crfsuite_cannot_hold_is_refused_and_the_old_file_stays(model, path, edit, message):
    path.write_text("old")
    edit(model)
    with pytest.raises(ValueError, match=message):
        write_crfsuite(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_wrong_arguments_are_refused(model, path):
    with pytest.raises(TypeError, match="not a Pipeline"):
        write_crfsuite(make_pipeline(TokenFeatures(), model), path)
    with pytest.raises(NotFittedError):
        write_crfsuite(ChainSoftmaxMarginTagger(), path)
    with pytest.raises(TypeError, match="bias must be the name"):
        write_crfsuite(model, path, bias=True)
    with pytest.raises(ValueError, match="different features"):
        write_crfsuite(model, path, first="edge", last="edge")


def with_number(content, offset, number):
    return content[:offset] + struct.pack("<I", number) + content[offset + 4 :]


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda c: b"", "does not begin with 'lCRF'"),
        (lambda c: pickle.dumps(c), "does not begin with 'lCRF'"),
        (lambda c: c[:20], "cut short"),
        (lambda c: c[:-1], "cut short"),
        (lambda c: c + b"\0", "too long"),
        (lambda c: with_number(c, 12, 101), "version 101"),
        (lambda c: with_number(c, 20, 5001), "5,001 labels"),
        (lambda c: with_number(with_number(c, 20, 5000), 24, 2**32 - 1), "GB of memory"),
        (lambda c: with_number(c, 28, 2**32 - 1), "FEAT.*outside the file"),
        (lambda c: with_number(c, 64, 1), "does not match the weights"),
        (lambda c: with_number(c, 68, 5), "label that does not exist"),
        (lambda c: with_number(c, 68, 1), "occurs twice"),
        (lambda c: with_number(c, 76, 0x7FF80000), "NaN"),
        (lambda c: c.replace(b"near:size", b"near:sizf"), "do not match their hash tables"),
    ],
)
def test_damage_is_named(model, path, damage, message):
    write_crfsuite(model, path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"model.crfsuite as a CRFsuite model: .*{message}"):
        read_crfsuite(path)


FUZZ = """
import io, random, resource, struct, sys, warnings
import numpy as np
from sksoftmargin.export._crfsuite_format import read_weights

warnings.simplefilter("error")
content = open(sys.argv[1], "rb").read()
sound = read_weights(io.BytesIO(content))
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
rng, refused = random.Random(0), 0
filled = [at for at in range(len(content) - 4) if content[at]]
for _ in range(int(sys.argv[2])):
    mutant, n_edits = bytearray(content), rng.choice([1, 1, 2, 5])
    for _ in range(n_edits):
        at = rng.choice([rng.choice(filled), rng.choice(filled), rng.randrange(0, 60, 4)])
        old, other = (struct.unpack_from("<I", content, i)[0] for i in (at, rng.choice(filled)))
        new = rng.choice([0, 2**31, -1, old + 1, old - 4, old ^ 1 << rng.randrange(32), other])
        struct.pack_into("<I", mutant, at, new % 2**32)
    if rng.random() < 0.1:
        del mutant[rng.randrange(8, len(mutant)) :]
        struct.pack_into("<I", mutant, 4, len(mutant))
    try:
        found = read_weights(io.BytesIO(mutant))
    except ValueError as error:
        trace = error.__traceback__
        while trace.tb_next:
            trace = trace.tb_next
        assert trace.tb_frame.f_code.co_name in ("require", "require_memory"), error
        refused += 1
    else:
        assert found[:2] == sound[:2] and np.isfinite(found.state).all()
        assert (found.state != sound.state).sum() <= 2 * n_edits
print(refused)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The caps on memory and time are Linux's.")
def test_mutated_files_are_refused_or_differ_only_in_weights(path):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(6, 3)) * (rng.random((6, 3)) < 0.7)
    names = [f"word:{'é' * 3 * i}" for i in range(6)]
    path.write_bytes(
        pack_weights(CrfsuiteModel(["O", "B", "I"], names, state, rng.normal(size=(3, 3))))
    )
    command = [sys.executable, "-c", FUZZ, str(path), "3000"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 2000
