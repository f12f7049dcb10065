"""The losses: a table of what each one is, and its value and gradient on one example."""

from typing import Any, NamedTuple

from sksoftmargin._compile.jit import implements, method, routine
from sksoftmargin._compile.simd import LANES, flat, load, store
from sksoftmargin._compile.tables import add_rows, combine, fill, inner_rows, row_norm, scale
from sksoftmargin._inference.base import (
    NO_LABEL,
    Structure,
    add_pair_counts,
    covariance,
    maximize,
    pair_score,
)
from sksoftmargin._objective.examples import Examples, Workspace
from sksoftmargin._utils.typing import Floats, Ints


class Loss(NamedTuple):
    """A row of the loss table. All but risk are A[s + cost] - A[s + clamp]."""

    name: str
    uses_cost: bool  # or else the cost is 0
    uses_beta: bool  # or else beta is inf
    clamps: bool  # the second term keeps to the observed labels, or else it is free
    solvers: tuple[str, ...]
    is_expectation: bool = False
    is_penalized: bool = True

    @property
    def is_online_rule(self) -> bool:
        """Whether this is a rule for updates, which claims to minimise nothing."""
        return self.solvers == ("online",)


_ANY = "dual", "newton", "lbfgs", "online"
LOSSES = {
    loss.name: loss
    for loss in [
        Loss("softmax_margin", True, True, True, _ANY),
        Loss("log_likelihood", False, True, True, _ANY),
        Loss("max_margin", True, False, True, _ANY),
        Loss("jensen_risk", True, True, False, ("lbfgs", "online")),
        Loss("risk", True, True, False, ("lbfgs", "online"), is_expectation=True),
        Loss("perceptron", False, False, True, ("online",), is_penalized=False),
        Loss("mira", True, False, True, ("online",)),
    ]
}


class AgainstGold(NamedTuple):
    """The clamp leaves one labelling, so the second term needs no inference."""

    beta: float


class AgainstClamp(NamedTuple):
    beta: float


class Expectation(NamedTuple):
    beta: float


@method
def example_loss(
    form: Any, structure: Structure, examples: Examples, work: Workspace, n: int, gradient: bool
) -> tuple[float, float]:
    """Return example n's loss and expected cost, after ``score_example``.

    With ``gradient``, write the derivatives by the scores to ``work.nodes`` and ``work.pairs``.
    """
    raise NotImplementedError


# l = A[s + D] - s(gold), whose gradient is the marginals less gold's indicators
@implements(example_loss, AgainstGold)
def _against_gold(
    form: AgainstGold,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    gradient: bool,
) -> tuple[float, float]:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    T, gold = stop - start, examples.gold[start:stop]
    edited, labels, nodes = work.edited[:T], work.labels[:T], work.nodes[: T if gradient else 0]
    _center_on(gold, edited)
    value = maximize(structure, n, edited, form.beta, labels, nodes, work.pairs)
    value -= pair_score(structure, n, gold, work.pair_weights, work.other_pairs)
    expected_cost = inner_rows(nodes, examples.cost, examples.observed[start:])
    if gradient:
        _subtract_gold(gold, nodes)
        add_pair_counts(structure, n, gold, -1.0, work.pairs)
    return value, expected_cost


# l = A[s + D] - A[s + clamp], whose gradient is the difference of the two terms' marginals
@implements(example_loss, AgainstClamp)
def _against_clamp(
    form: AgainstClamp,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    gradient: bool,
) -> tuple[float, float]:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    T, observed = stop - start, examples.observed[start:]
    edited, labels, nodes = work.edited[:T], work.labels[:T], work.nodes[: T if gradient else 0]
    value = maximize(structure, n, edited, form.beta, labels, nodes, work.pairs)
    expected_cost = inner_rows(nodes, examples.cost, observed)
    clamped = work.other_nodes[: len(nodes)]
    add_rows(edited, work.scores, examples.clamp, observed)
    value -= maximize(structure, n, edited, form.beta, labels, clamped, work.other_pairs)
    if gradient:
        combine(nodes, 1.0, nodes, -1.0, clamped)
        combine(work.pairs, 1.0, work.pairs, -1.0, work.other_pairs)
    return value, expected_cost


# l = E_p[D], whose gradient is beta Cov_p[D, parts]
@implements(example_loss, Expectation)
def _expectation(
    form: Expectation,
    structure: Structure,
    examples: Examples,
    work: Workspace,
    n: int,
    gradient: bool,
) -> tuple[float, float]:
    start, stop = examples.offsets[n], examples.offsets[n + 1]
    cost, nodes, pairs = work.edited[: stop - start], work.nodes[: stop - start], work.pairs
    fill(cost, 0.0)
    add_rows(cost, cost, examples.cost, examples.observed[start:])
    fill(work.other_pairs, 0.0)
    scores = work.scores[: stop - start]
    risk = covariance(structure, n, scores, form.beta, cost, work.other_pairs, nodes, pairs)
    scale(nodes, form.beta)
    scale(pairs, form.beta)
    return risk, risk


# Shift the scores so that gold's sum to 0. Subtracting them afterwards would cancel a tiny loss.
@routine
def _center_on(gold: Ints, scores: Floats) -> None:
    gold_score, count = 0.0, 0
    for t in range(len(scores)):
        if gold[t] != NO_LABEL:
            gold_score, count = gold_score + scores[t, gold[t]], count + 1
    for k in range(0, scores.size, LANES):
        store(flat(scores), 0, k, load(flat(scores), 0, k) - gold_score / count)


# nodes -= gold's indicators. Where a marginal rounds to 1, the others still hold its complement.
@routine
def _subtract_gold(gold: Ints, nodes: Floats) -> None:
    for t in range(len(nodes)):
        if gold[t] != NO_LABEL:
            residual = nodes[t, gold[t]] - 1.0
            if residual > -1e-9:
                nodes[t, gold[t]] = 0.0
                others = row_norm(nodes, t)
                residual = -others if abs(residual + others) < 1e-14 else residual
            nodes[t, gold[t]] = residual
