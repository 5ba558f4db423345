"""x**y as exp(y log(x)).

The exponential turns an absolute error of y log(x) into a relative one, and y log(x) reaches 745, so the logarithm
needs ten bits more than the result. Float32 finds them in float64, and float64 in pairs of floats. A result that
is representable is approached to within half an ULP before the last rounding, and therefore comes out exact.
"""

from __future__ import annotations

import math

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, F64
from lazyarr.ops.elementary import coefficients
from lazyarr.ops.elementary.bits import BIAS, FRACTION_BITS, clamp, nearest_integer, power_of_two, top_bit
from lazyarr.ops.elementary.exact import ordered_two_sum, two_product
from lazyarr.ops.elementary.exponential import LN2, LOG2_E, MAX_SCALE, scale
from lazyarr.ops.elementary.logarithm import decompose
from lazyarr.ops.elementary.polynomial import horner

# This exponent is even, and takes any base but 1 and -1 to 0 or infinity, so it can stand for all larger ones.
MAX_EXPONENT = 2.0**64


def power(x: Value, y: Value) -> Value:
    builder = x.builder
    y = clamp(y, -MAX_EXPONENT, MAX_EXPONENT)
    k, f = decompose(abs(x))
    size = _float32_power(k, f, y) if x.type is F32 else _float64_power(k, f, y)
    size = builder.select(y.eq(0.0) | x.eq(1.0), 1.0, size)  # even if the other operand is NaN
    return builder.rarely(top_bit(x), lambda: [_of_negative_base(x, y, size)], [size])[0]


def _of_negative_base(x: Value, y: Value, size: Value) -> Value:
    select = x.builder.select
    whole = _is_whole(y)
    signed = select(whole & ~_is_whole(y * 0.5), -size, size)
    return select(~whole & (x < 0.0) & (x > -math.inf), math.nan, signed)


def _is_whole(x: Value) -> Value:
    size, all_whole = abs(x), 2.0 ** FRACTION_BITS[x.type]
    return (size >= all_whole) | ((size + all_whole) - all_whole).eq(size)


def _float32_power(k: Value, f: Value, y: Value) -> Value:
    mad, f = y.builder.mad, f.to(F64)
    s = f / (f + 2.0)
    log2 = mad(s, horner(s * s, coefficients.ROUGH_LOG2), k.to(F64))
    exponent = clamp(y.to(F64) * log2, -MAX_SCALE[F32], MAX_SCALE[F32])
    n = nearest_integer(exponent, offset=BIAS[F64])
    r = exponent - n.value
    return (mad(r, horner(r, coefficients.ROUGH_EXP2), 1.0) * power_of_two(n.bits)).to(F32)


def _float64_power(k: Value, f: Value, y: Value) -> Value:
    log, log_low = _precise_log(k, f)
    high, low = two_product(y, log)
    return _precise_exp(high, y.builder.mad(y, log_low, low))


def _precise_log(k: Value, f: Value) -> tuple[Value, Value]:
    """log(2**k (1 + f)) to 62 bits, as high + low: k log(2) + 2 s + s**3 (2/3 + ...) for s = f / (2 + f)."""
    mad = k.builder.mad
    s = f / (f + 2.0)
    z, z_low = two_product(s, s)
    cube, cube_low = two_product(z, s)
    cube_low = mad(z_low, s, cube_low)

    two_thirds, two_thirds_low = coefficients.TWO_THIRDS[F64]
    beyond = mad(z, horner(z, coefficients.PRECISE_LOG), two_thirds_low)
    series, series_low = ordered_two_sum(k.builder.const(two_thirds, F64), beyond)
    tail, low = two_product(cube, series)
    low = mad(cube, series_low, mad(cube_low, series, low))

    # The division left a remainder f - s (2 + f). It adds remainder / (1 + s) to the logarithm.
    product, product_low = two_product(s, f)
    remainder = (mad(s, -2.0, f) - product) - product_low
    low = mad(mad(remainder, -s, remainder), mad(z, z, z) + 1.0, low)

    ln2, ln2_low = coefficients.LN2[F64]
    of_mantissa, first_loss = ordered_two_sum(s + s, tail)
    high, second_loss = ordered_two_sum(k * ln2, of_mantissa)
    return high, mad(k, ln2_low, low + first_loss + second_loss)


def _precise_exp(high: Value, low: Value) -> Value:
    """exp(high + low). Where `high` alone settles the result, `low` may be anything."""
    builder, limit = high.builder, MAX_SCALE[F64] * LN2
    low = builder.select(abs(high) < limit, low, 0.0)
    high = clamp(high, -limit, limit)
    ln2, ln2_low = coefficients.LN2[F64]
    n = nearest_integer(high, LOG2_E, 2 * BIAS[F64])
    r = builder.mad(n.value, -ln2, high) + builder.mad(n.value, -ln2_low, low)
    head, lost = ordered_two_sum(builder.const(1.0, F64), r)
    return scale(head + builder.mad(r * r, horner(r, coefficients.EXP), lost), n)
