"""Measure a shipped model beside python-crfsuite: start-up, latency and size.

    python examples/benchmarks/shipping.py [text] [stream]

Each time is the least of several runs, made in turn with the peer's. "text" takes under two
minutes. "stream" takes as long and needs no data. It tags 12 labels from 27 numbers, one row a
call. Its peer is ``predict`` on the last 50 rows, which is what one would do without a stream.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pycrfsuite
import usaddress
import workloads
from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger, TableTagger, export, prune_pipeline, runtime
from sksoftmargin.features import TokenFeatures, Windows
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


def text(folder):
    path = usaddress.MODEL_PATH
    compare(folder, "usaddress", usaddress.tokens2features, export.read_crfsuite(path), path)
    train_and_compare(folder, "flat dicts", workloads.template)
    train_and_compare(folder, "nested dicts", nested_template)
    ship_citations(folder / "citations")


def compare_stream(name, shipped, rows, recent, **options):
    live = shipped.stream(**options)
    ours, theirs = seconds_in_turn(
        lambda: list(map(live.push, rows)), lambda: [shipped.predict(recent) for _ in range(20)]
    ) / (len(rows), 20)
    report(f"{name}: {1 / ours:,.0f} rows a second", 1e6 * ours, 1e6 * theirs, "us")


def stream(folder, n_rows=1_000_000):
    rng = np.random.default_rng(0)
    y = (np.arange(100) % 12).repeat(10)
    X = rng.normal(rng.normal(size=(12, 27))[y], 2)
    table = pd.DataFrame(X).add_prefix("x")
    chain = ChainSoftmaxMarginTagger(C=0.1, tol=0.1, random_state=0)
    windows = make_pipeline(Windows([5, 15]), chain)

    export.save(chain.fit([X], [y]), folder / "arrays")
    shipped, rows = runtime.load(folder / "arrays"), list(X[:, np.newaxis])
    for lag in 0, 5, 50:
        compare_stream(f"arrays, lag {lag}", shipped, rows, [X[:50]], lag=lag)
    compare_stream("with probabilities, lag 5", shipped, rows, [X[:50]], lag=5, return_proba=True)
    for name, tagger in ("scaled dicts", chain), ("with two windows", windows):
        export.save(TableTagger(tagger, group=None, scale=True).fit(table, y), folder / "table")
        rows, recent = table.to_dict("records"), table[:50].to_dict("list")
        compare_stream(f"{name}, lag 5", runtime.load(folder / "table"), rows, recent, lag=5)

    if sys.platform == "linux":
        code = f"""
import numpy as np
from sksoftmargin import runtime
live, rng = runtime.load({str(folder / "arrays")!r}).stream(5), np.random.default_rng(0)
for count in 1000, {n_rows} - 1000:
    for _ in range(count):
        live.push(rng.normal(size=(1, 27)))
    {PRINT_PEAK}
"""
        early, late = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
        report(
            f"peak memory after {n_rows:,} rows; peer: after 1,000", late / 1e3, early / 1e3, "MB"
        )


PARTS = {"text": text, "stream": stream}
if __name__ == "__main__":
    print(f"{'':<58}{'ours':>9}{'peer':>9}{'ratio':>11}")
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](Path(temporary))
