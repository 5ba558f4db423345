"""A builder for checked mode, which tests every access to an operand or to scratch space against its size."""

from __future__ import annotations

from collections.abc import Callable

from lazyarr.codegen.cpu.builder import CpuBuilder
from lazyarr.ir.ssa import Builder, Operand, Value, Values
from lazyarr.ir.types import BUFFER, I64, Type

# In the control block: the size of each thread's scratch space, and a flag for an access out of bounds.
SCRATCH_BYTES, OUT_OF_BOUNDS = 16, 17


class CheckedBuilder(CpuBuilder):
    """An access out of bounds raises the flag and is not made. A load then gives zeros."""

    def _control(self) -> Value:
        return super().load(BUFFER, self.body.params[1], 0)

    def _size_of(self, root: Value) -> Value | None:
        """In bytes. None for the function's own table, arguments and private buffers."""
        if root is self.body.params[3]:
            return super().load(I64, self._control(), SCRATCH_BYTES)
        return super().load(I64, root.args[0], root.args[1] + 1) if root.op == "load" else None

    def _guarded(
        self, type: Type, buffer: Value, first: Operand, last: Operand, access: Callable[[], Values], results: int
    ) -> Values:
        start, root = self.const(0, I64), buffer
        while root.op in ("advance", "select"):
            if root.op == "advance":
                start = start + root.args[1] * _size(root.attr)
            root = root.args[root.op == "select"]  # A scatter's other choice is a private buffer.
        if (size := self._size_of(root)) is None:
            return access()
        ends = [start + self.const(x, I64) * _size(type) for x in (first, last)]
        outside = [(x < 0) | (x > size - _size(type)) for x in ends]

        def report() -> Values:
            Builder.store(self, self._control(), OUT_OF_BOUNDS, self.const(1, I64))
            return [self.const(0, type)] * results

        return self.branch(self.any_lane(outside[0] | outside[1]), report, access)

    def load(self, type: Type, buffer: Value, index: Operand, *, mutable: bool = False) -> Value:
        plain = super().load
        return self._guarded(type, buffer, index, index, lambda: [plain(type, buffer, index, mutable=mutable)], 1)[0]

    def load_lanes(self, type: Type, buffer: Value, index: Value, step: Operand, *, mutable: bool = False) -> Value:
        plain, last = super().load_lanes, index + step * (self.lanes - 1)
        return self._guarded(type, buffer, index, last, lambda: [plain(type, buffer, index, step, mutable=mutable)], 1)[
            0
        ]

    def store(self, buffer: Value, index: Operand, value: Value) -> None:
        def access() -> Values:
            Builder.store(self, buffer, index, value)
            return []

        self._guarded(value.type, buffer, index, index, access, 0)

    def store_lanes(self, buffer: Value, index: Value, step: Operand, values: Values, stream: Value) -> None:
        def access() -> Values:
            Builder.store_lanes(self, buffer, index, step, values, stream)
            return []

        reach = self.const(step, I64) * (self.lanes - 1)
        first, last = index + self.apply("min", reach, 0), index + self.apply("max", reach, 0) + (len(values) - 1)
        self._guarded(values[0].type, buffer, first, last, access, 0)


def _size(type: Type) -> int:
    return (type.bits + 7) // 8
