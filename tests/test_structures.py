import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sksoftmargin.structures import Candidates, check_structure
from tests._estimators.enumeration import make_data
from tests._estimators.user_structures import Chain, Subsets, SubsetsByArgmax, make_subsets


def test_the_first_cheapest_candidate_is_the_true_one():
    x, y = np.eye(3), [5, -1, -1]
    assert_array_equal(Candidates().encode(x, y), [0, 1, 0])
    assert_array_equal(Candidates().cost(x, y), [6, 0, 0])


@pytest.mark.parametrize(
    ("structure", "data"),
    [
        (Subsets(), make_subsets()),
        (SubsetsByArgmax(), ([np.ones((0, 1))], [[]])),
        (Chain(), make_data("tagger")),
        (Candidates(), ([np.eye(3), np.ones((1, 3))], [[2, 1, 1], [4]])),
    ],
)
def test_a_sound_structure_passes(structure, data):
    assert check_structure(structure, *data) is None


RIGHT = Subsets()
MISTAKES = [
    ("argmax", lambda x, s: RIGHT.argmax(x, -s), "below the .* of the true output"),
    ("argmax", lambda x, s: RIGHT.argmax(x, np.sign(s)), "returned an output that scores"),
    ("decode", lambda x, parts: np.flatnonzero(parts)[:1], "which encode gives other parts"),
    ("marginals", lambda x, s: RIGHT.marginals(x, 2 * s), "not the gradient of log Z"),
    ("marginals", lambda x, s: (RIGHT.marginals(x, s)[0], RIGHT.argmax(x, s)), "marginals that"),
    ("marginals", lambda x, s: (RIGHT.marginals(x, s)[0] + 0.1, RIGHT.marginals(x, s)[1]), "log-p"),
    ("cost", lambda x, y: np.ones(len(x)), "0 on the parts of y"),
]


@pytest.mark.parametrize(("method", "body", "message"), MISTAKES)
def test_a_mistake_is_found(method, body, message):
    structure = type("Wrong", (Subsets,), {method: staticmethod(body)})()
    with pytest.raises(ValueError, match=rf"Wrong.{method} on example \d+ .*{message}"):
        check_structure(structure, *make_subsets())


def test_a_true_output_that_the_structure_lacks_is_found():
    with pytest.raises(ValueError, match="y must be among its outputs"):
        check_structure(Subsets(most=1), *make_subsets())
