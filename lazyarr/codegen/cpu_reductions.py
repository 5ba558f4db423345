"""The loops of a reduction on the CPU. Sibling reductions, and maps beside them, share one pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from lazyarr.codegen.frame import Frame, Point
from lazyarr.codegen.signature import OutputCode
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
        self.along, self.sweeps = signature.vector in self.reduced, signature.sweep is not None
        # Outputs that reduce the same terms, as unrolling makes them, share one state.
        alike: dict[object, list[OutputCode]] = {}
        for output in signature.outputs:
            if output.kind != "store":
                alike.setdefault((output.kind, output.reducer, output.dtype, output.args), []).append(output)
        self.targets = list(alike.values())
        self.outputs = [targets[0] for targets in self.targets]
        self.reducers = [reducer(output.reducer, output.dtype) for output in self.outputs]
        self.runs = [x.runs and output.kind == "reduce" for x, output in zip(self.reducers, self.outputs)]
        self.identities = [[self.builder.splat(x) for x in each.identity(self.builder)] for each in self.reducers]
        self.identity = _flat(self.identities)
        self.opened = [
            [self.builder.splat(x) for x in each.open(self.builder)] if runs else identity
            for each, runs, identity in zip(self.reducers, self.runs, self.identities)
        ]

    def in_registers(self, point: Point, _: Values) -> Values:
        if not self.reduced:  # Loops of one iteration have been dropped.
            state = self.one_run(self.identity, lambda run: self.step(point, run))
        else:
            state = self.each_run(point, self.identity, self.take_run)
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

        def sweep(point: Point, start: Value, stop: Value, _: Values) -> Values:
            return frame.loops([column], point, [], lambda at, _: save(at, self.take_run(at, start, stop, restore(at))))

        frame.loops([column], row, [], lambda at, _: save(at, self.identity))
        self.each_run(row, [], sweep)
        return frame.loops([column], row, [], lambda at, _: self.deliver(at, restore(at)))

    def each_run(self, point: Point, state: Values, take: Callable[[Point, Value, Value, Values], Values]) -> Values:
        """`take` each range of the last reduced loop. That is all of it, unless a reducer needs runs."""
        frame, builder, last = self.frame, self.builder, self.reduced[-1]
        start, stop, length = frame.starts[last], frame.stops[last], RUN * frame.step(last)

        def runs(point: Point, state: Values) -> Values:
            if not (any(self.runs) or self.sweeps):
                return take(point, start, stop, state)
            return builder.loop(
                start, stop, length, state, lambda i, s: take(point, i, builder.apply("min", i + length, stop), s)
            )

        return frame.loops(self.reduced[:-1], point, state, runs)

    def take_run(self, point: Point, start: Value, stop: Value, state: Values) -> Values:
        builder, last, lanes = self.builder, self.reduced[-1], self.builder.lanes
        if not self.along:
            return self.one_run(
                state, lambda run: builder.loop(start, stop, 1, run, lambda i, s: self.step(point.at(last, i), s))
            )
        whole = builder.apply("max", (stop - start) & -lanes, lanes)

        def stretch(index: Value, before: Values) -> Values:
            """The whole vectors, and then the one that steps back. So the inner loop need not keep the old state."""
            at = self.frame.enter(point, last, index)
            first = at.indices[last]
            end = builder.apply("min", first + whole, stop)
            after = builder.loop(first, end, lanes, before, lambda i, s: self.step(at.at(last, i), s))
            return self.frame.unless_done(at, after, lambda: before)

        return self.one_run(state, lambda run: builder.loop(start, stop, whole, run, stretch))

    def one_run(self, state: Values, iterate: Callable[[Values], Values]) -> Values:
        """Reducers with runs start afresh and are combined at the end. The others step their state itself."""
        states = _regroup(state, self.identities)
        opened = [fresh if runs else own for fresh, runs, own in zip(self.opened, self.runs, states)]
        ended = _regroup(iterate(_flat(opened)), opened)
        return _flat(
            [
                each.absorb(own, run) if runs else run
                for each, runs, own, run in zip(self.reducers, self.runs, states, ended)
            ]
        )

    def step(self, point: Point, runs: Values) -> Values:
        values, stepped = self.frame.evaluate(point), list[Value]()
        for each, output, run in zip(self.reducers, self.outputs, _regroup(runs, self.opened)):
            operands = [values[x] for x in output.args]
            merges = output.kind == "merge"
            stepped += each.combine(run, [parts(x)[0] for x in operands]) if merges else each.step(run, operands)
        self.frame.store_maps(point, values)
        return stepped

    def deliver(self, point: Point, state: Values) -> Values:
        """Store the results, or the states if other tasks have more of the same reduction."""
        frame = self.frame
        block = self.builder.const(0, frame.task.type)
        for loop in self.reduced:
            block = block * frame.tiles[loop] + frame.coordinates[loop]
        for each, targets, own in zip(self.reducers, self.targets, _regroup(state, self.identities)):
            if self.along:
                own = self.builder.reduce_lanes(own, each.combine)
            for output in targets:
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
