"""Records with a text and a list of spans: those of Prodigy, doccano and spaCy."""

from typing import Any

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
# Prodigy's interfaces. In the manual ones, the annotator marks all the spans of a text.
_MANUAL_VIEWS = (None, "ner_manual", "spans_manual", "pos_manual", "relations", "blocks", "pages")
_BINARY_VIEWS = ("ner", "spans", "pos")


def span_lists(fields: Fields) -> dict[str, list[Any]]:
    """Return the lists under the usual keys, but for those that name a text's classes."""
    return {
        key: value
        for key, value in _candidates(fields).items()
        if isinstance(value, list) and (not value or any(type(v) in (list, dict) for v in value))
    }


def read_span_lists(rows: PlacedRecords, text_key: str | None, spans_key: str | None) -> Export:
    """Return the annotated records, with their spans from the same keys throughout."""
    _refuse_unnamed_binary(rows)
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
        Record(place, text, spans, _is_submitted(fields), _task(fields), _may_be_binary(fields))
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
    # Failing those, reading the others tells the user what is wrong with them.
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
        own = [each for span in spans if _is_accepted(span) for each in read_span(place, span)]
        if number and {each[:3] for each in own} != {each[:3] for each in found}:
            first = next(iter(lists))
            raise ValueError(
                f"{place}: the spans under {first!r} and {key!r} differ. Choose with "
                f"spans_key={first!r} or spans_key={key!r}."
            )
        found = own
    return found


def _is_usable(place: str, fields: Fields) -> bool:
    """Tell whether a record can give all the spans of its text; refuse one that gives some."""
    view = fields.get("_view_id")
    view = fields.get("view_id") if view == "review" else view
    if view in _BINARY_VIEWS or (view not in _MANUAL_VIEWS and any(span_lists(fields).values())):
        raise _binary_error(place, f"its '_view_id' is {view!r:.40}")
    is_unannotated = fields.get("annotation_id", 0) in (None, "")
    return view in _MANUAL_VIEWS and _is_accepted(fields) and not is_unannotated


def _refuse_unnamed_binary(rows: PlacedRecords) -> None:
    """Know yes-or-no records that lack their '_view_id' by the one span that each asks about."""
    answered = [
        (place, fields, fields.get("spans")) for place, fields in rows if _may_be_binary(fields)
    ]
    single = [each for each in answered if isinstance(each[2], list) and len(each[2]) == 1]
    for place, _, (span,) in single:
        if isinstance(span, dict) and "score" in span and span.keys() & {"rank", "priority"}:
            raise _binary_error(place, "its one span is ranked by a model")
    if single and len(single) == len(answered):
        n_rejected = sum(not _is_accepted(fields) for _, fields, _ in single)
        # Annotators who agree repeat a text with its span. Questions repeat it with another.
        asked = {(repr(fields.get("text")), _start(span)) for _, fields, (span,) in single}
        if n_rejected > 1 or len(asked) > len({text for text, _ in asked}) + 1:
            sign = "every record has one span, and several are rejected or repeat a text"
            raise _binary_error(single[0][0], sign)


def _may_be_binary(fields: Fields) -> bool:
    return fields.get("answer") in ("accept", "reject") and fields.get("_view_id") is None


def _start(span: Any) -> str:
    return repr(span.get("start") if isinstance(span, dict) else span)


def _binary_error(place: str, sign: str) -> ValueError:
    return ValueError(
        f"{place}: this is one of Prodigy's yes-or-no records, as from ner.teach: {sign}. It does "
        "not say what the rest of its text holds. Complete such records with ner.silver-to-gold, "
        "or export only those of ner.manual and ner.correct. If they do mark all the spans of "
        "their texts, set their '_view_id' to 'ner_manual'."
    )


def _is_accepted(value: Any) -> bool:
    return not (isinstance(value, dict) and value.get("answer") in ("reject", "ignore"))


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
