"""Writing a fitted model to the portable file that `sksoftmargin.runtime` reads."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sksoftmargin._core.decoders import decision_cost, entity_threshold
from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.model import ChainModel, Model
from sksoftmargin._core.parameters import check_number
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._estimators.classifier import SoftmaxMarginClassifier
from sksoftmargin._input.dicts import describe_vocabulary
from sksoftmargin._meta.table_tagger import TableTagger
from sksoftmargin._meta.text_tagger import TextTagger
from sksoftmargin._wrapped import TaggerWrapper, unwrap
from sksoftmargin.datasets._files import FilePath, replacing
from sksoftmargin.export._tables import describe_steps, describe_table
from sksoftmargin.features import TokenFeatures
from sksoftmargin.features._fitted import describe_features
from sksoftmargin.runtime._file import pack

Contents = tuple[dict[str, Any], dict[str, Any]]  # entries of the header, and arrays

# A larger intercept cancels features that lie far from zero, and float32 would lose what is left.
_MAX_FLOAT32_INTERCEPT = 100.0


def save(model: Any, path: FilePath, *, dtype: DTypeLike | None = None) -> None:
    """Write a model to one portable file, from which :func:`sksoftmargin.runtime.load` predicts.

    The file holds the weights that are not zero, the names of their features and no code. It is
    written whole or not at all. Read more in :doc:`/saving`.

    Parameters
    ----------
    model : estimator
        A fitted :class:`~sksoftmargin.SoftmaxMarginClassifier` or chain tagger, or a
        ``TextTagger``, ``TableTagger``, ``CalibratedTagger`` or search of one. In a pipeline, a
        classifier may follow a ``StandardScaler``. A tagger may follow ``TokenFeatures``, or
        ``Windows`` and ``Tokenwise(StandardScaler())``. Functions and the weights of an encoder are
        left out, and must be passed again to ``load``.
    path : str or path-like
        The file, which is replaced if it exists.
    dtype : {"float32", "float64"}, default=None
        The precision of the weights. None takes float64 for a model of matrices, and for one with
        a large intercept, which features far from zero need. Other models of words or feature
        dicts get float32, which halves their many weights.

    Notes
    -----
    No word of the training text is in the file unless it names a feature. For ``lower_seen``, any
    saved file has a 32-bit hash of each lower-case word that occurred ``min_count`` times. Someone
    who guesses such a word can check the guess, as they could by predicting.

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
    if dtype is not None and np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64', not {dtype!r}.")
    header, arrays = _describe(model)
    if dtype is None:
        has_offset = np.abs(arrays["intercept"]).max() > _MAX_FLOAT32_INTERCEPT
        dtype = np.float64 if has_offset or header["input"]["kind"] == "matrix" else np.float32
    for name in ("weights", "transition_weights", "embeddings"):  # the large ones
        if name in arrays:
            arrays[name] = _rounded(arrays[name], dtype, name)
    with replacing(path) as file:
        file.write(pack(header, arrays))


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
    nesting = unwrap(model)
    estimator, transformers = nesting.core, nesting.transformers
    wrapper = nesting.find(TaggerWrapper)
    for step in () if wrapper is None else nesting.outside(wrapper).transformers:
        raise TypeError(
            f"A portable file cannot hold the step {type(step).__name__} before a "
            f"{type(wrapper).__name__}."
        )
    if isinstance(wrapper, TextTagger):
        header["tokenizer"] = _describe_tokenizer(wrapper.tokenizer)
    if not isinstance(estimator, SoftmaxMarginClassifier | ChainSoftmaxMarginTagger):
        raise TypeError(
            "A portable file holds a SoftmaxMarginClassifier or a ChainSoftmaxMarginTagger, not a "
            f"{type(estimator).__name__}. Save that with pickle or skops."
        )
    record, before = nesting.predictor().model_, dict[str, Any]()
    takes_words = list(map(type, transformers)) == [TokenFeatures]
    if transformers and not takes_words:
        header["steps"], before = describe_steps(transformers)
    if isinstance(wrapper, TableTagger):
        header["table"], of_table = describe_table(wrapper, takes_words)
        before |= of_table

    record.check_shapes()
    used = record.used_features(estimator.n_features_in_)
    if takes_words:
        header["input"], arrays = describe_features(transformers[0], used)
    elif hasattr(estimator, "vocabulary_"):
        header["input"], arrays = describe_vocabulary(estimator.vocabulary_, used)
    else:
        header["input"], arrays = _describe_matrix(estimator, used)
    # Sorted names tell nothing of the text, and take half the room once compressed.
    columns, names = np.flatnonzero(used), arrays.get("names", [])
    columns[: len(names)] = columns[sorted(range(len(names)), key=names.__getitem__)]
    names.sort()
    places = np.full(len(used), -1)
    places[columns] = np.arange(len(columns))
    own, weights = _describe_model(record.moved(places, len(columns)))
    return own | header, before | arrays | weights


def _describe_model(model: Model) -> Contents:
    """Describe the weights, and how they are decoded."""
    if model.decoder != "map" and model.beta == math.inf:
        raise ValueError(f"decoder={model.decoder!r} needs probabilities, which this lacks.")
    header = {
        "model": "chain" if isinstance(model, ChainModel) else "classifier",
        "classes": [
            label.item() if isinstance(label, np.generic) else label
            for label in model.classes.tolist()
        ],
        "n_hidden_states": model.n_hidden,
        "beta": float(model.beta) if model.beta < math.inf else None,
        "decoder": model.decoder,
    }
    coef, intercept = model.node_weights()
    arrays: dict[str, Any] = {"weights": coef.T, "intercept": intercept}
    if (threshold := entity_threshold(model)) is not None:
        header |= {"decoder": "entities", "threshold": check_number(threshold, "threshold", most=1)}
    elif model.decoder == "min_cost":
        arrays["decision_cost"] = decision_cost(model)
    if isinstance(model, ChainModel):
        pairs = model.pair_weights() + model.transition_mask
        arrays |= {"transition": pairs[:-2], "start": pairs[-2], "end": pairs[-1]}
        if len(model.transition_features):
            arrays["transition_weights"] = model.transition_coef
            arrays["transition_rows"] = model.transition_features
        if model.durations() is not None:
            arrays["duration"] = np.asarray(model.duration, np.float64)
            bounds = np.asarray(model.duration_bounds, np.float64)
            arrays["duration_bounds"] = np.nan_to_num(bounds, posinf=0).astype(np.int64)
    elif model.beta < math.inf:
        arrays["training_cost"] = model.cost * (model.loss_name == "softmax_margin")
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
