"""What is learnt about an encoder: which model it is, and how to scale its vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sksoftmargin._core.typing import Array, Floats

# The norm of a typical vector. A word has dozens of sparse features, so both kinds are penalised
# about alike. On WNUT-17, norms of 5 and less lost accuracy.
_NORM = 10.0
_LEAST_VARIANCE = 0.01  # of a dimension, as a share of the median
_PROBE = ["Ada", "saw", "Oslo"]  # The vector of its last word identifies a model.
_PROBE_TOLERANCE = 0.02  # which allows for the rounding of any device


def is_encoder(embeddings: Any) -> bool:
    return hasattr(embeddings, "encode_words")


class Encoding(NamedTuple):
    """An encoder's identity, and the moments of its vectors on the training words."""

    model: str
    revision: str | None
    probe: Floats  # (size,)
    mean: Floats  # (size,)
    variance: Floats  # (size,)

    @classmethod
    def learn(cls, encoder: Any, sequences: list[list[str]]) -> tuple[Self, Array]:
        """Return it, and the scaled (n_words, size) vectors."""
        encoder = encoder.pin()
        probe, vectors = _encode(encoder, sequences)
        mean = vectors.mean(axis=0, dtype=np.float64)
        blocks = np.array_split(vectors, len(vectors) // 256 + 1)  # to spare a copy in float64
        variance = np.sum([np.square(block - mean).sum(axis=0) for block in blocks], axis=0)
        encoding = cls(encoder.model, encoder.revision, probe, mean, variance / len(vectors))
        return encoding, encoding._scale(vectors)

    @classmethod
    def pool(cls, parts: Sequence[Self], n_words: Sequence[int]) -> Self:
        """Return what the words of all parts would have given together."""
        mean = np.average([part.mean for part in parts], axis=0, weights=n_words)
        squares = [part.variance + (part.mean - mean) ** 2 for part in parts]
        return parts[0]._replace(mean=mean, variance=np.average(squares, axis=0, weights=n_words))

    def apply(self, encoder: Any, sequences: list[list[str]]) -> Array:
        """Return the scaled vectors. The encoder may be a copy of the model, under any name."""
        if not is_encoder(encoder):
            raise ValueError(f"The model was fitted with {self}, not with {encoder!r:.60}.")
        encoder = encoder.pin(self.revision if str(encoder.model) == self.model else None)
        probe, vectors = _encode(encoder, sequences)
        limit = _PROBE_TOLERANCE * np.linalg.norm(self.probe)
        if probe.shape != self.probe.shape or not np.linalg.norm(probe - self.probe) <= limit:
            raise ValueError(
                f"The model was fitted with {self}, but {encoder.model!r} gives other vectors. "
                "Use the encoder as it was then, or fit again."
            )
        return self._scale(vectors)

    def _scale(self, vectors: Array) -> Array:
        """Standardise in place. Some dimensions of a transformer are far larger than the rest."""
        variance = np.maximum(self.variance, _LEAST_VARIANCE * np.median(self.variance) or 1.0)
        vectors -= self.mean.astype(np.float32)
        vectors *= (_NORM / np.sqrt(len(variance) * variance)).astype(np.float32)
        return vectors

    def __str__(self) -> str:
        revision = "" if self.revision is None else f", revision={self.revision!r}"
        return f"Encoder({self.model!r}{revision})"


def _encode(encoder: Any, sequences: list[list[str]]) -> tuple[Floats, Array]:
    vectors = encoder.encode_words([_PROBE, *sequences])
    return vectors[len(_PROBE) - 1].astype(np.float64), vectors[len(_PROBE) :]
