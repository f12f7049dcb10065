"""The chain's loss as a PyTorch layer, with the interface of pytorch-crf."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sksoftmargin._chain.batch import Batch, Pullback
from sksoftmargin._chain.constraints import allowed_table, check_paths_exist
from sksoftmargin._chain.entity_costs import make_entity_costs
from sksoftmargin._chain.states import mask_transitions
from sksoftmargin._core.offsets import object_array
from sksoftmargin._core.parameters import check_count, check_number, check_option
from sksoftmargin._core.typing import Array, Floats
from sksoftmargin._estimators.cost_matrix import cost_matrix
from sksoftmargin._input.labels import Observations
from sksoftmargin._objective.target import NodeCosts, Target
from sksoftmargin.costs import Balanced, EntityErrors, entity_prices

__all__ = ["CRF"]

_UNKNOWN = -100  # the ignore_index of PyTorch's losses


class CRF(nn.Module):
    """A linear-chain layer for PyTorch, from a conditional random field to a structured SVM.

    It has the methods and the weights of pytorch-crf's ``CRF``, and by default the same results.
    Inference runs on the CPU in float64. Results have the type and the device of the emissions.

    Parameters
    ----------
    num_tags : int
        The number of tags.
    batch_first : bool, default=False
        Whether tensors start with the axes (batch, length), and not (length, batch).
    beta : float, default=1.0
        The inverse temperature, up to ``math.inf``. There the loss is that of a structured SVM,
        or of a perceptron if there is no cost.
    cost : str, float, array, mapping, callable or Cost, default=None
        The cost of each mistake, in any form that :class:`~sksoftmargin.ChainSoftmaxMarginTagger`
        takes. The rows and columns of an array are in the order of the tags.
    constraints : str, tuples, mapping or array, default=None
        The transitions that are allowed, in any form that the tagger takes, such as "bio".
    classes : sequence or mapping, default=None
        The name of each tag, by its number, for costs and constraints that go by name. By default
        the numbers are the names.
    counts : sequence of float, default=None
        How often each tag occurs in the training data. :class:`~sksoftmargin.costs.Balanced`
        needs it.

    Attributes
    ----------
    transitions : Parameter of shape (num_tags, num_tags)
        The score of going from the row's tag to the column's.
    start_transitions, end_transitions : Parameter of shape (num_tags,)
        The score of each tag as the first, and as the last.

    Notes
    -----
    ``beta``, ``cost`` and ``constraints`` can be changed between steps. They are not in
    ``state_dict``, so pass them again when you load it.

    A score that is NaN or +inf makes its sequence's loss NaN, so that a ``GradScaler`` skips the
    step. A sum in float16 overflows above 65,504, so take a mean or pass ``emissions.float()``.

    ``torch.compile`` breaks its graph at the layer, so leave ``fullgraph`` off. The layer does not
    work with tracing, ``torch.export`` or ``torch.func``, and it has no second derivative.

    Examples
    --------
    >>> import torch
    >>> from sksoftmargin.torch import CRF
    >>> crf = CRF(3, batch_first=True, cost=1, constraints="bio", classes=["O", "B-LOC", "I-LOC"])
    >>> emissions = torch.tensor([[[4.0, 0, 0], [0, 2, 3], [0, 0, 4]]], requires_grad=True)
    >>> loss = -crf(emissions, torch.tensor([[0, 1, 2]]))
    >>> loss.backward()
    >>> crf.decode(emissions)
    [[0, 1, 2]]
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        beta: float = 1.0,
        cost: Any = None,
        constraints: Any = None,
        classes: Any = None,
        counts: Any = None,
    ) -> None:
        super().__init__()
        self.num_tags = check_count(_plain(num_tags), "num_tags")
        self.batch_first = batch_first
        self.beta, self.cost, self.constraints = _plain(beta), _plain(cost), _plain(constraints)
        self.classes, self.counts = _names(_plain(classes), self.num_tags), _plain(counts)
        # Each call reads the settings anew, so that a schedule can change them. Fail early, too.
        for check in self._beta, self._allowed, self._costs:
            check()
        self.start_transitions = nn.Parameter(torch.empty(self.num_tags))
        self.end_transitions = nn.Parameter(torch.empty(self.num_tags))
        self.transitions = nn.Parameter(torch.empty(self.num_tags, self.num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights uniformly from -0.1 to 0.1. A seed gives those of pytorch-crf."""
        for weights in self.start_transitions, self.end_transitions, self.transitions:
            nn.init.uniform_(weights, -0.1, 0.1)

    def extra_repr(self) -> str:
        """Describe the number of tags, and the settings that make this more than a plain CRF."""
        shown = {"beta": None if self.beta == 1 else self.beta}
        shown |= {"cost": self.cost, "constraints": self.constraints}
        extras = (f", {name}={value!r}" for name, value in shown.items() if value is not None)
        return f"num_tags={self.num_tags}{''.join(extras)}"

    @torch.compiler.disable
    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Compute minus the loss, which by default is the log-likelihood of the tags.

        Parameters
        ----------
        emissions : Tensor of shape (length, batch, num_tags)
            The score of each tag at each token. With ``batch_first`` the first two axes change
            places, here and below. A score of -inf forbids its tag.
        tags : Tensor of shape (length, batch)
            The numbers of the true tags, and -100 where a token's tag is unknown.
            ``EntityErrors`` needs every tag.
        mask : Tensor of shape (length, batch), default=None
            True or 1 for the tokens of the sequences. All other positions are skipped, wherever
            they lie and whatever they hold.
        reduction : {"sum", "mean", "token_mean", "none"}, default="sum"
            The sum, the mean over sequences, the mean over tokens, or each sequence's value.

        Returns
        -------
        Tensor of shape () or (batch,)
            Negate it to get a loss. A sequence with a score of NaN or +inf gives NaN, as does its
            gradient.
        """
        check_option(reduction, "reduction", ("sum", "mean", "token_mean", "none"))
        batch, inputs = self._read(emissions, mask)
        observations = self._observe(self._by_token(tags, "tags", emissions), batch.mask)
        with_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
        target = self._target(batch, observations)
        losses, pullback = batch.losses(target, self._beta(), with_gradient)
        if not np.isfinite(losses).all():
            where = observations, batch.offsets, self.constraints, "the unmasked tags"
            check_paths_exist(self._allowed(), *where)
        result = -_Result.apply(losses, pullback, *inputs)
        if reduction != "none":
            count = {"sum": 1, "mean": len(losses), "token_mean": len(batch.scores)}[reduction]
            result = result.sum() / max(count, 1)
        return self._like(result, emissions)

    @torch.compiler.disable
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Find the tags with the highest score.

        Parameters
        ----------
        emissions : Tensor of shape (length, batch, num_tags)
            As in :meth:`forward`.
        mask : Tensor of shape (length, batch), default=None
            As in :meth:`forward`.

        Returns
        -------
        list of list of int
            For each sequence, a tag for each position at which the mask is true. A sequence with
            a score of NaN or +inf gets arbitrary tags that keep to the constraints.
        """
        return self._read(emissions, mask)[0].best()

    @torch.compiler.disable
    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Compute each tag's probability, where that of a labelling goes as exp(beta * score).

        The cost plays no part. At an infinite beta, the best tags have probability 1.

        Parameters
        ----------
        emissions : Tensor of shape (length, batch, num_tags)
            As in :meth:`forward`.
        mask : Tensor of shape (length, batch), default=None
            As in :meth:`forward`.

        Returns
        -------
        Tensor of shape (length, batch, num_tags)
            It is differentiable. It is 0 where the mask is false, and NaN in a sequence with a
            score of NaN or +inf.
        """
        batch, inputs = self._read(emissions, mask)
        result = _Result.apply(*batch.marginals(self._beta()), *inputs)
        return self._like(self._swap(result).contiguous(), emissions)

    def _beta(self) -> float:
        return check_number(_plain(self.beta), "beta", positive=True, most=np.inf)

    def _classes(self) -> Array:
        return object_array(_names(self.classes, self.num_tags))

    def _allowed(self) -> Array:
        classes = self._classes()
        if isinstance(self.constraints, str) and not isinstance(classes[0], str):
            raise ValueError("A tag scheme needs the tags' names, as in classes=['O', 'B-PER'].")
        return allowed_table(_plain(self.constraints), classes)

    def _costs(self) -> tuple[Floats, tuple[float, float]]:
        """Return the cost matrix, and the prices of a false and a missed entity that replace it."""
        counts, prices = self.counts, (0.0, 0.0)
        if counts is not None:
            counts = np.array([check_number(each, "Each of counts") for each in _plain(counts)])
            if len(counts) != self.num_tags:
                raise ValueError(f"counts has {len(counts)} numbers for {self.num_tags} tags.")
        elif isinstance(self.cost, Balanced):
            raise ValueError("Balanced needs counts: how often each tag occurs in training.")
        if isinstance(self.cost, EntityErrors):
            if not isinstance(self.constraints, str):
                raise ValueError("EntityErrors needs a tag scheme, such as constraints='bio'.")
            prices = entity_prices(self.cost)
        return cost_matrix(_plain(self.cost), self._classes(), counts), prices

    def _swap(self, tensor: Tensor) -> Tensor:
        """Go from the caller's order of axes to the batch first, or back."""
        return tensor if self.batch_first else tensor.transpose(0, 1)

    def _like(self, result: Tensor, emissions: Tensor) -> Tensor:
        dtype = emissions.dtype if emissions.is_floating_point() else self.transitions.dtype
        return result.to(dtype).to(emissions.device)

    def _read(self, emissions: Tensor, mask: Tensor | None) -> tuple[Batch, tuple[Tensor, Tensor]]:
        """Return the batch, and the tensors of its scores, through which gradients flow."""
        if torch.jit.is_tracing():
            raise RuntimeError("CRF cannot be traced: the trace would repeat this batch's results.")
        if _require_tensor(emissions, "emissions").shape[2:] != (self.num_tags,):
            axes = "batch, length" if self.batch_first else "length, batch"
            raise ValueError(
                f"emissions must have shape ({axes}, {self.num_tags}), "
                f"not {tuple(emissions.shape)}."
            )
        scores = _on_host(self._swap(emissions))
        weights = self.transitions, self.start_transitions, self.end_transitions
        pairs = torch.vstack([_on_host(each) for each in weights])
        is_token = np.ones(scores.shape[:2], bool)
        if mask is not None:
            given = self._by_token(mask, "mask", emissions)
            is_token = given == 1
            _refuse(~is_token & (given != 0), given, "mask", "it must be 0 or 1")
        arrays = scores.numpy(force=True), is_token, pairs.numpy(force=True)
        return Batch(*arrays, mask_transitions(self._allowed())), (scores, pairs)

    def _by_token(self, tensor: Tensor, name: str, emissions: Tensor) -> Array:
        if _require_tensor(tensor, name).shape != emissions.shape[:2]:
            raise ValueError(
                f"{name} must have shape {tuple(emissions.shape[:2])}, the first two axes of "
                f"emissions, not {tuple(tensor.shape)}."
            )
        if tensor.is_floating_point():
            tensor = tensor.float()  # numpy has no bfloat16
        return np.asarray(self._swap(tensor).numpy(force=True))

    def _observe(self, tags: Array, mask: Array) -> Observations:
        if tags.dtype.kind not in "iu":
            raise TypeError("tags must be a tensor of integers, such as tags.long().")
        tags, K = tags.astype(np.int64), self.num_tags
        is_unknown = mask & (tags == _UNKNOWN)
        is_wrong = mask & ~is_unknown & ((tags < 0) | (tags >= K))
        _refuse(is_wrong, tags, "tags", f"a tag is from 0 to {K - 1}, or -100 if it is unknown")
        if isinstance(self.cost, EntityErrors):
            rule = "EntityErrors needs every tag. Mask out that position, or use PrecisionRecall"
            _refuse(is_unknown, tags, "tags", rule)
        allows = np.vstack([np.eye(K, dtype=bool), np.ones(K, bool)])
        return Observations(self._classes(), np.where(is_unknown, K, tags)[mask], allows)

    def _target(self, batch: Batch, seen: Observations) -> Target:
        matrix, prices = self._costs()
        plain = NodeCosts(
            batch.offsets, seen.codes, seen.codes, seen.costs(matrix, 1), seen.clamp(1)
        )
        if not any(prices):
            return plain
        return make_entity_costs(plain, prices, seen.classes, batch.transition_mask, None, True)


class _Result(torch.autograd.Function):
    """Puts an array that was computed from ``inputs`` into the graph, with its pullback."""

    @staticmethod
    def forward(context: Any, result: Floats, pullback: Pullback, *inputs: Tensor) -> Tensor:
        context.pullback = pullback
        context.save_for_backward(*inputs)
        return torch.from_numpy(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *_Gradient.apply(context.pullback, gradient, *context.saved_tensors)


class _Gradient(torch.autograd.Function):
    """Refuses a second derivative, which ``once_differentiable`` often treats as zero."""

    @staticmethod
    def forward(
        context: Any, pullback: Pullback, gradient: Tensor, *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, pullback(gradient.numpy(force=True))))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> None:
        raise RuntimeError("sksoftmargin.torch.CRF has no second derivative.")


def _on_host(tensor: Tensor) -> Tensor:
    """Return a copy, so that the caller may change the original before the backward pass."""
    on_cpu = tensor.cpu()  # First, since not every device has float64.
    return on_cpu.to(torch.float64, copy=True, memory_format=torch.contiguous_format)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, Tensor) else value


def _names(classes: Any, num_tags: int) -> list[Any]:
    if classes is None:
        return list(range(num_tags))
    if isinstance(classes, Mapping) and classes.keys() == set(range(num_tags)):
        classes = [classes[tag] for tag in range(num_tags)]
    if isinstance(classes, Mapping | set | frozenset):
        raise TypeError(
            "classes must list the names in the order of the tags, or map each tag's number to "
            f"its name, but is {classes!r:.100}."
        )
    names = [name.item() if isinstance(name, np.generic) else name for name in classes]
    if not len(names) == len(set(names)) == num_tags:
        raise ValueError(f"classes must have {num_tags} different names, but is {names!r:.200}.")
    return names


def _require_tensor(value: Any, name: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, not {type(value).__name__}.")
    return value


def _refuse(is_wrong: Array, values: Array, name: str, rule: str) -> None:
    if is_wrong.any():
        sequence, position = np.argwhere(is_wrong)[0]
        raise ValueError(
            f"{name} has {values[sequence, position]} at sequence {sequence}, position {position}, "
            f"but {rule}."
        )
