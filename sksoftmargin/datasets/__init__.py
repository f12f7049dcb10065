"""Read, write, fetch and generate labelled sequences."""

from sksoftmargin.datasets._conll import read_conll
from sksoftmargin.datasets._conllu import read_conllu
from sksoftmargin.datasets._digit_dates import make_digit_dates
from sksoftmargin.datasets._ocr import load_ocr_letters
from sksoftmargin.datasets._spans import read_spans
from sksoftmargin.datasets._tags import convert_tags
from sksoftmargin.datasets._wnut17 import fetch_wnut17
from sksoftmargin.datasets._write import write_conll

__all__ = [
    "convert_tags",
    "fetch_wnut17",
    "load_ocr_letters",
    "make_digit_dates",
    "read_conll",
    "read_conllu",
    "read_spans",
    "write_conll",
]
