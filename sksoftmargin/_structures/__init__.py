"""Structures: each is a soft maximum over the scores of its parts."""
