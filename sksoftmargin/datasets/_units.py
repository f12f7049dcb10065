"""Find what the offsets of an export count, and turn them into characters."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from enum import Enum, auto
from typing import TypeAlias

from sksoftmargin._core.tokenizer import split_text
from sksoftmargin.datasets._graphemes import find_clusters
from sksoftmargin.datasets._records import Annotation, Doubts, Record

UNITS = CHARACTERS, UTF16, GRAPHEMES = "characters", "utf-16", "graphemes"
Readings: TypeAlias = dict[str, list[Annotation]]  # a text's spans in characters, for each unit


def _finder(pattern: str) -> Callable[[str], list[tuple[int, int]]]:
    return lambda text: [match.span() for match in re.finditer(pattern, text)]


# For each unit, the stretches of a text that it does not count as Python does. A stretch of one
# character is two units (a UTF-16 pair), and a longer one is a single unit (a grapheme, or CRLF).
_STRETCHES: dict[str, Callable[[str], list[tuple[int, int]]]] = {
    CHARACTERS: lambda text: [],
    UTF16: _finder("[\U00010000-\U0010ffff]"),
    GRAPHEMES: find_clusters,
    "characters, with CRLF as one": _finder("\r\n"),
    "utf-16, with CRLF as one": _finder("\r\n|[\U00010000-\U0010ffff]"),
}
_SPACE = re.compile(r"\s|\\n")  # Label Studio quotes a line break as a backslash and an n.
_REACH = 200  # how far from its offsets a quote is sought, which keeps the time linear
_SETTLE = "Pass offset_unit='characters', 'utf-16' or 'graphemes' to settle it"
_CUTS = (
    "a span cuts a word or lies outside its text, with the file's offsets read as {}. " + _SETTLE
)
_GUESSED = "the file's offsets fit the words best as {}, not as {}, and are read so. " + _SETTLE
_MISQUOTED = "the offsets of a span do not give the text that it quotes. "
_KEPT = _MISQUOTED + "They are kept. Check whether the text was edited, or is the wrong one"
_MOVED = _MISQUOTED + "It is moved to the nearest of several places that do"


class _Fit(Enum):
    EXACT = auto()
    PADDED = auto()  # with white space
    WRONG = auto()


def convert_offsets(
    records: list[Record], usual: tuple[str, ...], stated: str | None, doubts: Doubts
) -> list[list[Annotation]]:
    """Return each record's spans in characters, read in the stated unit or the one that fits.

    The unit fits best whose spans give their quotes or, without quotes, whole words. Of several,
    the earliest in ``usual`` is taken.
    """
    units = [stated] if stated else list(dict.fromkeys([*usual, *_STRETCHES]))
    readings = [{unit: _convert(record, unit) for unit in units} for record in records]
    # Only the records that the unit changes can tell which it is.
    telling = [
        (record, own, _judge(record.text, own))
        for record, own in zip(records, readings)
        if any(spans != own[units[0]] for spans in own.values())
    ]
    counts = {unit: Counter(fit for *_, fits in telling for fit in fits[unit]) for unit in units}
    unit = min(units, key=lambda unit: (counts[unit][_Fit.WRONG], counts[unit][_Fit.PADDED]))
    others = () if unit == units[0] else UNITS  # A tie needs no warning if the default wins it.
    rivals = [each for each in others if counts[each] == counts[unit]]
    for record, own, fits in telling:
        unquoted = [k for k, span in enumerate(own[unit]) if span.quote is None]
        if any(fits[unit][k] is _Fit.WRONG for k in unquoted):
            doubts.append((record.place, _CUTS.format(unit)))
        elif unquoted and (unit not in usual or any(own[each] != own[unit] for each in rivals)):
            doubts.append((record.place, _GUESSED.format(unit, units[0])))
    return [
        [_mend(record, own, unit, k, doubts) for k in range(len(record.annotations))]
        for record, own in zip(records, readings)
    ]


def _convert(record: Record, unit: str) -> list[Annotation]:
    text, spans = record.text, record.annotations
    if not spans or (text.isascii() and "\r\n" not in text):
        return spans
    ends, shifts = [], [0]  # each stretch's end in units, and what to add to offsets from there on
    middles = set()
    for start, stop in _STRETCHES[unit](text):
        shifts.append(shifts[-1] + (stop - start - 1 or -1))
        ends.append(stop - shifts[-1])
        if stop - start == 1:
            middles.add(ends[-1] - 1)
    return [
        span._replace(
            start=span.start + shifts[bisect_right(ends, span.start)],
            stop=span.stop + shifts[bisect_right(ends, span.stop)],
            is_torn=span.start in middles or span.stop in middles,
        )
        for span in spans
    ]


def _judge(text: str, readings: Readings) -> dict[str, list[_Fit]]:
    tokens = split_text(text)
    starts, stops = {start for start, _ in tokens}, {stop for _, stop in tokens}
    edges = starts | stops | {len(text)}

    def fit(span: Annotation) -> _Fit:
        if span.quote is not None:
            return _fit_of_quote(text, span)
        if span.is_torn:
            return _Fit.WRONG
        if span.start in starts and span.stop in stops:
            return _Fit.EXACT
        is_whole = all(k in edges or text[k : k + 1].isspace() for k in (span.start, span.stop))
        return _Fit.PADDED if is_whole else _Fit.WRONG

    return {unit: list(map(fit, spans)) for unit, spans in readings.items()}


def _fit_of_quote(text: str, span: Annotation) -> _Fit:
    if span.quote is None or span.quote == (covered := text[span.start : span.stop]):
        return _Fit.EXACT
    return _Fit.PADDED if _SPACE.sub("", span.quote) == _SPACE.sub("", covered) else _Fit.WRONG


def _mend(record: Record, readings: Readings, unit: str, k: int, doubts: Doubts) -> Annotation:
    """Return span ``k``, moved to its quote if it misses it and the user has stated no unit."""
    text, span = record.text, readings[unit][k]
    for spans in readings[unit], *readings.values():
        if _fit_of_quote(text, spans[k]) is not _Fit.WRONG:
            return spans[k]
    found = _find_quote(text, span) if len(readings) > 1 else []
    if len(found) != 1:
        doubts.append((record.place, _MOVED if found else _KEPT))
    return min(found, key=lambda each: abs(each.start - span.start), default=span)


def _find_quote(text: str, span: Annotation) -> list[Annotation]:
    if not (words := [re.escape(word) for word in _SPACE.split(span.quote or "") if word]):
        return []
    pattern = re.compile(f"(?:{_SPACE.pattern})*".join(words))
    start = min(max(span.start, 0), len(text))
    matches = pattern.finditer(text, start - _REACH, start + len(span.quote or "") + _REACH)
    return [span._replace(start=match.start(), stop=match.end()) for match in matches]
