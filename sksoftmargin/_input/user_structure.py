"""The methods of a user's structure, with all that they return checked."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp

from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Array, Floats, Ints, Matrix
from sksoftmargin._input.frames import is_column, is_frame, to_array, to_list
from sksoftmargin._input.labels import require_y
from sksoftmargin._input.matrices import check_sparse_indices

# What rounding in a user's code is forgiven: as a share of the scores, and in a marginal.
_SCORE_SLACK, _MARGINAL_SLACK = 1e-7, 1e-4


def list_examples(examples: Any, name: str) -> list[Any]:
    if is_column(examples):
        return to_list(examples)
    is_listed = isinstance(examples, Iterable) and not isinstance(examples, str | bytes | Mapping)
    if not is_listed or is_frame(examples):
        raise TypeError(
            f"{name} must be a list with one element for each example, not a "
            f"{type(examples).__name__}."
        )
    return list(examples)


def list_outputs(y: Any, count: int) -> list[Any]:
    require_y(y)
    outputs = list_examples(y, "y")
    if len(outputs) != count:
        raise ValueError(f"X has {count} examples, but y has {len(outputs)}.")
    return outputs


def has_marginals(structure: Any) -> bool:
    return callable(getattr(structure, "marginals", None))


def rounding_of(scores: Floats) -> float:
    """Return how far off a sum of some of the scores may be."""
    return _SCORE_SLACK * (1 + float(np.abs(scores).sum()))


class Example(NamedTuple):
    """One x with its structure. An error names the method and the example."""

    structure: Any
    x: Any
    position: int
    n_parts: int = -1  # until the features are read

    def refuse(self, method: str, complaint: str) -> NoReturn:
        raise ValueError(f"{self._name(method)} {complaint}.") from None

    def _name(self, method: str) -> str:
        return f"{type(self.structure).__name__}.{method} on example {self.position}"

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.structure, method)(self.x, *arguments)
        except Exception as error:
            error.add_note(f"This was in {self._name(method)}.")
            raise

    def features(self) -> Matrix:
        matrix = self.call("features")
        if sp.issparse(matrix):
            check_sparse_indices(matrix, f"The result of {self._name('features')}")
        else:
            matrix = self._numbers("features", matrix)
        if matrix.ndim != 2:
            self.refuse(
                "features", f"returned the shape {matrix.shape}; expected (n_parts, n_features)"
            )
        matrix = sp.csr_array(matrix) if sp.issparse(matrix) else matrix
        values = self._numbers("features", matrix.data) if sp.issparse(matrix) else matrix
        for value in values[~(np.abs(values) <= MAX_FEATURE_VALUE)][:1]:
            self.refuse(
                "features",
                f"returned {value}; expected no NaN, infinity or size above {MAX_FEATURE_VALUE:g}",
            )
        return matrix

    def encode(self, y: Any) -> Floats:
        return self._parts("encode", self.call("encode", y))

    def decode(self, parts: Array) -> Any:
        return self.call("decode", parts.astype(np.int64))

    def cost(self, y: Any, gold: Floats) -> Floats:
        cost = self._by_part("cost", self.call("cost", y))
        self._require("cost", cost, (cost >= 0) & (cost < np.inf), "a finite cost >= 0")
        self._require("cost", cost, cost * gold == 0, "0 on the parts of y")
        return cost

    def argmax(self, scores: Floats, gold: Array | None = None) -> Floats:
        parts = self._parts("argmax", self.call("argmax", scores.copy()))
        if gold is not None and parts @ scores < gold @ scores - rounding_of(scores):
            self.refuse(
                "argmax",
                f"returned an output that scores {parts @ scores:.8g}, below the "
                f"{gold @ scores:.8g} of the true output. It must be exact, and y must be among "
                "its outputs",
            )
        return parts

    def marginals(self, scores: Floats, gold: Array | None = None) -> tuple[float, Floats]:
        result = self.call("marginals", scores.copy())
        if not isinstance(result, tuple | list) or len(result) != 2:
            self.refuse("marginals", f"returned {result!r:.60}; expected (log Z, marginals)")
        log_z = self._numbers("marginals", result[0])
        if log_z.ndim or not np.isfinite(log_z):
            self.refuse(
                "marginals",
                f"returned {log_z!s:.60} for log Z; expected one finite number. The scores ran "
                f"from {scores.min(initial=np.inf):.4g} to {scores.max(initial=-np.inf):.4g}",
            )
        marginals = self._by_part("marginals", result[1])
        is_probability = np.abs(marginals - 0.5) <= 0.5 + _MARGINAL_SLACK
        self._require("marginals", marginals, is_probability, "a probability")
        if gold is not None and log_z < gold @ scores - rounding_of(scores):
            self.refuse(
                "marginals",
                f"returned a log Z of {log_z:.8g}, below the score of the true output, "
                f"{gold @ scores:.8g}. The sum must be exact, and y must be among its outputs",
            )
        return float(log_z), marginals

    def _numbers(self, method: str, result: Any) -> Floats:
        try:
            array = to_array(result)
            if result is not None and array.dtype.kind in "biufO":
                return array.astype(np.float64)
        except (TypeError, ValueError):
            pass
        self.refuse(method, f"returned {result!r:.60}; expected an array of real numbers")

    def _by_part(self, method: str, result: Any) -> Floats:
        values = self._numbers(method, result)
        if values.shape != (self.n_parts,):
            self.refuse(
                method,
                f"returned the shape {values.shape}; expected ({self.n_parts},), a number for "
                "each row of the features",
            )
        return values

    def _parts(self, method: str, result: Any) -> Floats:
        parts = self._by_part(method, result)
        self._require(method, parts, (parts == 0) | (parts == 1), "0 or 1")
        return parts

    def _require(self, method: str, values: Floats, is_right: Array, expected: str) -> None:
        if not is_right.all():
            part = is_right.argmin()
            self.refuse(method, f"returned {values[part]} for part {part}; expected {expected}")


def read_features(structure: Any, X: list[Any], n_features: int | None) -> tuple[Matrix, Ints]:
    """Return the features of all parts, stacked, and the row at which each example starts."""
    matrices = []
    for position, x in enumerate(X):
        example = Example(structure, x, position)
        matrices.append(matrix := example.features())
        n_features = matrix.shape[1] if n_features is None else n_features
        if matrix.shape[1] != n_features:
            example.refuse("features", f"returned {matrix.shape[1]} columns; expected {n_features}")
    offsets = offsets_of([matrix.shape[0] for matrix in matrices])
    if any(map(sp.issparse, matrices)):
        return sp.vstack(list(map(sp.csr_array, matrices)), format="csr"), offsets
    return np.vstack([np.empty((0, n_features or 0)), *matrices]), offsets


def bind_examples(structure: Any, X: list[Any], offsets: Ints) -> list[Example]:
    sizes = enumerate(np.diff(offsets).tolist())
    return [Example(structure, x, *size) for x, size in zip(X, sizes)]
