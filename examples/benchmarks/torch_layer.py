"""Time a loss and its gradient beside pytorch-crf's, on the same batches and one thread.

    pip install ".[torch]" pytorch-crf
    python examples/benchmarks/torch_layer.py [device]

The layers take turns, and each has its median time. The target is for the plain loss on a CPU.
pytorch-crf has no costs, so every row is held against its plain loss.
"""

import sys
import time
from statistics import median

import torch
import torchcrf

from sksoftmargin.costs import EntityErrors, PrecisionRecall
from sksoftmargin.torch import CRF

SHAPES = (32, 128, 9), (16, 512, 17)
TARGET, ROUNDS = 15, 20


def make_batch(size, length, n_tags):
    """Return scores, BIO tags with an entity of two tokens in every eight, and a padding mask."""
    tags = torch.zeros(size, length, dtype=torch.long)
    tags[:, ::8] = 1 + 2 * torch.randint(n_tags // 2, (size, length // 8))
    tags[:, 1::8] = tags[:, ::8] + 1
    emissions = torch.randn(size, length, n_tags, device=device, requires_grad=True)
    return emissions, tags.to(device), torch.ones(size, length, dtype=torch.bool, device=device)


def step(layer, emissions, tags, mask):
    """Return the seconds that a step takes, its loss and its gradients."""
    start = time.perf_counter()
    loss = -layer(emissions, tags, mask, reduction="mean")
    gradients = torch.autograd.grad(loss, [emissions, *layer.parameters()])
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - start, loss, gradients


device = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cpu")
torch.set_num_threads(1)
torch.manual_seed(0)
ratios = []
for shape in SHAPES:
    n_tags, batch = shape[-1], make_batch(*shape)
    classes = ["O", *(f"{prefix}-{kind}" for kind in range(n_tags // 2) for prefix in "BI")]
    bio = {"constraints": "bio", "classes": classes}
    layers = {
        "pytorch-crf": torchcrf.CRF(n_tags, batch_first=True),
        "CRF": CRF(n_tags, batch_first=True),
        "PrecisionRecall, BIO": CRF(n_tags, batch_first=True, cost=PrecisionRecall(), **bio),
        "EntityErrors, BIO": CRF(n_tags, batch_first=True, cost=EntityErrors(), **bio),
    }
    for layer in layers.values():
        layer.to(device).load_state_dict(layers["pytorch-crf"].state_dict())
    theirs, ours, *_ = (step(layer, *batch)[1:] for layer in layers.values())  # This compiles, too.
    torch.testing.assert_close(ours, theirs, rtol=1e-2, atol=1e-2)  # Theirs is in float32.

    rounds = [[step(layer, *batch)[0] for layer in layers.values()] for _ in range(ROUNDS)]
    seconds = [median(column) for column in zip(*rounds)]
    print(" x ".join(map(str, shape)))
    for name, each in zip(layers, seconds):
        print(f"  {name:22} {1000 * each:7.2f} ms {seconds[0] / each:6.1f} times")
    ratios.append(seconds[0] / seconds[1])
if device.type == "cpu":
    print(f"The target of {TARGET} times is {'met' if min(ratios) >= TARGET else 'MISSED'}.")
