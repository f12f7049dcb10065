"""Segment the Weizmann horses (Borenstein and Ullman), pixel by pixel and as a grid.

The first 200 images train and the other 127 test. Both models see the same features of a pixel,
and keep their default C. With ``--beta 1`` the grid is trained by belief propagation.
"""

import argparse
import os
import resource
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import jaccard_score

from sksoftmargin import GraphSoftmaxMarginTagger, grid_graph

N_TRAIN = 200


def pixel_features(image):
    """Colour, how unlike the border's and the centre's it is, and place."""
    border = np.concatenate(
        [side.reshape(-1, 3) for side in (image[:, :2], image[:, -2:], image[:2])]
    )
    to_border = np.sort(np.linalg.norm(image[:, :, np.newaxis] - border[::8], axis=-1))
    to_center = np.linalg.norm(image - np.median(image[22:36, 22:42], axis=(0, 1)), axis=-1)
    row, column = np.mgrid[-1:1:64j, -1:1:64j]
    colors = image, image - image.mean(axis=(0, 1)), to_border[..., :5].mean(axis=-1) ** 0.5
    return np.dstack([*colors, to_center, row, row**2, column, column**2, row * column])


def timed_fit(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def report(name, truth, predicted, seconds):
    truth, predicted = truth.ravel(), np.ravel(predicted)
    accuracy, overlap = np.mean(truth == predicted), jaccard_score(truth, predicted)
    print(f"{name:<10} accuracy {accuracy:.4f}  overlap {overlap:.4f}  fit {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beta", type=float, default=np.inf)
    beta = parser.parse_args().beta
    data = np.load(Path(os.environ["SKSOFTMARGIN_DATA"], "horses", "weizmann_horses_64.npz"))
    images, masks = data["images"] / 255, data["masks"]
    features = np.array([pixel_features(image) for image in images])
    features -= features[:N_TRAIN].mean(axis=(0, 1, 2))
    features /= features[:N_TRAIN].std(axis=(0, 1, 2))

    train, test = (each.reshape(-1, features.shape[-1]) for each in np.split(features, [N_TRAIN]))
    classifier = LogisticRegression()
    seconds = timed_fit(classifier, train, masks[:N_TRAIN].ravel())
    report("per pixel", masks[N_TRAIN:], classifier.predict(test), seconds)

    X = [grid_graph(pixels, contrast=image) for pixels, image in zip(features, images)]
    tagger = GraphSoftmaxMarginTagger(beta=beta, random_state=0)
    seconds = timed_fit(tagger, X[:N_TRAIN], masks[:N_TRAIN])
    report("grid", masks[N_TRAIN:], tagger.predict(X[N_TRAIN:]).tolist(), seconds)
    gap = tagger.dual_gap_ / tagger.objective_
    print(f"{tagger.inference_}: {tagger.n_iter_} steps, relative gap {gap:.1e}")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
