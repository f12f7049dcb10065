"""Models in files that other programs read and write."""

from sksoftmargin.export._crfsuite import read_crfsuite, write_crfsuite
from sksoftmargin.export._portable import save

__all__ = ["read_crfsuite", "save", "write_crfsuite"]
