"""Models in files that other programs read and write."""

from sksoftmargin.export._crfsuite import read_crfsuite, write_crfsuite

__all__ = ["read_crfsuite", "write_crfsuite"]
