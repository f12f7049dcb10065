"""From the ``constraints`` parameter to the allowed transitions, and checking labels by them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sksoftmargin._data.labels import Observations, check_names_can_be_labels, is_label
from sksoftmargin._data.schemes import allowed_transitions
from sksoftmargin._utils.typing import Array, Ints


def allowed_table(constraints: Any, classes: Array) -> Array:
    """Return (K + 2, K) bools: the transitions from row to column, the starts and the ends."""
    labels = classes.tolist()
    if isinstance(constraints, str):
        return np.vstack(allowed_transitions(labels, constraints))
    table = np.ones((len(labels) + 2, len(labels)), bool)
    if constraints is None:
        return table
    if hasattr(constraints, "columns"):
        rows = constraints.to_dict("index")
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
            "constraints must be None, 'bio', 'bioes', the allowed (label, next label) tuples, a "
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
    transitions, (start, end) = allowed[:-2].astype(np.float32), allowed[-2:]
    lengths = np.diff(offsets)
    # All sequences advance together, each with the set of labels that it can have reached.
    alive = np.flatnonzero(lengths)
    reachable = np.broadcast_to(start, (len(alive), len(start)))
    for token in range(lengths.max(initial=0)):
        given = observations.allows[observations.codes[offsets[alive] + token]]
        is_last = lengths[alive] == token + 1
        reachable = reachable & given & (end | ~is_last[:, np.newaxis])
        for dead in np.flatnonzero(~reachable.any(axis=1)):
            scheme = {"bio": "iob2", "bioes": "bioes"}.get(str(constraints))
            advice = f" sksoftmargin.datasets.convert_tags(y, {scheme!r}) converts tags, IOB1 too."
            raise ValueError(
                f"No labelling that the constraints allow fits {name} at sequence {alive[dead]}, "
                f"token {token}, which is {observations.classes[given[dead]].tolist()!r:.100}."
                f"{advice if scheme else ''}"
            )
        alive, reachable = alive[~is_last], reachable[~is_last] @ transitions > 0
