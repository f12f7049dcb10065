"""One record of an annotation tool's export: where each tool keeps the text and the spans."""

from collections.abc import Iterator
from typing import Any, NamedTuple

CHARACTERS, UTF16 = "characters", "utf-16"

_SPAN_KEYS = ("ents", "spans", "entities", "label", "labels", "annotations")
_NOT_TEXT = ("id", "answer", "annotator", "created_at", "updated_at")


class Annotation(NamedTuple):
    start: int
    stop: int
    type: str
    quote: str | None  # the text of the span, if the tool repeats it


class Record(NamedTuple):
    text: str
    annotations: list[Annotation] | None  # None if the record has no key for them
    unit: str  # what the tool's offsets count


def read_record(record: Any, text_key: str | None) -> Record | None:
    """Return a record's text and spans, or None if it was rejected or never annotated."""
    if isinstance(record, list) and len(record) == 2 and isinstance(record[1], dict):  # spaCy
        record, text_key = record[1] | {"text": record[0]}, "text"
    if not isinstance(record, dict):
        raise ValueError(
            f"expected an object, or a pair of a text and an object, but got {record!r:.80}."
        )
    if isinstance(record.get("data"), dict) and "text" not in record:
        return _read_task(record, text_key)
    if not _is_accepted(record):
        return None
    text = _find_text(record, text_key)
    # Label Studio's JSON-MIN has the spans under whatever name the project gave them.
    keys = [key for key, value in record.items() if _holds_key(value, "labels")]
    keys = keys or [key for key in _span_keys(record) if record.get(key)][:1]
    if not keys:
        is_annotated = any(key in record for key in (*_SPAN_KEYS, "answer", "annotation_id"))
        return Record(text, [] if is_annotated else None, CHARACTERS)
    spans = [span for key in keys for span in _check_list(record[key], key)]
    has_triples = keys[0] in ("label", "labels") and isinstance(spans[0], list)
    is_doccano = has_triples or _holds_key(spans, "start_offset")
    annotations = [annotation for span in spans for annotation in _read_span(span)]
    return Record(text, annotations, UTF16 if is_doccano else CHARACTERS)


def _span_keys(record: dict[str, Any]) -> tuple[str, ...]:
    """Beside Prodigy's spans, a "label" is the class of the whole text."""
    return ("spans",) if "answer" in record else _SPAN_KEYS


def _read_task(task: dict[str, Any], text_key: str | None) -> Record | None:
    """Read a task of Label Studio's full JSON."""
    done = _objects(task, "annotations") or _objects(task, "completions")
    done = [each for each in done if not (each.get("was_cancelled") or each.get("skipped"))]
    if not done:
        return None
    chosen = ([each for each in done if each.get("ground_truth")] or done)[-1]
    # Other results are relations, or choices about the whole text or one of its spans.
    results = [
        each for each in _objects(chosen, "result") if _holds_key([each.get("value")], "labels")
    ]
    targets = {str(result.get("to_name")) for result in results}
    if len(targets) > 1:
        if text_key not in targets:
            raise ValueError(f"it has spans in {sorted(targets)}. Choose one with text_key=.")
        results = [result for result in results if result.get("to_name") == text_key]
    text_key = text_key or next(iter(targets & task["data"].keys()), None)
    annotations = [each for result in results for each in _read_span(result["value"])]
    return Record(_find_text(task["data"], text_key), annotations, CHARACTERS)


def _read_span(span: Any) -> Iterator[Annotation]:
    """Yield a span once for each of its labels, unless it was rejected."""
    start: Any
    stop: Any
    start = stop = labels = quote = None
    if isinstance(span, list) and len(span) == 3:
        start, stop, labels = span[0], span[1], span[2:]
    elif isinstance(span, dict):
        if not _is_accepted(span):
            return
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
            f"expected a span, with an integer start and end and a label, but got {span!r:.120}."
        )
    for label in labels:
        yield Annotation(int(start), int(stop), str(label), quote)


def _find_text(fields: dict[str, Any], key: str | None) -> str:
    strings = [name for name, value in fields.items() if isinstance(value, str)]
    if key is None:
        candidates = [name for name in strings if name not in _NOT_TEXT and name[:1] != "_"]
        key = candidates[0] if len(candidates) == 1 and "text" not in fields else "text"
    if key not in strings:
        raise ValueError(
            f"expected a text under {key!r}, but the keys with strings are {strings!r:.120}. Name "
            "the right one with text_key=."
        )
    return str(fields[key])


def _is_accepted(fields: dict[str, Any]) -> bool:
    return fields.get("answer") not in ("reject", "ignore")


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _holds_key(value: Any, key: str) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) and key in each for each in value)


def _check_list(value: Any, key: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"expected a list of spans under {key!r}, but got {value!r:.80}.")
    return value


def _objects(fields: dict[str, Any], key: str) -> list[dict[str, Any]]:
    values = fields.get(key) or []
    if not (isinstance(values, list) and all(isinstance(each, dict) for each in values)):
        raise ValueError(f"expected a list of objects under {key!r}, but got {values!r:.80}.")
    return values
