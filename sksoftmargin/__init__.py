"""Structured prediction with the softmax-margin loss, from CRF to structured SVM."""

from sksoftmargin._data.dicts import Vocabulary
from sksoftmargin._data.sequences import Sequences

__version__ = "0.1.0"

__all__ = ["Sequences", "Vocabulary"]
