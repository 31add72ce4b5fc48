import os
from pathlib import Path

import numba

from irlx.methods import Estimate, Method


@numba.njit  # it holds the GIL, and never returns
def spin(x):
    while x >= 0:
        x = (x * 1.5 + 1) % 7
    return x


class Faulty(Method):
    """On seed 2, it goes wrong as the environment variable FAULT says."""

    name = "faulty"

    def estimate(self, problem, rng, context):
        policy = problem.dynamics.normalise(problem.counts + 1)
        problem.counts[:] = 0
        fault = os.environ.get("FAULT") if rng.bit_generator.seed_seq.entropy == 2 else None
        if fault == "raise":
            raise ZeroDivisionError("a fault on seed 2")
        if fault == "die":
            os._exit(9)
        if fault == "spin":
            spin(-1.0)
            Path("spinning").touch()
            spin(1.0)
        return Estimate(policy * 2 if fault == "no_policy" else policy)
