"""Powers that are worked out by multiplying: those of integers, small constant ones, and those of complex numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import BOOL, I32, I64
from lazyarr.ops import complex_exponentials, complex_inverses, complexes
from lazyarr.ops.complexes import plain_product
from lazyarr.ops.elementary.bits import FRACTION_BITS
from lazyarr.ops.elementary.exact import two_product
from lazyarr.ops.elements import Complex

# However it is multiplied out, x**n may be off by almost n - 1 ULP, and the limit is 4.
_MAX_PLAIN_EXPONENT = 5
# NumPy multiplies out complex powers whose exponents are integers of a smaller size than this.
_COMPLEX_EXPONENT_LIMIT = 100


def multiply_out(x: Value, n: int) -> Value:
    """x**n for n >= 1."""
    if n == 1:
        return x
    root = multiply_out(x, n // 2)
    return root * root * x if n % 2 else root * root


def integer_power(x: Value, y: Value) -> Value:
    """Square and multiply, once for each bit of the longest exponent. A negative exponent is taken as unsigned."""
    b, exponent = x.builder, y.to(y.type.unsigned)
    longest = b.reduce_lanes([exponent], lambda p, q: [p[0] | q[0]])[0] if y.varying else exponent
    steps = y.type.bits - b.apply("clz", longest | 1).to(I64)

    def step(_: Value, state: Sequence[Value]) -> list[Value]:
        result, square, bits = state
        return [b.select((bits & 1).ne(0), result * square, result), square * square, bits >> 1]

    one = b.const(1, x.type)
    if x.varying or y.varying:
        one = b.splat(one)
    return b.loop(0, steps, 1, [one, x, exponent], step)[0]


def real_constant_power(x: Value, n: int) -> Value:
    """x**n within 4 ULP, for n from -4 to 8."""
    b = x.builder
    if n < 0:
        # x**-n may overflow while its reciprocal is still subnormal, or lose bits while that is still finite.
        scale, large = 2.0 ** (FRACTION_BITS[x.type] // 2 + 1), abs(x) > 1
        numerator = b.select(large, b.const(scale**n, x.type), scale**-n)
        return numerator / multiply_out(x * b.select(large, b.const(1 / scale, x.type), scale), -n)
    if n <= _MAX_PLAIN_EXPONENT:
        return multiply_out(x, n)
    # The error of the first square is the one that is amplified most, so it is put back to first order.
    (square, error), pairs = two_product(x, x), n // 2
    rough = multiply_out(square, pairs)
    corrected = abs(b.mad(error * pairs, multiply_out(square, pairs - 1), rough))  # It may underflow to -0.0.
    even = b.select(rough < math.inf, corrected, rough)
    return even * x if n % 2 else even


# Complex powers take the same steps as NumPy's, which decide where infinities turn into NaNs.


def _unless_zero(z: Complex, positive: Value, result: Complex) -> Complex:
    """`result`, but that a power of zero is zero if the exponent is `positive` and undefined otherwise."""
    b = positive.builder
    part = b.select(positive, b.const(0, z.real.type), math.nan)
    return complexes.select(z.real.eq(0) & z.imag.eq(0), Complex(part, part), result)


def complex_constant_power(z: Complex, n: int) -> Complex:
    one = complexes.constant(1, z)
    if n == 3:
        result = plain_product(z, plain_product(z, z))
    else:
        result, square = one, z
        for bit in range(n.bit_length()):
            square = plain_product(square, square) if bit else z
            result = plain_product(result, square) if abs(n) >> bit & 1 else result
    positive = z.real.builder.const(n > 0, BOOL)
    return _unless_zero(z, positive, result if n > 0 else complexes.divide(one, result))


def _complex_whole_power(z: Complex, n: Value) -> Complex:
    b, one = n.builder, complexes.constant(1, z)

    def step(_: Value, state: Sequence[Value]) -> list[Value]:
        result, square, bits = Complex(*state[:2]), Complex(*state[2:4]), state[4]
        result = complexes.select((bits & 1).ne(0), plain_product(result, square), result)
        return [*result, *plain_product(square, square), bits >> 1]

    state = [*one, *z, abs(n).to(I32)]
    if any(x.varying for x in state):
        state = [b.splat(x) for x in state]
    result = Complex(*b.loop(0, _COMPLEX_EXPONENT_LIMIT.bit_length(), 1, state, step)[:2])
    result = complexes.select(n < 0, complexes.divide(one, result), result)
    for exponent, direct in enumerate([z, plain_product(z, z), plain_product(z, plain_product(z, z))], start=1):
        result = complexes.select(n.eq(exponent), direct, result)
    return result


def complex_power(z: Complex, w: Complex) -> Complex:
    b, n = z.real.builder, w.real
    whole = w.imag.eq(0) & (abs(n) < _COMPLEX_EXPONENT_LIMIT) & b.apply("trunc", n).eq(n)
    general = b.branch(
        ~b.any_lane(~whole), lambda: z, lambda: complex_exponentials.exp(plain_product(w, complex_inverses.log(z)))
    )
    result = Complex(*b.rarely(whole, lambda: _complex_whole_power(z, n), general))
    return complexes.select(whole & n.eq(0), complexes.constant(1, z), _unless_zero(z, n > 0, result))
