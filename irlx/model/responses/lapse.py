"""A lapse: with that chance, the agent picks any available option at random.

    P = (1 - lapse) * P(meant) + lapse / options

The share (1 - lapse) P(meant) / P of each count was meant, and the agent's gradient is that at those counts.
"""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from irlx.arrays import Floats
from irlx.compiled.closure import GRADIENT, VALUE, Closure, call, opened
from irlx.compiled.jit import kernel
from irlx.model.priors import Beta
from irlx.model.responses import Response
from irlx.model.terms import RECOUNT, Terms


@kernel
def _evaluate(pointer: Any, values: Floats, out: Floats, wanted: int) -> float:
    inner, meant, seen, uniform, place = opened(pointer)
    lapse, total, by_lapse = values[place], 0.0, 0.0
    found = 0.0 if wanted & RECOUNT else call(inner, values, out, 0)
    if not found > -math.inf:
        return found
    for i in range(uniform.size):
        seen.chances[i] = (1.0 - lapse) * meant.chances[i] + lapse * uniform[i] + 1e-300
        share = seen.counts[i] / seen.chances[i]
        meant.counts[i] = share * (1.0 - lapse) * meant.chances[i]
        by_lapse += share * (uniform[i] - meant.chances[i])
    for i in range(uniform.size if wanted & VALUE else 0):
        if seen.counts[i]:
            total += seen.counts[i] * math.log(seen.chances[i])
    if wanted & GRADIENT:
        call(inner, values, out, GRADIENT | RECOUNT)
        out[place] = by_lapse
    return total


class Lapse(Response):
    name = "lapse"
    meaning = "the chance of picking any option at random"
    prior = Beta(a=1, b=9)
    value: Annotated[float, Field(ge=1e-12, lt=1)] | Literal["infer"]

    def log_chances(self, meant: Floats, uniform: Floats, value: Floats) -> Floats:
        return np.log((1 - value) * np.exp(meant) + value * uniform + 1e-300)

    def closure(self, inner: Closure, meant: Terms, seen: Terms, uniform: Floats, place: int) -> Closure:
        return Closure(_evaluate, (inner.handle, meant, seen, uniform, place), keep=inner)
