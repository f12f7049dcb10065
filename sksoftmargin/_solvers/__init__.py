"""Solvers: each minimises a Problem and reports to a Monitor."""
