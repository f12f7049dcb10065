"""Structures, and the scorers that turn features into the scores of their parts."""
