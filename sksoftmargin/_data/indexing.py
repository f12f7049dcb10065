"""scikit-learn's indexing of any container, under whichever name this release has for it."""

import sklearn.utils

# Public from 1.10; the earlier name is due to go in 1.15.
safe_indexing = getattr(sklearn.utils, "safe_indexing", None) or sklearn.utils._safe_indexing
