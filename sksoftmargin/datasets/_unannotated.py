"""Signs that texts without spans were never annotated, where a tool's export does not say so."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeAlias

Words: TypeAlias = tuple[str, ...]


def unannotated_run(has_spans: list[bool]) -> range:
    """Return the longest run of texts without spans if chance cannot explain it, or none."""
    n, marked = len(has_spans), [k for k, has in enumerate(has_spans) if has]
    run = max(map(range, [0, *(k + 1 for k in marked)], [*marked, n]), key=len)
    # Texts of one kind come in bursts, so a run must also be a sizeable part of the file.
    if len(run) < max(10, n / 20):
        return range(0)
    chance = (len(marked) + 1) * (1 - len(run) / n) ** len(marked)  # at most, in a shuffled file
    return run if chance < 1e-3 else range(0)


def unmarked_names(texts: Sequence[Words], names: Sequence[set[Words]]) -> dict[int, str]:
    """Find the texts without spans that hold a name which the others mark, and one name of each.

    A few such names are slips or have a second meaning, and give no result. Scattered texts that
    nobody has annotated hold about as many as recur among the annotated ones.
    """
    n_marked = Counter(name for own in names for name in own if name)
    lengths = defaultdict(set)
    for name in n_marked:
        lengths[name[0]].add(len(name))
    found = [
        {words[k : k + n] for k, word in enumerate(words) for n in lengths.get(word, ())}
        & n_marked.keys()
        for words in texts
    ]
    n_found = Counter(name for own, marked in zip(found, names) if marked for name in own)
    sure = {name for name, count in n_marked.items() if count >= 0.8 * n_found[name]}
    missed = {k: own & sure for k, own in enumerate(found) if not names[k] and own & sure}
    n_recurring = sum(n_marked[name] > 1 for name in sure)
    if len(set().union(*missed.values())) < max(3, n_recurring / 2):
        return {}
    return {k: " ".join(min(own)) for k, own in missed.items()}
