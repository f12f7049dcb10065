"""From a portable file to a predictor, checking that its parts agree."""

import math
import re
import struct
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sksoftmargin._core.items import MAX_FEATURE_VALUE
from sksoftmargin._core.model import ChainModel, Model
from sksoftmargin._core.stream import Stage
from sksoftmargin._core.tables import Schema, TableReader
from sksoftmargin._core.typing import Ints
from sksoftmargin._core.windows import STATISTICS, windows
from sksoftmargin._core.words.attributes import EMBEDDING, Sources
from sksoftmargin._core.words.encoding import Encoding, is_encoder
from sksoftmargin._core.words.lexicon import Lexicon
from sksoftmargin._core.words.spelling import BUILT_IN
from sksoftmargin._core.words.templates import parse_template
from sksoftmargin._core.words.word_lists import WordList
from sksoftmargin.runtime._dicts import DictReader
from sksoftmargin.runtime._file import MAX_BYTES, RefusedError, require, unpack
from sksoftmargin.runtime._inputs import InputReader, MatrixReader, StepReader
from sksoftmargin.runtime._predictors import Classifier, TableTagger, Tagger, TextTagger
from sksoftmargin.runtime._scorer import ChainScorer
from sksoftmargin.runtime._words import WordReader

_MAX_VECTOR = 2**20
# All that a header with a missing or mistyped entry, or a broken stream, can raise.
_SIGNS_OF_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
    *(struct.error, zlib.error, re.error),
)


def load(
    path: str | PathLike[str],
    *,
    functions: Mapping[str, Callable[[str], Any]] | None = None,
    embeddings: Any = None,
    tokenizer: Callable[[str], Any] | None = None,
    max_bytes: float = MAX_BYTES,
) -> Any:
    """Read a file from :func:`sksoftmargin.export.save`. No code in it is run.

    A damaged, cut or newer file gives a ValueError. A tokenizer's regular expression is run as it
    is, and can be slow. Read more in :doc:`/saving`.

    Parameters
    ----------
    path : str or path-like
        The file.
    functions : dict of str to callable, default=None
        The ``functions`` of the model's ``TokenFeatures``, which no file can hold.
    embeddings : mapping, callable or Encoder, default=None
        Its ``embeddings``, unless they were a mapping, which the file holds. An
        :class:`~sksoftmargin.features.Encoder` keeps to the revision that the file names, and
        needs the whole package with its extra ``encoder``.
    tokenizer : callable, default=None
        The ``tokenizer`` of a ``TextTagger``, if it was a function.
    max_bytes : int, default=2**30
        Refuse a file that would take more memory than this.

    Returns
    -------
    Classifier, Tagger, TextTagger or TableTagger
        A predictor with the model's ``predict``, ``predict_proba``, ``predict_spans``, ``stream``
        and ``classes_``. Threads may share it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sksoftmargin import ChainSoftmaxMarginTagger, export, runtime
    >>> X, y = [[{"word": "the"}, {"word": "fish"}]], [["DET", "NOUN"]]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export.save(ChainSoftmaxMarginTagger().fit(X, y), pathlib.Path(folder, "model"))
    ...     tagger = runtime.load(pathlib.Path(folder, "model"))
    >>> tagger.predict([[{"word": "the"}, {"word": "boat"}]])
    [['DET', 'NOUN']]
    """
    functions = dict(functions or {})
    with Path(path).expanduser().open("rb") as file, np.errstate(over="raise"):
        try:
            header, arrays = unpack(file, max_bytes)
            return _predictor(header, _Arrays(arrays), functions, embeddings, tokenizer)
        except RefusedError as error:
            raise ValueError(f"Cannot load {path}: {error}.") from None
        except _SIGNS_OF_DAMAGE as error:
            problem = error if type(error) is ValueError else repr(error)
            raise ValueError(f"Cannot load {path}, which is damaged: {problem!s:.200}.") from None


class _Arrays(dict[str, Any]):
    """Hands out the arrays of a file, each checked for its type and shape."""

    def strings(self, name: str) -> list[str]:
        require(isinstance(self[name], list), f"{name} must hold strings")
        return list(self[name])

    def indices(self, name: str, bound: int) -> Ints:
        indices: Ints = self[name]
        require(indices.dtype.kind == "i" and indices.ndim == 1, f"{name} must hold integers")
        is_rising = (indices[1:] > indices[:-1]).all()
        require(is_rising and indices.max(initial=-1) < bound, f"{name} is out of range or order")
        return indices

    def floats(self, name: str, *shape: int, may_forbid: bool = False) -> Any:
        array = self[name]
        require(array.dtype.kind == "f" and array.shape == shape, f"{name} has the wrong shape")
        finite = array[array != -np.inf] if may_forbid else array
        extremes = [float(finite.min(initial=0)), float(finite.max(initial=0))]
        require(np.abs(extremes).max() <= MAX_FEATURE_VALUE, f"{name} is not finite")
        return array


def _strings(values: Any) -> list[str]:
    require(type(values) is list and all(type(each) is str for each in values), "a name is wrong")
    return list(values)


def _predictor(
    header: dict[str, Any], arrays: _Arrays, functions: Any, embeddings: Any, tokenizer: Any
) -> Classifier | Tagger | TextTagger | TableTagger:
    labels, n_hidden, decoder = header["classes"], header["n_hidden_states"], header["decoder"]
    require(type(labels) is list and len(set(labels)) == len(labels) > 0, "a label is wrong")
    classes = np.array(labels, object)
    if str not in map(type, labels) and np.array(labels).tolist() == labels:
        classes = np.array(labels)
    require(type(n_hidden) is int and n_hidden > 0, "n_hidden_states is wrong")
    beta = math.inf if header["beta"] is None else float(header["beta"])
    require(header["beta"] is None or 0 < beta < MAX_FEATURE_VALUE, "beta is out of range")
    require(
        decoder == "map" or (decoder in ("min_cost", "entities") and beta < math.inf),
        "the decoder is unknown",
    )
    threshold = float(header["threshold"]) if decoder == "entities" else 0.5
    require(0 <= threshold <= 1, "the threshold is out of range")

    reader, n_rows = _reader(header["input"], arrays, functions, embeddings)
    n_states, square = len(classes) * n_hidden, (len(classes),) * 2
    is_classifier = header["model"] == "classifier"
    cost, is_biased = np.zeros(square), False
    if is_classifier and beta < math.inf:
        cost = arrays.floats("training_cost", *square)
        is_biased = cost.any()
    model = Model(
        classes=classes,
        cost=arrays.floats("decision_cost", *square) if decoder == "min_cost" else cost,
        coef=arrays.floats("weights", n_rows, n_states).T,
        intercept=arrays.floats("intercept", n_states).astype(np.float64),
        n_hidden=n_hidden,
        beta=beta,
        loss_name="softmax_margin" if is_biased else "log_likelihood",
        decoder=decoder,
    )
    if "steps" in header:
        reader = _with_steps(header["steps"], arrays, reader)
    if is_classifier:
        if not isinstance(reader, MatrixReader | StepReader):
            raise ValueError("a classifier must take matrices")
        return Classifier(model, reader)

    require(header["model"] == "chain", "the kind of model is unknown")
    chain = ChainScorer(_chain(model, arrays, threshold), reader)
    if "table" in header:
        return _table_tagger(header["table"], arrays, chain)
    if "tokenizer" not in header:
        return Tagger(chain)
    require(isinstance(reader, WordReader), "a tokenizer must lead to words")
    return TextTagger(chain, _tokenizer(header["tokenizer"], tokenizer))


def _chain(model: Model, arrays: _Arrays, threshold: float) -> ChainModel:
    K, n_features = model.coef.shape
    rows, coef = np.zeros(0, np.int64), np.zeros((0, K, K))
    if "transition_rows" in arrays:
        rows = arrays.indices("transition_rows", n_features)
        coef = arrays.floats("transition_weights", len(rows), K, K)
    duration = bounds = None
    if "duration" in arrays:
        require(model.n_hidden == 1 and not len(rows), "durations need a plain chain")
        duration = arrays.floats("duration", K, arrays["duration"].shape[-1])
        require(arrays["duration_bounds"].shape == (K, 2), "duration_bounds has the wrong shape")
        bounds = np.where(arrays["duration_bounds"] == 0, np.inf, arrays["duration_bounds"])
    return ChainModel(
        **vars(model),
        transition=arrays.floats("transition", K, K, may_forbid=True),
        start=arrays.floats("start", K, may_forbid=True),
        end=arrays.floats("end", K, may_forbid=True),
        transition_mask=np.zeros((K + 2, K)),  # The file has it in the weights.
        transition_features=rows,
        transition_coef=coef,
        duration=duration,
        duration_bounds=bounds,
        threshold=threshold,
    )


def _reader(
    spec: dict[str, Any], arrays: _Arrays, functions: Any, embeddings: Any
) -> tuple[InputReader, int]:
    """Return the reader of X, and its number of features."""
    if spec["kind"] == "matrix":
        require(type(spec["n_features"]) is int, "n_features is wrong")
        columns = arrays.indices("columns", spec["n_features"])
        column_names = arrays.strings("column_names") if "column_names" in arrays else None
        return MatrixReader(spec["n_features"], columns, column_names), len(columns)

    names, sizes = arrays.strings("names"), dict(spec["vectors"])
    require(all(type(n) is int and 0 < n <= _MAX_VECTOR for n in sizes.values()), "a size is wrong")
    columns = arrays.indices("columns", sum(sizes.values()))
    if spec["kind"] == "dicts":
        return DictReader(names, sizes, columns), len(names) + len(columns)

    require(spec["kind"] == "words", "the kind of input is unknown")
    if missing := [
        name for name in _strings(spec["functions"]) if not callable(functions.get(name))
    ]:
        wanted = ", ".join(f"{name!r}: ..." for name in missing)
        raise RefusedError(f"it needs the model's functions again. Pass functions={{{wanted}}}")
    encoding = None
    if "encoder" in spec:
        model, revision = spec["encoder"]["model"], spec["encoder"]["revision"]
        require(type(model) is str and isinstance(revision, str | None), "the encoder is wrong")
        encoding = Encoding(model, revision, *arrays.floats("encoder", 3, sizes[EMBEDDING]))
        require(encoding.variance.min() >= 0, "a variance is negative")
        if not is_encoder(embeddings):
            raise RefusedError(f"it needs the model's encoder. Pass embeddings={encoding!s:.200}")
    elif EMBEDDING in sizes and embeddings is None:
        if "embedding_words" not in arrays:
            raise RefusedError("it needs the model's embeddings again. Pass embeddings=...")
        words = arrays.strings("embedding_words")
        embeddings = dict(zip(words, arrays.floats("embeddings", len(words), sizes[EMBEDDING])))
    match_pieces = spec.get("match_pieces", False)  # Format 1 does not say.
    word_lists = {
        name: WordList(arrays.strings(f"word_list:{name}"), match_pieces)
        for name in spec["word_lists"]
    }
    sources = Sources(_strings(spec["columns"]), word_lists, functions, embeddings, encoding)
    templates = list(map(parse_template, spec["templates"]))
    own = {*sources.columns, *word_lists, *spec["functions"]}
    for name in {term.attribute for template in templates for term in template}:
        require(name in own or BUILT_IN.fullmatch(name), "a template is wrong")
    require(sizes.keys() <= {*sources.columns, EMBEDDING}, "a vector is unknown")
    header = None if spec["header"] is None else _strings(spec["header"])
    if "lexicon" in arrays:  # Format 1 has the words themselves.
        lexicon = Lexicon.of(arrays.strings("lexicon"))
    else:
        lexicon = Lexicon(arrays.indices("fingerprints", 2**32).tolist())
    rows, letters = dict(zip(names, count())), bool(spec.get("letters"))
    reader = WordReader(rows, sizes, columns, templates, sources, lexicon, header, letters)
    return reader, len(names) + len(columns)


def _scaling(arrays: _Arrays, name: str, n_columns: int) -> Any:
    scaling = arrays.floats(name, 2, n_columns)
    require((scaling[1] > 0).all(), f"{name} has a scale that is not positive")
    return scaling


def _standardize(scaling: Any, rows: Any) -> Any:
    return (rows - scaling[0]) / scaling[1]


def _with_steps(spec: dict[str, Any], arrays: _Arrays, last: InputReader) -> StepReader:
    width, steps = spec["n_features"], list[Stage]()
    require(type(width) is int and 0 < width <= _MAX_VECTOR, "n_features is wrong")
    names = arrays.strings("step_names") if "step_names" in arrays else None
    first = MatrixReader(width, np.arange(width), names)
    for index, step in enumerate(spec["list"]):
        if step["kind"] == "scale":
            steps.append(partial(_standardize, _scaling(arrays, f"scaling:{index}", width)))
            continue
        require(step["kind"] == "windows", "a step is unknown")
        require(all(type(size) is int and size > 0 for size in step["sizes"]), "a size is wrong")
        steps.append(windows(step["sizes"], bool(step["center"])))
        width *= 1 + len(STATISTICS) * len(step["sizes"])
    if not isinstance(last, MatrixReader) or last.n_features != width:
        raise ValueError("the steps do not make the features of the model")
    return StepReader(first, steps, last)


def _table_tagger(spec: dict[str, Any], arrays: _Arrays, chain: ChainScorer) -> TableTagger:
    columns, kinds, reader = list(spec["columns"]), _strings(spec["kinds"]), chain.reader
    require(len(set(columns)) == len(columns) == len(kinds), "the columns are wrong")
    require(set(spec["group"]) < set(columns), "the group is wrong")
    schema = Schema(columns, list(spec["group"]), kinds, "frame" if spec["by_name"] else "")
    plain, gaps = TableReader(schema), list(spec["gaps"])
    require(all(type(n) is int and 0 <= n < len(plain.numeric) for n in gaps), "a gap is wrong")
    categorical = [(name, bool(is_numeric)) for name, is_numeric in spec["categorical"]]
    require(all(name in schema.features for name, _ in categorical), "a category is wrong")
    schema = schema._replace(categorical=categorical, gaps=gaps)
    if "scaling" in arrays:
        schema = schema._replace(scaling=_scaling(arrays, "scaling", len(plain.numeric)))
    if spec["one_hot"]:
        levels = [arrays.strings(f"levels:{index}") for index in range(len(plain.others))]
        schema = schema._replace(levels=levels)
    if not isinstance(reader, WordReader):
        return TableTagger(chain, schema, None)
    words = reader.header or list(schema.features)
    require(set(words) <= schema.features.keys(), "the columns of the words are wrong")
    return TableTagger(chain, schema, words)


def _tokenizer(spec: dict[str, Any], given: Any) -> Any:
    if given is not None or spec["kind"] == "default":
        return given
    if spec["kind"] == "function":
        raise RefusedError("it needs the model's tokenizer again. Pass tokenizer=...")
    require(type(spec["pattern"]) is str and not spec["flags"] & re.DEBUG, "a pattern is wrong")
    return re.compile(spec["pattern"], spec["flags"])
