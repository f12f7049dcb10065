"""What lets a saved object open in every later release: a public name and a format number."""

import inspect
import linecache
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Class = TypeVar("Class", bound=type)
Instance = TypeVar("Instance")

# Raise this, and extend the classes' _migrate, whenever the meaning of a saved state changes.
FORMAT_VERSION = 3
_ITEMS = "sksoftmargin items"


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


def shallow_copy(instance: Instance) -> Instance:
    """Return an object with the same attributes. ``copy.copy`` would save and load them."""
    copy = object.__new__(type(instance))
    vars(copy).update(vars(instance))
    return copy


class Versioned:
    """Saves an estimator with the number of its format, and reads all earlier formats."""

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        """Bring the state of an earlier format up to date, in place."""

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        names = inspect.signature(type(self)).parameters.keys() & state.keys()
        packed = {name: _without_bool_keys(state[name]) for name in names}
        return dict(state, **packed, _format_version=FORMAT_VERSION)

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
            if name in state:
                state[name] = _with_bool_keys(state[name])
            elif parameter.default is not parameter.empty:
                state[name] = parameter.default
        super().__setstate__(state)  # type: ignore[misc]


def _map_containers(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to the dicts and lists in a dict or list; copy it only if one changes."""
    items = (
        value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    )
    results = ((key, each, function(each)) for key, each in items if type(each) in (dict, list))
    if changes := [(key, new) for key, old, new in results if new is not old]:
        value = value.copy()
        for key, new in changes:
            value[key] = new
    return value


def _without_bool_keys(value: Any) -> Any:
    """skops would read the key False back as True, so such a dict is saved as its items."""
    value = _map_containers(_without_bool_keys, value)
    if type(value) is dict and any(isinstance(key, bool | np.bool_) for key in value):
        return {_ITEMS: list(map(list, value.items()))}
    return value


def _with_bool_keys(value: Any) -> Any:
    value = _map_containers(_with_bool_keys, value)
    return dict(value[_ITEMS]) if type(value) is dict and _ITEMS in value else value
