"""The parts of the docstrings that the estimators share."""

import inspect
from typing import TypeVar

from sksoftmargin._core.saving import public

Class = TypeVar("Class", bound=type)

_SHARED = {
    "parameters": """beta : float, default=1.0
        The inverse temperature, any number > 0 or ``numpy.inf``. With no cost, 1 gives a
        conditional random field; ``inf`` gives a structured SVM.
    C : float, default=1.0
        The inverse strength of the penalty, which spares the intercepts.
    cost : str, float, array, mapping, callable or Cost, default="hamming"
        What each mistake costs: "hamming" (1 each), a number (that many each; 0 or None for no
        cost), an array of shape (n_classes, n_classes) with true labels in rows, a mapping
        ``{true: {predicted: cost}}`` or a DataFrame (unnamed mistakes cost 1), a function
        ``(true, predicted)``, or an object from :mod:`sksoftmargin.costs`.
    loss : str, default="softmax_margin"
        "softmax_margin", "log_likelihood", "max_margin", "risk", "jensen_risk", "perceptron" or
        "mira"; see :doc:`/methods`. The risks and the losses that only maximise, except for the
        perceptron, need a cost that is not zero.
    l1_ratio : float, default=0.0
        The share of the l1 norm in the penalty, from 0 to 1. It sets weights to exactly zero.
    fit_intercept : bool, default=True
        Whether to learn weights that belong to no feature.
    decoder : {"map", "min_cost"}, default="map"
        Predict the highest score, or the least expected cost under ``predict_proba``. With two
        classes and "map", no cost moves the ideal threshold on the probability beyond 1/3 or 2/3.
    solver : {"auto", "dual", "newton", "lbfgs", "online"}, default="auto"
        "auto" chooses by the problem, and changes course if progress is poor. If anything is
        hidden, all but "online" mean L-BFGS. Once ``beta`` times the largest cost exceeds 300, they
        solve the convex steps of the concave-convex procedure instead. See :doc:`/solvers`.
    tol : float, default=1e-3
        A convex fit stops when the duality gap is at most ``tol`` times the smaller of the
        objective and what can be gained from zero weights. Others stop when they gain less.
    max_iter : int, default=None
        The most passes over the data, or outer steps of Newton's method, L-BFGS and the
        concave-convex procedure. None is 10,000; 1,000 for stochastic gradient; 20 for the
        perceptron and MIRA.
    warm_start : bool, default=False
        Go on from the last fit if it had the same classes and features.
    early_stopping : bool, default=False
        Score each pass on held-out data, and keep the best weights. Passing ``X_val`` to ``fit``
        also turns it on.
    validation_fraction : float, default=0.1
        The share of the examples to hold out if no ``X_val`` is given.
    n_iter_no_change : int, default=5
        Stop early after this many passes without a better score.
    scoring : str or callable, default=None
        The scorer for early stopping. None is the estimator's ``score``.
    n_hidden_states : int, default=1
        The number of hidden states of each label.
    n_init : int, default=1
        The number of starts if anything is hidden. The lowest objective wins.
    n_jobs : int, default=None
        The number of threads for fitting and prediction; -1 means all cores. With more than
        one, fits agree to within ``tol`` but not bit for bit.
    random_state : int, RandomState instance or None, default=None
        Seeds the order of the examples, the held-out split and the starting weights.
    verbose : int, default=0
        If positive, show a progress bar with the objective and the gap.""",
    "attributes": """classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    cost_ : ndarray of shape (n_classes, n_classes)
        The cost as a matrix, with true labels in rows; with ``sample_cost``, its weighted mean.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they all had strings for names.
    kept_features_ : ndarray of shape (n_kept_features,)
        After :meth:`prune` on a model of matrices, the columns of X that ``coef_`` has left.
    objective_ : float
        The weighted sum of the losses plus the penalty, at the fitted weights.
    dual_gap_ : float
        A proof that ``objective_`` is no more than this above its minimum. Convex fits only.
    n_iter_ : int
        The number of passes or outer steps taken.
    history_ : dict of ndarray of shape (n_iter_,)
        "objective" after each pass; "dual_gap" for convex fits; "is_exact", False where those
        are running estimates; and "validation_score" with early stopping.""",
}


def public_estimator(estimator: Class) -> Class:
    """Fill in the shared docstring parts, and give the class the module that pickles record."""
    # From 3.13 on, Python takes the indentation from docstrings.
    parts = {name: text.replace("\n    ", "\n") for name, text in _SHARED.items()}
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "") % parts
    return public()(estimator)
