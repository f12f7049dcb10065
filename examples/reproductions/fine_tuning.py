"""Fine-tune a small encoder on WNUT-17 under a softmax, a CRF, and a CRF with a cost.

    pip install ".[torch]" transformers
    python examples/reproductions/fine_tuning.py

The encoder is BERT-Tiny (Turc, Chang, Lee and Toutanova 2019), loaded by name, whose embeddings
stay frozen. The cost is chosen on the development set, with the first seed. A cost on missed
entities buys recall, and so does lowering the score of "O" after training. So each model is also
scored with the shift of "O" that is best on the development set. The data, by Derczynski, Nichols,
van Erp and Limsopatham (2017), is read from the folder that SKSOFTMARGIN_DATA names, or else
downloaded.
"""

import os
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

from sksoftmargin import metrics
from sksoftmargin.costs import EntityErrors, PrecisionRecall
from sksoftmargin.datasets import fetch_wnut17
from sksoftmargin.torch import CRF

ENCODER = "google/bert_uncased_L-2_H-128_A-2"
EPOCHS, BATCH_SIZE, SEEDS = 3, 32, (0, 1, 2)
PIECES_PER_WORD = 3  # Links have dozens.
COSTS = [kind(false_negative=each) for kind in (PrecisionRecall, EntityErrors) for each in (3, 8)]
SHIFTS = range(-3, 4)
SCORES = metrics.span_precision_score, metrics.span_recall_score, metrics.span_f1_score


class Batch(NamedTuple):
    pieces: torch.Tensor
    tags: torch.Tensor  # at each word's first piece, and -100 elsewhere


class Softmax(nn.Module):
    """Tags each word by itself, behind the interface of the CRF."""

    def forward(self, emissions, tags, mask, reduction):
        return -nn.functional.cross_entropy(emissions[mask], tags[mask])

    def decode(self, emissions, mask):
        return [best[is_word].tolist() for best, is_word in zip(emissions.argmax(-1), mask)]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(ENCODER, attention_probs_dropout_prob=0.0)
        self.encoder.embeddings.requires_grad_(False)
        self.linear = nn.Linear(self.encoder.config.hidden_size, len(classes))

    def forward(self, pieces):
        states = self.encoder(pieces, attention_mask=pieces != tokenizer.pad_token_id)
        return self.linear(states.last_hidden_state)


def make_batches(sentences, y):
    """Group sentences of like lengths, which need little padding."""
    rows = []
    for words, labels in zip(sentences, y):
        pieces, tags = [tokenizer.cls_token_id], [-100]
        for own, label in zip(tokenizer(words, add_special_tokens=False)["input_ids"], labels):
            own = own[:PIECES_PER_WORD] or [tokenizer.unk_token_id]
            pieces += own
            tags += [classes.index(label)] + [-100] * (len(own) - 1)
        rows.append((torch.tensor([*pieces, tokenizer.sep_token_id]), torch.tensor([*tags, -100])))
    rows.sort(key=lambda row: len(row[0]))
    groups = (zip(*rows[group]) for group in gen_batches(len(rows), BATCH_SIZE))
    return [
        Batch(pad_sequence(pieces, True, tokenizer.pad_token_id), pad_sequence(tags, True, -100))
        for pieces, tags in groups
    ]


def train(network, head, seed):
    groups = [{"params": network.parameters()}, {"params": head.parameters(), "lr": 1e-2}]
    optimizer, n_steps = torch.optim.AdamW(groups, 1e-3, fused=True), EPOCHS * len(batches["train"])
    schedule = get_linear_schedule_with_warmup(optimizer, n_steps // 10, n_steps)
    random = np.random.default_rng(seed)
    network.train()
    for _ in range(EPOCHS):
        for index in random.permutation(len(batches["train"])):
            pieces, tags = batches["train"][index]
            loss = -head(network(pieces), tags, mask=tags != -100, reduction="token_mean")
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimizer.step()
            schedule.step()
    network.eval()


def make_scorer(network, head, subset):
    """Return a function that gives a metric in percent, once the score of "O" is lowered."""
    with torch.no_grad():
        scored = [(network(pieces), tags != -100) for pieces, tags in batches[subset]]
    true = [named(row[row != -100].tolist()) for _, tags in batches[subset] for row in tags]
    is_outside = torch.tensor([label == "O" for label in classes])

    def score(shift, metric=metrics.span_f1_score):
        found = (head.decode(scores - shift * is_outside, mask) for scores, mask in scored)
        return 100 * metric(true, [named(row) for rows in found for row in rows])

    return score


def named(tags):
    return [classes[tag] for tag in tags]


@cache
def run(model, seed):
    """Return the development F1, the three test scores, and the test F1 after the best shift."""
    torch.manual_seed(seed)
    network, head = Network(), Softmax()
    if model != "softmax":
        cost = None if model == "CRF" else model
        with torch.random.fork_rng():  # All heads then see the same dropout.
            head = CRF(len(classes), True, cost=cost, constraints="bio", classes=classes)
    train(network, head, seed)
    on_dev, on_test = (make_scorer(network, head, subset) for subset in ("dev", "test"))
    shift = max(SHIFTS, key=on_dev)
    results = on_dev(0), *(on_test(0, metric) for metric in SCORES), on_test(shift)
    print(f"{model}, seed {seed}, shift {shift}:", np.round(results, 1), flush=True)
    return results


folder = os.environ.get("SKSOFTMARGIN_DATA") or None
data = {
    subset: fetch_wnut17(subset, data_home=folder, download_if_missing=folder is None)
    for subset in ("train", "dev", "test")
}
classes = sorted({label for labels in data["train"][1] for label in labels})
tokenizer = AutoTokenizer.from_pretrained(ENCODER)
batches = {subset: make_batches(*both) for subset, both in data.items()}

best_cost = max(COSTS, key=lambda cost: run(cost, SEEDS[0])[0])
models = "softmax", "CRF", best_cost
results = np.array([[run(model, seed) for seed in SEEDS] for model in models])
columns = "dev F1", "precision", "recall", "F1", "F1, shifted"
print(f"\n{'mean and deviation over seeds':34}", *(f"{name:>11}" for name in columns))
for model, rows in zip(models, results):
    cells = zip(rows.mean(axis=0), rows.std(axis=0, ddof=1))
    print(f"{model!s:34}", *(f"{mean:5.1f} ± {deviation:3.1f}" for mean, deviation in cells))
