"""What comes before a model of numbers in a portable file: a table's columns, and steps."""

from typing import Any

import numpy as np
from sklearn.preprocessing import StandardScaler

from sksoftmargin._meta.table_tagger import TableTagger, gives_frames, schema_of
from sksoftmargin.features import Tokenwise, Windows


def describe_table(tagger: TableTagger, takes_words: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ``table`` of the header, and its arrays."""
    schema = schema_of(tagger)
    kinds = schema.kinds
    if gives_frames(schema, tagger.estimator_) and not takes_words:
        kinds = ["number"] * len(kinds)  # A scaler has taken them all.
    spec = {
        "columns": list(map(_name, schema.columns)),
        "kinds": kinds,
        "group": list(map(_name, schema.keys)),
        "by_name": bool(schema.library),
        "categorical": [[_name(name), is_numeric] for name, is_numeric in schema.categorical],
        "gaps": list(schema.gaps),
        "one_hot": schema.levels is not None,
    }
    arrays: dict[str, Any] = {f"levels:{i}": own for i, own in enumerate(schema.levels or ())}
    return spec, arrays if schema.scaling is None else arrays | {"scaling": schema.scaling}


def _name(column: Any) -> str | int:
    if not isinstance(column, str | int | np.integer):
        raise TypeError(f"A portable file names columns by strings or integers, not {column!r}.")
    return column if isinstance(column, str) else int(column)


def describe_steps(transformers: list[Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the ``steps`` of the header, and their arrays."""
    steps, arrays = [], dict[str, Any]()
    for index, step in enumerate(transformers):
        inner = step.transformer_ if type(step) is Tokenwise else step
        if type(step) is Windows:
            steps.append({"kind": "windows", "sizes": step.sizes_, "center": bool(step.center)})
        elif type(inner) is StandardScaler:
            scaling = np.empty((2, inner.n_features_in_))
            scaling[0] = inner.mean_ if inner.with_mean else 0.0
            scaling[1] = inner.scale_ if inner.with_std else 1.0
            steps.append({"kind": "scale"})
            arrays[f"scaling:{index}"] = scaling
        else:
            name = type(step).__name__ + (f"({type(inner).__name__})" if inner is not step else "")
            raise TypeError(
                f"A portable file cannot hold the step {name}, only TokenFeatures alone, or "
                "Windows and StandardScaler. Use pickle or skops."
            )
        if not index and hasattr(inner, "feature_names_in_"):
            arrays["step_names"] = list(map(str, inner.feature_names_in_))
    return {"n_features": transformers[0].n_features_in_, "list": steps}, arrays
