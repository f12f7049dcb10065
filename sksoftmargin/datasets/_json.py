"""Read the records of an export in JSON or JSON Lines, in one layout for the whole file."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sksoftmargin.datasets._files import Source, empty_error, line_error, name_of, read_text
from sksoftmargin.datasets._label_studio import is_min_row, is_task, read_min_rows, read_tasks
from sksoftmargin.datasets._records import Export, Fields, PlacedRecords
from sksoftmargin.datasets._span_lists import read_span_lists, span_lists
from sksoftmargin.datasets._units import UTF16

_VALUE = re.compile(r"[^\s\ufeff]")  # Joined files have byte-order marks in their middle too.
_TASKS, _MIN, _LISTS = "Label Studio's full JSON", "Label Studio's JSON-MIN", "lists of spans"
_READERS = {_TASKS: read_tasks, _MIN: read_min_rows, _LISTS: read_span_lists}


def read_json(path: Source, text_key: str | None, spans_key: str | None, encoding: str) -> Export:
    """Return the annotated records of a file."""
    name, rows, is_ner_annotator = name_of(path), PlacedRecords(), False
    for line, value in _read_values(path, encoding):
        if isinstance(value, dict) and value.keys() == {"classes", "annotations"}:
            value, is_ner_annotator = value["annotations"], True
        if isinstance(value, list) and not (value and isinstance(value[0], str)):
            rows += (_as_row(f"{name}, record {n}", each) for n, each in enumerate(value, 1))
        else:
            rows.append(_as_row(f"{name}, line {line}", value))
    if not rows:
        raise empty_error(path)
    export = _READERS[_find_layout(rows)](rows, text_key, spans_key)
    if not export.records:
        raise ValueError(
            f"{name} has texts but no annotations: every record is rejected, skipped or "
            "unannotated. If the spans are under a key of your own, name it with spans_key=."
        )
    return export._replace(units=(UTF16,)) if is_ner_annotator else export


def _read_values(path: Source, encoding: str) -> Iterator[tuple[int, Any]]:
    """Yield the JSON values that follow one another, each after the number of its line."""
    text, decoder = read_text(path, encoding), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while match := _VALUE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = (
                f"not JSON at column {error.colno} ({error.msg}). Export JSON or JSON Lines, "
                "pass the whole folder for brat, or use read_conll for one token a line."
            )
            raise line_error(path, error.lineno, problem) from None
        except RecursionError:
            raise line_error(path, line, "the JSON is nested too deeply.") from None
        yield line, value


def _as_row(place: str, record: Any) -> tuple[str, Fields]:
    if record is None:  # a text that was skipped in the NER Annotator
        return place, {}
    if isinstance(record, list) and len(record) == 2 and isinstance(record[1], dict):  # spaCy
        return place, record[1] | {"text": record[0]}
    if not isinstance(record, dict):
        raise ValueError(
            f"{place}: expected an object, or a pair of a text and an object, but got "
            f"{record!r:.80}."
        )
    return place, record


def _find_layout(rows: PlacedRecords) -> str:
    found: dict[str, str] = {}
    for place, fields in rows:
        if is_task(fields):
            found.setdefault(_TASKS, place)
        elif is_min_row(fields):
            found.setdefault(_MIN, place)
        # JSON-MIN repeats whatever was imported with a text, another tool's spans included.
        elif "annotation_id" not in fields and any(span_lists(fields).values()):
            found.setdefault(_LISTS, place)
        if len(found) > 1:
            first, second = found
            raise ValueError(
                f"{place}: the layout changes from {first} to {second}. Read each export from a "
                "file of its own."
            )
    return next(iter(found), _LISTS)
