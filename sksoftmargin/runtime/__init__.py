"""Predicting from the file that :func:`sksoftmargin.export.save` writes, with numpy alone."""

from sksoftmargin._core.saving import public
from sksoftmargin._core.stream import Stream
from sksoftmargin.runtime._load import load
from sksoftmargin.runtime._predictors import Classifier, TableTagger, Tagger, TextTagger

public(__name__)(Stream)  # The estimators share it, so it is defined below this package.

__all__ = ["Classifier", "Stream", "TableTagger", "Tagger", "TextTagger", "load"]
