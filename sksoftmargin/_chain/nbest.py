"""The n best labellings of a chain, by Viterbi with a ranked list at each state."""

from collections.abc import Iterator
from functools import singledispatch

import numpy as np

from sksoftmargin._chain.queries import edge_scores, step_scores
from sksoftmargin._compile.jit import kernel
from sksoftmargin._core.memory import require_memory
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._inference.prediction import ScoredExamples

MAX_NBEST = 10_000


@singledispatch
def best_labellings(scored: ScoredExamples, n: int, n_hidden: int) -> Iterator[tuple[Ints, Floats]]:
    """Yield each sequence's best distinct labellings (at most n, T) and their scores."""
    scored.best()  # Refuses a sequence that has no labelling.
    edges, n_states = edge_scores(scored), scored.scores.shape[1]
    longest = int(np.diff(scored.offsets).max(initial=0))
    require_memory(4 * (longest + 9) * n_states * n, f"The {n} best labellings", "lower n")
    back = np.empty((longest + 1, n_states, n), np.int32)
    lists, prefixes = np.empty((2, n_states, n)), np.empty((2, n_states, n), np.int64)
    heads, seen = np.empty(n_states, np.int64), np.zeros(n_states * n, np.int64)
    for start, stop in zip(scored.offsets, scored.offsets[1:]):
        if start == stop:
            yield np.empty((1, 0), np.int64), np.zeros(1)
            continue
        length = stop - start
        steps = step_scores(scored, np.arange(start + 1, stop))
        _rank(scored.scores[start:stop], edges, steps, n_hidden, back, lists, prefixes, heads, seen)
        scores = lists[length % 2, 0]
        scores = scores[scores > -np.inf]
        pointers = back[length, 0, : len(scores)]
        labels = np.empty((len(scores), length), np.int64)
        for t in range(length - 1, -1, -1):
            labels[:, t] = pointers // n // n_hidden
            pointers = back[t].reshape(-1)[pointers]
        yield labels, scores


# lists[t % 2, j] = the n best of lists[(t - 1) % 2, i] + steps[t - 1, i, j] + scores[t, j], by
# merging over i; back[t, j, r] = i * n + the rank that entry r came from. A last step adds the end.
# With hidden states, paths that spell the same labels have the same number in prefixes, and only
# the first of them enters a list.
@kernel
def _rank(
    scores: Floats,
    edges: Floats,
    steps: Floats,
    n_hidden: int,
    back: Ints,
    lists: Floats,
    prefixes: Ints,
    heads: Ints,
    seen: Ints,
) -> None:
    (T, K), n = scores.shape, lists.shape[2]
    lists[0], seen[:] = -np.inf, -1
    for j in range(K):
        lists[0, j, 0], prefixes[0, j, 0] = edges[K, j] + scores[0, j], j // n_hidden * n_hidden * n
    for t in range(1, T + 1):
        before, now = lists[(t - 1) % 2], lists[t % 2]
        now[:], step = -np.inf, min(t, len(steps)) - 1
        for j in range(K if t < T else 1):
            heads[:], rank = 0, 0
            while rank < n:
                top, source = -np.inf, 0
                for i in range(K):
                    edge = steps[step, i, j] + scores[t, j] if t < T else edges[K + 1, i]
                    if heads[i] < n and before[i, heads[i]] + edge > top:
                        top, source = before[i, heads[i]] + edge, i
                if top == -np.inf:
                    break
                pointer, prefix = (
                    source * n + heads[source],
                    prefixes[(t - 1) % 2, source, heads[source]],
                )
                heads[source] += 1
                # seen[prefix] is the entry, counted over all steps, that last extended the prefix.
                entry, last = (t * K + j) * n + rank, seen[prefix]
                if last // n == t * K + j:
                    continue
                is_known = last // n // n_hidden == (t * K + j) // n_hidden
                prefixes[t % 2, j, rank] = (
                    prefixes[t % 2, last // n % K, last % n] if is_known else j * n + rank
                )
                now[j, rank], back[t, j, rank], seen[prefix] = top, pointer, entry
                rank += 1
