"""Exponentials: with x = k log(2) + r for a whole k and a small r, exp(x) is 2**k times a polynomial in r."""

from __future__ import annotations

from lazyarr.ir.ssa import Value
from lazyarr.ops.elementary import coefficients
from lazyarr.ops.elementary.bits import BIAS, FRACTION_BITS, Integer, clamp, nearest_integer, power_of_two
from lazyarr.ops.elementary.polynomial import horner

LN2 = 0.6931471805599453
LOG2_E = 1.4426950408889634

# The largest |k| that `scale` takes. It is far into overflow and underflow, so clamping to it changes no result,
# and exp(-inf) rounds straight to 0 without the slow path that processors have for subnormal products.
MAX_SCALE = {type: 2 * (bias - 1) for type, bias in BIAS.items()}


def exp(x: Value) -> Value:
    mad, limit = x.builder.mad, MAX_SCALE[x.type] * LN2
    k, r = reduce_by_ln2(clamp(x, -limit, limit), 2 * BIAS[x.type])
    return scale(mad(r, mad(r, horner(r, coefficients.EXP), 1.0), 1.0), k)


def exp2(x: Value) -> Value:
    x = clamp(x, -MAX_SCALE[x.type], MAX_SCALE[x.type])
    k = nearest_integer(x, offset=2 * BIAS[x.type])
    r = x - k.value
    return scale(x.builder.mad(r, horner(r, coefficients.EXP2), 1.0), k)


def expm1(x: Value) -> Value:
    quarter = quarter_expm1(clamp(x, -(FRACTION_BITS[x.type] + 4) * LN2, QUARTER_LIMIT[x.type]))
    return unless_tiny(x, quarter * 4.0)


def reduce_by_ln2(x: Value, offset: int) -> tuple[Integer, Value]:
    """(k, r) with x = k log(2) + r and |r| <= log(2) / 2. The bits of k have `offset` added."""
    high, low = coefficients.LN2[x.type]
    k = nearest_integer(x, LOG2_E, offset)
    return k, x.builder.mad(k.value, -low, x.builder.mad(k.value, -high, x))


def scale(x: Value, k: Integer) -> Value:
    """x * 2**k, for x near 1 and a k whose offset is twice the bias.

    2**k need not be a float, but its halves are. The second product overflows or rounds to a subnormal as it should.
    """
    half = k.bits >> 1
    return x * power_of_two(half) * power_of_two(k.bits - half)


def small_expm1(r: Value) -> Value:
    """exp(r) - 1 for |r| <= log(2) / 2."""
    return r.builder.mad(r * r, horner(r, coefficients.EXP), r)


# exp(x) / 4 is still finite here, while exp(x) / 2, and with it sinh and cosh, has overflowed.
QUARTER_LIMIT = {type: (bias + 2.25) * LN2 for type, bias in BIAS.items()}


def quarter_expm1(x: Value) -> Value:
    """(exp(x) - 1) / 4, up to `QUARTER_LIMIT` and for x not far below 0."""
    k, r = reduce_by_ln2(x, BIAS[x.type] - 2)
    power = power_of_two(k.bits)
    return x.builder.mad(power, small_expm1(r), power - 0.25)


def unless_tiny(x: Value, result: Value) -> Value:
    """For a function that starts as x + O(x * x): keep the sign of a zero and the last bits of a subnormal."""
    return x.builder.select(abs(x) < 2.0 ** -(FRACTION_BITS[x.type] + 2), x, result)
