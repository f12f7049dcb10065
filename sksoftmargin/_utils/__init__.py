"""Types, checks of parameters and the memory limit."""
