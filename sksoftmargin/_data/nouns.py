"""What error messages call an example and its parts.

Sequences, graphs and bags share their readers. The estimator at work sets the words here, so that
they need not be handed through every function that might raise.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class Nouns(NamedTuple):
    example: str = "sequence"
    part: str = "token"


_NOUNS = ContextVar("nouns", default=Nouns())  # noqa: B039  # A tuple cannot change.


def nouns() -> Nouns:
    return _NOUNS.get()


def in_own_nouns(method: Method) -> Method:
    """Make the errors under a method speak in the ``_nouns`` of its estimator."""

    @functools.wraps(method)
    def call(estimator: Any, *arguments: Any, **keywords: Any) -> Any:
        before = _NOUNS.set(estimator._nouns)
        try:
            return method(estimator, *arguments, **keywords)
        finally:
            _NOUNS.reset(before)

    return cast(Method, call)
