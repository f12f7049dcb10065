"""The linear chain: its states, recursions and queries, and costs on entities."""

# A Chain has no inference until this module has registered its methods.
from sksoftmargin._chain import recursions as recursions
