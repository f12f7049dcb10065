"""A private temporary folder that a program and its worker processes all find."""

import atexit
import contextlib
import hmac
import multiprocessing
import os
import shutil
import tempfile
import time
from pathlib import Path

_PREFIX = "sksoftmargin-vectors-"
_ABANDONED_AFTER = 24 * 3600  # seconds without a change


def _path() -> Path:
    # Workers inherit this random key, so no path need travel in an estimator or its pickle.
    name = hmac.new(multiprocessing.current_process().authkey, b"folder", "sha256").hexdigest()
    return Path(tempfile.gettempdir(), _PREFIX + name[:24])


def shared_folder() -> Path:
    """Return the folder, which only this user can read."""
    folder = _path()
    if not folder.exists():
        _remove_abandoned(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    if hasattr(os, "geteuid") and folder.lstat().st_uid != os.geteuid():
        raise PermissionError(f"{folder} belongs to another user")
    return folder


def _remove_abandoned(parent: Path) -> None:
    """A program that is killed leaves its folder behind."""
    for folder in parent.glob(_PREFIX + "?" * 24):
        with contextlib.suppress(OSError):
            if time.time() - folder.lstat().st_mtime > _ABANDONED_AFTER:
                shutil.rmtree(folder)


def _remove_at_exit(importer: int) -> None:
    if multiprocessing.parent_process() is None and os.getpid() == importer:
        with contextlib.suppress(OSError):
            shutil.rmtree(_path())


atexit.register(_remove_at_exit, os.getpid())
