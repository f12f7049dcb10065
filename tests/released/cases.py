"""Everything that a user can keep, with the data and the questions that its fixture answers."""

import inspect
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksoftmargin as sm
from sksoftmargin import (
    compat,
    costs,
    datasets,
    distributed,
    export,
    features,
    inspection,
    metrics,
    runtime,
    structures,
)

_rng = np.random.RandomState(0)
ROWS = _rng.standard_normal((24, 3)).round(2)
FRAME = pd.DataFrame(ROWS * [1, 0, 1], columns=["size", "idle", "age"])
CLASSES = np.array(["low", "mid", "high"])[np.digitize(ROWS[:, 0], [-0.3, 0.6])].tolist()
LABEL_SETS = (ROWS @ _rng.standard_normal((3, 4)) > 0.2).astype(int)
BAGS, BAG_CLASSES = np.split(ROWS, 8), [0, 1, 1, 0, 1, 0, 0, 1]
RECORDINGS, STATES = np.split(ROWS, 6), [CLASSES[i : i + 4] for i in range(0, 24, 4)]

WORDS = [text.split() for text in ["São Paulo grows", "in Lima", "Ana left New York", "we won"] * 2]
TAGS = [text.split() for text in ["B-LOC I-LOC O", "O B-LOC", "B-PER O B-LOC I-LOC", "O O"] * 2]
COLUMNS = [[(word, word[0].upper(), len(word) / 4) for word in words] for words in WORDS]
DICTS = [
    [{"word": w, "case": {"title": w.istitle()}, "vector": [len(w) / 4, 1.0]} for w in words]
    for words in WORDS
]

IMAGES = _rng.standard_normal((4, 3, 3)).round(2)
MASKS = [(image > 0).astype(int).ravel().tolist() for image in IMAGES]
GRIDS = [sm.grid_graph(image, tying="full", contrast=image) for image in IMAGES]
_FACTORS = {
    "ring": sm.Template([(0, 1), (1, 2), (2, 3), (3, 0)], [0.5, 1.0, -1.0, 2.0], "symmetric"),
    "triple": sm.Template([(0, 1, 2)], tying="potts"),
}
GRAPHS = [sm.FactorGraph(rows, _FACTORS) for rows in RECORDINGS]

TEXTS = ["São Paulo grows.", "We are in Lima", "Ana left New York, by sea.", "we won"] * 2
SPANS = [[(0, 9, "LOC")], [(10, 14, "LOC")], [(0, 3, "PER"), (9, 17, "LOC")], []] * 2
TABLE = FRAME.assign(recording=np.arange(24) // 4, device=["watch", "phone", "ring"] * 8)
WORD_TABLE = pd.DataFrame(
    [(n, word) for n, words in enumerate(WORDS) for word in words], columns=["sentence", "word"]
)
ERRORS = [np.abs(rows[:, 0] - rows[:, 1]).round(2).tolist() for rows in RECORDINGS]
BEST_TWO = [sorted(np.argsort(rows[:, 0])[-2:].tolist()) for rows in RECORDINGS]
# The costs of the cases whose names start with "priced".
PRICES = (np.unique(CLASSES) != np.array(CLASSES)[:, None]) * (1 + np.abs(ROWS))


class BestTwo(structures.Structure):
    def features(self, x):
        return x

    def encode(self, x, y):
        return np.isin(np.arange(len(x)), y)

    def decode(self, x, parts):
        return np.flatnonzero(parts).tolist()

    def argmax(self, x, scores):
        return self.encode(x, np.argsort(scores)[-2:])


def _seeded(estimator):
    return lambda **parameters: estimator(random_state=0, **parameters)


Classifier, Chain = _seeded(sm.SoftmaxMarginClassifier), _seeded(sm.ChainSoftmaxMarginTagger)
Graph = _seeded(sm.GraphSoftmaxMarginTagger)
MultiLabel = _seeded(sm.MultiLabelSoftmaxMarginClassifier)
Bags = _seeded(sm.MultiInstanceSoftmaxMarginClassifier)
Structured = _seeded(sm.StructuredSoftmaxMarginEstimator)


def _words_model(**parameters):
    return make_pipeline(features.TokenFeatures(window=1, max_affix=2), Chain(**parameters))


# The first word of a name says what is done to the estimator, if it is not just fitted.
CASES = {
    "classifier": (Classifier(cost=costs.Ordinal(["low", "mid", "high"])), ROWS, CLASSES),
    "pruned classifier": (Classifier(l1_ratio=0.8, cost=costs.Balanced()), FRAME, CLASSES),
    "streamed classifier": (Classifier(n_hidden_states=2), ROWS, CLASSES),
    "bags": (Bags(beta=3), BAGS, BAG_CLASSES),
    "chain": (Chain(cost=costs.PrecisionRecall(1, 3), constraints="bio"), DICTS, TAGS),
    "pruned chain": (Chain(l1_ratio=0.7, C=3, fit_intercept=False), DICTS, TAGS),
    "streamed chain": (Chain(), DICTS, TAGS),
    "hidden chain": (Chain(n_hidden_states=2, warm_start=True), RECORDINGS, STATES),
    "graph": (Graph(), GRAPHS, STATES),
    "streamed graph": (Graph(loss="mira"), GRAPHS, STATES),
    "graph cut": (Graph(beta=np.inf, inference="graph_cut"), GRIDS, MASKS),
    "streamed graph cut": (Graph(beta=np.inf, inference="graph_cut"), GRIDS, MASKS),
    "propagation": (Graph(inference="belief_propagation"), GRIDS, MASKS),
    "multi-label": (MultiLabel(warm_start=True), FRAME, LABEL_SETS.astype(bool)),
    "multi-label tree": (
        MultiLabel(beta=np.inf, graph="chow_liu", fit_intercept=False),
        ROWS,
        LABEL_SETS,
    ),
    "multi-label propagation": (MultiLabel(inference="belief_propagation"), ROWS, LABEL_SETS),
    "words": (_words_model(constraints="bio"), WORDS, TAGS),
    "pruned words": (_words_model(l1_ratio=0.7, C=3), WORDS, TAGS),
    "columns": (
        make_pipeline(
            features.TokenFeatures(
                window=1,
                columns=["initial", "length"],
                word_lists={"city": ["new york", "lima"]},
                functions={"upper": str.isupper},
                embeddings={"Lima": [1.0, 0.5], "in": [0.0, -1.0]},
                extra_templates=["initial[-1]|lower[0]"],
                min_count=3,
            ),
            Chain(),
        ),
        COLUMNS,
        TAGS,
    ),
    "tokenwise": (make_pipeline(features.Tokenwise(StandardScaler()), Chain()), RECORDINGS, STATES),
    "search": (
        sm.SoftmaxMarginSearchCV(Chain(), {"C": [0.1, 1]}, scoring=metrics.span_f1_scorer, cv=2),
        DICTS,
        TAGS,
    ),
    "search with two scorers": (
        sm.SoftmaxMarginSearchCV(
            _words_model(),
            {"chainsoftmaxmargintagger__beta": [1, 4]},
            scoring={"f1": metrics.span_f1_scorer, "whole": metrics.sequence_accuracy_scorer},
            refit="f1",
            cv=2,
        ),
        WORDS,
        TAGS,
    ),
    "grid search": (
        GridSearchCV(Chain(), {"C": [0.1, 1]}, scoring=metrics.token_accuracy_scorer, cv=2),
        DICTS,
        TAGS,
    ),
    "calibrated": (sm.CalibratedTagger(_words_model(beta=np.inf), cv=2), WORDS, TAGS),
    # New in format 2
    "priced classifier": (Classifier(decoder="min_cost"), ROWS, CLASSES),
    "entity errors": (
        Chain(cost=costs.EntityErrors(1, 3), constraints="bio", decoder="min_cost"),
        DICTS,
        TAGS,
    ),
    "entity decoder": (Chain(decoder="entities", threshold=0.2), DICTS, TAGS),
    "transition features": (Chain(transition_features=[0, 2]), RECORDINGS, STATES),
    "streamed transition features": (Chain(transition_features=["case:title"]), DICTS, TAGS),
    "shrunk words": (
        _words_model(l1_ratio=0.7, C=3, transition_features=["shape[0]"]),
        WORDS,
        TAGS,
    ),
    "candidates": (Structured(structure=structures.Candidates()), RECORDINGS, ERRORS),
    "own structure": (Structured(structure=BestTwo(), beta=np.inf), RECORDINGS, BEST_TWO),
    "stacked": (
        make_pipeline(features.Tokenwise(LogisticRegression(), cv=2), Chain()),
        RECORDINGS,
        STATES,
    ),
    "text": (sm.TextTagger(), TEXTS, SPANS),
    "text by pattern": (
        sm.TextTagger(_words_model(beta=np.inf, constraints="bio"), tokenizer=r"\w+|\S"),
        TEXTS,
        SPANS,
    ),
    "table": (sm.TableTagger(Chain(), group="recording"), TABLE, CLASSES),
    "table of words": (
        sm.TableTagger(_words_model(), group="sentence"),
        WORD_TABLE,
        [tag for tags in TAGS for tag in tags],
    ),
    "calibrated by cost": (
        sm.CalibratedTagger(Chain(cost=costs.PrecisionRecall(1, 3)), cv=2, decoder="min_cost"),
        DICTS,
        TAGS,
    ),
    "search of texts": (
        sm.SoftmaxMarginSearchCV(sm.TextTagger(), {"estimator__C": [0.1, 1]}, cv=2),
        TEXTS,
        SPANS,
    ),
    "search by default": (
        sm.SoftmaxMarginSearchCV(
            Chain(), extra_grid={"beta": [1]}, scoring=metrics.make_token_scorer("f1_macro"), cv=2
        ),
        RECORDINGS,
        STATES,
    ),
    "compat": (compat.CRF(c1=0.1, c2=0.1, max_iterations=100), DICTS, TAGS),
    "compat perceptron": (compat.CRF(algorithm="ap", min_freq=3), DICTS, TAGS),
    "imported chain": (Chain(fit_intercept=False), [[{"word": w} for w in s] for s in WORDS], TAGS),
    "sharded words": (_words_model(), WORDS, TAGS),
}


def train(name):
    model, X, y = CASES[name]
    if name.startswith("streamed"):
        return model.partial_fit(X, y).partial_fit(X, y)
    if name.startswith("priced"):
        return model.fit(X, y, sample_cost=PRICES)
    if name.startswith("sharded"):
        import dask

        return distributed.fit_sharded(model, [dask.delayed((X[i::2], y[i::2])) for i in (0, 1)])
    model.fit(X, y)
    if name.startswith("pruned"):
        (model[-1] if hasattr(model, "steps") else model).prune()
    if name.startswith("shrunk"):
        return sm.prune_pipeline(model)
    if name.startswith("imported"):
        with tempfile.TemporaryDirectory() as folder:
            export.write_crfsuite(model, Path(folder, "model"))
            return export.read_crfsuite(Path(folder, "model"))
    return model


def as_lists(value):
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return value.tolist()
    if isinstance(value, dict):
        return as_lists(sorted(value.items()))
    if isinstance(value, np.ndarray | list | tuple):
        return [as_lists(each) for each in value]
    return None if value != value else value


def answers(name, model):
    """Return what a model predicts, and its public fitted arrays, as nested lists."""
    _, X, y = CASES[name]
    found = {"score": model.score(X, y)}
    for method in "predict", "decision_function", "predict_proba", "predict_marginals":
        if hasattr(model, method):
            found[method] = as_lists(getattr(model, method)(X))
    for attribute in dir(model):
        if attribute[0] != "_" == attribute[-1] and hasattr(model, attribute):
            value = getattr(model, attribute)
            if isinstance(value, np.ndarray | np.generic | float | int | str):
                found[attribute] = np.asarray(value).tolist()
    if name.startswith("streamed"):
        found["coef_ after another batch"] = model.partial_fit(X, y).coef_.tolist()
    return found


def signatures():
    """Return the parameters of every public function, class and method: name, kind and default."""

    def describe(function):
        return [
            [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
            for each in inspect.signature(function).parameters.values()
        ]

    found = {}
    modules = sm, costs, datasets, features, inspection, metrics
    for module in *modules, compat, distributed, export, runtime, structures:
        for name in module.__all__:
            member, path = getattr(module, name), f"{module.__name__}.{name}"
            is_code = inspect.isclass(member) or inspect.isfunction(member)
            found[path] = describe(member) if is_code else []
            for owner in member.__mro__ if inspect.isclass(member) else ():
                for method in vars(owner) if owner.__module__.startswith("sksoftmargin") else ():
                    if method[0] != "_" and not method.endswith("_request"):
                        value = getattr(member, method)
                        found[f"{path}.{method}"] = describe(value) if callable(value) else []
    return found
