"""Tag WNUT-17 from the frozen embeddings of a pretrained encoder, and without them.

    pip install torch transformers
    python examples/reproductions/encoder_embeddings.py

The encoder is DistilBERT (Sanh, Debut, Chaumond and Wolf 2019), loaded by name; it is not trained.
Settings are chosen on the development set. The data, by Derczynski, Nichols, van Erp and
Limsopatham (2017), is read from the folder that SKSOFTMARGIN_DATA names, or else downloaded.
"""

import os

import numpy as np
import torch
from sklearn.model_selection import ParameterGrid
from sklearn.utils import gen_batches
from transformers import AutoModel, AutoTokenizer

from sksoftmargin import ChainSoftmaxMarginTagger, metrics
from sksoftmargin.costs import PrecisionRecall
from sksoftmargin.datasets import fetch_wnut17
from sksoftmargin.features import TokenFeatures

ENCODER = "distilbert/distilbert-base-uncased"
GRID = ParameterGrid({"C": [0.03, 0.3], "cost__false_negative": [3, 10, 20]})
SCORES = metrics.span_precision_score, metrics.span_recall_score, metrics.span_f1_score

tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)


@torch.inference_mode()
def embed(sentences):
    """Pair each word with the last layer's vector of its first piece, or zeros if it has none."""
    vectors = [np.zeros((len(words), encoder.config.hidden_size)) for words in sentences]
    lengths = list(map(len, tokenizer(sentences, is_split_into_words=True)["input_ids"]))
    order = np.argsort(lengths)  # Batches of like lengths need little padding.
    for batch in gen_batches(len(order), 32):
        pieces = tokenizer(
            [sentences[index] for index in order[batch]],
            is_split_into_words=True,
            padding=True,
            truncation=True,
            return_tensors="pt",
        )
        states = encoder(**pieces).last_hidden_state.numpy()
        for row, index in enumerate(order[batch]):
            for piece, word in reversed(list(enumerate(pieces.word_ids(row)))):
                if word is not None:
                    vectors[index][word] = states[row, piece]
    return [list(zip(words, rows)) for words, rows in zip(sentences, vectors)]


def evaluate(name, features, train, dev, test):
    X, X_dev, X_test = features.fit_transform(train), *map(features.transform, (dev, test))

    def fit(settings):
        tagger = ChainSoftmaxMarginTagger(
            cost=PrecisionRecall(), constraints="bio", tol=1e-2, random_state=0
        )
        tagger.set_params(**settings).fit(X, y)
        return metrics.span_f1_scorer(tagger, X_dev, y_dev), settings, tagger.predict(X_test)

    dev_f1, settings, predicted = max(map(fit, GRID), key=lambda outcome: outcome[0])
    precision, recall, f1 = (100 * score(y_test, predicted) for score in SCORES)
    print(f"{name:17} {100 * dev_f1:6.1f} {precision:10.1f} {recall:7.1f} {f1:5.1f}  {settings}")


folder = os.environ.get("SKSOFTMARGIN_DATA") or None
(words, y), (words_dev, y_dev), (words_test, y_test) = (
    fetch_wnut17(subset, data_home=folder, download_if_missing=folder is None)
    for subset in ("train", "dev", "test")
)
print(f"{'':17} dev F1  precision  recall    F1")
evaluate("words", TokenFeatures(), words, words_dev, words_test)
with_vectors = map(embed, (words, words_dev, words_test))
evaluate("words and encoder", TokenFeatures(columns=["encoder"]), *with_vectors)
