"""A tagger of raw text, with spans in characters."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from sksoftmargin._core.saving import public
from sksoftmargin._core.schemes import OUTSIDE, Entity, check_scheme, find_all_spans
from sksoftmargin._core.text import (
    REMEDIES,
    align_spans,
    check_spans,
    in_characters,
    mark_unknown,
    split_unknown,
    tokenize,
    without_spacy_dicts,
)
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._input.indexing import safe_indexing
from sksoftmargin._input.labels import require_y, warn_of_near_duplicates
from sksoftmargin._input.sequences import list_sequences
from sksoftmargin._input.weights import check_weights
from sksoftmargin._meta.entity_lists import EntityList, EntityLists
from sksoftmargin._meta.temperature import at_temperature, entity_temperature
from sksoftmargin._meta.text_examples import Annotated, TrainingSet, cut, cut_features, stand_ins
from sksoftmargin._wrapped import (
    Nesting,
    Prepared,
    TaggerWrapper,
    Translation,
    Wrapper,
    unwrap,
)
from sksoftmargin.features import TokenFeatures
from sksoftmargin.metrics import span_f1_score

Misaligned = tuple[int, int, int, str | None, str]  # text, start, stop, type, problem

_PLACES_SHOWN = 3
_NOTHING_OUTSIDE = (
    "Every token is in a span or an unknown stretch, so the tagger will take every token for part "
    "of an entity. Leave the words that are surely no entity out of the unknown stretches."
)


def _needs_temperature(estimator: Any) -> bool:
    """Tell whether it ends in a chain tagger that is neither frozen nor calibrated."""
    nesting = unwrap(estimator)
    is_chain = isinstance(nesting.core, ChainSoftmaxMarginTagger)
    return is_chain and nesting.find(FrozenEstimator | Wrapper) is None


def _scheme_of(estimator: Any) -> str:
    constraints = getattr(unwrap(estimator).core, "constraints", None)
    return check_scheme(constraints if isinstance(constraints, str) else "bio", "constraints")


def _last_step(estimator: Any) -> tuple[Nesting, Any]:
    """Return the outer pipelines, if any, and what they end in."""
    nesting = unwrap(estimator)
    last = next((each for each in nesting.layers if not isinstance(each, Pipeline)), None)
    return (nesting, nesting.core) if last is None else (nesting.outside(last), last)


def _has_probabilities(self: "TextTagger") -> bool:
    nesting = unwrap(self)
    if hasattr(self, "estimator_") and isinstance(nesting.core, BaseTagger):
        return hasattr(nesting.predictor(), "predict_spans")
    return isinstance(nesting.core, ChainSoftmaxMarginTagger)


def _fit_transformers(estimator: Any, X: Any, y: Any) -> Any:
    """Fit the steps of any outer pipelines but the last, and return the X of that."""
    for pipeline in _last_step(estimator)[0].layers:
        if len(pipeline) > 1:
            transformers = pipeline[:-1]
            X = transformers.fit_transform(X, y)
            pipeline.steps[:-1] = transformers.steps  # With a memory, it has fitted clones.
    return X


@public()
class TextTagger(TaggerWrapper):
    """Find entities in raw text, from examples whose spans are given in characters.

    Each text is cut into tokens and tagged as one sequence, however long it is. The entities'
    probabilities are calibrated on held-out texts, for any beta and loss. Read more in
    :doc:`/text`.

    Parameters
    ----------
    estimator : estimator, default=None
        A chain tagger, which gets ``features`` in front of it, or a pipeline from lists of words
        to tags. It may be a search. One that is calibrated or frozen keeps its probabilities. The
        tags are in the scheme of its ``constraints``, or else BIO, and every type gets all of them.
        None is ``ChainSoftmaxMarginTagger(constraints="bioes", fit_intercept=False,
        random_state=0)``, whose parameters can be searched as ``estimator__C`` and so on.
    features : TokenFeatures, default=None
        What the tagger sees of each word, such as a word list or an
        :class:`~sksoftmargin.features.Encoder`. None is ``TokenFeatures()``, unless ``estimator``
        is a pipeline. Its parameters can be searched as ``features__window`` and so on.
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

    Notes
    -----
    ``fit`` computes the features of a long text, and then cuts it into pieces between entities. A
    type whose examples all lack some length, such as three tokens, gets a few made-up examples of
    that length from its own words, so that every tag can be predicted.

    To calibrate, ``fit`` predicts held-out texts with a rough fit to the others. It chooses the
    temperature at which the entities' mean probability is the share of them that is right.

    Examples
    --------
    >>> from sksoftmargin import TextTagger
    >>> texts = ["We flew to Oslo.", "Lima is far.", "They moved to New York, by sea."]
    >>> spans = [[(11, 15, "LOC")], [(0, 4, "LOC")], [(14, 22, "LOC")]]
    >>> model = TextTagger().fit(texts, spans)
    >>> model.predict(["We moved to Accra."])
    [[Entity(type='LOC', start=12, stop=17, probability=0...)]]
    """

    def __init__(
        self, estimator: Any = None, *, features: Any = None, tokenizer: Any = None
    ) -> None:
        self.estimator = estimator
        self.features = features
        self.tokenizer = tokenizer

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters of this estimator.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include those of ``estimator`` and ``features``, also while they are None.

        Returns
        -------
        dict
            The parameters by name.
        """
        params = super().get_params(deep)
        if deep and self.features is None:
            defaults = TokenFeatures().get_params()
            params |= {f"features__{name}": value for name, value in defaults.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the parameters. A tagger's ``decoder`` and ``threshold`` need no new fit.

        Parameters
        ----------
        **params : dict
            Its own, and those inside as ``estimator__<name>`` and ``features__<name>``.

        Returns
        -------
        self
            The estimator.
        """
        is_nested = any(name.startswith("features__") for name in params)
        if is_nested and params.get("features", self.features) is None:
            params["features"] = TokenFeatures()
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        tags.target_tags.required = True
        return tags

    def _default_estimator(self) -> Any:
        # On a few dozen texts an intercept costs recall, and on more it gains next to nothing.
        return ChainSoftmaxMarginTagger(constraints="bioes", fit_intercept=False, random_state=0)

    def _with_features(self) -> Any:
        """Return a new estimator from lists of words to tags."""
        estimator = clone(self._given_estimator())
        transformers = unwrap(estimator).transformers
        if self.features is None:
            return estimator if transformers else make_pipeline(TokenFeatures(), estimator)
        if not hasattr(self.features, "transform"):
            raise TypeError(
                f"features must be a TokenFeatures, not {self.features!r:.60}. An encoder goes in "
                "as TokenFeatures(embeddings=Encoder(name))."
            )
        if any(isinstance(each, TokenFeatures) for each in transformers):
            raise ValueError(
                "estimator has a TokenFeatures of its own, so features must be None. Set that "
                "one's parameters, or pass the tagger alone."
            )
        return make_pipeline(clone(self.features), estimator)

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
            spaCy's ``{"entities": spans}`` may stand for the list. ``(start, stop, None)`` is a
            stretch whose entities are not known, apart from any that are given.
        sample_weight : array-like of shape (n_texts,), default=None
            How many times each text counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._train(self._prepare(X, y, sample_weight=sample_weight))

    def _prepare(self, X: Any, y: Any, **params: Any) -> Prepared:
        """Fit the transformers on whole texts, and cut their features into pieces."""
        (texts, misaligned), weight = self._read(X, y), params.get("sample_weight")
        if not (types := sorted({span[0] for each in texts for span in each.spans})):
            raise ValueError("y has no span that holds a token, so there is nothing to learn.")
        warn_of_near_duplicates(np.array(types))
        weight = None if weight is None else check_weights(weight, len(texts), "text")
        estimator, texts = self._with_features(), [t for t in texts if not t.is_all_unknown]
        scheme, by_text = _scheme_of(estimator), list(map(cut, texts))
        counted = [each for own in by_text for each in own if weight is None or weight[each.text]]
        extra = list(stand_ins(counted, scheme))
        texts, by_text = texts + extra, by_text + [[each] for each in extra]
        words, tags = [each.words for each in texts], [each.tags(scheme) for each in texts]
        if any(None in own for own in tags) and not any(OUTSIDE in own for own in tags):
            warnings.warn(_NOTHING_OUTSIDE, stacklevel=3)
        features = cut_features(_fit_transformers(estimator, words, tags), by_text)
        pieces = [each for own in by_text for each in own]
        known = np.flatnonzero([not each.is_all_unknown for each in pieces])
        if len(known) < len(pieces):
            pieces, features = [pieces[index] for index in known], safe_indexing(features, known)
        if weight is not None:
            weight = np.array([weight[each.text] * each.weight for each in pieces])
        elif has_fit_parameter(_last_step(estimator)[1], "sample_weight"):
            weight = np.array([each.weight for each in pieces])
        data = TrainingSet(pieces, features, [each.tags(scheme) for each in pieces], weight)
        return Prepared(data.X, data.y, {"sample_weight": weight}, (estimator, data, misaligned))

    def _trainee(self) -> Any:
        last = clone(_last_step(self._given_estimator())[1])
        if isinstance(last, ChainSoftmaxMarginTagger) and last.decoder in ("entities", "min_cost"):
            last.decoder = "map"  # These two need probabilities, which `_finish` calibrates.
        return last

    def _finish(self, prepared: Prepared, trained: Any) -> Self:
        estimator, data, misaligned = prepared.context
        if _needs_temperature(trained):
            tagger, inner = (nesting := unwrap(trained)).core, nesting.translate(data.X).X
            temperature = entity_temperature(tagger, data._replace(X=inner))
            if temperature or not hasattr(tagger, "predict_spans"):
                tagger.model_ = at_temperature(tagger, temperature or 1.0).model_
            if tagger is trained:
                tagger.decoder = unwrap(self._given_estimator()).core.decoder
        self.estimator_ = _last_step(estimator)[0].around(trained)
        self.misaligned_spans_ = misaligned
        return self

    def _translate(self, X: Any, y: Any = None, weight: Any = None) -> Translation:
        if y is None:
            return Translation(tokenize(X, self.tokenizer)[2], None, weight)
        texts, scheme = self._read(X, y)[0], _scheme_of(self.estimator_)
        return Translation([t.words for t in texts], [t.tags(scheme) for t in texts], weight)

    def _read(self, X: Any, y: Any) -> tuple[list[Annotated], list[Misaligned]]:
        """Return each text's words and its spans in tokens, and warn of those that do not fit."""
        require_y(y)
        texts, offsets, words = tokenize(X, self.tokenizer)
        spans = check_spans(list_sequences(without_spacy_dicts(y), "y"), "y")
        if len(spans) != len(texts):
            raise ValueError(f"There are {len(texts)} texts, but {len(spans)} lists of spans.")
        annotated, misaligned = [], []
        for index, text in enumerate(texts):
            entities, stretches = split_unknown(spans[index])
            aligned, problems = align_spans(entities, offsets[index], len(text))
            unknown, stray = mark_unknown(stretches, aligned, offsets[index], len(text))
            annotated.append(Annotated(words[index], aligned, index, unknown=unknown))
            problems += stray
            misaligned += [(index, *span[1:], span[0], problem) for span, problem in problems]
        if misaligned:
            warnings.warn(_describe(misaligned, texts, sum(map(len, spans))), stacklevel=4)
        return annotated, misaligned

    @property
    def classes_(self) -> Array:
        """The tags of the tokens."""
        classes: Array = unwrap(self.estimator_).core.classes_
        return classes

    def _tagger_and_features(self, words: Any) -> tuple[Any, Any]:
        nesting = unwrap(self.estimator_)
        if not isinstance(nesting.core, BaseTagger):
            return self.estimator_, words
        return nesting.predictor(), nesting.translate(words).X

    def _entities(self, X: Any, **options: Any) -> list[list[Entity]]:
        check_is_fitted(self)
        texts, offsets, words = tokenize(X, self.tokenizer)
        if not texts:
            return []
        tagger, features = self._tagger_and_features(words)
        if hasattr(tagger, "predict_spans"):
            found = tagger.predict_spans(features, **options)
        else:
            spans = find_all_spans(tagger.predict(features), "the prediction")
            found = [[Entity(*span, math.nan) for span in of_text] for of_text in spans]
        return EntityLists(map(EntityList, map(in_characters, found, offsets), texts))

    def tokenize(self, X: Any) -> list[list[tuple[int, int]]]:
        """Cut texts into the tokens that the tagger sees.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        list of list of tuple
            The ``(start, stop)`` of each text's tokens, in characters.
        """
        return [[(int(a), int(b)) for a, b in own] for own in tokenize(X, self.tokenizer)[1]]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Compute the probability of each tag, for each of the tokens of :meth:`tokenize`.

        Parameters
        ----------
        X : iterable of str
            The texts.

        Returns
        -------
        ndarray of shape (n_texts,)
            An array of shape (n_tokens, n_classes) for each text.
        """
        check_is_fitted(self)
        tagger, features = self._tagger_and_features(self._translate(X).X)
        marginals: Array = tagger.predict_proba(features)
        return marginals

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
            Predictions in an unknown stretch do not count.
        sample_weight : array-like of shape (n_texts,), default=None
            How many times each text counts.

        Returns
        -------
        float
            The micro-averaged F1 score.
        """
        return span_f1_score(y, self.predict(X), sample_weight=sample_weight)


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
