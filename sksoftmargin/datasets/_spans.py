"""Read texts and their spans from the JSON that annotation tools export."""

import json
import re
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

from sksoftmargin._core.parameters import check_option
from sksoftmargin._core.tokenizer import split_text
from sksoftmargin.datasets._files import (
    GZIP_ERRORS,
    Source,
    decoding_error,
    empty_error,
    gzip_error,
    line_error,
    name_of,
    opened,
)
from sksoftmargin.datasets._records import CHARACTERS, UTF16, Annotation, Record, read_record

_VALUE = re.compile(r"[^\s\ufeff]")  # Joined files have byte-order marks in their middle too.
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_SPACE = re.compile(r"\s|\\n")  # Label Studio quotes a line break as a backslash and an n.
_MISQUOTED = "the offsets of a span do not give the text that it quotes. They are kept"
_NOT_UTF16 = (
    "doccano counts an emoji as two UTF-16 units, but these offsets fit the words only as "
    "characters, and are read so. Pass offset_unit='characters' or 'utf-16' to settle it"
)


def read_spans(
    path: Source,
    *,
    text_key: str | None = None,
    offset_unit: str | None = None,
    encoding: str = "utf-8-sig",
) -> tuple[list[str], list[list[tuple[int, int, str]]]]:
    """Read texts and their spans from an export of Prodigy, doccano, Label Studio or spaCy.

    The file holds JSON or JSON Lines, and each record's keys tell its format:

    - Prodigy: ``{"text": ..., "spans": [...]}``. What is rejected or ignored is left out.
    - doccano: ``{"text": ..., "label": [[0, 4, "LOC"]]}``, or with ``"entities"``.
    - Label Studio: ``{"data": ..., "annotations": [...]}``, or JSON-MIN. Skipped tasks and
      predictions are left out.
    - spaCy: ``[text, {"entities": [[0, 4, "LOC"]]}]``, or ``Doc.to_json()``.

    Of a Label Studio task's annotations, the one marked as ground truth counts, or else the last.

    Parameters
    ----------
    path : str, path-like or open file
        The file, plain or gzipped.
    text_key : str, default=None
        The key of the text, if it is neither "text" nor the record's only string.
    offset_unit : {"characters", "utf-16"}, default=None
        What the file's offsets count; the two differ after an emoji. By default, UTF-16 units for
        doccano and characters for the others, unless the text that a span quotes shows otherwise,
        as in exports of early Label Studio.
    encoding : str, default="utf-8-sig"
        The encoding of the file.

    Returns
    -------
    texts : list of str
        The texts, in the file's order.
    spans : list of list of tuple
        Each text's ``(start, stop, type)``, sorted. A span is ``text[start:stop]``.

    Examples
    --------
    >>> from io import StringIO
    >>> from sksoftmargin.datasets import read_spans
    >>> read_spans(StringIO('{"text": "Oslo sleeps", "label": [[0, 4, "LOC"]]}'))
    (['Oslo sleeps'], [[(0, 4, 'LOC')]])
    """
    if offset_unit is not None:
        check_option(offset_unit, "offset_unit", (CHARACTERS, UTF16))
    texts, spans = [], []
    doubts: dict[str, list[str]] = {}
    is_annotated = False
    for place, value in _read_values(path, encoding):
        try:
            record = read_record(value, text_key)
        except ValueError as error:
            raise ValueError(f"{name_of(path)}, {place}: {error}") from None
        is_annotated |= record is None or record.annotations is not None
        if record is not None:
            annotations, doubt = _in_characters(record, offset_unit)
            texts.append(record.text)
            spans.append(sorted({annotation[:3] for annotation in annotations}))
            if doubt:
                doubts.setdefault(doubt, []).append(place)
    if not (is_annotated or texts):
        raise empty_error(path)
    if not is_annotated:
        raise ValueError(
            f"{name_of(path)} has texts but no annotations. Expected spans under 'spans', "
            "'entities', 'ents', 'label' or 'annotations'."
        )
    if not texts:
        raise ValueError(f"Every record of {name_of(path)} is rejected, skipped or unannotated.")
    for doubt, places in doubts.items():
        where = f"{name_of(path)}, {places[0]} ({len(places)} such record(s) in all)"
        warnings.warn(f"{where}: {doubt}.", stacklevel=2)
    return texts, spans


def _read_text(path: Source, encoding: str) -> str:
    try:
        with opened(path) as stream:
            content = stream.read()
        text: str = content if isinstance(content, str) else content.decode(encoding)
        if "\0" in text:
            raise UnicodeError
    except UnicodeError as error:
        raise decoding_error(path, 1, encoding, error) from None
    except GZIP_ERRORS as error:
        raise gzip_error(path, 1, error) from None
    return text


def _read_values(path: Source, encoding: str) -> Iterator[tuple[str, Any]]:
    """Yield each record and its place, from JSON values that follow one another."""
    text, decoder = _read_text(path, encoding), json.JSONDecoder()
    line, start, end = 1, 0, 0
    while match := _VALUE.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = f"not JSON at column {error.colno} ({error.msg}). Export JSON or JSON Lines."
            raise line_error(path, error.lineno, problem) from None
        except RecursionError:
            raise line_error(path, line, "the JSON is nested too deeply.") from None
        if isinstance(value, dict) and value.keys() == {"classes", "annotations"}:
            value = value["annotations"]  # spaCy's pairs, as the NER Annotator wraps them
        if isinstance(value, list) and not (value and isinstance(value[0], str)):
            yield from ((f"record {number}", each) for number, each in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _in_characters(record: Record, unit: str | None) -> tuple[list[Annotation], str]:
    """Return the annotations with offsets in characters, and any reason to doubt them."""
    text, given = record.text, record.annotations or []
    converted = _from_utf16(text, given)
    readings = [converted, given] if (unit or record.unit) == UTF16 else [given, converted]
    if any(annotation.quote is not None for annotation in given):
        for reading in readings[: 1 if unit else 2]:
            if all(_matches_quote(text, annotation) for annotation in reading):
                return reading, ""
        return readings[0], _MISQUOTED
    if unit is None and record.unit == UTF16 and converted != given:
        # Scripts write doccano's format too, and its export repeats the offsets it was given.
        starts, stops = map(set, zip(*split_text(text)))
        fits = [all(a.start in starts and a.stop in stops for a in each) for each in readings]
        if fits == [False, True]:
            return given, _NOT_UTF16
    return readings[0], ""


def _from_utf16(text: str, annotations: list[Annotation]) -> list[Annotation]:
    wide = [match.start() + n for n, match in enumerate(_TWO_UNITS.finditer(text))]  # in units
    return [
        a._replace(
            start=a.start - bisect_left(wide, a.start), stop=a.stop - bisect_left(wide, a.stop)
        )
        for a in annotations
    ]


def _matches_quote(text: str, annotation: Annotation) -> bool:
    start, stop, _, quote = annotation
    return quote is None or _SPACE.sub("", quote) == _SPACE.sub("", text[start:stop])
