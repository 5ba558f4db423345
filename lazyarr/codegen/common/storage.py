"""How an element goes to and from memory, on every device: as one field, or two if it is complex."""

from __future__ import annotations

from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.types import BOOL, U8, U64, Type
from lazyarr.ops import half
from lazyarr.ops.elements import COMPUTED, STORED, DType, Element, from_parts, parts


def width_of(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def decode(dtype: DType, bits: Values) -> Element:
    return half.from_bits(bits[0]) if STORED[dtype] is not COMPUTED[dtype] else from_parts(bits)


def encode(dtype: DType, element: Element) -> Values:
    return [half.to_bits(parts(element)[0])] if STORED[dtype] is not COMPUTED[dtype] else parts(element)


def load_element(dtype: DType, buffer: Value, index: Value, mutable: bool = False) -> Element:
    width = width_of(dtype)
    return decode(
        dtype, [index.builder.load(STORED[dtype], buffer, index * width + k, mutable=mutable) for k in range(width)]
    )


def store_element(dtype: DType, buffer: Value, index: Value, element: Element) -> None:
    for field, value in enumerate(encode(dtype, element)):
        index.builder.store(buffer, index * width_of(dtype) + field, value)


def to_word(value: Value) -> Value:
    """The bits of any value, in 64."""
    return (value if value.type is BOOL else value.bitcast(value.type.unsigned)).to(U64)


def from_word(word: Value, type: Type) -> Value:
    return word.to(U8).ne(0) if type is BOOL else word.to(type.unsigned).bitcast(type)
