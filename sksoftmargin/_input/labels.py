"""From labels, some perhaps unknown or one of a set, to codes."""

import numbers
import warnings
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._core.nouns import SEQUENCES, Nouns
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.snapshots import as_yielded
from sksoftmargin._core.typing import Array, Floats, Ints
from sksoftmargin._input.frames import is_column, is_frame, to_list
from sksoftmargin._input.sequences import list_sequences

MAX_LABELS = 5000
_PADDING = -100  # the label that PyTorch and Hugging Face ignore


class Observations(NamedTuple):
    """What is known of each node's label. The first K rows of ``allows`` are the plain labels."""

    classes: Array
    codes: Ints  # (n_nodes,): a row of allows
    allows: Array  # (n_observations, K) of bool
    order: list[Any] | None = None  # the categories of y from least to greatest, if it has such
    node_costs: Floats | None = None  # (n_nodes, K): each node's own, in place of a cost matrix

    @property
    def is_partial(self) -> bool:
        return len(self.allows) > len(self.classes)

    def counts(self, node_weight: Floats) -> Floats:
        """Return the weighted number of nodes that have each plain label."""
        n_classes = len(self.classes)
        return np.bincount(self.codes, node_weight, n_classes)[:n_classes].astype(np.float64)

    def clamp(self, n_hidden_states: int) -> Floats:
        """Return 0 for the states that each observation allows, and -inf for the others."""
        return np.where(self.allows.repeat(n_hidden_states, axis=1), 0.0, -np.inf)

    def costs(self, cost: Floats, n_hidden_states: int) -> Floats:
        """Return each observation's cost of each state: the least over the labels it allows."""
        partial = [cost[allowed].min(axis=0) for allowed in self.allows[len(cost) :]]
        return np.vstack([cost, *partial]).repeat(n_hidden_states, axis=1)


def require_y(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def read_once(y: Any) -> Any:
    """Read a column or a generator into a list, and leave anything else alone."""
    if isinstance(y, Iterator):
        return list(as_yielded(y))
    return to_list(y) if is_column(y) else y


def spell_out(strings: Any, lengths: list[int] | None = None) -> Any:
    """Turn strings that have a letter for each token into lists, and leave anything else alone.

    Given the lengths of the sequences, most strings must match. The others are then errors that
    can be named by their place.
    """
    strings = read_once(strings)
    if not are_strings(strings):
        return strings
    if lengths is not None:
        n_matching = sum(len(string) == length for string, length in zip(strings, lengths))
        if len(strings) != len(lengths) or 2 * n_matching < len(lengths):
            return strings
    return list(map(list, strings))


def are_strings(y: Any) -> bool:
    """Tell whether this is a flat list or array of strings."""
    is_flat = isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.ndim == 1)
    return is_flat and len(y) > 0 and all(isinstance(each, str) for each in y)


def have_runs(strings: Iterable[str]) -> bool:
    """Tell labels by the letter, such as "iiMM", from names of classes, such as "walk" or "NN"."""
    distinct = set(strings)
    n_runs = sum(1 for string in distinct for _ in groupby(string))
    return max(map(len, distinct)) >= 4 and sum(map(len, distinct)) >= 1.25 * n_runs


def flatten_labellings(
    y: Any, offsets: Ints, name: str = "y", nouns: Nouns = SEQUENCES
) -> tuple[list[Any], list[Any]]:
    """Return one list of labels for each sequence of X, and all the labels in one list."""
    require_y(y)
    lengths, (example, part) = np.diff(offsets).tolist(), nouns
    labellings = list_sequences(spell_out(y, lengths), name, nouns)
    if len(labellings) != len(offsets) - 1:
        raise ValueError(
            f"X has {len(offsets) - 1} {example}s, but {name} has {len(labellings)} label lists."
        )
    for index, (labels, length) in enumerate(zip(labellings, lengths)):
        if is_frame(labels):
            raise ValueError(f"{name}[{index}] is a table; expected one column of labels.")
        if len(labels) != length:
            raise ValueError(
                f"{example.capitalize()} {index} has {length} {part}s in X, but {len(labels)} "
                f"labels in {name}."
            )
    return labellings, list(chain.from_iterable(labellings))


def observe(
    labels: list[Any], describe: Callable[[int], str], classes: Array | None = None, name: str = "y"
) -> Observations:
    """Encode labels, None for an unknown one, and sets; find the classes unless they are given."""
    try:
        distinct = dict.fromkeys(labels)
    except TypeError:
        labels = [_hashable(label, describe, row, name) for row, label in enumerate(labels)]
        distinct = dict.fromkeys(labels)

    def place(observation: Any) -> str:
        # By identity, since NaN and pandas' NA are not equal to anything.
        row = next(row for row, label in enumerate(labels) if label is observation)
        return f"{name} has {observation!r:.60} at {describe(row)}"

    members: dict[Any, Any] = {}  # Each label, and the first observation that has it.
    for observation in distinct:
        if isinstance(observation, Set) and not observation:
            raise ValueError(f"{place(observation)}: an empty set. An unknown label is None.")
        for label in _members(observation):
            if not is_label(label):
                raise ValueError(
                    f"{place(observation)}. A label is a string or a whole number, not NaN; an "
                    "unknown one is None, and one of several is a set."
                )
            members.setdefault(label, observation)
    if classes is None:
        texts = [label for label in members if isinstance(label, str)]
        if 0 < len(texts) < len(members):
            number = next(label for label in members if not isinstance(label, str))
            raise ValueError(
                f"Labels mix strings and numbers: {place(members[texts[0]])}, and "
                f"{place(members[number])}."
            )
        if len(members) > MAX_LABELS:
            raise ValueError(
                f"{name} has {len(members):,} distinct labels; the limit is {MAX_LABELS:,}."
            )
        if _PADDING in members and len(members) > 1:
            warnings.warn(
                f"{place(members[_PADDING])}, and {_PADDING} is fitted as a class like any other. "
                "If it is padding, write None, which a tagger takes for an unknown label.",
                stacklevel=2,
            )
        classes = sorted_classes(members)
    position = {label: k for k, label in enumerate(classes.tolist())}
    for label in members.keys() - position.keys():
        raise ValueError(f"{place(members[label])}, but {label!r} is not one of the classes.")

    # Equal sets share a row, and a set of one is its member.
    rows: dict[tuple[int, ...], int] = {(k,): k for k in range(len(classes))}
    for observation in distinct:
        allowed = sorted(position[label] for label in _members(observation)) or position.values()
        distinct[observation] = rows.setdefault(tuple(allowed), len(rows))
    allows = np.zeros((len(rows), len(classes)), bool)
    for columns, row in rows.items():
        allows[row, columns] = True
    codes = np.fromiter(map(distinct.__getitem__, labels), np.int32, len(labels))
    return Observations(classes, codes, allows)


def _hashable(label: Any, describe: Callable[[int], str], row: int, name: str) -> Any:
    if isinstance(label, Set):
        return frozenset(label)
    if isinstance(label, Iterable) and not isinstance(label, str):
        raise ValueError(
            f"{name} has {label!r:.60} at {describe(row)}; expected a label. One of several "
            "labels is given as a set."
        )
    return label


def _members(observation: Any) -> Iterable[Any]:
    if observation is None:
        return ()
    return observation if isinstance(observation, Set) else (observation,)


def is_label(label: Any) -> bool:
    if isinstance(label, str | numbers.Integral | np.bool_):
        return True
    return isinstance(label, numbers.Real) and float(label).is_integer()


def sorted_classes(labels: Iterable[Any]) -> Array:
    """Return distinct labels in order, in an array that gives each back unchanged."""
    ordered = sorted(labels)
    classes = np.array(ordered)
    return classes if classes.tolist() == ordered else object_array(ordered)


def warn_of_near_duplicates(classes: Array) -> None:
    """Warn of labels that differ only in case or white space."""
    spellings: dict[str, list[str]] = {}
    for label in classes.tolist():
        if isinstance(label, str):
            spellings.setdefault("".join(label.casefold().split()), []).append(label)
    if alike := [labels for labels in spellings.values() if len(labels) > 1]:
        warnings.warn(
            f"y has labels that differ only in case or spaces: {alike!r:.200}. They are fitted as "
            "different classes. If they mean the same, spell them alike.",
            stacklevel=3,
        )


def check_class_count(classes: Array) -> None:
    if not len(classes):
        raise ValueError("y has no known label to learn from.")
    if len(classes) == 1:
        raise ValueError(f"y has one class only, {classes.tolist()[0]!r}; at least 2 are needed.")


def check_names_can_be_labels(names: Iterable[Any], classes: Array, parameter: str) -> None:
    """Warn of labels that y lacks, as a fold may, and refuse labels of another type."""
    known = set(classes.tolist())
    unknown = [name for name in dict.fromkeys(names) if name not in known]
    for name in unknown:
        if isinstance(name, str) != isinstance(classes[0], str):
            raise ValueError(
                f"{parameter} names the label {name!r}, but the labels are of another type, "
                f"such as {classes.tolist()[0]!r}."
            )
    if unknown:
        warnings.warn(
            f"{parameter} names labels that y lacks, which are ignored: {sorted(unknown)!r:.200}. "
            f"Check the spelling; the labels are {classes.tolist()!r:.200}.",
            stacklevel=2,
        )
