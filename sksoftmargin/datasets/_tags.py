"""Convert between tag schemes."""

from collections.abc import Iterable

from sksoftmargin._core.schemes import check_scheme, find_all_spans, mark_spans
from sksoftmargin._input.sequences import list_sequences


def convert_tags(y: Iterable[Iterable[str]], scheme: str) -> list[list[str]]:
    """Mark the same spans in another tag scheme.

    The scheme of ``y`` need not be known. Its spans are read as the span metrics read them, so
    ill-formed sequences come out well-formed and no score changes.

    Parameters
    ----------
    y : iterable of sequences of str
        Tags in IOB1, IOB2, BIOES, BILOU or BMES.
    scheme : {"iob1", "iob2", "bioes", "bilou", "bmes"}
        The scheme to write, in any case. Other usual names work too: ``"bio"`` is IOB2.

    Returns
    -------
    list of list of str
        The new tags of each sequence.

    Examples
    --------
    >>> from sksoftmargin.datasets import convert_tags
    >>> y = [["I-LOC", "I-LOC", "B-LOC", "O"]]
    >>> convert_tags(y, "iob2")
    [['B-LOC', 'I-LOC', 'B-LOC', 'O']]
    >>> convert_tags(y, "bioes")
    [['B-LOC', 'E-LOC', 'S-LOC', 'O']]
    """
    target = check_scheme(scheme)
    sequences = list_sequences(y, "y")
    spans = find_all_spans(sequences, "y")
    return [mark_spans(found, len(tags), target) for found, tags in zip(spans, sequences)]
