"""A builder that knows what a processor's vectors lack."""

from __future__ import annotations

from lazyarr.ir.ssa import Builder, Value
from lazyarr.ir.target import Target
from lazyarr.ir.types import F64, I64, U64, Type

# The low bits of this float plus an integer below 2**51 are that integer.
_SHIFTER, _SHIFTER_BITS = 1.5 * 2.0**52, 0x4338 << 48


class CpuBuilder(Builder):
    """Before AVX-512, x86 converts between floats and 64-bit integers only one lane at a time."""

    def __init__(self, lanes: int, target: Target) -> None:
        super().__init__(lanes, target.has_fma)
        self.target = target

    def convert(self, value: Value, type: Type) -> Value:
        if value.varying and not self.target.converts_int64:
            if value.type is I64 and type is F64:
                return _to_float(value.to(U64))
            if value.type.kind == "f" and type is I64:
                wide, by_lane = value.to(F64), super().convert
                small = (self.apply("trunc", wide) + _SHIFTER).bitcast(I64) - _SHIFTER_BITS
                large = self.any_lane(~(abs(wide) < 2.0**51))
                return self.branch(large, lambda: [by_lane(value, I64)], lambda: [small])[0]
        return super().convert(value, type)


def _to_float(bits: Value) -> Value:
    """Each half becomes the fraction of a float. Only the last addition rounds."""
    high = ((bits >> 32) ^ 0x4530_0000_8000_0000).bitcast(F64)  # 2**84 + 2**63 + the signed upper half in its place
    low = ((bits & 0xFFFF_FFFF) | 0x4330 << 48).bitcast(F64)  # 2**52 + the lower half
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
