"""The data of the benchmarks, read from the folder that SKSOFTMARGIN_DATA names."""

import gzip
import itertools
import os
import string
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize, scale

from sksoftmargin.datasets import convert_tags, load_ocr_letters, read_conll, read_conllu

SHAPES = str.maketrans(
    string.ascii_uppercase + string.ascii_lowercase + string.digits, "A" * 26 + "a" * 26 + "0" * 10
)


def path_of(name):
    if not os.environ.get("SKSOFTMARGIN_DATA"):
        raise SystemExit("Set SKSOFTMARGIN_DATA to the data folder that doc/data.rst describes.")
    return Path(os.environ["SKSOFTMARGIN_DATA"], name)


def template(words, tags=()):
    """Return feature dicts as users of sklearn-crfsuite write them: affixes and a window of 5."""
    columns = {
        "lower": [word.lower() for word in words],
        "shape": ["".join([c for c, _ in itertools.groupby(w.translate(SHAPES))]) for w in words],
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
