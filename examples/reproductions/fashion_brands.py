"""From an annotation tool's export to character offsets: fashion brands in Reddit comments.

    SKSOFTMARGIN_DATA=<folder> python examples/reproductions/fashion_brands.py

The comments were annotated with Prodigy for Explosion's projects repository (MIT licence). The
search sees the training part alone.
"""

import os
from pathlib import Path

from sksoftmargin import SoftmaxMarginSearchCV, TextTagger, metrics
from sksoftmargin.costs import PrecisionRecall
from sksoftmargin.datasets import read_spans

folder = Path(os.environ["SKSOFTMARGIN_DATA"], "fashion")
texts, spans = read_spans(folder / "training.jsonl.gz")
texts_test, spans_test = read_spans(folder / "eval.jsonl.gz")

model = TextTagger().fit(texts, spans)
print("No settings")
print(metrics.span_classification_report(spans_test, model.predict(texts_test)))

grid = {
    "estimator__C": [0.1, 1, 10],
    "estimator__cost": [PrecisionRecall(false_negative=cost) for cost in (1, 3, 6, 12)],
}
search = SoftmaxMarginSearchCV(TextTagger(), grid, cv=3).fit(texts, spans)
print(f"\n{search.best_params_}, with a cross-validated F1 of {search.best_score_:.3f}")
print(metrics.span_classification_report(spans_test, search.predict(texts_test)))
