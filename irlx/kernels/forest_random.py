"""Random numbers that vectorise: SplitMix64 (Steele, Lea and Flood 2014), whose i-th output is a hash of i."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from irlx.arrays import Floats, Ints
from irlx.kernels.jit import inline, kernel
from irlx.kernels.vector import _float_from_bits

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_ONE, _ROOT_HALF = (int(np.float64(x).view(np.int64)) for x in (1.0, 0.5**0.5))


@intrinsic
def _bits_of(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.int64))

    return types.int64(types.float64), generate


@inline
def log(x: float) -> float:
    """log(x) to about 1e-15, for finite x of at least 1e-307. Unlike the C library's, it vectorises."""
    bits: int = _bits_of(x)  # type: ignore[call-arg]
    power = (bits - _ROOT_HALF) >> 52
    mantissa = _float_from_bits(bits - (power << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    t = s * s
    high = 2 / 9 + t * (2 / 11 + t * (2 / 13 + t * (2 / 15 + t * (2 / 17))))
    return np.int32(power) * 0.6931471805599453 + s * (
        2.0 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * high)))
    )


@inline
def _uniform_at(counter: Any) -> float:
    z = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return _float_from_bits(np.int64(z >> np.uint64(12)) | _ONE | 1) - 1.0  # type: ignore[call-arg]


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
