"""What python-crfsuite parses from CRFsuite's log, by its names."""

from collections import Counter
from fractions import Fraction
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin.compat._views import Views
from sksoftmargin.compat.metrics import flat_accuracy_score, sequence_accuracy_score
from sksoftmargin.compat.utils import flatten


class LabelScore(NamedTuple):
    """How often a label was right, predicted and true. One that was never true has no ratios."""

    match: int
    model: int
    ref: int
    precision: float | None
    recall: float | None
    f1: float | None


def holdout_scores(y_true: list[Any], y_pred: Any, labels: list[Any]) -> dict[str, Any]:
    """Return the figures for held-out data, in types that any format can save."""
    scores: dict[str, Any] = {
        "item_accuracy_float": flat_accuracy_score(y_true, y_pred),
        "instance_accuracy_float": sequence_accuracy_score(y_true, y_pred),
    }
    true, predicted = list(map(str, flatten(y_true))), list(map(str, flatten(y_pred)))
    right = [a for a, b in zip(true, predicted) if a == b]
    counters = Counter(right), Counter(predicted), Counter(true)
    counts = {name: [counter[name] for counter in counters] for name in map(str, labels)}
    ratios = [[ratio or 0.0 for ratio in _score(*each)[3:]] for each in counts.values()]
    averages = dict(zip(["avg_precision", "avg_recall", "avg_f1"], np.mean(ratios, 0).tolist()))
    return scores | averages | {"counts": counts}


def _score(match: int, model: int, ref: int) -> LabelScore:
    if not ref:
        return LabelScore(match, model, ref, None, None, None)
    return LabelScore(
        match, model, ref, match / (model or 1), match / ref, 2 * match / (model + ref)
    )


def training_log(views: Views, holdout: dict[str, Any]) -> SimpleNamespace:
    """Return the loss of each pass. The last also describes the weights and the held-out data."""
    losses = getattr(views.tagger, "history_", {"objective": [0.0]})["objective"]
    iterations = [{"num": i, "loss": float(loss), "scores": {}} for i, loss in enumerate(losses, 1)]
    weights = np.append(views.weights.state, views.weights.transition)
    last: dict[str, Any] = iterations[-1]
    last.update(holdout, active_features=int(np.count_nonzero(weights)))
    last["feature_norm"] = float(np.linalg.norm(weights))
    last["scores"] = {label: _score(*counts) for label, counts in last.pop("counts", {}).items()}
    for name in ("item_accuracy", "instance_accuracy") if holdout else ():
        last[name] = Fraction(last[f"{name}_float"]).limit_denominator(10**7)
    return SimpleNamespace(iterations=iterations, last_iteration=last)
