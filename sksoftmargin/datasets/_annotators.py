"""Whose spans count for a text that several people have annotated."""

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
