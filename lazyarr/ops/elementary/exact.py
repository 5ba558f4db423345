"""Error-free transforms: a rounded result together with exactly what the rounding lost."""

from __future__ import annotations

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import F32


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """(high, low) with high + low = a + b exactly, unless the sum overflows."""
    high = a + b
    from_b = high - a
    return high, (a - (high - from_b)) + (b - from_b)


def ordered_two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """`two_sum` at half the price, for |a| >= |b| or a = 0."""
    high = a + b
    return high, (a - high) + b


def two_product(a: Value, b: Value) -> tuple[Value, Value]:
    """(high, low) with high + low = a * b exactly, unless something overflows or `low` underflows.

    Without FMA the factors themselves must stay below 2**996 (2**115 in float32).
    """
    high = a * b
    if a.builder.has_fma:
        return high, a.builder.mad(a, b, -high)
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return high, (((a1 * b1 - high) + a1 * b2) + a2 * b1) + a2 * b2


def _halves(x: Value) -> tuple[Value, Value]:
    """Veltkamp's split into two numbers so short that their products are exact."""
    scaled = x * (2.0 ** (12 if x.type is F32 else 27) + 1)
    head = scaled - (scaled - x)
    return head, x - head
