import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sksoftmargin._core.strings import Utf8Strings, unpack_strings
from sksoftmargin._input.string_order import argsort_strings
from sksoftmargin._input.string_table import StringTable

TEXTS = st.text(st.sampled_from("ab\0é𝄞\ud83d\ude00"), max_size=5)


@given(st.lists(st.lists(TEXTS), max_size=4), TEXTS)
def test_a_string_table_numbers_as_a_dict_does(batches, text):
    table, numbers = StringTable(), {}
    for strings in batches:
        expected = [numbers.setdefault(string, len(numbers)) for string in strings]
        assert table.add(Utf8Strings.of(strings)).tolist() == expected
    assert unpack_strings(table.packed()) == list(numbers)
    assert unpack_strings(table.packed(len(numbers) // 2)) == list(numbers)[len(numbers) // 2 :]

    text = text.join(list(numbers)[:4])
    starts, stops = np.array(np.triu_indices(len(text) + 1))
    expected = [numbers.get(text[start:stop], -1) for start, stop in zip(starts, stops)]
    assert table.find(Utf8Strings.of_slices(text, starts, stops)).tolist() == expected


@given(st.lists(TEXTS, max_size=12), st.integers(0, 9))
def test_strings_are_sorted_as_python_sorts_them(parts, repeats):
    strings = [a * repeats + b + c for a in parts for b in parts for c in parts]
    order = argsort_strings(Utf8Strings.of(strings))
    assert sorted(order) == list(range(len(strings)))
    assert [strings[i] for i in order] == sorted(strings)
