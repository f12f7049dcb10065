"""From texts and spans in characters to tokens and spans in tokens, and back.

The runtime shares this module, so it imports only numpy and the standard library.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from operator import index, itemgetter
from typing import Any

from sksoftmargin._core.schemes import Entity, Span
from sksoftmargin._core.tokenizer import Offsets, make_tokenizer

# What can be wrong with a span, and what `align_spans` does about it.
REMEDIES = {
    "cuts a token": "widened to whole tokens",
    "starts or ends between tokens": "narrowed to its tokens",
    "overlaps another": "left out in favour of the longer",
    "holds no token": "left out",
    "is outside the text": "left out",
}
_CUTS, _PADDED, _OVERLAPS, _EMPTY, _OUTSIDE = REMEDIES


def check_texts(texts: Any) -> list[str]:
    """Return the strings of any flat container as a list."""
    if isinstance(texts, str):
        raise TypeError("Expected a list of texts, but got one string. For one text, pass [text].")
    if hasattr(texts, "to_pylist"):  # Arrow's items are not Python's strings.
        texts = texts.to_pylist()
    if isinstance(texts, Mapping) or not isinstance(texts, Iterable) or hasattr(texts, "columns"):
        raise TypeError(
            f"Expected a list of texts, or one column of a table, but got {type(texts).__name__}."
        )
    listed = list(texts)
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            raise TypeError(f"Expected a string as text {number}, but got {text!r:.60}.")
    return list(map(str, listed))


def tokenize(texts: Any, tokenizer: Any) -> tuple[list[str], list[Offsets], list[list[str]]]:
    """Return the checked texts, and the offsets and the strings of each one's tokens."""
    texts = check_texts(texts)
    offsets = list(map(make_tokenizer(tokenizer), texts))
    words = [[text[start:stop] for start, stop in own] for text, own in zip(texts, offsets)]
    return texts, offsets, words


def without_spacy_dicts(y: Any) -> Any:
    """Replace each of spaCy's ``{"entities": spans}`` by its spans. All else is left as it is."""
    if isinstance(y, str | Mapping) or not isinstance(y, Iterable) or hasattr(y, "columns"):
        return y
    listed = y.to_pylist() if hasattr(y, "to_pylist") else list(y)
    for number, spans in enumerate(listed):
        if isinstance(spans, Mapping):
            if spans.get("entities") is None:
                raise ValueError(
                    f"y[{number}] is {spans!r:.60}. Expected a list of spans, or a dict that has "
                    "one as 'entities'. Leave out the texts that nobody has annotated."
                )
            listed[number] = spans["entities"]
    return listed


def check_spans(spans: Iterable[Iterable[Any]], name: str) -> list[list[Span]]:
    """Return each text's distinct spans, given as ``Entity`` or as ``(start, stop, type)``.

    The type None marks a stretch whose entities are unknown.
    """
    return [
        list(dict.fromkeys(_check_span(span, name, number) for span in of_text))
        for number, of_text in enumerate(spans)
    ]


def _check_span(span: Any, name: str, number: int) -> Span:
    try:
        if isinstance(span, Entity):
            return span.type, index(span.start), index(span.stop)
        start, stop, span_type = span
        if span_type is None:
            return None, index(start), index(stop)
        if isinstance(span_type, str):
            return str(span_type), index(start), index(stop)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        f"{name}[{number}] holds {span!r:.80}. Expected an Entity or (start, stop, type), with two "
        "integers and a string, in one list for each text. An unknown stretch has the type None."
    )


def split_unknown(spans: list[Span]) -> tuple[list[Span], list[Span]]:
    """Return the entities, and the unknown stretches."""
    return [s for s in spans if s[0] is not None], [s for s in spans if s[0] is None]


def decided(predicted: list[Span], true: list[Span], unknown: list[Span]) -> list[Span]:
    """Return the predicted spans that are known to be right or wrong.

    The others reach into an unknown stretch, and overlap no true span.
    """
    if not unknown:
        return predicted
    is_unknown, is_known = _overlaps_any(unknown), _overlaps_any(true)
    return [span for span in predicted if is_known(span) or not is_unknown(span)]


def _overlaps_any(spans: list[Span]) -> Callable[[Span], bool]:
    bounds = sorted((start, stop) for _, start, stop in spans if start < stop)
    reach = [0, *accumulate(map(itemgetter(1), bounds), max)]
    return lambda span: reach[bisect_left(bounds, span[2], key=itemgetter(0))] > span[1]


def mark_unknown(
    stretches: list[Span], entities: list[Span], offsets: Offsets, n_characters: int
) -> tuple[bytes, list[tuple[Span, str]]]:
    """Return 1 for each token that a stretch touches, unless it is in one of the aligned entities.

    Also return the stretches that did not fit, with why. One may run on past the end of the text.
    """
    is_unknown, problems = bytearray(len(offsets)), []
    for stretch in stretches:
        _, start, stop = stretch
        if not 0 <= start <= min(stop, n_characters):
            problems.append((stretch, _EMPTY if 0 <= stop < start else _OUTSIDE))
        elif start < stop:
            first, after = _tokens_touched(offsets, start, stop)
            is_unknown[first:after] = b"\1" * (after - first)
    for _, first, after in entities if stretches else ():
        is_unknown[first:after] = bytes(after - first)
    return bytes(is_unknown), problems


def _tokens_touched(offsets: Offsets, start: int, stop: int) -> tuple[int, int]:
    first = bisect_right(offsets, start, key=itemgetter(1))
    return first, bisect_left(offsets, stop, key=itemgetter(0))


def align_spans(
    spans: Iterable[Span], offsets: Offsets, n_characters: int
) -> tuple[list[Span], list[tuple[Span, str]]]:
    """Return disjoint spans in tokens, left to right, and the spans that did not fit, with why."""
    aligned, problems = [], []
    is_taken = bytearray(len(offsets))
    for span in sorted(spans, key=lambda span: (span[1] - span[2], span[1])):  # longest first
        span_type, start, stop = span
        first, after = _tokens_touched(offsets, start, stop)
        if min(start, stop) < 0 or max(start, stop) > n_characters:
            problems.append((span, _OUTSIDE))
        elif start >= stop or first >= after:
            problems.append((span, _EMPTY))
        elif is_taken[first] or is_taken[after - 1]:  # A longer span cannot lie between these.
            problems.append((span, _OVERLAPS))
        else:
            is_taken[first:after] = b"\1" * (after - first)
            aligned.append((span_type, first, after))
            left, right = offsets[first][0], offsets[after - 1][1]
            if (left, right) != (start, stop):
                problems.append((span, _CUTS if left < start or right > stop else _PADDED))
    return sorted(aligned, key=itemgetter(1)), sorted(problems, key=lambda each: each[0][1:])


def in_characters(entities: Iterable[Entity], offsets: Offsets) -> list[Entity]:
    """Turn entities in tokens into entities in characters."""
    return [
        Entity(span_type, offsets[start][0], offsets[stop - 1][1], probability)
        for span_type, start, stop, probability in entities
    ]
