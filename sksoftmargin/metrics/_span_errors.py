"""A list of the wrong spans, each with its kind of error."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate
from operator import itemgetter
from typing import Any

from sksoftmargin._core.items import is_list
from sksoftmargin._core.schemes import Span
from sksoftmargin._input.frames import is_frame, to_columns
from sksoftmargin._input.labels import are_strings, read_once
from sksoftmargin._input.sequences import list_sequences
from sksoftmargin.metrics._span_counts import holds_spans, list_tags_or_spans, match_spans
from sksoftmargin.metrics._targets import Targets

_CHARACTERS_AROUND, _WORDS_AROUND = 30, 5


def span_errors(
    y_true: Targets, y_pred: Targets, X: Any = None, *, scheme: str | None = None
) -> list[dict[str, Any]]:
    """List the spans that are missed, spurious, or wrong in their bounds or type.

    A wrong prediction is paired with a true span that it overlaps: one with its bounds if there is
    any, and else one of its type, and else the one that it overlaps most. No span is in two
    records, so those with a ``true`` are the false negatives of :func:`span_f1_score`, and those
    with a ``predicted`` its false positives.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences
        The true and the predicted tags or spans, as for :func:`span_f1_score`.
    X : iterable of str, or of lists of words, default=None
        The texts or words that the spans count in.
    scheme : str, default=None
        With "runs", labels are plain and each run of one, other than "O", is a span. None, or
        the name of any tag scheme, reads tags.

    Returns
    -------
    list of dict
        A record for each error, in the order of the text, ready for ``pandas.DataFrame``:

        - ``example``: the position of its sequence.
        - ``kind``: "missed" or "spurious" for a span without a partner, "type" for a pair with the
          same bounds, and "boundary" for any other pair.
        - ``true`` and ``predicted``: ``(start, stop, type)``, or None.
        - ``context``, if X is given: the text around the error, which is in square brackets.

    Examples
    --------
    >>> from sksoftmargin.metrics import span_errors
    >>> y_true, y_pred = [["O", "B-LOC", "I-LOC"]], [["O", "O", "B-LOC"]]
    >>> [error] = span_errors(y_true, y_pred, [["in", "New", "York"]])
    >>> error["kind"], error["true"], error["predicted"], error["context"]
    ('boundary', (1, 3, 'LOC'), (2, 3, 'LOC'), 'in [New York]')
    """
    y_true, y_pred = list_tags_or_spans(y_true, y_pred, "y_pred")
    matched = match_spans(y_true, y_pred, "y_pred", scheme)
    examples = None if X is None else _list_examples(X, y_true)
    records = []
    for index, (right, *spans) in enumerate(zip(*matched)):
        is_right = set(right).__contains__
        wrong = ([span for span in own if not is_right(span)] for own in spans)
        for true, predicted in sorted(_pair(*wrong), key=_extent):
            record = {
                "example": index,
                "kind": _kind(true, predicted),
                "true": true and (*true[1:], true[0]),
                "predicted": predicted and (*predicted[1:], predicted[0]),
            }
            if examples is not None:
                record["context"] = _context(examples[index], index, *_extent((true, predicted)))
            records.append(record)
    return records


def _pair(true: list[Span], predicted: list[Span]) -> Iterator[tuple[Span | None, Span | None]]:
    """Pair overlapping spans greedily, and then yield those that are left."""
    true = sorted(true, key=itemgetter(1))
    reach = list(accumulate(map(itemgetter(2), true), max))  # True spans may be nested.
    candidates = [
        (span, guess)
        for guess in predicted
        for span in true[
            bisect_right(reach, guess[1]) : bisect_left(true, guess[2], key=itemgetter(1))
        ]
        if span[2] > guess[1]
    ]
    missed, spurious = dict.fromkeys(true), dict.fromkeys(predicted)
    for span, guess in sorted(candidates, key=_likeness, reverse=True):
        if span in missed and guess in spurious:
            del missed[span], spurious[guess]
            yield span, guess
    yield from ((span, None) for span in missed)
    yield from ((None, guess) for guess in spurious)


def _likeness(pair: tuple[Span, Span]) -> tuple[bool, bool, int]:
    a, b = pair
    return a[1:] == b[1:], a[0] == b[0], min(a[2], b[2]) - max(a[1], b[1])


def _extent(pair: tuple[Span | None, Span | None]) -> tuple[int, int]:
    _, starts, stops = zip(*filter(None, pair))
    return min(starts), max(stops)


def _kind(true: Span | None, predicted: Span | None) -> str:
    if true is None or predicted is None:
        return "spurious" if true is None else "missed"
    return "type" if true[1:] == predicted[1:] else "boundary"


def _list_examples(X: Any, y_true: list[Any]) -> list[Any]:
    X = read_once(X)
    examples = list(X) if are_strings(X) else list_sequences(X)
    if len(examples) != len(y_true):
        raise ValueError(f"y_true has {len(y_true)} sequences, but X has {len(examples)}.")
    for index, (text, tags) in enumerate([] if holds_spans(y_true) else zip(examples, y_true)):
        if isinstance(text, str) and 0 < len(tags) != len(text):
            raise ValueError(f"X[{index}] is a text, but y_true has tags. Pass its list of words.")
    return [list(zip(*to_columns(each))) if is_frame(each) else each for each in examples]


def _context(example: Any, index: int, start: int, stop: int) -> str:
    is_text = isinstance(example, str)
    if start >= len(example):
        unit = "characters" if is_text else "words"
        raise ValueError(f"X[{index}] has {len(example)} {unit}, but a span starts at {start}.")
    reach = _CHARACTERS_AROUND if is_text else _WORDS_AROUND
    parts = (
        example[max(start - reach, 0) : start],
        example[start:stop],
        example[stop : stop + reach],
    )
    if is_text:
        return "{}[{}]{}".format(*parts)
    words = ([_word(token, index) for token in part] for part in parts)
    return "{} [{}] {}".format(*map(" ".join, words)).strip()


def _word(token: Any, index: int) -> str:
    word = token[0] if is_list(token) else token
    if not isinstance(word, str):
        raise TypeError(f"X[{index}] holds {token!r:.60}; expected a text or a list of words.")
    return word
