"""Writing a fitted model to the portable file that `sksoftmargin.runtime` reads."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.typing import Array, Ints
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._estimators.classifier import SoftmaxMarginClassifier
from sksoftmargin._input.dicts import describe_vocabulary
from sksoftmargin._meta.calibrated import CalibratedTagger
from sksoftmargin._meta.pruning import used_features
from sksoftmargin._meta.text_tagger import TextTagger
from sksoftmargin._meta.text_tagger import _last_step as last_step
from sksoftmargin._meta.wrapped import unwrap
from sksoftmargin.datasets._files import FilePath, replacing
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import describe_features
from sksoftmargin.runtime._file import pack

Contents = tuple[dict[str, Any], dict[str, Any]]  # entries of the header, and arrays


def save(model: Any, path: FilePath, *, dtype: DTypeLike = "float32") -> None:
    """Write a model to one portable file, from which :func:`sksoftmargin.runtime.load` predicts.

    The file holds the weights that are not zero, the names of their features and no code. It is
    written whole or not at all. Read more in :doc:`/saving`.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~sksoftmargin.SoftmaxMarginClassifier` or chain tagger; a pipeline of
        ``TokenFeatures`` and a chain tagger; or a ``TextTagger``, ``CalibratedTagger`` or search
        of those. Any functions in it are left out, and must be passed again to ``load``.
    path : str or path-like
        The file, which is replaced if it exists.
    dtype : {"float32", "float64"}, default="float32"
        The precision of the weights.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sksoftmargin import SoftmaxMarginClassifier, export, runtime
    >>> model = SoftmaxMarginClassifier().fit([[-1.0], [1.0]], ["cold", "hot"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export.save(model, pathlib.Path(folder, "model"))
    ...     runtime.load(pathlib.Path(folder, "model")).predict([[3.0]]).tolist()
    ['hot']
    """
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    header, arrays = _describe(model)
    for name in ("weights", "transition_weights", "embeddings"):  # the large ones
        if name in arrays:
            arrays[name] = _rounded(arrays[name], dtype, name)
    with replacing(path) as file:
        file.write(pack(header, arrays))


save.__module__ = "sksoftmargin.export"


def _rounded(array: Array, dtype: DTypeLike, name: str) -> Array:
    largest, limits = np.abs(array).max(initial=0), np.finfo(np.dtype(dtype).name)
    if not largest <= MAX_FEATURE_VALUE:
        raise ValueError(f"The model's {name} hold NaN or infinity.")
    if largest and not math.sqrt(limits.tiny) < largest < math.sqrt(limits.max):
        raise ValueError(f"The {name} are of size {largest:g}. Save them with dtype='float64'.")
    return array.astype(dtype)


def _describe(model: Any) -> Contents:
    """Return the header and the arrays that doc/format.rst lists."""
    header: dict[str, Any] = {}
    transformers, estimator = last_step(model)
    if isinstance(estimator, TextTagger) and not transformers:
        check_is_fitted(estimator)
        header["tokenizer"] = _describe_tokenizer(estimator.tokenizer)
        transformers, estimator = last_step(estimator.estimator_)
    if isinstance(estimator, CalibratedTagger):
        check_is_fitted(estimator)
        transformers += unwrap(estimator).transformers
        estimator = estimator._twin(estimator.temperature_)
    if not isinstance(estimator, SoftmaxMarginClassifier | ChainSoftmaxMarginTagger):
        raise TypeError(
            "A portable file holds a SoftmaxMarginClassifier or a ChainSoftmaxMarginTagger, not a "
            f"{type(estimator).__name__}. Save that with pickle or skops."
        )
    for position, step in enumerate(transformers):
        if position or type(step) is not TokenFeatures:
            raise TypeError(
                f"A portable file cannot hold the step {type(step).__name__}, only TokenFeatures. "
                "Save the last step alone, or use pickle or skops."
            )

    used = used_features(estimator)
    if transformers:
        header["input"], arrays = describe_features(transformers[0], used)
    elif hasattr(estimator, "vocabulary_"):
        header["input"], arrays = describe_vocabulary(estimator.vocabulary_, used)
    else:
        header["input"], arrays = _describe_matrix(estimator, used)
    # Sorted names tell nothing of the text, and take half the room once compressed.
    columns, names = np.flatnonzero(used), arrays.get("names", [])
    columns[: len(names)] = columns[sorted(range(len(names)), key=names.__getitem__)]
    names.sort()
    own, weights = _describe_estimator(estimator, columns)
    return own | header, arrays | weights


def _describe_estimator(estimator: Any, columns: Ints) -> Contents:
    """Describe the weights of some columns of X, in that order, and how they are decoded."""
    is_chain, beta = isinstance(estimator, ChainSoftmaxMarginTagger), float(estimator._beta)
    if estimator.decoder != "map" and beta == math.inf:
        raise ValueError(f"decoder={estimator.decoder!r} needs probabilities, which this lacks.")
    header = {
        "model": "chain" if is_chain else "classifier",
        "classes": [
            label.item() if isinstance(label, np.generic) else label
            for label in estimator.classes_.tolist()
        ],
        "n_hidden_states": estimator._n_hidden,
        "beta": beta if beta < math.inf else None,
        "decoder": estimator.decoder,
    }
    coef, intercept = estimator._get_node_weights()
    arrays = {"weights": estimator._unpruned(coef).T[columns], "intercept": intercept}
    if is_chain and (threshold := estimator._entity_threshold()) is not None:
        header |= {"decoder": "entities", "threshold": threshold}
    elif estimator.decoder == "min_cost":
        arrays["decision_cost"] = estimator._decision_cost()
    if is_chain:
        barrier = estimator._barrier
        arrays["transition"] = estimator.transition_ + barrier[:-2]
        arrays["start"], arrays["end"] = (
            estimator.start_ + barrier[-2],
            estimator.end_ + barrier[-1],
        )
        position = {column: i for i, column in enumerate(estimator.transition_features_)}
        if rows := [row for row, column in enumerate(columns.tolist()) if column in position]:
            arrays["transition_weights"] = estimator.transition_coef_[
                [position[c] for c in columns[rows]]
            ]
            arrays["transition_rows"] = np.array(rows)
    elif beta < math.inf:
        arrays["training_cost"] = estimator.cost_ * (estimator._loss_name == "softmax_margin")
    return header, arrays


def _describe_matrix(estimator: Any, used: Array) -> Contents:
    arrays: dict[str, Any] = {"columns": np.flatnonzero(used)}
    if hasattr(estimator, "feature_names_in_"):
        arrays["column_names"] = estimator.feature_names_in_[used].tolist()
    return {"kind": "matrix", "n_features": len(used)}, arrays


def _describe_tokenizer(tokenizer: Any) -> dict[str, Any]:
    if isinstance(tokenizer, str | re.Pattern):
        pattern = re.compile(tokenizer)
        return {
            "kind": "pattern",
            "pattern": pattern.pattern,
            "flags": pattern.flags & ~re.DEBUG.value,
        }
    return {"kind": "default" if tokenizer is None else "function"}
