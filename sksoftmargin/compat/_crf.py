"""The stand-in for ``sklearn_crfsuite.CRF``."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sksoftmargin._core.saving import Versioned, public
from sksoftmargin._core.typing import Array
from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
from sksoftmargin._wrapped import Facade
from sksoftmargin.compat._log import holdout_scores, training_log
from sksoftmargin.compat._reading import read_X, read_y
from sksoftmargin.compat._training import train
from sksoftmargin.compat._views import Views
from sksoftmargin.compat.metrics import flat_accuracy_score
from sksoftmargin.compat.utils import flatten
from sksoftmargin.export._crfsuite import load_weights, save_weights, tagger_of


def _none_until_fitted(view: Callable[[Views], Any]) -> Any:
    return property(lambda crf: view(crf._views) if crf.__sklearn_is_fitted__() else None)


@public("sksoftmargin.compat")
class CRF(Facade, Versioned, BaseEstimator):
    """A conditional random field with the interface of ``sklearn_crfsuite.CRF``.

    It fits a :class:`~sksoftmargin.ChainSoftmaxMarginTagger`, which minimises CRFsuite's objective
    with ``all_possible_states`` and ``all_possible_transitions`` on. Fitted attributes are None
    before ``fit``. Options that steer CRFsuite's own solvers are accepted and have no effect.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap", "pa", "arow"}, default=None
        None, "lbfgs" and "l2sgd" have the same optimum, for which the solver is chosen by the
        problem. "ap" is the averaged perceptron. "pa" and "arow" are averaged MIRA, whose margin
        is the cost where CRFsuite takes its square root.
    min_freq : float, default=None
        Keep the features that occur at least this often with some label. CRFsuite sums their
        values instead, and drops single (feature, label) weights.
    all_possible_states, all_possible_transitions : bool, default=None
        No effect: every pair has a weight, unless ``c1`` sets it to zero.
    c1, c2 : float, default=None
        The penalty is ``c1 * |w|_1 + c2 * |w|^2``; None is 0 for ``c1`` and 1 for ``c2``. If both
        are 0 there may be no optimum, so ``c2`` becomes 0.001. Only for "lbfgs" and "l2sgd".
    max_iterations : int, default=None
        The most passes over the data. None is 100 for "ap", "pa" and "arow". The others stop when
        they have proved that they are near the optimum. With ``c1`` on a large corpus they stop
        after a fraction of this number, which gains more than so many of CRFsuite's iterations.
    num_memories, epsilon, period, delta, linesearch, max_linesearch : object, default=None
        No effect.
    calibration_eta, calibration_rate, calibration_samples : object, default=None
        No effect.
    calibration_candidates, calibration_max_trials : object, default=None
        No effect.
    pa_type : {0, 1, 2}, default=None
        0 lifts the limit ``c``; the others keep it.
    c : float, default=None
        The longest step of "pa" and "arow". None is 1.
    error_sensitive, averaging, variance, gamma : object, default=None
        No effect.
    verbose : bool, default=False
        Show a progress bar, and the scores on ``X_dev``.
    model_filename : str or path-like, default=None
        A model in CRFsuite's format. ``fit`` writes it, and an unfitted estimator reads it.
    keep_tempfiles : bool, default=False
        Keep the temporary file that ``modelfile`` makes, when the model is gone.
    trainer_cls : object, default=None
        No effect.
    beta : float, default=1.0
        The inverse temperature, up to ``numpy.inf`` for a structured SVM.
    cost : str, float, array, mapping, callable or Cost, default=None
        What each mistake costs in training, as for the tagger. Where a cost is needed, at
        ``beta=inf`` and for "pa" and "arow", None is "hamming".

    Attributes
    ----------
    classes_ : list
        The labels, in the order first seen.
    state_features_ : dict
        ``{(feature, label): weight}``, without zeros. A finite ``beta`` is multiplied in.
    transition_features_ : dict
        ``{(label, next label): weight}``, likewise.
    attributes_ : list of str
        The features that have a weight. The model keeps the name of no other.
    num_attributes_ : int
        Their number.
    size_ : int
        The size in bytes of the model in CRFsuite's format.
    training_log_ : object
        Has ``iterations``, a dict with "num" and "loss" for each pass, and ``last_iteration``,
        which also describes the weights.
    tagger_ : pycrfsuite.Tagger
        The model in python-crfsuite, which nothing else here needs. Its ``probability`` and
        ``marginal`` are of the last sequence that was predicted.
    estimator_ : ChainSoftmaxMarginTagger
        The fitted tagger.

    Examples
    --------
    >>> from sksoftmargin.compat import CRF
    >>> X = [[{"word": "they"}, {"word": "fish"}], [{"word": "the"}, {"word": "fish"}]]
    >>> crf = CRF(c1=0.1, c2=0.1).fit(X, [["PRON", "VERB"], ["DET", "NOUN"]])
    >>> crf.predict_single([{"word": "the"}, {"word": "boat"}])
    ['DET', 'NOUN']
    >>> crf.transition_features_["DET", "NOUN"] > 0
    True
    """

    def __init__(
        self,
        algorithm: str | None = None,
        min_freq: float | None = None,
        all_possible_states: bool | None = None,
        all_possible_transitions: bool | None = None,
        c1: float | None = None,
        c2: float | None = None,
        max_iterations: int | None = None,
        num_memories: int | None = None,
        epsilon: float | None = None,
        period: int | None = None,
        delta: float | None = None,
        linesearch: str | None = None,
        max_linesearch: int | None = None,
        calibration_eta: float | None = None,
        calibration_rate: float | None = None,
        calibration_samples: int | None = None,
        calibration_candidates: int | None = None,
        calibration_max_trials: int | None = None,
        pa_type: int | None = None,
        c: float | None = None,
        error_sensitive: bool | None = None,
        averaging: bool | None = None,
        variance: float | None = None,
        gamma: float | None = None,
        verbose: bool = False,
        model_filename: Any = None,
        keep_tempfiles: bool = False,
        trainer_cls: Any = None,
        *,
        beta: float = 1.0,
        cost: Any = None,
    ) -> None:
        self.__dict__.update((name, value) for name, value in locals().items() if name != "self")

    def fit(self, X: Any, y: Any, X_dev: Any = None, y_dev: Any = None) -> Self:
        """Fit the model. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : list of lists of dicts
            The features of each token, in python-crfsuite's forms.
        y : list of lists of str
            Their labels.
        X_dev : list of lists of dicts, default=None
            Held-out sequences. As in CRFsuite they do not change the model. Its scores on them are
            in ``training_log_.last_iteration``.
        y_dev : list of lists of str, default=None
            Their labels.

        Returns
        -------
        self
            The fitted estimator.
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("X_dev and y_dev must be given together.")
        y = read_y(y)
        tagger = train(self, read_X(X), y)
        holdout = {}
        if X_dev is not None:
            predicted = tagger.predict(read_X(X_dev))
            holdout = holdout_scores(read_y(y_dev, "y_dev"), predicted, tagger.classes_.tolist())
            if self.verbose:
                print(*(f"{k}={v:.3f}" for k, v in holdout.items() if isinstance(v, float)))
        place = {str(label): i for i, label in enumerate(dict.fromkeys(map(str, flatten(y))))}
        labels = sorted(tagger.classes_.tolist(), key=lambda label: place.get(str(label), np.inf))
        views = Views(tagger, labels)
        if self.model_filename is not None:
            save_weights(views.weights, self.model_filename)
        self._views, self._holdout = views, holdout
        return self

    @cached_property
    def _views(self) -> Views:
        if self.model_filename is None:
            raise NotFittedError("This CRF is not fitted yet; call fit first.")
        weights = load_weights(self.model_filename)
        return Views(tagger_of(weights), weights.labels)

    def predict(self, X: Any) -> Array:
        """Predict the best labelling of each sequence.

        Parameters
        ----------
        X : list of lists of dicts
            The sequences.

        Returns
        -------
        ndarray of shape (n_sequences,) or (n_sequences, length)
            A list of labels for each, or a row if all have one length.
        """
        return self._for_each(X, "predict_single", Views.predict)

    def _for_each(self, X: Any, single: str, at_once: Callable[[Views, Any], Any]) -> Array:
        """Predict all sequences at once, unless the method for one has been overridden."""
        method = getattr(self, single)
        is_own = getattr(method, "__func__", None) is getattr(CRF, single)
        return np.array(at_once(self._views, X) if is_own else list(map(method, X)), dtype=object)

    def predict_single(self, xseq: Any) -> Any:
        """Predict the best labelling of one sequence.

        Parameters
        ----------
        xseq : list of dicts
            The features of each token.

        Returns
        -------
        list of str
            The labels.
        """
        return self._views.predict([xseq])[0]

    def predict_marginals(self, X: Any) -> Array:
        """Compute the probability of each label at each token.

        As in CRFsuite, a model that was trained without probabilities uses ``exp(score)``.

        Parameters
        ----------
        X : list of lists of dicts
            The sequences.

        Returns
        -------
        ndarray of shape (n_sequences,) or (n_sequences, length)
            For each a list of dicts ``{label: probability}``, or a row if all have one length.
        """
        return self._for_each(X, "predict_marginals_single", Views.marginals)

    def predict_marginals_single(self, xseq: Any) -> Any:
        """Compute the probability of each label at each token of one sequence.

        Parameters
        ----------
        xseq : list of dicts
            The features of each token.

        Returns
        -------
        list of dicts
            ``{label: probability}`` for each token.
        """
        return self._views.marginals([xseq])[0]

    def score(self, X: Any, y: Any) -> float:
        """Compute the share of the labels that are predicted right.

        Parameters
        ----------
        X : list of lists of dicts
            The sequences.
        y : list of lists of str
            Their true labels.

        Returns
        -------
        float
            The token accuracy.
        """
        return flat_accuracy_score(y, self.predict(X))

    estimator_ = _none_until_fitted(lambda views: views.tagger)
    tagger_ = _none_until_fitted(lambda views: views.peer)
    classes_ = _none_until_fitted(lambda views: list(views.labels))
    size_ = _none_until_fitted(lambda views: len(views.content))
    attributes_ = _none_until_fitted(lambda views: list(views.weights.attributes))
    num_attributes_ = _none_until_fitted(lambda views: len(views.weights.attributes))
    state_features_ = _none_until_fitted(lambda views: views.state_features)
    transition_features_ = _none_until_fitted(lambda views: views.transition_features)

    @property
    def training_log_(self) -> SimpleNamespace | None:
        return training_log(self._views, self._holdout) if hasattr(self, "_holdout") else None

    @property
    def modelfile(self) -> SimpleNamespace:
        """The model in CRFsuite's format: ``name`` is the path, of a temporary file by default."""
        name = self.model_filename
        if name is None and self.__sklearn_is_fitted__():
            name = self._views.temporary_file(self.keep_tempfiles)
        return SimpleNamespace(name=name)

    def __sklearn_is_fitted__(self) -> bool:
        path = self.model_filename
        return "_views" in vars(self) or (path is not None and Path(path).expanduser().is_file())

    def __sklearn_tags__(self) -> Any:
        return ChainSoftmaxMarginTagger().__sklearn_tags__()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if views := state.pop("_views", None):
            state["_tagger"], state["_labels"] = views.tagger, views.labels
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_tagger" in state:
            state["_views"] = Views(state.pop("_tagger"), state.pop("_labels"))
        super().__setstate__(state)
