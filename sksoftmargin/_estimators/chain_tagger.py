"""The tagger of sequences."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from sksoftmargin._chain.constraints import allowed_table, check_paths_exist
from sksoftmargin._chain.entity_costs import make_entity_costs
from sksoftmargin._chain.nbest import MAX_NBEST, best_labellings
from sksoftmargin._chain.queries import (
    entity_probabilities,
    max_marginals,
    pairwise_marginals,
)
from sksoftmargin._chain.states import make_chain, mask_transitions
from sksoftmargin._core.entities import EntityProbabilities
from sksoftmargin._core.offsets import describe_token, object_array, split_rows
from sksoftmargin._core.parameters import check_count, check_number
from sksoftmargin._core.schemes import find_all_spans, span_rules
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._estimators.base import Term, has_probabilities
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.inputs import Inputs
from sksoftmargin._estimators.settings import check_threshold
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._estimators.transition_features import TransitionFeatures
from sksoftmargin._inference.base import Structure
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._input.labels import Observations
from sksoftmargin._objective.target import Target
from sksoftmargin.costs import EntityErrors


@public_estimator
class ChainSoftmaxMarginTagger(TransitionFeatures, BaseTagger):
    """A linear-chain tagger that runs from a conditional random field to a structured SVM.

    X has one element per sequence: an array or sparse matrix of shape (n_tokens, n_features), or
    a list of tokens, each a feature dict or a list of feature names. A 3-D array and
    :class:`Sequences` work too. y has one list of labels per sequence, in which None is an
    unknown label and a set means one of its members.

    Parameters
    ----------
    %(parameters)s
    constraints : str, tuples, mapping or array, default=None
        The transitions that are allowed, in training and in prediction: those of a tag scheme
        ("bio", "iob1", "bioes", "bilou" or "bmes"), ``(label, next label)`` tuples, a mapping from
        each label to those that may follow it, or an array of bool of shape (n_classes, n_classes).
    threshold : float, default=0.5
        For ``decoder="entities"``, which this tagger has besides: it predicts the non-overlapping
        entities with the largest sum of ``probability - threshold``. A lower threshold raises
        recall, and needs no new fit. Where no allowed labelling marks just those entities, as
        when ``allowed`` forces a token into one, ``predict`` gives the closest that is allowed.
    transition_features : list of int or str, default=None
        Features that also weigh the transition into their token, with a table of weights each. A
        number is a column of X. A string chooses every feature of a dict key, such as "word" or
        the nested "previous:word", or of a template of ``TokenFeatures``, such as "shape[-1]", or
        one feature by its name. Tokens of a sequence that agree in them share their work.

    Attributes
    ----------
    coef_ : ndarray of shape (n_states, n_features)
        The weights of the features. There are ``n_hidden_states`` states for each label, together.
    transition_ : ndarray of shape (n_states, n_states)
        The weight of going from the row's state to the column's.
    transition_features_ : ndarray of shape (n_chosen,)
        The columns of X that ``transition_features`` chose, in increasing order; perhaps none.
    transition_coef_ : ndarray of shape (n_chosen, n_states, n_states)
        What each of them, times its value at a token, adds to ``transition_`` on the way into it.
    intercept_, start_, end_ : ndarray of shape (n_states,)
        The weight of a state anywhere, first and last. Zero with ``fit_intercept=False``.
    vocabulary_ : Vocabulary
        The columns of named features, if X had feature dicts.
    %(attributes)s

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> X = [[{"word": "they"}, {"word": "fish"}], [{"word": "the"}, {"word": "fish"}]]
    >>> y = [["PRON", "VERB"], ["DET", "NOUN"]]
    >>> tagger = ChainSoftmaxMarginTagger(beta=10).fit(X, y)
    >>> tagger.predict([[{"word": "the"}, {"word": "boat"}]])[0]
    ['DET', 'NOUN']
    """

    _takes_entity_errors = True
    _decoders = (*BaseTagger._decoders, "entities")

    transition_: Floats
    start_: Floats
    end_: Floats
    _entity_prices = 0.0, 0.0  # of a false and a missed entity, if the fit's cost had any

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        cost: Any = "hamming",
        loss: str = "softmax_margin",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        decoder: str = "map",
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        scoring: Any = None,
        n_hidden_states: int = 1,
        n_init: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        constraints: Any = None,
        threshold: float = 0.5,
        transition_features: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _learn_labels(
        self, inputs: Inputs, observations: Observations, weight: Floats, reset: bool
    ) -> Floats:
        self._entity_prices = self._prices(observations)
        return super()._learn_labels(inputs, observations, weight, reset)

    def _learn_structure(self, inputs: Inputs, largest_cost: float, reset: bool) -> None:
        self._allowed = allowed_table(self.constraints, self.classes_)
        self._barrier = mask_transitions(self._allowed, self._n_hidden)

    def _check_observations(self, offsets: Ints, observations: Observations, name: str) -> None:
        check_paths_exist(self._allowed, observations, offsets, self.constraints, name)

    def _structures(self, inputs: Inputs) -> tuple[Structure, ...]:
        tables = inputs.layout and inputs.layout.tables
        return (make_chain(self._barrier.copy(), inputs.offsets, tables, bool(self.fit_intercept)),)

    def _prices(self, observations: Observations) -> tuple[float, float]:
        """Return the present costs of a false and of a missed entity."""
        if not isinstance(self.cost, EntityErrors) or observations.node_costs is not None:
            return 0.0, 0.0
        if not isinstance(self.constraints, str):
            raise ValueError(
                "EntityErrors needs the name of a tag scheme as constraints, such as "
                f"constraints='bio' or 'bioes', not {self.constraints!r:.60}."
            )
        return self.cost._prices()

    def _target(self, inputs: Inputs, observations: Observations, cost: Floats) -> Target:
        plain, prices = super()._target(inputs, observations, cost), self._prices(observations)
        if not any(prices):
            return plain
        if observations.is_partial:
            place = describe_token(inputs.offsets, int(np.argmax(plain.gold >= len(cost))))
            raise ValueError(
                f"EntityErrors needs to know the true entities, but y has None or a set at {place}."
                " For partial labels use a cost on tokens, such as PrecisionRecall."
            )
        mask = mask_transitions(allowed_table(self.constraints, self.classes_), self._n_hidden)
        tables = inputs.layout and inputs.layout.tables
        return make_entity_costs(
            plain, prices, self.classes_, mask, tables, bool(self.fit_intercept)
        )

    def _get_pair_weights(self) -> Floats:
        rows = self.transition_, self.start_[np.newaxis], self.end_[np.newaxis]
        return np.ascontiguousarray(np.concatenate(rows), np.float64)

    def _get_weights(self, bias: float) -> Floats:
        table = super()._get_weights(bias)
        table[-2:] *= bool(bias)  # The start and the end go with the intercept.
        return table

    def _set_pair_weights(self, pair_weights: Floats) -> None:
        self.transition_, (self.start_, self.end_) = pair_weights[:-2], pair_weights[-2:]

    def _pair_terms(self, example: Any, states: Ints) -> Iterator[Term]:
        names = self._state_names()
        for position, state in enumerate(states):
            weights = {"<start>": self.start_[state]}
            if position:
                before = states[position - 1]
                weights = {f"<after {names[before]}>": self.transition_[before, state]}
            if position == len(states) - 1:
                weights["<end>"] = self.end_[state]
            for feature, weight in weights.items():
                yield position, names[state], feature, float(weight)

    def _entities(self, scored: ScoredExamples, scheme: str | None = None) -> EntityProbabilities:
        rules = span_rules(self.classes_.repeat(self._n_hidden).tolist(), scheme)
        return entity_probabilities(scored, self._beta, rules)

    def _entity_threshold(self) -> float | None:
        """Return the threshold by which the decoder chooses entities, if it does."""
        decoder = self._decoder()
        if decoder == "min_cost" and any(self._entity_prices):
            return self._entity_prices[0] / sum(self._entity_prices)
        return check_threshold(self) if decoder == "entities" else None

    def _states(self, scored: ScoredExamples) -> Ints:
        if (threshold := self._entity_threshold()) is None:
            return super()._states(scored)
        gains = self._entities(scored).label_gains(threshold)
        return scored.with_costs(-gains).best()[0]

    def decision_function(self, X: Any, allowed: Any = None) -> Array:
        """Compute max-marginals: the score of the best labelling that gives a token a label.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_sequences,)
            An array of shape (n_tokens, n_classes) for each sequence.
        """
        scored = self._limited(X, allowed)
        return split_rows(self._by_label(max_marginals(scored)).max(axis=-1), scored.offsets)

    def predict_nbest(self, X: Any, n: int, allowed: Any = None) -> Array:
        """Find the n labellings with the highest scores, exactly.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        n : int
            How many to find, at most 10,000. A sequence that has fewer gives all it has.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_sequences,)
            For each sequence a list of ``(labels, score)``, best first. With hidden states, a
            labelling has the score of its best states.
        """
        n = check_count(n, "n", MAX_NBEST)
        found = best_labellings(self._limited(X, allowed), n, self._n_hidden)
        return object_array(
            list(zip(self.classes_[labels].tolist(), scores.tolist())) for labels, scores in found
        )

    @available_if(has_probabilities)
    def predict_pairwise_proba(self, X: Any, allowed: Any = None) -> Array:
        """Compute the joint probabilities of the labels of neighbouring tokens.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_sequences,)
            An array of shape (n_tokens - 1, n_classes, n_classes) for each sequence. Entry
            ``[t, i, j]`` is the probability of label i at token t and label j at the next.
        """
        scored = self._limited(X, allowed)
        by_label = (len(self.classes_), self._n_hidden) * 2
        return object_array(
            edges.reshape(len(edges), *by_label).sum(axis=(2, 4))
            for edges in pairwise_marginals(scored, self._beta)
        )

    @available_if(has_probabilities)
    def predict_spans(
        self,
        X: Any,
        allowed: Any = None,
        *,
        min_probability: float | None = None,
        scheme: str | None = None,
    ) -> Array:
        """Predict entities, each with the exact probability that it is one.

        That is the total probability of the labellings, well-formed or not, in which the CoNLL
        evaluation finds an entity of this type with these bounds.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.
        min_probability : float, default=None
            If given, return every entity at least this probable, overlapping ones too, in place of
            those that the ``decoder`` chooses. At most ``1 / min_probability`` hold any one token,
            so the time is linear in the tokens; with 0, which gives all that are possible, it is
            quadratic.
        scheme : str, default=None
            With "runs", labels are plain and each run of one, other than "O", is a span. None, or
            the name of any tag scheme, reads tags.

        Returns
        -------
        ndarray of shape (n_sequences,)
            For each sequence a list of named tuples ``(type, start, stop, probability)``, from
            left to right. ``stop`` is the first token after the entity.
        """
        scored = self._limited(X, allowed)
        entities = self._entities(scored, scheme)
        if min_probability is not None:
            found = entities.at_least(check_number(min_probability, "min_probability", most=1))
        elif (threshold := self._entity_threshold()) is not None:
            found = entities.best(threshold)
        else:
            spans = find_all_spans(self._labellings(scored), "the prediction", scheme)
            found = entities.of_spans(spans)
        return object_array(found)
