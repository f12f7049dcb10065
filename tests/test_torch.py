"""The PyTorch layer, against pytorch-crf, enumeration and finite differences."""

import copy
import doctest
import inspect
import io
import itertools
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from seqeval.metrics.sequence_labeling import get_entities

from sksoftmargin.costs import Balanced, EntityErrors, Ordinal, PrecisionRecall

torch = pytest.importorskip("torch")
torchcrf = pytest.importorskip("torchcrf")

from torch.testing import assert_close  # noqa: E402

import sksoftmargin.torch  # noqa: E402
from sksoftmargin.torch import CRF  # noqa: E402

pytestmark = pytest.mark.torch

CLASSES = ["O", "I-X", "B-X"]  # not sorted
BIO = {"constraints": "bio", "classes": CLASSES}
MATRIX = [[0, 1, 2], [3, 0, 0.5], [4, 1.5, 0]]
# A full row, holes at the start and within, an empty row, and a single token.
MASK = torch.tensor([[1, 1, 1, 1, 1], [0, 1, 0, 1, 1], [0, 0, 0, 0, 0], [0, 0, 1, 0, 0]]).bool()
TAGS = torch.tensor([[2, 1, 0, 2, 2], [-100, 2, 77, 1, 0], [-1, 5, 0, 0, 0], [1, 1, 2, 1, 1]])
PARTIAL = torch.tensor([[2, -100, 0, -100, 1], [0, 2, 0, 1, 0], [0] * 5, [-100] * 5])
BETAS = [0.01, 1, 3, 1000, math.inf]


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def make(**settings):
    crf = CRF(3, batch_first=True, **settings).double()
    for weights in crf.parameters():
        torch.nn.init.normal_(weights)
    return crf, torch.randn(4, 5, 3, dtype=torch.float64, requires_grad=True)


def gradients(result, crf, emissions):
    return torch.autograd.grad(result.sum(), [emissions, *crf.parameters()])


def is_bio(path):
    return all(after != 1 or before != 0 for before, after in itertools.pairwise([0, *path]))


def labellings(crf, nodes):
    """Return all allowed labellings and their scores."""
    paths = itertools.product(range(crf.num_tags), repeat=len(nodes))
    paths = torch.tensor([path for path in paths if crf.constraints is None or is_bio(path)])
    scores = nodes[range(len(nodes)), paths].sum(1)
    scores = scores + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, scores + crf.start_transitions[paths[:, 0]] + crf.end_transitions[paths[:, -1]]


def token_cost(gold, path):
    return sum(MATRIX[true][tag] for true, tag in zip(gold, path) if true != -100)


def entity_cost(gold, path):
    true, found = (set(get_entities([CLASSES[tag] for tag in tags])) for tags in (gold, path))
    return 0.5 * len(found - true) + 2 * len(true - found)


def enumerated(crf, emissions, tags, cost):
    def soft_maximum(scores):
        return scores.max() if crf.beta == math.inf else (crf.beta * scores).logsumexp(0) / crf.beta

    results = torch.zeros(len(MASK), dtype=torch.float64)
    for n in MASK.any(1).nonzero().flatten():
        gold, (paths, scores) = tags[n, MASK[n]], labellings(crf, emissions[n, MASK[n]])
        costs = torch.tensor([cost(gold.tolist(), path) for path in paths.tolist()])
        agrees = ((paths == gold) | (gold == -100)).all(1)
        results[n] = soft_maximum(scores[agrees]) - soft_maximum(scores + costs)
    return results


@pytest.mark.filterwarnings("ignore:where received a uint8")
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("mask_type", [None, torch.bool, torch.uint8])
@pytest.mark.parametrize(("n_tags", "length"), [(1, 3), (5, 1), (9, 40), (70, 6)])
def test_equals_pytorch_crf(n_tags, length, mask_type, batch_first):
    theirs, ours = (kind(n_tags, batch_first).double() for kind in (torchcrf.CRF, CRF))
    ours.load_state_dict(theirs.state_dict())
    emissions = 3 * torch.randn(length, 4, n_tags, dtype=torch.float64)
    tags, mask = (
        torch.randint(n_tags, (length, 4)),
        torch.arange(length)[:, None] < torch.tensor([length, 1, 2, length // 2 + 1]),
    )
    if batch_first:  # These views are not contiguous.
        emissions, tags, mask = (each.transpose(0, 1) for each in (emissions, tags, mask))
    emissions.requires_grad_()
    mask = mask_type and mask.to(mask_type)
    for reduction in "none", "sum", "mean", "token_mean":
        expected, result = (crf(emissions, tags, mask, reduction) for crf in (theirs, ours))
        assert_close(result, expected)
        weights, inputs = torch.randn_like(result), [emissions, *theirs.parameters()]
        expected = torch.autograd.grad(expected, inputs, weights, materialize_grads=True)
        assert_close(gradients(weights * result, ours, emissions), expected)
    assert ours.decode(emissions, mask) == theirs.decode(emissions, mask)


def test_has_the_interface_and_the_first_weights_of_pytorch_crf():
    theirs, ours = torchcrf.CRF(4), CRF(4)
    assert repr(ours) == repr(theirs)
    for crf in theirs, ours:
        torch.manual_seed(1)
        crf.reset_parameters()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    for method in "__init__", "forward", "decode":
        own, expected = (
            [(each.name, each.default) for each in inspect.signature(bound).parameters.values()]
            for bound in (getattr(ours, method), getattr(theirs, method))
        )
        assert own[: len(expected)] == expected
    with_cost = CRF(3, beta=2, cost=1, **BIO)
    assert repr(with_cost) == "CRF(num_tags=3, beta=2, cost=1, constraints='bio')"
    torchcrf.CRF(3).load_state_dict(with_cost.state_dict())


@pytest.mark.parametrize("forbidden", [-1e4, -math.inf])
def test_constraints_written_into_the_weights_equal_ours(forbidden):
    (constrained, emissions), (by_hand, _) = make(**BIO), make()
    by_hand.load_state_dict(constrained.state_dict())
    with torch.no_grad():
        by_hand.transitions[0, 1] = by_hand.start_transitions[1] = forbidden
    expected, result = (crf(emissions, TAGS, MASK) for crf in (constrained, by_hand))
    assert_close(result, expected)
    assert_close(gradients(result, by_hand, emissions), gradients(expected, constrained, emissions))


CASES = {
    "plain": ({}, TAGS, lambda gold, path: 0.0),
    "matrix": ({"cost": MATRIX}, TAGS, token_cost),
    "unknown": ({"cost": MATRIX, **BIO}, PARTIAL, token_cost),
    "entities": ({"cost": EntityErrors(0.5, 2), **BIO}, TAGS, entity_cost),
}


@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("case", CASES)
def test_loss_and_gradient_equal_enumeration(case, beta):
    settings, tags, cost = CASES[case]
    crf, emissions = make(beta=beta, **settings)
    result, expected = crf(emissions, tags, MASK, "none"), enumerated(crf, emissions, tags, cost)
    assert_close(result, expected)
    weights = torch.randn(4, dtype=torch.float64)
    assert_close(*(gradients(weights * each, crf, emissions) for each in (result, expected)))
    for without_gradient in torch.no_grad, torch.inference_mode:
        with without_gradient():
            value = crf(emissions, tags, MASK, "none")
        assert not value.requires_grad
        assert_close(value, expected)


@pytest.mark.parametrize("beta", [0.5, math.inf])
@pytest.mark.parametrize("case", CASES)
def test_gradcheck(case, beta):
    settings, tags, _ = CASES[case]
    crf, emissions = make(beta=beta, **settings)

    def results(emissions, *weights):  # gradcheck moves the weights in place.
        return crf(emissions, tags, MASK, "none"), crf.marginals(emissions, MASK)

    assert torch.autograd.gradcheck(results, (emissions, *crf.parameters()), fast_mode=True)


@pytest.mark.parametrize("beta", BETAS)
@pytest.mark.parametrize("settings", [{}, {"cost": 5, **BIO}])
def test_tags_and_marginals_equal_enumeration(settings, beta):
    crf, emissions = make(beta=beta, **settings)
    best, expected = [[] for _ in MASK], torch.zeros_like(emissions)
    for n in MASK.any(1).nonzero().flatten():
        paths, scores = labellings(crf, emissions[n, MASK[n]])
        best[n], probabilities = (
            paths[scores.argmax()].tolist(),
            (min(beta, 1e9) * scores).softmax(0),
        )
        expected[n, MASK[n]] = torch.tensordot(probabilities, torch.eye(3).double()[paths], 1)
    assert crf.decode(emissions, MASK) == best
    result, weights = crf.marginals(emissions, MASK), torch.randn_like(emissions)
    assert_close(result, expected)
    assert_close(*(gradients(weights * each, crf, emissions) for each in (result, expected)))
    crf.batch_first = False
    assert_close(crf.marginals(emissions.transpose(0, 1), MASK.T), expected.transpose(0, 1))


BY_NAME = {true: dict(zip(CLASSES, row)) for true, row in zip(CLASSES, MATRIX)}


@pytest.mark.parametrize(
    ("cost", "matrix"),
    [
        ("hamming", 1 - np.eye(3)),
        (2.5, 2.5 - 2.5 * np.eye(3)),
        (torch.tensor(MATRIX), MATRIX),
        (BY_NAME, MATRIX),
        (pd.DataFrame(BY_NAME).T.sort_index(), MATRIX),
        (lambda true, predicted: BY_NAME[true][predicted], MATRIX),
        (PrecisionRecall(2, 5), [[0, 2, 2], [5, 0, 1], [5, 1, 0]]),
        (Ordinal(power=2), [[0, 1, 4], [1, 0, 1], [4, 1, 0]]),
        (Balanced(scale=3), [[0, 2, 2], [4, 0, 4], [4, 4, 0]]),
    ],
)
def test_every_form_of_cost(cost, matrix):
    crf, emissions = make(
        cost=cost, classes=dict(enumerate(CLASSES)), counts=torch.tensor([2, 1, 1])
    )
    expected = enumerated(crf, emissions, TAGS, lambda *both: np.array(matrix, float)[both].sum())
    assert_close(crf(emissions, TAGS, MASK, "none"), expected)


@pytest.mark.parametrize(
    "constraints", [[(0, 1), (1, 2), (2, 0)], {0: [1], 1: [2], 2: [0]}, torch.eye(3).roll(1, 1) > 0]
)
def test_constraints_go_by_number_without_classes(constraints):
    crf, emissions = make(constraints=constraints)
    assert all((np.diff(tags) % 3 == 1).all() for tags in crf.decode(emissions))


def test_settings_can_change_between_steps():
    crf, emissions = make(classes=CLASSES)
    crf(emissions, TAGS, MASK)
    crf.beta, crf.cost, crf.constraints = 4, MATRIX, "bio"
    assert_close(crf(emissions, TAGS, MASK, "none"), enumerated(crf, emissions, TAGS, token_cost))


@pytest.mark.parametrize("mask_type", [torch.int64, torch.bfloat16])
def test_means_count_empty_rows_and_unknown_tags(mask_type):
    crf, emissions = make()
    total = crf(emissions, PARTIAL, MASK)
    assert_close(crf(emissions, PARTIAL.int(), MASK.to(mask_type), "mean"), total / 4)
    assert_close(crf(emissions, PARTIAL, MASK.to(mask_type), "token_mean"), total / 9)


@pytest.mark.parametrize("shape", [(0, 5), (2, 0), (2, 5)])
@pytest.mark.parametrize("cost", [None, EntityErrors()])
def test_a_batch_without_tokens_has_no_loss(shape, cost):
    crf, emissions = CRF(3, True, cost=cost, **BIO), torch.randn(*shape, 3, requires_grad=True)
    mask = torch.zeros(shape, dtype=torch.bool)
    result = crf(emissions, mask.long(), mask, "token_mean")
    assert result == 0
    assert not any(each.any() for each in gradients(result, crf, emissions))
    assert crf.decode(emissions, mask) == [[]] * shape[0]
    assert_close(crf.marginals(emissions, mask), torch.zeros_like(emissions))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("weight_type", [torch.float16, torch.float32])
@pytest.mark.parametrize("autocast", [False, True])
def test_results_have_the_type_of_the_emissions(dtype, weight_type, autocast):
    crf, emissions = make(cost=1)
    crf, emissions = crf.to(weight_type), emissions.to(dtype)
    with torch.autocast("cpu", enabled=autocast):
        result, marginals = crf(emissions, TAGS, MASK), crf.marginals(emissions, MASK)
    exact, scores = copy.deepcopy(crf).double(), emissions.double()
    expected = exact(scores, TAGS, MASK)
    assert_close(result, expected.to(dtype), rtol=0, atol=0)
    assert_close(marginals, exact.marginals(scores, MASK).to(dtype), rtol=0, atol=0)
    by_emissions, *by_weights = gradients(expected, exact, scores)
    expected = by_emissions.to(dtype), *(each.to(weight_type) for each in by_weights)
    assert_close(gradients(result, crf, emissions), expected, rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inside_a_compiled_model():
    (crf, _), linear = make(cost=EntityErrors(), **BIO), torch.nn.Linear(2, 3).double()

    def model(X):
        emissions = linear(X).tanh()
        loss = -crf(emissions, TAGS[: len(X)], MASK[: len(X)]) + crf.marginals(emissions).std()
        return 2 * loss, crf.decode(emissions)

    compiled = torch.compile(model, backend="aot_eager")
    for size in 4, 4, 2:
        X = torch.randn(size, 5, 2, dtype=torch.float64, requires_grad=True)
        (result, tags), (expected, expected_tags) = compiled(X), model(X)
        assert tags == expected_tags
        assert_close(result, expected)
        assert_close(gradients(result, crf, X), gradients(expected, crf, X))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_tracing_is_refused():
    crf, emissions = make()
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(crf, (emissions, TAGS, MASK))


def test_copies_and_pickles():
    crf, emissions = make(beta=2, cost=EntityErrors(1, 3), **BIO)
    expected, file = crf(emissions, TAGS, MASK), io.BytesIO()
    torch.save(crf, file)
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in copy.deepcopy(crf), pickle.loads(pickle.dumps(crf)), saved:
        assert other(emissions, TAGS, MASK) == expected
    assert b"sksoftmargin._" not in pickle.dumps(crf)


def test_backward_is_not_disturbed_by_what_comes_between():
    crf, leaf = make()
    expected = gradients(-crf(leaf, TAGS, MASK), crf, leaf)
    emissions, tags, mask = leaf.clone(), TAGS.clone(), MASK.clone()
    result = crf(emissions, tags, mask, "none")
    result *= -1
    for each in emissions, tags, mask:
        each.zero_()
    crf(emissions, tags)
    result.sum().backward(retain_graph=True)
    assert_close(gradients(result, crf, leaf), expected)


def test_frozen_emissions_or_weights():
    crf, emissions = make()
    expected = gradients(crf(emissions, TAGS, MASK), crf, emissions)
    result = crf(emissions.detach(), TAGS, MASK)
    assert_close(torch.autograd.grad(result, list(crf.parameters())), expected[1:])
    result = crf.requires_grad_(False)(emissions, TAGS, MASK)
    assert_close(torch.autograd.grad(result, emissions), expected[:1])


@pytest.mark.parametrize("of_marginals", [False, True])
def test_a_second_derivative_is_refused(of_marginals):
    crf, X = make()
    emissions = X.tanh()  # The gradient by X has a graph, even if the layer's part has none.
    result = crf.marginals(emissions)[0, 0, 0] if of_marginals else crf(emissions, TAGS, MASK)
    (gradient,) = torch.autograd.grad(result, X, create_graph=True)
    for by in X, crf.transitions:
        with pytest.raises(RuntimeError, match="no second derivative"):
            torch.autograd.grad(gradient.square().sum(), by, retain_graph=True)


@pytest.mark.parametrize("beta", [1, math.inf])
@pytest.mark.parametrize("case", ["unknown", "entities"])
@pytest.mark.parametrize(
    ("columns", "value"), [(0, math.nan), (0, math.inf), (1, -math.inf), (slice(3), -math.inf)]
)
def test_a_score_that_is_not_finite_spoils_only_its_sequence(columns, value, case, beta):
    settings, tags, _ = CASES[case]
    crf, clean = make(beta=beta, **settings)
    emissions, others = clean.clone(), [0, 2, 3]
    emissions[1, 3, columns], emissions[~MASK] = value, math.nan  # The true tag there is 1.
    result, expected = (crf(each, tags, MASK, "none") for each in (emissions, clean))
    assert not result[1].isfinite()
    assert_close(result[others], expected[others])
    by_emissions, *by_weights = torch.autograd.grad(
        result.sum(), [emissions, *crf.parameters()], retain_graph=True
    )
    assert by_emissions[1, MASK[1]].isnan().all()
    assert all(each.isnan().all() for each in by_weights)
    assert_close(*(gradients(each[others], crf, clean) for each in (result, expected)))

    best, marginals = crf.decode(emissions, MASK), crf.marginals(emissions, MASK)
    assert len(best[1]) == 3 and is_bio(best[1]) and set(best[1]) <= {0, 1, 2}
    assert best[0] == crf.decode(clean, MASK)[0]
    assert (marginals[1, MASK[1]].isnan() == (columns != 1)).all()
    assert_close(marginals[others], crf.marginals(clean, MASK)[others])


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_weight_that_is_not_finite(value):
    crf, emissions = make(**BIO)
    crf.transitions.data[0, 1] = value
    assert crf(emissions, TAGS, MASK).isnan()
    assert crf.marginals(emissions, MASK)[MASK].isnan().all()
    assert list(map(len, crf.decode(emissions, MASK))) == [5, 3, 0, 1]


@pytest.mark.parametrize("scale", [1, 1e3, 1e30])
def test_minus_infinity_forbids_a_tag_at_any_scale(scale):
    crf, clean = make(cost=MATRIX)
    emissions = scale * clean
    emissions[0, 2, 1:] = -math.inf
    result, expected = (
        crf(emissions, TAGS, MASK, "none"),
        enumerated(crf, emissions, TAGS, token_cost),
    )
    assert_close(result, expected)
    assert crf.decode(emissions, MASK)[0][2] == 0
    assert gradients(result, crf, emissions)[0].abs().max() <= 1 + 1e-9


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"emissions": torch.zeros(4, 5)}, ValueError, r"\(batch, length, 3\), not \(4, 5\)"),
        ({"emissions": torch.zeros(4, 5, 2)}, ValueError, r"emissions must .* not \(4, 5, 2\)"),
        ({"emissions": np.zeros((4, 5, 3))}, TypeError, "emissions must be a tensor"),
        ({"tags": TAGS.T}, ValueError, r"tags must have shape \(4, 5\), .* not \(5, 4\)"),
        ({"mask": MASK[:2]}, ValueError, r"mask must have shape \(4, 5\), .* not \(2, 5\)"),
        ({"mask": MASK * -1e4}, ValueError, "mask has -10000.0 at sequence 0, position 0"),
        ({"mask": None}, ValueError, "tags has 77 at sequence 1, position 2, .* 0 to 2"),
        ({"tags": TAGS - 1}, ValueError, "tags has -1 at sequence 0, position 2"),
        ({"tags": TAGS + 1}, ValueError, "tags has 3 at sequence 0, position 0"),
        ({"tags": TAGS.float()}, TypeError, "tags must be a tensor of integers"),
        ({"tags": TAGS.roll(1, 0)[[1, 0, 2, 3]].clamp(0, 2)}, ValueError, "sequence 1, token 0"),
        ({"tags": PARTIAL}, ValueError, "position 1, but EntityErrors needs every tag"),
        ({"reduction": "max"}, ValueError, "reduction must be one of .* not 'max'"),
    ],
)
def test_bad_input_is_named(change, error, message):
    crf, emissions = make(cost=EntityErrors(), **BIO)
    with pytest.raises(error, match=message):
        crf(**{"emissions": emissions, "tags": TAGS, "mask": MASK} | change)


def test_constraints_that_allow_nothing():
    crf, emissions = make(constraints=[(0, 1)])
    for method in crf.decode, crf.marginals:
        with pytest.raises(ValueError, match="no labelling of sequence 0, of 5 tokens"):
            method(emissions)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"num_tags": 0}, ValueError, "num_tags"),
        ({"beta": 0}, ValueError, "beta"),
        ({"beta": math.nan}, ValueError, "beta"),
        ({"cost": np.ones((2, 2))}, ValueError, "cost has shape"),
        ({"cost": Balanced()}, ValueError, "needs counts"),
        ({"cost": Balanced(), "counts": [1, 2]}, ValueError, "2 numbers for 3 tags"),
        ({"cost": EntityErrors(), "classes": CLASSES}, ValueError, "needs a tag scheme"),
        ({"constraints": "bio"}, ValueError, "classes="),
        ({"classes": ["O", "O", "B-X"]}, ValueError, "3 different names"),
        ({"classes": set(CLASSES)}, TypeError, "in the order of the tags"),
        ({"classes": {"O": 0, "I-X": 1, "B-X": 2}}, TypeError, "number to its name"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, error, message):
    with pytest.raises(error, match=message):
        CRF(**{"num_tags": 3} | settings)


def test_the_examples_in_the_docstring_and_the_manual():
    page = Path(__file__).parents[1] / "doc" / "torch.rst"
    for results in doctest.testmod(sksoftmargin.torch), doctest.testfile(str(page), False):
        assert results.attempted and not results.failed
