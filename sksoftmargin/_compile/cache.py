"""The cache of compiled kernels. Damaged, full or unwritable, it costs time and nothing else.

numba's own index looks at a kernel's file but not at its callees', trusts whatever it reads, and
can be mixed up by two processes that compile at once. Here each signature has a file of its own,
named after all that went into it and starting with a checksum.
"""

import contextlib
import functools
import hashlib
import pickle
import re
import uuid
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from sksoftmargin._compile.inlining import load_subroutine, subroutines_of


def _sources(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


@functools.cache
def source_digest() -> str:
    """Hash every module that compiles, in a folder or a zip file."""
    digest = hashlib.sha256()
    for source in _sources(resources.files("sksoftmargin")):
        if re.search(rb"sksoftmargin\._compile|(import|from) numba", source):
            digest.update(source)
    return digest.hexdigest()


def _describe(argument: Any) -> Any:
    """Spell out a type with the names of its fields, which numba's own text leaves out."""
    if isinstance(argument, numba.types.BaseNamedTuple):
        return argument.instance_class.__name__, argument.fields, [*map(_describe, argument)]
    return str(argument)


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._stamp = self._impl.locator.get_source_stamp()

    def _path(self, signature: Any, codegen: Any) -> Path:
        settings = numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        key = source_digest(), self._stamp, settings, [*map(_describe, signature)]
        digest = hashlib.sha256(repr(key).encode()).hexdigest()
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest[:24]}.nbc")

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            return None
        if hashlib.sha256(content[32:]).digest() != content[:32]:
            return None
        subroutines, reduced = pickle.loads(content[32:])
        for machine_code in subroutines:
            load_subroutine(machine_code)
        return self._impl.rebuild(context, reduced)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        content = serialize.dumps((subroutines_of(compiled.library), self._impl.reduce(compiled)))
        path = self._path(signature, compiled.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(content).digest() + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
