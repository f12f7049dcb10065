"""The candidates of a search: the default ones, and the order in which to fit them."""

import inspect
import numbers
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from sksoftmargin._core.parameters import check_number
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.classifying import BaseClassifier
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._input.user_structure import has_marginals
from sksoftmargin._meta.search_scorers import can_score
from sksoftmargin._meta.wrapped import unwrap

Parameters = dict[str, Any]

# A warm start bridges these, for they change neither the data nor the shape of the solution.
_BRIDGED = "beta", "C", "cost", "l1_ratio", "decoder", "threshold"
# What all estimators have is no part of the preparation. A tagger's constraints, say, can be.
_OF_TRAINING = *_BRIDGED, *inspect.signature(BaseClassifier).parameters


def default_grid(estimator: Any, extra: Parameters, scoring: Any = None) -> list[Parameters]:
    """Return a grid from a CRF to a structured SVM, with values of C that follow beta."""
    _, (*_, prefix), model = unwrap(estimator, fitted=False)
    if not isinstance(model, BaseStructuredEstimator):
        raise TypeError(
            f"There is no default grid for a {type(model).__name__}; give param_grid, or use "
            "GridSearchCV."
        )
    beta_name, C_name = f"{prefix}beta", f"{prefix}C"
    betas = [
        beta
        for beta in _default_betas(model)
        if beta < np.inf or can_score(clone(estimator).set_params(**{beta_name: beta}), scoring)
    ]
    if not betas and beta_name not in extra:
        raise ValueError(
            f"scoring={scoring!r} needs probabilities, which this {type(model).__name__} has at no "
            "beta. Choose another scorer or loss, or calibrate the estimator."
        )
    grid = []
    for beta in extra.get(beta_name, betas):
        unit = max(1 / check_number(beta, "beta", positive=True, most=np.inf), 0.1)
        grid.append({C_name: [unit / 10, unit, unit * 10]} | extra | {beta_name: [beta]})
    return grid


def _default_betas(model: Any) -> list[float]:
    settings = check_settings(clone(model).set_params(beta=1.0, C=1.0))
    can_sum = not hasattr(model, "structure") or has_marginals(
        model.structure
    )  # A user's structure may have argmax alone.
    betas = [0.01, 1.0, 4.0, 10.0] if settings.loss.uses_beta and can_sum else []
    try:
        check_settings(clone(model).set_params(beta=np.inf, C=1.0))
    except ValueError:
        return betas  # This loss or decoder needs a finite beta.
    has_cost = model.cost is not None and not np.array_equal(model.cost, 0)
    return [*betas, np.inf] if has_cost or not betas else betas


def warn_if_on_edge(search: Any) -> None:
    """Warn if the score was still rising at the winner's C, and the grid went no further."""
    if not hasattr(search, "best_score_"):
        return  # No score picked a winner.
    name, best = f"{unwrap(search.estimator, fitted=False).prefixes[-1]}C", search.best_params_
    scores = search.cv_results_[f"mean_test_{search.refit if search.multimetric_ else 'score'}"]
    rivals = {
        candidate[name]: score
        for candidate, score in zip(search.cv_results_["params"], scores)
        if candidate is not best and all(candidate[key] is best[key] for key in best if key != name)
    }
    if not rivals or min(rivals) <= best[name] <= max(rivals):
        return
    if all(score < search.best_score_ for score in rivals.values()):
        side, factor = ("least", 0.1) if best[name] < min(rivals) else ("greatest", 10)
        warnings.warn(
            f"The best candidate, {best}, is on the edge of the default grid: its C is the {side} "
            f"tried at that beta. Try C={best[name] * factor:g} too, with param_grid or "
            "extra_grid, or scale the features.",
            stacklevel=3,
        )


def plan_paths(estimator: Any, candidates: list[Parameters]) -> list[list[list[int]]]:
    """Group the candidates that can share prepared data, and order those into warm walks."""
    paths: dict[Any, dict[Any, list[tuple[list[float], int]]]] = {}
    for index, candidate in enumerate(candidates):
        configured = clone(estimator).set_params(**clone(candidate, safe=False))
        prefix = unwrap(configured, fitted=False).prefixes[-1]
        values = (candidate.get(f"{prefix}{name}") for name in ("beta", "C"))
        position = [float(value) if isinstance(value, numbers.Real) else 0.0 for value in values]
        walks = paths.setdefault(key_without(candidate, prefix, _OF_TRAINING), {})
        walks.setdefault(key_without(candidate, prefix, _BRIDGED), []).append((position, index))
    return [[[n for _, n in sorted(walk)] for walk in walks.values()] for walks in paths.values()]


def key_without(candidate: Parameters, prefix: str, names: tuple[str, ...]) -> Any:
    """Return a key that is equal for candidates that differ only in some of the model's names."""
    ignored = tuple(f"{prefix}{name}__" for name in names)
    # A grid repeats the same objects, which need be neither hashable nor comparable.
    return frozenset(
        (name, repr(value) if isinstance(value, numbers.Real | str) else id(value))
        for name, value in candidate.items()
        if not f"{name}__".startswith(ignored)
    )
