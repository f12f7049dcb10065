"""Finding our estimator inside pipelines, searches and other wrappers."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


class Unwrapped(NamedTuple):
    """The innermost estimator, and what its input goes through."""

    model: Any
    transformers: tuple[Any, ...] = ()
    prefix: str = ""  # of the model's fit parameters, as pipelines spell them

    def transform(self, X: Any) -> Any:
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X


def unwrap(estimator: Any) -> Unwrapped:
    """Look inside any nesting of wrappers, at their fitted parts where they have them."""
    if isinstance(estimator, FrozenEstimator):
        return unwrap(estimator.estimator)
    if isinstance(estimator, Pipeline):
        *earlier, (name, last) = estimator.steps
        model, transformers, prefix = unwrap(last)
        own = (step for _, step in earlier if step not in (None, "passthrough"))
        return Unwrapped(model, (*own, *transformers), f"{name}__{prefix}")
    if hasattr(estimator, "refit") and hasattr(estimator, "estimator"):  # any search
        return unwrap(getattr(estimator, "best_estimator_", estimator.estimator))
    if getattr(estimator, "_is_calibrator", False):  # It hands on fit parameters itself.
        return unwrap(getattr(estimator, "estimator_", estimator.estimator))._replace(prefix="")
    return Unwrapped(estimator)


def fit_weighted(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Any:
    """Fit an estimator, and see that any weights reach the model inside it."""
    if sample_weight is None:
        return estimator.fit(X, y)
    prefix = "" if get_config()["enable_metadata_routing"] else unwrap(estimator).prefix
    return estimator.fit(X, y, **{f"{prefix}sample_weight": sample_weight})
