"""The losses: a table of what each one is, and its value and gradient on one example."""

from typing import Any, NamedTuple

from sksoftmargin._compile.jit import implements, method, routine
from sksoftmargin._compile.tables import copy, row_norm
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import (
    NO_LABEL,
    Parts,
    add_pairs,
    add_parts,
    center_scores,
    clear_parts,
    covariance,
    fixed_score,
    maximize,
    pair_score,
    scale_parts,
)
from sksoftmargin._inference.scorer import fit_buffer
from sksoftmargin._objective.examples import Examples, Workspace
from sksoftmargin._objective.target import add_clamp, add_cost, maximize_augmented


class Loss(NamedTuple):
    """A row of the loss table. All but risk are A[s + cost] - A[s + clamp]."""

    name: str
    uses_cost: bool  # or else the cost is 0
    uses_beta: bool  # or else beta is inf
    clamps: bool  # the second term keeps to the observed labels, or else it is free
    is_expectation: bool = False
    is_online_rule: bool = False  # a rule for updates, which claims to minimise nothing
    is_penalized: bool = True


LOSSES = {
    loss.name: loss
    for loss in [
        Loss("softmax_margin", True, True, True),
        Loss("log_likelihood", False, True, True),
        Loss("max_margin", True, False, True),
        Loss("jensen_risk", True, True, False),
        Loss("risk", True, True, False, is_expectation=True),
        Loss("perceptron", False, False, True, is_online_rule=True, is_penalized=False),
        Loss("mira", True, False, True, is_online_rule=True),
    ]
}


class AgainstGold(NamedTuple):
    """The clamp leaves one labelling, so the second term needs no inference."""

    beta: float


class AgainstClamp(NamedTuple):
    beta: float
    clamps: bool


class Expectation(NamedTuple):
    beta: float


@method
def example_loss(
    form: Any, examples: Examples, work: Workspace, n: int, scores: Parts, gradient: Parts
) -> tuple[float, float]:
    """Return example n's loss and expected cost. The node scores may be shifted.

    Unless ``gradient`` has no nodes, write the loss's derivatives by the scores to it.
    """
    raise NotImplementedError


# l = A[s + D] - s(gold), whose gradient is the marginals less gold's indicators
@implements(example_loss, AgainstGold)
def _against_gold(
    form: AgainstGold, examples: Examples, work: Workspace, n: int, scores: Parts, gradient: Parts
) -> tuple[float, float]:
    structure, target = examples.structure, examples.target
    gold = target.gold[target.offsets[n] : target.offsets[n + 1]]
    labels = work.labels[: len(scores.nodes)]
    gold_score = center_scores(structure, gold, scores.nodes)
    gold_score += pair_score(structure, n, gold, scores.pairs)
    value, cost = maximize_augmented(
        target, structure, n, scores, form.beta, work.edited, labels, gradient
    )
    if len(gradient.nodes):
        _subtract_gold(gold, gradient.nodes)
        add_pairs(structure, n, gold, -1.0, gradient.pairs)
        cost += fixed_score(structure, n, gradient)  # Like a cost, it does not vary with w.
    return value - gold_score, cost


# l = A[s + D] - A[s + clamp], whose gradient is the difference of the two terms' marginals
@implements(example_loss, AgainstClamp)
def _against_clamp(
    form: AgainstClamp, examples: Examples, work: Workspace, n: int, scores: Parts, gradient: Parts
) -> tuple[float, float]:
    structure, target = examples.structure, examples.target
    edited, labels = work.edited[: len(scores.nodes)], work.labels[: len(scores.nodes)]
    value, cost = maximize_augmented(
        target, structure, n, scores, form.beta, edited, labels, gradient
    )
    if form.clamps:
        add_clamp(target, n, scores.nodes, edited)
    else:
        copy(edited, scores.nodes)
    clamped = Parts(work.spare.nodes[: len(gradient.nodes)], work.spare.pairs[: len(scores.pairs)])
    value -= maximize(structure, n, Parts(edited, scores.pairs), form.beta, labels, clamped)
    if len(gradient.nodes):
        add_parts(gradient, -1.0, clamped)
    return value, cost


# l = E_p[D], whose gradient is beta Cov_p[D, parts]
@implements(example_loss, Expectation)
def _expectation(
    form: Expectation, examples: Examples, work: Workspace, n: int, scores: Parts, gradient: Parts
) -> tuple[float, float]:
    cost = fit_buffer(examples.scorer, n, work.spare)
    clear_parts(cost)
    add_cost(examples.target, n, cost.nodes, cost.nodes)
    out = gradient if len(gradient.nodes) else fit_buffer(examples.scorer, n, work.marginals)
    risk = covariance(examples.structure, n, scores, form.beta, cost, out)
    scale_parts(out, form.beta)
    return risk, risk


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
