"""What the readers of annotation tools share: an annotated text, and its parts in JSON."""

from typing import Any, NamedTuple, TypeAlias

Fields: TypeAlias = dict[str, Any]
PlacedRecords: TypeAlias = list[tuple[str, Fields]]  # JSON objects, with their places in the file
Doubts: TypeAlias = list[tuple[str, str]]  # places, and what to warn of there

_NOT_TEXT = ("id", "answer", "annotator", "annotation_id", "created_at", "updated_at")


class Annotation(NamedTuple):
    start: int
    stop: int
    type: str  # empty if the annotator gave none
    quote: str | None  # the text of the span, if the tool repeats it
    is_torn: bool = False  # whether an offset lay between the two UTF-16 units of a character
    is_continuation: bool = False  # whether it is a further piece of the span before it


class Record(NamedTuple):
    """One annotator's spans in one text."""

    place: str
    text: str
    annotations: list[Annotation]
    is_submitted: bool = True  # False if the tool writes the same for a text that nobody opened
    task: str | None = None  # shared by the records of several annotators
    may_be_binary: bool = False  # whether Prodigy may have asked only yes or no about its span
    is_ground_truth: bool = False
    created: str = ""


class Export(NamedTuple):
    records: list[Record]
    units: tuple[str, ...]  # what the tool's offsets can count, its default first


def read_span(place: str, span: Any) -> list[Annotation]:
    """Return a span once for each of its labels."""
    start: Any
    stop: Any
    start = stop = labels = quote = None
    # spaCy's span groups may have a knowledge base's ID after the label.
    if isinstance(span, list) and (len(span) == 3 or (len(span) == 4 and type(span[2]) is str)):
        start, stop, labels = span[0], span[1], span[2:3]
    elif isinstance(span, dict):
        start = span.get("start", span.get("start_offset"))
        stop = span.get("end", span.get("end_offset"))
        labels = span.get("labels", [span.get("label")])
        quote = span["text"] if isinstance(span.get("text"), str) else None
    if not (
        _is_whole(start)
        and _is_whole(stop)
        and isinstance(labels, list)
        and all(isinstance(label, str) or _is_whole(label) for label in labels)
    ):
        raise ValueError(
            f"{place}: expected a span, with an integer start and end and a label, but got "
            f"{span!r:.120}."
        )
    return [Annotation(int(start), int(stop), str(each), quote or None) for each in labels or [""]]


def read_texts(rows: PlacedRecords, key: str | None) -> list[str]:
    """Return the strings under ``key``: by default "text", or the only one that all rows have."""
    if key is None:
        key = "text"
        if rows and not any(key in fields for _, fields in rows):
            shared = set.intersection(*(set(_keys_of_strings(fields)) for _, fields in rows))
            names = [name for name in shared if name not in _NOT_TEXT and name[:1] != "_"]
            key = names[0] if len(names) == 1 else key
    for place, fields in rows:
        if not isinstance(fields.get(key), str):
            raise ValueError(
                f"{place}: expected a text under {key!r}, but the keys with strings are "
                f"{_keys_of_strings(fields)!r:.120}. Name the right one with text_key=. Lists of "
                "tokens and their tags need only the json module."
            )
    return [fields[key] for _, fields in rows]


def _keys_of_strings(fields: Fields) -> list[str]:
    return [key for key, value in fields.items() if isinstance(value, str)]


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())
