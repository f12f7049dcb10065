"""Look inside a fitted model: its weights by name, the reasons for a prediction, and plots."""

from sksoftmargin.inspection._explain import Contribution, Explanation, explain_prediction
from sksoftmargin.inspection._plots import (
    plot_convergence,
    plot_search,
    plot_segments,
    plot_transitions,
)
from sksoftmargin.inspection._weights import top_features, top_transition_features, top_transitions

__all__ = [
    "Contribution",
    "Explanation",
    "explain_prediction",
    "plot_convergence",
    "plot_search",
    "plot_segments",
    "plot_transitions",
    "top_features",
    "top_transition_features",
    "top_transitions",
]
