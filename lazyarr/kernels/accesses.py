"""Lowers loads, stores and atomic operations, with the checks of their indices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lazyarr.codegen.common.storage import decode, encode, load_element, store_element, width_of
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.types import BOOL, I64, U64
from lazyarr.kernels.divergence import KEPT, Flow
from lazyarr.kernels.frames import Surroundings, updated
from lazyarr.kernels.stages import TOTAL
from lazyarr.ops.elements import STORED, Element, from_parts, parts
from lazyarr.scalar import masking
from lazyarr.scalar.program import LOCAL, ON_UNITS, Atomic, Axis, Known, Load, Number, Place, Store, dtype_of


class Line(NamedTuple):
    """An integer that is `first` in the first lane, and grows by `step` in each further one."""

    first: Value
    step: int


class Accesses:
    """The state of the lanes, and what they do to memory. At least one is active at each access."""

    def __init__(self, outer: Surroundings, flow: Flow, values: dict[Number, Element], lanes: int) -> None:
        self.outer, self.builder, self.flow, self.values, self.lanes = outer, outer.builder, flow, values, lanes
        self.lines: dict[Number, Line] = {}
        self.lines_hold = True  # Otherwise they are only likely, and each access tests its own.
        self.cells: dict[Number, list[Value]] = {}  # of the variables that may be skipped
        self.everyone = self.active = self.builder.const(True, BOOL)

    def read(self, number: Number) -> Element:
        if isinstance(number, Known):
            return masking.constant(self.builder, number.value, dtype_of(number))
        if number in self.cells:
            return from_parts([self.builder.get(x) for x in self.cells[number]])
        # Only code that nothing reaches reads what nothing has made.
        return self.values[number] if number in self.values else masking.constant(self.builder, 0, dtype_of(number))

    def scalar(self, number: Number) -> Value:
        return parts(self.read(number))[0]

    def among_active(self, condition: Value) -> Value:
        return condition if self.active is self.everyone else self.active & condition

    def fail_if(self, condition: Value, site: int, words: Callable[[], Values]) -> None:
        def fail() -> Values:
            before, self.active = self.active, failing
            self.outer.fail(site, failing, words())
            self.active = before
            return []

        failing = self.among_active(condition)
        self.builder.branch(self.builder.any_lane(failing), fail)

    # Positions

    def _index(self, axis: Axis) -> Value:
        """From the start of the axis. On lanes, one test finds both a negative index and one that is too large."""
        index, extent, site = self.scalar(axis.index), self.scalar(axis.extent), axis.site
        if site is None:
            return index

        def from_end() -> Values:
            # Without its sign, a negative index is huge.
            wrapped = self.builder.apply("min", index.bitcast(U64), (index + extent).bitcast(U64)).bitcast(I64)
            self.fail_if(_is_outside(wrapped, extent), site, lambda: [index, extent])
            return [wrapped]

        def check() -> Value:
            if not (outside := _is_outside(index, extent)).varying:  # Without a branch, LLVM finds repeated checks.
                return from_end()[0]
            unusual = self.builder.any_lane(self.among_active(outside))
            return self.builder.branch(unusual, from_end, lambda: [index])[0]

        return self.builder.once(("checked", index, extent, self.active), check)

    def _position(self, place: Place, axes: Sequence[Axis]) -> Value:
        return sum((self._index(x) * self.scalar(x.stride) for x in axes), self.scalar(place.offset))

    def _varies(self, number: Number) -> bool:
        return number in self.flow.varying and self.lanes > 1

    def _access(
        self, place: Place, straight: Callable[[Value, Value], Values], scattered: Callable[[Value], Values]
    ) -> Values:
        """`straight` gets the position of the first lane and the step to the next, if all are in bounds that way."""
        builder, memory = self.builder, place.memory
        if self.lanes > 1 and (memory.space == LOCAL or memory in self.flow.varying):
            first = self._position(place, place.axes) * self.lanes
            return scattered(first + builder.lane()) if first.varying else straight(first, builder.const(1, I64))
        moving = [x for x in place.axes if self._varies(x.index)]
        others = [place.offset, *(number for x in place.axes for number in (x.extent, x.stride))]
        if not moving or any(map(self._varies, others)) or any(x.index not in self.lines for x in moving):
            return scattered(self._position(place, place.axes))
        base = self._position(place, [x for x in place.axes if x not in moving])
        first, step, outside = base, builder.const(0, I64), []
        for axis in moving:
            line, stride, extent = self.lines[axis.index], self.scalar(axis.stride), self.scalar(axis.extent)
            first = first + line.first * stride
            step = step + (builder.const(line.step * stride.attr, I64) if stride.op == "const" else stride * line.step)
            if axis.site is not None or self.active is not self.everyone:
                outside += [_is_outside(line.first + x, extent) for x in (0, line.step * (self.lanes - 1))]
            if not self.lines_hold:
                strays = self.scalar(axis.index).ne(line.first + builder.lane() * line.step)
                outside.append(builder.any_lane(self.among_active(strays)))
        if not outside:
            return straight(first, step)
        return builder.branch(
            functools.reduce(operator.or_, outside),
            lambda: scattered(sum((self._index(x) * self.scalar(x.stride) for x in moving), base)),
            lambda: straight(first, step),
        )

    # Statements

    def load(self, load: Load) -> Element:
        builder, dtype, buffer = self.builder, load.place.memory.dtype, self.outer.buffer(load.place.memory, self.lanes)
        width = width_of(dtype)

        def straight(first: Value, step: Value) -> Values:
            starts, apart = [first * width + k for k in range(width)], _times(step, width)
            return parts(
                decode(dtype, [builder.load_lanes(STORED[dtype], buffer, x, apart, mutable=True) for x in starts])
            )

        def scattered(position: Value) -> Values:
            if position.varying and self.active is not self.everyone:
                position = builder.select(self.active, position, 0)
            return parts(load_element(dtype, buffer, position, mutable=True))

        return from_parts(self._access(load.place, straight, scattered))

    def store(self, store: Store) -> None:
        builder, memory, element = self.builder, store.place.memory, self.read(store.value)
        buffer, fields = self.outer.buffer(memory, self.lanes), encode(memory.dtype, element)

        def straight(first: Value, step: Value) -> Values:
            if self.active is self.everyone or memory.space == KEPT:  # Only the active lanes will ask for a variable.
                whole = fields
            elif len(fields) > 1 or step.op != "const" or step.attr != 1:
                return scattered(first + builder.lane() * step)
            elif memory.space == LOCAL:  # No other thread sees the old values being written back.
                old = builder.load_lanes(fields[0].type, buffer, first, step, mutable=True)
                whole = [builder.select(self.active, fields[0], old)]
            else:
                builder.scatter(buffer, first, fields[0], self.active)
                return []
            builder.store_lanes(
                buffer, first * len(fields), _times(step, len(fields)), whole, builder.const(False, BOOL)
            )
            return []

        def scattered(position: Value) -> Values:
            if not (position.varying or any(x.varying for x in fields)):
                store_element(memory.dtype, buffer, position, element)
                return []
            for number, field in enumerate(fields):
                builder.scatter(buffer, builder.splat(position) * len(fields) + number, field, self.active)
            return []

        self._access(store.place, straight, scattered)

    def atomic(self, atomic: Atomic) -> Element | None:
        """A routine that uses what one gives runs on a single lane."""
        builder, (_, op, place, operands) = self.builder, atomic
        args, memory = [self.read(x) for x in operands], place.memory
        if op == ON_UNITS and not builder.has_matrix_units:  # Nothing comes here.
            return None
        if memory.space == TOTAL:
            cells = self.outer.totals(self.lanes > 1)[memory.number]
            total = updated(op, memory.dtype, from_parts([builder.get(x) for x in cells]), args)
            for cell, value in zip(cells, parts(total)):
                is_masked = self.active is not self.everyone
                builder.set(cell, builder.select(self.active, value, builder.get(cell)) if is_masked else value)
            return None
        position = self._position(place, place.axes)
        if self.lanes == 1:
            return self.outer.atomic(op, memory, position, args)
        if memory.space == LOCAL:
            position = position * self.lanes + builder.lane()
        spilled = [(x.type, builder.spill(x)) for x in (self.active, position, *masking.flat(args))]

        def one_lane(lane: Value, _: Values) -> Values:
            is_active, at, *own = (builder.load(type, buffer, lane, mutable=True) for type, buffer in spilled)
            builder.branch(~is_active, tuple, lambda: parts(self.outer.atomic(op, memory, at, own))[:0])
            return []

        builder.loop(0, self.lanes, 1, [], one_lane)
        return None


def _is_outside(index: Value, extent: Value) -> Value:
    return index.bitcast(U64) >= extent.bitcast(U64)


def _times(step: Value, factor: int) -> Value:
    return step.builder.const(step.attr * factor, I64) if step.op == "const" else step * factor
