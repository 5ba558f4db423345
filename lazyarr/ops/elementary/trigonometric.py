"""Sine, cosine and tangent: with x = k pi/2 + r and |r| <= pi/4, each is a function of r chosen by k modulo 4."""

from __future__ import annotations

import math

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, F64
from lazyarr.ops.elementary import coefficients
from lazyarr.ops.elementary.bits import flip_sign, nearest_integer, top_bit
from lazyarr.ops.elementary.polynomial import horner

# By type and FMA: up to here the pieces of pi/2 give r in full, even for the floats closest to a multiple of pi/2.
# Larger angles need hundreds of bits of pi and go to the C library, flaws included: glibc, and so NumPy, is
# 7 ULP off for cos(563416747700.2246).
MAX_REDUCED = {(F32, False): 2.0**17, (F32, True): 2.0**17, (F64, False): 1.5 * 2.0**20, (F64, True): 2.0**32}


def sin(x: Value) -> Value:
    quadrant, r = _reduce(x)
    return _unless_huge("sin", x, _sine(quadrant, r))


def cos(x: Value) -> Value:
    quadrant, r = _reduce(x)
    return _unless_huge("cos", x, _sine(quadrant + 1, r))


def tan(x: Value) -> Value:
    # The odd quadrants need a division anyway, and r cot(r) has a much shorter series than tan(r).
    builder = x.builder
    quadrant, r = _reduce(x)
    z = r * r
    r_cot = builder.mad(z, horner(z, coefficients.COT), 1.0)
    odd = top_bit(quadrant << (x.type.bits - 1))
    return _unless_huge("tan", x, builder.select(odd, r_cot, r) / builder.select(odd, -r, r_cot))


def _sine(quadrant: Value, r: Value) -> Value:
    """sin(quadrant pi/2 + r).

    One longer polynomial over half a turn would save a few operations, but it wobbles around 1 at the peaks.
    This way cos(0) is 1, nothing exceeds 1, and the sine and cosine of one angle share nearly all their work.
    """
    builder, z = r.builder, r * r
    cube = builder.mad(r, z, 0.0)  # Adding 0 makes the cube of -0 positive, so that the sum below stays -0.
    sine = builder.mad(cube, horner(z, coefficients.SIN), r)
    cosine = builder.mad(z, horner(z, coefficients.COS if builder.has_fma else coefficients.COS_WITHOUT_FMA), 1.0)
    odd = top_bit(quadrant << (r.type.bits - 1))
    return flip_sign(builder.select(odd, cosine, sine), quadrant << (r.type.bits - 2))


def _reduce(x: Value) -> tuple[Value, Value]:
    """The low bits of k, and r. The subtractions that cancel are exact, so r is accurate however small it is."""
    k = nearest_integer(x, 2 / math.pi)
    if x.builder.has_fma:
        for piece in coefficients.HALF_PI[x.type]:
            x = x.builder.mad(k.value, -piece, x)
        return k.bits, x
    first, second, third, fourth = coefficients.HALF_PI_SHORT[F64]
    turns = k.value.to(F64)
    r = x.to(F64) - turns * first
    if x.type is F32:
        return k.bits, (r - turns * (second + third)).to(F32)
    # Only one rounding may be of the size of r, so this one is undone. Subtracting all corrections keeps a -0.
    high = r - turns * second
    excess = (high - r) + turns * second
    return k.bits, (high - (excess + turns * third)) - turns * fourth


def _unless_huge(name: str, x: Value, usual: Value) -> Value:
    builder = x.builder
    huge = abs(x) > MAX_REDUCED[x.type, builder.has_fma]
    return builder.rarely(huge, lambda: [builder.libm(name, x)], [usual])[0]
