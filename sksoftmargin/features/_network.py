"""A pretrained network from ``transformers``, and the alignment of its pieces with words."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.tokenizer import is_unspaced
from sksoftmargin._core.typing import Array, Ints

_LONGEST_WINDOW = 512  # Attention is quadratic, and words further away tell little.
_PIECES_PER_BATCH = {"cpu": 1024}  # A CPU gains nothing from more, and would pad more.
_PIECES_PER_GPU_BATCH = 8192
_SURROGATE = re.compile("[\ud800-\udfff]")  # The tokenizers refuse them.


class Window(NamedTuple):
    """The network reads the pieces ``seen`` of a text, and gives the vectors of those ``kept``."""

    text: int
    seen: range
    kept: range


def join_words(words: Sequence[str]) -> tuple[str, Ints]:
    """Return running text, and the (n_words, 2) start and stop of each word in it.

    Every word has a space before it, except within a script that is written without spaces.
    """
    parts: list[str] = []
    bounds, stop, previous = [], 0, " "
    for word in words:
        space = "" if is_unspaced(previous) and is_unspaced(word) else " "
        parts += space, word
        stop += len(space) + len(word)
        bounds.append((stop - len(word), stop))
        previous = word
    return _SURROGATE.sub("\ufffd", "".join(parts)), np.array(bounds, np.int64).reshape(-1, 2)


def cut_windows(text: int, n_pieces: int, size: int) -> Iterator[Window]:
    """Cover a text with windows that leave an eighth of their size as context at an inner end."""
    margin, first = size // 8, 0
    while first < n_pieces:
        start = max(min(first - margin, n_pieces - size), 0)
        stop = min(start + size, n_pieces)
        last = stop if stop == n_pieces else stop - margin
        yield Window(text, range(start, stop), range(first, last))
        first = last


def average_pieces(vectors: Array, pieces: Ints, words: Ints) -> Array:
    """Give each word the mean vector of the pieces that share a character with it.

    ``pieces`` and ``words`` are starts and stops, from left to right. A word with no piece, such as
    a character that the tokenizer drops, gets the mean of the whole text.
    """
    first = np.searchsorted(words[:, 1], pieces[:, 0], side="right")
    counts = np.maximum(np.searchsorted(words[:, 0], pieces[:, 1]) - first, 0)
    counts[pieces[:, 0] == pieces[:, 1]] = 0  # a piece of white space
    indptr = np.r_[0, counts.cumsum()]
    indices = np.arange(indptr[-1]) + np.repeat(first - indptr[:-1], counts)
    ones = np.ones(len(indices), np.float32)
    overlaps = sp.csc_array((ones, indices, indptr), (len(words), len(pieces)))
    n_pieces = np.bincount(indices, minlength=len(words)).astype(np.float32)
    means: Array = overlaps @ vectors / np.maximum(n_pieces, 1)[:, None]
    if len(pieces) and not n_pieces.all():
        means[n_pieces == 0] = vectors.mean(axis=0)
    return means


@contextlib.contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """Keep transformers from reporting the heads that a checkpoint has and we do not need."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)


class Network:
    """A tokenizer and a frozen model. It computes in float32."""

    def __init__(self, name: str, revision: str | None, device: str) -> None:
        import torch
        import transformers

        source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        with _quietly(transformers.logging):
            model, report = transformers.AutoModel.from_pretrained(
                name, weights_only=True, output_loading_info=True, **source
            )
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it has no weights for {missing[0]}, which would be random")
        if not self.tokenizer.is_fast:
            raise ValueError("its tokenizer cannot tell where in a text its pieces are")
        self.device = torch.device(device)
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        self.model = encoder.float().eval().to(self.device)

        probe = self.tokenizer("a", return_special_tokens_mask=True)
        ordinary = np.flatnonzero(np.equal(probe["special_tokens_mask"], 0))
        self.before = probe["input_ids"][: ordinary[0]]
        self.after = probe["input_ids"][ordinary[-1] + 1 :]
        longest = min(_LONGEST_WINDOW, self.tokenizer.model_max_length)
        if 0 < (n_positions := getattr(model.config, "max_position_embeddings", 0)) < longest:
            longest = n_positions - 2  # RoBERTa and its kin keep two for padding.
        self.window = longest - len(self.before) - len(self.after)

    def __call__(self, sequences: Sequence[Sequence[str]]) -> list[Array]:
        """Return the (n_words, size) vectors of each sequence."""
        texts, words = zip(*map(join_words, sequences))
        pieces = self.tokenizer(
            list(texts),
            add_special_tokens=False,
            split_special_tokens=True,  # "[SEP]" in a text is text.
            return_offsets_mapping=True,
            verbose=False,
        )
        ids, size = pieces["input_ids"], self.size
        vectors = [np.empty((len(own), size), np.float32) for own in ids]
        windows = [w for i, own in enumerate(ids) for w in cut_windows(i, len(own), self.window)]
        for batch in self._batches(windows):
            rows = [self.before + ids[i][at.start : at.stop] + self.after for i, at, _ in batch]
            for (i, seen, kept), states in zip(batch, self._forward(rows)):
                first = len(self.before) + kept.start - seen.start
                vectors[i][kept.start : kept.stop] = states[first : first + len(kept)]
        offsets = (np.array(own, np.int64).reshape(-1, 2) for own in pieces["offset_mapping"])
        return list(map(average_pieces, vectors, offsets, words))

    @property
    def size(self) -> int:
        return int(self.model.config.hidden_size)

    def _batches(self, windows: list[Window]) -> Iterator[list[Window]]:
        """Put windows of like lengths together, so that they need little padding."""
        budget = _PIECES_PER_BATCH.get(self.device.type, _PIECES_PER_GPU_BATCH)
        windows, start = sorted(windows, key=lambda window: -len(window.seen)), 0
        while start < len(windows):
            count = budget // (len(self.before) + len(windows[start].seen) + len(self.after))
            yield windows[start : start + count]
            start += count

    def _forward(self, rows: list[list[int]]) -> Array:
        """Return the (n_rows, longest, size) states of rows of pieces, the longest first."""
        import torch

        width, pad = len(rows[0]), self.tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [pad] * (width - len(row)) for row in rows])
        mask = torch.arange(width) < torch.tensor(list(map(len, rows)))[:, None]
        with torch.inference_mode():
            layers = self.model(
                input_ids=ids.to(self.device),
                attention_mask=mask.long().to(self.device),
                output_hidden_states=True,
            ).hidden_states[1:]
            states: Array = self._combine(layers).cpu().numpy()
        return states

    def _combine(self, layers: Sequence[Any]) -> Any:
        """Average the upper half. The last layer alone is too specialised in its own task."""
        upper = layers[len(layers) // 2 :]
        return sum(upper) / len(upper)
