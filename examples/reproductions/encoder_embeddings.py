"""Find entities with a frozen pretrained encoder, on WNUT-17 or CoNLL-2003.

    pip install ".[encoder]"
    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/encoder_embeddings.py wnut17 --search
    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/encoder_embeddings.py conll2003

The encoder is RoBERTa (Liu and others 2019), loaded by name. A text is a sentence, or with
--documents a whole article of CoNLL-2003. Settings are chosen on the development set. Each step
prints its CPU time, and the most memory that the process has had so far, which needs Linux. WNUT-17
is by Derczynski, Nichols, van Erp and Limsopatham (2017), and CoNLL-2003 by Tjong Kim Sang and De
Meulder (2003).
"""

import argparse
import contextlib
import os
import resource
import time
from pathlib import Path

import numpy as np

from sksoftmargin import SoftmaxMarginSearchCV, TextTagger
from sksoftmargin.datasets import convert_tags, fetch_wnut17, read_conll
from sksoftmargin.features import Encoder, TokenFeatures

ENCODER = Encoder("FacebookAI/roberta-base")
THRESHOLDS = [0.1, 0.2, 0.3, 0.4, 0.5]


def load(name, joins=False):
    """Return the texts and spans of the training, development and test sets."""
    folder = os.environ["SKSOFTMARGIN_DATA"]
    if name == "wnut17":
        parts = [fetch_wnut17(part, data_home=folder) for part in ("train", "dev", "test")]
    else:
        parts = [read(Path(folder, name, f"eng.{s}"), joins) for s in ("train", "testa", "testb")]
    return [(list(map(" ".join, words)), list(map(spans_of, words, tags))) for words, tags in parts]


def read(path, joins):
    """Return the words and BIO tags of each sentence, or of each document."""
    words, tags, documents = read_conll(path, return_documents=True)
    parts = words, list(convert_tags(tags, "bio"))
    if not joins:
        return parts
    members = [np.flatnonzero(documents == number) for number in np.unique(documents)]
    return [[[item for n in own for item in part[n]] for own in members] for part in parts]


def spans_of(words, tags):
    start, spans = 0, []
    for word, tag in zip(words, tags):
        if tag != "O":
            first = spans.pop()[0] if tag.startswith("I-") else start
            spans.append((first, start + len(word), tag[2:]))
        start += len(word) + 1
    return spans


@contextlib.contextmanager
def step(name):
    start = time.process_time()
    yield
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name}: {time.process_time() - start:.0f} s, {peak:.1f} GB", flush=True)


def tagger(**params):
    """The tokenizer keeps the tokens of the data."""
    model = TextTagger(features=TokenFeatures(embeddings=ENCODER), tokenizer="[^ ]+")
    return model.set_params(**params)


def report(name, model, dev, test):
    """Score the best labellings, and then the entities above the best threshold."""

    def score(threshold, data):
        decoder = "map" if threshold is None else "entities"
        model.set_params(estimator__decoder=decoder, estimator__threshold=threshold or 0.5)
        return 100 * model.score(*data)

    on_dev = {threshold: score(threshold, dev) for threshold in [None, *THRESHOLDS]}
    for threshold in None, max(THRESHOLDS, key=on_dev.get):
        figures = f"dev F1 {on_dev[threshold]:.2f}, test F1 {score(threshold, test):.2f}"
        print(f"  {name}, threshold {threshold}: {figures}", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", choices=["wnut17", "conll2003"])
    parser.add_argument("--search", action="store_true", help="also run the default search")
    parser.add_argument("--documents", action="store_true", help="join an article's sentences")
    options = parser.parse_args(arguments)
    train, dev, test = load(options.data, options.documents)

    # This fills the cache, so the later steps do not encode.
    for name, (texts, _) in ("train", train), ("dev", dev), ("test", test):
        with step(f"encode {name}"):
            ENCODER.encode_words([text.split(" ") for text in texts])
    for name, params in ("default", {}), ("CRF", {"estimator__cost": None}):
        with step(f"fit {name}"):
            model = tagger(**params).fit(*train)
        report(name, model, dev, test)
    if options.search:
        with step("search"):
            search = SoftmaxMarginSearchCV(tagger()).fit(*train)
        report(search.best_params_, search.best_estimator_, dev, test)


if __name__ == "__main__":
    main()
