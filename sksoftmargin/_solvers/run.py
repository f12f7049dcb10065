"""What a solver is given, and what it reports."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sksoftmargin._solvers.monitor import Monitor


class Progress(NamedTuple):
    """How far one solver has come by itself."""

    work: float  # in multiplications, which unlike seconds lets a fit be repeated
    gap: float


@dataclass
class Run:
    """One minimisation. A solver starts from the monitor's weights, and tells it of better ones."""

    problem: Any  # a Problem; L-BFGS takes any Objective
    monitor: Monitor
    rng: np.random.Generator
    # What solvers leave here, a later fit can go on from.
    blocks: Any = None  # the dual variables
    curvature: Any = None  # of BFGS
    online: Any = None
