"""The SSA side of one thread: where it is, which points it is dealt, and the value of each term at a point."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from lazyarr.codegen.common.storage import decode, encode, from_word, width_of
from lazyarr.codegen.gpu import images
from lazyarr.codegen.gpu.passes import SCRATCH
from lazyarr.codegen.gpu.signature import ALIGNED, ONE, ZERO, Signature
from lazyarr.codegen.gpu.target import Target
from lazyarr.ir.kernel import Access, Phase, Term
from lazyarr.ir.ssa import Operand, Value, Values
from lazyarr.ir.threads import Space, Vector
from lazyarr.ir.types import I32, I64, U32, U64, Type
from lazyarr.ops import expansions
from lazyarr.ops.elements import COMPUTED, STORED, DType, Element, parts
from lazyarr.ops.reducers import reducer

# The index on each loop entered so far.
Point = Mapping[int, Value]
# Takes a point, how many neighbours on the last loop start there, and a state. Returns the new state.
Body = Callable[[Point, int, Values], Values]


class Share(NamedTuple):
    """Points are dealt to `workers` threads, in turn or in `contiguous` pieces. This one is number `worker`.

    That is below `workers` even if it is not active, or the start of its piece could overflow.
    """

    worker: Value
    workers: Value
    contiguous: bool
    active: Value | None = None  # If this is false it gets none.


class Runs(NamedTuple):
    """Takes points in runs of `length`: `open` makes a run's state of the whole's, and `close` brings it back."""

    length: int
    open: Callable[[Values], Values]
    close: Callable[[Values, Values], Values]


class Frame:
    def __init__(self, signature: Signature, target: Target) -> None:
        self.signature, self.target = signature, target
        self.builder = builder = target.builder()
        self.index = I32 if signature.narrow else I64
        self.buffers = {number: builder.buffer(x.space) for number, x in enumerate(signature.buffers)}
        self._images = {number: x.image for number, x in enumerate(signature.buffers) if x.image}
        if signature.has_local_memory:
            self.local = builder.buffer(Space.LOCAL)
        self.thread, self.group, self.groups = (builder.place(x).to(self.index) for x in ("thread", "group", "groups"))

    # Numbers

    def const(self, number: Operand) -> Value:
        return self.builder.const(number, self.index)

    def number(self, at: int) -> Value:
        return self.const(at != ZERO) if at in (ZERO, ONE, ALIGNED) else self.builder.argument(at).to(self.index)

    def named(self, name: str) -> Value:
        return self.number(dict(self.signature.numbers)[name])

    def volume(self, phase: Phase, loops: Sequence[int]) -> Value:
        return functools.reduce(operator.mul, (self.number(phase.extents[d]) for d in loops), self.const(1))

    def quotient(self, number: Value, divisor: Operand) -> Value:
        """Of numbers that are not negative."""
        if not isinstance(divisor, Value) and divisor == 1:
            return number
        return (number.to(self.index.unsigned) / self.const(divisor).to(self.index.unsigned)).to(self.index)

    def ceiling(self, number: Value, divisor: Operand) -> Value:
        return self.quotient(number + divisor - 1, divisor)

    def least(self, a: Operand, b: Operand) -> Value:
        return self.builder.apply("min", a, b)

    # Loops

    def unravel(self, phase: Phase, loops: Sequence[int], flat: Value, outer: Point) -> Point:
        """The point that is number `flat` of `loops`, in C order."""
        point = dict(outer)
        for loop in loops[:0:-1]:
            extent = self.number(phase.extents[loop])
            if self.signature.narrow:  # GPUs have no instruction that divides integers.
                divider = self.builder.argument(phase.extents[loop] + 1).to(U64)
                rest = (flat.to(U32).to(U64) * (divider >> 8).to(U32).to(U64) >> (divider & 63)).to(I32)
            else:
                rest = self.quotient(flat, extent)
            point[loop], flat = flat - rest * extent, rest
        return point | dict.fromkeys(loops[:1], flat)

    def everyone(self) -> Share:
        size = self.target.group_size
        return Share(self.group * size + self.thread, self.groups * size, self.target.contiguous)

    def alone(self) -> Share:
        return Share(self.const(0), self.const(1), False)

    def deal(
        self,
        phase: Phase,
        loops: Sequence[int],
        outer: Point,
        share: Share,
        vector: int,
        state: Values,
        body: Body,
        runs: Runs | None = None,
    ) -> Values:
        """Run `body` on this thread's share of the points of `loops`, in rising order."""
        builder, volume = self.builder, self.volume(phase, loops)

        def walk(first: Value, stop: Value, step: Value, scale: int, state: Values) -> Values:
            def visit(index: Value, state: Values) -> Values:
                return body(self.unravel(phase, loops, index * scale, outer), scale, state)

            def run(start: Value, state: Values) -> Values:
                assert runs
                end = self.least(start + length, stop)
                return runs.close(state, builder.loop(start, end, step, runs.open(state), visit))

            stop = stop if share.active is None else builder.select(share.active, stop, 0)
            length = step * (max(runs.length // scale, 1) if runs else 1)
            return builder.loop(first, stop, length, state, run if runs else visit)

        units = self.quotient(volume, vector)
        if share.contiguous:
            piece = self.ceiling(units, share.workers)
            first = share.worker * piece
            state = walk(first, self.least(first + piece, units), self.const(1), vector, state)
        else:
            state = walk(share.worker, units, share.workers, vector, state)
        if vector > 1 and len(loops) == 1:  # The last thread takes what is less than a vector.
            rest = builder.select(share.worker.eq(share.workers - 1), units * vector, volume)
            state = walk(rest, volume, self.const(1), 1, state)
        return state

    def when(self, condition: Value, action: Callable[[], object]) -> None:
        def arm() -> Values:
            action()
            return []

        self.builder.branch(condition, arm)

    def repeat(self, start: Operand, stop: Operand, step: Operand, action: Callable[[Value], object]) -> None:
        def body(index: Value, _: Values) -> Values:
            action(index)
            return []

        self.builder.loop(self.const(start), stop, step, [], body)

    # Memory

    def position(self, access: Access, point: Point) -> Value:
        position = self.number(access.offset)
        for loop in sorted(point):
            position = position + point[loop] * self.number(access.strides[loop])
        return position

    def _stored(self, access: Access) -> Type:
        """C lets a compiler reorder accesses of different types, so a buffer that has several is seen as integers."""
        type = STORED[access.dtype]
        punned = access.slot != SCRATCH and self.signature.buffers[access.slot].punned
        return type.unsigned if punned and type.kind == "f" else type

    def read(self, access: Access, position: Value, count: int = 1, wide: bool = False) -> list[Value]:
        """The stored bits of `count` elements side by side."""
        builder, type, width = self.builder, self._stored(access), width_of(access.dtype)
        mutable = access.slot == SCRATCH or self.signature.buffers[access.slot].written
        buffer, first = self.buffers[access.slot], position * width
        if image := self._images.get(access.slot):
            bits = [x for k in range(count) for x in images.read(builder, buffer, image, position + k, type)]
        elif wide and count * width > 1:
            bits = builder.load_vector(Vector(type, count * width), buffer, first, mutable=mutable)
        else:
            bits = [builder.load(type, buffer, first + k, mutable=mutable) for k in range(count * width)]
        return [x.bitcast(STORED[access.dtype]) for x in bits]

    def write(self, access: Access, position: Value, bits: Values, wide: bool = False) -> None:
        buffer, first = self.buffers[access.slot], position * width_of(access.dtype)
        bits = [x.bitcast(self._stored(access)) for x in bits]
        if image := self._images.get(access.slot):
            width = width_of(access.dtype)
            for k in range(len(bits) // width):
                images.write(self.builder, buffer, image, position + k, bits[k * width :][:width])
        elif wide and len(bits) > 1:
            self.builder.store_vector(buffer, first, bits)
        else:
            for number, value in enumerate(bits):
                self.builder.store(buffer, first + number, value)

    def _positions(self, access: Access, point: Point, count: int) -> list[Value]:
        first = self.position(access, point)
        return [first + self.number(access.strides[-1]) * k if k else first for k in range(count)]

    def load(self, access: Access, point: Point, count: int = 1) -> list[Element]:
        if access.strides[-1:] == (ALIGNED,):
            bits = self.read(access, self.position(access, point), count, wide=True)
        else:
            bits = [x for position in self._positions(access, point, count) for x in self.read(access, position)]
        width = width_of(access.dtype)
        return [decode(access.dtype, bits[k * width :][:width]) for k in range(count)]

    def store(self, access: Access, point: Point, elements: Sequence[Element]) -> None:
        """Store neighbours on the last loop."""
        encoded = [encode(access.dtype, element) for element in elements]
        if access.strides[-1:] == (ALIGNED,):
            self.write(access, self.position(access, point), [x for bits in encoded for x in bits], wide=True)
        else:
            for position, bits in zip(self._positions(access, point, len(elements)), encoded):
                self.write(access, position, bits)

    def store_maps(self, phase: Phase, point: Point, values: Sequence[Sequence[Element]]) -> None:
        for output in phase.outputs:
            if output.kind == "store":
                self.store(output.access, point, [own[output.args[0]] for own in values])

    # Terms

    def evaluate(
        self, phase: Phase, point: Point, count: int = 1, given: Mapping[int, Element] | None = None
    ) -> list[list[Element]]:
        """The values of all terms, for each of `count` neighbours. Those that are `given` are not computed."""
        values: list[list[Element]] = [[] for _ in range(count)]
        for number, term in enumerate(phase.terms):
            if given and number in given:
                found = [given[number]]
            elif term.kind == "load" and term.access and not term.args:
                found = self.load(term.access, point, count)
            else:
                found = [self._term(phase, term, own, point, k) for k, own in enumerate(values)]
            for own, element in zip(values, found):
                own.append(element)
        return values

    def _term(self, phase: Phase, term: Term, values: list[Element], point: Point, neighbour: int) -> Element:
        args, inputs = [values[x] for x in term.args], tuple(phase.terms[x].dtype for x in term.args)
        if term.kind == "apply":
            return expansions.expand(term.name, inputs, term.dtype, args)
        if term.kind == "fold":
            return reducer(term.name, inputs[0]).fold(self.builder, args)
        assert term.access
        if term.kind == "scalar":
            return self._scalar(term.dtype, term.access.offset)
        if term.kind == "require":
            return self._require(term.access, parts(args[0])[0], parts(args[1])[0])
        position = self._positions(term.access, point, neighbour + 1)[-1]
        if term.kind == "index":
            return position.to(COMPUTED[term.dtype])
        return decode(term.dtype, self.read(term.access, position + parts(args[0])[0].to(self.index)))

    def _scalar(self, dtype: DType, at: int) -> Element:
        type, first = STORED[dtype], self.builder.argument(at).to(U64)
        if dtype.kind != "c":
            return decode(dtype, [from_word(first, type)])
        second = first >> 32 if type.bits == 32 else self.builder.argument(at + 1).to(U64)
        return decode(dtype, [from_word(first, type), from_word(second, type)])

    def _require(self, record: Access, holds: Value, value: Value) -> Value:
        """The first thread to fail leaves its value."""
        builder, buffer, at = self.builder, self.buffers[record.slot], self.number(record.offset)

        def report() -> None:
            flag = builder.compare_and_swap(buffer, at * 2, builder.const(0, U32), builder.const(1, U32))
            self.when(flag.eq(0), lambda: builder.store(buffer, at + 1, value.to(I64)))

        self.when(~holds, report)
        return builder.select(holds, value, 0)
