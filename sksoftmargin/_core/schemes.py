"""How tags such as ``B-PER`` mark spans: the one place that knows the tag schemes.

The runtime shares this module, so it imports only numpy and the standard library.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sksoftmargin._core.saving import public

Span: TypeAlias = tuple[Any, int, int]  # type, first token, one past the last token
Mask: TypeAlias = NDArray[np.bool_]

OUTSIDE = "O"
RUNS = "runs"  # plain labels, of which each run is a span

# The prefixes of a span's first, inner and last tokens, and of a span of one token.
_PREFIXES = {"iob1": "IIII", "iob2": "BIIB", "bioes": "BIES", "bilou": "BILU", "bmes": "BMES"}
_ALIASES = {
    "bio": "iob2",
    "bio2": "iob2",
    "iobes": "bioes",
    "bieos": "bioes",
    "biluo": "bilou",
    "bioul": "bilou",
    "bmeso": "bmes",
    "bmeos": "bmes",
}
# Begin, inside, end, single. BILOU and BMES are BIOES with other letters.
_ROLE_OF_PREFIX = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S"}
MAY_BE_CONTINUED = ("B", "I")
CONTINUES = ("I", "E")


def check_scheme(scheme: object, name: str = "scheme", others: str = "") -> str:
    """Return the standard name of a tag scheme, given any of its names in any case."""
    standard = _ALIASES.get(str(scheme).lower(), str(scheme).lower())
    if standard not in _PREFIXES:
        raise ValueError(
            f"{name} must be {others}a tag scheme such as 'bio' or 'bioes' (also 'iob1', 'iob2', "
            f"'bilou', 'bmes'), but is {scheme!r:.60}."
        )
    return standard


def means_runs(scheme: object) -> bool:
    """Check a ``scheme``, and tell whether it is "runs". All tag schemes are read alike."""
    if scheme is not None and str(scheme).lower() != RUNS:
        check_scheme(scheme, others="None, 'runs' or ")
    return str(scheme).lower() == RUNS


def split_tag(tag: object) -> tuple[str, str]:
    """Return a tag's role, one of B, I, O, E and S, and its type, which may be empty."""
    if isinstance(tag, str):
        if tag == OUTSIDE:
            return OUTSIDE, ""
        prefix, _, span_type = tag.partition("-")
        if prefix in _ROLE_OF_PREFIX:
            return _ROLE_OF_PREFIX[prefix], span_type
        tag = str(tag)  # numpy's strings have a noisy repr
    raise ValueError(
        f"The label {tag!r:.60} is not a span tag: 'O', or B, I, E or S with a type, as in "
        "'B-PER'. The span metrics and predict_spans take plain labels with scheme='runs'."
    )


class SpanRules(NamedTuple):
    """The rule of `find_spans` as tables over K labels, among which one may repeat."""

    types: list[Any]
    type_of: NDArray[np.intp]  # (K,): an index into types, or -1 for "O"
    roles: NDArray[np.str_]  # (K,): B, I, O, E or S
    continues: Mask  # (K, K): the column's label goes on with the span of the row's


def span_rules(labels: Iterable[Any], scheme: str | None = None) -> SpanRules:
    """Tabulate how the labels mark spans."""
    if means_runs(scheme):
        parts = [(OUTSIDE if label == OUTSIDE else "I", label) for label in labels]
    else:
        parts = list(map(split_tag, labels))
    types = sorted({span_type for role, span_type in parts if role != OUTSIDE})
    index = {span_type: k for k, span_type in enumerate(types)}
    type_of = np.array([-1 if role == OUTSIDE else index[kind] for role, kind in parts], np.intp)
    roles = np.array([role for role, _ in parts], str)
    joins = np.outer(np.isin(roles, MAY_BE_CONTINUED), np.isin(roles, CONTINUES))
    return SpanRules(types, type_of, roles, joins & (type_of[:, np.newaxis] == type_of))


def allowed_transitions(labels: Iterable[object], scheme: str) -> tuple[Mask, Mask, Mask]:
    """Return which labels may follow each other, start a sequence and end it.

    The shapes are (K, K), from row to column, (K,) and (K,).
    """
    labels = list(labels)
    standard = check_scheme(scheme, "A string as constraints")
    _, type_of, roles, continues = span_rules(labels)
    marks_ends = standard not in ("iob1", "iob2")
    for label, role in zip(labels, roles):
        if role in "ES" and not marks_ends:
            raise ValueError(
                f"The label {str(label)!r} is not of the scheme {scheme!r}. Use 'bioes', or "
                f"convert the labels with sksoftmargin.datasets.convert_tags(y, {standard!r})."
            )
    may_end = ~np.isin(roles, MAY_BE_CONTINUED) | (not marks_ends)
    if standard == "iob1":  # B only parts two spans of one type.
        return (roles != "B") | (type_of[:, np.newaxis] == type_of), roles != "B", may_end
    may_start = ~np.isin(roles, CONTINUES)
    return continues | np.outer(may_end, may_start), may_start, may_end


def find_spans(tags: Iterable[object]) -> list[Span]:
    """Return the spans of one sequence as the CoNLL evaluation counts them.

    One rule reads every scheme and ill-formed mixtures: an I or E continues a B or I of its own
    type, and every other tag but O starts a span.
    """
    spans: list[Span] = []
    open_type = None
    for position, tag in enumerate(tags):
        try:
            role, span_type = split_tag(tag)
        except ValueError as error:
            raise ValueError(f"token {position}: {error}") from None
        if role in CONTINUES and span_type == open_type:
            spans[-1] = (span_type, spans[-1][1], position + 1)
        elif role != OUTSIDE:
            spans.append((span_type, position, position + 1))
        open_type = span_type if role in MAY_BE_CONTINUED else None
    return spans


def find_runs(labels: Iterable[object]) -> list[Span]:
    """Return each run of one label, other than "O", as a span of that type."""
    runs, start = [], 0
    for label, run in groupby(labels):
        stop = start + len(list(run))
        if label != OUTSIDE:
            runs.append((label.item() if isinstance(label, np.generic) else label, start, stop))
        start = stop
    return runs


def find_all_spans(
    y: Iterable[Iterable[object]], name: str, scheme: str | None = None
) -> list[list[Span]]:
    """Return the spans of each sequence; an error names its place in ``name``."""
    find = find_runs if means_runs(scheme) else find_spans
    spans = []
    for index, tags in enumerate(y):
        try:
            spans.append(find(tags))
        except ValueError as error:
            raise ValueError(f"{name}, sequence {index}, {error}") from None
    return spans


def mark_spans(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    """Return the tags of disjoint spans, given from left to right, in a standard-named scheme."""
    first, inner, last, single = list(_PREFIXES[scheme])
    tags = [OUTSIDE] * length
    previous_end = None
    for span_type, start, stop in spans:
        prefixes = [first, *inner * (stop - start - 2), last] if stop - start > 1 else [single]
        if scheme == "iob1" and previous_end == (span_type, start):
            prefixes[0] = "B"
        tags[start:stop] = [f"{prefix}-{span_type}" if span_type else prefix for prefix in prefixes]
        previous_end = (span_type, stop)
    return tags


@public()
class Entity(NamedTuple):
    """A predicted span, as ``predict_spans`` returns it.

    Attributes
    ----------
    type : str
        What follows ``B-`` in its tags; with ``scheme="runs"``, its label.
    start : int
        Its first token, or from :class:`TextTagger` its first character.
    stop : int
        The first token, or character, after it.
    probability : float
        The probability that there is an entity of this type with these bounds.

    Examples
    --------
    >>> from sksoftmargin import Entity
    >>> entity = Entity("LOC", 1, 3, 0.9)
    >>> ["in", "New", "York"][entity.start : entity.stop]
    ['New', 'York']
    """

    type: str
    start: int
    stop: int
    probability: float
