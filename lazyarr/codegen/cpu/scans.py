"""The loops of a scan on the CPU."""

from __future__ import annotations

from lazyarr.codegen.cpu.frame import Frame, Point
from lazyarr.codegen.cpu.signature import OutputCode
from lazyarr.ir.nests import SCANNED
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.types import I64
from lazyarr.ops.elements import Element, parts
from lazyarr.ops.reducers import Monoid, reducer


def lower_scan(frame: Frame) -> None:
    nest, loops = _Scan(frame), range(len(frame.signature.roles))
    if frame.signature.roles.endswith(SCANNED):
        frame.loops(loops[:-1], Point({}), [], nest.along)
    else:
        frame.loops(loops, Point({}), [], nest.across)


class _Scan:
    """There are several outputs where a short axis was unrolled. They have one reducer, and a state each."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.builder, self.outputs = frame, frame.builder, frame.signature.outputs
        self.loop = frame.signature.roles.find(SCANNED)  # -1 if it had one iteration, and was dropped
        self.reducer = reducer(self.outputs[0].reducer, self.outputs[0].dtype)
        self.identity = list(self.reducer.identity(self.builder))

    def each(self, state: Values) -> list[tuple[OutputCode, Values]]:
        width = len(self.identity)
        return [(output, state[k * width : (k + 1) * width]) for k, output in enumerate(self.outputs)]

    def step(self, point: Point, state: Values, operands: list[Element]) -> Values:
        if self.reducer.width == 1:
            return self.reducer.step(state, operands)
        # No complex number leaves every infinity as it is under multiplication, so the first element is copied.
        first = self.reducer.lift(operands)
        if self.loop < 0:
            return first
        later = point.indices[self.loop] > 0
        return [self.builder.select(later, a, b) for a, b in zip(self.reducer.step(state, operands), first)]

    def across(self, point: Point, _: Values) -> Values:
        """Scan an outer loop: each row is combined with the results of the row before it."""
        frame, builder, values = self.frame, self.builder, self.frame.evaluate(point)
        for output in self.outputs:
            state = self.identity
            if self.loop >= 0:
                index = point.indices[self.loop]
                above = point.at(self.loop, builder.apply("max", index - 1, 0))
                previous = parts(frame.load(output.pattern, above, mutable=True))
                state = [builder.select(index > 0, a, b) for a, b in zip(previous, state)]
            stepped = self.step(point, state, [values[x] for x in output.args])
            frame.store(output.pattern, point, [self.reducer.finish(stepped)])
        return []

    def along(self, row: Point, _: Values) -> Values:
        """Scan the innermost loop, in one pass over memory however many tiles it has.

        A task goes through its own tile, waits for the total of those before it, passes the new
        total on, and brings the old one into its results while they are in cache. Only that runs on vectors.
        """
        builder, nothing = self.builder, self.identity * len(self.outputs)
        chained = self.frame.tiles[self.loop] > 1
        if self.reducer.sequential:  # It cannot start before the total has come.
            total = self.walk(row, builder.branch(chained, self.receive, lambda: nothing))
            return builder.branch(chained, lambda: self.send(total))
        if isinstance(self.reducer, Monoid):
            total = self.walk(row, nothing)
            return builder.branch(~chained, tuple, lambda: self.add_carry(row, self.exchange(total)))
        # A result is only a part of the state, so the tile is walked again from the carry.
        self.walk(row, builder.branch(~chained, lambda: nothing, lambda: self.exchange(self.walk(row, nothing, False))))
        return []

    def walk(self, row: Point, state: Values, stores: bool = True) -> Values:
        def body(index: Value, state: Values) -> Values:
            point = row.at(self.loop, index)._replace(single=True)
            values, following = self.frame.evaluate(point), list[Value]()
            for output, before in self.each(state):
                after = self.step(point, before, [values[x] for x in output.args])
                if stores:
                    self.frame.store(output.pattern, point, [self.reducer.finish(after)])
                following += after
            return following

        return self.builder.loop(self.frame.starts[self.loop], self.frame.stops[self.loop], 1, state, body)

    def add_carry(self, row: Point, carry: Values) -> Values:
        """The last result is exactly the total that the next tile gets, so sums of non-negative values never fall."""

        def body(point: Point, _: Values) -> Values:
            for output, before in self.each(carry):
                own = parts(self.frame.load(output.pattern, point, mutable=True))
                self.frame.store(output.pattern, point, [self.reducer.finish(self.reducer.combine(before, own))])
            return []

        return self.frame.loops([self.loop], row, [], body)

    def exchange(self, total: Values) -> Values:
        carry = self.receive()
        pairs = zip(self.each(carry), self.each(total))
        self.send([x for (_, a), (_, b) in pairs for x in self.reducer.combine(a, b)])
        return carry

    def ticket(self) -> Value:
        return self.builder.advance(I64, *self.frame.address(self.outputs[0].states[0], Point({})))

    def receive(self) -> Values:
        frame = self.frame
        self.builder.wait(self.ticket(), frame.task)
        carried = [parts(frame.load(x, Point({}), mutable=True))[0] for y in self.outputs for x in y.states[1:]]
        later = frame.starts[self.loop] > 0
        return [self.builder.select(later, a, b) for a, b in zip(carried, self.identity * len(self.outputs))]

    def send(self, total: Values) -> Values:
        for output, state in self.each(total):
            for cell, value in zip(output.states[1:], state):
                self.frame.store(cell, Point({}), [value])
        self.builder.signal(self.ticket(), self.frame.task + 1)
        return []
