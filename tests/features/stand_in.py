"""An encoder that needs no PyTorch, and logs what it encodes in any process."""

import functools
import json
import time
import zlib
from pathlib import Path

import numpy as np

from sksoftmargin.features import Encoder

SIZE = 8


def vectors_of(words, seed):
    """Each word's vector depends on the model, on the word and on the word before it."""

    @functools.cache
    def own(word):
        return np.random.default_rng(zlib.crc32(ascii((seed, word)).encode())).normal(size=SIZE)

    rows = [own(word) + own(before) / 2 for before, word in zip(["", *words], words)]
    return (np.reshape(rows, (-1, SIZE)) * np.geomspace(0.5, 20, SIZE) + 7).astype(np.float32)


class Hub:
    """A model is a file that names its newest commit, and has a log beside it."""

    def __init__(self, folder):
        self.name = str(folder / "model")
        self.log = folder / "model.log"
        self.log.touch()
        self.push("a" * 40)

    def push(self, commit):
        Path(self.name).write_text(commit)

    def encoder(self, **params):
        return StandIn(self.name, verbose=False, **params)

    def encoded(self):
        return [tuple(json.loads(line)) for line in self.log.read_text().splitlines()]


class StandIn(Encoder):
    def _find_commit(self, revision):
        return Path(self.model).read_text() if revision == "main" else revision

    def _network(self):
        def network(sequences):
            if any("fail" in words for words in sequences):
                raise RuntimeError("out of memory")
            time.sleep(0.3 * any("slow" in words for words in sequences))
            with Path(f"{self.model}.log").open("a") as log:
                log.write("".join(json.dumps(words) + "\n" for words in sequences))
            return [vectors_of(words, self.revision) for words in sequences]

        return network
