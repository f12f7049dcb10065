"""What `load` returns. Predicting changes nothing in them, so threads may share one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sksoftmargin._core import decoders
from sksoftmargin._core.columns import to_python
from sksoftmargin._core.model import Model
from sksoftmargin._core.saving import public
from sksoftmargin._core.schemes import Entity, find_all_spans
from sksoftmargin._core.stream import Stream
from sksoftmargin._core.tables import Groups, Schema, Table, TableReader
from sksoftmargin._core.text import in_characters, tokenize
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin.runtime._inputs import MatrixReader, StepReader
from sksoftmargin.runtime._scorer import ChainScorer


class _needs_probabilities:
    """Hides a method of a model that has no temperature, as the estimators do."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, predictor: Any, owner: type) -> Any:
        if predictor is not None and predictor._model.beta == math.inf:
            raise AttributeError(
                "This model has no probabilities, since it was trained at beta=inf or without a "
                "temperature. Save a CalibratedTagger to have them."
            )
        return self.method.__get__(predictor, owner)


class _Predictor:
    def __init__(self, model: Model) -> None:
        self._model: Any = model
        self.classes_ = model.classes

    def __repr__(self) -> str:
        return f"<runtime.{type(self).__name__}: {len(self.classes_)} classes>"


@public("sksoftmargin.runtime")
class Classifier(_Predictor):
    """A saved classifier, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    """

    def __init__(self, model: Model, reader: MatrixReader | StepReader) -> None:
        super().__init__(model)
        self._reader = reader

    def _scores(self, X: Any) -> Floats:
        model = self._model
        by_state = self._reader.select(X, "X") @ model.coef.T + model.intercept
        return decoders.pool_states(model, by_state)

    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The classes.
        """
        return decoders.best_classes(self._model, self._scores(X))

    @_needs_probabilities
    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities.
        """
        return np.exp(decoders.class_log_probabilities(self._model, self._scores(X)))


@public("sksoftmargin.runtime")
class Tagger(_Predictor):
    """A saved chain tagger and any ``TokenFeatures``, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.

    Notes
    -----
    In :doc:`the file </format>`, a feature of words is named ``template=value``. A conjunction
    joins its values with ``|``, after putting a backslash before each bar and backslash in them.
    The header's ``input`` has these further entries, and arrays to go with them:

    - ``columns``, ``functions`` and ``word_lists`` name the attributes that are not built in.
      ``header`` names a frame's columns. If ``letters`` is true, a sequence may be a string.
    - ``lower_seen`` is ``True`` if the array ``fingerprints`` holds the first four bytes of the
      word's SHA-256, read as a number, and else ``False``.
    - A word list's entries are in the array ``word_list:<name>``. They match however the text was
      cut if ``match_pieces`` is true, and else token by token.
    - The vector ``embedding`` is a row of the array ``embeddings``, found by ``embedding_words``.
    - With an ``encoder``, which has a ``model`` and a ``revision`` or null, it is that model's
      vector v of the word in its sequence. The array ``encoder`` has three rows of d numbers: the v
      of the last word of "Ada saw Oslo", which identifies the model; a mean m; and a variance s.
      The features are 10 (v - m) / sqrt(d s). First s is raised to a hundredth of its median, or
      to 1 if that is 0.
    - ``unicode`` is the writer's version of Unicode. Tokens, shapes and lower case follow the
      version of the Python that runs, so they can differ for characters that only one knows.

    Format 1 has no ``unicode`` or ``match_pieces``, and lists the words themselves as ``lexicon``.
    """

    def __init__(self, scorer: ChainScorer) -> None:
        super().__init__(scorer.model)
        self._scorer = scorer

    def predict(self, X: Any, allowed: Any = None) -> list[list[Any]]:
        """Predict the labels of each sequence.

        Parameters
        ----------
        X : list of sequences
            Feature dicts, words or arrays, as the model was fitted on.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        list of lists
            The labels.
        """
        label_of, model = self._scorer.labels.__getitem__, self._model
        return [
            list(map(label_of, decoders.best_states(model, chain))) if chain else []
            for chain in self._scorer.chains(X, allowed)
        ]

    @_needs_probabilities
    def predict_proba(self, X: Any, allowed: Any = None) -> list[Floats]:
        """Compute the marginals of each token.

        Parameters
        ----------
        X : list of sequences
            Feature dicts, words or arrays, as the model was fitted on.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        list of ndarray of shape (n_tokens, n_classes)
            The marginals of each sequence.
        """
        return [
            decoders.label_marginals(self._model, chain)
            if chain
            else np.empty((0, len(self.classes_)))
            for chain in self._scorer.chains(X, allowed)
        ]

    @_needs_probabilities
    def predict_spans(
        self,
        X: Any,
        allowed: Any = None,
        *,
        min_probability: float | None = None,
        scheme: str | None = None,
    ) -> list[list[Entity]]:
        """Predict entities, each with the exact probability that it is one.

        Parameters
        ----------
        X : list of sequences
            Feature dicts, words or arrays, as the model was fitted on.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.
        min_probability : float, default=None
            If given, return every entity at least this probable, overlapping ones too.
        scheme : str, default=None
            With "runs", a run of one plain label is an entity.

        Returns
        -------
        list of lists of Entity
            The entities of each sequence, in tokens.
        """
        return [
            decoders.find_entities(self._model, chain, min_probability, scheme)[0] if chain else []
            for chain in self._scorer.chains(X, allowed)
        ]

    def stream(self, lag: int = 0, *, return_proba: bool = False) -> Stream:
        """Start to label one sequence whose tokens are still arriving.

        A token gets the label that ``predict`` would give it ``lag`` tokens later, if the sequence
        had no end. The labels keep to the constraints. Read more in :doc:`/tables`.

        Parameters
        ----------
        lag : int, default=0
            How many later tokens a token waits for before it gets its label.
        return_proba : bool, default=False
            Whether the stream gives probabilities beside the labels.

        Returns
        -------
        Stream
            An object with ``push(rows)`` and ``flush()``.
        """
        return Stream(self._model, self._scorer.stream_stages(), lag, return_proba)


@public("sksoftmargin.runtime")
class TextTagger(_Predictor):
    """A saved :class:`~sksoftmargin.TextTagger`, from :func:`~sksoftmargin.runtime.load`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The tags of the tokens.
    """

    def __init__(self, scorer: ChainScorer, tokenizer: Any) -> None:
        super().__init__(scorer.model)
        self._tagger, self._tokenizer = Tagger(scorer), tokenizer

    def predict(self, X: Any) -> list[list[Entity]]:
        """Find the entities of each text.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        list of lists of Entity
            Each text's entities, in characters. A model without probabilities gives NaN for them.
        """
        return self._entities(X, None)

    @_needs_probabilities
    def predict_spans(self, X: Any, *, min_probability: float | None = None) -> list[list[Entity]]:
        """Find the entities of :meth:`predict`, or all that are probable enough.

        Parameters
        ----------
        X : iterable of str
            The texts.
        min_probability : float, default=None
            If given, return every entity at least this probable, overlapping ones too.

        Returns
        -------
        list of lists of Entity
            Each text's entities, in characters.
        """
        return self._entities(X, min_probability)

    def _entities(self, X: Any, min_probability: float | None) -> list[list[Entity]]:
        _, offsets, words = tokenize(X, self._tokenizer)
        if self._model.beta < math.inf:
            found = self._tagger.predict_spans(words, min_probability=min_probability)
        else:
            spans = find_all_spans(self._tagger.predict(words), "the prediction")
            found = [[Entity(*span, math.nan) for span in of_text] for of_text in spans]
        return list(map(in_characters, found, offsets))


@public("sksoftmargin.runtime")
class TableTagger(_Predictor):
    """A saved :class:`~sksoftmargin.TableTagger`, from :func:`~sksoftmargin.runtime.load`.

    A table is a pandas, polars or Arrow frame, a dict of columns or a list with a dict for each
    row, whose columns are matched by name; or an array, whose columns are matched by position.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.

    Notes
    -----
    In :doc:`the file </format>`, the header's ``table`` has these entries:

    - ``columns`` are the names, and ``kinds`` say of each if it is a ``number``, a ``category`` or
      ``other``. ``by_name`` is false if a frame's columns are matched by position.
    - ``group`` has the columns that name a row's sequence, or none for one recording.
    - The optional array ``scaling`` has a row of centres and a row of scales. A number x becomes
      (x - centre) / scale, and a missing one 0.
    - ``gaps`` are the numeric columns that add a feature ``<name>:missing`` of 0 or 1.
    - If ``one_hot``, the i-th other column adds a feature for each string of ``levels:<i>``.
    - ``categorical`` lists ``[name, true]`` if the categories were numbers, and else ``false``.

    The numbers come first, then the gaps and then the categories. Without ``one_hot``, a table that
    has other columns than numbers gives a dict for each row. For ``words`` it gives its columns.

    The header's ``steps`` take ``n_features`` columns, which the array ``step_names`` may name.
    Entry i of their ``list`` has the ``kind`` ``scale``, with the array ``scaling:<i>``, or
    ``windows``. The latter keeps the columns, and adds their means, standard deviations and changes
    for each n of ``sizes``. The window of row t holds those of the rows t - n + 1 to t that exist,
    moved on by floor((n - 1) / 2) if ``center`` is true.
    """

    def __init__(self, scorer: ChainScorer, schema: Schema, words: list[Any] | None) -> None:
        super().__init__(scorer.model)
        self._scorer, self._tagger, self._table = scorer, Tagger(scorer), TableReader(schema)
        self._words = words  # the columns that TokenFeatures reads, if the model has it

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
        labels = [label for each in self._tagger.predict(sequences) for label in each]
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
        stages = [self._table.stream_stage(self._rows), *self._scorer.stream_stages()]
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
