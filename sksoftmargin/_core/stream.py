"""One growing sequence: its rows pass through stages that make their scores, and then a decoder."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.fixed_lag import FixedLagDecoder, Row
from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.snapshots import as_yielded, snapshot
from sksoftmargin._core.words.encoding import is_encoder
from sksoftmargin._core.words.templates import FeatureTemplate


class Context(NamedTuple):
    """A stage in which a row's result depends on its neighbours. It takes a list or an array."""

    transform: Callable[[Any, slice], Any]  # the results for a slice of consecutive rows
    before: int
    after: int

    def __call__(self, rows: Any) -> Any:
        """Return the results for a whole sequence."""
        return self.transform(rows, slice(0, len(rows)))

    def advance(self, held: Any, rows: Any, is_last: bool) -> tuple[Any, Any]:
        """Return the results that are now complete, and the rows to hold with how many are done."""
        past, n_done = held or (None, 0)
        if _count(rows):
            past = rows[:0] if past is None else past
            past = past + snapshot(rows) if type(rows) is list else np.concatenate([past, rows])
        elif past is None or len(past) == n_done:
            return [], held
        stop = len(past) if is_last else max(len(past) - self.after, n_done)
        first = max(stop - self.before, 0)
        return self.transform(past, slice(n_done, stop)), (past[first:].copy(), stop - first)


Stage = Callable[[Any], Any] | Context  # A plain function treats each row on its own.


def context_of_words(
    transform: Stage, templates: Iterable[FeatureTemplate], word_lists: Any, embeddings: Any
) -> Context:
    """Return the stage of a transform that makes the features of templates."""
    if word_lists:
        raise ValueError("A stream cannot use word_lists, whose entries may be of any length.")
    if is_encoder(embeddings):
        raise ValueError("A stream cannot use an Encoder, which reads the whole sequence.")
    offsets = [0, *(end for each in templates for term in each for end in (term.first, term.last))]
    return Context(lambda rows, wanted: transform(rows)[wanted], -min(offsets), max(offsets))


def as_rows(rows: Any) -> Any:
    """Make a sequence of one row of a feature dict or a vector of numbers."""
    if isinstance(rows, np.ndarray):
        return rows[np.newaxis] if rows.ndim == 1 and rows.dtype.kind in "biuf" else rows
    if isinstance(rows, list | tuple) and isinstance(rows[0], numbers.Real):
        return [rows]
    return [rows] if isinstance(rows, Mapping) else rows


def _count(rows: Any) -> int:
    if isinstance(rows, str | bytes) or not hasattr(rows, "__len__"):
        raise TypeError(f"push takes a sequence of rows, not {rows!r:.60}. For one, pass [row].")
    return int(rows.shape[0] if hasattr(rows, "tocsr") else len(rows))


class Stream:
    """Labels the rows of one sequence as they arrive. A model's ``stream`` method makes one.

    Its memory, and its time for a row, do not grow with the sequence. Use it from one thread.

    A label is never taken back, and the labels keep to the constraints. If those allow no way back
    from a label, an early mistake lasts, so choose a longer lag. Features that look ahead need a
    lag of at least their reach. A stream refuses ``decoder="entities"``, word lists and encoders.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probabilities.
    lag : int
        How many later rows a row waits for.
    """

    def __init__(
        self, model: ChainModel, stages: Sequence[Stage], lag: Any, return_proba: bool
    ) -> None:
        if isinstance(lag, bool) or not isinstance(lag, numbers.Integral) or lag < 0:
            raise ValueError(f"lag must be an integer >= 0, not {lag!r}.")
        ahead = sum(stage.after for stage in stages if isinstance(stage, Context))
        if lag < ahead:
            raise ValueError(
                f"The features of this model look {ahead} rows ahead, so lag must be at least "
                f"{ahead}, not {lag}."
            )
        self.classes_, self.lag = model.classes, int(lag)
        self._labels, self._return_proba = model.classes.tolist(), return_proba
        self._stages, self._held = stages, [None] * len(stages)
        self._decoder = FixedLagDecoder(model, self.lag - ahead, return_proba)
        self._has_ended = False

    def push(self, rows: Any) -> Any:
        """Add rows, and label those that are now ``lag`` rows old.

        The labels do not depend on how the rows are cut into calls. Rows that are refused leave
        the stream as it was.

        Parameters
        ----------
        rows : sequence
            The next rows, in the form that one sequence or table has in ``predict``. A dict or a
            vector of numbers may stand for a single row.

        Returns
        -------
        labels : list
            The labels of the rows that are now decided, oldest first; perhaps none.
        probabilities : ndarray of shape (n_decided, n_classes)
            Only with ``return_proba``: their marginals, given the rows up to ``lag`` later.
        """
        if self._has_ended:
            raise ValueError("flush has ended this sequence. Call stream again for the next one.")
        decided = map(self._decoder.push, self._score(rows, is_last=False))
        return self._results(list(filter(None, decided)))

    def flush(self) -> Any:
        """End the sequence, and label the rows that are left.

        Returns
        -------
        labels : list
            The labels of the last ``lag`` rows.
        probabilities : ndarray of shape (n_left, n_classes)
            Only with ``return_proba``: their marginals, given the whole sequence.
        """
        decided = self._decoder.flush(self._score([], is_last=True))
        self._has_ended = True
        return self._results(decided)

    def _score(self, rows: Any, is_last: bool) -> Iterable[Row]:
        rows, held = list(as_yielded(rows)) if isinstance(rows, Iterator) else rows, self._held[:]
        for index, stage in enumerate(self._stages):
            if isinstance(stage, Context):
                rows, held[index] = stage.advance(held[index], rows, is_last)
            else:
                rows = stage(rows) if _count(rows) else []
        self._held = held
        return rows  # type: ignore[no-any-return]

    def _results(self, decided: list[tuple[int, Any]]) -> Any:
        labels = [self._labels[label] for label, _ in decided]
        if not self._return_proba:
            return labels
        return labels, np.array([each for _, each in decided]).reshape(-1, len(self._labels))

    def __repr__(self) -> str:
        return f"<Stream: lag {self.lag}, {len(self._labels)} classes>"
