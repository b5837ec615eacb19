"""Scalar functions that still let LLVM vectorise the loop around them, as the built-ins do not."""

import math
from collections.abc import Callable

import numpy as np

from hedgerow.jit.decorators import fused
from hedgerow.jit.mode import compiler

# Stands in for a sleeper's value in a minimum or maximum. With infinity LLVM would not vectorise.
FAR = 1e300

_LOG2_E = 1 / math.log(2)
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_TAYLOR = tuple(1 / math.factorial(power) for power in range(14))
_UNDERFLOW = -700.0
_ATANH = tuple(2 / (2 * power + 1) for power in range(1, 11))
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD

# `max` and `min` of two floats, neither of which may be NaN.
larger: Callable[[float, float], float] = compiler.larger
smaller: Callable[[float, float], float] = compiler.smaller


@fused
def quotient(value: float, divisor: float, inverse: float) -> float:
    """value / divisor, given 1 / divisor. Three multiplications are quicker than a division."""
    rough = value * inverse
    return rough + (value - rough * divisor) * inverse


@fused
def decay(exponent: float) -> float:
    """exp(exponent) for an exponent of at most 0, to rounding. It is 0 below about 1e-304."""
    clipped = larger(exponent, _UNDERFLOW)
    twos = np.rint(clipped * _LOG2_E)
    x = clipped - twos * _LN2_HIGH - twos * _LN2_LOW
    # The series is split by powers of x, so that its pieces can be worked out side by side.
    c, x2 = _TAYLOR, x * x
    x4 = x2 * x2
    low = c[2] + c[3] * x + (c[4] + c[5] * x) * x2
    middle = c[6] + c[7] * x + (c[8] + c[9] * x) * x2
    high = c[10] + c[11] * x + (c[12] + c[13] * x) * x2
    series = 1.0 + (x + x2 * (low + x4 * (middle + x4 * high)))
    # Adding 2**52 leaves the biased exponent in the low bits. AVX2 cannot convert to integers.
    biased = np.float64(twos + (2.0**52 + 1023)).view(np.int64)
    power_of_two = np.int64(biased << 52).view(np.float64)
    value = series * power_of_two
    return value if exponent > _UNDERFLOW else 0.0


@fused
def logarithm(value: float) -> float:
    """ln(value) for a positive, normal number, to rounding."""
    bits = np.float64(value).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    near_one = np.int64(bits - (twos << 52)).view(np.float64)
    x = (near_one - 1.0) / (near_one + 1.0)
    c, x2 = _ATANH, x * x
    x4 = x2 * x2
    low = c[0] + c[1] * x2 + (c[2] + c[3] * x2) * x4
    high = c[4] + c[5] * x2 + (c[6] + c[7] * x2 + (c[8] + c[9] * x2) * x4) * x4
    series = 2.0 * x + x * x2 * (low + x4 * x4 * high)
    return twos * _LN2_HIGH + (series + twos * _LN2_LOW)
