"""The loops of a reduction on the CPU. Sibling reductions, and maps beside them, share one pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lazyarr.codegen.frame import Frame, Point
from lazyarr.ir.builder import Values
from lazyarr.ir.kernel import PARALLEL, REDUCED
from lazyarr.ir.ssa import Value
from lazyarr.ir.types import BOOL, U8
from lazyarr.ops.elements import parts
from lazyarr.ops.reducers import RUN, reducer


def lower_reduction(frame: Frame) -> None:
    nest = _Reduction(frame)
    if frame.signature.sweep is None:
        frame.loops(nest.parallel, Point({}), [], nest.in_registers)
    else:
        frame.loops(nest.parallel[:-1], Point({}), [], nest.in_sweeps)


class _Reduction:
    """The states of all reducers travel as one flat list of values."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.builder = frame, frame.builder
        signature = frame.signature
        self.parallel = [d for d, role in enumerate(signature.roles) if role == PARALLEL]
        self.reduced = [d for d, role in enumerate(signature.roles) if role == REDUCED]
        self.along = signature.vector in self.reduced
        self.outputs = [output for output in signature.outputs if output.kind != "store"]
        self.reducers = [reducer(output.reducer, output.dtype) for output in self.outputs]
        self.runs = [x.runs and output.kind == "reduce" for x, output in zip(self.reducers, self.outputs)]
        self.identities = [[self.builder.splat(x) for x in each.identity(self.builder)] for each in self.reducers]
        self.identity = _flat(self.identities)

    def in_registers(self, point: Point, _: Values) -> Values:
        frame = self.frame
        if not self.reduced:  # Loops of one iteration have been dropped.
            state = self.one_run(self.identity, lambda run, step: step(point, run))
        elif any(self.runs):
            state = self.each_run(point, self.identity, self.take_run)
        else:
            state = self.one_run(self.identity, lambda run, step: frame.loops(self.reduced, point, run, step))
        self.deliver(point, state)
        return []

    def in_sweeps(self, row: Point, _: Values) -> Values:
        """Take one run of every column before the next run of any, so that memory is read in a few long streams."""
        frame, builder, column = self.frame, self.builder, self.parallel[-1]
        assert frame.signature.sweep is not None
        area = builder.advance(U8, frame.scratch, frame.number(frame.signature.sweep))
        first, never = builder.const(0, frame.task.type), builder.const(False, BOOL)

        def cells(point: Point) -> list[Value]:
            assert point.done is not None
            number = point.indices[column] + point.done - frame.starts[column]
            start = builder.advance(U8, area, number * (8 * len(self.identity)))
            return [builder.advance(U8, start, 8 * builder.lanes * k) for k in range(len(self.identity))]

        def save(point: Point, state: Values) -> Values:
            for cell, value in zip(cells(point), state):
                builder.store_lanes(cell, first, 1, [value], never)
            return []

        def restore(point: Point) -> Values:
            return [
                builder.load_lanes(x.type, cell, first, 1, mutable=True) for cell, x in zip(cells(point), self.identity)
            ]

        def sweep(point: Point, start: Value, _: Values) -> Values:
            return frame.loops([column], point, [], lambda at, _: save(at, self.take_run(at, start, restore(at))))

        frame.loops([column], row, [], lambda at, _: save(at, self.identity))
        self.each_run(row, [], sweep)
        return frame.loops([column], row, [], lambda at, _: self.deliver(at, restore(at)))

    def each_run(self, point: Point, state: Values, take: Callable[[Point, Value, Values], Values]) -> Values:
        frame, last = self.frame, self.reduced[-1]

        def runs(point: Point, state: Values) -> Values:
            length = RUN * frame.step(last)
            return self.builder.loop(
                frame.starts[last], frame.stops[last], length, state, lambda i, s: take(point, i, s)
            )

        return frame.loops(self.reduced[:-1], point, state, runs)

    def take_run(self, point: Point, start: Value, state: Values) -> Values:
        frame, last = self.frame, self.reduced[-1]
        stop = self.builder.apply("min", start + RUN * frame.step(last), frame.stops[last])

        def iterate(run: Values, step: Callable[[Point, Values], Values]) -> Values:
            return self.builder.loop(
                start, stop, frame.step(last), run, lambda i, s: step(frame.enter(point, last, i), s)
            )

        return self.one_run(state, iterate)

    def one_run(self, state: Values, iterate: Callable[[Values, Callable[[Point, Values], Values]], Values]) -> Values:
        """Reducers with runs start afresh and are combined at the end. The others step their state itself."""
        builder, states = self.builder, _regroup(state, self.identities)
        opened = [
            [builder.splat(x) for x in each.open(builder)] if runs else own
            for each, runs, own in zip(self.reducers, self.runs, states)
        ]
        ended = _regroup(iterate(_flat(opened), lambda point, run: self.step(point, _regroup(run, opened))), opened)
        return _flat(
            [
                each.combine(own, each.close(run)) if runs else run
                for each, runs, own, run in zip(self.reducers, self.runs, states, ended)
            ]
        )

    def step(self, point: Point, runs: Sequence[Values]) -> Values:
        values, stepped = self.frame.evaluate(point), []
        for each, output, run in zip(self.reducers, self.outputs, runs):
            operands = [values[x] for x in output.args]
            merges = output.kind == "merge"
            stepped.append(each.combine(run, [parts(x)[0] for x in operands]) if merges else each.step(run, operands))
        self.frame.store_maps(point, values)
        return self.frame.unless_done(point, _flat(stepped), lambda: _flat(runs)) if self.along else _flat(stepped)

    def deliver(self, point: Point, state: Values) -> Values:
        """Store the results, or the states if other tasks have more of the same reduction."""
        frame = self.frame
        block = self.builder.const(0, frame.task.type)
        for loop in self.reduced:
            block = block * frame.tiles[loop] + frame.coordinates[loop]
        for each, output, own in zip(self.reducers, self.outputs, _regroup(state, self.identities)):
            if self.along:
                own = self.builder.reduce_lanes(own, each.combine)
            for pattern, value in zip(output.states, own):
                frame.store(pattern, point.at(len(frame.signature.roles), block), [value])
            if not output.states:
                frame.store(output.pattern, point, [each.finish(own)])
        return []


def _flat(groups: Sequence[Values]) -> list[Value]:
    return [value for group in groups for value in group]


def _regroup(values: Values, like: Sequence[Values]) -> list[Values]:
    remaining: Iterator[Value] = iter(values)
    return [[next(remaining) for _ in group] for group in like]
