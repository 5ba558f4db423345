"""Holds float16 numbers in float32 values, on targets that need not know the format."""

import math

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, I32, U16

_LARGEST = 65504.0
_SMALLEST_NORMAL = 2.0**-14
_INFINITY_BITS = 0x7C00
_WIDENING = 23 - 10  # how many more fraction bits a float32 has
_REBIAS = (127 - 15) << 23


def from_bits(bits: Value) -> Value:
    """The float32 that equals the float16 stored as `bits`."""
    b, wide = bits.builder, bits.to(I32)
    size = wide & 0x7FFF
    normal = (size << _WIDENING) + _REBIAS
    finite = b.select(size < 0x400, (size.to(F32) * 2.0**-24).bitcast(I32), normal)
    magnitude = b.select(size < _INFINITY_BITS, finite, normal + _REBIAS)
    return (magnitude | (wide ^ size) << 16).bitcast(F32)


def to_bits(x: Value) -> Value:
    """The bits of the float16 that equals `x`."""
    b, size = x.builder, abs(x)
    shifted = size.bitcast(I32) >> _WIDENING
    normal = b.select(size <= _LARGEST, shifted - (_REBIAS >> _WIDENING), shifted & 0x7FFF)
    # The floats next to 0.5 are as far apart as the subnormal float16s, so the sum counts those in its low bits.
    magnitude = b.select(size < _SMALLEST_NORMAL, (size + 0.5).bitcast(I32) & 0x3FF, normal)
    return (magnitude | (x.bitcast(I32) >> 16) & 0x8000).to(U16)


def nearest(x: Value) -> Value:
    """Round a float32 or a float64 to float16, once."""
    b, integer = x.builder, x.type.signed
    size = b.apply("min", 2 * _LARGEST, abs(x))
    binade = (size.bitcast(integer) & b.const(math.inf, x.type).bitcast(integer)).bitcast(x.type)
    # The last place of this number is that of the float16, so adding it does the rounding.
    ballast = b.apply("max", binade, _SMALLEST_NORMAL) * 2.0 ** (_WIDENING if x.type is F32 else 52 - 10)
    rounded = size + ballast - ballast
    return b.apply("copysign", b.select(rounded > _LARGEST, math.inf, rounded), x).to(F32)
