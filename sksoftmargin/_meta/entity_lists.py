"""The lists in which entities are returned: a notebook draws them, and numpy can join them."""

from collections.abc import Iterable
from html import escape
from operator import attrgetter
from typing import Any
from zlib import crc32

from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.schemes import Entity
from sksoftmargin._core.typing import Array


class EntityLists(list[list[Entity]]):
    """The entities of several texts. To numpy, and so to ``cross_val_predict``, each is one item.

    It stays itself in a pickle, for the sake of worker processes, so it must keep its import path.
    """

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return object_array(self)


class EntityList(list[Entity]):
    """A list of entities in every way, which a notebook shows as its text, highlighted.

    A copy or a pickle of it is a built-in list, so nothing saved holds the text or this class.
    """

    def __init__(self, entities: Iterable[Entity] = (), text: str = "") -> None:
        super().__init__(entities)
        self._text = text

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def _repr_html_(self) -> str:
        # Of entities that overlap, the most probable is drawn in place and the others below.
        in_place, below = [], []
        is_taken = bytearray(len(self._text))
        for entity in sorted(self, key=attrgetter("probability"), reverse=True):
            if 1 in (own := is_taken[entity.start : entity.stop]):
                below.append(self._mark(entity))
            else:
                is_taken[entity.start : entity.stop] = b"\1" * len(own)
                in_place.append(entity)
        pieces, done = [], 0
        for entity in sorted(in_place, key=attrgetter("start")):
            pieces += [escape(self._text[done : entity.start]), self._mark(entity)]
            done = entity.stop
        pieces.append(escape(self._text[done:]))
        if below:
            pieces += ["<br><small>Overlapping:</small> ", " ".join(below)]
        # The classes keep MathJax from reading "$5 or $6" as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" dir="auto" '
            f'style="white-space: pre-wrap; line-height: 2">{"".join(pieces)}</div>'
        )

    def _mark(self, entity: Entity) -> str:
        hue = crc32(ascii(entity.type).encode()) % 360
        probability = f" {entity.probability:.2f}" if entity.probability >= 0 else ""  # not NaN
        return (
            f'<mark style="background: hsl({hue}, 80%, 85%); color: black; padding: 0.2em; '
            f'border-radius: 0.3em">{escape(self._text[entity.start : entity.stop])} '
            f"<small><b>{escape(entity.type)}</b>{probability}</small></mark>"
        )
