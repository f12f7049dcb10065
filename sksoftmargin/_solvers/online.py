"""The averaged perceptron, averaged MIRA and averaged stochastic (sub)gradient.

They are those of Collins (2002), Crammer and others (2006) and Xiao (2010). All three subtract a
multiple of one example's gradient from a table. The stochastic gradient is in its dual-averaging
form: after ``clock`` passes the weights are

    shrink(table, clock * lasso) / (1 / rate + clock * ridge),

so the penalty is applied where a weight is read and a step costs only the example's non-zeros.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.tables import blend, inner
from sksoftmargin._compile.threads import run_shares
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.base import inner_parts
from sksoftmargin._inference.direction import Direction, add_direction
from sksoftmargin._inference.linear import Weights
from sksoftmargin._inference.scorer import fit_buffer, score_parts, set_gradient
from sksoftmargin._objective.centring import Centring
from sksoftmargin._objective.examples import Examples, Workspace, load_pair_weights
from sksoftmargin._objective.losses import example_loss
from sksoftmargin._objective.problem import Problem
from sksoftmargin._solvers.run import Progress, Run

# A stream's intercepts take steps that suit about so many nodes, since its length is unknown.
_STREAM_NODES = 50
# A stream's features are centred anew until their means come from so many examples.
_CENTRING_EXAMPLES = 10


@dataclass
class OnlineState:
    """All that is needed to go on. The mean of the tables so far is table - lag / n_steps."""

    table: Floats
    lag: Floats
    rate: float
    n_steps: int = 0
    clock: float = 0.0
    mean_clock: float = 0.0
    # The centring of the features, and the number of examples that it came from.
    means: Floats = field(default_factory=lambda: np.empty(0))
    bias: float = 1.0
    n_centred: int = _CENTRING_EXAMPLES


class _Rule(NamedTuple):
    """The step is ``weight * limit``; if capped, no longer than would bring the loss to zero."""

    limit: float
    is_capped: bool
    inverse_rate: float
    ridge: float
    lasso: float
    tick: float  # what a step adds to the clock


def _rule_for(problem: Problem, rate: float, tick: float) -> _Rule:
    penalty = problem.penalty
    if not problem.loss.is_online_rule:
        return _Rule(1.0, True, 1 / rate, penalty.ridge, penalty.lasso, tick)
    is_mira = problem.loss.uses_cost
    return _Rule(penalty.C if is_mira else 1.0, is_mira, 1.0, 0.0, 0.0, tick)


def start_online(problem: Problem, weights: Floats, clock: float, n_steps: int = 0) -> OnlineState:
    """Return a state whose weights, and their mean over ``n_steps``, are the given ones."""
    rate = 2 / (max(problem.statistics.mean_square, 1.0) * problem.initial_beta)
    rule = _rule_for(problem, rate, 0.0)
    table = weights * (rule.inverse_rate + clock * rule.ridge)
    table += problem.penalty.signs(weights) * clock * rule.lasso
    centring = problem.centring.means.ravel(), problem.centring.bias, len(problem.active)
    return OnlineState(table, np.zeros(table.shape), rate, n_steps, clock, clock, *centring)


def resume_stream(
    batch: Problem, table: Floats, state: OnlineState | None, n_seen: int
) -> tuple[Problem, OnlineState]:
    """Centre a batch as its stream is, and return it with a state whose mean is the model's table.

    The weights enter the mean as if from ``n_seen`` examples if ``state`` does not give them: they
    may have been assigned, or come from another solver.
    """
    features, n_centred = batch.examples.scorer.features, len(batch.active)
    centring = batch.find_centring(_STREAM_NODES)
    if state is not None and state.table.shape == table.shape:
        means = state.means.reshape(centring.means.shape) if features.bias else centring.means
        if state.n_centred >= _CENTRING_EXAMPLES or not means.any():
            problem = batch.centred(Centring(means, state.bias))
            mean = problem.centring.to_model(mean_weights(problem, state))
            if np.allclose(mean, table, rtol=0, atol=1e-10 * np.abs(table).max()):
                return problem, state
        else:
            n_centred += state.n_centred
            blended = means + (centring.means - means) * len(batch.active) / n_centred
            # A sparse column stays centred only while every batch asks for that.
            blended.flat[
                np.flatnonzero((means * centring.means).flat[: features.n_sparse] == 0)
            ] = 0
            centring = centring._replace(means=blended)
    problem = batch.centred(centring)
    state = start_online(problem, centring.from_model(table), 1.0, n_seen)
    state.n_centred = n_centred
    return problem, state


def mean_weights(problem: Problem, state: OnlineState) -> Floats:
    rule, clock = _rule_for(problem, state.rate, 0.0), state.mean_clock
    table = state.table - state.lag / max(state.n_steps, 1)
    scale = 1 / (rule.inverse_rate + clock * rule.ridge)
    return problem.penalty.form(Weights(table, clock * rule.lasso, scale))


def run_pass(problem: Problem, state: OnlineState, order: Ints, ticks: bool) -> Floats:
    """Step on each example in turn. Return the sums of the losses met and of the dual values."""
    rule = _rule_for(problem, state.rate, ticks / len(order))
    direction = problem.examples.scorer.new_direction()
    form, sums = problem.form(problem.beta), np.zeros(2)

    def learn(thread: int, piece: Ints) -> None:
        so_far = state.table, state.lag, state.n_steps, state.clock
        examples, work = problem.threads[thread]
        _learn(examples, work, piece, form, rule, direction, *so_far, sums)
        state.n_steps += len(piece)
        middle = state.clock + rule.tick * len(piece) / 2
        state.mean_clock += (middle - state.mean_clock) * len(piece) / state.n_steps
        state.clock += rule.tick * len(piece)

    run_shares(learn, [order], problem.work)
    return sums


def steps(run: Run) -> Iterator[Progress]:
    problem, monitor, rng = run.problem, run.monitor, run.rng
    state = run.online = start_online(problem, monitor.weights, clock=0.0)
    monitor.solver = "online"
    # Each pass is a dual point, and so is their mean, in which later passes count for more.
    # The mean of those means has less noise, to which the intercepts' part of the gap is prone.
    descents, values, n_passes = np.zeros((2, *problem.shape)), np.zeros(2), 0
    recent = [np.inf] * 5
    while not monitor.is_done:
        before = state.table.copy() if problem.is_convex else state.table
        loss, pass_value = run_pass(problem, state, rng.permutation(problem.active), ticks=True)
        n_passes += 1
        if problem.loss.is_online_rule:
            monitor.is_stationary = loss == 0
            monitor.end_pass(mean_weights(problem, state), (loss, np.inf))
            continue
        weights = mean_weights(problem, state)
        monitor.offer(weights, problem(weights))
        if problem.is_convex:
            share = 3 / (n_passes + 2)
            descent, value = state.table - before, pass_value
            for i in 0, 1:
                blend(descents[i], 1 - share, share, descent)
                values[i] += share * (value - values[i])
                descent, value = descents[i], values[i]
                monitor.prove(problem.penalty.dual_value(value, descent))
        else:
            recent = [*recent[1:], monitor.objective]
            tolerance = monitor.tolerance(monitor.objective, monitor.objective)
            monitor.is_stationary = recent[0] - recent[-1] <= tolerance
        monitor.end_pass(monitor.weights)
        # Give the intercepts back what the pass's share of the ridge took from them.
        rows, penalty = problem.penalty.intercepts, problem.penalty
        refund = (penalty.ridge - penalty.intercept_ridge) * weights[rows]
        if problem.is_convex:
            # Steps that fall as 1 / clock suit a ridge. The intercepts have next to none, so they
            # also take a step of gradient descent, or that of a rare label would never arrive.
            curvature = problem.initial_beta * problem.statistics.column_squares[rows, np.newaxis]
            slope = descents[0, rows] - penalty.intercept_ridge * weights[rows]
            refund += slope / curvature * (1 / state.rate + state.clock * penalty.ridge)
        state.table[rows] += refund
        state.lag[rows] += state.n_steps * refund
        if n_passes & (n_passes - 1) == 0 and not monitor.is_done:
            # Start the mean anew whenever the passes have doubled, to forget the early weights.
            state.lag[:], state.n_steps = 0.0, 0
        yield Progress(n_passes * problem.statistics.pass_work, monitor.gap)
    if problem.loss.is_online_rule:
        weights = mean_weights(problem, state)
        monitor.weights, monitor.objective = weights, problem(weights)


# table -= step * dl_n/dw;  lag -= (steps so far) * step * dl_n/dw
@kernel
def _learn(
    examples: Examples,
    work: Workspace,
    indices: Ints,
    form: Any,
    rule: _Rule,
    direction: Direction,
    table: Floats,
    lag: Floats,
    n_steps: int,
    clock: float,
    sums: Floats,
) -> None:
    for i, n in enumerate(indices):
        now = clock + i * rule.tick
        weights = Weights(table, now * rule.lasso, 1.0 / (rule.inverse_rate + now * rule.ridge))
        load_pair_weights(examples, weights, form.beta, work.pair_weights)
        scores = score_parts(examples.scorer, n, weights, work.pair_weights, work.scores)
        residual, weight = fit_buffer(examples.scorer, n, work.marginals), examples.weight[n]
        loss, _ = example_loss(form, examples, work, n, scores, residual)
        if inner(residual.nodes, residual.nodes) == 0.0:
            continue
        step = weight * rule.limit
        curvature = weights.scale * set_gradient(examples.scorer, n, residual, direction)
        if rule.is_capped and step * curvature > loss:
            step = max(loss, 0.0) / curvature
        add_direction(direction, -step, table)
        add_direction(direction, -step * (n_steps + i), lag)
        # A tie that is broken wrongly has no loss, yet is a mistake.
        sums[0] += weight * max(loss, 1e-300)
        sums[1] += step * (loss - inner_parts(residual, scores))
