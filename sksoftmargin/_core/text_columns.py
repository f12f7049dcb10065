"""Columns of text that were meant to be numbers or times, and so must not become categories."""

import re
from numbers import Real
from typing import Any

_DIGITS = r"(?:\d+|\d{1,3}(?:[,.'\u2019_\s]\d{2,3})+)"  # perhaps with thousands separators
_NUMBER = re.compile(
    rf"[<>~(]?\s?[-+\u2212]?[$€£¥]?\s?"
    rf"(?:{_DIGITS}?[.,]\d+(?:e[-+]?\d+)?(?:\s?[a-zµ°/]{{1,5}})?|{_DIGITS}\.?(?:e[-+]\d+)?)"
    r"\s?[%$€£¥)]?",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}|(?:19|20)\d\d-[01]\d"
    rf"|(?:[a-z]{{3,9}},? )?(?:\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )(?:\d\d){{1,2}}"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?\s?(?:[ap]m|z|utc|gmt|[-+]\d\d:?\d\d)?"
_TIME = re.compile(rf"(?:{_DATE})(?:,?[T ]{_CLOCK})?|{_CLOCK}", re.IGNORECASE)
_GAP = re.compile(r"\W*|#?n[/.]?[ad]\.?|nan|null|none|missing|unknown|#[\w/]+!", re.IGNORECASE)
_LONGEST_CELL = 50  # No number or time is longer, and the patterns are slow on what is.

_DECLARE = "If its values are categories, give the column a categorical type."


def check_categories(cells: list[Any], name: Any) -> None:
    """Refuse a column with text in it, most of whose distinct values are numbers or times."""
    distinct = dict.fromkeys(cell for cell in cells if isinstance(cell, str | Real))
    if not any(isinstance(cell, str) for cell in distinct):
        return
    texts = {cell: str(cell).strip()[:_LONGEST_CELL] for cell in distinct}
    values = {cell: text for cell, text in texts.items() if not _GAP.fullmatch(text)}
    times = [cell for cell, text in values.items() if _TIME.fullmatch(text)]
    if 2 * len(times) > len(values):
        raise ValueError(
            f"Column {name!r} of X holds times as text, such as {_cell(cells, times[0])}. Drop it, "
            f"or parse it and make it a number, such as the hour. {_DECLARE}"
        )
    numbers = [text for text in values.values() if _NUMBER.fullmatch(text)]
    is_code = all(map(str.isdigit, numbers)) and any(re.match(r"0\d", text) for text in numbers)
    if 2 * len(numbers) > len(values) and not is_code:
        check_numbers(cells, name, f" {_DECLARE}")
        first = next(cell for cell in distinct if isinstance(cell, str))
        raise ValueError(
            f"Column {name!r} of X holds numbers as text, such as {_cell(cells, first)}. Convert "
            f"it to numbers. {_DECLARE}"
        )


def check_numbers(cells: list[Any], name: Any, advice: str = "") -> None:
    """Name the first cell of text that is no plain number."""
    for cell in cells:
        if isinstance(cell, str) and _parse(cell) is None:
            remedy = "Correct that cell, or read it as missing and fill it in."
            if _NUMBER.fullmatch(cell.strip()[:_LONGEST_CELL]):
                remedy = (
                    "Read the file with its decimal mark and thousands separator (in pandas, "
                    "decimal= and thousands=), and remove any units."
                )
            raise ValueError(
                f"Column {name!r} of X holds numbers, but has the text {_cell(cells, cell)}. "
                f"{remedy}{advice}"
            )


def numbers_can_name(cells: list[Any]) -> bool:
    """Tell whether these categories keep their names if a file's reader makes numbers of them."""
    names = {category_name(cell) for cell in cells} - {None}
    numeric = [name for name in names if _parse(name) is not None]
    return (bool(numeric) or not names) and not any(map(_is_padded, numeric))


def check_same_spelling(cells: list[Any], name: Any, was_numeric: bool) -> None:
    """Refuse 7 where the categories of ``fit`` were like "007", and the reverse."""
    for cell in dict.fromkeys(cell for cell in cells if isinstance(cell, str | Real)):
        if was_numeric and isinstance(cell, str) and _is_padded(cell):
            found, seen = "text", "plain numbers"
        elif not was_numeric and not isinstance(cell, str | bool):
            found, seen = "number", "text, in which '007' is not 7"
        else:
            continue
        raise ValueError(
            f"Column {name!r} of X has the {found} {_cell(cells, cell)}, but its categories in fit "
            f"were {seen}. Read the column with the same type both times."
        )


def category_name(value: Any) -> str | None:
    """Give 1 and 1.0 one name, since a missing value turns a column of integers into floats."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)


def _parse(text: Any) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _is_padded(text: Any) -> bool:
    """Tell whether a number is written with zeros that reading it would drop."""
    return bool(re.fullmatch(r"0\d+|-?\d+\.\d*0", text))


def _cell(cells: list[Any], cell: Any) -> str:
    row = next(row for row, each in enumerate(cells) if each is cell)
    return f"{cell!r:.60} in row {row}"
