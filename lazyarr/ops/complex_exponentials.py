"""The complex exponential and the functions made of it, with the special values of C99's Annex G."""

from __future__ import annotations

import math
from collections.abc import Callable

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32, F64
from lazyarr.ops import complexes, elementary
from lazyarr.ops.elements import Complex
from lazyarr.ops.floats import copysign, isfinite, isinf, isnan

# Up to here exp(x) and exp(-x) are both normal numbers, with room to spare.
_SAFE_ARGUMENT = {F32: 80.0, F64: 700.0}
# From here on tanh(x) rounds to 1, even in float64.
_SATURATED = 20.0


def _direction(angle: Value) -> Complex:
    return Complex(elementary.cos(angle), elementary.sin(angle))


def _grow(direction: Complex, x: Value, binary: bool = False, factor: float = 1) -> Complex:
    """factor * exp(x) * direction, or with 2**x if `binary`. The power alone may overflow where this does not."""
    b, step, (cos, sin) = x.builder, _SAFE_ARGUMENT[x.type], direction
    growth = b.const(2**step if binary else math.exp(step), x.type)
    first, second = b.select(x > step, growth, 1), b.select(x > 2 * step, growth, 1)
    rest = b.select(x > 2 * step, x - 2 * step, b.select(x > step, x - step, x))
    # An infinite x makes the real part infinite or zero even if there is no angle.
    grown = Complex(b.select(isinf(x) & isnan(cos), 1, cos), sin)
    for multiplier in (first * factor, _power(rest, binary), second):
        grown = complexes.scale(grown, multiplier)
    return Complex(grown.real, b.select(sin.eq(0), sin, grown.imag))


def _power(x: Value, binary: bool) -> Value:
    return elementary.exp2(x) if binary else elementary.exp(x)


def _exponential(x: Value, angle: Value, binary: bool) -> Complex:
    b, direction = x.builder, _direction(angle)

    def far_out() -> Complex:
        real, imag = _grow(direction, x, binary)
        return Complex(real, b.select(x.eq(-math.inf) & ~isfinite(angle), copysign(0, angle), imag))

    usual = complexes.scale(direction, _power(x, binary))
    return Complex(*b.rarely(~(abs(x) <= _SAFE_ARGUMENT[x.type]), far_out, usual))


def exp(z: Complex) -> Complex:
    return _exponential(z.real, z.imag, binary=False)


def exp2(z: Complex) -> Complex:
    return _exponential(z.real, z.imag * math.log(2), binary=True)


def expm1(z: Complex) -> Complex:
    b, x, direction = z.real.builder, z.real, _direction(z.imag)
    cos, sin = direction
    versine = b.select(cos > 0, sin * sin / (1 + cos), 1 - cos)  # 1 - cos without the cancellation
    usual = Complex(elementary.expm1(x) * cos - versine, elementary.exp(x) * sin)
    return Complex(*b.rarely(x > _SAFE_ARGUMENT[x.type], lambda: _grow(direction, x), usual))


def _sinh_and_cosh(x: Value) -> tuple[Value, Value]:
    """Both from one exponential, for x within the safe range."""
    excess = elementary.expm1(abs(x))
    half_inverse = 0.5 / (excess + 1)
    sinh = x.builder.mad(excess, half_inverse, excess * 0.5)
    return copysign(sinh, x), sinh + 2 * half_inverse


def _hyperbolic(z: Complex, odd: bool) -> Complex:
    """sinh(z) if `odd`, else cosh(z). They differ in which part takes the real sinh and which the real cosh."""
    b, (x, y), direction = z.real.builder, z, _direction(z.imag)
    sinh, cosh = _sinh_and_cosh(x)
    usual = Complex(direction.real * (sinh if odd else cosh), direction.imag * (cosh if odd else sinh))
    moderate = abs(x) <= _SAFE_ARGUMENT[x.type]

    def far_out() -> Complex:
        real, imag = _grow(direction, abs(x), factor=0.5)
        # With x = 0 a lane is here because it has no angle, and sinh(0) times anything is 0.
        if odd:
            return Complex(b.select(x.eq(0), x, real * copysign(1, x)), imag)
        return Complex(real, b.select(x.eq(0), x, imag * copysign(1, x)))

    return Complex(*b.rarely(~(moderate & isfinite(y)), far_out, usual))


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=True)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, odd=False)


def tanh(z: Complex) -> Complex:
    """(sinh x cosh x + i sin y cos y) / (sinh(x)**2 + cos(y)**2), in which nothing cancels."""
    b, (x, y), (cos, sin) = z.real.builder, z, _direction(z.imag)
    sinh, cosh = _sinh_and_cosh(x)
    denominator = b.mad(sinh, sinh, cos * cos)
    usual = Complex(sinh * cosh / denominator, sin * cos / denominator)

    def far_out() -> Complex:
        decay = elementary.exp(-abs(x))
        limit = Complex(copysign(1, x), b.select(isfinite(y), 4 * sin * cos * decay * decay, copysign(0, y)))
        undefined = Complex(b.select(x.eq(0), x, math.nan), b.select(y.eq(0), y, math.nan))
        return complexes.select(isinf(x) | complexes.isfinite(z), limit, undefined)

    return Complex(*b.rarely(~((abs(x) < _SATURATED) & isfinite(y)), far_out, usual))


def mirrored(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """z -> -i f(iz), for an odd f that is real on the real axis. It turns sinh into sin and arcsin into arcsinh."""

    def expansion(z: Complex) -> Complex:
        real, imag = function(Complex(z.imag, z.real))
        return Complex(imag, real)

    return expansion


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))
