"""Predicting from the file that :func:`sksoftmargin.export.save` writes, with numpy alone."""

from sksoftmargin.runtime._load import load
from sksoftmargin.runtime._predictors import Classifier, Tagger, TextTagger

__all__ = ["Classifier", "Tagger", "TextTagger", "load"]
