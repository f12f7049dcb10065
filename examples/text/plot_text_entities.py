"""
Entities in raw text
====================

*How do I get from texts with marked spans to entities with probabilities?*

This example needs a download: 0.8 MB of WNUT-17, posts and comments labelled by Derczynski,
Nichols, van Erp and Limsopatham (2017) under CC BY 4.0. It reads them from the folder that
``SKSOFTMARGIN_DATA`` names, if that is set. The manual shows its output only when built that way.
"""

import os

import matplotlib.pyplot as plt

from sksoftmargin import ChainSoftmaxMarginTagger, TextTagger, metrics
from sksoftmargin.datasets import fetch_wnut17


def load(subset):
    """The data comes in tokens; join them, to have what ``read_spans`` gives for your own."""
    folder = os.environ.get("SKSOFTMARGIN_DATA") or None
    texts, spans = [], []
    for words, tags in zip(*fetch_wnut17(subset, data_home=folder, download_if_missing=not folder)):
        start, found = 0, []
        for word, tag in zip(words, tags):
            if tag != "O":
                first = found.pop()[0] if tag.startswith("I-") else start
                found.append((first, start + len(word), tag[2:]))
            start += len(word) + 1
        texts.append(" ".join(words))
        spans.append(found)
    return texts, spans


crf = ChainSoftmaxMarginTagger(cost=None, constraints="bio", tol=1e-2, random_state=0)
model = TextTagger(crf, tokenizer=r"\S+").fit(*load("train"))

# %%
# A text's entities are a list, which a notebook draws.
text = "Just landed in New York , off to see Justin Bieber tonight . Photos on Facebook soon"
model.predict([text])[0]

# %%
# The entities of the development set are new by design, so the tagger is seldom sure of one.
# Taking every candidate above a low probability finds many more.
texts, spans = load("dev")
candidates = model.predict_spans(texts, min_probability=0.02)
thresholds = [0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7]
kept = [[[e for e in found if e.probability >= p] for found in candidates] for p in thresholds]

_, ax = plt.subplots(layout="constrained")
for name, score in (
    ("precision", metrics.span_precision_score),
    ("recall", metrics.span_recall_score),
):
    (line,) = ax.plot(thresholds, [score(spans, each) for each in kept], "o-", label=name)
    ax.axhline(score(spans, model.predict(texts)), color=line.get_color(), linestyle=":")
ax.set(xlabel="least probability", title="Candidates by probability, against predict (dotted)")
ax.legend()
plt.show()
