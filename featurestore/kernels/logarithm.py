"""Puts levels on a logarithmic scale and back. NumPy vectorises neither `log1p` nor `expm1`."""

import math

import numpy as np

from featurestore.kernels.compiled import compiled

F = np.float32
LN_2 = math.log(2)
MANTISSA_BITS, BIAS = 23, 127
HALF_ROOT = int(F(math.sqrt(0.5)).view(np.int32))


@compiled(error_model="numpy", fastmath={"contract"})
def logarithm(levels: np.ndarray, floor: float, added: float, factor: float) -> None:
    """Replaces each float32 `x` by `factor * log(max(x, floor) + added)`. `added` is 0 or 1."""
    least, shift, lacking, twice = F(floor), F(added), F(1 - added), F(2 * factor)
    octave = F(factor * LN_2)
    for i in range(len(levels)):
        level = max(levels[i], least)
        # The sum is (1 + rest) * 2**exponent, with 1 + rest between sqrt(1/2) and sqrt(2).
        bits = F(level + shift).view(np.int32)
        exponent = np.int32(bits - HALF_ROOT) >> MANTISSA_BITS
        mantissa = np.int32(bits - (exponent << MANTISSA_BITS)).view(np.float32)
        # Near 1, the level itself has the digits that the sum has lost.
        rest = mantissa - F(1) if exponent else level - lacking
        # log(1 + rest) is 2 artanh(s), whose series is exact to float32 after five terms.
        s = rest / (rest + F(2))
        q = s * s
        tail = q * (F(1 / 3) + q * (F(1 / 5) + q * (F(1 / 7) + q * F(1 / 9))))
        # The last term is zero, unless the level is NaN or infinite.
        levels[i] = F(np.int32(exponent)) * octave + twice * (s + s * tail) + levels[i] * F(0)


@compiled(error_model="numpy", fastmath={"contract"})
def exponential(values: np.ndarray, levels: np.ndarray, added: float, factor: float) -> None:
    """Undoes `logarithm`: fills float32 `levels` with `exp(values / factor) - added`."""
    shift, octaves = F(added), 1 / (factor * LN_2)
    for i in range(len(values)):
        # The level is 2**exponent * (1 + rest), with the same range of `rest` as above.
        wanted = values[i] * octaves
        exponent = np.rint(F(wanted))
        exponent = exponent if exponent > F(1 - BIAS) else F(1 - BIAS)
        exponent = exponent if exponent < F(BIAS) else F(BIAS)
        r = F(wanted - exponent) * F(LN_2)
        r = F(-1) if r < F(-1) else r
        tail = F(1 / 24) + r * (F(1 / 120) + r * (F(1 / 720) + r * F(1 / 5040)))
        rest = r + r * r * (F(1 / 2) + r * (F(1 / 6) + r * tail))
        power = np.int32((np.int32(exponent) + BIAS) << MANTISSA_BITS).view(np.float32)
        levels[i] = power * rest + (power - shift)
