"""A tagger of the rows of one long table."""

from copy import deepcopy
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClassifierMixin, clone, is_classifier
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.offsets import object_array, split_rows
from sksoftmargin._core.saving import public
from sksoftmargin._core.stream import Stage, Stream
from sksoftmargin._core.tables import Groups, Schema, Table, TableReader
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._input.frames import OrderedLabels, column_names, is_frame, ordered_categories
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.labels import require_y, warn_of_near_duplicates
from sksoftmargin._input.long_table import LongTable, label_column, read_labels, weights_of_groups
from sksoftmargin._input.sample_costs import as_costs
from sksoftmargin._input.splits import block_offsets, number_groups
from sksoftmargin._input.weights import check_weights
from sksoftmargin._meta.streams import stream_through
from sksoftmargin._wrapped import (
    Prepared,
    TaggerWrapper,
    Translation,
    sample_params,
    unwrap,
)
from sksoftmargin.features import TokenFeatures, Windows
from sksoftmargin.features._frames import find_header
from sksoftmargin.features._tokenwise import stacks
from sksoftmargin.metrics import token_accuracy_score

_LONG_RECORDING = 5000  # rows, of which blocks then lose at most one transition in a hundred


def _tagger_has(method: str) -> Any:
    def check(self: "TableTagger") -> bool:
        tagger = self.estimator_ if hasattr(self, "estimator_") else self._given_estimator()
        return hasattr(tagger, method)

    return available_if(check)


@public()
class TableTagger(ClassifierMixin, TaggerWrapper):
    """Label the rows of a table, in which the rows of each group form a sequence.

    It is an ordinary classifier, so scikit-learn's scorers, reports and searches apply. Our own
    folds keep groups whole; give scikit-learn's tools ``GroupKFold``. Read more in
    :doc:`/tables`.

    Parameters
    ----------
    estimator : estimator, default=None
        A tagger of sequences, or a pipeline that ends in one. None is a
        :class:`ChainSoftmaxMarginTagger`, whose parameters can be searched as ``estimator__C`` and
        so on. A tagger alone, or after :class:`~sksoftmargin.features.Windows`, gets the numbers
        and a feature ``column:value`` for each string or category. Any other pipeline gets a frame
        for each sequence, for :class:`~sksoftmargin.features.Tokenwise` or
        :class:`~sksoftmargin.features.TokenFeatures`.
    group : str, int, list of them or None
        The column, or columns, whose value the rows of a sequence share. They need not be adjacent,
        and are taken in the order of the table. All other columns are features. With None the
        table is one recording, which our folds split into contiguous blocks. One of 5,000 rows or
        more with categories or words is also trained in 50 blocks, which is quicker.
    scale : bool or "auto", default="auto"
        Whether to standardise the numbers and take missing ones. A missing number becomes the mean,
        and a column with gaps in ``fit`` gains the feature ``column:missing``. A pipeline then gets
        these features in place of frames. "auto" is True if no ``estimator`` is given, and
        setting a parameter of the default tagger makes it True.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator. Its sequences are the groups, in the order of their first rows.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns seen in ``fit``, those of ``group`` included.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are strings. Later tables are matched by name.

    Examples
    --------
    >>> import pandas as pd
    >>> from sksoftmargin import TableTagger
    >>> table = pd.DataFrame({"day": [1, 1, 1, 2, 2, 2], "speed": [0, 0, 3, 4, 0, 3]})
    >>> y = ["sit", None, "run", "run", "sit", "run"]
    >>> TableTagger(group="day").fit(table, y).predict(table).tolist()
    ['sit', 'sit', 'run', 'run', 'sit', 'run']
    """

    __metadata_request__fit: ClassVar = {"row_numbers": True}  # which our own folds give

    def __init__(self, estimator: Any = None, *, group: Any, scale: Any = "auto") -> None:
        self.estimator = estimator
        self.group = group
        self.scale = scale

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. A tagger's ``decoder`` and ``threshold`` need no new fit.

        Parameters
        ----------
        **params : dict
            Its own, and those of the estimator inside as ``estimator__<name>``.

        Returns
        -------
        self
            The estimator.
        """
        is_default = params.get("estimator", self.estimator) is None
        super().set_params(**params)
        if is_default and self.estimator is not None and self.scale == "auto":
            self.scale = True  # The default tagger now stands in ``estimator``, like a given one.
        return self

    def _scales(self) -> bool:
        return self.estimator is None if self.scale == "auto" else bool(self.scale)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.allow_nan = self._scales()
        return tags

    def _default_estimator(self) -> Any:
        return ChainSoftmaxMarginTagger(random_state=0)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        sample_cost: Any = None,
        row_numbers: ArrayLike | None = None,
    ) -> Self:
        """Fit the tagger to the table's sequences. If that fails, nothing changes.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A pandas or polars frame, an Arrow table, or an array of numbers. Text that is mostly
            numbers or dates is an error, since one ``?`` is enough to make a file's column text.
            Give codes, such as postal codes, a categorical type.
        y : array-like of shape (n_rows,)
            The label of each row. A missing or blank one is unknown, and a set means one of its
            members.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row's sequence counts; the same for all rows of a group.
        sample_cost : array-like of shape (n_rows, n_classes), default=None
            What it costs to predict each class for each row, in place of the tagger's ``cost``.
        row_numbers : array-like of shape (n_rows,), default=None
            Where each row stands in its recording, if some were left out. A new sequence starts
            wherever a number is not one more than that of the group's row before.

        Returns
        -------
        self
            The fitted estimator.
        """
        prepared = self._prepare(
            X, y, sample_weight=sample_weight, sample_cost=sample_cost, row_numbers=row_numbers
        )
        try:
            return self._train(prepared)
        except (TypeError, ValueError) as error:
            error.add_note("The sequences are the groups of X, in the order of their first rows.")
            raise

    def _prepare(self, X: Any, y: Any, **params: Any) -> Prepared:
        require_y(y)
        table, estimator = LongTable.read(X, self.group), self._given_estimator()
        if is_classifier(core := unwrap(estimator).core):
            raise TypeError(
                f"estimator must be a tagger or end in one, not the classifier {core!r:.60}. "
                "Tokenwise puts a classifier in front of a tagger."
            )
        if self.scale not in ("auto", True, False):
            raise ValueError(f"scale must be 'auto', True or False, not {self.scale!r}.")
        groups = _cut_at_gaps(table.groups(), params.get("row_numbers"))
        labellings = _labellings(y, groups)
        weight = weights_of_groups(sample_weight := params.get("sample_weight"), groups)
        by_row = None if weight is None else weight[groups.of_rows()]
        table = _learn_columns(table, unwrap(estimator).transformers, self._scales(), by_row)
        if self.group is None and _needs_blocks(estimator, table.schema, groups):
            groups = groups._replace(offsets=np.union1d(groups.offsets, _blocks(y, groups)))
            labellings, weight = _labellings(y, groups), weights_of_groups(sample_weight, groups)
        params = {"sample_weight": weight, "sample_cost": _costs(params.get("sample_cost"), groups)}
        context = table.schema, column_names(X)
        return Prepared(_sequences(table, groups, estimator), labellings, params, context)

    def _finish(self, prepared: Prepared, trained: Any) -> Self:
        warn_of_near_duplicates(trained.classes_)
        schema, names = prepared.context
        self.estimator_, self._schema = trained, schema._asdict()
        self.classes_, self.n_features_in_ = trained.classes_, len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = object_array(names)
        return self

    def _translate(self, X: Any, y: Any = None, weight: Any = None) -> Translation:
        sequences, groups = self._as_sequences(X)
        labellings = None if y is None else _labellings(y, groups)
        return Translation(sequences, labellings, weights_of_groups(weight, groups))

    def _as_sequences(self, X: Any) -> tuple[Any, Groups]:
        """Return the input of the fitted tagger, and the rows that its sequences come from."""
        table = LongTable.read_like(X, schema_of(self))
        groups = table.groups()
        return _sequences(table, groups, self.estimator_), groups

    def _sequence_of_rows(self, X: Any) -> Ints:
        return LongTable.read_like(X, schema_of(self)).groups().of_rows()

    def _stream_stage(self) -> Stage:
        reader = TableReader(schema := schema_of(self))
        if not gives_frames(schema, self.estimator_):
            return reader.stream_stage(reader.features)

        def as_given(table: Table) -> Any:
            frame = LongTable.of_columns(table, schema).frame()
            return frame if isinstance(frame, np.ndarray) else frame.to_native()

        return reader.stream_stage(as_given)

    def _by_row(self, method: str, X: Any) -> Array:
        sequences, groups = self._as_sequences(X)
        results = getattr(self.estimator_, method)(sequences)
        if method == "predict":
            return groups.unsort(np.array(list(chain.from_iterable(results)), self.classes_.dtype))
        return groups.unsort(np.vstack(list(results)))

    def predict(self, X: Any) -> Array:
        """Label each group's rows together.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows,)
            The label of each row.
        """
        return self._by_row("predict", X)

    @_tagger_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """Compute each row's marginal probabilities, given all rows of its group.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self._by_row("predict_proba", X)

    @_tagger_has("decision_function")
    def decision_function(self, X: Any) -> Floats:
        """Compute the tagger's score of each label for each row.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, with the columns seen in ``fit``.

        Returns
        -------
        ndarray of shape (n_rows, n_classes) or (n_rows,)
            The max-marginals; with two classes, that of the second less that of the first.
        """
        scores = self._by_row("decision_function", X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def stream(self, lag: int = 0, *, return_proba: bool = False) -> Stream:
        """Start to label one sequence whose rows are still arriving.

        Its ``push`` takes a table, a dict of columns or a dict with the values of one row. The
        columns of ``group`` may be left out. After a search, call this on ``best_estimator_``.
        Read more in :doc:`/tables`.

        Parameters
        ----------
        lag : int, default=0
            How many later rows a row waits for before it gets its label.
        return_proba : bool, default=False
            Whether the stream gives probabilities beside the labels.

        Returns
        -------
        Stream
            An object with ``push(rows)`` and ``flush()``.
        """
        return stream_through(self, lag, return_proba)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy on the rows whose label is known.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, with the columns seen in ``fit``.
        y : array-like of shape (n_rows,)
            Their true labels.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times each row counts.

        Returns
        -------
        float
            The accuracy, between 0 and 1.
        """
        labels, predicted = read_labels(y), self.predict(X).tolist()
        if len(labels) != len(predicted):
            raise ValueError(f"X has {len(predicted)} rows, but y has {len(labels)} labels.")
        y_true, y_pred = ([[label] for label in column] for column in (labels, predicted))
        weights = check_weights(sample_weight, len(labels), "row")
        return token_accuracy_score(y_true, y_pred, sample_weight=weights)


def takes_table(estimator: Any) -> bool:
    """Tell whether an estimator is a TableTagger, or ends in one."""
    return unwrap(estimator).find(TableTagger) is not None


def whole_sequences(estimator: Any, X: Any, y: Any, groups: Any = None) -> Array:
    """Number the rows by the smallest parts that cut neither a sequence nor one of ``groups``.

    A single recording has to be cut, so its parts are the ``groups``, or else blocks.
    """
    nesting = unwrap(estimator)
    inner = nesting.outside(nesting.find(TableTagger))
    for transformer in inner.transformers:  # They may make or rename the column of groups.
        X = clone(transformer).fit_transform(deepcopy(X), y)
    own = LongTable.read(X, inner.core.group).groups()
    if inner.core.group is None:
        own = own._replace(offsets=_blocks(y, own) if groups is None else np.arange(len(X) + 1))
    sequences = own.of_rows()
    if groups is None:
        return sequences
    others, size = number_groups(groups) + len(sequences), 2 * len(sequences)
    if len(others) != len(sequences):
        raise ValueError(f"X has {len(sequences)} rows, but groups has {len(others)}.")
    links = sp.coo_matrix((np.ones(len(others)), (sequences, others)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1][sequences])


def row_number_params(estimator: Any, rows: Ints) -> dict[str, Any]:
    """Return the fit parameters by which one recording learns where a fold has cut it."""
    tagger = unwrap(estimator).find(TableTagger)
    is_recording = tagger is not None and tagger.group is None
    return sample_params(estimator, row_numbers=rows) if is_recording else {}


def _cut_at_gaps(groups: Groups, row_numbers: ArrayLike | None) -> Groups:
    if row_numbers is None:
        return groups
    numbers = np.asarray(row_numbers)
    if numbers.shape != groups.order.shape or numbers.dtype.kind not in "iu":
        raise ValueError(f"row_numbers must have an integer for each of {len(groups.order)} rows.")
    gaps = np.flatnonzero(np.diff(numbers[groups.order]) != 1) + 1
    return groups._replace(offsets=np.union1d(groups.offsets, gaps))


def _needs_blocks(estimator: Any, schema: Schema, pieces: Groups) -> bool:
    """Tell whether the estimator is to get a recording in blocks, and not in its pieces."""
    nesting = unwrap(estimator, fitted=False)
    steps = nesting.transformers
    if any(hasattr(layer, "cv") for layer in nesting.layers):
        return True
    # Stacking and early stopping cut a single sequence themselves. Of the few pieces that a fold
    # leaves they would hold out whole ones, which is too much.
    holds_out = any(map(stacks, steps)) or getattr(nesting.core, "early_stopping", False)
    if holds_out and len(pieces.offsets) > 2:
        return True
    # Sparse features go to the dual solver, which takes a step for each sequence, so needs many.
    has_words = (
        isinstance(steps[0], TokenFeatures) if steps else not TableReader(schema).gives_matrix
    )
    return has_words and len(pieces.order) >= _LONG_RECORDING


def _blocks(y: Any, groups: Groups) -> Ints:
    return block_offsets(list(chain.from_iterable(_labellings(y, groups))))


def schema_of(tagger: TableTagger) -> Schema:
    """Return what a fitted TableTagger has learnt of its columns."""
    check_is_fitted(tagger)
    return Schema(**tagger._schema)


def gives_frames(schema: Schema, estimator: Any) -> bool:
    """Tell whether the estimator inside gets the columns as they are, and not our features."""
    return schema.levels is None and bool(unwrap(estimator).transformers)


def _learn_columns(
    table: LongTable, transformers: list[Any], scales: bool, weight: Floats | None
) -> LongTable:
    names, first = list(table.schema.features), next(iter(transformers), None)
    if isinstance(first, TokenFeatures):
        if scales:
            raise ValueError("TokenFeatures takes the columns as they are, so set scale=False.")
        return table.with_categories(find_header(names, list(first.columns or ()))[1:])
    if not (scales or first is None or isinstance(first, Windows)):
        return table
    table = table.without_times()
    if scales or transformers:
        table = table.with_plain_kinds()
    table = table.with_categories(names)
    if transformers:
        table = table.with_levels()
    return table.with_scaling(weight) if scales else table


def _sequences(table: LongTable, groups: Groups, estimator: Any) -> Any:
    return table.frames(groups) if gives_frames(table.schema, estimator) else table.features(groups)


def _labellings(y: Any, groups: Groups) -> list[Any]:
    labels = object_array(read_labels(y))
    if len(labels) != len(groups.order):
        raise ValueError(f"X has {len(groups.order)} rows, but y has {len(labels)} labels.")
    order = ordered_categories(label_column(y))
    return [OrderedLabels(each, order) if order else each for each in groups.split(labels)]


def _costs(sample_cost: Any, groups: Groups) -> list[Any] | None:
    if sample_cost is None:
        return None
    table = sample_cost if is_frame(sample_cost) else as_costs(sample_cost)
    if len(table.shape) != 2 or len(table) != len(groups.order):
        raise ValueError(
            f"sample_cost must have a row for each of the {len(groups.order)} rows of X and a "
            f"column for each class, but has shape {table.shape}."
        )
    return [safe_indexing(table, rows) for rows in split_rows(groups.order, groups.offsets)]
