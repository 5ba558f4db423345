"""Inverse trigonometric functions: a symmetry moves the argument to where an odd polynomial converges quickly."""

from __future__ import annotations

import math

from lazyarr.ir.ssa import Value
from lazyarr.ops.elementary import coefficients
from lazyarr.ops.elementary.bits import flip_sign, top_bit
from lazyarr.ops.elementary.polynomial import Table, horner


def arcsin(x: Value) -> Value:
    folded, angle = _folded_arcsin(abs(x))
    return flip_sign(x.builder.select(folded, x.builder.mad(angle, -2.0, math.pi / 2), angle), x)


def arccos(x: Value) -> Value:
    select = x.builder.select
    folded, angle = _folded_arcsin(abs(x))
    of_size = select(folded, angle + angle, math.pi / 2 - angle)
    return select(x < 0.0, math.pi - of_size, of_size)


def arctan(x: Value) -> Value:
    return flip_sign(_first_quadrant(abs(x), x.builder.const(1.0, x.type), ties=False), x)


def arctan2(y: Value, x: Value) -> Value:
    angle = _first_quadrant(abs(y), abs(x), ties=True)
    return flip_sign(x.builder.select(top_bit(x), math.pi - angle, angle), y)


def _folded_arcsin(size: Value) -> tuple[Value, Value]:
    """Whether size > 1/2, and if so arccos(size) / 2 = arcsin(sqrt((1 - size) / 2)), else arcsin(size)."""
    builder = size.builder
    gap = builder.mad(size, -0.5, 0.5)
    # The two arguments cross at 1/2, so `min` picks the right one. Beyond 1 it passes on the NaN of the root.
    r = builder.apply("min", size, builder.apply("sqrt", gap))
    return size > 0.5, _odd_series(r, builder.apply("min", size * size, gap), coefficients.ARCSIN)


def _first_quadrant(y: Value, x: Value, *, ties: bool) -> Value:
    """The angle of a point with x, y >= 0. With `ties`, x and y may be both 0 or both infinite."""
    builder = x.builder
    # With the operands in opposite orders, a NaN in either reaches the quotient.
    slope = builder.apply("min", x, y) / builder.apply("max", y, x)
    if ties:
        slope = builder.select(x.eq(y), builder.select(x.eq(0.0), x, 1.0), slope)
    angle = _odd_series(slope, slope * slope, coefficients.ARCTAN)
    return builder.select(y > x, math.pi / 2 - angle, angle)


def _odd_series(r: Value, square: Value, table: Table) -> Value:
    return r.builder.mad(r * square, horner(square, table), r)
