"""The data of the benchmarks, read from the folder that SKSOFTMARGIN_DATA names."""

import gzip
import itertools
import json
import os
import string
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize, scale

from sksoftmargin import FactorGraph, Template, grid_graph
from sksoftmargin.datasets import convert_tags, load_ocr_letters, read_conll, read_conllu

SHAPES = str.maketrans(
    string.ascii_uppercase + string.ascii_lowercase + string.digits, "A" * 26 + "a" * 26 + "0" * 10
)


def path_of(name):
    if not os.environ.get("SKSOFTMARGIN_DATA"):
        raise SystemExit("Set SKSOFTMARGIN_DATA to the data folder that doc/data.rst describes.")
    return Path(os.environ["SKSOFTMARGIN_DATA"], name)


def shape(word):
    return "".join([c for c, _ in itertools.groupby(word.translate(SHAPES))])


def template(words, tags=()):
    """Return feature dicts as users of sklearn-crfsuite write them: affixes and a window of 5."""
    columns = {
        "lower": [word.lower() for word in words],
        "shape": [shape(word) for word in words],
    }
    if tags:
        columns["pos"] = tags
    sentence = []
    for position, (word, lowered) in enumerate(zip(words, columns["lower"])):
        features = {"bias": 1.0, "word": word}
        for size in range(1, 5):
            features[f"prefix{size}"], features[f"suffix{size}"] = lowered[:size], lowered[-size:]
        for neighbour in range(position - 2, position + 3):
            if neighbour < 0 or neighbour >= len(words):
                features[f"edge[{neighbour - position}]"] = 1.0
            else:
                for name, column in columns.items():
                    features[f"{name}[{neighbour - position}]"] = column[neighbour]
        sentence.append(features)
    return sentence


def ner_words(split="train"):
    """Return the sentences of CoNLL-2003 and their IOB2 tags."""
    sentences, tags = read_conll(path_of(f"conll2003/eng.{split}"))
    return sentences, list(convert_tags(tags, "iob2"))


def ner(split="train"):
    """Return CoNLL-2003 as feature dicts of words and parts of speech."""
    sentences, tags = ner_words(split)
    _, parts_of_speech = read_conll(path_of(f"conll2003/eng.{split}"), label=1)
    return [template(*pair) for pair in zip(sentences, parts_of_speech)], tags


def pos():
    """Return CoNLL-2000 as feature dicts of words, with its 44 parts of speech as labels."""
    sentences, tags = read_conll(path_of("conll2000/train.txt"), label=1)
    return [template(words) for words in sentences], tags


def czech():
    """Return Czech-CLTT as feature dicts of words, with its 304 morphological tags."""
    sentences, tags = read_conllu(path_of("ud/cs_cltt-ud-train.conllu"), label="xpos")
    return [template(words) for words in sentences], tags


def ocr(folds):
    """Return the handwritten words of some folds, as arrays of pixels."""
    words, letters, fold = load_ocr_letters(path_of("ocr/letter.data.gz"), return_folds=True)
    chosen = np.flatnonzero(np.isin(fold, folds))
    return [words[i] for i in chosen], [letters[i] for i in chosen]


def with_markers(X, y):
    """Add columns for every, the first and the last token, which peers penalise as any other."""
    return [np.column_stack([x, np.ones(len(x)), np.eye(len(x))[:, [0, -1]]]) for x in X], y


def letter():
    """Return the first 16,000 rows of UCI letter recognition, standardised, with a constant."""
    with gzip.open(path_of("multiclass/letter-recognition.data.gz"), "rt") as file:
        rows = [line.strip().split(",") for line in itertools.islice(file, 16_000)]
    features = scale(np.array([row[1:] for row in rows], float))
    return np.pad(features, [(0, 0), (0, 1)], constant_values=1), np.array([row[0] for row in rows])


def news():
    """Return the training part of 20 newsgroups on 1,000 words, in rows of unit length."""
    tables = loadmat(path_of("multiclass/20news_w1000.mat"))
    groups = np.asarray(tables["trainC"].argmax(axis=1)).ravel()
    return normalize(csr_matrix(tables["trainW"]).astype(float)), groups


def hapt():
    """Return the 41 training recordings of phone sensors, standardised, and their activities."""
    frames = pd.read_csv(path_of("hapt/frames.csv.gz"))
    signals, activities = scale(frames.iloc[:, 2:-1]), frames["activity"].fillna("other").to_numpy()
    rows = frames.groupby("recording").indices.values()
    rows = [each for each in rows if frames["subject"][each[0]] % 3]
    return [signals[each] for each in rows], [activities[each].tolist() for each in rows]


def nested_citations():
    """Return bibliographic references as feature dicts that hold their neighbours' dicts."""
    X, y = [], []
    for reference in ElementTree.parse(path_of("citations/core.xml")).getroot():
        fields = [(field.tag, word) for field in reference for word in (field.text or "").split()]
        spelling = [
            {
                "lower": w.lower(),
                "shape": shape(w),
                "length": len(w),
                "last": w[-1],
                "digits": w.isdigit(),
            }
            for _, w in fields
        ]
        padded = [{"edge": True}, *spelling, {"edge": True}]
        triples = zip(padded, spelling, padded[2:])
        X.append([own | {"previous": before, "next": after} for before, own, after in triples])
        y.append([tag for tag, _ in fields])
    return X, y


def snakes(split="train"):
    """Return grids whose nodes see 3 x 3 colours, and whose edges see both their nodes'."""
    X, y = [], []
    for image in json.loads(path_of("snakes/snakes.json").read_text())[split]:
        colours = np.eye(5)[np.pad(image["colours"], 1, constant_values=3)]
        windows = np.lib.stride_tricks.sliding_window_view(colours, (3, 3), axis=(0, 1))
        grid = grid_graph(windows.reshape(*windows.shape[:2], 45), per_direction=True)
        templates = {
            name: Template(each.nodes, grid.features[each.nodes].reshape(-1, 90))
            for name, each in grid.templates.items()
        }
        X.append(FactorGraph(grid.features, templates))
        y.append(np.ravel(image["labels"]).tolist())
    return X, y
