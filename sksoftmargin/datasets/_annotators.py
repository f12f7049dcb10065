"""Whose spans count for a text, and which texts nobody seems to have annotated."""

from sksoftmargin.datasets._records import Doubts, Record

_DISAGREEMENT = (
    "the annotators of a text disagree. The ground truth counts, or else the last annotation that "
    "has spans"
)


def one_for_each_task(records: list[Record], doubts: Doubts) -> list[Record]:
    """Return the record that counts among those of each text's annotators."""
    tasks: dict[object, list[Record]] = {}
    for number, record in enumerate(records):
        key = number if record.task is None else (record.task, record.text)
        tasks.setdefault(key, []).append(record)
    chosen = []
    for rivals in tasks.values():
        # By date and then by place in the file, since JSON-MIN has the newest first.
        best = max(rivals[::-1], key=lambda r: (r.is_ground_truth, bool(r.annotations), r.created))
        versions = {frozenset(span[:3] for span in rival.annotations) for rival in rivals}
        if len(versions) > 1 and not (best.is_ground_truth and best.annotations):
            doubts.append((rivals[0].place, _DISAGREEMENT))
        chosen.append(best)
    return chosen


def unannotated_run(has_spans: list[bool]) -> range:
    """Return the longest run of texts without spans if chance cannot explain it, or none."""
    n, marked = len(has_spans), [k for k, has in enumerate(has_spans) if has]
    run = max(map(range, [0, *(k + 1 for k in marked)], [*marked, n]), key=len)
    # Texts of one kind come in bursts, so a run must also be a sizeable part of the file.
    if len(run) < max(10, n / 20):
        return range(0)
    chance = (len(marked) + 1) * (1 - len(run) / n) ** len(marked)  # at most, in a shuffled file
    return run if chance < 1e-3 else range(0)
