"""Refusing, before it is allocated, what cannot fit in memory."""

import functools
import math
import os
from pathlib import Path


@functools.cache
def _memory_limit() -> float:
    """Return the machine's memory in bytes, or its container's if that is less."""
    try:
        limit: float = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, OSError, ValueError):
        limit = math.inf
    try:
        return min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return limit


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    if n_bytes > _memory_limit():
        raise ValueError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB of memory, and there are "
            f"{_memory_limit() / 1e9:,.1f} GB: {remedy}."
        )
