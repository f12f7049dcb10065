"""Entities' probabilities and the best choice of them, by brute force."""

from collections import Counter
from itertools import groupby

from seqeval.metrics.sequence_labeling import get_entities


def spans_in(labels, scheme=None):
    if scheme != "runs":
        tags = [label.replace("M", "I") for label in labels]  # seqeval lacks BMES
        return [(kind, first, last + 1) for kind, first, last in get_entities(tags)]
    runs = [list(run) for _, run in groupby(range(len(labels)), labels.__getitem__)]
    return [(labels[run[0]], run[0], run[-1] + 1) for run in runs if labels[run[0]] != "O"]


def span_totals(labellings, probabilities, scheme=None):
    totals = Counter()
    for labels, probability in zip(labellings, probabilities):
        if probability > 0:
            totals.update(dict.fromkeys(spans_in(labels, scheme), probability))
    return totals


def best_choice(totals, threshold):
    def choices(start):
        yield []
        for span in totals:
            if span[1] >= start:
                yield from ([span, *rest] for rest in choices(span[2]))

    return max(choices(0), key=lambda spans: sum(totals[span] - threshold for span in spans))
