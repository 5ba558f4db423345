"""The types of SSA values."""

from __future__ import annotations

from enum import Enum


class Type(Enum):
    """A machine type. Complex numbers are pairs of values and float16 is a rounded float32, so neither is here."""

    VOID = ("void", 0)
    BUFFER = ("buffer", 64)
    BOOL = ("b", 1)
    I8 = ("i", 8)
    I16 = ("i", 16)
    I32 = ("i", 32)
    I64 = ("i", 64)
    U8 = ("u", 8)
    U16 = ("u", 16)
    U32 = ("u", 32)
    U64 = ("u", 64)
    F32 = ("f", 32)
    F64 = ("f", 64)

    def __init__(self, kind: str, bits: int) -> None:
        self.kind = kind
        self.bits = bits

    __hash__ = object.__hash__  # Enum's own hash runs Python code, and every value is looked up by type.

    def __str__(self) -> str:
        return self.name.lower()

    @property
    def signed(self) -> Type:
        """The signed integer type of the same width."""
        return Type[f"I{self.bits}"]

    @property
    def unsigned(self) -> Type:
        """The unsigned integer type of the same width."""
        return Type[f"U{self.bits}"]

    def wrap(self, number: int) -> int:
        """Reduce `number` to the range of this integer type."""
        low = -(1 << self.bits - 1) if self.kind == "i" else 0
        return (number - low) % (1 << self.bits) + low


VOID, BUFFER, BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64 = Type
