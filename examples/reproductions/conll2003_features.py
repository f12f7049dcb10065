"""Features for CoNLL-2003 that use the whole document, and nothing from outside the data set.

A news story introduces a name in full and then shortens it, and its headline hides the case of
its words. So each capitalised word gets columns that say how it is written, and what surrounds it,
in the rest of its document. No label goes into them. The choices were made on testa.

Run this file to train on the training set and print the F1 on testa, from words alone and with
these features.
"""

import os
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from sklearn.pipeline import make_pipeline

from sksoftmargin import ChainSoftmaxMarginTagger
from sksoftmargin.datasets import convert_tags, read_conll
from sksoftmargin.features import TokenFeatures
from sksoftmargin.metrics import span_f1_score


class Mention(NamedTuple):
    """A run of capitalised words, and the words on either side, all in lower case."""

    name: str
    first: str
    last: str
    before: str
    after: str


CONTEXT = ["topic", "usual_case", *Mention._fields, *(f"other_{name}" for name in Mention._fields)]


def find_mentions(words):
    """Return for each word its mention, or None."""
    padded = ["<start>", *map(str.lower, words), "<end>"]
    mentions = []
    for is_capitalised, run in groupby(words, lambda word: word[0].isupper()):
        start, length = len(mentions), len(list(run))
        before, *name, after = padded[start : start + length + 2]
        mention = Mention(" ".join(name), name[0], name[-1], before, after)
        mentions += [mention if is_capitalised else None] * length
    return mentions


def case_of(word):
    return "upper" if word.isupper() else "title" if word[0].isupper() else "lower"


def add_context(document):
    """Extend each (word, pos, chunk) of a document's sentences by the columns of CONTEXT."""
    sentences = [[word for word, *_ in sentence] for sentence in document]
    mentions = list(map(find_mentions, sentences))
    cases, mentions_of = defaultdict(Counter), defaultdict(set)
    for words, found in zip(sentences, mentions):
        if "".join(words).isupper():  # a headline
            continue
        for position, (word, mention) in enumerate(zip(words, found)):
            if position:  # The first word is capitalised anyway.
                cases[word.lower()][case_of(word)] += 1
            if mention:
                mentions_of[word.lower()].add(mention)

    def context(word, mention):
        if mention is None:
            return (None,) * len(CONTEXT)
        usual_case = max(cases[word.lower()], key=cases[word.lower()].get, default="unknown")
        others = mentions_of[word.lower()] - {mention}
        elsewhere = [tuple(sorted({other[i] for other in others})) for i in range(len(mention))]
        return (sentences[0][0].lower(), usual_case, *mention, *elsewhere)

    return [
        [token + context(token[0], mention) for token, mention in zip(sentence, found)]
        for sentence, found in zip(document, mentions)
    ]


def load(split):
    """Return the tokens and the BIOES tags of "train", "testa" or "testb"."""
    path = Path(os.environ["SKSOFTMARGIN_DATA"], "conll2003", f"eng.{split}")
    sentences, tags, documents = read_conll(path, columns=(0, 1, 2), return_documents=True)
    X = []
    for _, pairs in groupby(zip(documents, sentences), lambda pair: pair[0]):
        X += add_context([sentence for _, sentence in pairs])
    return X, convert_tags(tags, "bioes")


def make_features():
    """Return the transformer for the tokens of `load`. Tag with ``constraints="bioes"``."""
    templates = TokenFeatures(ngram_range=(3, 5)).fit([["word"]]).templates_
    templates += ["pos[-1]", "pos[0]", "pos[1]", "pos[-1]|pos[0]", "pos[0]|pos[1]", "chunk[0]"]
    templates += ["topic[0]|word[0]", "usual_case[0]|shape[0]", "usual_case[0]|shape[-1]"]
    templates += [f"{name}[0]" for name in CONTEXT if name != "usual_case"]
    return TokenFeatures(templates=templates, columns=["pos", "chunk", *CONTEXT])


def load_words(split):
    """Return the words and the IOB2 tags of a split."""
    X, y = load(split)
    return [[token[0] for token in sentence] for sentence in X], convert_tags(y, "iob2")


if __name__ == "__main__":
    for name, read, features, constraints in [
        ("words alone, defaults", load_words, TokenFeatures(), None),
        ("tags and document context", load, make_features(), "bioes"),
    ]:
        tagger = ChainSoftmaxMarginTagger(constraints=constraints, random_state=0)
        model = make_pipeline(features, tagger).fit(*read("train"))
        X, y = read("testa")
        print(f"{name:28}F1 {100 * span_f1_score(y, model.predict(X)):.1f}")
