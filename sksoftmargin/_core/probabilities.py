"""Class probabilities from the scores of a model that was trained with a cost.

At the optimum the true probabilities p satisfy p = p Q, with
Q[y, k] = softmax_k(beta (s[k] + D[y, k])). So p is the stationary distribution of Q.
"""

import numpy as np

from sksoftmargin._core.typing import Floats

_ENTRIES_PER_BATCH = 2**20


def corrected_log_probabilities(scores: Floats, cost: Floats, beta: float) -> Floats:
    """Return log p of shape (n, K), from scores (n, K) and the cost (K, K) used in training."""
    logits = beta * (scores - scores.max(axis=1, keepdims=True))
    mistakes = cost[~np.eye(len(cost), dtype=bool)]
    if mistakes.any() and mistakes.min() == mistakes.max():
        # With one cost c for all mistakes, the sum over k is e[y] + exp(beta c) sum_(k != y) e[k].
        logits += np.logaddexp(logits, beta * mistakes[0] + _log_sum_of_others(logits))
    elif mistakes.any():
        size = max(1, _ENTRIES_PER_BATCH // cost.size)
        for rows in (slice(start, start + size) for start in range(0, len(scores), size)):
            augmented = logits[rows, np.newaxis, :] + beta * cost
            if np.array_equal(cost, cost.T):
                logits[rows] += _logsumexp(augmented)  # The chain is reversible.
            else:
                logits[rows] = _log_stationary(_log_softmax(augmented))
    return _log_softmax(logits)


def _logsumexp(logits: Floats) -> Floats:
    """Reduce the last axis, whose entries are finite."""
    top = logits.max(axis=-1, keepdims=True)
    return np.asarray(np.log(np.exp(logits - top).sum(axis=-1)) + top[..., 0])


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return np.asarray(shifted - _logsumexp(shifted)[..., np.newaxis])


def _log_sum_of_others(logits: Floats) -> Floats:
    """Add up from both ends, since subtracting an entry from the total would cancel."""
    padded = np.pad(logits, [(0, 0), (1, 1)], constant_values=-np.inf)
    before = np.logaddexp.accumulate(padded, axis=1)[:, :-2]
    after = np.logaddexp.accumulate(padded[:, ::-1], axis=1)[:, -3::-1]
    return np.asarray(np.logaddexp(before, after))


def _log_stationary(log_q: Floats) -> Floats:
    """Solve p = p Q up to a factor, by the elimination of Grassmann, Taksar and Heyman.

    It never subtracts, so it runs in log space and no probability comes out negative.
    """
    n_classes = log_q.shape[1]
    for k in range(n_classes - 1, 0, -1):
        log_q[:, :k, k] -= _logsumexp(log_q[:, k, np.newaxis, :k])
        detour = log_q[:, :k, k, np.newaxis] + log_q[:, np.newaxis, k, :k]
        log_q[:, :k, :k] = np.logaddexp(log_q[:, :k, :k], detour)
    log_p = np.zeros(log_q.shape[:2])
    for k in range(1, n_classes):
        log_p[:, k] = _logsumexp(log_p[:, :k] + log_q[:, :k, k])
    return log_p
