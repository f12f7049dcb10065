"""The folds of our searches and calibration, and out-of-fold predictions of taggers."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed

from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.text import without_spacy_dicts
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.frames import is_column, is_frame, to_array
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.labels import is_label, observe, require_y, sorted_classes, spell_out
from sksoftmargin._input.long_table import label_column, read_labels
from sksoftmargin._input.sample_costs import as_costs, list_cost_tables, read_cost_table
from sksoftmargin._input.sequences import list_sequences
from sksoftmargin._input.splits import DEFAULT_FOLDS, Splits, is_default_cv, make_splits
from sksoftmargin._input.weights import check_weights
from sksoftmargin._meta.table_tagger import row_number_params, takes_table, whole_sequences
from sksoftmargin._wrapped import sample_params

Result = TypeVar("Result")


def rereadable(X: Any) -> Any:
    """Read generators, of examples or of their tokens, into lists."""
    if not isinstance(X, Iterator | list | tuple):
        return X
    return [list(as_yielded(x)) if isinstance(x, Iterator) else x for x in as_yielded(X)]


class Labelled(NamedTuple):
    """Examples with their labellings, weights and costs, in a form that can be split."""

    X: Any
    y: Any
    weight: Floats | None
    costs: Any
    rows: Ints | None = None  # of the whole table, if this is a part of one

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: ArrayLike | None, sample_cost: Any) -> Self:
        require_y(y)
        X, y = rereadable(X), list_sequences(spell_out(without_spacy_dicts(y)), "y")
        weight = None if sample_weight is None else check_weights(sample_weight, len(y))
        costs = None if sample_cost is None else list_cost_tables(sample_cost, len(y), "example")
        return cls(X, y, weight, costs)

    def take(self, indices: Ints) -> Self:
        weight = None if self.weight is None else self.weight[indices]
        X, y = safe_indexing(self.X, indices), safe_indexing(self.y, indices)
        if self.costs is None:
            return type(self)(X, y, weight, None)
        # A part may lack some labels, and then has no column for them.
        classes = _classes_of(self.y)
        is_present = np.isin(classes, _classes_of(y))
        costs = [
            read_cost_table(self.costs[n], len(self.y[n]), classes, "token", f"sample_cost[{n}]")
            for n in np.arange(len(self.y))[indices]
        ]
        return type(self)(X, y, weight, [table[:, is_present] for table in costs])

    def fit(self, estimator: Any) -> Any:
        params = sample_params(estimator, sample_weight=self.weight, sample_cost=self.costs)
        params |= {} if self.rows is None else row_number_params(estimator, self.rows)
        return estimator.fit(self.X, self.y, **params)


class LabelledRows(Labelled):
    """The same for a table, which has a label, a weight and costs for each row."""

    def take(self, indices: Ints) -> Self:
        X, y, weight, costs = (
            None if each is None else safe_indexing(each, indices) for each in self[:4]
        )
        if costs is not None and not is_frame(costs):  # A frame's columns are read by name.
            classes, present = (_classes_of([read_labels(each)]) for each in (self.y, y))
            costs = costs[:, np.isin(classes, present)]
        rows = np.arange(len(self.y)) if self.rows is None else self.rows
        return type(self)(X, y, weight, costs, rows[indices])


def read_labelled(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None, sample_cost: Any
) -> Labelled:
    """Read the arguments of an estimator's ``fit``."""
    if not takes_table(estimator):
        return Labelled.read(X, y, sample_weight, sample_cost)
    require_y(y)
    y = label_column(y)
    y = y if is_column(y) else read_labels(y)  # A column may know the order of its categories.
    weight = None if sample_weight is None else check_weights(sample_weight, len(y), "row")
    costs = sample_cost if sample_cost is None or is_frame(sample_cost) else as_costs(sample_cost)
    return LabelledRows(X, y, weight, costs)


def split_for(estimator: Any, X: Any, y: Any, cv: Any, groups: ArrayLike | None) -> Splits:
    """Return a tagger's folds, of which our own keep the sequences of a table whole."""
    check_consistent_length(X, y)
    if takes_table(estimator) and is_default_cv(cv):
        y, groups = read_labels(y), whole_sequences(estimator, X, y, groups)
    return make_splits(cv, X, y, groups)


def search_folds(
    estimator: Any, cv: Any, X: Any, y: Any, params: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return the ``cv`` of a search, and the parameters of ``fit`` that are still needed."""
    if y is not None and takes_table(estimator):
        params = row_number_params(estimator, np.arange(len(y))) | params
    if not is_default_cv(cv) or y is None:
        return cv, params
    groups = params.get("groups")
    if takes_table(estimator) or not is_classifier(estimator):
        cv = split_for(estimator, X, y if takes_table(estimator) else spell_out(y), cv, groups)
    else:
        y = y if sp.issparse(y) else to_array(y)
        multilabel = y.ndim == 2 and y.shape[1] > 1
        if groups is None and not multilabel and _can_stratify(y.ravel().tolist(), cv):
            return cv, params  # StratifiedKFold, as in GridSearchCV
        cv = make_splits(cv, X, y, groups, multilabel=multilabel)
    is_routed = get_config()["enable_metadata_routing"]
    if not (is_routed and get_routing_for_object(estimator).consumes("fit", ["groups"])):
        params = {name: value for name, value in params.items() if name != "groups"}
    return cv, params


def _can_stratify(labels: list[Any], cv: int | None) -> bool:
    if not all(map(is_label, labels)):
        return False
    return cv is not None or max(Counter(labels).values(), default=0) >= DEFAULT_FOLDS


def _classes_of(y: list[Any]) -> Array:
    return observe(list(chain.from_iterable(y)), "label {}".format).classes


def map_folds(
    function: Callable[[Any, Labelled], Result],
    estimator: Any,
    data: Labelled,
    splits: Splits,
    n_jobs: int | None,
) -> list[Result]:
    """Fit a clone on each training part, and call a function with it and the held-out part."""
    jobs = (delayed(_run_fold)(function, clone(estimator), data, *split) for split in splits)
    return list(Parallel(n_jobs=n_jobs)(jobs))


def _run_fold(
    function: Callable[[Any, Labelled], Result],
    estimator: Any,
    data: Labelled,
    train: Ints,
    test: Ints,
) -> Result:
    try:
        fitted = data.take(train).fit(estimator)
    except (TypeError, ValueError) as error:
        error.add_note("This was in a fold; positions count within its training part.")
        raise
    return function(fitted, data.take(test))


def cross_val_marginals(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    sample_cost: Any = None,
    n_jobs: int | None = None,
) -> Array:
    """Compute each token's marginals with a model that was not trained on its sequence.

    This is ``cross_val_predict(method="predict_proba")`` for taggers: use it to find wrong labels,
    or to train a second model on the output of a first.

    Parameters
    ----------
    estimator : estimator
        A tagger with ``predict_proba``, or a pipeline, search or wrapper that ends in one.
    X : examples
        Examples, in a form that the estimator takes.
    y : list of lists
        Their labels.
    cv : int, cross-validation splitter or iterable, default=None
        Splits that hold out each example once. None is five folds. Unless a splitter is given,
        the folds are stratified by label, and keep groups and the sequences of a table whole.
    groups : array-like of shape (n_examples,), default=None
        The group of each example, such as its document.
    sample_weight : array-like of shape (n_examples,), default=None
        How many times each example counts in training.
    sample_cost : list of arrays of shape (n_tokens, n_classes), default=None
        Each token's own costs, for training the tagger in place of its ``cost``.
    n_jobs : int, default=None
        The number of folds to fit at a time.

    Returns
    -------
    ndarray of shape (n_examples,)
        An array of shape (n_tokens, n_classes) for each example. The columns are the labels of
        all folds, sorted; one that a fold's training part lacks has probability 0 in that fold.
        For a table it is one array of shape (n_rows, n_classes).

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger, cross_val_marginals
    >>> from sksoftmargin.datasets import make_digit_dates
    >>> X, y = make_digit_dates(30, random_state=0)
    >>> marginals = cross_val_marginals(ChainSoftmaxMarginTagger(), X, y, cv=3)
    >>> len(marginals), marginals[0].shape
    (30, (6, 10))
    """
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(
            f"cross_val_marginals needs predict_proba, which this {type(estimator).__name__} "
            "lacks. CalibratedTagger supplies it for a tagger of any loss."
        )
    data = read_labelled(estimator, X, y, sample_weight, sample_cost)
    splits = split_for(estimator, data.X, data.y, cv, groups)
    held_out = [np.arange(len(data.y))[test].tolist() for _, test in splits]
    if sorted(index for test in held_out for index in test) != list(range(len(data.y))):
        raise ValueError("cross_val_marginals needs a cv that holds out each example exactly once.")
    folds = map_folds(_predict_proba, estimator, data, splits, n_jobs)

    classes = sorted_classes({label for labels, _ in folds for label in labels})
    marginals = np.empty(len(data.y), object)
    for test, (labels, tables) in zip(held_out, folds):
        columns = np.searchsorted(classes, labels)
        for index, table in zip(test, tables):
            marginals[index] = np.zeros((*table.shape[:-1], len(classes)))
            marginals[index][..., columns] = table
    return np.vstack(list(marginals)) if takes_table(estimator) else marginals


cross_val_marginals.__module__ = "sksoftmargin"


def _predict_proba(estimator: Any, held_out: Labelled) -> tuple[list[Any], Array]:
    return estimator.classes_.tolist(), estimator.predict_proba(held_out.X)
