"""Hyperbolic functions and their inverses, written over expm1 and log1p so that nothing cancels near 0."""

from __future__ import annotations

import math

from lazyarr.ir.ssa import Value
from lazyarr.ops.elementary.bits import BIAS, FRACTION_BITS, at_most, flip_sign, nearest_integer, power_of_two
from lazyarr.ops.elementary.exponential import LN2, LOG2_E, QUARTER_LIMIT, quarter_expm1, small_expm1, unless_tiny
from lazyarr.ops.elementary.logarithm import decompose_one_plus, natural_log


def sinh(x: Value) -> Value:
    # With e = expm1(|x|) this is (e + e / (e + 1)) / 2.
    quarter = quarter_expm1(at_most(abs(x), QUARTER_LIMIT[x.type]))
    size = x.builder.mad(quarter / (quarter + 0.25), 0.5, quarter + quarter)
    return unless_tiny(x, flip_sign(size, x))


def cosh(x: Value) -> Value:
    quarter_exp = quarter_expm1(at_most(abs(x), QUARTER_LIMIT[x.type])) + 0.25
    return x.builder.mad(quarter_exp, 2.0, 0.125 / quarter_exp)


def tanh(x: Value) -> Value:
    """e / (e + 2) for e = expm1(2 |x|), which cannot exceed 1."""
    mad = x.builder.mad
    saturated = (FRACTION_BITS[x.type] + 5) * LN2 / 2  # From here on e + 2 rounds to e.
    size = at_most(abs(x), saturated)
    k = nearest_integer(size, 2 * LOG2_E, BIAS[x.type])
    # One piece of log(2) is enough: its error grows with k, but tanh flattens faster.
    r = mad(k.value, -LN2, size + size)
    power = power_of_two(k.bits)
    e = mad(power, small_expm1(r), power - 1.0)
    return flip_sign(e / (e + 2.0), x)


def arcsinh(x: Value) -> Value:
    size, square = abs(x), x * x
    excess = size + square / (1.0 + x.builder.apply("sqrt", square + 1.0))
    return flip_sign(_log_of_root_sum(size, excess), x)


def arccosh(x: Value) -> Value:
    builder, gap = x.builder, x - 1.0
    excess = gap + builder.apply("sqrt", builder.mad(gap, gap, gap + gap))
    return _log_of_root_sum(x, builder.select(x < 1.0, math.nan, excess))


def arctanh(x: Value) -> Value:
    size = abs(x)
    return flip_sign(natural_log(*decompose_one_plus((size + size) / (1.0 - size))) * 0.5, x)


def _log_of_root_sum(x: Value, excess: Value) -> Value:
    """log(x + sqrt(x * x +- 1)), given that sum less 1. For a large x, whose square may overflow, it is log(2 x)."""
    select = x.builder.select
    large = x > 2.0 ** FRACTION_BITS[x.type]
    k, f = decompose_one_plus(select(large, x, excess))
    return natural_log(select(large, k + 1.0, k), f)
