"""The candidates of a search: the default ones, and the order in which to fit them."""

import inspect
import itertools
import numbers
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from sksoftmargin._core.parameters import check_number
from sksoftmargin._estimators.base import BaseStructuredEstimator
from sksoftmargin._estimators.classifying import BaseClassifier
from sksoftmargin._estimators.settings import check_settings
from sksoftmargin._input.user_structure import has_marginals
from sksoftmargin._meta.search_scorers import can_score
from sksoftmargin._wrapped import unwrap

Parameters = dict[str, Any]

# A warm start bridges these, for they change neither the data nor the shape of the solution.
_BRIDGED = "beta", "C", "cost", "l1_ratio", "decoder", "threshold"
# Candidates that differ only in these share prepared data. Early stopping is not among them,
# since it changes how a recording is cut.
_OF_TRAINING = *_BRIDGED, *inspect.signature(BaseClassifier).parameters.keys() - {"early_stopping"}
_MOST_STEPS = 8  # C goes with the inverse square of the features' size, so this allows for 10,000.


class Cell(NamedTuple):
    """A candidate of the default search."""

    beta: float
    step: int  # C is 10 ** step times the usual one for beta.
    extra: int  # which combination of the other parameters


class DefaultGrid:
    """Betas from a CRF to a structured SVM, with values of C that follow beta."""

    def __init__(self, estimator: Any, extra: Parameters, scoring: Any) -> None:
        _, (*_, self.prefix), model = unwrap(estimator, fitted=False)
        if not isinstance(model, BaseStructuredEstimator):
            raise TypeError(
                f"There is no default grid for a {type(model).__name__}; give param_grid, or use "
                "GridSearchCV."
            )
        name = f"{self.prefix}beta"
        betas = [
            beta
            for beta in _default_betas(model)
            if beta < np.inf or can_score(clone(estimator).set_params(**{name: beta}), scoring)
        ]
        if not betas and name not in extra:
            raise ValueError(
                f"scoring={scoring!r} needs probabilities, which this {type(model).__name__} has "
                "at no beta. Choose another scorer or loss, or calibrate the estimator."
            )
        self._betas = [each[name] for each in ParameterGrid({name: extra.get(name, betas)})]
        for beta in self._betas:
            check_number(beta, "beta", positive=True, most=np.inf)
        others = {key: extra[key] for key in extra if key != name}
        self._extras: list[Parameters] = list(ParameterGrid(others))
        self._tol, self._most_steps = model.tol, 0 if f"{self.prefix}C" in extra else _MOST_STEPS

    def cells(self) -> list[Cell]:
        steps = (-1, 0, 1) if self._most_steps else (0,)
        cells = itertools.product(dict.fromkeys(self._betas), steps, range(len(self._extras)))
        # A hard margin with a large C is by far the slowest fit, so it waits until it is wanted.
        return [cell for cell in map(Cell._make, cells) if cell.beta < np.inf or cell.step < 1]

    def params(self, cell: Cell) -> Parameters:
        unit, factor = max(1 / cell.beta, 0.1), 10 ** abs(cell.step)
        C = unit / factor if cell.step < 0 else unit * factor
        return {f"{self.prefix}C": C, f"{self.prefix}beta": cell.beta} | self._extras[cell.extra]

    def own_tol(self, cell: Cell) -> float:
        return check_number(self.params(cell).get(f"{self.prefix}tol", self._tol), "tol")

    def along_C(self, cell: Cell) -> list[Cell]:
        steps = cell.step - 1, cell.step + 1
        return [cell._replace(step=step) for step in steps if abs(step) <= self._most_steps]

    def along_beta(self, cell: Cell) -> list[Cell]:
        betas = sorted(set(self._betas))
        place = betas.index(cell.beta)
        return [cell._replace(beta=beta) for beta in betas[max(place - 1, 0) : place + 2]]


def _default_betas(model: Any) -> list[float]:
    settings = check_settings(clone(model).set_params(beta=1.0, C=1.0))
    # A user's structure may have argmax alone.
    can_sum = not hasattr(model, "structure") or has_marginals(model.structure)
    betas = [0.01, 1.0, 4.0, 10.0] if settings.loss.uses_beta and can_sum else []
    try:
        check_settings(clone(model).set_params(beta=np.inf, C=1.0))
    except ValueError:
        return betas  # This loss or decoder needs a finite beta.
    has_cost = model.cost is not None and not np.array_equal(model.cost, 0)
    return [*betas, np.inf] if has_cost or not betas else betas


def plan_paths(
    estimator: Any, candidates: list[Parameters], *, bridges_beta: bool
) -> dict[Any, list[list[int]]]:
    """Group the candidates that can share prepared data, and order those into warm walks."""
    bridged = tuple(name for name in _BRIDGED if bridges_beta or name != "beta")
    paths: dict[Any, dict[Any, list[tuple[list[float], int]]]] = {}
    for index, candidate in enumerate(candidates):
        configured = clone(estimator).set_params(**clone(candidate, safe=False))
        prefix = unwrap(configured, fitted=False).prefixes[-1]
        values = (candidate.get(f"{prefix}{name}") for name in ("beta", "C"))
        position = [float(value) if isinstance(value, numbers.Real) else 0.0 for value in values]
        walks = paths.setdefault(_key_without(candidate, prefix, _OF_TRAINING), {})
        walks.setdefault(_key_without(candidate, prefix, bridged), []).append((position, index))
    return {
        key: [[index for _, index in sorted(walk)] for walk in walks.values()]
        for key, walks in paths.items()
    }


def _key_without(candidate: Parameters, prefix: str, names: tuple[str, ...]) -> Any:
    """Return a key that is equal for candidates that differ only in some of the model's names."""
    ignored = tuple(f"{prefix}{name}__" for name in names)
    # A grid repeats the same objects, which need be neither hashable nor comparable.
    return frozenset(
        (name, repr(value) if isinstance(value, numbers.Real | str) else id(value))
        for name, value in candidate.items()
        if not f"{name}__".startswith(ignored)
    )
