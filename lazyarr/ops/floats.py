"""Real operations that need no approximation of their own: selection, remainders and the parts of a float."""

from __future__ import annotations

import math

import numpy as np

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, I32, Type
from lazyarr.ops import elementary, half
from lazyarr.ops.elementary.bits import BIAS, FRACTION_BITS
from lazyarr.ops.elementary.exact import two_product

# Classes and signs


def isnan(x: Value) -> Value:
    return x.ne(x)


def isinf(x: Value) -> Value:
    return abs(x).eq(math.inf)


def isfinite(x: Value) -> Value:
    return abs(x) < math.inf


def copysign(x: Value | float, sign: Value) -> Value:
    return sign.builder.apply("copysign", x, sign)


def sign(x: Value) -> Value:
    return x.builder.select(abs(x) > 0, copysign(1, x), abs(x))


def heaviside(x: Value, at_zero: Value) -> Value:
    b = x.builder
    return b.select(x.eq(0), at_zero, b.select(x > 0, 1, b.apply("max", 0, x)))


# Extremes. Between 0.0 and -0.0 they give the second operand, as NumPy's vector loops do on x86.


def maximum(x: Value, y: Value) -> Value:
    return x.builder.select(isnan(x), x, x.builder.apply("max", x, y))


def minimum(x: Value, y: Value) -> Value:
    return x.builder.select(isnan(x), x, x.builder.apply("min", x, y))


def fmax(x: Value, y: Value) -> Value:
    return x.builder.select(isnan(y), x, x.builder.apply("max", x, y))


def fmin(x: Value, y: Value) -> Value:
    return x.builder.select(isnan(y), x, x.builder.apply("min", x, y))


def clip(x: Value, low: Value, high: Value) -> Value:
    """A zero that equals a bound keeps its sign, as it does in NumPy between scalar bounds."""
    return minimum(high, maximum(low, x))


# Division with a remainder


def _divides_loosely(x: Value) -> bool:
    """OpenCL allows a quotient of float32 an error of 2.5 ULP."""
    return x.builder.dialect == "opencl" and x.type is F32


def _rounded_quotient(x: Value, y: Value) -> Value:
    """A loose one is corrected by its residual, unless that may underflow."""
    quotient = x / y
    if not _divides_loosely(x):
        return quotient
    corrected = quotient + x.builder.mad(-quotient, y, x) / y
    return x.builder.select(isfinite(corrected) & (abs(y) > 2.0**-100), corrected, quotient)


def fmod(x: Value, y: Value) -> Value:
    """The exact remainder, with the sign of x."""
    b, type = x.builder, x.type
    if _divides_loosely(x):
        return b.libm("fmod", x, y)
    dividend, divisor = abs(x), abs(y)
    # While floats can count this far, the quotient is right or was rounded up to one too many.
    quotient = b.apply("trunc", dividend / divisor)
    high, low = two_product(quotient, divisor)
    rest = dividend - high - low
    rest = b.select(rest < 0, rest + divisor, rest)
    overflows = b.apply("max", dividend, divisor) > 2.0 ** (BIAS[type] - FRACTION_BITS[type])
    hard = (quotient >= 2.0 ** FRACTION_BITS[type]) | overflows
    return b.rarely(hard, lambda: [b.libm("fmod", x, y)], [copysign(rest, x)])[0]


def _opposes(rest: Value, y: Value) -> Value:
    return rest.ne(0) & ((rest < 0) ^ (y < 0))


def remainder(x: Value, y: Value) -> Value:
    rest = fmod(x, y)
    return copysign(x.builder.select(_opposes(rest, y), rest + y, rest), y)


def floor_divide(x: Value, y: Value) -> Value:
    """Python's algorithm, with all of its roundings. It is not floor(x / y): 1 // 0.1 is 9."""
    b, rest = x.builder, fmod(x, y)
    nearly = _rounded_quotient(x - rest, y)
    nearly = b.select(_opposes(rest, y), nearly - 1, nearly)
    whole = b.apply("floor", nearly)
    whole = b.select(nearly - whole > 0.5, whole + 1, whole)
    # Even a zero has the sign of x / y. That division is spelled so as to share the one in `fmod`.
    signs = (x.bitcast(x.type.signed) ^ y.bitcast(x.type.signed)).bitcast(x.type)
    return copysign(b.select(y.eq(0), abs(x) / abs(y), whole), signs)


def fraction(x: Value) -> Value:
    b = x.builder
    return copysign(b.select(isinf(x), 0, x - b.apply("trunc", x)), x)


# Mantissa and exponent


def _frexp(x: Value) -> tuple[Value, Value]:
    """The mantissa, in [0.5, 1), and the exponent as an integer as wide as x. Zeros and non-finite x give (x, 0)."""
    b, integer, shift = x.builder, x.type.signed, FRACTION_BITS[x.type]
    subnormal = abs(x) < 2.0 ** (1 - BIAS[x.type])
    normal = b.select(subnormal, x * 2.0**shift, x)
    biased = (abs(normal).bitcast(x.type.unsigned) >> shift).to(integer)
    power = biased - (BIAS[x.type] - 1)
    scaled = (normal.bitcast(integer) - (power << shift)).bitcast(x.type)
    regular = isfinite(x) & x.ne(0)
    return b.select(regular, scaled, x), b.select(regular, b.select(subnormal, power - shift, power), 0)


def mantissa(x: Value) -> Value:
    return _frexp(x)[0]


def exponent(x: Value) -> Value:
    return _frexp(x)[1].to(I32)


def _two_to(power: Value, type: Type) -> Value:
    return ((power.to(type.signed) + BIAS[type]) << FRACTION_BITS[type]).bitcast(type)


def _clamp(n: Value, limit: int) -> Value:
    return n.builder.apply("min", n.builder.apply("max", n, -limit), limit)


def ldexp(x: Value, n: Value) -> Value:
    limit = BIAS[x.type] - 2

    def in_two_steps() -> list[Value]:
        # Starting from the mantissa keeps the first step exact, so that a subnormal result is rounded only once.
        start, power = _frexp(x)
        total = _clamp(power.to(I32) + _clamp(n, 4 * limit).to(I32), 2 * limit)
        return [start * _two_to(total >> 1, x.type) * _two_to(total - (total >> 1), x.type)]

    return x.builder.rarely((n < -limit) | (n > limit), in_two_steps, [x * _two_to(n, x.type)])[0]


# Neighbours

# From 0.0 towards -0.0 C gives the latter, and so does NumPy for float16 from release 2.5 on.
_HALF_KEEPS_ITS_ZERO = not np.signbit(np.nextafter(np.float16(0), np.float16(-0.0)))


def _next_bits(bits: Value, x: Value, upward: Value) -> Value:
    """The bits of the neighbour of `x`, whose own are `bits`. They count up away from zero."""
    b = x.builder
    off_zero = b.select(upward, b.const(1, bits.type), (1 << bits.type.bits - 1) + 1)
    return b.select(x.eq(0), off_zero, b.select(upward ^ (x < 0), bits + 1, bits - 1))


def nextafter(x: Value, y: Value) -> Value:
    b = x.builder
    moved = _next_bits(x.bitcast(x.type.unsigned), x, x < y).bitcast(x.type)
    return b.select((x < y) | (x > y), moved, maximum(x, y))


def half_nextafter(x: Value, y: Value) -> Value:
    moved = half.from_bits(_next_bits(half.to_bits(x), x, x < y))
    return x.builder.select((x < y) | (x > y), moved, maximum(y, x) if _HALF_KEEPS_ITS_ZERO else maximum(x, y))


def spacing(x: Value) -> Value:
    """The step away from zero."""
    gap = (abs(x).bitcast(x.type.signed) + 1).bitcast(x.type) - abs(x)
    return x.builder.select(x < 0, -gap, gap)


def half_spacing(x: Value) -> Value:
    """For float16 alone NumPy gives the step upward."""
    b = x.builder
    return b.select(isinf(x), math.nan, half_nextafter(x, b.const(math.inf, F32)) - x)


# Angles and log-sums


def _ratio(numerator: float, denominator: float, type: Type) -> float:
    """Divide in `type`, as NumPy does for its constants."""
    return float(np.float32(numerator) / np.float32(denominator)) if type is F32 else numerator / denominator


def radians(x: Value) -> Value:
    return x * _ratio(math.pi, 180, x.type)


def degrees(x: Value) -> Value:
    return x * _ratio(180, math.pi, x.type)


def _gap(x: Value, y: Value) -> Value:
    """-|x - y|, which is 0 for equal infinities too."""
    return x.builder.select(x.eq(y), 0, -abs(x - y))


def logaddexp(x: Value, y: Value) -> Value:
    return x.builder.apply("max", x, y) + elementary.log1p(elementary.exp(_gap(x, y)))


def logaddexp2(x: Value, y: Value) -> Value:
    b = x.builder
    excess = elementary.log1p(elementary.exp2(_gap(x, y))) * math.log2(math.e)
    return b.apply("max", x, y) + b.select(x.eq(y), 1, excess)
