"""The frame of a call, and what the lowering of a routine needs from the function around it on any device."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence

from lazyarr.codegen.common.storage import load_element, store_element
from lazyarr.ir.jumps import JumpingBuilder
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.types import BOOL, I64
from lazyarr.kernels.stages import SLOT_BYTES, Routine, Stages
from lazyarr.ops.elements import COMPUTED, DType, Element, from_parts, parts
from lazyarr.scalar import checked, masking
from lazyarr.scalar.messages import MAX_WORDS
from lazyarr.scalar.program import SERIAL, Fail, Memory, Number, Variable, dtype_of, walk

# The frame starts with these 64-bit words. Then come two for each array, the serial memories, and the slots.
RESUME, FAILED, STOP, ROWS, CHUNK, FAULT = range(6)
# A fault is its site, counted from 1, and the words of its message.
FAULT_WORDS = 1 + MAX_WORDS
ARRAYS = (FAULT + FAULT_WORDS + 1) // 2 * 2
SLOT_WORDS = SLOT_BYTES // 8


def _layout(stages: Stages) -> tuple[dict[Memory, int], int]:
    """The word at which each memory of the serial part starts, and that after them."""
    starts, used = {}, ARRAYS + 2 * len(stages.arguments)
    for memory in sorted((x for x in stages.program.sizes if x.space == SERIAL), key=repr):
        slots = -(-stages.program.sizes[memory] * memory.dtype.itemsize // SLOT_BYTES)
        starts[memory], used = used, used + SLOT_WORDS * slots
    return starts, used


def first_slot(stages: Stages) -> int:
    return _layout(stages)[1]


def updated(op: str, dtype: DType, old: Element, args: Sequence[Element]) -> Element:
    """What an atomic operation leaves."""
    if op == "compare_exchange":
        (x,), (expected,), (new,) = map(parts, (old, *args))
        return x.builder.select(x.eq(expected), new, x)
    return args[0] if op == "exchange" else checked.unchecked(op, (dtype, dtype), dtype, [old, *args])


class Surroundings:
    """One function under construction. A subclass has the loops around the routine, and its memories."""

    def __init__(self, builder: JumpingBuilder, frame: Value, stages: Stages, routine: Routine) -> None:
        self.builder, self.frame, self.stages, self.routine = builder, frame, stages, routine
        self.slots = builder.advance(I64, frame, first_slot(stages))
        self.serial = {x: builder.advance(I64, frame, start) for x, start in _layout(stages)[0].items()}
        self.inputs: dict[Number, Element] = {x: self.slot(slot, dtype_of(x)) for x, slot in routine.inputs}
        self.extents = [parts(self.slot(x, dtype_of(routine.indices[0])))[0] for x in routine.extents]
        self.exit = builder.cell(I64)  # where the routine has stopped
        self._totals: dict[bool, list[list[Value]]] = {}
        self.totals(False)
        if builder.lanes > 1:
            self.totals(True)
        count = max([2, *(len(x.words) for x in walk(routine.code.body) if isinstance(x, Fail))])
        self._failed, self._site = builder.new_label(), builder.cell(I64)
        self._failing = [builder.cell(type, True) for type in (BOOL, *[I64] * count)]

    def buffer(self, memory: Memory, lanes: int) -> Value:
        """Where a memory starts. Each element of one that belongs to a thread has its `lanes` side by side."""
        raise NotImplementedError

    def atomic(self, op: str, memory: Memory, position: Value, args: Sequence[Element]) -> Element:
        """On one lane."""
        raise NotImplementedError

    def poll(self) -> None:
        """Leave the function if the user has asked to stop."""

    def word(self, number: int) -> Value:
        return self.builder.load(I64, self.frame, number)

    def slot(self, number: int, dtype: DType) -> Element:
        return load_element(dtype, self.slots, self.builder.const(number * SLOT_BYTES // dtype.itemsize, I64))

    def count(self) -> Value:
        """Of the iterations, or of the groups. It is not launched without any."""
        return functools.reduce(Value.__mul__, self.extents)

    def point(self, position: Value, extents: Sequence[Value]) -> list[Value]:
        builder, indices = self.builder, list[Value]()
        for extent in reversed(extents[1:]):
            indices, position = [builder.apply("rem", position, extent), *indices], position / extent
        return [position, *indices] if extents else []

    def bound(self, indices: Values, entry: Value | None = None) -> dict[Number, Element]:
        """The values of all that the routine does not make itself."""
        entered: dict[Variable, Value] = {} if entry is None else {self.routine.code.entry: entry}
        return {**self.inputs, **dict(zip(self.routine.indices, indices)), **entered}  # type: ignore[dict-item]

    def each(self, start: Value, stop: Value, step: Value | int, body: Callable[[Value], object]) -> None:
        """A loop that may be empty."""

        def visit(index: Value, _: Values) -> Values:
            body(index)
            return []

        self.builder.branch(start >= stop, tuple, lambda: self.builder.loop(start, stop, step, [], visit))

    # Reductions

    def totals(self, varying: bool) -> list[list[Value]]:
        """The cells of each reduction, for code on all lanes or on one."""
        if varying not in self._totals:
            self._totals[varying] = []
            for reduction, _ in self.routine.totals:
                start = parts(masking.constant(self.builder, reduction.identity, reduction.dtype))
                self._totals[varying].append([self.builder.cell(COMPUTED[reduction.dtype], varying) for _ in start])
                for cell, value in zip(self._totals[varying][-1], start):
                    self.builder.set(cell, value)
        return self._totals[varying]

    def deliver(self, row: Value) -> None:
        """Store each total in a slot of this row."""
        builder = self.builder
        for number, ((op, dtype), _) in enumerate(self.routine.totals):

            def combine(a: Values, b: Values, op: str = op, dtype: DType = dtype) -> Values:
                return parts(updated(op, dtype, from_parts(a), [from_parts(b)]))

            total, *on_lanes = ([builder.get(x) for x in own[number]] for own in self._totals.values())
            whole = combine(builder.reduce_lanes(on_lanes[0], combine), total) if on_lanes else total
            store_element(dtype, row, builder.const(number * SLOT_BYTES // dtype.itemsize, I64), from_parts(whole))

    # Faults

    def fail(self, site: int, mask: Value, words: Values) -> None:
        """Give up all lanes, for the sake of those in `mask`."""
        builder = self.builder
        builder.set(self._site, builder.const(site + 1, I64))
        for cell, value in zip(self._failing, [mask, *words, *[builder.const(0, I64)] * MAX_WORDS]):
            builder.set(cell, value)
        builder.goto(self._failed)

    def catch(self, report: Callable[[Values], None]) -> None:
        """Failures end up here, and then go on. `report` gets the fault of the first lane that has failed."""
        builder, after = self.builder, self.builder.new_label()
        builder.goto(after)
        builder.land(self._failed)
        mask, *words = map(builder.get, self._failing)
        _, *words = builder.reduce_lanes(
            [builder.select(mask, builder.lane(), builder.lanes), *words],
            lambda a, b: [builder.select(a[0] < b[0], x, y) for x, y in zip(a, b)],
        )
        report([builder.get(self._site), *words])
        builder.land(after)


def name_of(stages: Stages, routine: Routine) -> str:
    """It says all that the routine's code depends on, beside the device."""
    sizes = sorted(map(repr, stages.program.sizes.items()))
    return hashlib.sha256(repr((routine, stages.arguments, sizes)).encode()).hexdigest()
