"""Group operations: the reduction, the inclusive scan and the exclusive scan of one state for each thread of a team.

All three are one walk over a hypercube. At each step a thread swaps its running total with the thread whose
number differs in one bit: by a shuffle within a sub-group, and through local memory beyond one, or where there are
none. Either way the same states are combined in the same order, and earlier ones always come first.
At the scope of the device, teams leave their states in memory for a later launch: see `schedule` and `scans`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from lazyarr.codegen.common.storage import from_word, to_word
from lazyarr.codegen.gpu.frame import Frame, Point, Runs
from lazyarr.codegen.gpu.passes import EXCHANGED_WORDS, Part
from lazyarr.ir.kernel import Access, Phase
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.threads import Space
from lazyarr.ir.tiles import RUN
from lazyarr.ir.types import U32, U64
from lazyarr.ops.elements import Element, parts
from lazyarr.ops.reducers import reducer


class Bundle:
    """The reducers of a phase's outputs as one. Their states travel as one flat list of values."""

    def __init__(self, frame: Frame, phase: Phase) -> None:
        self.frame, builder = frame, frame.builder
        self.outputs = [output for output in phase.outputs if output.reducer]
        self.reducers = [reducer(output.reducer, output.dtype) for output in self.outputs]
        self.identities = [list(each.identity(builder)) for each in self.reducers]
        self.identity = flat(self.identities)
        self.commutative = all(each.commutative for each in self.reducers)
        self._by_runs = [each.runs and x.kind == "reduce" for each, x in zip(self.reducers, self.outputs)]
        self._opened = [list(each.open(builder)) if runs else None for each, runs in zip(self.reducers, self._by_runs)]
        self._run_shape = [opened or identity for opened, identity in zip(self._opened, self.identities)]
        self.runs = Runs(RUN, self.open, self.close) if any(self._by_runs) else None

    def each(self, state: Values) -> list[Values]:
        return _regroup(state, self.identities)

    def combine(self, earlier: Values, later: Values) -> Values:
        return flat([each.combine(a, b) for each, a, b in zip(self.reducers, self.each(earlier), self.each(later))])

    def open(self, state: Values) -> Values:
        """Reducers with runs start afresh. The others step their state itself."""
        return flat([opened or own for opened, own in zip(self._opened, self.each(state))])

    def step(self, run: Values, values: Sequence[Element]) -> Values:
        stepped = []
        for each, output, own in zip(self.reducers, self.outputs, _regroup(run, self._run_shape)):
            operands = [values[x] for x in output.args]
            if output.kind == "merge":
                stepped.append(each.combine(own, [from_word(parts(x)[0], y.type) for x, y in zip(operands, own)]))
            else:
                stepped.append(each.step(own, operands))
        return flat(stepped)

    def close(self, state: Values, run: Values) -> Values:
        rows = zip(self.reducers, self._by_runs, self.each(state), _regroup(run, self._run_shape))
        return flat([each.combine(own, each.close(ended)) if runs else ended for each, runs, own, ended in rows])

    def deliver(self, part: Part, point: Point, state: Values) -> None:
        frame = self.frame
        for each, output, own in zip(self.reducers, self.outputs, self.each(state)):
            if part.partial:
                frame.write(output.access, frame.position(output.access, point), [to_word(x) for x in own])
            else:
                frame.store(output.access, point, [each.finish(own)])

    def fetch(self, accesses: Sequence[Access], point: Point) -> Values:
        """The states that an earlier launch has delivered."""
        frame, state = self.frame, list[Value]()
        for access, identity in zip(accesses, self.identities):
            words = frame.read(access, frame.position(access, point), len(identity))
            state += [from_word(word, like.type) for word, like in zip(words, identity)]
        return state


def flat(groups: Sequence[Values]) -> list[Value]:
    return [value for group in groups for value in group]


def _regroup(values: Values, like: Sequence[Values]) -> list[Values]:
    remaining: Iterator[Value] = iter(values)
    return [[next(remaining) for _ in group] for group in like]


def choose(condition: Value, chosen: Values, otherwise: Values) -> Values:
    return [condition.builder.select(condition, a, b) for a, b in zip(chosen, otherwise)]


class Scanned(NamedTuple):
    """Each thread's `exclusive` is exactly the `inclusive` of the one before it."""

    total: Values
    inclusive: Values
    exclusive: Values


def reduce(frame: Frame, team: int, bundle: Bundle, state: Values) -> Values:
    """Every thread of the team gets the total."""
    return _hypercube(frame, team, bundle, [state])[0]


def scan(frame: Frame, team: int, bundle: Bundle, state: Values) -> Scanned:
    return Scanned(*_hypercube(frame, team, bundle, [state, state, bundle.identity]))


def _hypercube(frame: Frame, team: int, bundle: Bundle, states: list[Values]) -> list[Values]:
    """The first of `states` becomes the total. The others get the totals of all earlier threads put before them."""

    def steps(first: int, stop: int, swap: Callable[[Frame, Values, Value], Values], carried: Values) -> Values:
        def step(bit: Value, carried: Values) -> Values:
            total, *prefixes = _regroup(carried, states)
            mask = frame.const(1) << bit
            other, upper = swap(frame, total, mask), (frame.thread & mask).ne(0)
            total = bundle.combine(choose(upper, other, total), choose(upper, total, other))
            return flat([total, *(choose(upper, bundle.combine(other, x), x) for x in prefixes)])

        return frame.builder.loop(frame.const(first), stop, 1, carried, step) if first < stop else carried

    near, far = (size.bit_length() - 1 for size in (min(team, frame.target.subgroup), team))
    return _regroup(steps(near, far, _through_local_memory, steps(0, near, _by_shuffle, flat(states))), states)


def _by_shuffle(frame: Frame, state: Values, mask: Value) -> Values:
    def shuffled(value: Value) -> Value:
        word = to_word(value)
        other = frame.builder.shuffle(word.to(U32), mask).to(U64)
        if value.type.bits > 32:
            other = other | frame.builder.shuffle((word >> 32).to(U32), mask).to(U64) << 32
        return from_word(other, value.type)

    return [shuffled(value) for value in state]


def _through_local_memory(frame: Frame, state: Values, mask: Value) -> Values:
    builder, size, other = frame.builder, frame.target.group_size, []
    for start in range(0, len(state), EXCHANGED_WORDS):
        values = state[start : start + EXCHANGED_WORDS]
        for row, value in enumerate(values):
            builder.store(frame.local, frame.thread + row * size, to_word(value))
        builder.barrier(Space.LOCAL)
        for row, value in enumerate(values):
            word = builder.load(U64, frame.local, (frame.thread ^ mask) + row * size, mutable=True)
            other.append(from_word(word, value.type))
        builder.barrier(Space.LOCAL)
    return other


def for_each_row(frame: Frame, action: Callable[[Point, Value, Value], None]) -> None:
    """Call `action(row, member, active)`. A team beyond the last row is not active, but keeps step with its group."""
    signature, phase = frame.signature, frame.signature.parts[0].phase
    loops, teams = range(signature.shared), frame.target.group_size // signature.team
    rows, member = frame.volume(phase, loops), frame.thread & signature.team - 1

    def visit(first: Value) -> None:
        row = first + frame.quotient(frame.thread, signature.team)
        action(frame.unravel(phase, loops, frame.least(row, rows - 1), {}), member, row < rows)

    frame.repeat(frame.group * teams, rows, frame.groups * teams, visit)
