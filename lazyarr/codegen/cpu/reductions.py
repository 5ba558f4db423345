"""The loops of a reduction on the CPU. Sibling reductions, and maps beside them, share one pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from lazyarr.codegen.cpu.frame import Frame, Point
from lazyarr.codegen.cpu.signature import OutputCode
from lazyarr.ir.nests import PARALLEL, REDUCED
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.tiles import RUN
from lazyarr.ir.types import BOOL, I64, U8, U64
from lazyarr.ops.elements import parts
from lazyarr.ops.reducers import reducer

# Brings a range of the last reduced loop, in the row at a point, into a state.
Stretch = Callable[[Point, Value, Value, Values], Values]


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
        self.strands = signature.lanes if self.along else signature.strands
        self.rows = self.rows_in_a_run()

    def rows_in_a_run(self) -> Value | None:
        """A row that is dealt out to lanes may give each only a few elements, and a run then takes several rows."""
        if len(self.reduced) < 2 or self.strands == 1 or not any(self.runs):
            return None
        length = self.frame.stops[-1] - self.frame.starts[-1]
        vectors = (length + (self.strands - 1)).to(U64) / self.strands
        return self.builder.apply("max", (self.builder.const(RUN, U64) / vectors).to(I64), 1)

    def in_registers(self, point: Point, _: Values) -> Values:
        if not self.reduced:  # Loops of one iteration have been dropped.
            state = self.one_run(self.identity, lambda run: self.step(point, run))
        elif self.along:
            state = self.each_run(point, self.identity, functools.partial(self.take_run, self.by_vectors))
        elif self.strands > 1:
            state = self.in_strands(point, self.builder.const(0, I64), 1)
        else:
            state = self.each_run(point, self.identity, functools.partial(self.take_run, self.one_by_one))
        self.deliver(point, state)
        return []

    def in_strands(self, point: Point, lane: Value, distance: int) -> Values:
        """Do in turn what the lanes of a reduction along the vector do at once, and get the same bits.

        This is the state of every `distance`th of those lanes from `lane` on, combined in the tree of `reduce_lanes`.
        """
        builder, last, strands = self.builder, self.reduced[-1], self.strands

        def step(at: Point, index: Value, run: Values) -> Values:
            return self.step(at.at(last, builder.apply("min", index, self.frame.stops[last] - strands) + lane), run)

        def walk(at: Point, start: Value, stop: Value, run: Values) -> Values:
            return builder.loop(start, stop, strands, run, functools.partial(step, at))

        def half(number: Value, earlier: Values) -> Values:
            later = self.in_strands(point, lane + number * distance, 2 * distance)
            pairs = zip(self.reducers, _regroup(earlier, self.identities), _regroup(later, self.identities))
            return builder.branch(number > 0, lambda: _flat([x.combine(a, b) for x, a, b in pairs]), lambda: later)

        if distance < strands:
            return builder.loop(0, 2, 1, self.identity, half)
        # The vector that steps back at the end of a row has new elements only for its highest lanes.
        end = self.frame.stops[last] - (strands - 1) + lane
        return self.each_run(point, self.identity, functools.partial(self.take_run, walk), end)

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
            def take(at: Point, _: Values) -> Values:
                return save(at, self.take_run(self.one_by_one, at, start, stop, restore(at)))

            return frame.loops([column], point, [], take)

        frame.loops([column], row, [], lambda at, _: save(at, self.identity))
        self.each_run(row, [], sweep)
        return frame.loops([column], row, [], lambda at, _: self.deliver(at, restore(at)))

    def each_run(self, point: Point, state: Values, take: Stretch, end: Value | None = None) -> Values:
        """`take` each range of the last reduced loop, up to `end`. That is all of it, unless a reducer needs runs."""
        frame, builder, (*outer, last) = self.frame, self.builder, self.reduced
        start, stop, length = frame.starts[last], frame.stops[last] if end is None else end, RUN * self.strands

        def runs(point: Point, state: Values) -> Values:
            if not (any(self.runs) or self.sweeps):
                return take(point, start, stop, state)
            return builder.loop(
                start, stop, length, state, lambda i, s: take(point, i, builder.apply("min", i + length, stop), s)
            )

        if (rows := self.rows) is None:
            return frame.loops(outer, point, state, runs)
        loop = outer.pop()

        def first_rows(at: Point, state: Values) -> Values:
            return builder.loop(
                frame.starts[loop], frame.stops[loop], rows, state, lambda i, s: runs(at.at(loop, i), s)
            )

        return frame.loops(outer, point, state, first_rows)

    def take_run(self, walk: Stretch, point: Point, start: Value, stop: Value, state: Values) -> Values:
        """`walk` a range in each row of the run that starts at `point`."""
        if self.rows is None:
            return self.one_run(state, functools.partial(walk, point, start, stop))
        builder, loop = self.builder, self.reduced[-2]
        first = point.indices[loop]
        end = builder.apply("min", first + self.rows, self.frame.stops[loop])
        return self.one_run(
            state, lambda run: builder.loop(first, end, 1, run, lambda i, s: walk(point.at(loop, i), start, stop, s))
        )

    def one_by_one(self, point: Point, start: Value, stop: Value, run: Values) -> Values:
        return self.builder.loop(start, stop, 1, run, lambda i, s: self.step(point.at(self.reduced[-1], i), s))

    def by_vectors(self, point: Point, start: Value, stop: Value, run: Values) -> Values:
        builder, last, lanes = self.builder, self.reduced[-1], self.builder.lanes
        whole = builder.apply("max", (stop - start) & -lanes, lanes)

        def stretch(index: Value, before: Values) -> Values:
            """The whole vectors, and then the one that steps back. So the inner loop need not keep the old state."""
            at = self.frame.enter(point, last, index)
            first = at.indices[last]
            end = builder.apply("min", first + whole, stop)
            after = builder.loop(first, end, lanes, before, lambda i, s: self.step(at.at(last, i), s))
            return self.frame.unless_done(at, after, lambda: before)

        return builder.loop(start, stop, whole, run, stretch)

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
