"""From words to features."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from sksoftmargin._compile.threads import count_threads
from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._core.strings import pack_strings, unpack_strings
from sksoftmargin._core.typing import Array
from sksoftmargin._core.words.attributes import EMBEDDING, Sources, name_components
from sksoftmargin._core.words.encoding import Encoding, is_encoder
from sksoftmargin._core.words.lexicon import Lexicon, count_words
from sksoftmargin._core.words.spelling import BUILT_IN, BUILT_IN_NAMES
from sksoftmargin._core.words.templates import (
    FeatureTemplate,
    format_template,
    parse_template,
    standard_templates,
)
from sksoftmargin._core.words.tokens import TokenTable, holds_numbers
from sksoftmargin._core.words.word_lists import WordList, normalize_entries
from sksoftmargin._input.labels import spell_out
from sksoftmargin._input.sequences import Sequences
from sksoftmargin.features._frames import has_letters_for_tokens, list_tokens
from sksoftmargin.features._index import FeatureIndex
from sksoftmargin.features._names import FeatureNames
from sksoftmargin.features._symbols import Symbols

MAX_REACH = 100  # of window, max_affix and ngram_range


@public("sksoftmargin.features")
class TokenFeatures(Versioned, TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn sequences of words into the features that a tagger needs, in any language.

    X has one list of tokens per sequence. A token is a word, or a tuple of a word and further
    columns; a sequence may also be a frame with a row for each token. Each token has
    *attributes*, and *templates* combine them into features:

    ========================== ================================================================
    ``word``, ``lower``        the word, as it is and in lower case
    ``long_shape``, ``shape``  ``XxXxxxx-dd`` and ``XxXx-d`` for "McLaren-12"
    ``lower_seen``             for a word with capitals: was ``lower`` a word in training?
    ``prefix3``, ``suffix3``   the first and last characters of ``lower``; any number works
    ``ngram3``                 each run of that many characters in ``<lower>``
    ========================== ================================================================

    ``columns``, ``word_lists`` and ``functions`` add attributes under their own names. The standard
    templates use each at every offset of the window, and in pairs with the tokens on either side.
    ``None``, NaN and ``False`` give no feature. Words are brought to Unicode's composed form (NFC)
    first. In a shape, a letter without case counts as its script, as in ``(cjk)(katakana)``.
    Read more in :doc:`/features`.

    Parameters
    ----------
    window : int, default=2
        How many tokens on each side the standard templates look at one by one. Words, of which
        there are too many for that, count as a bag from two to ``2 * window`` tokens away. With
        0, a token's features depend on it alone.
    max_affix : int, default=5
        The length of the longest prefix and suffix in the standard templates.
    ngram_range : (int, int) or None, default=(3, 4)
        The lengths of the shortest and longest character n-grams in the standard templates.
    templates : list of str, default=None
        Templates to use in place of the standard ones. ``"lower[-1]"`` is the word before;
        ``"lower[1..3]"`` is each of the next three, wherever it stands; and
        ``"lower[-1]|shape[0]"`` is a conjunction.
    extra_templates : list of str, default=None
        Templates to use as well.
    columns : list of str, default=None
        Names for the columns after the word; by default ``column1``, ``column2`` and so on.
        In frames they are found by name, and the remaining column holds the words.
        A column holds categories (a string, an integer, a bool, None or a list of strings), or
        else floats or vectors, which become dense features.
    word_lists : dict of str to collection of str, default=None
        Lists of words or phrases, matched in any case and however the text was cut into tokens.
        The attribute is the token's position in the longest entry: ``single``, ``first``,
        ``inner`` or ``last``. A cut between letters counts as a space, so "to go" is not "Togo",
        unless each character is a token.
    functions : dict of str to callable, default=None
        Functions from a word to a category, called once for each distinct word.
    embeddings : mapping, callable or Encoder, default=None
        The vector of a word, which becomes dense features. A word that a mapping lacks is tried in
        lower case, and then gets zeros, as does one for which a function returns None. An
        :class:`Encoder` gives each word a vector in its context. Those are standardised on the
        training words, and scaled to suit the sparse features. scikit-learn's ``clone`` copies a
        mapping, so for a large table pass a function that looks in it.
    min_count : int, default=1
        Drop the sparse features that occur fewer times than this in training. For
        ``lower_seen``, a word as rare as that was not seen.
    n_jobs : int, default=None
        The number of threads that apply the templates. None is one, and -1 is one for each
        processor. The features do not depend on it.

    Attributes
    ----------
    templates_ : list of str
        The templates in use.
    columns_ : list of str
        The names of the columns after the word.
    encoder_revision_ : str or None
        The commit of an :class:`Encoder` from the hub, which ``transform`` keeps to.

    Examples
    --------
    >>> from sksoftmargin.features import TokenFeatures
    >>> features = TokenFeatures(templates=["suffix2[0]", "lower[-1]|shape[0]"])
    >>> X = features.fit_transform([["In", "Tromsø"]])
    >>> X.feature_names[X[0][[1]].indices].tolist()
    ['suffix2[0]=sø', 'lower[-1]|shape[0]=in|Xx']
    """

    _reads_letters = False
    _encoding: Encoding | None = None

    def __init__(
        self,
        *,
        window: int = 2,
        max_affix: int = 5,
        ngram_range: tuple[int, int] | None = (3, 4),
        templates: Iterable[str] | None = None,
        extra_templates: Iterable[str] | None = None,
        columns: Iterable[str] | None = None,
        word_lists: Mapping[str, Iterable[str]] | None = None,
        functions: Mapping[str, Callable[[str], Any]] | None = None,
        embeddings: Any = None,
        min_count: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.window = window
        self.max_affix = max_affix
        self.ngram_range = ngram_range
        self.templates = templates
        self.extra_templates = extra_templates
        self.columns = columns
        self.word_lists = word_lists
        self.functions = functions
        self.embeddings = embeddings
        self.min_count = min_count
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn which features there are.

        Parameters
        ----------
        X : list of lists
            For each sequence its words, or its tuples ``(word, column, ...)``.
        y : list, default=None
            If it has a label for each letter of the strings in X, their letters are the tokens.

        Returns
        -------
        self
            The fitted transformer.
        """
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Sequences:
        """Learn which features there are, and return them.

        Parameters
        ----------
        X : list of lists
            For each sequence its words, or its tuples ``(word, column, ...)``.
        y : list, default=None
            If it has a label for each letter of the strings in X, their letters are the tokens.

        Returns
        -------
        Sequences of shape (n_sequences, n_features)
            The features of templates in the sparse ``matrix``, and vectors in ``dense``.
        """
        letters = has_letters_for_tokens(X, y)
        features = self._fit(spell_out(X) if letters else X, self.min_count)
        self._reads_letters = letters
        return features

    def _fit(
        self,
        X: Any,
        min_count: int,
        lexicon: Lexicon | None = None,
        embedding_size: int | None = None,
    ) -> Sequences:
        """If X is one shard of the training data, the last two tell of the others."""
        self._check_parameters()
        sequences, header = list_tokens(X, None if self.columns is None else list(self.columns))
        tokens = TokenTable(sequences)
        if not tokens.words.values:
            raise ValueError("X holds no tokens.")
        columns = self._name_columns(len(tokens.columns))
        dense = [name for name, values in zip(columns, tokens.columns) if holds_numbers(values)]
        word_lists = {
            name: WordList(normalize_entries(entries, name))
            for name, entries in (self.word_lists or {}).items()
        }
        own = [*columns, *word_lists, *(self.functions or {})]
        _check_attribute_names(own)
        templates = self._list_templates([name for name in own if name not in dense])
        used = [term.attribute for template in templates for term in template]
        if lexicon is None and "lower_seen" in used:
            lexicon = Lexicon.of_frequent(count_words(tokens.words), min_count)
        index = FeatureIndex(templates, Symbols.learn(used, tokens, lexicon or Lexicon()))
        sizes, encoding = dict.fromkeys(dense), None
        sources = self._sources(columns, word_lists, None)
        vectors = sources.vectors(tokens, sizes)
        if is_encoder(self.embeddings):
            encoding, encoded = Encoding.learn(self.embeddings, tokens.sequences())
            vectors.append(encoded)
        elif self.embeddings is not None:
            vectors += sources.vectors(tokens, {EMBEDDING: embedding_size})
        attributes = sources.attributes(tokens, index.symbols.custom)
        index, matrix = index.fit(tokens, attributes, min_count, count_threads(self.n_jobs))
        if not matrix.shape[1] and not vectors:
            raise ValueError("No feature is left: lower min_count, or give more templates.")

        self.columns_, self._header, self._word_lists = columns, header, word_lists
        self._match_pieces, self._encoding = True, encoding
        widths = (block.shape[1] for block in vectors)
        self._store(index, dict(zip([*dense, EMBEDDING], widths)), None)
        return self._join(matrix, vectors, tokens)

    def transform(self, X: Any) -> Sequences:
        """Return the features that were seen in training.

        Parameters
        ----------
        X : list of lists
            For each sequence its words, or its tuples ``(word, column, ...)``.

        Returns
        -------
        Sequences of shape (n_sequences, n_features)
            The features of templates in the sparse ``matrix``, and vectors in ``dense``.
        """
        check_is_fitted(self)
        X = spell_out(X) if self._reads_letters else X
        columns = None if self.columns is None else self.columns_
        tokens = TokenTable(list_tokens(X, columns, self._header)[0])
        tokens.require_columns(len(self.columns_))
        sources = self._sources(self.columns_, self._word_lists, self._encoding)
        attributes = sources.attributes(tokens, self._index.symbols.custom)
        matrix = self._index.transform(tokens, attributes, count_threads(self.n_jobs))
        return self._join(matrix, sources.vectors(tokens, self._sizes), tokens)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the features, as ``template=value`` or, in a vector, ``name:component``.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features,)
            The names.
        """
        check_is_fitted(self)
        return self._names.array.copy()

    @property
    def encoder_revision_(self) -> str | None:
        """The commit of an :class:`Encoder` from the hub."""
        if not hasattr(self, "templates_"):
            raise AttributeError("encoder_revision_ is set by fit.")
        return None if self._encoding is None else self._encoding.revision

    def _check_parameters(self) -> None:
        check_scalar(self.window, "window", Integral, min_val=0, max_val=MAX_REACH)
        check_scalar(self.max_affix, "max_affix", Integral, min_val=0, max_val=MAX_REACH)
        check_scalar(self.min_count, "min_count", Integral, min_val=1)
        count_threads(self.n_jobs)
        if self.ngram_range is not None:
            if np.shape(self.ngram_range) != (2,):
                raise ValueError(f"ngram_range must be a pair or None, not {self.ngram_range!r}.")
            low, high = self.ngram_range
            check_scalar(low, "ngram_range[0]", Integral, min_val=1)
            check_scalar(high, "ngram_range[1]", Integral, min_val=low, max_val=MAX_REACH)
        for name in ("templates", "extra_templates", "columns"):
            if not isinstance(getattr(self, name), list | tuple | np.ndarray | None):
                raise TypeError(f"{name} must be a list of strings, or None.")
        for name in ("word_lists", "functions"):
            if not isinstance(getattr(self, name), Mapping | None):
                raise TypeError(f"{name} must be a dict that gives each its name, or None.")
        for name, function in (self.functions or {}).items():
            if not callable(function):
                raise TypeError(f"functions[{name!r}] is not callable.")
        embeddings = self.embeddings
        if isinstance(embeddings, str | bytes | list | tuple | np.ndarray) or not (
            embeddings is None
            or callable(embeddings)
            or hasattr(embeddings, "__getitem__")
            or is_encoder(embeddings)
        ):
            raise TypeError(
                "embeddings must be a mapping or a function from words to vectors, or an "
                "Encoder(name)."
            )

    def _name_columns(self, n_columns: int) -> list[str]:
        if self.columns is None:
            return [f"column{i + 1}" for i in range(n_columns)]
        names = list(self.columns)
        if len(names) != n_columns:
            raise ValueError(
                f"columns has {len(names)} names, but the tokens of X have {n_columns} columns "
                "after the word."
            )
        return names

    def _list_templates(self, own: list[str]) -> list[FeatureTemplate]:
        texts = self.templates
        if texts is None:
            low, high = (1, 0) if self.ngram_range is None else self.ngram_range
            texts = standard_templates(self.window, self.max_affix, range(low, high + 1), own)
        extra = () if self.extra_templates is None else self.extra_templates
        templates = list(dict.fromkeys(map(parse_template, [*texts, *extra])))
        for template in templates:
            for term in template:
                if term.attribute not in own and not BUILT_IN.fullmatch(term.attribute):
                    raise ValueError(
                        f"The template {format_template(template)!r} uses {term.attribute!r}, but "
                        f"the attributes with categories are {', '.join([BUILT_IN_NAMES, *own])}."
                    )
        return templates

    def _sources(
        self, columns: list[str], word_lists: dict[str, WordList], encoding: Encoding | None
    ) -> Sources:
        return Sources(columns, word_lists, self.functions or {}, self.embeddings, encoding)

    def _join(self, matrix: Any, vectors: list[Array], tokens: TokenTable) -> Sequences:
        dtype = None if self._encoding is None else np.float32  # A column must not double them.
        dense = np.hstack(vectors, dtype=dtype) if len(vectors) > 1 else next(iter(vectors), None)
        if dense is not None and self._kept_dense is not None:
            dense = dense[:, self._kept_dense]
        return Sequences(matrix, tokens.lengths, dense=dense, feature_names=self._names)

    def _store(self, index: FeatureIndex, sizes: dict[str, int], kept_dense: Array | None) -> None:
        self.templates_ = list(map(format_template, index.templates))
        self._index, self._sizes, self._kept_dense = index, sizes, kept_dense
        dense = name_components(sizes)[slice(None) if kept_dense is None else kept_dense]
        self._names = FeatureNames(index.state() | {"dense": pack_strings(dense)})

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_index" in state:
            state["_index"] = state.pop("_names").state
            state["_word_lists"] = {
                name: pack_strings(words.entries) for name, words in self._word_lists.items()
            }
        if self._encoding is not None:
            state["_encoding"] = self._encoding._asdict()
        return state

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if version < 2 and "_index" in state:
            dense = pack_strings(name_components(state["_sizes"]))
            state.update(_index=state["_index"] | {"dense": dense}, _header=None, _kept_dense=None)
        if version < 3 and "_index" in state:
            state["_match_pieces"] = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(dict(state))
        if "_index" in state:
            self._names = FeatureNames(vars(self)["_index"])
            self._index = FeatureIndex.from_state(self._names.state)
            self._word_lists = {
                name: WordList(unpack_strings(packed), self._match_pieces)
                for name, packed in state["_word_lists"].items()
            }
        if state.get("_encoding") is not None:
            self._encoding = Encoding(**state["_encoding"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        return tags


def _check_attribute_names(names: list[str]) -> None:
    for name in names:
        if not isinstance(name, str) or not name.strip() == name != "" or set(name) & set("[]|"):
            raise ValueError(
                f"{name!r:.60} cannot name a column, word list or function: use a string without "
                "[, ] and |, and with no space at either end."
            )
        if names.count(name) > 1 or name == EMBEDDING or BUILT_IN.fullmatch(name):
            raise ValueError(f"The name {name!r} of a column, word list or function is taken.")
