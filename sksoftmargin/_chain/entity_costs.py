"""The target that charges for false and missed entities.

Whether a predicted entity is a true one depends on all its tokens, but a chain need remember only
one thing: whether it has followed the true entity from its start. So a token of a true entity gets
a *copy* of its true state, and a path is in the copy just as long as it is on course. A step costs

    false_positive                   where it opens an entity, other than in a copy,
    false_negative                   where a true entity starts and it does not enter a copy,
    false_positive + false_negative  where it leaves a copy, other than to end with the entity.

That is a chain of S = K + M states whose transitions differ by position. M is 1, but for hidden
states and for IOB1, in which either of two labels may open an entity.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from sksoftmargin._chain.states import Chain, StepTables, count_boundary, make_chain
from sksoftmargin._compile.jit import implements, routine, subroutine
from sksoftmargin._compile.simd import LANES, load, store
from sksoftmargin._compile.tables import combine, fill, new_table
from sksoftmargin._core.schemes import span_rules
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference.base import CompiledStructure, Parts, argmax, log_partition
from sksoftmargin._objective.target import (
    NodeCosts,
    Target,
    augmented_argmax,
    augmented_partition,
    expected_cost,
    labelling_cost,
)

_OUTSIDE, _FIRST, _LATER = range(3)  # a token's place in the true entities
_NONE = -1


class EntityCosts(NamedTuple):
    offsets: Ints  # These four as in NodeCosts.
    gold: Ints
    observed: Ints
    clamp: Floats
    false_positive: float
    false_negative: float
    place: Ints  # (n_nodes,)
    copies: Ints  # (n_labels, M): the states that a token with this true label has copies of
    continues: Array  # (K + 1, K) of bool: a step, or last the start, goes on with an entity
    transition_mask: Floats  # (K + 2, K)
    opening: Floats  # (K + 1, K): false_positive where a step opens an entity
    plain_steps: Floats  # (2, S, S): mask and cost between uncopied states; 1 at a _FIRST token
    tables: StepTables  # of the wide chain, which has the copies; in the order of their sources
    source: Ints  # (n_nodes,): the table of the model's own chain that a step uses
    wide: Chain
    scores: Parts  # scratch, for the wide chain
    marginals: Parts
    padded: Floats  # (S, S): scratch for a table of the model's chain

    @property
    def is_additive(self) -> bool:
        return False

    @property
    def largest_cost(self) -> float:
        return self.false_positive + self.false_negative

    def cost_bounds(self, nodes: Floats) -> tuple[Floats, Floats]:
        """Bound each event that spoils an entity by the marginals, and their union by those."""
        n_examples, n_states = len(self.offsets) - 1, nodes.shape[1]
        owner = np.repeat(np.arange(n_examples), np.diff(self.offsets))
        is_first = np.diff(owner, prepend=-1) > 0
        before = np.roll(nodes, 1, axis=0) * ~is_first[:, np.newaxis]
        # P(a token has state j and goes on with an entity), between the Frechet bounds.
        steps = self.continues[:n_states]
        is_sure = ~(np.isfinite(self.transition_mask[:-1]) & ~self.continues).any(axis=0)
        room = np.where(is_sure, 1.0, before @ steps)
        going_on = np.maximum(nodes + room - 1, 0.0), np.minimum(nodes, room)

        has_copy = np.zeros((len(self.copies), n_states + 1), bool)
        np.put_along_axis(has_copy, self.copies, True, axis=1)
        has_copy = has_copy[:, :-1]
        follows = (has_copy @ steps)[np.roll(self.observed, 1)] & ~is_first[:, np.newaxis]
        has_copy, is_later = has_copy[self.observed], self.place == _LATER
        astray = 1 - np.sum(nodes, axis=1, where=has_copy & (follows | ~is_later[:, np.newaxis]))
        overrun = np.append(np.sum(nodes, axis=1, where=follows)[1:] * ~is_later[1:], 0.0)
        inside, starts = self.place != _OUTSIDE, self.place == _FIRST
        firsts = np.flatnonzero(starts[inside])
        early = [np.sum(each, axis=1, where=has_copy) * starts for each in going_on]
        missed = (
            np.maximum.reduceat(np.maximum(astray + early[0], overrun)[inside], firsts),
            np.minimum(np.add.reduceat((astray + early[1] + overrun)[inside], firsts), 1.0),
        )
        is_entity = self.opening[-1] > 0
        bounds = []
        for of_entities, continued in zip(missed, going_on[::-1]):
            n_missed = np.bincount(owner[starts], of_entities, n_examples)
            surplus = np.bincount(owner, (nodes - continued) @ is_entity - starts, n_examples)
            n_false = np.maximum(surplus + n_missed, 0.0)
            bounds.append(self.false_positive * n_false + self.false_negative * n_missed)
        return bounds[0], bounds[1]

    def kept_share(self, other: Target) -> float:
        """Return the smallest ratio of a new price to the old one."""
        if not isinstance(other, EntityCosts):
            return 0.0
        old = self.false_positive, self.false_negative
        new = other.false_positive, other.false_negative
        return min(price / before for price, before in zip(new, old) if before)

    def fork(self) -> Self:
        return self._replace(wide=self.wide.fork(), **_scratch(self.wide))


def make_entity_costs(
    plain: NodeCosts,
    prices: tuple[float, float],
    labels: Array,
    transition_mask: Floats,
    own_tables: StepTables | None,
    boundary: bool,
) -> EntityCosts:
    """Charge ``prices`` for a false and a missed entity, where ``plain`` has observed all labels.

    The mask must keep to a tag scheme. ``own_tables`` are the chain's, if it has several.
    """
    offsets, observed, n_states = plain.offsets, plain.observed, transition_mask.shape[1]
    n_hidden = n_states // len(labels)
    _, type_of, roles, continues = span_rules(labels.repeat(n_hidden).tolist())
    continues = np.vstack([continues, np.zeros(n_states, bool)])
    opens = ~continues & (type_of >= 0)

    # In IOB1 an I opens an entity too, and stands in for a B.
    is_iob1 = (opens & np.isfinite(transition_mask[:-1]))[:, roles == "I"].any()
    is_alike = (type_of[:, np.newaxis] == type_of) & ((roles[:, np.newaxis] == roles) | is_iob1)
    is_alike = (is_alike & (type_of >= 0))[::n_hidden]
    copies = np.argsort(~is_alike, axis=1, kind="stable")[:, : is_alike.sum(axis=1).max()]
    copies = np.where(np.take_along_axis(is_alike, copies, axis=1), copies, _NONE)

    states = observed.astype(np.int64) * n_hidden
    before = np.roll(states, 1)
    before[offsets[:-1][np.diff(offsets) > 0]] = n_states
    place = _FIRST * opens[before, states] + _LATER * continues[before, states]
    source = np.zeros(len(states), np.int64) if own_tables is None else own_tables.table_of
    tables = StepTables.of(offsets, (source * (n_states + 1) + before) * n_states + states)
    width = n_states + copies.shape[1]
    wide = make_chain(np.zeros((width + 2, width)), offsets, tables, boundary)
    plain_steps = np.full((2, width, width), -np.inf)
    plain_steps[:, :n_states, :n_states] = transition_mask[:-2] + prices[0] * opens[:-1]
    plain_steps[1] += prices[1]
    return EntityCosts(
        offsets=offsets,
        gold=plain.gold,
        observed=observed,
        clamp=plain.clamp,
        false_positive=prices[0],
        false_negative=prices[1],
        place=place,
        copies=np.ascontiguousarray(copies),
        continues=continues,
        transition_mask=transition_mask,
        opening=np.where(opens, prices[0], 0.0),
        plain_steps=plain_steps,
        tables=tables,
        source=source,
        wide=wide,
        **_scratch(wide),
    )


def _scratch(wide: Chain) -> dict[str, Any]:
    shapes, width = (wide.scratch.shape[1:], wide.edges.shape), wide.edges.shape[1]
    scores, marginals = (Parts(*(new_table(*shape) for shape in shapes)) for _ in range(2))
    return {"scores": scores, "marginals": marginals, "padded": new_table(width, width)}


@routine
def _state_of(target: EntityCosts, node: int, wide_state: int) -> int:
    """Return the state that a wide one stands for, or _NONE if the node has no such copy."""
    copy = wide_state - target.transition_mask.shape[1]
    return wide_state if copy < 0 else int(target.copies[target.observed[node], copy])


@routine
def _enters_copy(target: EntityCosts, node: int, from_copy: bool, i: int, j: int) -> bool:
    """Whether the step from i to j is on course, given that the node has a copy of j."""
    if target.place[node] == _FIRST:
        return not target.continues[i, j]
    return from_copy and bool(target.continues[i, j])


@routine
def _step_cost(target: EntityCosts, node: int, from_copy: bool, i: int, j: int) -> float:
    """Return the cost of the step from i to j, if it enters no copy."""
    cost = target.opening[i, j] + target.false_negative * (target.place[node] == _FIRST)
    if from_copy and (target.place[node] == _LATER or target.continues[i, j]):
        cost += target.false_positive + target.false_negative
    return float(cost)


# In a wide table, or the wide start alone, score the steps out of copies and into them.
@routine
def _score_copies(target: EntityCosts, node: int, scores: Floats, out: Floats) -> None:
    K = scores.shape[1]
    first = K if len(out) == 1 else 0
    for r in range(K, len(out)):
        i = _state_of(target, node - 1, r)
        for j in range(K if i != _NONE else 0):
            out[r, j] = (
                scores[i, j] + target.transition_mask[i, j] + _step_cost(target, node, True, i, j)
            )
    for column in range(K, out.shape[1]):
        j = _state_of(target, node, column)
        for r in range(len(out) if j != _NONE else 0):
            i = _state_of(target, node - 1, r)
            if i != _NONE and _enters_copy(target, node, r >= K, first + i, j):
                out[r, column], out[r, j] = (
                    scores[i, j] + target.transition_mask[first + i, j],
                    -np.inf,
                )


@subroutine
@routine
def _widen(target: EntityCosts, n: int, scores: Parts) -> Parts:
    """Return s + D as the scores of the wide chain."""
    (T, K), S, start = scores.nodes.shape, len(target.padded), target.offsets[n]
    tokens = target.tables.tokens[target.tables.offsets[n] : target.tables.offsets[n + 1]]
    nodes, pairs = target.scores.nodes[:T], target.scores.pairs[: len(tokens) * S + 2]
    _copy_corner(nodes, scores.nodes)
    for t in range(T):
        for column in range(K, S):
            j = _state_of(target, start + t, column)
            nodes[t, column] = scores.nodes[t, j] if j != _NONE else -np.inf
    for table, node in enumerate(tokens):
        own, out = scores.pairs[K * target.source[node] :][:K], pairs[table * S :][:S]
        if table == 0 or target.source[node] != target.source[tokens[table - 1]]:
            _copy_corner(target.padded, own)
        combine(out, 1.0, target.padded, 1.0, target.plain_steps[int(target.place[node] == _FIRST)])
        _score_copies(target, node, own, out)
    fill(pairs[-2:], -np.inf)
    for j in range(K):
        cost = _step_cost(target, start, False, K, j)
        pairs[-2, j] = scores.pairs[-2, j] + target.transition_mask[-2, j] + cost
    _score_copies(target, start, scores.pairs[-2:], pairs[-2:-1])
    for column in range(S):
        j = _state_of(target, start + T - 1, column)
        if j != _NONE:
            pairs[-1, column] = scores.pairs[-1, j] + target.transition_mask[-1, j]
    return Parts(nodes, pairs)


@subroutine
@routine
def _narrow(target: EntityCosts, n: int, wide: Parts, out: Parts) -> None:
    """Turn the marginals of the wide chain into the model's: a copy counts for its state."""
    (T, K), S, start = out.nodes.shape, len(target.padded), target.offsets[n]
    tokens = target.tables.tokens[target.tables.offsets[n] : target.tables.offsets[n + 1]]
    _copy_corner(out.nodes, wide.nodes)
    for t in range(T):
        for column in range(K, S):
            if wide.nodes[t, column]:
                out.nodes[t, _state_of(target, start + t, column)] += wide.nodes[t, column]
    sums = target.padded
    if T == 1:
        fill(out.pairs, 0.0)
    for table, node in enumerate(tokens):
        own, source = wide.pairs[table * S :][:S], target.source[node]
        if table == 0 or source != target.source[tokens[table - 1]]:
            fill(sums, 0.0)
        combine(sums, 1.0, own, 1.0, sums)
        for r in range(S):
            i = _state_of(target, node - 1, r)
            for column in range(K if r < K else 0, S if i != _NONE else 0):
                if own[r, column]:
                    sums[i, _state_of(target, node, column)] += own[r, column]
        if table + 1 == len(tokens) or source != target.source[tokens[table + 1]]:
            _copy_corner(out.pairs[K * source :][:K], sums)
    count_boundary(target.wide, out.nodes, out.pairs)


# out[i, j] = A[i, j] where both have an entry. A wider out may get zeros beyond that.
@routine
def _copy_corner(out: Floats, A: Floats) -> None:
    for i in range(min(len(out), len(A))):
        for k in range(0, min(out.shape[1], A.shape[1]), LANES):
            store(out, i, k, load(A, i, k))


@implements(augmented_partition, EntityCosts)
def _partition(
    target: EntityCosts,
    structure: CompiledStructure,
    n: int,
    scores: Parts,
    beta: float,
    scratch: Floats,
    marginals: Parts,
) -> float:
    wide_scores, (nodes, pairs) = _widen(target, n, scores), target.marginals
    wide = Parts(nodes[: len(marginals.nodes)], pairs[: len(wide_scores.pairs)])
    value = log_partition(target.wide, n, wide_scores, beta, wide)
    if len(marginals.nodes):
        _narrow(target, n, wide, marginals)
    return value


@implements(augmented_argmax, EntityCosts)
def _argmax(
    target: EntityCosts,
    structure: CompiledStructure,
    n: int,
    scores: Parts,
    scratch: Floats,
    labels: Ints,
) -> float:
    value = argmax(target.wide, n, _widen(target, n, scores), labels)
    for t in range(len(labels)):
        labels[t] = _state_of(target, target.offsets[n] + t, labels[t])
    return value


@implements(expected_cost, EntityCosts)
def _expected_cost(target: EntityCosts, n: int, nodes: Floats) -> float:
    if not len(nodes):
        return 0.0
    K, (wide_nodes, wide_pairs), cost = nodes.shape[1], target.marginals, 0.0
    S, first_table = wide_nodes.shape[1], target.tables.offsets[n]
    for j in range(K):
        cost += wide_nodes[0, j] * _step_cost(target, target.offsets[n], False, K, j)
    for table in range(target.tables.offsets[n + 1] - first_table):
        node = target.tables.tokens[first_table + table]
        for r in range(S):
            i = _state_of(target, node - 1, r)
            for j in range(K if i != _NONE else 0):
                cost += wide_pairs[table * S + r, j] * _step_cost(target, node, r >= K, i, j)
    return cost


@implements(labelling_cost, EntityCosts)
def _labelling_cost(target: EntityCosts, n: int, labels: Ints) -> float:
    cost, in_copy, before = 0.0, False, target.transition_mask.shape[1]
    for t in range(len(labels)):
        node, state, has_copy = target.offsets[n] + t, labels[t], False
        for copied in target.copies[target.observed[node]]:
            has_copy |= copied == state
        enters = has_copy and _enters_copy(target, node, in_copy, before, state)
        if not enters:
            cost += _step_cost(target, node, in_copy, before, state)
        in_copy, before = enters, state
    return cost
