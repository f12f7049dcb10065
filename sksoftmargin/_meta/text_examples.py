"""From annotated texts to the sequences that a tagger is trained on."""

import math
import random
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.schemes import Span, mark_spans
from sksoftmargin._core.typing import Floats, Ints
from sksoftmargin._input.sequences import Sequences, list_sequences, names_as_given

# The solvers take one step for each sequence, so a few long ones need very many passes.
_LONGEST_UNCUT = 128
_PIECE_LENGTHS = 16, 48  # They vary, or the cuts could fall in step with a text of regular records.
_ENTITIES_PER_STAND_IN = 50
_ENTITIES_FOR_FULL_WEIGHT = 10  # With fewer, a stand-in would rival the real examples.


class Annotated(NamedTuple):
    """A text or a piece of one."""

    words: list[str]
    spans: list[Span]  # in tokens, disjoint, from left to right
    text: int  # the index of the text that it comes from
    is_stand_in: bool = False
    weight: float = 1.0  # relative to that of its text
    unknown: bytes = b""  # 1 for each word whose tag is unknown; it may be empty if none is

    @property
    def is_all_unknown(self) -> bool:
        return bool(self.unknown) and all(self.unknown)

    def tags(self, scheme: str) -> list[str | None]:
        tags = mark_spans(self.spans, len(self.words), scheme)
        return [None if is_unknown else tag for tag, is_unknown in zip_longest(tags, self.unknown)]


class TrainingSet(NamedTuple):
    """What the tagger gets: X, y and the weights have an entry for each piece."""

    pieces: list[Annotated]
    X: Any
    y: list[list[str | None]]
    weight: Floats | None

    def groups(self) -> Ints:
        """Group the pieces for folds: by text, but with at most a tenth of them in one group."""
        texts = np.array([piece.text for piece in self.pieces])
        is_first = np.r_[True, texts[1:] != texts[:-1]]
        position = np.arange(len(texts)) - np.flatnonzero(is_first)[is_first.cumsum() - 1]
        groups: Ints = np.cumsum(position % math.ceil(len(texts) / 10) == 0)
        return groups


def cut(example: Annotated) -> list[Annotated]:
    """Cut a long text at places that no entity crosses, and any text around unknown stretches.

    Training can then leave those out. Summing over their tags instead would make the objective
    non-convex, and the fit many times slower.
    """
    words, spans, is_long = example.words, example.spans, len(example.words) > _LONGEST_UNCUT
    if not is_long and not any(example.unknown):
        return [example]
    bounds, rng = [0], random.Random(len(words))
    while is_long and (bound := bounds[-1] + rng.randint(*_PIECE_LENGTHS)) < len(words):
        n_before = bisect_left(spans, bound, key=itemgetter(1))
        bounds.append(max(bound, spans[n_before - 1][2]) if n_before else bound)
    bounds += [t for t, (a, b) in enumerate(pairwise(example.unknown), 1) if a != b]
    pieces = []
    for start, stop in pairwise(sorted({*bounds, len(words)})):
        first, after = (bisect_right(spans, bound, key=itemgetter(2)) for bound in (start, stop))
        own, unknown = _shifted(spans[first:after], -start), example.unknown[start:stop]
        pieces.append(example._replace(words=words[start:stop], spans=own, unknown=unknown))
    return pieces


def cut_features(X: Any, pieces: list[list[Annotated]]) -> Any:
    """Cut the features of whole texts, which have seen their context, like the texts."""
    if all(len(of_text) == 1 for of_text in pieces):
        return X
    lengths = [[len(piece.words) for piece in of_text] for of_text in pieces]
    if isinstance(X, Sequences):
        flat = np.concatenate(lengths)
        return Sequences(X.matrix, flat, dense=X.dense, feature_names=names_as_given(X))
    return [
        tokens[start:stop]
        for tokens, own in zip(list_sequences(X), lengths)
        for start, stop in pairwise(np.cumsum([0, *own]).tolist())
    ]


def stand_ins(pieces: list[Annotated], scheme: str) -> Iterator[Annotated]:
    """Make a few examples of the tags and transitions that a type of entity lacks.

    This is additive smoothing. A tag without examples would exist in name only, since training
    pushes all its weights down. Each stand-in is a real piece in which one entity is replaced by
    words from entities of the same type.
    """
    places = defaultdict(list)
    for piece in pieces:
        for number, (span_type, start, stop) in enumerate(piece.spans):
            places[span_type].append((piece, number, piece.words[start:stop]))
    for own in places.values():
        lengths = [len(words) for *_, words in own]
        missing = [[length] for length in (2, 3) if length > max(lengths)]
        if min(lengths) > 1:
            missing.append([1])
        if scheme == "iob1" and not any(_follows_same_type(*place[:2]) for place in own):
            missing.append([1, 1])  # In IOB1, B occurs only where two of one type touch.
        n_each = math.ceil(len(own) / _ENTITIES_PER_STAND_IN)
        weight = min(len(own) / _ENTITIES_FOR_FULL_WEIGHT, 1.0)
        chosen = np.linspace(0, len(own), n_each * len(missing), endpoint=False).astype(int)
        for index, new_lengths in zip(chosen.tolist(), missing * n_each):
            piece, number, words = own[index]
            others = [own[(index + k) % len(own)][2][0] for k in range(1, sum(new_lengths))]
            stand_in = _replaced(piece, number, [*others, words[-1]], new_lengths)
            yield stand_in._replace(weight=weight)


def _follows_same_type(piece: Annotated, number: int) -> bool:
    span_type, start, _ = piece.spans[number]
    return number > 0 and piece.spans[number - 1][::2] == (span_type, start)


def _replaced(piece: Annotated, number: int, words: list[str], lengths: list[int]) -> Annotated:
    """Put words in the place of one entity, as entities of its type with these lengths."""
    span_type, start, stop = piece.spans[number]
    new = [(span_type, *bounds) for bounds in pairwise(np.cumsum([start, *lengths]).tolist())]
    later = _shifted(piece.spans[number + 1 :], start + len(words) - stop)
    return Annotated(
        [*piece.words[:start], *words, *piece.words[stop:]],
        [*piece.spans[:number], *new, *later],
        piece.text,
        is_stand_in=True,
    )


def _shifted(spans: list[Span], shift: int) -> list[Span]:
    return [(span_type, start + shift, stop + shift) for span_type, start, stop in spans]
