"""The loss, marginals and best labels of a padded batch of scores, as a network gives them.

What can be differentiated comes with its *pullback*: a function from the gradient by the result
to the gradients by the emissions and by the pairs. A score of -inf forbids its part. A sequence
with a score of NaN or +inf has NaN for its results, and leaves the other sequences alone.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from sksoftmargin._chain.states import Chain, make_chain
from sksoftmargin._compile.jit import kernel
from sksoftmargin._compile.simd import LANES, load, store
from sksoftmargin._core.offsets import offsets_of, split_rows
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._inference.base import (
    Parts,
    add_labelling,
    add_parts,
    covariance,
    maximize,
    pair_score,
    set_shared_pairs,
)
from sksoftmargin._objective.target import Target, add_clamp, maximize_augmented

Pullback: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]


class Batch:
    """The tokens under a true mask, as chains with shared transitions.

    ``emissions`` is (n_sequences, length, K) and ``mask`` (n_sequences, length). ``pairs`` and
    ``transition_mask`` are (K + 2, K): the transitions, the start and the end.
    """

    @np.errstate(invalid="ignore")
    def __init__(
        self, emissions: Floats, mask: Array, pairs: Floats, transition_mask: Floats
    ) -> None:
        self.mask, self.transition_mask = mask, transition_mask
        self.lengths, self.rows = mask.sum(axis=1), np.flatnonzero(mask)
        self.offsets = offsets_of(self.lengths)
        self.scores = self._gathered(emissions)
        self.pairs = np.ascontiguousarray(pairs + transition_mask)
        self.chain = make_chain(transition_mask, self.offsets)
        # The recursions would take NaN for a probability of 0, so they must not see it.
        is_usable = (self.lengths > 0) & (self.pairs.max() < np.inf)
        if not self.scores.max(initial=0.0) < np.inf:
            is_usable[mask.nonzero()[0][~(self.scores < np.inf).all(axis=1)]] = False
        self.usable = np.flatnonzero(is_usable)

    def losses(self, target: Target, beta: float, with_gradient: bool) -> tuple[Floats, Pullback]:
        """Return each sequence's loss. The pullback may be called only ``with_gradient``."""
        losses, longest = self._new_values(), (self.lengths.max(initial=0), self.pairs.shape[1])
        nodes, pairs = self._new_parts(with_gradient)
        spare = Parts(np.empty(longest), np.empty(self.pairs.shape))
        work = np.empty(longest[0], np.int64), np.empty(longest), spare
        _losses(*self._inputs(beta), target, *work, losses, nodes, pairs)
        return losses, partial(self._weighted, nodes, pairs, ~np.isfinite(losses))

    def marginals(self, beta: float) -> tuple[Floats, Pullback]:
        """Return the marginals under exp(beta s), padded with zeros."""
        has_failed, _, nodes = self._maximize(beta, with_marginals=True)
        if has_failed.any():
            self._any_labels()  # It raises if the constraints are at fault.

        def pullback(gradient: Floats) -> tuple[Floats, Floats]:
            parts, weights = self._new_parts(True), np.where(gradient.any(axis=(1, 2)), 1.0, 0.0)
            if beta < np.inf:  # Otherwise the marginals are constant almost everywhere.
                values = Parts(self._gathered(beta * gradient), np.zeros(self.pairs.shape))
                _covariances(*self._inputs(beta), values, *parts)
            return self._weighted(*parts, has_failed, weights)

        return self._padded(nodes, np.where(has_failed, np.nan, 1.0)), pullback

    def best(self) -> list[list[int]]:
        """Return the best labels, or any allowed ones where no labelling has a finite score."""
        has_failed, labels, _ = self._maximize(np.inf, with_marginals=False)
        if has_failed.any():
            labels = np.where(has_failed.repeat(self.lengths), self._any_labels(), labels)
        return list(split_rows(labels.tolist(), self.offsets))

    def _any_labels(self) -> Ints:
        """Return labels that keep to the constraints, and raise if there are none."""
        zeros = np.zeros((*self.mask.shape, self.pairs.shape[1]))
        blank = Batch(zeros, self.mask, np.zeros(self.pairs.shape), self.transition_mask)
        has_failed, labels, _ = blank._maximize(np.inf, with_marginals=False)
        if has_failed.any():
            n = has_failed.argmax()
            raise ValueError(
                f"The constraints allow no labelling of sequence {n}, of {self.lengths[n]} tokens."
            )
        return labels

    def _maximize(self, beta: float, with_marginals: bool) -> tuple[Array, Ints, Floats]:
        values, labels = self._new_values(), np.zeros(len(self.scores), np.int64)
        nodes = np.zeros(self.scores[: None if with_marginals else 0].shape)
        _maximize(*self._inputs(beta), values, labels, Parts(nodes, np.empty(self.pairs.shape)))
        return ~np.isfinite(values), labels, nodes

    def _inputs(self, beta: float) -> tuple[Chain, Ints, Ints, Parts, float]:
        return self.chain, self.offsets, self.usable, Parts(self.scores, self.pairs), beta

    def _new_values(self) -> Floats:
        """Return the values of the sequences that the kernels skip."""
        return np.where(self.lengths > 0, np.nan, 0.0)

    def _new_parts(self, with_nodes: bool) -> tuple[Floats, Floats]:
        nodes = np.zeros(self.scores[: None if with_nodes else 0].shape)
        return nodes, np.zeros((len(self.lengths), *self.pairs.shape))

    def _gathered(self, padded: Floats) -> Floats:
        return padded.reshape(-1, padded.shape[-1]).take(self.rows, axis=0)

    def _padded(self, nodes: Floats, weights: Floats) -> Floats:
        padded = np.zeros((self.mask.size, nodes.shape[1]))
        _scatter(nodes, self.offsets, self.rows, weights, padded)
        return padded.reshape(*self.mask.shape, nodes.shape[1])

    def _weighted(
        self, nodes: Floats, pairs: Floats, has_failed: Array, weights: Floats
    ) -> tuple[Floats, Floats]:
        """Weigh the sequences' gradients. One that failed gives NaN, unless its weight is 0."""
        is_used = weights != 0
        weights = np.where(has_failed & is_used, np.nan, weights)
        return self._padded(nodes, weights), np.einsum("n,nij", weights[is_used], pairs[is_used])


# padded[rows[i]] = weights[n] * nodes[i], for the tokens i of each sequence n that has a weight
@kernel
def _scatter(nodes: Floats, offsets: Ints, rows: Ints, weights: Floats, padded: Floats) -> None:
    for n, weight in enumerate(weights):
        if weight != 0.0:
            for i in range(offsets[n], offsets[n + 1]):
                for k in range(0, nodes.shape[1], LANES):
                    store(padded, rows[i], k, weight * load(nodes, i, k))


# losses[n] = A_beta[s + D] - A_beta[s + clamp], where the second term is s(gold) if all labels are
# known. The gradient goes to nodes (n_tokens, K), unless that is empty, and pairs (n, K + 2, K).
@kernel
def _losses(
    chain: Chain,
    offsets: Ints,
    indices: Ints,
    scores: Parts,
    beta: float,
    target: Target,
    label_buffer: Ints,
    scratch: Floats,
    spare: Parts,
    losses: Floats,
    nodes: Floats,
    pairs: Floats,
) -> None:
    set_shared_pairs(chain, scores.pairs, beta)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        own = Parts(scores.nodes[start:stop], scores.pairs)
        gradient = Parts(nodes[start:stop], pairs[n])
        gold, labels = target.gold[start:stop], label_buffer[: stop - start]
        free, _ = maximize_augmented(target, chain, n, own, beta, scratch, labels, gradient)
        is_known = True
        for label in gold:
            is_known &= label < own.nodes.shape[1]
        if is_known:
            clamped = pair_score(chain, n, gold, own.pairs)
            for t in range(len(gold)):
                clamped += own.nodes[t, gold[t]]
            if len(nodes):
                add_labelling(chain, n, gold, -1.0, gradient)
        else:
            agreeing = Parts(scratch[: stop - start], own.pairs)
            marginals = Parts(spare.nodes[: len(gradient.nodes)], spare.pairs)
            add_clamp(target, n, own.nodes, agreeing.nodes)
            clamped = maximize(chain, n, agreeing, beta, labels, marginals)
            if len(nodes):
                add_parts(gradient, -1.0, marginals)
        losses[n] = free - clamped


# values[n] = A_beta[s], with the marginals unless they have no nodes, and the labels at beta = inf
@kernel
def _maximize(
    chain: Chain,
    offsets: Ints,
    indices: Ints,
    scores: Parts,
    beta: float,
    values: Floats,
    labels: Ints,
    marginals: Parts,
) -> None:
    set_shared_pairs(chain, scores.pairs, beta)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        own = Parts(scores.nodes[start:stop], scores.pairs)
        out = Parts(marginals.nodes[start:stop], marginals.pairs)
        values[n] = maximize(chain, n, own, beta, labels[start:stop], out)


# The gradient of <values, marginals> is beta Cov[f, parts], for f the sum of the parts' values.
# The covariances go to nodes (n_tokens, K) and pairs (n, K + 2, K).
@kernel
def _covariances(
    chain: Chain,
    offsets: Ints,
    indices: Ints,
    scores: Parts,
    beta: float,
    values: Parts,
    nodes: Floats,
    pairs: Floats,
) -> None:
    set_shared_pairs(chain, scores.pairs, beta)
    for n in indices:
        start, stop = offsets[n], offsets[n + 1]
        own = Parts(scores.nodes[start:stop], scores.pairs)
        own_values = Parts(values.nodes[start:stop], values.pairs)
        covariance(chain, n, own, beta, own_values, Parts(nodes[start:stop], pairs[n]))
