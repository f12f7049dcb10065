import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sksoftmargin.features._cuts import Cuts, StringTable, code_points

TEXTS = st.text(st.sampled_from("ab\0é𝄞\ud83d\ude00"), max_size=5)


@given(st.lists(TEXTS, unique=True), TEXTS)
def test_a_string_table_finds_what_a_dict_finds(strings, other):
    text = other.join(strings[:4])
    starts, stops = np.array(np.triu_indices(len(text) + 1))
    cuts = Cuts(text, code_points(text), starts, stops)
    numbers = {string: number for number, string in enumerate(strings)}
    assert StringTable.of(strings).find(cuts).tolist() == [numbers.get(cut, -1) for cut in cuts]
