"""Write the results of a few fits to a file, or check them against a file from another machine."""

import json
import platform
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from sksoftmargin import ChainSoftmaxMarginTagger

action, path = sys.argv[1], Path(sys.argv[2])
rng = np.random.RandomState(0)
y = rng.randint(11, size=(40, 6))  # No width of vector divides 11.
X = [[{"hint": str(k + rng.randint(2)), "level": [k / 5 + rng.randn()]} for k in row] for row in y]

found = {}
for beta in 1, np.inf:
    model = ChainSoftmaxMarginTagger(beta=beta, C=0.1, solver="dual", tol=1e-6, random_state=0)
    found[f"objective at {beta}"] = model.fit(X, y).objective_
    if beta == 1:
        found["marginals"] = np.vstack(model.predict_proba(X)).tolist()
        found["labels"] = model.predict(X[:5]).tolist()

if action == "write":
    path.write_text(json.dumps(found))
else:
    for name, expected in json.loads(path.read_text()).items():
        assert_allclose(found[name], expected, rtol=1e-5, atol=2e-3, err_msg=name)
    print(f"{len(found)} results on {platform.machine()} agree.")
