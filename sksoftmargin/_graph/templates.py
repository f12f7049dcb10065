"""The pair scorer of factor graphs, and the layout of the templates' weights.

The pair weights, read flat, are coordinates of the weights of all templates. A sparse basis turns
them into the *entries* of the templates' tables, and a factor's features turn those into its cells.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from sksoftmargin._compile.jit import implements
from sksoftmargin._compile.simd import flat
from sksoftmargin._core.arrays import frozen
from sksoftmargin._core.offsets import offsets_of
from sksoftmargin._core.typing import Floats, Ints, Matrix
from sksoftmargin._graph.graph_batch import Layout
from sksoftmargin._graph.tying import count_weights, submodular_axes, tying_matrix
from sksoftmargin._inference.base import Parts
from sksoftmargin._inference.scorer import pair_gradient, score_pairs


class TemplateScorer(NamedTuple):
    floor: Floats
    n_rows: Ints  # (n_examples,)
    topology: Ints  # (n_examples,)
    first_feature: Ints  # (n_examples,)
    features: Floats
    first_group: Ints  # (n_topologies + 1,); a group is the factors of one template
    groups: Ints  # (n_groups, 4): its factors, their cells and features each, its first entry
    basis_places: Ints  # (n_values, 2): the entry and the weight
    basis_values: Floats  # (n_values,)
    entries: Floats  # (n_entries,) scratch
    gradient: Floats  # scratch, like floor

    def fork(self) -> Self:
        return self._replace(entries=self.entries.copy(), gradient=self.gradient.copy())


@dataclass(frozen=True)
class TemplateLayout:
    """Where the weights of each template lie among the pair weights."""

    patterns: dict[str, Ints]
    n_states: int
    is_submodular: bool = False  # Then the axes are such that a floor keeps it so.

    @functools.cached_property
    def _axes(self) -> tuple[Matrix, Floats]:
        """The axes of the pair weights among the templates' weights, and the floor on each."""
        n_weights, K = sum(map(count_weights, self.patterns.values())), self.n_states
        floor = np.full(-(-n_weights // K) * K, -np.inf)
        axes = sp.eye_array(n_weights, len(floor), format="csr")
        if self.is_submodular and n_weights:
            blocks, start = [], 0
            for block, n_bounded in filter(None, map(submodular_axes, self.patterns.values())):
                floor[start : start + n_bounded] = 0.0
                blocks.append(block)
                start += block.shape[0]
            axes = sp.block_diag(blocks, format="csr") @ axes
        return axes, floor.reshape(-1, K)

    def pack(self, template_weights: Mapping[str, Any]) -> Floats:
        """Return the pair weights for the weights of each template."""
        for name, pattern in self.patterns.items():
            weights = np.asarray(template_weights.get(name, ()))
            if weights.shape != (count_weights(pattern),) or not np.isfinite(weights).all():
                raise ValueError(
                    f"template_weights_[{name!r}] must be {count_weights(pattern)} finite numbers."
                )
        axes, floor = self._axes
        weights = np.concatenate([[], *map(template_weights.__getitem__, self.patterns)])
        return np.asarray(axes.T @ weights).reshape(floor.shape)

    def unpack(self, pair_weights: Floats) -> dict[str, Floats]:
        stops = np.cumsum(list(map(count_weights, self.patterns.values())), dtype=int)
        return dict(zip(self.patterns, np.split(self._axes[0] @ pair_weights.ravel(), stops)))

    def scorer(self, layout: Layout) -> TemplateScorer:
        (axes, floor), K = self._axes, self.n_states
        basis = sp.coo_array(tying_matrix(self.patterns.values()) @ axes)
        starts = offsets_of([pattern.size for pattern in self.patterns.values()])
        sizes = {
            name: (pattern[0].size, len(pattern), start)
            for (name, pattern), start in zip(self.patterns.items(), starts)
        }
        factors = [topology.factors for topology in layout.topologies]
        rows = [
            (len(nodes), *((K ** nodes.shape[1], 0, 0) if name in each.unlearnt else sizes[name]))
            for each in layout.topologies
            for name, nodes in each.factors.items()
        ]
        groups = np.array(rows, np.int64).reshape(-1, 4)
        first_group = offsets_of(list(map(len, factors)))
        n_cells = np.diff(offsets_of(groups[:, 0] * groups[:, 1])[first_group])
        return TemplateScorer(
            floor=floor,
            n_rows=n_cells[layout.topology] // self.n_states,
            topology=frozen(layout.topology, np.int64),
            first_feature=frozen(layout.first_feature, np.int64),
            features=frozen(layout.features),
            first_group=first_group,
            groups=groups,
            basis_places=frozen(np.column_stack([basis.row, basis.col]), np.int64),
            basis_values=frozen(basis.data),
            entries=np.empty(basis.shape[0]),
            gradient=np.empty(floor.shape),
        )


# entries = basis @ weights;  cells[f, y] = sum_d features[f, d] entries[template of f, d, y]
@implements(score_pairs, TemplateScorer)
def _score_cells(scorer: TemplateScorer, n: int, pair_weights: Floats, buffer: Parts) -> Parts:
    entries, places, weights = scorer.entries, scorer.basis_places, flat(pair_weights)[0]
    entries[:] = 0.0
    for i in range(len(places)):
        entries[places[i, 0]] += scorer.basis_values[i] * weights[places[i, 1]]
    pairs, topology = buffer.pairs[: scorer.n_rows[n]], scorer.topology[n]
    cells, features = flat(pairs)[0], scorer.features[scorer.first_feature[n] :]
    cells[:] = 0.0
    for group in range(scorer.first_group[topology], scorer.first_group[topology + 1]):
        n_factors, size, n_features, entry = scorer.groups[group]
        for _ in range(n_factors):
            for d in range(n_features):
                value, table = features[d], entries[entry + d * size :]
                for y in range(size if value else 0):
                    cells[y] += value * table[y]
            cells, features = cells[size:], features[n_features:]
    return Parts(buffer.nodes, pairs)


@implements(pair_gradient, TemplateScorer)
def _count_cells(scorer: TemplateScorer, n: int, parts: Parts) -> Parts:
    entries, places, topology = scorer.entries, scorer.basis_places, scorer.topology[n]
    cells, features = flat(parts.pairs)[0], scorer.features[scorer.first_feature[n] :]
    entries[:] = 0.0
    for group in range(scorer.first_group[topology], scorer.first_group[topology + 1]):
        n_factors, size, n_features, entry = scorer.groups[group]
        for _ in range(n_factors):
            for d in range(n_features):
                value, table = features[d], entries[entry + d * size :]
                for y in range(size if value else 0):
                    table[y] += value * cells[y]
            cells, features = cells[size:], features[n_features:]
    gradient = flat(scorer.gradient)[0]
    gradient[:] = 0.0
    for i in range(len(places)):
        gradient[places[i, 1]] += scorer.basis_values[i] * entries[places[i, 0]]
    return Parts(parts.nodes, scorer.gradient)
