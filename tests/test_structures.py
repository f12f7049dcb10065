import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sksoftmargin.structures import Candidates, check_structure
from tests._estimators.enumeration import make_data
from tests._estimators.user_structures import Chain, Subsets, SubsetsByArgmax, make_subsets


def test_the_true_candidate_is_the_same_cheapest_one_in_any_order():
    x, y = np.eye(3), np.array([5, -1, -1])
    assert_array_equal(Candidates().cost(x, y), [6, 0, 0])
    orders = [np.array(order) for order in itertools.permutations(range(3))]
    chosen = {order[Candidates().encode(x[order], y[order])].item() for order in orders}
    assert chosen in ({1}, {2})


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
