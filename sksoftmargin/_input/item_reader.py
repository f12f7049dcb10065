"""Reading sequences of feature dicts into a sparse matrix, a batch of tokens at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from sksoftmargin._core.items import FeatureLists
from sksoftmargin._core.nouns import SEQUENCES, Nouns
from sksoftmargin._core.offsets import describe_token, offsets_of
from sksoftmargin._core.strings import Utf8Strings
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.item_kernel import SKIPPED, ListedItems, list_features

_BATCH_SIZE = 512  # tokens; so few that their names stay in the processor's cache


class ItemReader:
    """One pass over sequences, of which it keeps only the encoded form.

    ``columns_of`` gives the column of each name, or -1 to ignore it. ``vector_sizes`` holds the
    length of the vectors under each key, and is extended with the new ones.
    """

    def __init__(
        self,
        sequences: Iterable[Any],
        columns_of: Callable[[Utf8Strings], Ints],
        vector_sizes: dict[str, int],
        nouns: Nouns = SEQUENCES,
    ) -> None:
        self.columns_of, self.nouns = columns_of, nouns
        self.vector_sizes = dict(vector_sizes)
        self.vectors: list[tuple[int, str, Array]] = []  # row, key and vector
        self.lengths: list[int] = []
        tokens = chain.from_iterable(self._count_tokens(sequences))
        batches = [self._read(list(islice(tokens, _BATCH_SIZE)), 0)]
        while batch := list(islice(tokens, _BATCH_SIZE)):
            batches.append(self._read(batch, len(batches) * _BATCH_SIZE))
        values, columns, counts = zip(*batches)
        indptr = offsets_of(np.concatenate(counts))
        # Read-only ones, which take no memory, if that is all there is.
        is_binary = len(batches) > 1 and all((each == 1).all() for each in values)
        joined = np.broadcast_to(1.0, indptr[-1]) if is_binary else np.concatenate(values)
        self.csr = joined, np.concatenate(columns), indptr

    def _count_tokens(self, sequences: Iterable[Any]) -> Iterator[Any]:
        for sequence in sequences:
            if not isinstance(sequence, list | np.ndarray):
                raise ValueError(
                    f"X[{len(self.lengths)}] is of type {type(sequence).__name__}; expected a list "
                    "of feature dicts or of lists of feature names."
                )
            self.lengths.append(len(sequence))
            yield sequence

    def _read(self, tokens: list[Any], first_row: int) -> tuple[Floats, Ints, Ints]:
        """Return the values and columns of the tokens' features, and how many each token has."""
        features = list_features(tokens)
        if features.counts.min(initial=0) == SKIPPED:
            features = self._with_skipped(features, tokens, first_row)
        names, values, counts = features
        columns = self.columns_of(names)
        kept = (columns >= 0) & (values != 0)
        if not kept.all():
            ends = np.flatnonzero(kept).searchsorted(offsets_of(counts))
            values, columns, counts = values[kept], columns[kept], ends[1:] - ends[:-1]
        is_binary = len(tokens) == _BATCH_SIZE and (values == 1).all()
        return np.broadcast_to(1.0, len(values)) if is_binary else values.copy(), columns, counts

    def _with_skipped(self, found: ListedItems, tokens: list[Any], first_row: int) -> ListedItems:
        """Add the features of the tokens that the kernel skipped, and set their vectors aside."""
        extra, skipped, ends = FeatureLists(), np.flatnonzero(found.counts == SKIPPED), [0]
        for row in skipped.tolist():
            extra.add_token(tokens[row], first_row + row, self._place)
            ends.append(len(extra.names))
        extra.check_vectors(self.vector_sizes, self._place)
        self.vectors += extra.vectors
        owners = np.append(
            np.arange(len(tokens)).repeat(found.counts.clip(0)), skipped.repeat(np.diff(ends))
        )
        order = np.argsort(owners, kind="stable")
        old, new = found.names, Utf8Strings.of(extra.names)
        starts, stops = (np.append(a, b + len(old.data))[order] for a, b in zip(old[1:], new[1:]))
        return ListedItems(
            Utf8Strings(np.append(old.data, new.data), starts, stops),
            np.append(found.values, extra.all_values())[order],
            np.bincount(owners, minlength=len(tokens)),
        )

    def _place(self, row: int) -> str:
        return describe_token(offsets_of(self.lengths), row, self.nouns)
