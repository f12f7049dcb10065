"""A saved TableTagger."""

from itertools import chain
from typing import Any

import numpy as np

from sksoftmargin._core.columns import to_python
from sksoftmargin._core.saving import public
from sksoftmargin._core.stream import Stream
from sksoftmargin._core.tables import Groups, Schema, Table, TableReader
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin.runtime._predictors import Loaded, Tagger, _needs_probabilities, _Predictor


@public("sksoftmargin.runtime")
class TableTagger(_Predictor):
    """A saved :class:`~sksoftmargin.TableTagger`, from :func:`~sksoftmargin.runtime.load`.

    A table is a pandas, polars or Arrow frame, a dict of columns or a list with a dict for each
    row, whose columns are matched by name; or an array, whose columns are matched by position.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    """

    def __init__(self, model: Loaded, schema: Schema, words: list[Any] | None) -> None:
        self._tagger, self._table, self._words = Tagger(model), TableReader(schema), words
        super().__init__(model._replace(record=self._tagger._model))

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
        sequences, groups = self._sequences(X)
        labels = list(chain.from_iterable(self._tagger.predict(sequences)))
        return groups.unsort(np.array(labels, self.classes_.dtype))

    @_needs_probabilities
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
        sequences, groups = self._sequences(X)
        return groups.unsort(np.vstack(self._tagger.predict_proba(sequences)))

    def stream(self, lag: int = 0, *, return_proba: bool = False) -> Stream:
        """Start to label one sequence whose rows are still arriving.

        Its ``push`` takes a table, or a dict with the values of one row. The columns of the group
        may be left out.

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
        stages = [self._table.stream_stage(self._rows), *self._tagger._stream_stages()]
        return Stream(self._model, stages, lag, return_proba)

    def _rows(self, table: Table) -> Any:
        if self._words is None:
            return self._table.features(table)
        columns = [table[name] for name in self._words]
        return list(zip(*(x.tolist() if type(x) is np.ndarray else to_python(x) for x in columns)))

    def _sequences(self, X: Any) -> tuple[list[Any], Groups]:
        table = self._table.table(X)
        if not len(next(iter(table.values()))):
            raise ValueError("X has no rows.")
        groups = self._table.groups(table)
        return self._table.sequences(self._rows(table), groups), groups
