"""Refusing, before it is allocated, what cannot fit in memory."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def _cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the limits of this process's control group and of all above it, in either version."""
    lines = ["0::/", "0:memory:/"]  # A container sees its own group at the top.
    with contextlib.suppress(OSError):
        lines += (root / "proc/self/cgroup").read_text().splitlines()
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        path = PurePosixPath(group.lstrip("/"))
        for folder in path, *path.parents:
            with contextlib.suppress(OSError, ValueError):  # There is no such file, or no limit.
                yield int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())


@functools.cache
def _memory_limit(root: Path = Path("/")) -> float:
    """Return the machine's memory in bytes, or its control group's if that is less."""
    try:
        limit: float = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):
        limit = math.inf
    return min([limit, *_cgroup_limits(root)])


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes <= _memory_limit()


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    if not fits_in_memory(n_bytes):
        raise ValueError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB of memory, and there are "
            f"{_memory_limit() / 1e9:,.1f} GB: {remedy}."
        )
