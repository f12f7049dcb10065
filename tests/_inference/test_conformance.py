"""Every structure against the enumeration of its labellings. A structure joins in ``CASES``."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from sksoftmargin._chain.durations import make_duration_chain
from sksoftmargin._chain.states import StepTables, make_chain
from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import copy
from sksoftmargin._core.durations import Durations
from sksoftmargin._inference import base
from sksoftmargin._inference.base import Parts
from sksoftmargin._inference.callback import Callback
from sksoftmargin._inference.choice import make_choice
from sksoftmargin._inference.scorer import PairScorer, SharedPairs, pair_gradient, score_pairs
from tests._graph.graph_cases import enumerate_graph, forest, loops, triples

MAX_LABELLINGS = 5000
ALL = {"log_partition", "argmax", "covariance"}
NO_COVARIANCE = {"log_partition", "argmax"}


class Enumerated(NamedTuple):
    """Example ``n`` of a structure, and all that it allows."""

    structure: base.CompiledStructure
    scorer: PairScorer
    labellings: np.ndarray  # (L, T), with NO_LABEL for a node that takes no part
    pair_counts: np.ndarray  # (L, R, K)
    n: int = 0


def chain(rng, n_states, max_length, boundary=True, forbidden=0.0):
    length = rng.integers(1, max_length + 1)
    mask = np.where(rng.random((n_states + 2, n_states)) < forbidden, -np.inf, 0.0)
    labellings = np.array(list(itertools.product(range(n_states), repeat=length)))
    counts, each = np.zeros((len(labellings), *mask.shape)), np.arange(len(labellings))
    for t in range(1, length):
        counts[each, labellings[:, t - 1], labellings[:, t]] += 1
    counts[each, -2, labellings[:, 0]] = counts[each, -1, labellings[:, -1]] = 1
    is_allowed = ~counts[:, np.isneginf(mask)].any(axis=1)
    counts[:, -2:] *= boundary
    structure = make_chain(mask, np.array([0, length + rng.integers(2)]), boundary=boundary)
    return Enumerated(
        structure, SharedPairs.of_shape(*mask.shape), labellings[is_allowed], counts[is_allowed]
    )


def varying_chain(rng, n_states, max_length, boundary=True, forbidden=0.0):
    """The second of two sequences, whose steps use up to three tables."""
    plain = chain(rng, n_states, max_length, boundary, forbidden)
    labellings, offsets = plain.labellings, np.array([0, 3, 3 + plain.labellings.shape[1]])
    tables = StepTables.of(offsets, rng.integers(3, size=offsets[-1]))
    counts = np.zeros((len(labellings), tables.n_rows(n_states)[1], n_states))
    counts[:, -2:] = plain.pair_counts[:, -2:]
    for t, table in enumerate(tables.table_of[4:], 1):
        rows = table * n_states + labellings[:, t - 1]
        counts[np.arange(len(counts)), rows, labellings[:, t]] += 1
    structure = make_chain(plain.structure.transition_mask, offsets, tables, boundary)
    return Enumerated(structure, SharedPairs.of_shape(*counts.shape[1:]), labellings, counts, n=1)


def duration_chain(rng, n_states, max_length, boundary=True, forbidden=0.0):
    """Any bounds, and more or fewer scored lengths than the bounds allow."""
    plain = chain(rng, n_states, max_length + 4 * (n_states == 2), boundary, forbidden)
    (n_labellings, length), n_lengths = plain.labellings.shape, rng.integers(1, 6)
    least = rng.integers(1, 4, n_states)
    most = np.where(rng.random(n_states) < 0.5, np.inf, least + rng.integers(3, size=n_states))
    n_scored = rng.integers(n_lengths + 1, size=n_states)
    units = rng.random((n_lengths, n_states)) * (np.arange(n_lengths)[:, np.newaxis] < n_scored)
    reached, fits = np.zeros((n_labellings, *units.shape)), np.ones(n_labellings, bool)
    for index, labels in enumerate(plain.labellings.tolist()):
        runs = [(label, len(list(run))) for label, run in itertools.groupby(labels)]
        for position, (label, size) in enumerate(runs):
            reached[index, :size, label] += 1
            is_cut = position in (0, len(runs) - 1)
            fits[index] &= size <= most[label] and (is_cut or size >= least[label])
    transitions, ends = np.split(plain.pair_counts, [n_states], axis=1)
    counts = np.concatenate([transitions, units * reached, ends], axis=1)
    durations = Durations.of(np.zeros(units.T.shape), np.column_stack([least, most]), n_scored)
    mask, offsets = plain.structure.transition_mask, np.array([0, length + rng.integers(2)])
    structure = make_duration_chain(mask, offsets, durations, units, boundary)
    scorer = SharedPairs.of_shape(*counts.shape[1:])
    return Enumerated(structure, scorer, plain.labellings[fits], counts[fits])


def choice(rng, n_states, max_length):
    length = rng.integers(1, max_length + 1)
    labellings = np.full((length, n_states, length), base.NO_LABEL)
    labellings[np.arange(length), :, np.arange(length)] = np.arange(n_states)
    counts = np.empty((length * n_states, 0, n_states))
    scorer = SharedPairs.of_shape(0, n_states)
    return Enumerated(make_choice(n_states, length), scorer, labellings.reshape(-1, length), counts)


def callback(rng, n_states, max_length):
    """Any sets of parts, which differ in size. A part is a node with one column."""
    n_parts = rng.integers(1, 4 * n_states)
    outputs = np.unique(rng.random((20, n_parts)) < 0.5, axis=0)
    outputs = outputs[outputs.any(axis=1)]

    def infer(n, scores, beta):
        totals = np.where(outputs, scores, 0.0).sum(axis=1)
        top = totals.max()
        if beta == np.inf or top == -np.inf:
            return top, outputs[totals.argmax()]
        shifted = beta * (totals - top)
        return top + logsumexp(shifted) / beta, softmax(shifted) @ outputs

    structure = Callback.of(infer, np.array([99, n_parts]), frozenset(NO_COVARIANCE))
    labellings, counts = np.where(outputs, 0, base.NO_LABEL), np.empty((len(outputs), 0, 1))
    return Enumerated(structure, SharedPairs.of_shape(0, 1), labellings, counts, n=1)


def graph(shape, inference="junction_tree"):
    def case(rng, n_states, max_length):
        if inference == "graph_cut":
            n_states, max_length = 2, 9
        n_nodes = max(rng.integers(1, max_length + 1, 2))
        return Enumerated(*enumerate_graph(rng, n_states, n_nodes, shape, inference), n=1)

    return case


# name: ((rng, n_states, the most nodes to enumerate) -> Enumerated, the abilities it must have)
CASES = {
    "chain": (chain, ALL),
    "chain without start and end": (lambda *size: chain(*size, boundary=False), ALL),
    "chain with forbidden transitions": (lambda *size: chain(*size, forbidden=0.3), ALL),
    "varying chain": (varying_chain, ALL),
    "varying chain with constraints alone": (lambda *size: varying_chain(*size, False, 0.3), ALL),
    "durations": (duration_chain, NO_COVARIANCE),
    "durations with constraints": (lambda *size: duration_chain(*size, False, 0.2), NO_COVARIANCE),
    "choice": (choice, ALL),
    "choice among candidates": (lambda rng, n_states, _: choice(rng, 1, 4 * n_states), ALL),
    "callback": (callback, NO_COVARIANCE),
    "junction tree of a forest": (graph(forest), ALL),
    "junction tree of loops": (graph(loops), ALL),
    "junction tree of triples": (graph(triples), ALL),
    "graph cut": (graph(loops, "graph_cut"), {"argmax"}),
}


def cases_with(ability):
    cases = {name: case for name, (case, abilities) in CASES.items() if ability in abilities}
    return pytest.mark.parametrize("case", cases.values(), ids=cases)


class Example(NamedTuple):
    enumerated: Enumerated
    scores: np.ndarray  # (T, K)
    pair_weights: np.ndarray  # (R, K)
    indicators: np.ndarray  # (L, T, K)
    totals: np.ndarray  # (L,): the score of each labelling
    rounding: float  # of a total

    def mean(self, masses):
        """Return the sums of the labellings' indicators and pair counts, weighted by masses."""
        return [
            np.tensordot(masses, of, 1) for of in (self.indicators, self.enumerated.pair_counts)
        ]

    def arguments(self):
        structure, scorer, *_, n = self.enumerated
        return structure, scorer, n, self.scores, self.pair_weights

    def buffers(self):
        return np.full(self.scores.shape, np.nan), np.full(self.pair_weights.shape, np.nan)


def sum_of_parts(indicators, pair_counts, node_values, pair_values):
    of_nodes = np.where(indicators, node_values, 0.0).sum(axis=(1, 2))
    return of_nodes + (pair_counts * pair_values).sum(axis=(1, 2))


@st.composite
def examples(draw, case, ability):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    # Rows are worked on in vectors of 4 to 16 labels.
    n_states = draw(st.sampled_from([2, 3, 4, 5, 16, 17, 33]))
    enumerated = case(rng, n_states, min(6, int(np.log(MAX_LABELLINGS) / np.log(n_states))))
    assume(len(enumerated.labellings))
    assert ability in enumerated.structure.abilities
    floor = enumerated.scorer.floor
    indicators = enumerated.labellings[..., np.newaxis] == np.arange(floor.shape[1])
    node_spread, pair_spread = (draw(st.sampled_from([1, 0, 30, 400, 1e6])) for _ in range(2))
    scores = node_spread * rng.standard_normal(indicators.shape[1:])
    pair_weights = np.maximum(pair_spread * rng.standard_normal(floor.shape), floor)
    # Without counts, a pair's weight stays at zero in training.
    pair_weights[~enumerated.pair_counts.any(axis=0)] = 0.0
    # Forbid labels, but spare one labelling.
    is_forbidden = rng.random(scores.shape) < draw(st.sampled_from([0, 0.3, 1]))
    scores[is_forbidden & ~indicators[rng.integers(len(indicators))]] = -np.inf
    totals = sum_of_parts(indicators, enumerated.pair_counts, scores, pair_weights)
    rounding = 1e-13 * (node_spread + pair_spread)
    return Example(enumerated, scores, pair_weights, indicators, totals, rounding)


@kernel
def _score_pairs(scorer, n, pair_weights, buffer):
    score_pairs(scorer, n, pair_weights, Parts(buffer, buffer))


@kernel
def _pair_gradient(scorer, n, pairs, out):
    copy(out, pair_gradient(scorer, n, Parts(pairs, pairs)).pairs)


@kernel
def _log_partition(structure, n, scores, beta, marginals):
    base.set_shared_pairs(structure, scores.pairs, beta)
    return base.log_partition(structure, n, scores, beta, marginals)


@kernel
def _argmax(structure, n, scores, labels, parts):
    base.set_shared_pairs(structure, scores.pairs, np.inf)
    value = base.argmax(structure, n, scores, labels)
    base.add_labelling(structure, n, labels, -2.0, parts)
    return value, base.pair_score(structure, n, labels, scores.pairs)


@kernel
def _covariance(structure, n, scores, beta, values, out):
    base.set_shared_pairs(structure, scores.pairs, beta)
    return base.covariance(structure, n, scores, beta, values, out)


def parts(scorer, n, nodes, pair_weights):
    pairs = np.resize(pair_weights, (np.resize(scorer.n_rows, n + 1)[n], nodes.shape[1]))
    _score_pairs(scorer, n, pair_weights, pairs)
    return Parts(nodes, pairs)


def log_partition(structure, scorer, n, scores, pair_weights, beta, nodes, pairs):
    scores = parts(scorer, n, scores, pair_weights)
    marginals = Parts(nodes, np.full(scores.pairs.shape, np.nan))
    value = _log_partition(structure, n, scores, beta, marginals)
    _pair_gradient(scorer, n, marginals.pairs, pairs)
    return value


def argmax(structure, scorer, n, scores, pair_weights, labels, nodes, pairs):
    scores = parts(scorer, n, scores, pair_weights)
    marked, counts = Parts(nodes, np.zeros(scores.pairs.shape)), np.empty(pairs.shape)
    value, of_pairs = _argmax(structure, n, scores, labels, marked)
    assert_allclose(-2 * of_pairs, np.vdot(marked.pairs, scores.pairs), atol=1e-7)
    _pair_gradient(scorer, n, marked.pairs, counts)
    pairs += counts
    return value


def covariance(structure, scorer, n, scores, pair_weights, beta, of_nodes, of_pairs, nodes, pairs):
    scores, values = parts(scorer, n, scores, pair_weights), parts(scorer, n, of_nodes, of_pairs)
    out = Parts(nodes, np.full(scores.pairs.shape, np.nan))
    mean = _covariance(structure, n, scores, beta, values, out)
    _pair_gradient(scorer, n, out.pairs, pairs)
    return mean


betas = st.sampled_from([1.0, 1e-6, 0.1, 7.0, 1e3, 1e6])


@pytest.mark.parametrize(("case", "abilities"), CASES.values(), ids=CASES)
def test_a_structure_declares_just_the_abilities_that_are_tested(case, abilities):
    assert case(np.random.default_rng(0), 3, 4).structure.abilities == abilities


@cases_with("log_partition")
@settings(max_examples=120)
@given(data=st.data(), beta=betas)
def test_log_partition_and_its_marginals(case, data, beta):
    example = data.draw(examples(case, "log_partition"))
    nodes, pairs = example.buffers()
    scores_before = example.scores.copy()
    value = log_partition(*example.arguments(), beta, nodes, pairs)
    top = example.totals.max()
    expected = top + logsumexp(beta * (example.totals - top)) / beta
    assert_allclose(value, expected, rtol=1e-13, atol=example.rounding + 1e-13 / beta)
    for found, mean in zip((nodes, pairs), example.mean(softmax(beta * (example.totals - top)))):
        assert_allclose(found, mean, rtol=0, atol=1e-12 + beta * example.rounding)
    assert not nodes[np.isneginf(example.scores)].any()
    assert_array_equal(example.scores, scores_before)

    structure, *rest = example.arguments()
    assert log_partition(structure.fork(), *rest, beta, nodes[:0], pairs) == value


@cases_with("argmax")
@given(data=st.data())
def test_argmax_and_its_pair_counts(case, data):
    example = data.draw(examples(case, "argmax"))
    labels = np.full(len(example.scores), 99, np.int32)
    nodes, pairs = map(np.ones_like, example.buffers())
    value = argmax(*example.arguments(), labels, nodes, pairs)
    (found,) = np.flatnonzero((example.enumerated.labellings == labels).all(axis=1))
    assert_allclose([value, example.totals[found]], example.totals.max(), atol=example.rounding)
    assert_array_equal(nodes, 1 - 2 * example.indicators[found])
    assert_allclose(pairs, 1 - 2 * example.enumerated.pair_counts[found], rtol=0, atol=1e-13)


@cases_with("covariance")
@settings(max_examples=80)
@given(data=st.data(), beta=betas)
def test_covariance(case, data, beta):
    example = data.draw(examples(case, "covariance"))
    nodes, pairs = example.buffers()
    rng = np.random.default_rng(0)
    values = rng.standard_normal(nodes.shape), rng.standard_normal(pairs.shape)
    mean = covariance(*example.arguments(), beta, *values, nodes, pairs)
    masses = softmax(beta * (example.totals - example.totals.max()))
    f = sum_of_parts(example.indicators, example.enumerated.pair_counts, *values)
    atol = 1e-11 + 10 * beta * example.rounding
    assert_allclose(mean, masses @ f, rtol=0, atol=atol)
    for found, expected in zip((nodes, pairs), example.mean(masses * (f - masses @ f))):
        assert_allclose(found, expected, rtol=0, atol=atol)


@cases_with("log_partition")
@given(data=st.data(), beta=betas)
def test_log_partition_of_no_labelling_is_minus_infinity(case, data, beta):
    example = data.draw(examples(case, "log_partition"))
    example.scores[:] = -np.inf
    nodes, pairs = example.buffers()
    assert log_partition(*example.arguments(), beta, nodes[:0], pairs) == -np.inf
