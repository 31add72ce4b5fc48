"""Random numbers that vectorise: SplitMix64 (Steele, Lea and Flood 2014), whose i-th output is a hash of i."""

from typing import Any

import numpy as np

from irlx.arrays import Floats, Ints
from irlx.compiled.jit import inline, kernel
from irlx.compiled.vector import float_from_bits, log

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ONE = int(np.float64(1).view(np.int64))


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


@kernel
def fill_uniform(stream: Ints, out: Floats) -> None:
    counter = stream[0]
    for i in range(out.size):
        counter += _INCREMENT
        out[i] = _uniform_at(counter)
    stream[0] = counter
