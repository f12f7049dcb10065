"""Read a folder in brat's standoff format: each .txt file has an .ann file beside it."""

import re
from itertools import accumulate, pairwise
from pathlib import Path

from sksoftmargin.datasets._files import line_error, read_text
from sksoftmargin.datasets._records import Annotation, Doubts, Export, Record
from sksoftmargin.datasets._units import CHARACTERS, UTF16

_LINE_END = re.compile(r"\r?\n|\r(?=\S+\t)")  # A quote can hold the CR of a text with CRLF.
_SPAN = re.compile(r"T\S*[ \t]+(\S+) (\d+ \d+(?:;\d+ \d+)*)(?: *\t|\s|$)(.*)")
# Relations, events, attributes, modifications, normalizations, notes and equivalences
_OTHER = re.compile(r"(?:[REAMN][A-Za-z]*\d\S*|#\S*|\*)\s")
_PIECES = "a span is in several pieces, with words between them. Each piece is read as a span"


def read_brat(folder: Path, encoding: str) -> Export:
    """Return a record for each .ann file in a folder and below it, but for hidden ones."""
    paths = [
        path
        for path in sorted(folder.rglob("*.ann"))
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not paths:
        raise ValueError(f"{folder} has no .ann files of brat. For JSON, pass the file itself.")
    return Export([_read_document(path, encoding) for path in paths], (CHARACTERS, UTF16))


def _read_document(path: Path, encoding: str) -> Record:
    text_path = path.with_suffix(".txt")
    if not text_path.is_file():
        raise ValueError(f"{path} has no text: {text_path.name} must lie beside it.")
    content, spans = read_text(path, encoding).removeprefix("\ufeff"), []
    for number, line in enumerate(_LINE_END.split(content), 1):
        if match := _SPAN.fullmatch(line):
            spans += _read_pieces(*match.groups())
        elif line.strip() and not _OTHER.match(line):
            problem = f"expected an annotation such as 'T1\\tLOC 0 4\\tOslo', but got {line!r:.80}."
            raise line_error(path, number, problem)
    # brat counts a byte-order mark, so the offsets do too, unless an editor added it later.
    text = read_text(text_path, encoding)
    if text.startswith("\ufeff"):
        text = text[1:]
        if not any(text[span.start : span.stop] == span.quote for span in spans[:1]):
            spans = [s._replace(start=max(s.start - 1, 0), stop=s.stop - 1) for s in spans]
    return Record(str(path), text, spans, is_submitted=bool(content.strip()))


def _read_pieces(label: str, offsets: str, tail: str) -> list[Annotation]:
    """Return a span's pieces from left to right. The tail quotes them, with a space between."""
    bounds = [tuple(map(int, piece.split())) for piece in offsets.split(";")]
    cuts = list(accumulate((stop - start + 1 for start, stop in bounds), initial=0))
    quotes = [tail[start : stop - 1] for start, stop in pairwise(cuts)]
    # Offsets that are not in characters cut the tail in the wrong places, so do not use the cuts.
    if not all(tail[cut - 1 : cut].isspace() or cut == len(tail) + 1 for cut in cuts[1:]):
        quotes = [tail] if len(bounds) == 1 else [""] * len(bounds)
    return [
        Annotation(start, stop, label, quote or None, is_continuation=number > 0)
        for number, ((start, stop), quote) in enumerate(sorted(zip(bounds, quotes)))
    ]


def join_pieces(record: Record, spans: list[Annotation], doubts: Doubts) -> list[Annotation]:
    """Join pieces that only white space parts, since brat cuts a span at each line break."""
    joined: list[Annotation] = []
    for span in spans:
        if span.is_continuation and not record.text[joined[-1].stop : span.start].strip():
            joined[-1] = joined[-1]._replace(stop=max(span.stop, joined[-1].stop))
        else:
            joined.append(span)
    if any(span.is_continuation for span in joined):
        doubts.append((record.place, _PIECES))
    return joined
