"""How tags such as ``B-PER`` mark spans: the one place that knows the tag schemes."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sksoftmargin._utils.saving import public

Span: TypeAlias = tuple[str, int, int]  # type, first token, one past the last token
Mask: TypeAlias = NDArray[np.bool_]

OUTSIDE = "O"
# Begin, inside, end, single. BILOU is BIOES with "last" and "unit" for the latter two.
_ROLE_OF_PREFIX = {"B": "B", "I": "I", "E": "E", "S": "S", "L": "E", "U": "S"}
_MAY_BE_CONTINUED = ("B", "I")
_CONTINUES = ("I", "E")
_ROLES_OF_CONSTRAINT = {"bio": ("O", "B", "I"), "bioes": ("O", "B", "I", "E", "S")}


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
        f"The label {tag!r:.60} is not a span tag: 'O', or B, I, E or S with a type, as in 'B-PER'."
    )


def allowed_transitions(labels: Iterable[object], scheme: str) -> tuple[Mask, Mask, Mask]:
    """Return which labels may follow each other, start a sequence and end it.

    The shapes are (K, K), from row to column, (K,) and (K,). "bio" means IOB2.
    """
    if scheme not in _ROLES_OF_CONSTRAINT:
        raise ValueError(f"The tag scheme must be 'bio' or 'bioes', but is {scheme!r}.")
    parts = []
    for label in labels:
        parts.append(split_tag(label))
        if parts[-1][0] not in _ROLES_OF_CONSTRAINT[scheme]:
            raise ValueError(
                f"The label {str(label)!r} is not of the scheme {scheme!r}. Use 'bioes', or "
                "convert the labels with sksoftmargin.datasets.convert_tags(y, 'iob2')."
            )
    roles, types = np.array(parts, dtype=object).reshape(-1, 2).T
    is_open, continues = np.isin(roles, _MAY_BE_CONTINUED), np.isin(roles, _CONTINUES)
    may_end = ~is_open | (scheme == "bio")
    within_span = np.outer(is_open, continues) & (types[:, None] == types)
    return within_span | np.outer(may_end, ~continues), ~continues, may_end


def find_spans(tags: Iterable[object]) -> list[Span]:
    """Return the spans of one sequence as the CoNLL evaluation counts them.

    One rule reads IOB1, IOB2, BIOES and ill-formed mixtures: an I or E continues a B or I of its
    own type, and every other tag but O starts a span.
    """
    spans: list[Span] = []
    open_type = None
    for position, tag in enumerate(tags):
        try:
            role, span_type = split_tag(tag)
        except ValueError as error:
            raise ValueError(f"token {position}: {error}") from None
        if role in _CONTINUES and span_type == open_type:
            spans[-1] = (span_type, spans[-1][1], position + 1)
        elif role != OUTSIDE:
            spans.append((span_type, position, position + 1))
        open_type = span_type if role in _MAY_BE_CONTINUED else None
    return spans


def find_all_spans(y: Iterable[Iterable[object]], name: str) -> list[list[Span]]:
    """Return the spans of each sequence; an error names its place in ``name``."""
    spans = []
    for index, tags in enumerate(y):
        try:
            spans.append(find_spans(tags))
        except ValueError as error:
            raise ValueError(f"{name}, sequence {index}, {error}") from None
    return spans


def mark_spans(spans: Iterable[Span], length: int, scheme: str) -> list[str]:
    """Return the tags, in "iob1", "iob2" or "bioes", of disjoint spans given from left to right."""
    tags = [OUTSIDE] * length
    previous_end = None
    for span_type, start, stop in spans:
        roles = ["I"] * (stop - start)
        if scheme != "iob1" or previous_end == (span_type, start):
            roles[0] = "B"
        if scheme == "bioes":
            roles[-1] = "E" if len(roles) > 1 else "S"
        tags[start:stop] = [f"{role}-{span_type}" if span_type else role for role in roles]
        previous_end = (span_type, stop)
    return tags


@public()
class Entity(NamedTuple):
    """A predicted span, as ``predict_spans`` returns it.

    Attributes
    ----------
    type : str
        What follows ``B-`` in its tags.
    start : int
        Its first token.
    stop : int
        The first token after it.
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


class SpanPattern(NamedTuple):
    is_member: Mask  # (K,): the label belongs to a span of this type
    continues: Mask  # (K, K): the column's label goes on with the span of the row's


def span_patterns(labels: list[object]) -> dict[str, SpanPattern]:
    """Return, for each type, the rule of `find_spans` as tables over the labels."""
    roles, types = map(np.array, zip(*map(split_tag, labels)))
    is_open, goes_on = np.isin(roles, _MAY_BE_CONTINUED), np.isin(roles, _CONTINUES)
    patterns = {}
    for span_type in set(types[roles != OUTSIDE].tolist()):
        is_member = (types == span_type) & (roles != OUTSIDE)
        patterns[span_type] = SpanPattern(
            is_member, np.outer(is_member & is_open, is_member & goes_on)
        )
    return patterns
