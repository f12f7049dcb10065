from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from sksoftmargin._core import entities
from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.schemes import span_rules
from tests._core.span_enumeration import best_choice, span_totals

LABELS = {
    "bio": ["B-a", "B-b", "I-a", "I-b", "O"],
    "uneven types": ["S-b", "B-a", "O", "E-a", "I-a"],
    "hidden states": ["B-a", "B-a", "I-a", "I-a", "O", "O"],
    "runs": ["x", "x", "O", "y"],
    "no type": ["O"],
}


def tables(scores, transitions, offsets):
    forward, backward = scores.copy(), scores.copy()
    for first, stop in pairwise(offsets):
        for t in range(first + 1, stop):
            forward[t] += logsumexp(forward[t - 1, :, np.newaxis] + transitions[t], axis=0)
        for t in range(stop - 1, first, -1):
            backward[t - 1] += logsumexp(transitions[t] + backward[t], axis=1)
    return forward, backward


@pytest.mark.parametrize("case", LABELS)
@pytest.mark.parametrize("scale", [1, 3, 1000])
def test_against_enumeration_with_transitions_that_differ_by_position(monkeypatch, case, scale):
    monkeypatch.setattr(entities, "_ENTRIES_PER_BLOCK", 60)
    labels, scheme = LABELS[case], "runs" if case == "runs" else None
    rng, n_states = np.random.default_rng(scale), len(labels)
    offsets = np.cumsum([0, 0, 4, 1, 0, 3, 0])
    scores, transitions = (scale * rng.normal(size=(8, *[n_states] * n)) for n in (1, 2))
    scores[:, 1:][rng.random((8, n_states - 1)) < 0.1] = -np.inf
    transitions[:, 1:][rng.random((8, n_states - 1, n_states)) < 0.2] = -np.inf
    forward, backward = tables(scores, transitions, offsets)
    found = EntityProbabilities(
        span_rules(labels, scheme), offsets, scores, forward, backward, transitions.__getitem__
    )
    truths = []
    for first, stop in pairwise(offsets):
        paths = np.array(list(product(range(n_states), repeat=stop - first)), int)
        rows = np.arange(first, stop)
        totals = scores[rows, paths].sum(1) + transitions[
            rows[1:], paths[:, :-1], paths[:, 1:]
        ].sum(1)
        truths.append(span_totals(np.array(labels)[paths].tolist(), softmax(totals), scheme))

    for truth, given in zip(truths, found.of_spans(truths)):
        assert {each[:3]: each.probability for each in given} == pytest.approx(truth)
    for bound in 0, 0.01, 0.3, 0.8:
        for truth, candidates, best in zip(truths, found.at_least(bound), found.best(bound)):
            expected = {span: p for span, p in truth.items() if p >= max(bound, 1e-300)}
            listed = {
                each[:3]: each.probability for each in candidates if each.probability > 1e-300
            }
            assert listed == pytest.approx(expected, rel=1e-7, abs=0)
            assert candidates == sorted(candidates, key=lambda each: (*each[1:3], each.type))
            gain = sum(truth[span] - bound for span in best_choice(truth, bound))
            assert sum(each.probability - bound for each in best) == pytest.approx(gain)
            assert all(left.stop <= right.start for left, right in pairwise(best))


def uniform(n_tokens):
    zeros = np.zeros((n_tokens, 2))
    rules, offsets = span_rules(["O", "x"], "runs"), np.array([0, n_tokens])
    return EntityProbabilities(rules, offsets, zeros, zeros, zeros, lambda rows: np.zeros((2, 2)))


def test_a_long_sequence_and_a_probability_on_the_bound():
    # An inner run of n tokens has the probability 2 ** -(n + 2); one at an end has twice that.
    (found,) = uniform(50_000).at_least(2**-4)
    assert len(found) == 50_000 + 49_999 + 2


def test_too_many_candidates_are_refused(monkeypatch):
    monkeypatch.setattr(entities, "MAX_CANDIDATES", 1000)
    with pytest.raises(ValueError, match="Raise that bound"):
        uniform(100).at_least(0)


def test_gains_mark_entities_where_the_labels_lack_a_role():
    labels = ["E-a", "I-a", "O"]  # IOE2 has neither B nor S.
    scores = np.log([[0.4, 0.59, 0.01], [0.9, 0.05, 0.05], [0.3, 0.6, 0.1]])
    rules, offsets = span_rules(labels), np.array([0, 3])
    found = EntityProbabilities(rules, offsets, *[scores] * 3, lambda rows: np.zeros((3, 3)))
    assert [each[1:3] for each in found.best(0.45)[0]] == [(0, 2), (2, 3)]
    assert [labels[k] for k in found.label_gains(0.45).argmax(axis=1)] == ["I-a", "E-a", "E-a"]
