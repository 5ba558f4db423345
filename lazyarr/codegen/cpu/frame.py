"""The SSA side of one task: its tile, its operands, and the value of each term at a point."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from lazyarr.codegen.common.pieces import Window
from lazyarr.codegen.common.storage import decode, encode, load_element, width_of
from lazyarr.codegen.cpu import batches
from lazyarr.codegen.cpu.builder import CpuBuilder
from lazyarr.codegen.cpu.checks import CheckedBuilder
from lazyarr.codegen.cpu.signature import EXTENT, LOOP_FIELDS, PERIOD, TILE_SIZE, TILES, Pattern, Signature, TermCode
from lazyarr.ir.kernel import WORD_BYTES
from lazyarr.ir.ssa import Operand, Value, Values
from lazyarr.ir.target import Target
from lazyarr.ir.types import BOOL, BUFFER, I64, U8, U64, Type
from lazyarr.ops import expansions, table
from lazyarr.ops.elements import COMPUTED, STORED, Element, from_parts, parts
from lazyarr.ops.reducers import reducer


class Point(NamedTuple):
    """The index on each loop entered so far.

    A vector never runs past the end of a row. The last one steps back instead, and its first
    `done` lanes then repeat elements that were handled already.
    """

    indices: dict[int, Value]
    done: Value | None = None
    single: bool = False  # It is one element, even on the vector loop.

    def at(self, loop: int, index: Value) -> Point:
        return Point(self.indices | {loop: index}, self.done, self.single)


Body = Callable[[Point, Values], Values]


def _coordinate(task: Value, period: Value, tiles: Value) -> Value:
    return task.builder.apply("rem", task.to(U64) / period.to(U64), tiles.to(U64)).to(I64)


class Frame:
    """A function of (table, arguments, task number, scratch space)."""

    def __init__(self, signature: Signature, target: Target) -> None:
        self.signature = signature
        self.builder = builder = (CheckedBuilder if signature.checked else CpuBuilder)(signature.lanes, target)
        self.table, self.words, self.task, self.scratch = (builder.parameter(x) for x in (BUFFER, BUFFER, I64, BUFFER))
        self.task, self.idle = self.through_windows(self.task)
        self.tiles, self.coordinates, self.starts, self.stops = (list[Value]() for _ in range(4))
        for loop in range(len(signature.roles)):
            extent, size, tiles, period = (
                self.number(loop * len(LOOP_FIELDS) + field) for field in (EXTENT, TILE_SIZE, TILES, PERIOD)
            )
            coordinate = _coordinate(self.task, period, tiles)
            self.tiles.append(tiles)
            self.coordinates.append(coordinate)
            self.starts.append(coordinate * size)
            self.stops.append(builder.select((coordinate + 1).eq(tiles), extent, coordinate * size + size))
        self.ahead: dict[int, tuple[batches.Batch, list[int]]] = {}  # by term, with all terms of that batch
        for operation, numbers in batches.planned(signature):
            self.ahead |= dict.fromkeys(numbers, (batches.Batch(builder, operation, len(self.stops) - 1), numbers))

    def number(self, at: int) -> Value:
        return self.builder.load(I64, self.table, at)

    def through_windows(self, task: Value) -> tuple[Value, Value | None]:
        """The number of a stage's task among those that have work here, and whether it is none of them."""
        if not self.signature.windows:
            return task, None
        own, idle = self.builder.const(0, I64), self.builder.const(False, BOOL)
        numbers = map(self.number, itertools.count(len(self.signature.roles) * len(LOOP_FIELDS)))
        for _ in range(self.signature.windows):
            period, tiles, first, covered = itertools.islice(numbers, len(Window._fields))
            coordinate = _coordinate(task, period, tiles) - first
            own, idle = own * covered + coordinate, idle | (coordinate < 0) | (coordinate >= covered)
        return own, idle

    # Loops

    def loops(self, loops: Sequence[int], point: Point, state: Values, body: Body) -> Values:
        """Run `body` over this task's tile of `loops`, outermost first."""
        if not loops:
            return body(point, state)
        loop = loops[0]

        def inner(index: Value, state: Values) -> Values:
            return self.loops(loops[1:], self.enter(point, loop, index), state, body)

        return self.builder.loop(self.starts[loop], self.stops[loop], self.step(loop), state, inner)

    def step(self, loop: int) -> int:
        return self.signature.lanes if loop == self.signature.vector else 1

    def enter(self, point: Point, loop: int, index: Value) -> Point:
        if loop != self.signature.vector:
            return point.at(loop, index)
        start = self.builder.apply("min", index, self.stops[loop] - self.signature.lanes)
        return Point(point.indices | {loop: start}, index - start)

    def unless_done(self, point: Point, new: Values, old: Callable[[], Values]) -> Values:
        """`new`, but for the lanes that were handled already."""
        builder, done = self.builder, point.done
        if done is None:
            return new

        def blend() -> Values:
            narrow = U8 if builder.lanes <= 256 else I64  # 128 lanes of 64 bits take LLVM longer than all the rest.
            fresh = builder.lane().to(narrow) >= done.to(narrow)
            return [builder.select(fresh, a, b) for a, b in zip(new, old())]

        return builder.branch(done > 0, blend, lambda: new)

    # Memory

    def buffer(self, pattern: Pattern) -> Value:
        if pattern.local:
            return self.builder.advance(U8, self.scratch, self.number(pattern.at))
        return self.builder.load(BUFFER, self.words, self.number(pattern.at) * (WORD_BYTES // 8))

    def stride(self, pattern: Pattern, loop: int) -> Value:
        known = pattern.strides[loop]
        return self.number(pattern.at + 2 + loop) if known is None else self.builder.const(known, I64)

    def lane_step(self, pattern: Pattern, point: Point) -> Value | None:
        vector = self.signature.vector
        if point.single or vector not in point.indices or pattern.strides[vector] == 0:
            return None
        return self.stride(pattern, vector)

    def position(self, pattern: Pattern, point: Point) -> tuple[Value, Value]:
        """Of the first lane, as a sum of two: what the innermost index adds, and the rest, which can be hoisted."""
        outer, inner = self.number(pattern.at + 1), self.builder.const(0, I64)
        for loop, index in point.indices.items():
            if loop < len(pattern.strides) and pattern.strides[loop] != 0:
                stride = self.stride(pattern, loop)
                if pattern.local and loop < len(self.starts):
                    outer = outer - self.starts[loop] * stride
                outer, inner = outer + inner, index * stride
        return outer, inner

    def address(self, pattern: Pattern, point: Point) -> tuple[Value, Value]:
        """A buffer and an element's index in it."""
        outer, inner = self.position(pattern, point)
        width = width_of(pattern.dtype)
        return self.builder.advance(STORED[pattern.dtype], self.buffer(pattern), outer * width), inner

    def load(self, pattern: Pattern, point: Point, mutable: bool = False) -> Element:
        return decode(pattern.dtype, self.load_bits(pattern, point, width_of(pattern.dtype), mutable))

    def load_bits(self, pattern: Pattern, point: Point, fields: int, mutable: bool) -> list[Value]:
        builder, type, width = self.builder, STORED[pattern.dtype], width_of(pattern.dtype)
        (buffer, index), step = self.address(pattern, point), self.lane_step(pattern, point)
        indices = [index * width + field for field in range(fields)]
        if step is None:
            return [builder.load(type, buffer, x, mutable=mutable) for x in indices]
        return [builder.load_lanes(type, buffer, x, self.scaled(step, width), mutable=mutable) for x in indices]

    def scaled(self, step: Value, factor: int) -> Operand:
        return step.attr * factor if step.op == "const" else step * factor

    def store(self, pattern: Pattern, point: Point, elements: Sequence[Element], stream: Value | None = None) -> None:
        """Store `elements` side by side."""
        builder, width = self.builder, width_of(pattern.dtype)
        bits: Values = [x for element in elements for x in encode(pattern.dtype, element)]
        (buffer, index), step = self.address(pattern, point), self.lane_step(pattern, point)
        if step is None:
            for field, value in enumerate(bits):
                builder.store(buffer, index * width + field, value)
            return
        # A repeated lane of a kernel that runs in place has read its own result, and must not be stored.
        # One that only fills scratch space gives the same again, and to read that back would stall short rows.
        if not all(x.kind == "store" and x.pattern.local for x in self.signature.outputs):
            bits = self.unless_done(point, bits, lambda: self.load_bits(pattern, point, len(bits), mutable=True))
        stream = builder.const(False, BOOL) if stream is None else stream
        builder.store_lanes(buffer, index * width, self.scaled(step, width), bits, stream)

    def store_maps(self, point: Point, values: Mapping[int, Element]) -> None:
        for output in self.signature.outputs:
            if output.kind == "store":
                self.store(output.pattern, point, [values[x] for x in output.args], self.number(output.at).ne(0))

    # Terms

    def evaluate(self, point: Point) -> dict[int, Element]:
        """The terms that the outputs take, by number."""
        return self.values([arg for output in self.signature.outputs for arg in output.args], point)

    def values(self, wanted: Iterable[int], point: Point) -> dict[int, Element]:
        terms, needed = self.signature.terms, set(wanted)
        for number in reversed(range(len(terms))):
            if number in needed and terms[number].kind != "either" and number not in self.ahead:
                needed.update(terms[number].args)
        values: dict[int, Element] = {}
        for number in sorted(needed):
            term = terms[number]
            if number in self.ahead:
                values |= {} if number in values else self.from_batch(*self.ahead[number], point)
            elif term.kind != "either":
                values[number] = self.term(term, [values[x] for x in term.args], point)
            elif number not in values:  # Those that choose alike share a branch, and so what they have in common.
                alike = [x for x in sorted(needed) if terms[x].kind == "either" and terms[x].args[2:] == term.args[2:]]
                values.update(zip(alike, self.either([terms[x] for x in alike], point)))
        return values

    def from_batch(self, batch: batches.Batch, numbers: Sequence[int], point: Point) -> dict[int, Element]:
        terms, last = self.signature.terms, len(self.stops) - 1

        def operands(index: Value) -> Values:
            values = self.values(args := terms[numbers[0]].args, point.at(last, index))
            return [part for x in args for part in parts(values[x])]

        row = [point.indices[x] for x in range(last)]
        results = batch.read(row, point.indices[last], self.stops[last], operands)
        starts = {x: table.RESUMABLE[terms[x].name][1] for x in numbers}
        return {x: from_parts(results[start:][: width_of(terms[x].dtype)]) for x, start in starts.items()}

    def either(self, choices: Sequence[TermCode], point: Point) -> list[Element]:
        terms = self.signature.terms
        for term in terms:  # Nothing is hoisted out of an arm, but an arm shares what was computed ahead of it.
            if term.pattern and term.kind == "scalar":
                self.term(term, [], point)
            elif term.pattern and term.kind == "load":
                self.address(term.pattern, point)

        def arm(side: int) -> Values:
            values = self.values([x.args[side] for x in choices], point)
            return [part for x in choices for part in parts(values[x.args[side]])]

        lowest = [self.lowest_position(pattern, point) for x in choices[0].args[2:] if (pattern := terms[x].pattern)]
        fields = iter(self.builder.branch(functools.reduce(operator.or_, lowest) < 0, lambda: arm(1), lambda: arm(0)))
        return [from_parts(list(itertools.islice(fields, width_of(x.dtype)))) for x in choices]

    def lowest_position(self, pattern: Pattern, point: Point) -> Value:
        outer, inner = self.position(pattern, point)
        if (step := self.lane_step(pattern, point)) is not None:
            outer = outer + self.builder.apply("min", step * (self.signature.lanes - 1), 0)
        return outer + inner

    def term(self, term: TermCode, args: list[Element], point: Point) -> Element:
        builder, dtype, pattern = self.builder, term.dtype, term.pattern
        inputs = tuple(self.signature.terms[x].dtype for x in term.args)
        if term.kind == "apply":
            return expansions.expand(term.name, inputs, dtype, args)
        if term.kind == "fold":
            return reducer(term.name, inputs[0]).fold(builder, args)
        assert pattern
        if term.kind == "require":
            return self.require(pattern, parts(args[0])[0], parts(args[1])[0])
        if term.kind == "index":
            return self.lane_positions(pattern, point, COMPUTED[dtype])
        if term.kind == "scalar":
            word = builder.advance(U8, self.words, self.number(pattern.at) * WORD_BYTES)
            return load_element(dtype, word, builder.const(0, I64))
        if args:
            return self.gather(pattern, point, parts(args[0])[0])
        return self.load(pattern, point)

    def lane_positions(self, pattern: Pattern, point: Point, type: Type) -> Value:
        outer, inner = self.position(pattern, point)
        step, first = self.lane_step(pattern, point), (outer + inner).to(type)
        return first if step is None else first + (self.builder.lane() * step).to(type)

    def gather(self, pattern: Pattern, point: Point, offset: Value) -> Element:
        dtype, step = pattern.dtype, self.lane_step(pattern, point)
        buffer, index = self.address(pattern, point)
        if offset.varying:

            def each() -> Element:
                return load_element(dtype, buffer, index + offset + (0 if step is None else self.builder.lane() * step))

            if not _comes_in_runs(offset):
                return each()
            first = self.builder.first_lane(offset)
            differ = self.builder.any_lane(offset.ne(first))
            alike = lambda: [self.builder.splat(x) for x in parts(self.gather(pattern, point, first))]  # noqa: E731
            return from_parts(self.builder.branch(differ, lambda: parts(each()), alike))
        if step is None:
            return load_element(dtype, buffer, index + offset)
        width = width_of(dtype)
        first, lane_step = (index + offset) * width, self.scaled(step, width)
        return decode(
            dtype, [self.builder.load_lanes(STORED[dtype], buffer, first + k, lane_step) for k in range(width)]
        )

    def require(self, record: Pattern, holds: Value, value: Value) -> Value:
        builder = self.builder

        def report() -> Values:
            def first_failure(a: Values, b: Values) -> Values:
                return [builder.select(a[0], y, x) for x, y in zip(a, b)]

            _, offender = builder.reduce_lanes([holds, value.to(I64)], first_failure)
            buffer, at = self.buffer(record), self.number(record.at + 1)
            builder.store(buffer, at, builder.const(1, I64))
            builder.store(buffer, at + 1, offender)
            return [builder.select(holds, value, 0)]

        return builder.branch(builder.any_lane(~holds), report, lambda: [value])[0]


def _comes_in_runs(offset: Value) -> bool:
    """Whether it follows from the position alone, by a shift to the right. Most vectors then have only one value."""
    found = [offset]
    for value in found:  # The list grows as it is read.
        found += {x for x in value.args if x.varying}.difference(found)
    ops = {value.op for value in found}
    return "shr" in ops and ops <= {"lane", "add", "sub", "mul", "neg", "shl", "shr", "select", "convert"}
