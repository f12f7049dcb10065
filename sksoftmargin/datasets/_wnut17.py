"""Download and cache WNUT-17."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

from sklearn.datasets import fetch_file, get_data_home

from sksoftmargin.datasets._conll import read_conll
from sksoftmargin.datasets._files import FilePath


class _RemoteFile(NamedTuple):
    name: str
    sha256: str


_BASE_URL = (
    "https://raw.githubusercontent.com/leondz/emerging_entities_17/"
    "e52a2d2a71ac1a051ca2d532eef28653c5c02603/"
)
_FILES = {
    "train": _RemoteFile(
        "wnut17train.conll", "731820e13f71af324c6b55a1575ec2ce59fbaa2a0806f8f0400b98d56cd6a7a5"
    ),
    "dev": _RemoteFile(
        "emerging.dev.conll", "e053b752b8155113ca66e7db08af5f2f5f43ab993694e4774f1ec5bad42312d8"
    ),
    "test": _RemoteFile(
        "emerging.test.annotated",
        "2aa79b764e56ec9264a1b30fdd9b70195bd00ff400b62edd8f399d5f13c178f0",
    ),
}


def fetch_wnut17(
    subset: str = "train", *, data_home: FilePath | None = None, download_if_missing: bool = True
) -> tuple[list[list[str]], list[list[str]]]:
    """Load WNUT-17, named entities in user-generated text, downloading it if need be.

    The data is by Derczynski, Nichols, van Erp and Limsopatham (2017), under CC BY 4.0. It comes
    from their repository and is checked against a pinned SHA-256 sum at every call.

    Parameters
    ----------
    subset : {"train", "dev", "test"}, default="train"
        The part to load, of 3,394, 1,009 or 1,287 sentences.
    data_home : str or path-like, default=None
        The files are kept in its folder ``wnut17``. The default is scikit-learn's:
        see :func:`sklearn.datasets.get_data_home`.
    download_if_missing : bool, default=True
        If False, a missing or damaged file raises an OSError and is not downloaded.

    Returns
    -------
    X : list of list of str
        The words of each sentence.
    y : list of list of str
        Their tags, in IOB2, with six types of entity.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from sksoftmargin.datasets import fetch_wnut17
    >>> X, y = fetch_wnut17("dev")  # doctest: +SKIP

    To stay off the network:

    >>> with TemporaryDirectory() as empty:  # doctest: +ELLIPSIS
    ...     fetch_wnut17("dev", data_home=empty, download_if_missing=False)
    Traceback (most recent call last):
    OSError: ...emerging.dev.conll is missing or damaged, and download_if_missing is False...
    """
    if subset not in _FILES:
        raise ValueError(f"subset must be 'train', 'dev' or 'test', but is {subset!r}.")
    remote = _FILES[subset]
    path = Path(get_data_home(data_home), "wnut17", remote.name)
    if not (path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == remote.sha256):
        url = _BASE_URL + remote.name
        remedy = f"To work offline, save {url} as {path}."
        if not download_if_missing:
            raise OSError(
                f"{path} is missing or damaged, and download_if_missing is False. {remedy}"
            )
        path.parent.mkdir(exist_ok=True)
        try:
            fetch_file(url, path.parent, remote.name, remote.sha256, n_retries=0)
        except (OSError, HTTPException) as error:
            raise OSError(f"Could not download WNUT-17 ({error}). {remedy}") from error
    X, y = read_conll(path)
    return X, y
