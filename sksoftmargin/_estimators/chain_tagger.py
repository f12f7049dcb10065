"""The tagger of sequences."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from sksoftmargin._chain.constraints import allowed_table, check_paths_exist
from sksoftmargin._chain.duration_bounds import check_runs_fit, length_units, with_durations
from sksoftmargin._chain.duration_queries import ScoredRuns
from sksoftmargin._chain.durations import make_duration_chain
from sksoftmargin._chain.entity_costs import make_entity_costs
from sksoftmargin._chain.nbest import MAX_NBEST, best_labellings
from sksoftmargin._chain.queries import (
    ScoredChains,
    max_marginals,
    pairwise_marginals,
)
from sksoftmargin._chain.states import make_chain, mask_transitions
from sksoftmargin._chain.transition_scorer import StepFeatures, TransitionScorer
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.decoders import find_entities
from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.offsets import describe_token, object_array, split_rows
from sksoftmargin._core.parameters import check_count
from sksoftmargin._core.stream import Stream
from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._estimators.base import Term, has_probabilities
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.markers import find_markers
from sksoftmargin._estimators.objective import Components, WeightBlocks, node_costs
from sksoftmargin._estimators.scoring import linear_scores, scored_examples
from sksoftmargin._estimators.sequence_input import SequenceInput
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._estimators.streaming import open_stream
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._estimators.transition_features import choose_columns
from sksoftmargin._inference.base import CompiledStructure
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import PairScorer, SharedPairs
from sksoftmargin._input.labels import Observations
from sksoftmargin.costs import EntityErrors, entity_prices


@public_estimator
class ChainSoftmaxMarginTagger(SequenceInput, BaseTagger):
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
    durations : mapping or "auto", default=None
        How long a run of one label lasts: ``{label: (least, most)}`` in tokens, with None for no
        bound. Runs of those labels keep within the bounds, though one that is cut by an end of the
        sequence may be shorter, and each length has a learnt score. "auto" does that for all
        labels, with generous bounds from the training runs. It gives no bounds to a label with
        fewer than ten whole runs in fully labelled sequences, and drops those that a partly
        labelled sequence or a later batch breaks. It gives no upper bound if the lengths have a
        long tail, mostly reach an end, or would need one above 128. See :doc:`/durations`.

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
    duration_ : ndarray of shape (n_classes, n_lengths)
        With ``durations``: column ``d - 1`` has the score of a run of d tokens, and the last
        column that of all longer runs too.
    duration_bounds_ : ndarray of shape (n_classes, 2)
        With ``durations``: the least and the most tokens of a run, which may be inf.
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

    _decoders = (*BaseTagger._decoders, "entities")
    _record = ChainModel
    _public_fields = (
        *BaseTagger._public_fields,
        *("transition", "start", "end", "transition_features", "transition_coef"),
        *("duration", "duration_bounds"),
    )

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
        durations: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _new_model(self, settings: Settings, data: Data, previous: ChainModel | None) -> ChainModel:
        prices, plain = self._prices(data), super()._new_model(settings, data, previous)
        earlier = None if previous is None else previous.transition_features
        columns = choose_columns(self.transition_features, data.inputs, earlier)
        allowed = allowed_table(self.constraints, plain.classes)
        model = ChainModel(
            **vars(plain),
            transition_mask=mask_transitions(allowed, plain.n_hidden),
            transition_features=columns,
            transition_coef=np.broadcast_to(0.0, (len(columns), plain.n_states, plain.n_states)),
            threshold=self.threshold,
            entity_prices=prices,
            markers=find_markers(data.inputs, previous.markers if previous else None),
        )
        if self.durations is not None:
            _check_goes_with_durations(settings, model, prices)
        labelled = data.observations, data.inputs.offsets, data.weight > 0
        return with_durations(model, self.durations, *labelled, previous)

    def _prices(self, data: Data) -> tuple[float, float]:
        """Return the present costs of a false and of a missed entity."""
        if not isinstance(self.cost, EntityErrors) or data.has_sample_cost:
            return 0.0, 0.0
        if not isinstance(self.constraints, str):
            raise ValueError(
                "EntityErrors needs the name of a tag scheme as constraints, such as "
                f"constraints='bio' or 'bioes', not {self.constraints!r:.60}."
            )
        return entity_prices(self.cost)

    def _check_labellings(
        self, model: ChainModel, offsets: Ints, known: Observations, name: str
    ) -> None:
        check_paths_exist(_allowed(model), known, offsets, self.constraints, name)
        check_runs_fit(model, known, offsets, name)

    def _chain(
        self, model: ChainModel, offsets: Ints, steps: StepFeatures | None
    ) -> tuple[CompiledStructure, PairScorer]:
        mask, K = model.transition_mask.copy(), model.n_states
        if (durations := model.durations()) is not None:
            lengths = np.arange(len(durations.gains))[:, np.newaxis]
            is_scored = (lengths < np.asarray(model.n_scored_lengths)) | (durations.gains != 0)
            units = is_scored * length_units(len(lengths))
            runs = make_duration_chain(mask, offsets, durations, units, bool(self.fit_intercept))
            return runs, SharedPairs.of_shape(K + len(units) + 2, K)
        chain = make_chain(mask, offsets, steps.tables if steps else None, bool(self.fit_intercept))
        return chain, TransitionScorer.of(steps, K) if steps else SharedPairs.of_shape(K + 2, K)

    def _components(self, settings: Settings, model: ChainModel, data: Data) -> Components:
        inputs, observations, prices = data.inputs, data.observations, self._prices(data)
        if model.duration is not None:
            _check_goes_with_durations(settings, model, prices)
        steps, target = _step_features(model, inputs), node_costs(model, data)
        if any(prices) and observations.is_partial:
            place = describe_token(inputs.offsets, int(np.argmax(target.gold >= len(model.cost))))
            raise ValueError(
                f"EntityErrors needs to know the true entities, but y has None or a set at {place}."
                " For partial labels use a cost on tokens, such as PrecisionRecall."
            )
        check_paths_exist(_allowed(model), observations, inputs.offsets, self.constraints, "y")
        check_runs_fit(model, observations, inputs.offsets, "y", data.weight > 0)
        if any(prices):
            tables = steps.tables if steps else None
            options = model.transition_mask, tables, bool(self.fit_intercept)
            target = make_entity_costs(target, prices, model.classes, *options)
        # The transitions' weights come first in the table, as sparse features that no node has.
        features, n_rows = inputs.features, len(model.transition_features) * model.n_states
        if n_rows:
            indices = frozen(features.indices + n_rows, np.int32)
            features = features._replace(indices=indices, n_sparse=features.n_sparse + n_rows)
        structure, pairs = self._chain(model, inputs.offsets, steps)
        is_hidden = observations.is_partial or model.n_hidden > 1
        return Components(structure, features, pairs, target, is_hidden)

    def _pack(self, model: ChainModel) -> WeightBlocks:
        coef = np.vstack([model.transition_coef.reshape(-1, model.n_states), model.coef.T]).T
        pairs = model.pair_weights()
        pairs[-2:] *= self.fit_intercept  # The start and the end go with the intercept.
        if (durations := model.durations()) is not None:
            of_lengths = durations.gains / length_units(len(durations.gains))
            pairs = np.vstack([pairs[:-2], of_lengths, pairs[-2:]])
        return super()._pack(model)._replace(coef=coef, pairs=pairs)

    def _unpack(self, model: ChainModel, weights: WeightBlocks) -> Any:
        shape = model.transition_coef.shape
        of_steps, coef = np.split(weights.coef, [shape[0] * shape[1]], axis=1)
        transition, of_lengths = np.split(weights.pairs[:-2], [model.n_states])
        if model.n_scored_lengths is not None:
            is_scored = np.arange(len(of_lengths))[:, np.newaxis] < model.n_scored_lengths
            gains = of_lengths * length_units(len(of_lengths)) * is_scored
            model = replace(model, duration=gains.T.cumsum(axis=1))
        return replace(
            super()._unpack(model, weights._replace(coef=coef)),
            transition_coef=of_steps.T.reshape(shape).copy(),
            transition=transition,
            start=weights.pairs[-2],
            end=weights.pairs[-1],
        )

    def _score(self, model: ChainModel, inputs: Inputs) -> ScoredExamples:
        scores, pair_weights = linear_scores(model, inputs, self.n_jobs), model.pair_weights()
        if (durations := model.durations()) is not None:
            runs = ScoredRuns.of(
                scores, inputs.offsets, pair_weights, model.transition_mask, durations
            )
            parts = (runs.structure,), runs.pair_scorer, runs.pair_weights
            return ScoredRuns(*scored_examples(self, inputs, scores, *parts))
        if (steps := _step_features(model, inputs)) is not None:
            # Only the features that occur, lest one sentence take a copy of all the weights.
            present, indices = np.unique(steps.indices, return_inverse=True)
            rows = np.reshape(model.transition_coef[present], (-1, model.n_states))
            if not np.isfinite(rows).all():
                raise ValueError("transition_coef_ holds NaN or infinity, so there are no scores.")
            steps, pair_weights = steps._replace(indices=indices), np.vstack([rows, pair_weights])
        structure, pairs = self._chain(model, inputs.offsets, steps)
        return ScoredChains(
            *scored_examples(self, inputs, scores, (structure,), pairs, pair_weights)
        )

    def _pair_terms(self, model: ChainModel, inputs: Inputs, states: Ints) -> Iterator[Term]:
        names, first = model.state_names(), 0
        for position, state in enumerate(states):
            weights = {"<start>": model.start[state]}
            if position:
                before = states[position - 1]
                weights = {f"<after {names[before]}>": model.transition[before, state]}
                first = first if before == state else position
            if is_last := position == len(states) - 1:
                weights["<end>"] = model.end[state]
            if model.duration is not None and (is_last or states[position + 1] != state):
                length, scores = position + 1 - first, model.duration[state]
                weights[f"<lasts {length}>"] = scores[min(length, len(scores)) - 1]
            for feature, weight in weights.items():
                yield position, names[state], feature, float(weight)

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if "transition_" not in state:
            return
        if version < 2:
            state["transition_features_"] = np.empty(0, np.int64)
            state["transition_coef_"] = np.empty((0, *np.shape(state["transition_"])))
        if version < 3:
            state["_transition_mask"] = state.pop("_barrier")
            for name in "_allowed", "_coef_columns":
                state.pop(name, None)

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
        model, scored = self._limited(X, allowed)
        return split_rows(model.by_label(max_marginals(scored)).max(axis=-1), scored.offsets)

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
        return open_stream(self, (), lag, return_proba)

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
        n, (model, scored) = check_count(n, "n", MAX_NBEST), self._limited(X, allowed)
        return object_array(
            list(zip(model.classes[labels].tolist(), scores.tolist()))
            for labels, scores in best_labellings(scored, n, model.n_hidden)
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
        model, scored = self._limited(X, allowed)
        by_label = (len(model.classes), model.n_hidden) * 2
        return object_array(
            edges.reshape(len(edges), *by_label).sum(axis=(2, 4))
            for edges in pairwise_marginals(scored, model.beta)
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
        model, scored = self._limited(X, allowed)
        self._check_decoder(model)
        return object_array(find_entities(model, scored, min_probability, scheme))


def _check_goes_with_durations(
    settings: Settings, model: ChainModel, prices: tuple[float, float]
) -> None:
    clashes = {
        "hidden states; use n_hidden_states=1": model.n_hidden > 1,
        "transition_features": len(model.transition_features) > 0,
        "EntityErrors; use a cost on tokens, such as PrecisionRecall": any(prices),
        "loss='risk'; use loss='jensen_risk'": settings.loss.is_expectation,
        "solver='newton'; use solver='auto'": settings.solver == "newton",
    }
    for name, is_asked_for in clashes.items():
        if is_asked_for:
            raise ValueError(f"durations cannot be combined with {name}.")


def _allowed(model: ChainModel) -> Array:
    """Return the allowed transitions, starts and ends, by label."""
    mask, step = model.transition_mask, model.n_hidden
    return np.isfinite(np.vstack([mask[:-2:step], mask[-2:]])[:, ::step])


def _step_features(model: ChainModel, inputs: Inputs) -> StepFeatures | None:
    if not len(columns := model.transition_features):
        return None
    if not (np.diff(columns, prepend=-1, append=inputs.columns.n_features) > 0).all():
        raise ValueError("transition_features_ must be columns of X, in increasing order.")
    # An X without tokens need not have the columns.
    return StepFeatures.of(
        inputs.features, inputs.offsets, columns[: None if inputs.offsets[-1] else 0]
    )
