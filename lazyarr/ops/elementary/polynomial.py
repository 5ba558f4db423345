"""Evaluates the polynomials of `coefficients`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import Type

Table = Mapping[Type, Sequence[float]]

# From this many terms on, two chains beat one although they take one more operation. On AVX2 the 12 terms of the
# float64 arcsin gain a tenth and the 19 of arctan a fifth, while the 10 of exp gain nothing.
MIN_SPLIT_TERMS = 12


def horner(x: Value, table: Table) -> Value:
    """The polynomial that `table` has for the type of x.

    Horner's rule takes the fewest operations. Its latency costs little, as the emitter interleaves several vectors.
    """
    terms, mad = table[x.type], x.builder.mad
    if len(terms) < MIN_SPLIT_TERMS:
        return _chain(x, terms)
    # The constant term is the largest, so it comes last and rounds once.
    return mad(mad(_chain(x * x, terms[2::2]), x, _chain(x * x, terms[1::2])), x, terms[0])


def _chain(x: Value, terms: Sequence[float]) -> Value:
    total = x.builder.const(terms[-1], x.type)
    for coefficient in reversed(terms[:-1]):
        total = x.builder.mad(total, x, coefficient)
    return total
