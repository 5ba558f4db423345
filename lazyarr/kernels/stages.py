"""Cuts a kernel's program into routines: its serial part, and the body of each parallel loop.

They pass numbers to each other through the *frame*, which has a slot for each. The serial part stops where a parallel
loop stands, and goes on when all its iterations have run.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.kernels.divergence import KEPT, Flow
from lazyarr.kernels.pausing import Names, Resumable, goto, resumable
from lazyarr.ops.elements import DType
from lazyarr.scalar.program import (
    ARGUMENT,
    SERIAL,
    Atomic,
    Barrier,
    Compute,
    Grid,
    Jump,
    Known,
    Load,
    Loop,
    Memory,
    Number,
    Place,
    Program,
    Statement,
    Store,
    Unsupported,
    Variable,
    defines,
    dtype_of,
    jumps_out,
    pruned,
    reads,
    substituted,
    variables,
    walk,
)

# Two more spaces of memory. A total is a reduction, and only gets atomic operations.
FRAME, TOTAL = "frame", "total"
SLOT_BYTES = 16

# By the operation in a loop: the one that combines what its iterations give.
_COMBINED = {x: x for x in "add multiply least greatest minimum maximum bitwise_or bitwise_and bitwise_xor".split()}
_COMBINED["subtract"] = "add"
_UFUNCS = {"least": np.fmin, "greatest": np.fmax}


class Reduction(NamedTuple):
    op: str
    dtype: DType

    @property
    def ufunc(self) -> Any:
        return _UFUNCS.get(self.op) or getattr(np, self.op)

    @property
    def identity(self) -> Any:
        if self.op not in ("least", "greatest", "minimum", "maximum"):
            return np.array(-0.0 if self.op == "add" else self.ufunc.identity).astype(self.dtype)[()]
        kind, upper = self.dtype.kind, self.op in ("least", "minimum")
        ends = (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max) if kind in "iu" else (-np.inf, np.inf)
        return self.dtype.type(upper if kind == "b" else ends[upper])


class Routine(NamedTuple):
    """What becomes one function on a device. The serial part has no `indices`."""

    code: Resumable
    inputs: tuple[tuple[Variable, int], ...]  # with their slots
    indices: tuple[Variable, ...] = ()
    extents: tuple[int, ...] = ()  # their slots
    threads: tuple[int, ...] = ()
    totals: tuple[tuple[Reduction, int], ...] = ()  # with the slots that they start from and go to

    def accesses(self) -> Iterator[Load | Store | Atomic]:
        return (x for x in walk(self.code.body) if isinstance(x, Load | Store | Atomic))


class Stages:
    """The inputs have the first slots. A program that `is_derived` from a sound one is not checked again."""

    def __init__(self, program: Program, is_derived: bool = False) -> None:
        self.program, self.names, self.is_derived = pruned(program), Names(), is_derived
        self.slots = {x: number for number, x in enumerate(program.inputs)}
        self.loops: list[Routine] = []  # by the site of the barrier that stands for each
        body = list(self._serial(self.program.body))
        self.results = [self._publish(x, body) for x in program.results]
        self.serial = self._routine(resumable(body, self._slot, self.names))
        accesses = [x for own in (self.serial, *self.loops) for x in own.accesses() if x.place.memory.space == ARGUMENT]
        self.arguments = sorted({x.place.memory for x in accesses}, key=lambda x: x.number)
        self.written = {x.place.memory.number for x in accesses if not isinstance(x, Load)}

    def _slot(self, variable: Variable) -> Place:
        slot, dtype = self.slots.setdefault(variable, len(self.slots)), dtype_of(variable)
        return Place(Memory(FRAME, 0, dtype), Known(slot * SLOT_BYTES // dtype.itemsize))

    def _publish(self, value: Number, body: list[Statement]) -> int:
        """A slot of its own, into which `body` stores the value."""
        body.append(Store(self._slot(name := self.names.variable(value.kinds)), value))
        return self.slots[name]

    def _routine(self, code: Resumable, given: Sequence[Variable] = ()) -> Routine:
        made = {code.entry, *given, *(x for statement in walk(code.body) for x in defines(statement))}
        inputs = sorted({x for statement in walk(code.body) for x in reads(statement)} - made, key=hash)
        return Routine(code, tuple((x, self.slots.setdefault(x, len(self.slots))) for x in inputs), tuple(given))

    def _serial(self, body: Sequence[Statement]) -> Iterator[Statement]:
        for x in body:
            if isinstance(x, Loop) and x.grid:
                try:
                    yield from self._launch(x, x.grid)
                except Unsupported as refusal:
                    refusal.place = refusal.place or self.program.sites[x.grid.site].place
                    raise
            else:
                yield x._replace(body=list(self._serial(x.body))) if isinstance(x, Loop) else x

    def _launch(self, loop: Loop, grid: Grid) -> list[Statement]:
        """What stands for a parallel loop in the serial part."""
        leave = next(x for x in loop.body if isinstance(x, Jump))
        body = [x for x in loop.body if x is not leave and not (isinstance(x, Compute) and x.target in grid.indices)]
        carried = [x for x in loop.label.params if x != loop.counter]
        reductions = [_reduction(loop, body, x) for x in carried]
        routine = self._iteration(loop, grid, body, dict(zip(carried, reductions)))

        serial: list[Statement] = [loop.label]
        extents = tuple(self._publish(x, serial) for x in grid.extents)
        totals = {x: self.names.variable(x.kinds, x.depth) for x in carried}
        serial += [Store(self._slot(total), x) for x, total in totals.items()]
        serial.append(Barrier(len(self.loops), tuple(x for x, _ in routine.inputs)))
        serial += [Load(total, self._slot(total)) for total in totals.values()]
        slots = tuple(zip(reductions, (self.slots[x] for x in totals.values())))
        self.loops.append(routine._replace(extents=extents, threads=grid.threads, totals=slots))
        return [*serial, goto(leave.label, *substituted(leave.args, totals))]

    def _iteration(self, loop: Loop, grid: Grid, body: list[Statement], carried: dict[Variable, Reduction]) -> Routine:
        """One iteration starts each reduction afresh, and adds what it ends with to the total."""
        body = substituted(body, {x: Known(reduction.identity) for x, reduction in carried.items()})
        end = self.names.label(*(self.names.variable(x.kinds, x.depth) for x in loop.label.params))
        for jump in jumps_out(body):
            if jump.label.number != loop.label.number:
                raise Unsupported(
                    "it leaves a parallel loop by break or return: use continue, or reduce to a flag by |="
                )
            jump.label = end
        body.append(end)
        for number, (x, reduction) in enumerate(carried.items()):
            total, given = (
                Place(Memory(TOTAL, number, reduction.dtype), Known(0)),
                end.params[loop.label.params.index(x)],
            )
            body.append(Atomic(self.names.variable(x.kinds), reduction.op, total, (given,)))
        body = pruned(Program((), body, ())).body
        if not self.is_derived:
            self._check(body, grid)
        code = resumable(body, lambda x: Place(Memory(KEPT, x.number, dtype_of(x)), Known(0)), self.names)
        return self._routine(code, grid.indices)

    def _check(self, body: list[Statement], grid: Grid) -> None:
        flow = Flow(body, grid.indices[len(grid.extents) :] or grid.indices)
        loaded: dict[Number, Place] = {x.target: x.place for x in flow.steps if isinstance(x, Load)}
        updates = {x.target: list(map(loaded.get, x.args)) for x in flow.steps if isinstance(x, Compute)}
        for position, step in flow.reached():
            if isinstance(step, Barrier) and flow.waiting[position]:
                refusal = Unsupported(
                    "not all threads of a group may reach this barrier, shared array, reduction or scan: "
                    "move it out of each condition and loop that depends on the thread"
                )
                refusal.place = self.program.sites[step.site].place
                raise refusal
            if isinstance(step, Store | Atomic) and step.place.memory.space == SERIAL:
                raise Unsupported(
                    "a parallel loop stores into a local array from outside: make it in the loop, or pass an array"
                )
            if not (isinstance(step, Store) and step.place.memory.space == ARGUMENT):
                continue
            # In a group, one thread may well be chosen to update an element.
            is_update = not grid.threads and step.place in updates.get(step.value, ())  # type: ignore[arg-type]
            differs = step.value in flow.varying and not flow.waiting[position]
            if (is_update or differs) and flow.varying.isdisjoint(variables(step.place)):
                raise Unsupported(
                    "all iterations of a parallel loop store to the same element: use lang.atomic_add, or a reduction"
                )


def _reduction(loop: Loop, body: Sequence[Statement], carried: Variable) -> Reduction:
    """Follow a value through the loop. All that may happen to it is one kind of operation with other values."""
    chain, ops, statements, size = {carried}, set[str | None](), list(walk(body)), 0
    while len(chain) > size:
        size = len(chain)
        for x in statements:
            if isinstance(x, Jump):
                chain.update(param for param, arg in zip(x.label.params, x.args) if arg in chain)
            elif isinstance(x, Compute) and not chain.isdisjoint(x.args):
                chain.add(x.target)
    for x in statements:
        if isinstance(x, Jump):
            is_mixed = any((param in chain) != (arg in chain) for param, arg in zip(x.label.params, x.args) if arg)
            ops.update([None] * (is_mixed or x.condition in chain))
        elif isinstance(x, Compute) and x.target in chain:
            is_once = sum(arg in chain for arg in x.args) == 1 and not (x.op == "subtract" and x.args[1] in chain)
            if dtype_of(x.target) != dtype_of(carried) or not is_once:
                ops.add(None)
            elif x.op != "cast":
                ops.add(_COMBINED.get(x.op))  # type: ignore[arg-type]
        elif not chain.isdisjoint(reads(x)):
            ops.add(None)
    op = ops.pop() if ops else "least" if dtype_of(carried).kind in "iuf" else "add"
    if ops or op is None or len(chain.intersection(loop.label.params)) > 1:
        raise Unsupported(
            "an iteration of a parallel loop depends on a variable that another one sets: "
            "change it only by one of +=, *=, |=, &=, min and max and read it after the loop, or use range"
        )
    return Reduction(op, dtype_of(carried))
