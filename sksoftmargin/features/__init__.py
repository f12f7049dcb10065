"""Transformers that make the features of tokens."""

from typing import TYPE_CHECKING

from sksoftmargin._utils.lazy import lazy_exports

if TYPE_CHECKING:
    from sksoftmargin.features._token_features import TokenFeatures
    from sksoftmargin.features._tokenwise import Tokenwise
else:  # sksoftmargin.runtime imports the modules here that need numpy alone.
    __getattr__, __dir__ = lazy_exports(
        __name__, {"TokenFeatures": "_token_features", "Tokenwise": "_tokenwise"}
    )

__all__ = ["TokenFeatures", "Tokenwise"]
