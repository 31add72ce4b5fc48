"""Random numbers that vectorise: SplitMix64 (Steele, Lea and Flood 2014), whose i-th output is a hash of i."""

import math
from typing import Any

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import float_from_bits, log

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ONE = int(np.float64(1).view(np.int64))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8))


@inline
def _uniform_at(counter: Any) -> float:
    z = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return float_from_bits(np.int64(z >> np.uint64(12)) | _ONE | 1) - 1.0


@inline
def uniform(stream: Ints) -> float:
    """A draw strictly between 0 and 1."""
    stream[0] += _INCREMENT
    return _uniform_at(stream[0])


@inline
def exponential(stream: Ints) -> float:
    """A standard exponential draw: a Metropolis move passes if this plus its log ratio is positive."""
    return -log(uniform(stream))


@inline
def skip(stream: Ints, count: int) -> Any:
    """Set the next `count` draws aside. Returns the counter from which `uniform_after` gives them."""
    counter = stream[0]
    stream[0] = counter + np.uint64(count) * _INCREMENT
    return counter


@inline
def uniform_after(counter: Any, i: int) -> float:
    """Draw i, from 0, of those that `skip` set aside."""
    return _uniform_at(counter + np.uint64(i + 1) * _INCREMENT)


@inline
def normal_pair(u: float, v: float) -> tuple[float, float]:
    """Two standard normals from two uniforms (Box and Muller). The angle is doubled twice from a series' range."""
    x, c = (v - 0.5) * (math.pi / 2), _SINE
    t = x * x
    sine = x * (c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * (c[4] + t * (c[5] + t * (c[6] + t * c[7])))))))
    sine, cosine = 2.0 * sine * math.sqrt(1.0 - sine * sine), 1.0 - 2.0 * sine * sine
    radius = math.sqrt(-2.0 * log(u))
    return radius * (1.0 - 2.0 * sine * sine), radius * 2.0 * sine * cosine


@kernel
def fill_uniform(stream: Ints, out: Floats) -> None:
    counter = stream[0]
    for i in range(out.size):
        counter += _INCREMENT
        out[i] = _uniform_at(counter)
    stream[0] = counter
