"""Converts an element from one dtype to another, as `astype` does."""

from lazyarr.ir.ssa import Value
from lazyarr.ir.types import BOOL, F64, I32, Type
from lazyarr.ops import half
from lazyarr.ops.elements import COMPUTED, Complex, DType, Element, parts


def truth(x: Element) -> Value:
    """Whether `x` is not zero."""
    return x.real.ne(0) | x.imag.ne(0) if isinstance(x, Complex) else x.to(BOOL)


def cast(x: Element, source: DType, target: DType) -> Element:
    if source == target:
        return x
    if target.kind == "b":
        return truth(x)
    real, type = parts(x)[0], COMPUTED[target]
    if target.kind == "c":
        return Complex(real.to(type), x.imag.to(type) if isinstance(x, Complex) else real.builder.const(0, type))
    if target.char == "e" and source.itemsize > 1:
        # An integer that float32 has to round is far beyond the largest float16.
        return half.nearest(real if real.type is F64 else real.to(type))
    if real.type.kind == "f" and type.kind != "f":
        return _truncate(real, type)
    return real.to(type)


def _truncate(x: Value, type: Type) -> Value:
    """Go through a signed type of at least 32 bits, so that -1.0 wraps as it does in NumPy on x86."""
    if type.bits < 32:
        return x.to(I32).to(type)
    if type.kind == "i":
        return x.to(type)
    b, top_bit = x.builder, 1 << type.bits - 1
    high = x >= top_bit
    low = b.select(high, x - top_bit, x).to(type.signed).to(type)
    return b.select(high, low ^ top_bit, low)
