"""How the chain tagger trains and scores: its hooks, apart from its public methods."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sksoftmargin._chain.constraints import allowed_table, check_paths_exist
from sksoftmargin._chain.duration_bounds import check_runs_fit, length_units, with_durations
from sksoftmargin._chain.duration_queries import ScoredRuns
from sksoftmargin._chain.durations import make_duration_chain
from sksoftmargin._chain.entity_costs import make_entity_costs
from sksoftmargin._chain.queries import ScoredChains
from sksoftmargin._chain.states import make_chain, mask_transitions
from sksoftmargin._chain.transition_scorer import StepFeatures, TransitionScorer
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.model import ChainModel
from sksoftmargin._core.offsets import describe_token
from sksoftmargin._core.typing import Ints
from sksoftmargin._estimators.base import Term
from sksoftmargin._estimators.data import Data, Inputs
from sksoftmargin._estimators.markers import find_markers
from sksoftmargin._estimators.objective import Components, WeightBlocks, node_costs
from sksoftmargin._estimators.scoring import linear_scores, scored_examples
from sksoftmargin._estimators.sequence_input import SequenceInput
from sksoftmargin._estimators.settings import Settings
from sksoftmargin._estimators.tagging import BaseTagger
from sksoftmargin._estimators.transition_features import choose_columns
from sksoftmargin._inference.base import CompiledStructure
from sksoftmargin._inference.prediction import ScoredExamples
from sksoftmargin._inference.scorer import PairScorer, SharedPairs
from sksoftmargin._input.labels import Observations
from sksoftmargin._objective.target import Target
from sksoftmargin.costs import EntityErrors, entity_prices


class BaseChainTagger(SequenceInput, BaseTagger):
    """The pair weights are rows for the transitions, any durations, the start and the end."""

    _decoders = (*BaseTagger._decoders, "entities")
    _record = ChainModel
    _public_fields = (
        *BaseTagger._public_fields,
        *("transition", "start", "end", "transition_features", "transition_coef"),
        *("duration", "duration_bounds"),
    )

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
        self, model: ChainModel, offsets: Ints, known: Observations, name: str, among: Any = True
    ) -> None:
        mask, step = model.transition_mask, model.n_hidden
        allowed = np.isfinite(np.vstack([mask[:-2:step], mask[-2:]])[:, ::step])  # by label
        check_paths_exist(allowed, known, offsets, self.constraints, name)
        check_runs_fit(model, known, offsets, name, among)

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
        steps = _step_features(model, inputs)
        target: Target = node_costs(model, data)
        if any(prices) and observations.is_partial:
            place = describe_token(inputs.offsets, int(np.argmax(target.gold >= len(model.cost))))
            raise ValueError(
                f"EntityErrors needs to know the true entities, but y has None or a set at {place}."
                " For partial labels use a cost on tokens, such as PrecisionRecall."
            )
        self._check_labellings(model, inputs.offsets, observations, "y", data.weight > 0)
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
            # Take only the features that occur, or tagging one sentence would copy all the weights.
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


def _step_features(model: ChainModel, inputs: Inputs) -> StepFeatures | None:
    if not len(columns := model.transition_features):
        return None
    if not (np.diff(columns, prepend=-1, append=inputs.columns.n_features) > 0).all():
        raise ValueError("transition_features_ must be columns of X, in increasing order.")
    # An X without tokens need not have the columns.
    return StepFeatures.of(
        inputs.features, inputs.offsets, columns[: None if inputs.offsets[-1] else 0]
    )
