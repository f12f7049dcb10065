"""What lets a saved object open in every later release: a public name and a format number."""

import inspect
import linecache
import sys
from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

# Raise this, and extend the classes' _migrate, whenever the meaning of a saved state changes.
FORMAT_VERSION = 3


def public(module: str = "sksoftmargin") -> Callable[[Class], Class]:
    """Give a class the module that pickle and skops record, so that its file is free to move."""

    def rename(cls: Class) -> Class:
        # inspect.getsource searches the text of a class's module, so add the class's file to it.
        own, exported = (sys.modules[name] for name in (cls.__module__, module))
        path, first_line = str(exported.__file__), vars(cls).get("__firstlineno__", 1)
        before = linecache.getlines(path, vars(exported))
        lines = before + linecache.getlines(str(own.__file__), vars(own))
        linecache.cache[path] = 0, None, lines, path
        cls.__module__ = module
        cls.__firstlineno__ = len(before) + first_line  # type: ignore[attr-defined]
        return cls

    return rename


class Versioned:
    """Saves an estimator with the number of its format, and reads all earlier formats."""

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        """Bring the state of an earlier format up to date, in place."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return dict(state, _format_version=FORMAT_VERSION)

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version", 1)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"sksoftmargin reads up to format {FORMAT_VERSION}. Upgrade it."
            )
        if version < FORMAT_VERSION:
            self._migrate(state, version)
        # Parameters added since it was saved take their defaults.
        for name, parameter in inspect.signature(type(self)).parameters.items():
            if parameter.default is not parameter.empty:
                state.setdefault(name, parameter.default)
        super().__setstate__(state)  # type: ignore[misc]
