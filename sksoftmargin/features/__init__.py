"""Transformers that make the features of tokens."""

from sksoftmargin.features._encoder import Encoder
from sksoftmargin.features._token_features import TokenFeatures
from sksoftmargin.features._tokenwise import Tokenwise
from sksoftmargin.features._windows import Windows

__all__ = ["Encoder", "TokenFeatures", "Tokenwise", "Windows"]
