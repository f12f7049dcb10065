"""The tagger of sequences."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from sksoftmargin._chain.nbest import MAX_NBEST, best_labellings
from sksoftmargin._chain.queries import max_marginals, pairwise_marginals
from sksoftmargin._core.decoders import find_entities
from sksoftmargin._core.offsets import object_array, split_rows
from sksoftmargin._core.parameters import check_count
from sksoftmargin._core.stream import Stream
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.chains import BaseChainTagger
from sksoftmargin._estimators.decoding import has_probabilities, recheck_decoder
from sksoftmargin._estimators.docs import public_estimator
from sksoftmargin._estimators.streaming import open_stream


@public_estimator
class ChainSoftmaxMarginTagger(BaseChainTagger):
    """A linear-chain tagger that runs from a conditional random field to a structured SVM.

    X has one element per sequence: an array or sparse matrix of shape (n_tokens, n_features), or
    a list of tokens, each a feature dict or a list of feature names. A 3-D array and
    :class:`Sequences` work too. y has one list of labels per sequence, in which None is an
    unknown label and a set means one of its members.

    Parameters
    ----------
    %(parameters)s
    constraints : str, tuples, mapping or array, default=None
        The transitions that are allowed, in training and in prediction: those of a tag scheme
        ("bio", "iob1", "bioes", "bilou" or "bmes"), ``(label, next label)`` tuples, a mapping from
        each label to those that may follow it, or an array of bool of shape (n_classes, n_classes).
    threshold : float, default=0.5
        For ``decoder="entities"``, which this tagger has besides: it predicts the non-overlapping
        entities with the largest sum of ``probability - threshold``. A lower threshold raises
        recall, and needs no new fit. Where no allowed labelling marks just those entities, as
        when ``allowed`` forces a token into one, ``predict`` gives the closest that is allowed.
    transition_features : list of int or str, default=None
        Features that also weigh the transition into their token, with a table of weights each. A
        number is a column of X. A string chooses every feature of a dict key, such as "word" or
        the nested "previous:word", or of a template of ``TokenFeatures``, such as "shape[-1]", or
        one feature by its name. Tokens of a sequence that agree in them share their work.
    durations : mapping or "auto", default=None
        How long a run of one label lasts: ``{label: (least, most)}`` in tokens, with None for no
        bound. Runs of those labels keep within the bounds, though one that is cut by an end of the
        sequence may be shorter, and each length has a learnt score. "auto" does that for all
        labels, with generous bounds from the training runs. It gives no bounds to a label with
        fewer than ten whole runs in fully labelled sequences, and drops those that a partly
        labelled sequence or a later batch breaks. It gives no upper bound if the lengths have a
        long tail, mostly reach an end, or would need one above 128. See :doc:`/durations`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_states, n_features)
        The weights of the features. There are ``n_hidden_states`` states for each label, together.
    transition_ : ndarray of shape (n_states, n_states)
        The weight of going from the row's state to the column's.
    transition_features_ : ndarray of shape (n_chosen,)
        The columns of X that ``transition_features`` chose, in increasing order; perhaps none.
    transition_coef_ : ndarray of shape (n_chosen, n_states, n_states)
        What each of them, times its value at a token, adds to ``transition_`` on the way into it.
    duration_ : ndarray of shape (n_classes, n_lengths)
        With ``durations``: column ``d - 1`` has the score of a run of d tokens, and the last
        column that of all longer runs too.
    duration_bounds_ : ndarray of shape (n_classes, 2)
        With ``durations``: the least and the most tokens of a run, which may be inf.
    intercept_, start_, end_ : ndarray of shape (n_states,)
        The weight of a state anywhere, first and last. Zero with ``fit_intercept=False``.
    vocabulary_ : Vocabulary
        The columns of named features, if X had feature dicts.
    %(attributes)s

    Examples
    --------
    >>> from sksoftmargin import ChainSoftmaxMarginTagger
    >>> X = [[{"word": "they"}, {"word": "fish"}], [{"word": "the"}, {"word": "fish"}]]
    >>> y = [["PRON", "VERB"], ["DET", "NOUN"]]
    >>> tagger = ChainSoftmaxMarginTagger(beta=10).fit(X, y)
    >>> tagger.predict([[{"word": "the"}, {"word": "boat"}]])[0]
    ['DET', 'NOUN']
    """

    def __init__(
        self,
        *,
        beta: float = 1.0,
        C: float = 1.0,
        cost: Any = "hamming",
        loss: str = "softmax_margin",
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        decoder: str = "map",
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        warm_start: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        scoring: Any = None,
        n_hidden_states: int = 1,
        n_init: int = 1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        constraints: Any = None,
        threshold: float = 0.5,
        transition_features: Any = None,
        durations: Any = None,
    ) -> None:
        self._store_parameters(locals())

    def _migrate(self, state: dict[str, Any], version: int) -> None:
        if "transition_" not in state:
            return
        if version < 2:
            state["transition_features_"] = np.empty(0, np.int64)
            state["transition_coef_"] = np.empty((0, *np.shape(state["transition_"])))
        if version < 3:
            state["_transition_mask"] = state.pop("_barrier")
            for name in "_allowed", "_coef_columns":
                state.pop(name, None)

    def decision_function(self, X: Any, allowed: Any = None) -> Array:
        """Compute max-marginals: the score of the best labelling that gives a token a label.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_sequences,)
            An array of shape (n_tokens, n_classes) for each sequence.
        """
        model, scored = self._limited(X, allowed)
        return split_rows(model.by_label(max_marginals(scored)).max(axis=-1), scored.offsets)

    def stream(self, lag: int = 0, *, return_proba: bool = False) -> Stream:
        """Start to label one sequence whose tokens are still arriving.

        A token gets the label that ``predict`` would give it ``lag`` tokens later, if the sequence
        had no end. The labels keep to the constraints. Read more in :doc:`/tables`.

        Parameters
        ----------
        lag : int, default=0
            How many later tokens a token waits for before it gets its label.
        return_proba : bool, default=False
            Whether the stream gives probabilities beside the labels.

        Returns
        -------
        Stream
            An object with ``push(rows)`` and ``flush()``.
        """
        return open_stream(self, (), lag, return_proba)

    def predict_nbest(self, X: Any, n: int, allowed: Any = None) -> Array:
        """Find the n labellings with the highest scores, exactly.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        n : int
            How many to find, at most 10,000. A sequence that has fewer gives all it has.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_sequences,)
            For each sequence a list of ``(labels, score)``, best first. With hidden states, a
            labelling has the score of its best states.
        """
        n, (model, scored) = check_count(n, "n", MAX_NBEST), self._limited(X, allowed)
        return object_array(
            list(zip(model.classes[labels].tolist(), scores.tolist()))
            for labels, scores in best_labellings(scored, n, model.n_hidden)
        )

    @available_if(has_probabilities)
    def predict_pairwise_proba(self, X: Any, allowed: Any = None) -> Array:
        """Compute the joint probabilities of the labels of neighbouring tokens.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.

        Returns
        -------
        ndarray of shape (n_sequences,)
            An array of shape (n_tokens - 1, n_classes, n_classes) for each sequence. Entry
            ``[t, i, j]`` is the probability of label i at token t and label j at the next.
        """
        model, scored = self._limited(X, allowed)
        by_label = (len(model.classes), model.n_hidden) * 2
        return object_array(
            edges.reshape(len(edges), *by_label).sum(axis=(2, 4))
            for edges in pairwise_marginals(scored, model.beta)
        )

    @available_if(has_probabilities)
    def predict_spans(
        self,
        X: Any,
        allowed: Any = None,
        *,
        min_probability: float | None = None,
        scheme: str | None = None,
    ) -> Array:
        """Predict entities, each with the exact probability that it is one.

        That is the total probability of the labellings, well-formed or not, in which the CoNLL
        evaluation finds an entity of this type with these bounds.

        Parameters
        ----------
        X : sequences
            Sequences, in a form that the class describes.
        allowed : list of lists, default=None
            For each token, the label it must have, a set of labels, or None for any.
        min_probability : float, default=None
            If given, return every entity at least this probable, overlapping ones too, in place of
            those that the ``decoder`` chooses. At most ``1 / min_probability`` hold any one token,
            so the time is linear in the tokens; with 0, which gives all that are possible, it is
            quadratic.
        scheme : str, default=None
            With "runs", labels are plain and each run of one, other than "O", is a span. None, or
            the name of any tag scheme, reads tags.

        Returns
        -------
        ndarray of shape (n_sequences,)
            For each sequence a list of named tuples ``(type, start, stop, probability)``, from
            left to right. ``stop`` is the first token after the entity.
        """
        model, scored = self._limited(X, allowed)
        recheck_decoder(self, model)
        return object_array(find_entities(model, scored, min_probability, scheme))
