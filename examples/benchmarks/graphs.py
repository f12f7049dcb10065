"""The time of inference on grids of 64 x 64 to 512 x 512 pixels, and the cut beside PyMaxflow.

Both cuts get the same noisy image and edges. Each is timed from scores in arrays to labels, with
the grid's topology at hand; PyMaxflow's time is also given for its flow alone. ``predict`` is all
that a user waits for, checks and packing included. Times are the least CPU time of a few runs.

With ``--snakes`` it instead trains a structured SVM on loopy grids with 11 labels.
"""

import sys
import time

import maxflow
import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from workloads import snakes

from sksoftmargin import GraphSoftmaxMarginTagger, grid_graph
from sksoftmargin._estimators.tools import score_examples

N_SWEEPS = 10


def make_image(size, seed):
    rng = np.random.default_rng(seed)
    mask = gaussian_filter(rng.standard_normal((size, size)), 4) > 0
    return mask - 0.5 + rng.standard_normal(mask.shape), mask


def least_time(function, *arguments):
    times = []
    for _ in range(5):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def peer_cut(gains, penalty, flow_times):
    graph = maxflow.GraphFloat(gains.size, 2 * gains.size)
    nodes = graph.add_grid_nodes(gains.shape)
    right_and_down = np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])
    graph.add_grid_edges(nodes, penalty, structure=right_and_down, symmetric=True)
    graph.add_grid_tedges(nodes, np.maximum(-gains, 0), np.maximum(gains, 0))
    start = time.process_time()
    graph.maxflow()
    flow_times.append(time.process_time() - start)
    return graph.get_grid_segments(nodes)


def time_snakes():
    (X, y), tagger = snakes(), GraphSoftmaxMarginTagger(beta=np.inf, C=0.1, random_state=0)
    clone(tagger).set_params(tol=0.5).fit(X[:20], y[:20])  # to compile
    start = time.process_time()
    tagger.fit(X, y)
    print(f"fit        {time.process_time() - start:.1f} s of CPU time, {tagger.n_iter_} passes")
    print(f"objective  {tagger.objective_:.2f}, with a gap of {tagger.dual_gap_:.2g}")
    print(f"accuracy   {tagger.score(*snakes('test')):.4f}")


def time_inference():
    image, mask = make_image(64, seed=0)
    tagger = GraphSoftmaxMarginTagger(beta=np.inf).fit([grid_graph(image)], [mask])
    tagger.set_params(inference_max_iter=N_SWEEPS, inference_tol=0.0)
    print("nanoseconds per pixel")
    print(f"{'size':>5}{'sweep':>8}{'cut':>8}{'PyMaxflow':>11}{'its flow':>10}{'predict':>9}")
    for size in 64, 128, 256, 512:
        X = [grid_graph(make_image(size, seed=1)[0])]
        scored, flow_times = score_examples(tagger, X), []
        gains = np.diff(scored.scores).reshape(size, size)
        peer = gains, -tagger.template_weights_["edges"][0], flow_times
        if not np.array_equal(scored.best(), peer_cut(*peer).ravel()):
            raise SystemExit(f"The two cuts differ at size {size}.")
        times = [
            least_time(scored.marginals, 1.0) / N_SWEEPS,
            least_time(scored.best),
            least_time(peer_cut, *peer),
            min(flow_times),
            least_time(tagger.predict, X),
        ]
        print(
            "{:>5}{:>8.0f}{:>8.0f}{:>11.0f}{:>10.0f}{:>9.0f}".format(
                size, *np.divide(times, 1e-9 * size**2)
            )
        )


if __name__ == "__main__":
    time_snakes() if "--snakes" in sys.argv else time_inference()
