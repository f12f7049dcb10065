"""Vectors of words in their context, from a pretrained model."""

import contextlib
import functools
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone

from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._core.typing import Array
from sksoftmargin._core.words.tokens import TokenTable
from sksoftmargin.features import _shared_folder  # noqa: F401 (it cleans up after any workers)
from sksoftmargin.features._frames import list_tokens
from sksoftmargin.features._network import Network

_WORDS_PER_BATCH = 8192  # that are tokenized, cached and reported together
_COMMIT = re.compile("[0-9a-f]{40}")
_ONE_AT_A_TIME = threading.Lock()  # Threads cannot share a tokenizer.


@public("sksoftmargin.features")
class Encoder(Versioned, BaseEstimator):
    """A frozen pretrained model, such as BERT, that gives each word a vector in its context.

    Use it as ``TokenFeatures(embeddings=Encoder(name))``. A word's vector is the mean over its
    pieces and over the upper half of the layers. A long sequence is read in overlapping windows.
    The model sees the tokens of one text, without the white space that was between them.
    It needs the extra ``encoder``, and runs no code from a model's repository. A fitted tagger
    refuses an encoder that gives other vectors than in training. Read more in :doc:`/text`.

    Parameters
    ----------
    model : str or path-like
        The model's name on the Hugging Face hub, or a folder from ``save_pretrained``.
    revision : str, default=None
        A branch, tag or commit on the hub. None is the main branch. A fitted ``TokenFeatures``
        keeps to the commit that it was fitted with.
    device : str, default=None
        Where PyTorch runs the model, such as "cuda" or "mps". None is the CPU.
    cache_size : float, default=2048
        How many megabytes of vectors to keep in a temporary file, so that no sequence is encoded
        twice. All encoders of a program and of its worker processes share the file, which goes
        when the program ends. The default holds 650,000 words of a model with 768 dimensions.
        With 0 nothing is written.
    verbose : bool, default=True
        Whether to show the progress of an encoding that takes more than a few seconds.

    Examples
    --------
    >>> from sksoftmargin import TextTagger
    >>> from sksoftmargin.features import Encoder, TokenFeatures
    >>> model = TextTagger(features=TokenFeatures(embeddings=Encoder("FacebookAI/roberta-base")))
    >>> model.set_params(features__embeddings__device="cuda").features.embeddings
    Encoder(device='cuda', model='FacebookAI/roberta-base')
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        revision: str | None = None,
        device: str | None = None,
        cache_size: float = 2048,
        verbose: bool = True,
    ) -> None:
        self.model = model
        self.revision = revision
        self.device = device
        self.cache_size = cache_size
        self.verbose = verbose

    def pin(self, revision: str | None = None) -> Self:
        """Return a copy whose ``revision`` is a commit, or None for a folder.

        Parameters
        ----------
        revision : str, default=None
            A revision to take in place of its own.

        Returns
        -------
        Encoder
            The copy.
        """
        if not isinstance(self.model, str | os.PathLike):
            raise TypeError(f"model must be a model's name or a folder, not {self.model!r:.60}.")
        pinned: Self = clone(self)
        pinned.model, pinned.revision = os.fspath(self.model), None
        if not Path(self.model).expanduser().is_dir():
            pinned.revision = self._find_commit(revision or self.revision or "main")
        return pinned

    def encode_words(self, X: Any) -> Array:
        """Compute the vectors of words, which are not scaled.

        Parameters
        ----------
        X : list of lists of str
            The words of each sequence.

        Returns
        -------
        ndarray of shape (n_words, n_dimensions)
            A float32 vector for each word, the sequences one after another.
        """
        from sksoftmargin.features._vector_cache import fetch  # Python may be built without SQLite.

        max_bytes = check_number(self.cache_size, "cache_size", most=np.inf) * 2**20
        pinned, tokens = self.pin(), TokenTable(list_tokens(X, None)[0])
        identity = pinned._identity()
        sequences: dict[bytes, list[str]] = {}
        starts: dict[bytes, list[int]] = {}
        for words, start in zip(tokens.sequences(), tokens.offsets.tolist()):
            if words:
                key = hashlib.sha256(json.dumps([identity, words]).encode()).digest()
                sequences[key] = words
                starts.setdefault(key, []).append(start)
        if not sequences:
            return self.encode_words([["a"]])[:0]

        def compute(keys: list[bytes]) -> list[bytes]:
            with _ONE_AT_A_TIME:
                vectors = pinned._network()([sequences[key] for key in keys])
            return [own.tobytes() for own in vectors]

        blocks = fetch(sequences, compute, functools.partial(_in_batches, sequences), max_bytes)
        stacked = np.empty((0, 0), np.float32)
        with self._progress(sum(map(len, sequences.values()))) as advance:
            for key, data in blocks:
                block = np.frombuffer(data, np.float32).reshape(len(sequences[key]), -1)
                if not len(stacked):
                    stacked = np.empty((tokens.offsets[-1], block.shape[1]), np.float32)
                for start in starts[key]:
                    stacked[start : start + len(block)] = block
                advance(len(block))
        return stacked

    def _find_commit(self, revision: str) -> str:
        return revision if _COMMIT.fullmatch(revision) else _commit_of(str(self.model), revision)

    def _identity(self) -> str:
        """Return a key for the cache: the commit, or a hash of the sizes and times of the files."""
        if self.revision is not None:
            return f"{self.model}@{self.revision}"
        files = sorted(filter(Path.is_file, Path(self.model).expanduser().resolve().iterdir()))
        stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()

    def _network(self) -> Callable[[list[list[str]]], list[Array]]:
        name = self.model if self.revision else Path(self.model).expanduser()
        return _load(str(name), self.revision, str(self.device or "cpu"), self._identity())

    @contextlib.contextmanager
    def _progress(self, n_words: int) -> Iterator[Callable[[int], Any]]:
        with _explaining(self.model):
            from tqdm import tqdm

        # A batch arrives all at once, so only the mean rate says anything.
        style = {"unit": " words", "unit_scale": True, "smoothing": 0, "miniters": 1, "delay": 3}
        with tqdm(desc="Encoding", total=n_words, disable=not self.verbose, **style) as bar:
            yield bar.update


def _in_batches(sequences: dict[bytes, list[str]], keys: list[bytes]) -> list[list[bytes]]:
    """Put sequences of like lengths together."""
    keys = sorted(keys, key=lambda key: len(" ".join(sequences[key])))
    batch_of = np.cumsum([len(sequences[key]) for key in keys]) // _WORDS_PER_BATCH
    bounds = [*np.flatnonzero(np.diff(batch_of, prepend=-1)).tolist(), len(keys)]
    return [keys[start:stop] for start, stop in pairwise(bounds)]


@functools.cache
def _commit_of(name: str, revision: str) -> str:
    """Ask once, so that all the fits of a program get one model."""
    with _explaining(name):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@functools.lru_cache(maxsize=2)
def _load(name: str, revision: str | None, device: str, identity: str) -> Network:
    with _explaining(name):
        return Network(name, revision, device)


@contextlib.contextmanager
def _explaining(name: Any) -> Iterator[None]:
    """Say what to do about a missing package or model."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f'Encoder needs PyTorch and transformers: pip install "sksoftmargin[encoder]". {error}'
        ) from error
    except (OSError, ValueError) as error:
        raise ValueError(
            f"Cannot load the encoder {str(name)!r}. Give the name of a model on the Hugging Face "
            "hub, such as 'FacebookAI/roberta-base', or a folder from save_pretrained. A name "
            "needs a network the first time, and a model that brings its own code is refused. "
            f"The cause: {error}"
        ) from error
