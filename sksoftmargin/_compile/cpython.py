"""Functions of CPython's stable C API, for kernels that read Python objects in place.

An object is given by its address, which ``id`` returns. A kernel must hold the GIL, from
`acquire_gil` to `release_gil`, while it calls any of the others. None runs with the JIT off.

Where `has_gil` is false, those two exclude no other thread. A kernel may then read only containers
that no other thread can reach.
"""

import sys
from typing import Any

import numba
from numba import types

IS_AVAILABLE = not numba.config.DISABLE_JIT
_POINTER = _SIZE = types.intp


def has_gil() -> bool:
    """Tell whether only one thread at a time runs Python, which a free-threaded build gives up."""
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    return types.ExternalFunction(name, result(*parameters))


acquire_gil = _declare("PyGILState_Ensure", types.intc)
release_gil = _declare("PyGILState_Release", types.void, types.intc)
error_occurred = _declare("PyErr_Occurred", _POINTER)
clear_error = _declare("PyErr_Clear", types.void)
new_type_reference = _declare("PyObject_Type", _POINTER, _POINTER)
drop_reference = _declare("Py_DecRef", types.void, _POINTER)
dict_next = _declare("PyDict_Next", types.intc, _POINTER, _POINTER, _POINTER, _POINTER)
list_size = _declare("PyList_Size", _SIZE, _POINTER)
list_item = _declare("PyList_GetItem", _POINTER, _POINTER, _SIZE)
tuple_size = _declare("PyTuple_Size", _SIZE, _POINTER)
tuple_item = _declare("PyTuple_GetItem", _POINTER, _POINTER, _SIZE)
as_float = _declare("PyFloat_AsDouble", types.float64, _POINTER)
as_utf8 = _declare("PyUnicode_AsUTF8AndSize", _POINTER, _POINTER, _POINTER)
copy_bytes = _declare("memmove", _POINTER, _POINTER, _POINTER, _SIZE)
