"""The public function, and what it accepts. Importing this module does not need Dask."""

from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sksoftmargin._estimators.base import adopt
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._estimators.classifier import SoftmaxMarginClassifier
from sksoftmargin._estimators.settings import Settings, check_settings
from sksoftmargin._objective.losses import LOSSES
from sksoftmargin._solvers.table import SOLVERS
from sksoftmargin._wrapped import unwrap
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import take_over

Estimator = TypeVar("Estimator")

_SOLVERS = "auto", "dual", "lbfgs"
_UNSUPPORTED = "early_stopping", "warm_start", "transition_features", "durations"


def fit_sharded(estimator: Estimator, shards: Any, *, client: Any = None) -> Estimator:
    """Fit an estimator on shards that stay on the workers of a Dask cluster.

    The result is the optimum that ``fit`` finds on all shards together, with the same proof in
    ``dual_gap_``. Only labels, feature names, counts and weights travel. If the fit fails or is
    interrupted, the estimator stays as it was. Read more in :doc:`/scaling`.

    Parameters
    ----------
    estimator : estimator
        A :class:`~sksoftmargin.SoftmaxMarginClassifier`, a
        :class:`~sksoftmargin.ChainSoftmaxMarginTagger`, or a pipeline of
        :class:`~sksoftmargin.features.TokenFeatures` and that tagger. The objective must be
        convex, and the solver ``"auto"``, ``"dual"`` or ``"lbfgs"``.
    shards : list of Dask futures or delayed objects, or Dask bag
        Each future or delayed object gives a pair ``(X, y)``, as ``fit`` takes them. A bag holds
        one pair ``(x, y)`` for each example, and its partitions are the shards. A shard that is
        made again after a worker has died must come out the same.
    client : dask.distributed.Client, default=None
        By default the current client. If there is none, a local cluster runs on threads of this
        process for as long as the fit takes. Inside a Dask task it is the worker's client.

    Returns
    -------
    estimator
        The estimator, fitted. Its ``n_iter_`` and ``max_iter`` count rounds, in each of which
        weights go out to the shards and one sum comes back.

    Notes
    -----
    In a round, each shard makes one pass of the dual solver. On dense features at a moderate beta,
    ``"auto"`` sums gradients for L-BFGS instead. A worker holds its shards encoded, and two copies
    of their dual variables. Those of a lost worker start afresh, and the gap stays a proof.

    Examples
    --------
    >>> import dask
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> from sksoftmargin.distributed import fit_sharded
    >>> @dask.delayed
    ... def read(words, tags):
    ...     return [[{"word": word} for word in words.split()]], [tags.split()]
    >>> shards = [read("they fish", "PRON VERB"), read("the fish", "DET NOUN")]
    >>> tagger = fit_sharded(ChainSoftmaxMarginTagger(), shards)
    >>> tagger.predict([[{"word": "the"}, {"word": "boat"}]])[0]
    ['DET', 'NOUN']
    """
    if find_spec("distributed") is None:
        raise ImportError('fit_sharded needs Dask: pip install "sksoftmargin[distributed]".')
    from sksoftmargin.distributed._cluster import connect
    from sksoftmargin.distributed._training import train

    *transformers, last = _list_steps(estimator)
    settings, blank = _check_supported(last), clone(last)
    blank.random_state = last.random_state  # A generator is drawn from, as in fit.
    with connect(client, shards) as cluster:
        features, solution = train(cluster, next(iter(transformers), None), blank, settings, shards)
    adopt(last, solution)
    for transformer in transformers:
        take_over(transformer, features)
    return estimator


def _list_steps(estimator: Any) -> list[Any]:
    """Return the model, after its transformer if it has one."""
    nesting = unwrap(estimator, fitted=False)
    is_plain = all(isinstance(layer, Pipeline) for layer in nesting.layers)
    steps = [*nesting.transformers, nesting.core] if is_plain else [estimator]
    match steps:
        case [SoftmaxMarginClassifier() | ChainSoftmaxMarginTagger()]:
            return steps
        case [TokenFeatures(), ChainSoftmaxMarginTagger()]:
            return steps
    raise TypeError(
        f"fit_sharded cannot fit {' followed by '.join(type(step).__name__ for step in steps)}. It "
        "takes SoftmaxMarginClassifier, ChainSoftmaxMarginTagger, or a pipeline of TokenFeatures "
        "and that tagger; apply any other transformer as the shards are made."
    )


def _check_supported(model: Any) -> Settings:
    settings = check_settings(model)
    convex = [name for name, loss in LOSSES.items() if SOLVERS["dual"].trains(loss)]
    choices = {"loss": convex, "solver": _SOLVERS, "n_hidden_states": [1]}
    for name, allowed in choices.items():
        if getattr(model, name) not in allowed:
            raise ValueError(
                f"fit_sharded does not support {name}={getattr(model, name)!r}; use "
                f"{' or '.join(map(repr, allowed))}."
            )
    for name in _UNSUPPORTED:
        value = getattr(model, name, None)
        if value is not None and not np.array_equal(value, False):
            raise ValueError(f"fit_sharded does not support {name}={value!r:.60}.")
    return settings
