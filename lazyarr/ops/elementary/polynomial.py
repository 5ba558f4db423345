"""Evaluates the polynomials of `coefficients`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import Type

Table = Mapping[Type, Sequence[float]]


def horner(x: Value, table: Table) -> Value:
    """The polynomial that `table` has for the type of x.

    Horner's rule takes the fewest operations. Its long chain costs little, as the emitter interleaves several.
    """
    *lower, highest = table[x.type]
    total = x.builder.const(highest, x.type)
    for coefficient in reversed(lower):
        total = x.builder.mad(total, x, coefficient)
    return total
