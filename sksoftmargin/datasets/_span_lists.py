"""Records with a text and a list of spans: those of Prodigy, doccano and spaCy."""

from typing import Any

from sksoftmargin.datasets._prodigy import (
    is_accepted,
    is_manual,
    may_be_binary,
    refuse_unnamed_binary,
)
from sksoftmargin.datasets._records import (
    Annotation,
    Export,
    Fields,
    PlacedRecords,
    Record,
    read_span,
    read_texts,
)
from sksoftmargin.datasets._units import CHARACTERS, GRAPHEMES, UTF16

_SPAN_KEYS = ("ents", "spans", "entities", "label", "labels", "annotations")


def span_lists(fields: Fields) -> dict[str, list[Any]]:
    """Return the lists under the usual keys, but for those that name a text's classes."""
    return {
        key: value
        for key, value in _candidates(fields).items()
        if isinstance(value, list) and (not value or any(type(v) in (list, dict) for v in value))
    }


def read_span_lists(rows: PlacedRecords, text_key: str | None, spans_key: str | None) -> Export:
    """Return the annotated records, with their spans from the same keys throughout."""
    refuse_unnamed_binary(rows)
    rows = [(place, fields) for place, fields in rows if _is_usable(place, fields)]
    keys = _find_keys(rows) if spans_key is None else [spans_key]
    kept, annotations, is_doccano, has_key = PlacedRecords(), [], False, False
    for place, fields in rows:
        every = fields | _candidates(fields)
        lists = {key: every[key] for key in keys if every.get(key) is not None}
        # Prodigy and JSON-MIN leave the key out where the annotator found nothing.
        if lists or _is_submitted(fields):
            kept.append((place, fields))
            annotations.append(_read_lists(place, lists))
            is_doccano = is_doccano or _is_doccano(fields, lists)
            has_key = has_key or bool(lists)
    if spans_key is not None and rows and not has_key:
        raise ValueError(f"{rows[0][0]}: neither this record nor any other has {spans_key=}.")
    records = [
        Record(place, text, spans, _is_submitted(fields), _task(fields), may_be_binary(fields))
        for (place, fields), text, spans in zip(kept, read_texts(kept, text_key), annotations)
    ]
    return Export(records, (UTF16, GRAPHEMES) if is_doccano else (CHARACTERS,))


def _candidates(fields: Fields) -> Fields:
    """Return what is under the usual keys, with spaCy's span groups under their own names."""
    found = {key: fields[key] for key in _SPAN_KEYS if fields.get(key) is not None}
    if isinstance(found.get("spans"), dict):
        groups = found.pop("spans")
        found.update(groups)
    return found


def _find_keys(rows: PlacedRecords) -> list[str]:
    lists = [item for _, fields in rows for item in span_lists(fields).items()]
    keys = [key for key, spans in lists if spans] or [key for key, _ in lists]
    # If no key holds spans, take the usual keys anyway: reading them raises a helpful error.
    keys = keys or [
        key for _, fields in rows if "answer" not in fields for key in _candidates(fields)
    ]
    return list(dict.fromkeys(keys))


def _read_lists(place: str, lists: Fields) -> list[Annotation]:
    found: list[Annotation] = []
    for number, (key, spans) in enumerate(lists.items()):
        if not isinstance(spans, list):
            raise ValueError(
                f"{place}: expected a list of spans under {key!r}, but got {spans!r:.80}."
            )
        own = [each for span in spans if is_accepted(span) for each in read_span(place, span)]
        if number and {each[:3] for each in own} != {each[:3] for each in found}:
            first = next(iter(lists))
            raise ValueError(
                f"{place}: the spans under {first!r} and {key!r} differ. Choose with "
                f"spans_key={first!r} or spans_key={key!r}."
            )
        found = own
    return found


def _is_usable(place: str, fields: Fields) -> bool:
    is_unannotated = fields.get("annotation_id", 0) in (None, "")  # in JSON-MIN
    has_spans = any(span_lists(fields).values())
    return is_manual(place, fields, has_spans) and is_accepted(fields) and not is_unannotated


def _is_submitted(fields: Fields) -> bool:
    return fields.get("answer") == "accept" or "annotation_id" in fields


def _task(fields: Fields) -> str | None:
    return str(fields["_input_hash"]) if fields.get("_input_hash") is not None else None


def _is_doccano(fields: Fields, lists: Fields) -> bool:
    # A text's "cats" are a list in doccano, and a dict in spaCy.
    has_marks = "Comments" in fields or isinstance(fields.get("cats"), list)
    return any(
        "start_offset" in span
        if isinstance(span, dict)
        else has_marks or key in ("label", "labels")
        for key, spans in lists.items()
        for span in spans[:1]
    )
