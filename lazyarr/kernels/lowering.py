"""Lowers a routine to SSA. On one lane its jumps are jumps. On several, they are too wherever the lanes agree.

A mask is kept only while some lanes wait at a label, and code for which no lane is left is jumped over, unless it is
cheaper than the test. A failure in any lane ends the routine for all.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.types import BOOL, I64
from lazyarr.kernels.accesses import Accesses, Line
from lazyarr.kernels.divergence import Again, Flow, is_certain
from lazyarr.kernels.frames import Surroundings
from lazyarr.kernels.heads import Headed
from lazyarr.kernels.refilling import IS_WASTEFUL, NONE_LEFT, TAKE, Refilled
from lazyarr.ops.elements import COMPUTED, Element, from_parts, parts
from lazyarr.scalar import checked, masking
from lazyarr.scalar.program import (
    Atomic,
    Compute,
    Fail,
    Jump,
    Known,
    Label,
    Load,
    Loop,
    Number,
    Statement,
    Store,
    Variable,
    dtype_of,
    walk,
)

# A larger step between lanes might overflow on its way to the last one.
_MAX_STEP = 1 << 24
# Loops of so few trips are likely to be unrolled, which a look at Ctrl-C in each would spoil.
_FEW_TRIPS = 4


def lower(outer: Surroundings, values: dict[Number, Element], lines: Mapping[Variable, Line] = {}) -> None:
    """Run the routine once, and set `outer.exit`. It runs on all lanes if there are indices that are `lines`."""
    builder, code = outer.builder, outer.routine.code
    lowering = _lowered(outer, code.body, values, lines)
    (exit,) = (
        builder.reduce_lanes([lowering.scalar(code.exit)], lambda a, _: a) if lines else [lowering.scalar(code.exit)]
    )
    builder.set(outer.exit, exit)


def _lowered(
    outer: Surroundings, body: Sequence[Statement], values: dict[Number, Element], lines: Mapping[Variable, Line]
) -> _Lowering:
    builder = outer.builder
    values |= {x: line.first + builder.lane() * line.step for x, line in lines.items()}
    lowering = _Lowering(outer, Flow(body, lines), values, builder.lanes if lines else 1)
    lowering.lines.update(lines.items())
    lowering.run()
    return lowering


def lower_headed(
    outer: Surroundings, values: dict[Number, Element], lines: Mapping[Variable, Line], code: Headed
) -> None:
    """Run the head on all lanes, and then the rest for each lane in turn."""
    builder, head = outer.builder, _lowered(outer, code.head, dict(values), lines)
    passed = {x: parts(head.read(copy)) for x, copy in code.passed.items()}
    spilled = {x: builder.spill(x) for own in passed.values() for x in own if x.varying}

    def rest(lane: Value, _: Values) -> Values:
        own = {x: builder.load(x.type, buffer, lane, mutable=True) for x, buffer in spilled.items()}
        values.update({x: from_parts([own.get(part, part) for part in element]) for x, element in passed.items()})
        _lowered(outer, code.rest, values, {})
        return []

    builder.loop(0, builder.lanes, 1, [], rest)


def lower_all(outer: Surroundings, values: dict[Number, Element], code: Refilled, start: Value, stop: Value) -> Value:
    """Run the iterations from `start` up to `stop`, on lanes that take them one by one. Returns the count of pauses."""
    (lowering := _Refilling(outer, values, code, start, stop)).run()
    return outer.builder.get(lowering.pauses)


class _Lowering(Accesses):
    def __init__(self, outer: Surroundings, flow: Flow, values: dict[Number, Element], lanes: int) -> None:
        super().__init__(outer, flow, values, lanes)
        builder = self.builder
        self.labels = {x: builder.new_label() for x in {*flow.targets.values(), len(flow.steps)}}
        self.heads: dict[int, int] = {}  # by the position of a loop, where its body starts
        self.params: dict[Variable, list[Value]] = {}
        self.skippable = flow.skippable()
        self.masks: dict[int, Value] = {}  # the lanes that have come to each label
        self.nobody = builder.const(False, BOOL)
        self.may_be_idle = False  # No lane need be active.
        self.doubtful: set[int] = set()  # the labels that may be reached with no lanes
        self.waiting = frozenset[int]()
        for label in sorted(set[int]().union(*flow.waiting.values())):
            builder.set(self.mask(label), self.nobody)

    def mask(self, position: int) -> Value:
        if position not in self.masks:
            self.masks[position] = self.builder.cell(BOOL, True)
        return self.masks[position]

    def new_cells(self, variable: Variable) -> list[Value]:
        dtype = dtype_of(variable)
        return [self.builder.cell(COMPUTED[dtype], self._varies(variable)) for _ in range(masking.width(dtype))]

    def param(self, variable: Variable) -> list[Value]:
        if variable not in self.params:
            self.params[variable] = self.new_cells(variable)
        return self.params[variable]

    def define(self, variable: Variable, element: Element) -> None:
        if self._varies(variable):
            element = from_parts([self.builder.splat(x) for x in parts(element)])
        self.values[variable] = element
        if variable in self.skippable:
            self.cells[variable] = self.new_cells(variable)
            for cell, value in zip(self.cells[variable], parts(element)):
                self.builder.set(cell, value)

    def run(self) -> None:
        for position, step in self.flow.reached():
            self.waiting = self.flow.waiting[position] - {position}
            if isinstance(step, Label | Loop | Again):
                self.land(position, step)
            elif isinstance(step, Jump):
                self.jump(position, step)
            else:
                self.execute(step)
        self.builder.land(self.labels[len(self.flow.steps)])

    # Statements that do not jump

    def execute(self, statement: Statement) -> None:
        if not (isinstance(statement, Fail) or (isinstance(statement, Compute) and masking.is_cheap(statement))):
            self.require_lanes()
        if isinstance(statement, Compute):
            self.compute(statement)
        elif isinstance(statement, Load):
            self.define(statement.target, self.load(statement))
        elif isinstance(statement, Store):
            self.store(statement)
        elif isinstance(statement, Atomic) and (old := self.atomic(statement)) is not None:
            self.define(statement.target, old)
        elif isinstance(statement, Fail):
            self.fail(statement)

    def compute(self, statement: Compute) -> None:
        args = [self.read(x) for x in statement.args]
        if self.active is not self.everyone and not masking.is_cheap(statement):
            args = masking.tamed(self.active, args)
        value, failed = masking.computed(self.builder, statement, args)
        if failed is not None and statement.site is not None:
            self.fail_if(failed, statement.site, list)
        self.define(statement.target, value)
        if statement.target not in self.skippable and (line := self.line(statement)):
            self.lines[statement.target] = line

    def line(self, statement: Compute) -> Line | None:
        target, op, args, _ = statement
        if not any(x in self.lines for x in args) or any(dtype_of(x) != "int64" for x in (target, *args)):
            return None
        if any(self._varies(x) and x not in self.lines for x in args):
            return None
        a, b = [self.lines.get(x) or Line(self.scalar(x), 0) for x in args * 2][:2]
        if op == "multiply" and (factors := [int(x.value) for x in args if isinstance(x, Known)]):
            line = Line(a.first * b.first, (a.step + b.step) * factors[0])
        elif op in ("add", "subtract"):
            line = Line(a.first + b.first, a.step + b.step) if op == "add" else Line(a.first - b.first, a.step - b.step)
        else:
            return a if op == "cast" else None
        return line if 0 < abs(line.step) < _MAX_STEP else None

    def fail(self, statement: Fail) -> None:
        def words() -> Values:
            before, self.may_be_idle = self.may_be_idle, False
            for inner in statement.body:
                self.execute(inner)
            self.may_be_idle = before
            return [self.scalar(x) for x in statement.words]

        self.fail_if(self.scalar(statement.condition), statement.site, words)
        if is_certain(statement.condition):
            self.move_on()

    # Control flow

    def move_on(self, condition: Value | None = None) -> None:
        """Go to the first label at which lanes may wait."""
        label = min(self.waiting, default=len(self.flow.steps))
        self.doubtful.add(label)
        self.builder.goto(self.labels[label], condition)

    def require_lanes(self) -> None:
        if self.may_be_idle:
            self.move_on(~self.builder.any_lane(self.active))
            self.may_be_idle = False

    def jump(self, position: int, jump: Jump) -> None:
        builder, condition = self.builder, self.scalar(jump.condition)
        if isinstance(jump.condition, Known) and not jump.condition.value:
            return
        target = self.flow.targets[position]
        if self._varies(jump.condition):
            self.send(jump, target, self.among_active(condition))
            self.doubtful.add(target)
            self.active, self.may_be_idle = self.among_active(~condition), True
            return

        def leave() -> Values:
            self.send(jump, target, self.active)
            first = min(self.waiting | {target})
            self.doubtful |= {first, target} if self.may_be_idle or first != target else set()
            builder.goto(self.labels[first])
            return []

        if is_certain(jump.condition):
            leave()
        else:
            self.require_lanes()
            stay = builder.new_label()
            builder.goto(stay, ~condition)
            leave()
            builder.land(stay)

    def send(self, jump: Jump, target: int, lanes: Value) -> None:
        """Leave these lanes and their values at a label."""
        builder, joins = self.builder, target in self.waiting
        for param, arg in zip(jump.label.params, jump.args):
            number, dtype = arg or Known(False), dtype_of(param)
            element, failed = checked.expand("exact", (dtype_of(number),), dtype, [self.read(number)])
            if failed is not None and jump.site is not None:
                self.fail_if(failed & lanes, jump.site, list)
            for cell, value in zip(self.param(param), parts(element)):
                builder.set(cell, builder.select(lanes, value, builder.get(cell)) if joins and cell.varying else value)
        if self.flow.waiting[target] - {target}:
            builder.set(self.mask(target), lanes | builder.get(self.mask(target)) if joins else lanes)

    def land(self, position: int, step: Label | Loop | Again) -> None:
        builder = self.builder
        if position in self.labels:
            builder.land(self.labels[position])
        self.active, self.may_be_idle = self.everyone, bool(self.waiting) and position in self.doubtful
        if self.waiting:
            self.active = builder.get(self.mask(position))
            builder.set(self.mask(position), self.nobody)
        if isinstance(step, Label):
            self.receive(step.params)
            return
        self.require_lanes()
        head = step.head if isinstance(step, Again) else position
        inside = bool(self.flow.waiting[head + 1] - {head + 1})
        if inside:
            builder.set(self.mask(~head), self.active)
        if isinstance(step, Again):
            if not _surely_ends(step.loop):
                self.outer.poll()
            builder.goto(self.heads[head])
            return
        self.heads[head] = builder.new_label()
        builder.land(self.heads[head])
        self.active = builder.get(self.mask(~head)) if inside else self.everyone
        self.receive(step.label.params)

    def receive(self, params: Sequence[Variable]) -> None:
        for x in params:
            self.define(x, from_parts([self.builder.get(cell) for cell in self.param(x)]))


class _Refilling(_Lowering):
    def __init__(
        self, outer: Surroundings, values: dict[Number, Element], code: Refilled, start: Value, stop: Value
    ) -> None:
        builder, self.code, self.stop = outer.builder, code, stop
        super().__init__(outer, Flow(code.body, code.varying), values, builder.lanes)
        self.lines_hold = False
        self.following, self.wasted, self.pauses = (builder.cell(I64) for _ in range(3))
        builder.set(self.pauses, builder.const(0, I64))
        builder.set(self.following, start)

    def define(self, variable: Variable, element: Element) -> None:
        super().define(variable, element)
        if variable in self.code.indices and variable not in self.skippable:
            self.lines[variable] = Line(self.builder.first_lane(self.scalar(variable)), 1)

    def compute(self, statement: Compute) -> None:
        builder, (target, op, args, _) = self.builder, statement
        if op == TAKE:
            following, count = builder.get(self.following), builder.count_lanes(self.active)
            self.define(target, following + builder.rank(self.active))
            builder.set(self.following, following + count)
            builder.set(self.pauses, builder.get(self.pauses) + (count < self.lanes).to(I64))
            builder.set(self.wasted, builder.const(0, I64))
        elif op == NONE_LEFT:
            self.define(target, self.scalar(args[0]) >= self.stop)
        elif op == IS_WASTEFUL:
            wasted = builder.get(self.wasted)
            is_over = wasted >= math.ceil(self.code.patience * self.lanes)
            self.define(target, is_over & (builder.get(self.following) < self.stop))
            builder.set(self.wasted, wasted + (self.lanes - builder.count_lanes(self.active)))
        else:
            super().compute(statement)


def _surely_ends(loop: Loop) -> bool:
    """Whether it is short, or is innermost and walks through an array, and so need not look out for Ctrl-C."""
    inner = list(walk(loop.body))
    if loop.counter is None or any(isinstance(x, Loop) for x in inner):
        return isinstance(loop.stop, Known) and 0 < loop.stop.value <= _FEW_TRIPS
    indices = (axis.index for x in inner if isinstance(x, Load | Store) for axis in x.place.axes)
    return (isinstance(loop.stop, Known) and abs(loop.stop.value) < 1 << 20) or loop.counter in indices
