"""Read, write, fetch and generate labelled sequences."""

from sksoftmargin.datasets._digit_dates import make_digit_dates

__all__ = ["make_digit_dates"]
