"""
Finding the errors of a text tagger
===================================

*Which names does my tagger miss, which annotations are wrong, and what should I annotate next?*

The texts are made up, so that the example needs no download. For your own, take ``texts`` and
``spans`` from :func:`~sksoftmargin.datasets.read_spans`.
"""

import random

import matplotlib.pyplot as plt
from sklearn.model_selection import cross_validate

from sksoftmargin import TextTagger
from sksoftmargin.metrics import span_errors

NAMES = {
    "LOC": ["Oslo", "Lima", "New York", "Riga", "Baku", "Doha", "Cape Town", "Accra"],
    "PER": ["Ada", "Bo", "Eva Lund", "Omar", "Mei", "Ravi", "Ana Silva", "Tom"],
}
FRAMES = {
    "LOC": ["We flew to _.", "She lives in _.", "They wrote about _.", "I miss _ a lot."],
    "PER": ["We spoke with _.", "She married _.", "They wrote about _.", "I miss _ a lot."],
}
rng = random.Random(0)


def make_corpus(n_texts, n_names):
    texts, spans = [], []
    for kind in rng.choices(list(NAMES), k=n_texts):
        frame, name = rng.choice(FRAMES[kind]), rng.choice(NAMES[kind][:n_names])
        texts.append(frame.replace("_", name))
        spans.append([(frame.index("_"), frame.index("_") + len(name), kind)])
    return texts, spans


texts, spans = make_corpus(80, n_names=4)
test_texts, test_spans = make_corpus(200, n_names=8)
model = TextTagger().fit(texts, spans)

# %%
# Recall on seen and unseen names
# -------------------------------
# A wide gap calls for a pretrained encoder or a word list.
errors = span_errors(test_spans, model.predict(test_texts), test_texts)
wrong = {(error["example"], error["true"]) for error in errors}
seen = {text[start:stop] for text, own in zip(texts, spans) for start, stop, _ in own}
hits = {"seen in training": [], "unseen": []}
for index, (text, own) in enumerate(zip(test_texts, test_spans)):
    for start, stop, kind in own:
        group = "seen in training" if text[start:stop] in seen else "unseen"
        hits[group].append((index, (start, stop, kind)) not in wrong)

_, ax = plt.subplots(layout="constrained")
ax.bar_label(ax.bar(list(hits), [sum(own) / len(own) for own in hits.values()]), fmt="%.2f")
ax.set(ylabel="recall", title="Names that training lacked are missed more often")
plt.show()

# %%
# Annotations that are likely wrong
# ---------------------------------
# Predict each training text with a model that did not see it. Review first the errors in which the
# model most prefers its own answer. The last two texts have such mistakes.
noisy_texts = [*texts, "We flew to Oslo.", "She married Omar."]
noisy_spans = [*spans, [], [(12, 16, "LOC")]]
folds = cross_validate(
    TextTagger(), noisy_texts, noisy_spans, cv=3, return_estimator=True, return_indices=True
)
doubts = []
for fitted, rows in zip(folds["estimator"], folds["indices"]["test"]):
    X, y = [noisy_texts[row] for row in rows], [noisy_spans[row] for row in rows]
    candidates = fitted.predict_spans(X, min_probability=0.01)
    for error in span_errors(y, fitted.predict(X), X):
        probability = {
            (e.start, e.stop, e.type): e.probability for e in candidates[error["example"]]
        }
        of_annotation = probability.get(error["true"], 0)
        # Where nothing is predicted, the model's answer is that the annotated span is no entity.
        of_answer = probability.get(error["predicted"], 1 - of_annotation)
        doubts.append((of_answer - of_annotation, rows[error["example"]], error))
for margin, row, error in sorted(doubts, key=lambda doubt: -doubt[0])[:3]:
    print(f"{margin:.2f}  text {row}, {error['kind']}: {error['context']}")

# %%
# What to annotate next
# ---------------------
# Prefer the texts whose candidate entities are most in doubt.
pool = ["We flew to Oslo.", "They wrote about Kim.", "She married Ada."]
candidates = model.predict_spans(pool, min_probability=0.01)
doubt = [sum(e.probability * (1 - e.probability) for e in found) for found in candidates]
print(max(zip(doubt, pool))[1])
