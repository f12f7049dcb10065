"""The linear chain: its states, recursions and queries, costs on entities, and durations."""

# A Chain has no inference until this module has registered its methods.
from sksoftmargin._chain import recursions as recursions
