"""Read CoNLL column files."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

from sksoftmargin._core.schemes import find_spans
from sksoftmargin.datasets._columns import (
    ASCII_SPACE,
    Boundary,
    check_delimiter,
    gather,
    list_columns,
    pick,
    read_column_lines,
    split_fields,
)
from sksoftmargin.datasets._files import Source, line_error, name_of
from sksoftmargin.datasets._unannotated import unannotated_run, unmarked_names

DOCUMENT_START = "-DOCSTART-"
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_QUOTED_ROW = re.compile(rf"{_QUOTED.pattern}(?:[ \t]+{_QUOTED.pattern})+")
# Label Studio's labels may hold spaces, but a second tag is a column that someone has added.
_LABEL_STUDIO_ROW = re.compile(r"([^ \t]*) (-X-) (_) (O|[BI]-\S+(?: +(?!O(?!\S)|[BI]-)\S+)*) *")
_TAG = re.compile(r"O|[BIESLUM]-.+")
_CSV_ADVICE = "This looks like a CSV file: read it with pandas or the csv module."
_COMMENT_DOUBT = (
    "read as a token, but it starts with '#' and is unlike the other rows. If it is a comment, "
    "pass comment='#'."
)


def read_conll(
    path: Source,
    *,
    columns: int | Sequence[int] = 0,
    label: int | None = -1,
    delimiter: str | None = None,
    comment: str | None = None,
    encoding: str = "utf-8",
    return_documents: bool = False,
) -> tuple[Any, ...]:
    r"""Read a file with one token a line and a blank line between sentences.

    Any line ends, extra blank lines, and tokens that begin with ``#`` or hold a no-break space need
    no option. Label Studio's labels may hold spaces. Quotes around every field of a file are
    removed. A row that does not fit the others raises a ``ValueError`` with its line and the
    remedy. A row that could be either a token or a comment gets a warning.

    Parameters
    ----------
    path : str, path-like or open file
        The file, plain or gzipped.
    columns : int or sequence of int, default=0
        The column of the tokens, counted from 0, or from the end if negative. With a sequence
        of columns, each token is a tuple. If this and ``label`` count from the left, sentences may
        differ in width, as in OntoNotes.
    label : int or None, default=-1
        The column of the labels, or None for a file without any.
    delimiter : {None, "\t"}, default=None
        None splits at any run of tabs and spaces. With ``"\t"``, a token may hold spaces.
    comment : str, default=None
        Lines that start with this are skipped. By default none are, since ``#`` can be a token.
        ``"# "`` skips comments and keeps ``#hashtag``.
    encoding : str, default="utf-8"
        The encoding of a file that has no byte-order mark, such as "cp1252" or "utf-16-le".
    return_documents : bool, default=False
        Whether to return ``documents`` too.

    Returns
    -------
    X : list of list of str or of tuple of str
        The tokens of each sentence.
    y : list of list of str, or None
        The labels of each sentence; None if ``label`` is.
    documents : ndarray of shape (n_sentences,)
        The document of each sentence, counted from 0, for use as ``groups`` in cross-validation.
        A ``-DOCSTART-`` line starts a document. Only with ``return_documents=True``.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from sksoftmargin.datasets import read_conll
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "train.txt")
    ...     _ = path.write_text("Oslo NNP B-LOC\nsleeps VBZ O\n\nHush UH O\n")
    ...     X, y = read_conll(path)
    ...     X_with_pos, _ = read_conll(path, columns=(0, 1))
    >>> X, y
    ([['Oslo', 'sleeps'], ['Hush']], [['B-LOC', 'O'], ['O']])
    >>> X_with_pos[0]
    [('Oslo', 'NNP'), ('sleeps', 'VBZ')]
    """
    check_delimiter(delimiter)
    if comment is not None and not (isinstance(comment, str) and comment):
        raise ValueError(f"comment must be None or a string such as '#', but is {comment!r}.")
    listed, as_tuples = list_columns(columns)
    chosen = [_index(column, "columns") for column in listed]
    label = None if label is None else _index(label, "label")
    lines = _without_quotes(list(read_column_lines(path, encoding)))
    if is_label_studio := _all_rows_match(_LABEL_STUDIO_ROW, lines):
        lines = [(number, _LABEL_STUDIO_ROW.sub(r"\1\t\2\t\3\t\4", row)) for number, row in lines]
        delimiter = "\t"
    rows = _read_rows(path, lines, delimiter, comment, _Layout(path, chosen, label))
    result = gather(path, rows, as_tuples, label is not None, return_documents)
    X, y = result[:2]
    if is_label_studio and label in (-1, 3):
        doubts = _unannotated([[row[0] for row in own] for own in X] if as_tuples else X, y)
    else:
        doubts = _wrong_columns(X, y) if y and chosen == [0] and not as_tuples else iter(())
    for doubt in doubts:
        warnings.warn(f"{name_of(path)}: {doubt}", stacklevel=2)
    return result


def _wrong_columns(X: list[list[str]], y: list[list[str]]) -> Iterator[str]:
    """Yield the signs that the first column is not the word, or that the first row is a header."""
    remedy = "Choose the columns of the words and the labels with columns= and label="
    labels = list(chain.from_iterable(y))
    if _are_tags(chain.from_iterable(X)) and not _are_tags(labels):
        yield f"the tokens are tags such as 'B-PER', and the labels are not. {remedy}."
    elif len(X) < len(labels) and all(w == str(k) for own in X for k, w in enumerate(own, 1)):
        yield f"the tokens count up from 1 in each sentence. {remedy}, or use read_conllu."
    elif not _TAG.fullmatch(labels[0]) and _are_tags(labels[1:]):
        yield f"the first row, with the label {labels[0]!r}, looks like a header. Remove it."


def _are_tags(values: Iterable[str]) -> bool:
    distinct = set(values)
    return len(distinct) > 1 and all(map(_TAG.fullmatch, distinct))


def _unannotated(X: list[list[str]], y: list[list[str]]) -> Iterator[str]:
    cause = "Label Studio writes tasks that nobody has annotated so. Export JSON for read_spans"
    names = [{tuple(words[a:b]) for _, a, b in find_spans(tags)} for words, tags in zip(X, y)]
    if run := unannotated_run(list(map(bool, names))):
        yield (
            f"{len(run)} sentences in a row have no entities, unlike the rest. {cause}, or use: "
            f"del X[{run.start}:{run.stop}], y[{run.start}:{run.stop}]."
        )
    elif missed := unmarked_names(list(map(tuple, X)), names):
        yield (
            f"{len(missed)} sentences without entities hold names that the others mark, such as "
            f"{missed[min(missed)]!r:.40}. {cause}."
        )


def _all_rows_match(pattern: re.Pattern[str], lines: list[tuple[int, str]]) -> bool:
    rows = (line for _, line in lines if line.strip() and not starts_document(line))
    return all(map(pattern.fullmatch, rows))


def _without_quotes(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Undo the quotes that a spreadsheet can put around every field of a file."""
    if not _all_rows_match(_QUOTED_ROW, lines):
        return lines
    return [(n, _QUOTED.sub(lambda match: match[1].replace('""', '"'), row)) for n, row in lines]


def _index(column: Any, name: str) -> int:
    if isinstance(column, bool) or not isinstance(column, Integral):
        raise TypeError(f"{name} takes column numbers, counted from 0, but got {column!r}.")
    return int(column)


def _read_rows(
    path: Source,
    lines: list[tuple[int, str]],
    delimiter: str | None,
    comment: str | None,
    layout: "_Layout",
) -> Iterator[list[str] | Boundary]:
    # Without labels, a lone no-break space is a token; with them it can only be a blank line.
    blank = ASCII_SPACE if layout.label is None else None
    starts_sentence = True
    for number, line in lines:
        if not line.strip(blank) or starts_document(line):
            starts_sentence = True
            yield Boundary.DOCUMENT if line.strip(blank) else Boundary.SENTENCE
        elif not (comment and line.lstrip(" \t").startswith(comment)):
            row = _Row(number, line, split_fields(line, delimiter))
            layout.check(row, starts_sentence)
            starts_sentence = False
            yield pick(path, number, row.fields, layout.chosen)
    for number, doubt in layout.doubts():
        warnings.warn(f"{name_of(path)}, line {number}: {doubt}", stacklevel=4)


class _Row(NamedTuple):
    number: int
    line: str
    fields: list[str]

    def __str__(self) -> str:
        return f"{self.fields!r:.80} has {len(self.fields)} column(s)"


class _Layout:
    """Refuses rows that do not fit the others, and notes those that fit but look misread."""

    def __init__(self, path: Source, columns: list[int], label: int | None) -> None:
        self.path, self.label = path, label
        self.chosen = columns if label is None else [*columns, label]
        self.model: _Row | None = None  # the first row of the present width
        self.is_csv = self.ends_in_comma = True
        # The rows that start with "#" are compared with what the others have.
        self.hashed: list[tuple[_Row, bool]] = []
        self.spacings: set[tuple[bool, bool]] = set()
        self.labels: set[str] = set()

    def check(self, row: _Row, starts_sentence: bool) -> None:
        if self.model is None or len(row.fields) != len(self.model.fields):
            if self.model is not None:
                self._check_new_width(row, self.model, starts_sentence)
            self._check_columns(row)
            self.model = row
        self.is_csv = self.is_csv and _looks_like_csv(row.fields[0])
        self.ends_in_comma = self.ends_in_comma and row.fields[0].endswith((",", ";"))
        if row.line.startswith("#"):
            self.hashed.append((row, starts_sentence))
        else:
            self.spacings.add(_spacing(row.line))
            self.labels.add(self._label_of(row))

    def _label_of(self, row: _Row) -> str:
        return "" if self.label is None else row.fields[self.label]

    def _check_new_width(self, row: _Row, model: _Row, starts_sentence: bool) -> None:
        """Sentences may differ in width, as in OntoNotes, if columns count from the left."""
        may_be_uneven = starts_sentence and "#" not in (row.line[0], model.line[0])
        if may_be_uneven and min(self.chosen) >= 0:
            return
        advice = (
            "Mend the row; or pass comment='#' if one is a comment, or delimiter='\\t' if tokens "
            "hold spaces."
        )
        if _looks_like_csv(row.line) and _looks_like_csv(model.line):
            advice = _CSV_ADVICE
        elif may_be_uneven:
            advice += " If sentences differ in width, count columns= and label= from the left."
        raise line_error(
            self.path, row.number, f"{row}, but line {model.number}, {model}. {advice}"
        )

    def _check_columns(self, row: _Row) -> None:
        width = len(row.fields)
        if missing := [column for column in self.chosen if not -width <= column < width]:
            problem = f"there is no column {missing[0]}. They count from 0."
        elif self.label is not None and self.label % width in [k % width for k in self.chosen[:-1]]:
            problem = (
                "the label would be part of the token. Separate columns by tabs or spaces, and "
                "choose them with columns= and label=; label=None reads unlabelled text, and "
                "comment='#' skips comments."
            )
        else:
            return
        advice = f" {_CSV_ADVICE}" if _looks_like_csv(row.line) else ""
        raise line_error(self.path, row.number, f"{row}, so {problem}{advice}")

    def doubts(self) -> Iterator[tuple[int, str]]:
        """Yield what may be misread, and refuse what surely is."""
        if (row := self.model) is None:
            return
        if self.is_csv and self.ends_in_comma and len(row.fields) > 1:
            problem = f"every token ends in a comma or a semicolon. {_CSV_ADVICE}"
            raise line_error(self.path, row.number, problem)
        if self.is_csv:
            yield row.number, f"every token holds a comma or a semicolon. {_CSV_ADVICE}"
        for row, starts_sentence in self.hashed if self.spacings else ():
            # A comment can have the width of a row. These signs tell them apart.
            has_own_label = self._label_of(row) not in self.labels and self._label_of(row) != "#"
            is_heading = starts_sentence and row.fields[0] == "#" and has_own_label
            has_own_spacing = _spacing(row.line) not in self.spacings
            if is_heading and (has_own_spacing or "=" in row.fields):
                problem = f"{row.line!r:.80} is a comment. Pass comment='#' or comment='# '."
                raise line_error(self.path, row.number, problem)
            if is_heading or has_own_spacing:
                yield row.number, _COMMENT_DOUBT
                break


def _spacing(line: str) -> tuple[bool, bool]:
    return "\t" in line, " " in line


def _looks_like_csv(text: str) -> bool:
    return len(text) > 1 and "\t" not in text and ("," in text or ";" in text)


def starts_document(line: str) -> bool:
    return DOCUMENT_START in line and split_fields(line, None)[0] == DOCUMENT_START
