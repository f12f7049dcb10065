"""Which of Prodigy's records give all the spans of their text.

In a manual interface the annotator marks every span. A binary one asks yes or no about one span,
and says nothing of the rest of the text.
"""

from typing import Any

from sksoftmargin.datasets._records import Fields, PlacedRecords

_MANUAL_VIEWS = (None, "ner_manual", "spans_manual", "pos_manual", "relations", "blocks", "pages")
_BINARY_VIEWS = ("ner", "spans", "pos")


def is_accepted(value: Any) -> bool:
    """Tell whether a record or a span was neither rejected nor ignored."""
    return not (isinstance(value, dict) and value.get("answer") in ("reject", "ignore"))


def is_manual(place: str, fields: Fields, has_spans: bool) -> bool:
    """Tell whether a record's interface shows all its spans. Refuse one that shows only some."""
    view = fields.get("_view_id")
    view = fields.get("view_id") if view == "review" else view
    if view in _BINARY_VIEWS or (view not in _MANUAL_VIEWS and has_spans):
        raise _binary_error(place, f"its '_view_id' is {view!r:.40}")
    return view in _MANUAL_VIEWS


def may_be_binary(fields: Fields) -> bool:
    """Tell whether a record has an answer, but does not name its interface."""
    return fields.get("answer") in ("accept", "reject") and fields.get("_view_id") is None


def refuse_unnamed_binary(rows: PlacedRecords) -> None:
    """Recognise binary records that do not name their interface, by their single spans."""
    rows = [(place, fields) for place, fields in rows if may_be_binary(fields)]
    n_single, n_rejected, starts = 0, 0, dict[str, set[str]]()
    for place, fields in rows:
        match fields.get("spans"):
            case [dict(span)]:
                if "score" in span and span.keys() & {"rank", "priority"}:
                    raise _binary_error(place, "its one span is ranked by a model")
                n_single, n_rejected = n_single + 1, n_rejected + (not is_accepted(fields))
                starts.setdefault(repr(fields.get("text")), set()).add(repr(span.get("start")))
    n_repeated = sum(len(own) - 1 for own in starts.values())
    if n_single == len(rows) and max(n_rejected, n_repeated) > 1:
        sign = "every record has one span, and several are rejected or repeat a text"
        raise _binary_error(rows[0][0], sign)


def _binary_error(place: str, sign: str) -> ValueError:
    return ValueError(
        f"{place}: this is one of Prodigy's yes-or-no records, as from ner.teach: {sign}. It does "
        "not say what the rest of its text holds. Complete such records with ner.silver-to-gold, "
        "or export only those of ner.manual and ner.correct. If they do mark all the spans of "
        "their texts, set their '_view_id' to 'ner_manual'."
    )
