"""The functions of `scipy.special` that array formulas are full of."""

from __future__ import annotations

from lazyarr.ir.ssa import Value
from lazyarr.ops.elementary import coefficients
from lazyarr.ops.elementary.bits import at_most, flip_sign
from lazyarr.ops.elementary.exact import two_product
from lazyarr.ops.elementary.exponential import exp
from lazyarr.ops.elementary.polynomial import horner

# erfc has underflowed by here.
ERFC_LIMIT = 28.0


def _flattened_erfc(size: Value) -> Value:
    """exp(x * x) erfc(x), for 0 <= x <= `ERFC_LIMIT`."""
    return (1.0 + horner((size - 4.0) / (size + 4.0), coefficients.ERFC)) / size.builder.mad(size, 2.0, 1.0)


def erf(x: Value) -> Value:
    builder, size = x.builder, at_most(abs(x), ERFC_LIMIT)
    near = builder.mad(size, horner(size * size, coefficients.ERF), size)
    far = builder.mad(-exp(-(size * size)), _flattened_erfc(size), 1.0)
    return flip_sign(builder.select(size < 1.0, near, far), x)


def erfc(x: Value) -> Value:
    builder, size = x.builder, at_most(abs(x), ERFC_LIMIT)
    square, lost = two_product(size, size)  # The exponential would magnify the rounding of the square.
    flat = _flattened_erfc(size)
    tail = exp(-square) * builder.mad(-lost, flat, flat)
    return builder.select(x < 0.0, 2.0 - tail, tail)


def expit(x: Value) -> Value:
    return 1.0 / (1.0 + exp(-x))
