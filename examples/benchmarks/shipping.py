"""Measure a shipped model beside python-crfsuite: start-up, latency and size.

    python examples/benchmarks/shipping.py

It takes under two minutes. Each time is the least of several runs, made in turn with the peer's.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pycrfsuite
import usaddress
import workloads
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, export, prune_pipeline, runtime
from sksoftmargin.features import TokenFeatures
from sksoftmargin.metrics import span_f1_score

# A child inherits its parent's peak in getrusage, so it reads its own from Linux's /proc.
PRINT_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def read_fields(name):
    """Return the words of each string in an XML file, and the element that holds each word."""
    strings = [
        [(word, field.tag) for field in string for word in (field.text or "").split()]
        for string in ElementTree.parse(workloads.path_of(name)).getroot()
    ]
    columns = [list(map(list, zip(*string))) for string in strings if string]
    return [words for words, _ in columns], [fields for _, fields in columns]


def nested_template(words):
    """Return dicts that hold their neighbours' dicts, as parsers of addresses write them."""
    own = [
        {
            "lower": word.lower(),
            "shape": token["shape[0]"],
            "length": len(word),
            "last": word[-1],
            "digits": word.isdigit(),
        }
        for word, token in zip(words, workloads.template(words))
    ]
    around = [{"edge": True}, *own, {"edge": True}]
    return [token | {"previous": around[i], "next": around[i + 2]} for i, token in enumerate(own)]


def seconds_in_turn(*functions, repeat=7, clock=time.process_time):
    times = np.empty((repeat, len(functions)))
    for run, index in np.ndindex(times.shape):
        started = clock()
        functions[index]()
        times[run, index] = clock() - started
    return times.min(axis=0)


def report(what, ours, theirs, unit):
    print(f"{what:<58}{ours:>9,.1f}{theirs:>9,.1f} {unit:<3}{ours / theirs:>7.2f}")


def train_and_compare(folder, name, template):
    """Train both at c1 = c2 = 0.1."""
    words, y = read_fields("addresses/labeled.xml")
    X = list(map(template, words))
    trainer = pycrfsuite.Trainer(params={"c1": 0.1, "c2": 0.1}, verbose=False)
    for tokens, labels in zip(X, y):
        trainer.append(tokens, labels)
    trainer.train(str(folder / "peer"))
    model = ChainSoftmaxMarginTagger(C=1 / 0.3, l1_ratio=1 / 3, cost=0, fit_intercept=False)
    compare(folder, name, template, model.set_params(random_state=0).fit(X, y), folder / "peer")


def compare(folder, name, template, model, peer_path):
    """Tag the test addresses with a model and with CRFsuite's."""
    export.save(model, folder / "ours")
    shipped, peer = runtime.load(folder / "ours"), pycrfsuite.Tagger()
    peer.open(str(peer_path))
    test = list(map(template, read_fields("addresses/us50_test_tagged.xml")[0]))
    alone, in_bulk, theirs = (1e6 / len(test)) * seconds_in_turn(
        lambda: [shipped.predict([tokens]) for tokens in test],
        lambda: model.predict(test),
        lambda: list(map(peer.tag, test)),
    )
    peer.close()
    report(f"{name}: one address, runtime", alone, theirs, "us")
    report(f"{name}: each address in bulk, estimator", in_bulk, theirs, "us")
    sizes = [Path(path).stat().st_size / 1e3 for path in (folder / "ours", peer_path)]
    report(f"{name}: the file", *sizes, "kB")


def ship_citations(path):
    X, y = read_fields("citations/core.xml")
    seen = set(map(tuple, X))
    test = [pair for pair in zip(*read_fields("citations/gold.xml")) if tuple(pair[0]) not in seen]
    X_test, y_test = zip(*test)
    tagger = ChainSoftmaxMarginTagger(l1_ratio=0.5, C=3, random_state=0)
    export.save(prune_pipeline(make_pipeline(TokenFeatures(), tagger).fit(X, y)), path)
    f1 = span_f1_score(y_test, runtime.load(path).predict(X_test), scheme="runs")
    print(f"the citation model: {path.stat().st_size / 1e6:.2f} MB, field F1 {100 * f1:.1f}")

    def run(code):
        return subprocess.check_output([sys.executable, "-c", code])

    tag = f"from sksoftmargin import runtime; runtime.load({str(path)!r}).predict({X_test[:1]!r})"
    times = seconds_in_turn(lambda: run(tag), lambda: run("import numpy"), clock=time.perf_counter)
    report("a new process, to its first citation; peer: import numpy", *1e3 * times, "ms")
    if sys.platform == "linux":
        peaks = [int(run(f"{code}; {PRINT_PEAK}")) / 1e3 for code in (tag, "import numpy")]
        report("its peak memory", *peaks, "MB")


if __name__ == "__main__":
    print(f"{'':<58}{'ours':>9}{'peer':>9}{'ratio':>11}")
    with tempfile.TemporaryDirectory() as temporary:
        folder, path = Path(temporary), usaddress.MODEL_PATH
        compare(folder, "usaddress", usaddress.tokens2features, export.read_crfsuite(path), path)
        train_and_compare(folder, "flat dicts", workloads.template)
        train_and_compare(folder, "nested dicts", nested_template)
        ship_citations(folder / "citations")
