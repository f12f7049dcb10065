"""A tagger of raw text, with spans in characters."""

import math
import warnings
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.saving import public
from sksoftmargin._core.schemes import Entity, check_scheme, find_all_spans, mark_spans
from sksoftmargin._core.text import REMEDIES, align_spans, check_spans, in_characters, tokenize
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._input.labels import require_y
from sksoftmargin._input.sequences import list_sequences
from sksoftmargin._meta.highlight import EntityList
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


def _has_probabilities(self: "TextTagger") -> bool:
    estimator = self.estimator_ if hasattr(self, "estimator_") else self._new_estimator()
    return hasattr(_last_step(estimator)[1], "predict_spans")


@public()
class TextTagger(TaggerWrapper):
    """Find entities in raw text, from examples whose spans are given in characters.

    Each text is cut into tokens and tagged as one sequence, however long it is. Read more in
    :doc:`/text`.

    Parameters
    ----------
    estimator : estimator, default=None
        A chain tagger, which gets :class:`~sksoftmargin.features.TokenFeatures` in front of it, or
        a pipeline from lists of words to tags. It may be calibrated, or a search. The tags are in
        the scheme of its ``constraints``, or else BIO. None is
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
        The fitted estimator, from lists of words to tags.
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
        sample_weight : array-like of shape (n_texts,), default=None
            How many times each text counts.

        Returns
        -------
        self
            The fitted estimator.
        """
        require_y(y)
        texts, offsets, words = tokenize(X, self.tokenizer)
        spans = check_spans(list_sequences(y, "y"), "y")
        if len(spans) != len(texts):
            raise ValueError(f"There are {len(texts)} texts, but {len(spans)} lists of spans.")
        estimator = self._new_estimator()
        if not unwrap(estimator).transformers:
            estimator = make_pipeline(TokenFeatures(), estimator)
        constraints = getattr(unwrap(estimator).model, "constraints", None)
        scheme = check_scheme(constraints if isinstance(constraints, str) else "bio", "constraints")

        tags, misaligned, n_aligned = [], [], 0
        for index, (text, own_offsets, own_spans) in enumerate(zip(texts, offsets, spans)):
            aligned, problems = align_spans(own_spans, own_offsets, len(text))
            tags.append(mark_spans(aligned, len(own_offsets), scheme))
            misaligned += [(index, *span[1:], span[0], problem) for span, problem in problems]
            n_aligned += len(aligned)
        if misaligned:
            warnings.warn(_describe(misaligned, texts, sum(map(len, spans))), stacklevel=2)
        if not n_aligned:
            raise ValueError("y has no span that holds a token, so there is nothing to learn.")
        params = sample_params(estimator, sample_weight=sample_weight)
        self.estimator_ = self._fit_inner(estimator, words, tags, **params)
        self.misaligned_spans_ = misaligned
        return self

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
            Their true spans, which count as they are given, whether or not they fit the tokens.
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
