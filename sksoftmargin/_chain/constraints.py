"""From the ``constraints`` parameter to the allowed transitions, and checking labels by them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, reduce
from itertools import pairwise
from operator import or_
from typing import Any

import numpy as np

from sksoftmargin._core.schemes import allowed_transitions, check_scheme
from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._input.frames import is_frame, to_nested_mapping
from sksoftmargin._input.labels import Observations, check_names_can_be_labels, is_label


def allowed_table(constraints: Any, classes: Array) -> Array:
    """Return (K + 2, K) bools: the transitions from row to column, the starts and the ends."""
    labels = classes.tolist()
    if isinstance(constraints, str):
        return np.vstack(allowed_transitions(labels, constraints))
    table = np.ones((len(labels) + 2, len(labels)), bool)
    if constraints is None:
        return table
    if is_frame(constraints):
        rows = to_nested_mapping(constraints, labels, "constraints")
        if not all(entry in (0, 1) for row in rows.values() for entry in row.values()):
            raise ValueError("A table given as constraints must hold only True and False.")
        constraints = {label: [key for key in row if row[key]] for label, row in rows.items()}
    if isinstance(constraints, Mapping):
        for label, row in constraints.items():
            if is_label(row):
                raise ValueError(f"constraints[{label!r}] must be a list of labels, not {row!r}.")
        constraints = [(label, after) for label, row in constraints.items() for after in row]
    if isinstance(constraints, Iterator):
        raise TypeError("constraints cannot be an iterator, which a second fit would find empty.")
    if isinstance(constraints, Iterable) and all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in constraints
    ):
        pairs = set(constraints)
        check_names_can_be_labels(
            {label for pair in pairs for label in pair}, classes, "constraints"
        )
        constraints = [[(label, after) in pairs for after in labels] for label in labels]
    matrix = np.asarray(constraints, object)
    if matrix.shape != table[:-2].shape or not all(entry in (0, 1) for entry in matrix.flat):
        raise ValueError(
            "constraints must be None, a tag scheme, the allowed (label, next label) tuples, a "
            f"mapping from label to next labels, or a {len(labels)} x {len(labels)} array of bool."
        )
    table[:-2] = matrix
    return table


def check_paths_exist(
    allowed: Array, observations: Observations, offsets: Ints, constraints: Any, name: str
) -> None:
    """Refuse observations that no allowed labelling fits, naming the first token at fault."""
    if allowed.all():
        return
    # A set of labels is the bits of an integer, so that a token costs one look-up and one "and".
    *successors, start, end = _as_bits(allowed)
    given = _as_bits(observations.allows)

    @cache
    def follow(labels: int) -> int:
        return reduce(or_, (bits for k, bits in enumerate(successors) if labels >> k & 1), 0)

    for sequence, (first, stop) in enumerate(pairwise(offsets.tolist())):
        codes, possible = observations.codes[first:stop].tolist(), start
        for token, code in enumerate(codes):
            reached = possible & given[code]
            if not (reached & end if token == len(codes) - 1 else reached):
                labels = observations.classes[observations.allows[code]].tolist()
                raise ValueError(
                    f"No labelling that the constraints allow fits {name} at sequence {sequence}, "
                    f"token {token}, which is {labels!r:.100}.{_advice(constraints)}"
                )
            possible = follow(reached)


def _advice(constraints: Any) -> str:
    if not isinstance(constraints, str):
        return ""
    scheme = check_scheme(constraints)
    return f" sksoftmargin.datasets.convert_tags(y, {scheme!r}) converts tags, IOB1 too."


def _as_bits(table: Array) -> list[int]:
    return [int.from_bytes(row, "little") for row in np.packbits(table, axis=1, bitorder="little")]
