"""The cube root and the hypotenuse, each worked out near 1 and scaled back by a power of two."""

from __future__ import annotations

import math

from lazyarr.ir.ssa import Value
from lazyarr.ops.elementary import coefficients
from lazyarr.ops.elementary.bits import (
    BIAS,
    FRACTION_BITS,
    SMALLEST_NORMAL,
    bits_of,
    clamp,
    flip_sign,
    from_bits,
    inverse_power_of_two,
    nearest_integer,
    power_of_two,
)
from lazyarr.ops.elementary.logarithm import decompose
from lazyarr.ops.elementary.polynomial import horner

CBRT2 = 1.2599210498948732


def cbrt(x: Value) -> Value:
    builder = x.builder
    k, f = decompose(abs(x))
    third = nearest_integer(k, 1 / 3, BIAS[x.type])
    rest = builder.mad(third.value, -3.0, k)
    cube = (f + 1.0) * _small_power(2.0, rest)
    guess = horner(f, coefficients.CBRT) * _small_power(CBRT2, rest)
    # Cut to half its bits, the guess has an exact square. The residual is then so good that exact roots come out.
    guess = from_bits(bits_of(guess) & (-1 << (FRACTION_BITS[x.type] // 2 + 1)))
    residual = builder.mad(guess * guess, -guess, cube)
    # One step of Halley's method triples the correct bits.
    root = builder.mad(guess, residual / builder.mad(residual, -2.0, cube * 3.0), guess)
    return builder.select(abs(k) < math.inf, flip_sign(root * power_of_two(third.bits), x), x)


def _small_power(base: float, exponent: Value) -> Value:
    """base**exponent for an exponent of -1, 0 or 1, by the parabola through those three points."""
    mad = exponent.builder.mad
    return mad(exponent, mad(exponent, (base + 1 / base) / 2 - 1, (base - 1 / base) / 2), 1.0)


def hypot(x: Value, y: Value) -> Value:
    builder, width, tiny = x.builder, FRACTION_BITS[x.type], SMALLEST_NORMAL[x.type]
    x, y = abs(x), abs(y)
    # In units of the larger side's power of two, no square overflows and none that matters underflows.
    larger = bits_of(clamp(builder.apply("max", x, y), tiny, 1 / tiny))
    inverse = inverse_power_of_two(larger)
    a, b = x * inverse, y * inverse
    length = builder.apply("sqrt", builder.mad(a, a, b * b)) * from_bits(larger & (-1 << width))
    return builder.select(x.eq(math.inf) | y.eq(math.inf), math.inf, length)  # even if the other side is NaN
