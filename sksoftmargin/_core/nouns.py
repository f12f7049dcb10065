"""What error messages call an example and its parts: sequences, graphs and bags share code."""

from typing import NamedTuple


class Nouns(NamedTuple):
    example: str = "sequence"
    part: str = "token"


SEQUENCES = Nouns()
