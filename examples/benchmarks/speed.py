"""Time sksoftmargin beside python-crfsuite and scikit-learn, to the same objective.

    python examples/benchmarks/speed.py [--plot FILE] [benchmark ...]

Our fits stop on a proven gap of 1e-4. CRFsuite is timed to the iteration at which it comes within
1e-4 of our objective, which it could not know by itself. All of it takes about half an hour.
"""

import argparse
import functools
import time
import tracemalloc
import warnings

import crfsuite
import numpy as np
import workloads
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from sksoftmargin import (
    ChainSoftmaxMarginTagger,
    SoftmaxMarginClassifier,
    Vocabulary,
)
from sksoftmargin.datasets import read_conll
from sksoftmargin.features import TokenFeatures

TOL = 1e-4
ner = functools.cache(workloads.ner)


def crf(**parameters):
    defaults = {"cost": 0, "fit_intercept": False, "tol": TOL, "random_state": 0}
    return ChainSoftmaxMarginTagger(**defaults | parameters)


def seconds(function, *arguments, repeat=3):
    """Return the shortest of a few calls, so that none counts the loading of kernels."""
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def seconds_in_turn(*functions, repeat=9):
    """Time short calls in turn, so that a busy spell of the machine slows them all alike."""
    rounds = [[seconds(function, repeat=1) for function in functions] for _ in range(repeat)]
    return np.min(rounds, axis=0)


def peak_megabytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(work, ours, theirs, peer):
    print(f"{work:<44} {ours:9.4g} s  {peer} {theirs:.4g} s  ratio {theirs / ours:.2f}", flush=True)


def race(name, X, y, peer_X, **parameters):
    """Train a CRF with one thread and with two, and CRFsuite."""
    models = [crf(n_jobs=n_jobs, **parameters) for n_jobs in (1, 2)]
    ours = seconds_in_turn(*(functools.partial(model.fit, X, y) for model in models), repeat=3)
    peer = crfsuite.Run(peer_X, y, c2=0.5)
    theirs = peer.seconds_to(models[0].objective_ * (1 + TOL))
    for model, own in zip(models, ours):
        report(f"{name}, n_jobs={model.n_jobs}, F={model.objective_:.2f}", own, theirs, "CRFsuite")
    return models[0], ours[0], peer


def benchmark_ner(plot=None):
    X, y = ner()
    model, crf_seconds, peer = race("ner from dicts", X, y, X)
    print(f"ner, memory beyond the input: {peak_megabytes(clone(model).fit, X, y):.0f} MB")
    for beta in np.inf, 1e6:
        svm = crf(beta=beta, C=0.1, cost=1, tol=1e-3)
        report(f"ner, beta={beta:g}, C=0.1", seconds(svm.fit, X, y, repeat=2), crf_seconds, "CRF")
    time_from_words(peer.seconds_to(model.objective_ * (1 + TOL)))
    time_tagging(model, peer.tagger())
    if plot:
        plot_convergence(X, y, peer, plot)


def time_from_words(peer_seconds):
    """Train with the templates of the dicts, against building those and training CRFsuite."""
    words, y = workloads.ner_words()
    _, tags = read_conll(workloads.path_of("conll2003/eng.train"), label=1)
    templates = ["word[0]", *(f"{end}{n}[0]" for end in ("prefix", "suffix") for n in range(1, 5))]
    templates += [f"{name}[{i}]" for name in ("lower", "shape", "pos") for i in range(-2, 3)]
    features = TokenFeatures(templates=templates, columns=["pos"], n_jobs=2)
    model = make_pipeline(features, crf(n_jobs=2, fit_intercept=True))
    ours = seconds(model.fit, [list(zip(*pair)) for pair in zip(words, tags)], y)
    building = seconds(lambda: list(map(workloads.template, words, tags)), repeat=1)
    report("ner from words, n_jobs=2", ours, building + peer_seconds, "dicts and CRFsuite")


def time_tagging(model, tagger):
    X, _ = ner("testb")
    batch, one_by_one, theirs = seconds_in_turn(
        lambda: model.predict(X),
        lambda: [model.predict([sentence]) for sentence in X],
        lambda: [tagger.tag(sentence) for sentence in X],
    )
    report("tagging from dicts", batch, theirs, "CRFsuite")
    report("tagging one sentence", one_by_one / len(X), theirs / len(X), "CRFsuite")
    pipeline = make_pipeline(TokenFeatures(), crf(tol=1e-2)).fit(*workloads.ner_words())
    words, _ = workloads.ner_words("testb")
    times = seconds_in_turn(
        lambda: pipeline.predict(words),
        lambda: [tagger.tag(workloads.template(each)) for each in words],
    )
    report("words to tags", *times, "CRFsuite")


def plot_convergence(X, y, peer, path):
    import matplotlib.pyplot as plt

    tight = crf(tol=1e-9).fit(X, y)
    optimum = tight.objective_ - tight.dual_gap_
    _, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for n_jobs in 1, 2:
        models = [crf(tol=10.0**-digits, n_jobs=n_jobs) for digits in range(1, 6)]
        times = [seconds(model.fit, X, y) for model in models]
        distances = [model.objective_ / optimum - 1 for model in models]
        axes.loglog(times, distances, "o-", label=f"sksoftmargin, n_jobs={n_jobs}")
    axes.loglog(peer.seconds, np.array(peer.objectives) / optimum - 1, label="python-crfsuite")
    axes.set(xlabel="seconds, from feature dicts", ylabel="relative distance from the optimum")
    axes.set_title("A CRF on CoNLL-2003")
    axes.legend()
    plt.savefig(path, dpi=110)


def benchmark_margin():
    words, y = (part[:2500] for part in workloads.ner_words())
    model = make_pipeline(TokenFeatures(), ChainSoftmaxMarginTagger(random_state=0))
    svm = make_pipeline(TokenFeatures(), clone(model[-1]).set_params(beta=np.inf, C=0.1))
    times = seconds_in_turn(lambda: svm.fit(words, y), lambda: model.fit(words, y), repeat=3)
    report("2,500 sentences of words, beta=inf, C=0.1", *times, "the default fit")


def benchmark_threads():
    X, y = ner()
    X = Vocabulary().extend(X)[1]
    one, two = seconds_in_turn(lambda: crf().fit(X, y), lambda: crf(n_jobs=2).fit(X, y))
    report("ner, encoded, n_jobs=2", two, one, "n_jobs=1")
    words, transformers = workloads.ner_words()[0], [TokenFeatures(n_jobs=n) for n in (2, 1)]
    for method in "fit_transform", "transform":
        calls = (functools.partial(getattr(each, method), words) for each in transformers)
        report(f"TokenFeatures.{method}, n_jobs=2", *seconds_in_turn(*calls), "n_jobs=1")


def benchmark_online():
    X, y = ner()
    encoded = Vocabulary().extend(X)[1]
    for loss, algorithm in ("perceptron", "ap"), ("mira", "pa"):
        one, six = (seconds(crf(loss=loss, cost=1, max_iter=n).fit, encoded, y) for n in (1, 6))
        peer = crfsuite.Run(X, y, algorithm, max_iterations=6)
        theirs = (peer.seconds[5] - peer.seconds[0]) / 5
        report(f"ner, a pass of {loss}", (six - one) / 5, theirs, "CRFsuite")


def benchmark_pos():
    X, y = workloads.pos()
    race("pos from dicts", X, y, X)


def benchmark_ocr():
    X, y = workloads.ocr(range(1, 10))
    race("ocr", *workloads.with_markers(X, y), list(map(crfsuite.pixel_features, X)))


def benchmark_hapt():
    X, y = workloads.hapt()
    dicts = [[dict(zip(map(str, range(27)), row)) for row in each.tolist()] for each in X]
    peer = crfsuite.Run(dicts, y, c2=0.5, max_iterations=400, **{"feature.minfreq": -1e9})
    for n_jobs in 1, 2:
        model = crf(tol=1e-3, n_jobs=n_jobs)
        ours = seconds(model.fit, X, y, repeat=2)
        work = f"hapt, n_jobs={n_jobs}, F={model.objective_:.1f}"
        report(work, ours, peer.seconds[-1], "CRFsuite's 400 iterations")
    print(f"hapt, CRFsuite's objective by then: {peer.objectives[-1]:.1f}")
    print(f"hapt, the default fit: {seconds(ChainSoftmaxMarginTagger().fit, X, y, repeat=1):.1f} s")


def benchmark_czech():
    X, y = workloads.czech()
    peer = crfsuite.Run(X, y, c2=0.5, max_iterations=50)
    for n_jobs in 1, 2:
        model = crf(tol=1e-3, n_jobs=n_jobs)
        ours = seconds(model.fit, X, y, repeat=2)
        work = f"czech, n_jobs={n_jobs}, F={model.objective_:.1f}"
        report(work, ours, peer.seconds[-1], "CRFsuite's 50 iterations")
    print(f"czech, CRFsuite's objective by then: {peer.objectives[-1]:.1f}")


def benchmark_czech_memory():
    X, y = workloads.czech()
    # By this many steps the solver holds all that it ever will.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for copies in 1, 30:
            peak = peak_megabytes(crf(max_iter=8, n_jobs=2).fit, X * copies, y * copies)
            print(f"czech times {copies}, memory: {peak:.0f} MB", flush=True)


def benchmark_classifier():
    for name, (X, y) in ("letter", workloads.letter()), ("news", workloads.news()):
        model = SoftmaxMarginClassifier(cost=0, fit_intercept=False, tol=TOL, random_state=0)
        peer = LogisticRegression(fit_intercept=False, tol=1e-5, max_iter=10_000)
        peers = [peer, clone(peer).set_params(solver="newton-cg")]
        race_classifiers(f"{name}, beta=1", model, peers, X, y)
        peer = LinearSVC(multi_class="crammer_singer", fit_intercept=False, random_state=0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            race_classifiers(
                f"{name}, beta=inf", model.set_params(beta=np.inf, cost=1), [peer], X, y
            )


def race_classifiers(name, model, peers, X, y):
    rivals = [model, clone(model).set_params(n_jobs=2), *peers]
    times = seconds_in_turn(*(functools.partial(each.fit, X, y) for each in rivals), repeat=3)
    for n_jobs in 1, 2:
        report(
            f"{name}, n_jobs={n_jobs}", times[n_jobs - 1], min(times[2:]), type(peers[0]).__name__
        )


def benchmark_scaling():
    X, y = ner()
    X = Vocabulary().extend(X)[1]
    figures = []
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for copies in 1, 10:
            data = X[np.tile(np.arange(len(X)), copies)], list(y) * copies
            two, five = (seconds(crf(max_iter=n).fit, *data, repeat=2) for n in (2, 5))
            figures.append([(five - two) / 3, peak_megabytes(crf(max_iter=2).fit, *data)])
    times, memory = np.divide(figures[1], figures[0])
    print(f"ten times the tokens: {times:.1f} times a pass, {memory:.1f} times the memory")


if __name__ == "__main__":
    benchmarks = {
        name.removeprefix("benchmark_"): function
        for name, function in list(globals().items())
        if name.startswith("benchmark_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(benchmarks)}; by default all")
    parser.add_argument("--plot", help="where to save the convergence plot of ner")
    options = parser.parse_args()
    benchmarks["ner"] = functools.partial(benchmark_ner, options.plot)
    for name in options.names or benchmarks:
        benchmarks[name]()
