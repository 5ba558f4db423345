"""Logarithms: with x = 2**k (1 + f) and 1 + f within a factor sqrt(2) of 1, log(x) is k log(2) + log(1 + f)."""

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
)
from lazyarr.ops.elementary.exponential import LN2, LOG2_E
from lazyarr.ops.elementary.polynomial import horner

LOG10_E = 0.4342944819032518


def log(x: Value) -> Value:
    return natural_log(*decompose(x))


def log2(x: Value) -> Value:
    k, f = decompose(x)
    return x.builder.mad(_small_log1p(f), LOG2_E, k)


def log10(x: Value) -> Value:
    # Only the last sum rounds by much, which is what makes the powers of ten exact.
    high, low = coefficients.LOG10_2[x.type]
    k, f = decompose(x)
    return x.builder.mad(k, high, x.builder.mad(_small_log1p(f), LOG10_E, k * low))


def log1p(x: Value) -> Value:
    return flip_sign(abs(natural_log(*decompose_one_plus(x))), x)  # The sum 1 + x forgets the sign of a zero.


def natural_log(k: Value, f: Value) -> Value:
    """log(2**k (1 + f))."""
    if k.builder.has_fma:
        return k.builder.mad(k, LN2, _small_log1p(f))
    high, low = coefficients.LN2[k.type]
    return k * high + (k * low + _small_log1p(f))


def _small_log1p(f: Value) -> Value:
    """log(1 + f) is 2 arctanh(s) for s = f / (2 + f), which needs a third of the terms of a series in f.

    The leading term 2 s is written as f - s f, so that the rounding of s touches only a correction.
    """
    s = f / (f + 2.0)
    z = s * s
    return f.builder.mad(s, f.builder.mad(z, horner(z, coefficients.LOG), -f), f)


def decompose(x: Value) -> tuple[Value, Value]:
    """(k, f) with x = 2**k (1 + f) exactly. Where log(x) is infinite or NaN, so is k, and f is finite."""
    builder = x.builder
    unusual = x.ne(clamp(x, SMALLEST_NORMAL[x.type], 2.0 ** BIAS[x.type]))
    # The two arms agree in the usual lanes, so no mask has to be kept for blending them.
    k, f = builder.branch(builder.any_lane(unusual), lambda: _decompose_any(x), lambda: _decompose_normal(x))
    return k, f


def decompose_one_plus(x: Value) -> tuple[Value, Value]:
    """`decompose(1 + x)`, with what that sum loses put back into f."""
    total = x + 1.0
    k, f = _decompose_normal(total)
    inverse_power = inverse_power_of_two(_shifted(total))
    f = x.builder.mad(x - (total - 1.0), inverse_power, f)
    no_inverse = total.ne(clamp(total, SMALLEST_NORMAL[x.type], 1 / SMALLEST_NORMAL[x.type]))
    k, f = x.builder.rarely(no_inverse, lambda: _with_limits(total, *_decompose_normal(total)), (k, f))
    return k, f


def _shifted(x: Value) -> Value:
    """The bits of x, moved up so that the exponent field steps at sqrt(2) instead of at 2."""
    return bits_of(x) + ((BIAS[x.type] << FRACTION_BITS[x.type]) - _root_half_bits(x))


def _root_half_bits(x: Value) -> int:
    width = FRACTION_BITS[x.type]
    return ((BIAS[x.type] - 1) << width) + int((math.sqrt(2) - 1) * 2**width)


def _decompose_normal(x: Value) -> tuple[Value, Value]:
    width, bias, shifted = FRACTION_BITS[x.type], BIAS[x.type], _shifted(x)
    # Written into the low bits of 2**width, the exponent field counts in ones.
    k = from_bits((shifted >> width) | ((bias + width) << width)) - (2.0**width + bias)
    return k, from_bits((shifted & ((1 << width) - 1)) + _root_half_bits(x)) - 1.0


def _decompose_any(x: Value) -> tuple[Value, Value]:
    select, width = x.builder.select, FRACTION_BITS[x.type]
    subnormal = x < SMALLEST_NORMAL[x.type]
    k, f = _decompose_normal(select(subnormal, x * 2.0**width, x))
    return _with_limits(x, select(subnormal, k - width, k), f)


def _with_limits(x: Value, k: Value, f: Value) -> tuple[Value, Value]:
    select = x.builder.select
    k = select(x > 0.0, select(x < math.inf, k, x), math.nan)
    return select(x.eq(0.0), -math.inf, k), f
