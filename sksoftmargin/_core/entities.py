"""The exact probabilities of entities in a chain, and the choice of entities by them.

Given x, the states are a Markov chain. An entity of type c over the tokens s .. e has probability

    opens[s, c] @ goes_on[s, c] @ ... @ goes_on[e - 1, c] @ closes[e, c]

where each factor ranges over the states of that type alone. The runtime shares this module, so it
imports only numpy and the standard library.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from operator import attrgetter

import numpy as np

from sksoftmargin._core.schemes import (
    CONTINUES,
    MAY_BE_CONTINUED,
    OUTSIDE,
    Entity,
    Span,
    SpanRules,
    mark_spans,
    split_tag,
)
from sksoftmargin._core.typing import Floats, Ints

MAX_CANDIDATES = 20_000_000
_ENTRIES_PER_BLOCK = 2**18
_KINDS_OF_ROLE = MAY_BE_CONTINUED, CONTINUES


class EntityProbabilities:
    """The three factors above for stacked sequences, from their forward and backward tables.

    ``scores``, ``forward`` and ``backward`` are (n_tokens, K) logarithms, with beta in them. Both
    tables include the token's own score, and each row may be shifted by any constant.
    ``transitions(rows)`` gives the scores of the steps into those tokens, -inf where forbidden, of
    shape (K, K) or (len(rows), K, K). Sequence n has the rows from ``offsets[n]``.
    """

    def __init__(
        self,
        rules: SpanRules,
        offsets: Ints,
        scores: Floats,
        forward: Floats,
        backward: Floats,
        transitions: Callable[[Ints], Floats],
    ) -> None:
        self.rules, self.offsets = rules, offsets
        # The M states of each type. A type with fewer is padded with state 0, which never opens.
        sizes = np.bincount(rules.type_of + 1, minlength=len(rules.types) + 1)
        is_state = np.arange(sizes[1:].max(initial=0)) < sizes[1:, np.newaxis]
        states = np.zeros(is_state.shape, np.intp)
        states[is_state] = np.argsort(rules.type_of, kind="stable")[sizes[0] :]
        before, after = states[:, :, np.newaxis], states[:, np.newaxis, :]
        joins = rules.continues[before, after] & is_state[:, np.newaxis, :]

        self.marginals = softmax(forward + backward - np.nan_to_num(scores, neginf=0.0), 1)
        opens, closes = self.marginals.copy(), np.ones(scores.shape)
        self.goes_on = np.zeros((len(scores), *joins.shape))  # (n_tokens, n_types, M, M)
        has_previous = np.ones(len(scores) + 1, bool)
        has_previous[offsets] = False
        inner = np.flatnonzero(has_previous)
        block = max(1, _ENTRIES_PER_BLOCK // rules.continues.size)
        for rows in np.split(inner, range(block, len(inner), block)):
            # P(state at the row | state before it), of shape (len(rows), K, K)
            steps = softmax(transitions(rows) + backward[rows, np.newaxis, :], 2)
            self.goes_on[rows - 1] = steps[:, before, after] * joins
            steps *= ~rules.continues
            opens[rows] = np.einsum("ni,nij->nj", self.marginals[rows - 1], steps)
            closes[rows - 1] = steps.sum(axis=2)
        self.opens, self.closes = opens[:, states] * is_state, closes[:, states]

    def _extend(self, mass: Floats, rows: Ints, types: Ints) -> tuple[Floats, Floats]:
        """Split the probability of entities that reach these rows: what ends, and what goes on."""
        ends = np.minimum(np.einsum("ni,ni->n", mass, self.closes[rows, types]), 1.0)
        return ends, np.einsum("ni,nij->nj", mass, self.goes_on[rows, types])

    def of_spans(self, spans: Sequence[Sequence[Span]]) -> list[list[Entity]]:
        """Give each sequence's spans their probabilities."""
        index = {span_type: k for k, span_type in enumerate(self.rules.types)}
        flat = [
            (index[span_type], first + start, first + stop - 1)
            for first, of_sequence in zip(self.offsets.tolist(), spans)
            for span_type, start, stop in of_sequence
        ]
        types, rows, last = np.array(flat, np.intp).reshape(-1, 3).T.copy()
        probabilities, alive = np.zeros(len(flat)), np.arange(len(flat))
        mass = self.opens[rows, types]
        while len(alive):
            probabilities[alive], mass = self._extend(mass, rows[alive], types[alive])
            rows[alive] += 1
            is_longer = rows[alive] <= last[alive]
            alive, mass = alive[is_longer], mass[is_longer]
        values = iter(probabilities.tolist())
        return [[Entity(*span, next(values)) for span in of_sequence] for of_sequence in spans]

    def at_least(self, min_probability: float) -> list[list[Entity]]:
        """Find every possible entity that is so probable, by start, stop and type.

        All grow together, a token at a time, until their mass falls below the bound. Those that
        reach one token exclude each other, so at most ``1 / min_probability`` of them are alive.
        """
        least = max(min_probability, np.finfo(float).smallest_subnormal)
        least_mass = least * (1 - 1e-9)  # Rounding must not prune what ends on the bound itself.
        rows, types = np.nonzero(self.opens.sum(axis=2) >= least_mass)
        mass, length, count = self.opens[rows, types], 1, 0
        found = [(rows[:0], rows[:0], rows[:0], np.zeros(0))]
        while len(rows):
            ends, mass = self._extend(mass, rows, types)
            rows = rows + 1
            if (kept := ends >= least).any():
                found.append((types[kept], rows[kept] - length, rows[kept], ends[kept]))
                if (count := count + kept.sum()) > MAX_CANDIDATES:
                    raise ValueError(
                        f"Over {MAX_CANDIDATES:,} entities have a probability of at least "
                        f"{min_probability}. Raise that bound, or ask for fewer sequences."
                    )
            alive = mass.sum(axis=1) >= least_mass
            rows, types, mass, length = rows[alive], types[alive], mass[alive], length + 1
        return self._by_sequence(*map(np.concatenate, zip(*found)))

    def _by_sequence(
        self, types: Ints, starts: Ints, stops: Ints, probabilities: Floats
    ) -> list[list[Entity]]:
        order = np.lexsort((types, stops, starts))
        bounds = np.searchsorted(starts[order], self.offsets)
        first = np.repeat(self.offsets[:-1], np.diff(bounds))
        names = [self.rules.types[k] for k in types[order].tolist()]
        columns = starts[order] - first, stops[order] - first, probabilities[order]
        entities = list(map(Entity, names, *(column.tolist() for column in columns)))
        return [entities[start:stop] for start, stop in pairwise(bounds.tolist())]

    def best(self, threshold: float) -> list[list[Entity]]:
        """Choose the disjoint entities with the largest sum of probability - threshold."""
        return [_best_disjoint(found, threshold) for found in self.at_least(threshold)]

    def label_gains(self, threshold: float) -> Floats:
        """Return (n_tokens, K) scores whose best labelling marks the `best` entities.

        Decoding them under the constraints gives the closest labelling where none marks just
        those: when a token is forced into an entity, say, or the labels have no "O".
        """
        types, type_of, roles, _ = self.rules
        index = {span_type: k for k, span_type in enumerate(types)}
        scheme = _scheme_of(self.rules)
        tags = chain.from_iterable(
            mark_spans((entity[:3] for entity in entities), length, scheme)
            for entities, length in zip(self.best(threshold), np.diff(self.offsets).tolist())
        )
        distinct: dict[str, int] = {}
        codes = [distinct.setdefault(tag, len(distinct)) for tag in tags]
        gains = np.zeros((len(distinct), len(roles)))
        for row, (role, span_type) in zip(gains, map(split_tag, distinct)):
            # The type comes first, then how alike the roles are, and last the marginals.
            has_type = type_of == (-1 if role == OUTSIDE else index[span_type])
            likeness = sum(np.isin(roles, kind) == (role in kind) for kind in _KINDS_OF_ROLE)
            row += has_type * (1 + 1e-3 * likeness)
        return np.asarray(gains[codes] + 1e-6 * self.marginals)


def softmax(logits: Floats, axis: int) -> Floats:
    """Normalise exp(logits); where all are -inf, the result is 0."""
    weights = np.exp(logits - np.nan_to_num(logits.max(axis, keepdims=True), neginf=0.0))
    return np.asarray(weights / np.maximum(weights.sum(axis, keepdims=True), 1.0))


def _best_disjoint(candidates: Iterable[Entity], threshold: float) -> list[Entity]:
    """Weighted interval scheduling: totals[n] is the best sum among the first n to stop."""
    entities = sorted(candidates, key=attrgetter("stop"))
    earlier = [bisect_right(entities, each.start, key=attrgetter("stop")) for each in entities]
    totals = [0.0]
    for entity, n in zip(entities, earlier):
        totals.append(max(totals[-1], totals[n] + (entity.probability - threshold)))
    chosen, n = [], len(entities)
    while n:
        if totals[n] > totals[n - 1]:
            chosen.append(entities[n - 1])
            n = earlier[n - 1]
        else:
            n -= 1
    return chosen[::-1]


def _scheme_of(rules: SpanRules) -> str:
    """Tell from the labels which scheme they are in. Only IOB1 has a type without a B."""
    if np.isin(rules.roles, ("E", "S")).any():
        return "bioes"
    n_types_with_begin = len(set(rules.type_of[rules.roles == "B"].tolist()))
    return "iob2" if n_types_with_begin == len(rules.types) else "iob1"
