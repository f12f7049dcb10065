"""Convert between tag schemes."""

from collections.abc import Iterable

from sksoftmargin._data.schemes import find_all_spans, mark_spans
from sksoftmargin._data.sequences import list_sequences

_SCHEMES = {"iob1": "iob1", "iob2": "iob2", "bio": "iob2", "bioes": "bioes", "iobes": "bioes"}


def convert_tags(y: Iterable[Iterable[str]], scheme: str) -> list[list[str]]:
    """Mark the same spans in another tag scheme.

    The scheme of ``y`` need not be known. Its spans are read as the span metrics read them, so
    ill-formed sequences come out well-formed and no score changes.

    Parameters
    ----------
    y : iterable of sequences of str
        Tags in IOB1, IOB2, BIOES or BILOU.
    scheme : {"iob1", "iob2", "bioes"}
        The scheme to write, in either case. ``"bio"`` means IOB2, and ``"iobes"`` BIOES.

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
    target = _SCHEMES.get(str(scheme).lower())
    if target is None:
        raise ValueError(f"scheme must be 'iob1', 'iob2' or 'bioes', but is {scheme!r}.")
    sequences = list_sequences(y, "y")
    spans = find_all_spans(sequences, "y")
    return [mark_spans(found, len(tags), target) for found, tags in zip(spans, sequences)]
