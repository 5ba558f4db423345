"""Expands a program into SSA, in which all lanes take every path and a mask tells which of them mean it.

Operations are never masked: a lane that is not active computes something that nobody reads. Values are only blended
where lanes jump, and a loop goes on for as long as any lane has jumped back.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from lazyarr.ir.ssa import Builder, Value, Values
from lazyarr.ir.types import BOOL, I32, I64, Type
from lazyarr.ops.elements import COMPUTED, DType, Element, from_parts, parts
from lazyarr.ops.table import Resumable
from lazyarr.scalar import checked
from lazyarr.scalar.program import (
    DIALECTS,
    HAS_UNITS,
    Compute,
    Fail,
    Foreign,
    Jump,
    Known,
    Label,
    Loop,
    Number,
    Program,
    Statement,
    Variable,
    dtype_of,
    jumps_out,
    needed,
    walk,
)

# These are cheaper to compute than to jump over, and have no slow path for what an idle lane may hold.
_CHEAP = frozenset(
    """add subtract multiply divide square negative positive real imag complex conjugate cast convert exact where
    less less_equal greater greater_equal equal not_equal logical_not bitwise_and bitwise_or bitwise_xor invert
    left_shift right_shift least greatest word minimum maximum clip fabs copysign floor ceil trunc rint
    isnan isinf isfinite""".split()
)


def expand(program: Program, args: Sequence[Element], failed: Value, sites: bool = False) -> list[Element]:
    """The results, and then whether the lane has failed, here or before. With `sites`, the last is where, or -1."""
    lanes = _Lanes(program, args, failed, sites)
    lanes.run(program.body)
    return [*map(lanes.read, program.results), lanes.failure[-1]]


def resumable(program: Program, place: int, patience: float) -> Resumable:
    """The loop at this `place` of the body pauses when the lanes have on average sat out `patience` trips.

    What comes before it has no effects, so the lanes that go on with it simply do that again.
    """
    loop, live = program.body[place], needed(program)
    assert isinstance(loop, Loop)

    def operands(args: Values) -> list[Element]:
        return elements(args, list(map(dtype_of, program.inputs)))

    def at_once(args: Values) -> Values:
        return flat(expand(program, operands(args), args[0].builder.const(False, BOOL)))

    def advance(args: Values, active: Value, to_the_end: Value, state: Values) -> tuple[Values, Value, Values]:
        builder, (going, *kept) = active.builder, state
        lanes = _Lanes(program, operands(args), builder.const(False, BOOL), False)
        lanes.active, lanes.varies = active, True
        lanes.run(program.body[:place])
        entering, *values = lanes.waiting.get(loop.label.number) or lanes.nobody(loop.label)
        lanes.waiting[loop.label.number] = [entering, *(builder.select(going, a, b) for a, b in zip(kept, values))]
        limit = builder.select(to_the_end, builder.const(checked.HIGHEST, I64), math.ceil(patience * builder.lanes))
        state = lanes.loop(loop, limit)
        lanes.run(program.body[place + 1 :])
        return flat(list(map(lanes.read, program.results))), builder.any_lane(lanes.failure[0]), state

    def types(numbers: Sequence[Number]) -> tuple[Type, ...]:
        return tuple(COMPUTED[dtype] for dtype in map(dtype_of, numbers) for _ in range(width(dtype)))

    return Resumable(types(program.results), types([x for x in loop.label.params if x in live]), at_once, advance)


def can_fail(program: Program) -> bool:
    """On any device."""
    for dialect in (
        DIALECTS if any(isinstance(x, Compute) and type(x.op) is Foreign for x in walk(program.body)) else ["cpu"]
    ):
        builder = Builder(dialect=dialect)
        dtypes = map(dtype_of, program.inputs)
        args = [from_parts([builder.parameter(COMPUTED[x]) for _ in range(width(x))]) for x in dtypes]
        if not is_always(parts(expand(program, args, builder.const(False, BOOL))[-1])[0], False):
            return True
    return False


def width(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def elements(values: Values, dtypes: Sequence[DType]) -> list[Element]:
    remaining = iter(values)
    return [from_parts([next(remaining) for _ in range(width(dtype))]) for dtype in dtypes]


def flat(elements: Sequence[Element]) -> list[Value]:
    return [x for element in elements for x in parts(element)]


def constant(builder: Builder, number: complex, dtype: DType) -> Element:
    numbers = (number.real, number.imag) if dtype.kind == "c" else (number.real,)
    return from_parts([builder.const(x, COMPUTED[dtype]) for x in numbers])


def is_always(mask: Value, answer: bool) -> bool:
    return mask.op == "const" and mask.attr == answer


def _both(a: Value, b: Value) -> Value:
    return b if is_always(a, True) or is_always(b, False) else a if is_always(b, True) or is_always(a, False) else a & b


def _negated(a: Value) -> Value:
    return a.builder.const(not a.attr, BOOL) if a.op == "const" else a.args[0] if a.op == "not" else ~a


def computed(builder: Builder, statement: Compute, args: Sequence[Element]) -> checked.Checked:
    op, inputs, output = statement.op, tuple(map(dtype_of, statement.args)), dtype_of(statement.target)
    if isinstance(op, Foreign):
        native = dict(op.natives).get(builder.dialect)
        if not args or not native:  # Without arguments it asks whether this device has the function.
            return builder.const(bool(native), COMPUTED[output]), None
        return builder.native(COMPUTED[output], native, [parts(x)[0] for x in args]), None
    if op == HAS_UNITS:
        return builder.const(builder.has_matrix_units, COMPUTED[output]), None
    if statement.site is None:
        return checked.unchecked(op, inputs, output, args), None
    return checked.expand(op, inputs, output, args)


def tamed(active: Value, args: Sequence[Element]) -> list[Element]:
    """Idle lanes get ones, which send no function down a slow path."""
    return [from_parts([x.builder.select(active, x, 1) if x.varying else x for x in parts(y)]) for y in args]


class _Lanes:
    def __init__(self, program: Program, args: Sequence[Element], failed: Value, sites: bool) -> None:
        self.builder = builder = failed.builder
        self.needed = needed(program)
        self.values: dict[Number, Element] = dict(zip(program.inputs, args, strict=True))
        self.varies = any(x.varying for x in (failed, *flat(args)))
        self.never = builder.const(False, BOOL)
        self.active = builder.const(True, BOOL)
        self.failure = [failed, *[builder.const(-1, I32)] * sites]
        # For each label: the mask of the lanes that have jumped to it, and then the values that they have brought.
        self.waiting: dict[int, list[Value]] = {}
        self.splits: dict[frozenset[Value], Value] = {}  # the mask that two were made from

    def zero(self, dtype: DType) -> Element:
        return constant(self.builder, 0, dtype)

    def read(self, number: Number) -> Element:
        if isinstance(number, Known):
            return constant(self.builder, number.value, dtype_of(number))
        return self.values[number] if number in self.values else self.zero(dtype_of(number))

    def either(self, a: Value, b: Value) -> Value:
        if is_always(a, False) or is_always(b, False):
            return b if is_always(a, False) else a
        whole = self.splits.get(frozenset((a, b)))
        return a | b if whole is None else whole

    def run(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Label):
                self.land(statement, self.waiting.pop(statement.number, [self.never]))
            elif isinstance(statement, Loop):
                self.loop(statement)
            elif is_always(self.active, False):
                continue
            elif isinstance(statement, Jump):
                self.jump(statement)
            elif isinstance(statement, Fail):
                self.fail(_both(self.active, parts(self.read(statement.condition))[0]), statement.site)
            elif isinstance(statement, Compute) and statement.target in self.needed:
                self.compute(statement)

    def fail(self, mask: Value, site: int) -> None:
        failed, *where = self.failure
        first = _both(mask, _negated(failed))
        self.failure = [self.either(failed, mask), *(self.builder.select(first, site, x) for x in where)]

    # Operations

    def compute(self, statement: Compute) -> None:
        target, _, operands, site = statement
        build, output = functools.partial(computed, self.builder, statement), dtype_of(target)
        args = [self.read(x) for x in operands]
        if is_always(self.active, True) or is_cheap(statement):
            self.values[target], failed = build(args)
        else:
            self.values[target], failed = self.unless_idle(build, args, output)
        if failed is not None and site is not None:
            self.fail(_both(self.active, failed), site)

    def unless_idle(self, build: checked.Expansion, args: Sequence[Element], output: DType) -> checked.Checked:
        """Skip the operation if no lane is active."""
        builder, can_fail = self.builder, False

        def work() -> Values:
            nonlocal can_fail
            value, failed = build(tamed(self.active, args))
            can_fail = failed is not None
            return [*parts(value), self.never if failed is None else failed]

        idle = ~builder.any_lane(self.active)
        *value, failed = builder.branch(idle, lambda: [*parts(self.zero(output)), self.never], work)
        return from_parts(value), failed if can_fail else None

    # Control flow

    def params(self, label: Label) -> list[Variable]:
        return [x for x in label.params if x in self.needed]

    def nobody(self, label: Label) -> list[Value]:
        return [self.never, *flat([self.zero(dtype_of(x)) for x in self.params(label)])]

    def jump(self, jump: Jump) -> None:
        before, condition = self.active, parts(self.read(jump.condition))[0]
        mask, self.active = _both(before, condition), _both(before, _negated(condition))
        if is_always(mask, False):
            return
        self.splits[frozenset((mask, self.active))] = before
        brought = list[Value]()
        for param, arg in zip(jump.label.params, jump.args):
            if param in self.needed:
                value, dtype = arg or Known(False), dtype_of(param)
                converted, failed = checked.expand("exact", (dtype_of(value),), dtype, [self.read(value)])
                brought += parts(converted)
                if failed is not None and jump.site is not None:
                    self.fail(_both(mask, failed), jump.site)
        earlier, *values = self.waiting.get(jump.label.number) or [self.never, *brought]
        blended = [self.builder.select(mask, new, old) for new, old in zip(brought, values)]
        self.waiting[jump.label.number] = [self.either(earlier, mask), *blended]

    def land(self, label: Label, arrived: Values) -> None:
        self.active, *values = arrived
        params = self.params(label) if values else []
        self.values.update(zip(params, elements(values, [dtype_of(x) for x in params])))

    def loop(self, loop: Loop, patience: Value | None = None) -> Values:
        """What is carried: the lanes that go round and their values, the failures, and the lanes that have left.

        With `patience` it stops when lanes have sat out so many trips in all, or one fails. It gives those going on.
        """
        builder, own = self.builder, loop.label.number
        if own not in self.waiting:
            return []
        exits = {x.label.number: x.label for x in jumps_out([loop])}
        groups = [
            self.waiting.pop(own),
            self.failure,
            *(self.waiting.get(n) or self.nobody(x) for n, x in exits.items()),
        ]
        groups[0][0] = _both(groups[0][0], _negated(self.failure[0]))
        steady = self.steady(loop, list(walk(loop.body)))
        state = [x for group in groups for x in group]
        state = [builder.splat(x) if self.varies and k not in steady else x for k, x in enumerate(state)]
        failure, can_fail = self.failure, False

        def unpack(values: Values) -> tuple[list[Value], list[Value]]:
            remaining = iter(values)
            going, failure, *left = ([next(remaining) for _ in group] for group in groups)
            self.waiting.update(zip(exits, left))
            return going, failure

        def body(carried: Values) -> tuple[Value, Values]:
            nonlocal can_fail
            going, (failed, *where) = unpack(carried)
            self.failure = [self.never, *where]  # Lanes that failed before are not going round.
            self.land(loop.label, going)
            self.run(loop.body)
            again, *values = self.waiting.pop(own, [self.never, *going[1:]])
            failing, *where = self.failure
            can_fail, left = not is_always(failing, False), [x for number in exits for x in self.waiting[number]]
            if patience is None:
                again = _both(again, _negated(failing))
                return builder.any_lane(again), [again, *values, self.either(failed, failing), *where, *left]
            wasted = carried[-1] + (builder.lanes - (count := builder.count_lanes(again)))
            repeats = (count > 0) & (wasted < patience) & ~builder.any_lane(failing)
            return repeats, [again, *values, failing, *left, wasted]

        going, ended = unpack(builder.repeat_while(state + [builder.const(0, I64)] * (patience is not None), body))
        ended = ended if patience is None else [self.either(failure[0], ended[0])]
        self.active, self.failure = self.never, ended if can_fail else failure
        return going

    def steady(self, loop: Loop, inner: Sequence[Statement]) -> set[int]:
        """Where the loop's state has counters that change alike in all lanes, and so need no vector."""
        repeats = [x for x in inner if isinstance(x, Jump) and x.label is loop.label]
        if len(repeats) != 1:
            return set()
        steps: dict[Number | None, Sequence[Number]] = {x.target: x.args for x in inner if isinstance(x, Compute)}
        following, found, place = dict(zip(loop.label.params, repeats[0].args)), set(), 1
        for param in self.params(loop.label):
            after, size = following[param], width(dtype_of(param))
            if size == 1 and after in steps and all(x == param or self.is_uniform(x) for x in steps[after]):
                found.add(place)
            place += size
        return found

    def is_uniform(self, number: Number) -> bool:
        return isinstance(number, Known) or (
            number in self.values and not any(x.varying for x in parts(self.values[number]))
        )


def is_cheap(statement: Compute) -> bool:
    if not statement.args:
        return True
    kind, last = dtype_of(statement.args[0]).kind, statement.args[-1]
    if statement.op in ("floor_divide", "remainder"):
        return kind == "i" and isinstance(last, Known) and int(last.value).bit_count() == 1
    if statement.op == "multiply" and kind == "i" and statement.site is not None:
        return any(isinstance(x, Known) for x in statement.args)
    return statement.op in _CHEAP or (statement.op == "absolute" and kind != "c")
