from itertools import pairwise, product

import numpy as np
import pytest
from seqeval.metrics.sequence_labeling import get_entities

from sksoftmargin._core.schemes import allowed_transitions, find_spans, mark_spans

BIO = ["O", "B-x", "I-x", "B-y-z", "I-y-z"]
BIOES = [*BIO, "E-x", "S-x", "E-y-z", "S-y-z"]


def test_spans_of_every_short_sequence_equal_seqevals():
    for tags in product(BIOES, repeat=4):
        expected = [(kind, first, last + 1) for kind, first, last in get_entities(list(tags))]
        assert find_spans(tags) == expected


def test_untyped_and_bilou_tags():
    assert find_spans("BIOSBE") == [("", 0, 2), ("", 3, 4), ("", 4, 6)]
    assert find_spans(["B-x", "L-x", "U-x", "I-x"]) == [("x", 0, 2), ("x", 2, 3), ("x", 3, 4)]


@pytest.mark.parametrize(
    ("constraint", "scheme", "labels"),
    [
        *((name, "iob2", BIO) for name in ("bio", "BIO", "iob2")),
        ("IOB1", "iob1", BIO),
        *((name, "bioes", BIOES) for name in ("bioes", "IOBES")),
        *((name, "bilou", ["O", "B-x", "I-x", "L-x", "U-x", "U-y"]) for name in ("bilou", "BILUO")),
        ("bmes", "bmes", ["O", "B-x", "M-x", "E-x", "S-x", "S-y"]),
        ("BMES", "bmes", list("BMES")),
    ],
)
@pytest.mark.parametrize("length", [1, 2, 3])
def test_allowed_paths_are_the_well_formed_ones(constraint, scheme, labels, length):
    transitions, start, end = allowed_transitions(np.array(labels), constraint)
    assert transitions.dtype == start.dtype == end.dtype == bool
    for path in product(range(len(labels)), repeat=length):
        tags = [labels[k] for k in path]
        allowed = start[path[0]] and end[path[-1]] and all(transitions[p] for p in pairwise(path))
        assert allowed == (mark_spans(find_spans(tags), length, scheme) == tags)


@pytest.mark.parametrize(
    ("labels", "scheme", "message"),
    [
        (["O", "NN"], "bio", "'NN' is not a span tag"),
        ([0, 1], "bioes", "0 is not a span tag"),
        (["O", "S-x"], "bio", "'S-x' is not of the scheme 'bio'.*convert_tags"),
        (["O"], "iob", "must be a tag scheme such as 'bio' .*'iob1'"),
    ],
)
def test_labels_outside_the_scheme_are_refused(labels, scheme, message):
    with pytest.raises(ValueError, match=message):
        allowed_transitions(labels, scheme)
