import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from sksoftmargin.datasets import convert_tags

SAME_SPANS = {
    "iob1": "I-a I-a I-a B-a I-b O I-b",
    "iob2": "B-a I-a I-a B-a B-b O B-b",
    "BIOES": "B-a I-a E-a S-a S-b O S-b",
    "biluo": "B-a I-a L-a U-a U-b O U-b",
    "bmes": "B-a M-a E-a S-a S-b O S-b",
}
TAGS = st.sampled_from(["O", *(f"{role}-{kind}" for role in "BIES" for kind in "ab")])


@pytest.mark.parametrize("source", SAME_SPANS)
@pytest.mark.parametrize("target", SAME_SPANS)
def test_each_scheme_to_each(source, target):
    y = [SAME_SPANS[source].split(), []]
    assert convert_tags(y, target) == [SAME_SPANS[target].split(), []]


@given(st.lists(TAGS), st.sampled_from(["iob1", "bio", "iobes"]))
def test_spans_of_ill_formed_tags_are_kept(tags, scheme):
    assert get_entities(convert_tags([tags], scheme)[0]) == get_entities(tags)


def test_errors():
    with pytest.raises(ValueError, match="sequence 1, token 0: The label 'NN'"):
        convert_tags([["O"], ["NN"]], "iob2")
    with pytest.raises(ValueError, match=r"pass \[y\]"):
        convert_tags(["O", "B-a"], "iob2")
    with pytest.raises(ValueError, match="scheme must be"):
        convert_tags([["O"]], "iob")
