"""A table of span scores by type."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_scalar

from sksoftmargin._core.typing import Floats
from sksoftmargin.metrics._span_counts import AVERAGES, average_fbeta, count_by_type
from sksoftmargin.metrics._targets import Targets

_BETA_OF_COLUMN = {"precision": 0, "recall": np.inf, "f1-score": 1}


def span_classification_report(
    y_true: Targets,
    y_pred: Targets,
    *,
    types: Iterable[str] | None = None,
    scheme: str | None = None,
    sample_weight: ArrayLike | None = None,
    digits: int = 3,
    output_dict: bool = False,
) -> str | dict[str, dict[str, float]]:
    """Tabulate precision, recall, F1 and the number of true spans for each type.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences
        The true and the predicted tags, in any tag scheme and none of them unknown. Or the spans
        themselves, each an :class:`~sksoftmargin.Entity` or ``(start, stop, type)``. Predictions
        in a true ``(start, stop, None)``, an unknown stretch, do not count.
    types : iterable of str, default=None
        The types of span to count, such as ``["PER", "LOC"]``. By default all that occur.
    scheme : str, default=None
        With "runs", labels are plain and each run of one, other than "O", is a span. None, or
        the name of any tag scheme, reads tags.
    sample_weight : array-like of shape (n_sequences,), default=None
        How many times each sequence counts.
    digits : int, default=3
        The number of decimals in the text.
    output_dict : bool, default=False
        Whether to return the unrounded numbers as ``{row: {column: value}}``.

    Returns
    -------
    str or dict
        One row a type, then the three averages.

    Examples
    --------
    >>> from sksoftmargin.metrics import span_classification_report
    >>> y_true = [["B-PER", "I-PER", "O", "B-LOC"]]
    >>> y_pred = [["B-PER", "I-PER", "O", "O"]]
    >>> print(span_classification_report(y_true, y_pred))
                  precision  recall  f1-score  support
    LOC               0.000   0.000     0.000        1
    PER               1.000   1.000     1.000        1
    micro avg         1.000   0.500     0.667        2
    macro avg         0.500   0.500     0.500        2
    weighted avg      0.500   0.500     0.500        2
    """
    check_scalar(digits, "digits", Integral, min_val=0)
    names, counts = count_by_type(y_true, y_pred, types, scheme, sample_weight)
    report = {str(name): _row(counts[:, [k]], "micro") for k, name in enumerate(names)}
    report |= {f"{average} avg": _row(counts, average) for average in AVERAGES}
    return report if output_dict else _format(report, digits)


def _row(counts: Floats, average: str) -> dict[str, float]:
    _, true, _ = counts
    scores = {name: average_fbeta(counts, beta, average) for name, beta in _BETA_OF_COLUMN.items()}
    return scores | {"support": float(true.sum())}


def _format(report: dict[str, dict[str, float]], digits: int) -> str:
    table = [["", *_BETA_OF_COLUMN, "support"]]
    for name, row in report.items():
        scores = [f"{row[column]:.{digits}f}" for column in _BETA_OF_COLUMN]
        table.append([name, *scores, f"{round(row['support'], digits):.12g}"])
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in table
    )
