"""A tagger of raw text, with spans in characters."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from sksoftmargin._core.saving import public
from sksoftmargin._core.schemes import Entity, check_scheme, find_all_spans
from sksoftmargin._core.text import (
    REMEDIES,
    align_spans,
    check_spans,
    in_characters,
    tokenize,
    without_spacy_dicts,
)
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._input.labels import require_y
from sksoftmargin._input.sequences import list_sequences
from sksoftmargin._input.weights import check_weights
from sksoftmargin._meta.highlight import EntityList
from sksoftmargin._meta.temperature import entity_temperature
from sksoftmargin._meta.text_examples import Annotated, TrainingSet, cut, cut_features, stand_ins
from sksoftmargin._meta.wrapped import TaggerWrapper, sample_params, unwrap
from sksoftmargin.features import TokenFeatures
from sksoftmargin.metrics import span_f1_score

Misaligned = tuple[int, int, int, str, str]  # text, start, stop, type, problem

_PLACES_SHOWN = 3


def _last_step(estimator: Any) -> tuple[list[Any], Any]:
    """Return the transformers and the tagger. Unlike `unwrap`, this keeps a calibration."""
    if isinstance(estimator, FrozenEstimator):
        return _last_step(estimator.estimator)
    if isinstance(estimator, Pipeline):
        transformers, tagger = _last_step(estimator[-1])
        own = [step for _, step in estimator.steps[:-1] if step not in (None, "passthrough")]
        return own + transformers, tagger
    if hasattr(estimator, "refit"):
        return _last_step(getattr(estimator, "best_estimator_", estimator.estimator))
    return [], estimator


def _tagger_to_calibrate(estimator: Any) -> ChainSoftmaxMarginTagger | None:
    """Return the chain tagger inside, unless it is frozen or has a calibration of its own."""
    if isinstance(estimator, Pipeline):
        return _tagger_to_calibrate(estimator[-1])
    if hasattr(estimator, "refit") and not isinstance(estimator, FrozenEstimator):
        return _tagger_to_calibrate(getattr(estimator, "best_estimator_", estimator.estimator))
    return estimator if isinstance(estimator, ChainSoftmaxMarginTagger) else None


def _has_probabilities(self: "TextTagger") -> bool:
    if hasattr(self, "estimator_"):
        return hasattr(_last_step(self.estimator_)[1], "predict_spans")
    estimator = self._new_estimator()
    tagger = _last_step(estimator)[1]
    return _tagger_to_calibrate(estimator) is not None or hasattr(tagger, "predict_spans")


def _fit_transformers(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Fit the steps of any pipeline but the last. Return that step, and its X."""
    while isinstance(estimator, Pipeline):
        if len(estimator) > 1:
            transformers = estimator[:-1]
            X = transformers.fit_transform(X, y)
            estimator.steps[:-1] = transformers.steps  # With a memory, it has fitted clones.
        estimator = estimator[-1]
    return estimator, X


def _prepare(
    estimator: Any, texts: list[Annotated], weight: Floats | None
) -> tuple[Any, TrainingSet]:
    """Fit the transformers on whole texts. Return the last step, and what to fit it to."""
    constraints = getattr(unwrap(estimator).model, "constraints", None)
    scheme = check_scheme(constraints if isinstance(constraints, str) else "bio", "constraints")
    by_text = list(map(cut, texts))
    counted = [each for own in by_text for each in own if weight is None or weight[each.text]]
    extra = list(stand_ins(counted, scheme))
    texts, by_text = texts + extra, by_text + [[each] for each in extra]
    words, tags = [each.words for each in texts], [each.tags(scheme) for each in texts]
    last, X = _fit_transformers(estimator, words, tags)
    pieces = [each for own in by_text for each in own]
    if weight is not None:
        weight = np.array([weight[each.text] * each.weight for each in pieces])
    elif has_fit_parameter(last, "sample_weight"):
        weight = np.array([each.weight for each in pieces])
    tags = [each.tags(scheme) for each in pieces]
    return last, TrainingSet(pieces, cut_features(X, by_text), tags, weight)


def _fit_temperature(last: Any, data: TrainingSet) -> None:
    """Give a fitted tagger the temperature of its entities, in place of 1 / beta."""
    if (tagger := _tagger_to_calibrate(last)) is None:
        return
    temperature = entity_temperature(tagger, data._replace(X=unwrap(last).transform(data.X)))
    if temperature or not hasattr(tagger, "predict_spans"):
        tagger._beta = 1 / (temperature or 1.0)


@public()
class TextTagger(TaggerWrapper):
    """Find entities in raw text, from examples whose spans are given in characters.

    Each text is cut into tokens and tagged as one sequence, however long it is. The entities'
    probabilities are calibrated on held-out texts, for any beta and loss. Read more in
    :doc:`/text`.

    Parameters
    ----------
    estimator : estimator, default=None
        A chain tagger, which gets :class:`~sksoftmargin.features.TokenFeatures` in front of it, or
        a pipeline from lists of words to tags. It may be a search. One that is calibrated or frozen
        keeps its probabilities. The tags are in the scheme of its ``constraints``, or else BIO, and
        every type gets all of them. None is
        ``ChainSoftmaxMarginTagger(constraints="bioes", random_state=0)``, whose parameters can be
        searched as ``estimator__C`` and so on.
    tokenizer : str or callable, default=None
        A regular expression that matches each token, or a function from a text to the tokens'
        ``(start, stop)``. By default a token is a run of letters and digits, or any other
        character but white space. Combining marks and emoji stay whole, and scripts without
        spaces, such as Chinese, Japanese and Thai, are taken a character at a time.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, from lists of words to tags, with the calibrated temperature.
    classes_ : ndarray of shape (n_classes,)
        Its tags.
    misaligned_spans_ : list of tuple
        ``(text index, start, stop, type, problem)`` for each training span that could not be
        learnt as it was given. ``fit`` warns of them.

    Examples
    --------
    >>> from sksoftmargin import TextTagger
    >>> texts = ["We flew to Oslo.", "Lima is far.", "They moved to New York, by sea."]
    >>> spans = [[(11, 15, "LOC")], [(0, 4, "LOC")], [(14, 22, "LOC")]]
    >>> model = TextTagger().fit(texts, spans)
    >>> model.predict(["We moved to Accra."])
    [[Entity(type='LOC', start=12, stop=17, probability=0...)]]
    """

    def __init__(self, estimator: Any = None, *, tokenizer: Any = None) -> None:
        self.estimator = estimator
        self.tokenizer = tokenizer

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.target_tags.required = True
        return tags

    def _default_estimator(self) -> Any:
        return ChainSoftmaxMarginTagger(constraints="bioes", random_state=0)

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from texts and their spans.

        A span that cuts a token is widened to whole tokens, and one with white space at an end is
        narrowed. Of spans that overlap, the longest is kept. One that is outside its text, or holds
        no token, is left out. A warning counts all these, and ``misaligned_spans_`` lists them.

        Parameters
        ----------
        X : iterable of str
            The texts.
        y : iterable of lists
            Each text's spans, as ``(start, stop, type)`` in characters or as :class:`Entity`.
            spaCy's ``{"entities": spans}`` may stand for the list.
        sample_weight : array-like of shape (n_texts,), default=None
            How many times each text counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        texts, misaligned = self._read(X, y)
        weight = None if sample_weight is None else check_weights(sample_weight, len(texts), "text")
        estimator = self._new_estimator()
        if not unwrap(estimator).transformers:
            estimator = make_pipeline(TokenFeatures(), estimator)
        last, data = _prepare(estimator, texts, weight)
        self._fit_tagger(last, data)
        _fit_temperature(last, data)
        self.estimator_, self.misaligned_spans_ = estimator, misaligned
        return self

    def _read(self, X: Any, y: Any) -> tuple[list[Annotated], list[Misaligned]]:
        """Return each text's words and its spans in tokens, and warn of those that do not fit."""
        require_y(y)
        texts, offsets, words = tokenize(X, self.tokenizer)
        spans = check_spans(list_sequences(without_spacy_dicts(y), "y"), "y")
        if len(spans) != len(texts):
            raise ValueError(f"There are {len(texts)} texts, but {len(spans)} lists of spans.")
        annotated, misaligned = [], []
        for index, text in enumerate(texts):
            aligned, problems = align_spans(spans[index], offsets[index], len(text))
            annotated.append(Annotated(words[index], aligned, index))
            misaligned += [(index, *span[1:], span[0], problem) for span, problem in problems]
        if misaligned:
            warnings.warn(_describe(misaligned, texts, sum(map(len, spans))), stacklevel=3)
        if not any(each.spans for each in annotated):
            raise ValueError("y has no span that holds a token, so there is nothing to learn.")
        return annotated, misaligned

    def _fit_tagger(self, last: Any, data: TrainingSet) -> None:
        """Fit the weights. A decoder that needs probabilities waits for the temperature."""
        is_chain = isinstance(last, ChainSoftmaxMarginTagger)
        decoder = last.decoder if is_chain and last.decoder in ("entities", "min_cost") else None
        if decoder:
            last.set_params(decoder="map")
        self._fit_inner(last, data.X, data.y, **sample_params(last, sample_weight=data.weight))
        if decoder:
            last.set_params(decoder=decoder)

    @property
    def classes_(self) -> Array:
        """The tags of the tokens."""
        classes: Array = unwrap(self.estimator_).model.classes_
        return classes

    def _entities(self, X: Any, **options: Any) -> list[list[Entity]]:
        check_is_fitted(self)
        texts, offsets, features = tokenize(X, self.tokenizer)
        if not texts:
            return []
        transformers, tagger = _last_step(self.estimator_)
        for transformer in transformers:
            features = transformer.transform(features)
        if hasattr(tagger, "predict_spans"):
            found = tagger.predict_spans(features, **options)
        else:
            spans = find_all_spans(tagger.predict(features), "the prediction")
            found = [[Entity(*span, math.nan) for span in of_text] for of_text in spans]
        return list(map(EntityList, map(in_characters, found, offsets), texts))

    def predict(self, X: Any) -> list[list[Entity]]:
        """Find the entities that the tagger's ``decoder`` chooses.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        list of list of Entity
            Each text's entities, from left to right and in characters. A notebook shows one such
            list as the text, highlighted. A tagger without probabilities gives NaN for them.
        """
        return self._entities(X)

    @available_if(_has_probabilities)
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
        list of list of Entity
            Each text's entities, from left to right and in characters.
        """
        return self._entities(X, min_probability=min_probability)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Compute the F1 score of the spans. One is right if its type and both offsets are.

        Parameters
        ----------
        X : iterable of str
            The texts.
        y : iterable of lists
            Their true spans, as in :meth:`fit`. They count whether or not they fit the tokens.
        sample_weight : array-like of shape (n_texts,), default=None
            How many times each text counts.

        Returns
        -------
        float
            The micro-averaged F1 score.
        """
        return span_f1_score(without_spacy_dicts(y), self.predict(X), sample_weight=sample_weight)


def _describe(misaligned: list[Misaligned], texts: list[str], n_spans: int) -> str:
    lines = [f"{len(misaligned)} of {n_spans} spans do not fit the tokens (see misaligned_spans_):"]
    for problem, remedy in REMEDIES.items():
        if found := [each for each in misaligned if each[-1] == problem]:
            places = ", ".join(
                f"text {index} [{start}:{stop}] {texts[index][start:stop]!r:.40}"
                for index, start, stop, *_ in found[:_PLACES_SHOWN]
            )
            more = ", ..." if len(found) > _PLACES_SHOWN else ""
            lines.append(f"- {problem} ({len(found)}; {remedy}): {places}{more}")
    return "\n".join(lines)
