"""A bounded store of vectors, through which a program's processes encode each text once."""

import contextlib
import sqlite3
import time
import warnings
from collections.abc import Callable, Iterable, Iterator

from sksoftmargin.features._shared_folder import shared_folder

_PATIENCE = 90  # seconds, after which a process that claimed a text is taken to be dead
_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS claims (key BLOB PRIMARY KEY, time REAL);
"""
_CLAIM = """
    INSERT OR IGNORE INTO claims SELECT :key, :time
    WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE key = :key)
"""
_BYTES_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DROP_OLDEST = "DELETE FROM vectors WHERE rowid = (SELECT min(rowid) FROM vectors)"

Compute = Callable[[list[bytes]], list[bytes]]
Batcher = Callable[[list[bytes]], Iterable[list[bytes]]]


def fetch(
    keys: Iterable[bytes], compute: Compute, in_batches: Batcher, max_bytes: float
) -> Iterator[tuple[bytes, bytes]]:
    """Yield each of some distinct keys with its data, and compute only what the store lacks."""
    pending = dict.fromkeys(keys)
    if max_bytes:
        try:
            path = shared_folder() / "vectors.sqlite"
            with contextlib.closing(sqlite3.connect(path, timeout=_PATIENCE)) as store:
                store.executescript(_SCHEMA)
                for key, data in _through(store, list(pending), compute, in_batches, max_bytes):
                    del pending[key]
                    yield key, data
        except (OSError, sqlite3.Error) as error:
            warnings.warn(
                f"The encoder's cache failed ({error}), so texts may be encoded again. Set TMPDIR "
                "to a folder with room, or pass cache_size=0.",
                stacklevel=2,
            )
    for batch in in_batches(list(pending)):
        yield from zip(batch, compute(batch))


def _through(
    store: sqlite3.Connection,
    keys: list[bytes],
    compute: Compute,
    in_batches: Batcher,
    max_bytes: float,
) -> Iterator[tuple[bytes, bytes]]:
    """Processes that need the same keys at once share the work, by claiming a batch at a time."""
    while keys:
        missing = []  # Read all first, or new entries could push out those that are still needed.
        for key in keys:
            if rows := store.execute("SELECT data FROM vectors WHERE key = ?", [key]).fetchall():
                yield key, rows[0][0]
            else:
                missing.append(key)
        keys = []
        for batch in in_batches(missing):
            with _claiming(store, batch) as own:
                computed = dict(zip(own, compute(own) if own else []))
                yield from computed.items()
                _add(store, computed, max_bytes)
            keys += [key for key in batch if key not in computed]
        if keys:
            time.sleep(0.2)


@contextlib.contextmanager
def _claiming(store: sqlite3.Connection, keys: list[bytes]) -> Iterator[list[bytes]]:
    """Reserve the keys that are neither stored nor being computed."""
    with store:
        now = time.time()
        store.execute("DELETE FROM claims WHERE time < ?", [now - _PATIENCE])
        own = [key for key in keys if store.execute(_CLAIM, {"key": key, "time": now}).rowcount]
    try:
        yield own
    finally:
        with store:
            store.executemany("DELETE FROM claims WHERE key = ?", zip(own))


def _add(store: sqlite3.Connection, entries: dict[bytes, bytes], max_bytes: float) -> None:
    with store:
        for entry in entries.items():
            if len(entry[1]) <= max_bytes:
                store.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", entry)
            while store.execute(_BYTES_USED).fetchall()[0][0] > max_bytes:
                if not store.execute(_DROP_OLDEST).rowcount:
                    break
