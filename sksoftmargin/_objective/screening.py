"""Leaving out the features that an l1 penalty keeps at zero.

Marginals lie between 0 and 1, so the slope of the loss in any weight of feature f is at most
sum_t weight[t] |x[t, f]|. If that is within the l1 threshold, zero is optimal for all of them,
whatever the other weights are. So the smaller problem has the same minimum, and its gap is as much
a proof: the rule is safe, in the sense of El Ghaoui, Viallon and Rabbani (2012).
"""

from dataclasses import replace

import numpy as np

from sksoftmargin._objective.problem import Problem


def screened(problem: Problem) -> Problem:
    """Return the problem without such sparse features. Its ``centring`` puts their rows back."""
    scorer, penalty = problem.examples.scorer, problem.penalty
    features = scorer.features
    if not (penalty.lasso and problem.is_convex):
        return problem
    entries = np.repeat(problem.node_weight, np.diff(features.indptr))
    if len(features.values):
        entries *= np.abs(features.values)
    is_kept = np.ones(problem.shape[0], bool)
    sparse = is_kept[: features.n_sparse]
    sparse[:] = np.bincount(features.indices, entries, features.n_sparse) > penalty.lasso
    sparse[: getattr(scorer.pairs, "n_sparse_rows", 0)] = True
    if is_kept.all():
        return problem
    features = features.keep_sparse(sparse)
    return replace(
        problem,
        examples=problem.examples._replace(scorer=scorer._replace(features=features)),
        penalty=replace(penalty, intercepts=features.intercept_rows),
        centring=problem.centring._replace(is_kept=is_kept),
    )
