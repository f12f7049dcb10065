"""Checking the parameters that all estimators share."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_random_state

from sksoftmargin._compile.threads import count_threads
from sksoftmargin._core.parameters import check_count, check_number, check_option
from sksoftmargin._estimators.decoding import check_decoder
from sksoftmargin._objective.losses import LOSSES, Loss
from sksoftmargin._solvers.table import SOLVERS, check_solver

_RULE_PASSES = 20


class Settings(NamedTuple):
    loss: Loss
    solver: str
    beta: float  # inf for the losses that ignore it
    C: float
    l1_ratio: float
    tol: float
    max_iter: int
    keeps_state: bool  # for a warm start


def _check_other_parameters(estimator: Any) -> None:
    """Check those that are no part of ``Settings``, also where this fit will not use them."""
    for name in "fit_intercept", "warm_start", "early_stopping":
        if not isinstance(getattr(estimator, name), bool | np.bool_):
            raise TypeError(f"{name} must be True or False, not {getattr(estimator, name)!r}.")
    for name in "n_hidden_states", "n_init", "n_iter_no_change":
        check_count(getattr(estimator, name), name)
    check_number(estimator.validation_fraction, "validation_fraction", positive=True, most=0.99)
    count_threads(estimator.n_jobs)
    if not isinstance(estimator.verbose, bool | np.bool_):
        check_number(estimator.verbose, "verbose")
    if not (estimator.scoring is None or callable(estimator.scoring)):
        check_option(estimator.scoring, "scoring", get_scorer_names())
    try:
        check_random_state(estimator.random_state)
    except ValueError as error:
        raise ValueError(f"random_state must be None, a seed or a RandomState: {error}") from None


def check_settings(estimator: Any, streams: bool = False) -> Settings:
    """Check the parameters and how they go together; ``streams`` is for ``partial_fit``."""
    loss = LOSSES[check_option(estimator.loss, "loss", LOSSES)]
    beta = check_number(estimator.beta, "beta", positive=True, most=math.inf)
    if beta == math.inf and loss.uses_beta and not (loss.uses_cost and loss.clamps):
        raise ValueError(
            f"loss={loss.name!r} needs a finite beta; at beta=inf use loss='softmax_margin'."
        )
    solver = check_option(estimator.solver, "solver", SOLVERS)
    check_solver(solver, loss, streams=streams)
    if streams and str(getattr(estimator, "class_weight", None)) == "balanced":
        raise ValueError(
            "partial_fit cannot tell from one batch what class_weight='balanced' is. Give a "
            "mapping, which sklearn.utils.class_weight.compute_class_weight can work out."
        )
    solver = "online" if streams or loss.is_online_rule else solver
    l1_ratio = check_number(estimator.l1_ratio, "l1_ratio", most=1)
    if l1_ratio and loss.is_online_rule:
        raise ValueError(f"loss={loss.name!r} takes no l1_ratio; loss='max_margin' does.")
    check_decoder(estimator, loss.name, beta if loss.uses_beta else math.inf)
    _check_other_parameters(estimator)
    max_iter = _RULE_PASSES if loss.is_online_rule else SOLVERS[solver].max_iter
    return Settings(
        loss=loss,
        solver=solver,
        beta=beta if loss.uses_beta else math.inf,
        C=check_number(estimator.C, "C", positive=True),
        l1_ratio=l1_ratio,
        tol=check_number(estimator.tol, "tol"),
        max_iter=check_count(
            max_iter if estimator.max_iter is None else estimator.max_iter, "max_iter"
        ),
        keeps_state=bool(estimator.warm_start),
    )
