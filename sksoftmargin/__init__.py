"""Structured prediction with the softmax-margin loss, from CRF to structured SVM."""

from typing import TYPE_CHECKING

from sksoftmargin._core.lazy import lazy_exports

__version__ = "0.2.0"

__all__ = [
    "CalibratedTagger",
    "ChainSoftmaxMarginTagger",
    "Entity",
    "FactorGraph",
    "GraphSoftmaxMarginTagger",
    "MultiInstanceSoftmaxMarginClassifier",
    "MultiLabelSoftmaxMarginClassifier",
    "Sequences",
    "SoftmaxMarginClassifier",
    "SoftmaxMarginSearchCV",
    "StructuredSoftmaxMarginEstimator",
    "TableTagger",
    "Template",
    "TextTagger",
    "Vocabulary",
    "compat",
    "costs",
    "cross_val_marginals",
    "datasets",
    "distributed",
    "export",
    "features",
    "grid_graph",
    "inspection",
    "metrics",
    "prune_pipeline",
    "runtime",
    "structures",
]

if TYPE_CHECKING:
    from sksoftmargin import (
        compat,
        costs,
        datasets,
        distributed,
        export,
        features,
        inspection,
        metrics,
        runtime,
        structures,
    )
    from sksoftmargin._core.schemes import Entity
    from sksoftmargin._estimators.chain_tagger import ChainSoftmaxMarginTagger
    from sksoftmargin._estimators.classifier import SoftmaxMarginClassifier
    from sksoftmargin._estimators.graph_tagger import GraphSoftmaxMarginTagger
    from sksoftmargin._estimators.multi_instance import MultiInstanceSoftmaxMarginClassifier
    from sksoftmargin._estimators.multi_label import MultiLabelSoftmaxMarginClassifier
    from sksoftmargin._estimators.structured import StructuredSoftmaxMarginEstimator
    from sksoftmargin._graph.graphs import FactorGraph, Template
    from sksoftmargin._graph.grids import grid_graph
    from sksoftmargin._input.dicts import Vocabulary
    from sksoftmargin._input.sequences import Sequences
    from sksoftmargin._meta.calibrated import CalibratedTagger
    from sksoftmargin._meta.folds import cross_val_marginals
    from sksoftmargin._meta.pruning import prune_pipeline
    from sksoftmargin._meta.search import SoftmaxMarginSearchCV
    from sksoftmargin._meta.table_tagger import TableTagger
    from sksoftmargin._meta.text_tagger import TextTagger
else:  # Nothing is imported before its first use, so that the runtime needs numpy alone.
    __getattr__, __dir__ = lazy_exports(
        __name__,
        __all__,
        {
            "CalibratedTagger": "_meta.calibrated",
            "ChainSoftmaxMarginTagger": "_estimators.chain_tagger",
            "Entity": "_core.schemes",
            "FactorGraph": "_graph.graphs",
            "GraphSoftmaxMarginTagger": "_estimators.graph_tagger",
            "MultiInstanceSoftmaxMarginClassifier": "_estimators.multi_instance",
            "MultiLabelSoftmaxMarginClassifier": "_estimators.multi_label",
            "Sequences": "_input.sequences",
            "SoftmaxMarginClassifier": "_estimators.classifier",
            "SoftmaxMarginSearchCV": "_meta.search",
            "StructuredSoftmaxMarginEstimator": "_estimators.structured",
            "TableTagger": "_meta.table_tagger",
            "Template": "_graph.graphs",
            "TextTagger": "_meta.text_tagger",
            "Vocabulary": "_input.dicts",
            "cross_val_marginals": "_meta.folds",
            "grid_graph": "_graph.grids",
            "prune_pipeline": "_meta.pruning",
        },
    )
