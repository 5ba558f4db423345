"""Works on the sign and exponent fields of floats, with only what every vector unit has.

SSE2 cannot round a float to an integer, and AVX2 cannot convert between 64-bit integers and floats.
Adding a large constant does both: the sum has no bits left for a fraction, so its low bits are the integer.
"""

from __future__ import annotations

from typing import NamedTuple

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, F64, Type

FRACTION_BITS = {F32: 23, F64: 52}
BIAS = {F32: 127, F64: 1023}
SMALLEST_NORMAL = {type: 2.0 ** (1 - bias) for type, bias in BIAS.items()}


class Integer(NamedTuple):
    """A small whole number in two forms."""

    value: Value  # as a float
    bits: Value  # unsigned, and right only in its low bits, where it is the number plus the offset asked for


def nearest_integer(x: Value, factor: float = 1.0, offset: int = 0) -> Integer:
    """x * factor, rounded. It must be below 2**51 in size (2**22 in float32)."""
    shift = 1.5 * 2.0 ** FRACTION_BITS[x.type] + offset
    shifted = x + shift if factor == 1 else x.builder.mad(x, factor, shift)
    return Integer(shifted - shift, bits_of(shifted))


def bits_of(x: Value) -> Value:
    return x.bitcast(x.type.unsigned)


def from_bits(bits: Value) -> Value:
    return bits.bitcast(_float_type(bits))


def _float_type(bits: Value) -> Type:
    return F32 if bits.type.bits == 32 else F64


def power_of_two(biased: Value) -> Value:
    """The float whose exponent field is the low bits of `biased`."""
    return from_bits(biased << FRACTION_BITS[_float_type(biased)])


def inverse_power_of_two(bits: Value) -> Value:
    """2**-e for the positive float with these bits and the exponent e, which is below the bias."""
    type = _float_type(bits)
    width = FRACTION_BITS[type]
    return from_bits(((2 * BIAS[type]) << width) - (bits & (-1 << width)))


def top_bit(x: Value) -> Value:
    """Whether the highest bit is set: of a float, its sign. A blend instruction tests just that bit."""
    return x.bitcast(x.type.signed) < 0


def flip_sign(x: Value, by: Value) -> Value:
    """-x where the top bit of `by` is set, and x elsewhere. For x >= 0 this is a cheaper `copysign`."""
    return from_bits(bits_of(x) ^ (bits_of(by) & (1 << (x.type.bits - 1))))


def at_most(x: Value, limit: float) -> Value:
    """The smaller of the two. A NaN stays, because `min` gives its second operand then."""
    return x.builder.apply("min", limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    """x within the limits. A NaN stays."""
    return x.builder.apply("max", low, at_most(x, high))
