"""Routines on the CPU: the function for one task of a loop, and its launch on the threads.

Tasks and lanes follow from the program and the shapes alone, so results do not depend on the threads. For the same
reason no atomic operation is left to timing: tasks update copies, which are merged in order, or there is only one task.
"""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.codegen.common.storage import load_element, store_element
from lazyarr.codegen.cpu import llvm
from lazyarr.codegen.cpu.batches import Pace
from lazyarr.codegen.cpu.builder import CpuBuilder
from lazyarr.core.buffer import adopt, allocate
from lazyarr.core.context import current
from lazyarr.core.tasks import STOP_FLAG, run_tasks
from lazyarr.ir.jumps import JumpingBuilder
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.ssa import UNALIASED, Function, Value, Values
from lazyarr.ir.target import Target
from lazyarr.ir.types import BOOL, BUFFER, F64, I64, U8, VOID
from lazyarr.ir.verifier import verify
from lazyarr.kernels import frames
from lazyarr.kernels.accesses import Line
from lazyarr.kernels.choices import Schedule, schedule
from lazyarr.kernels.divergence import KEPT
from lazyarr.kernels.frames import ARRAYS, FAULT_WORDS, SLOT_WORDS, Surroundings, updated
from lazyarr.kernels.lowering import lower, lower_all, lower_headed
from lazyarr.kernels.pausing import END, START
from lazyarr.kernels.ranges import checked_ahead
from lazyarr.kernels.running import Session
from lazyarr.kernels.stages import FRAME, Reduction, Routine, Stages
from lazyarr.ops.elements import Element
from lazyarr.runtime import cache, jit
from lazyarr.scalar.program import ARGUMENT, LOCAL, SHARED, Memory

_FIRST_TOTAL = FAULT_WORDS + FAULT_WORDS % 2  # Each task has a row of words: its fault, and then its totals.


class _Builder(JumpingBuilder, CpuBuilder):
    pass


def _row_words(routine: Routine) -> int:
    return _FIRST_TOTAL + SLOT_WORDS * len(routine.totals)


def _scratch(stages: Stages, routine: Routine, lanes: int) -> tuple[dict[Memory, int], int, int]:
    """Where each memory starts, the bytes that all threads of a group share, and those of each run of lanes."""
    starts, used = {}, {False: 0, True: 0}
    for memory in dict.fromkeys(x.place.memory for x in routine.accesses()):
        if memory.space in (LOCAL, KEPT, SHARED):
            is_own = memory.space != SHARED
            nbytes = stages.program.sizes.get(memory, 1) * memory.dtype.itemsize * (lanes if is_own else 1)
            starts[memory], used[is_own] = used[is_own], used[is_own] + -(-nbytes // 16) * 16
    return starts, -(-used[False] // 64) * 64, used[True]


class _Task(Surroundings):
    def __init__(self, stages: Stages, routine: Routine, plan: Schedule, target: Target) -> None:
        builder, self.refilled, self.headed = _Builder(lanes := plan.lanes, target), plan.refilled, plan.headed
        frame, _, self.task, self.scratch = map(builder.parameter, (BUFFER, BUFFER, I64, BUFFER))
        self.scratch.attr = UNALIASED
        super().__init__(builder, frame, stages, routine)
        self.starts, self.shared_bytes, self.own_bytes = _scratch(stages, routine, lanes)
        self.own = builder.advance(U8, self.scratch, self.shared_bytes)
        self.arrays = {
            memory: builder.advance(U8, self._pointer(ARRAYS + 2 * k), self.word(ARRAYS + 2 * k + 1) * self.task)
            for k, memory in enumerate(stages.arguments)
        }
        self.arrays |= {x: builder.apart(self.arrays[x]) for x in plan.copied if not plan.is_serial}
        self.stop_flag, self.end = self._pointer(frames.STOP), builder.new_label()

    def _pointer(self, word: int) -> Value:
        return self.builder.load(BUFFER, self.frame, word)

    def buffer(self, memory: Memory, lanes: int) -> Value:
        if memory in self.serial:
            return self.serial[memory]
        if memory.space in (ARGUMENT, FRAME):
            return self.arrays[memory] if memory.space == ARGUMENT else self.slots
        return self.builder.advance(U8, self.scratch if memory.space == SHARED else self.own, self.starts[memory])

    def atomic(self, op: str, memory: Memory, position: Value, args: Sequence[Element]) -> Element:
        old = load_element(memory.dtype, buffer := self.buffer(memory, 1), position, mutable=True)
        store_element(memory.dtype, buffer, position, updated(op, memory.dtype, old, args))
        return old

    def poll(self) -> None:
        self.builder.branch(self.builder.poll(self.stop_flag).ne(0), lambda: self.builder.goto(self.end) or [])  # type: ignore[func-returns-value]

    def function(self) -> Function:
        builder, routine = self.builder, self.routine
        row = builder.advance(I64, self._pointer(frames.ROWS), self.task * _row_words(routine))
        if routine.indices:
            start = self.task * self.word(frames.CHUNK)
            stop = builder.apply("min", start + self.word(frames.CHUNK), self.count())
            self.each(start, stop, 1, self._group) if routine.threads else self._rows(start, stop)
            self.deliver(builder.advance(I64, row, _FIRST_TOTAL))
        else:
            lower(self, self.bound([], builder.load(I64, self.frame, frames.RESUME, mutable=True)))
            builder.store(self.frame, frames.RESUME, builder.get(self.exit))

        def report(fault: Values) -> None:
            for number, word in enumerate(fault):
                builder.store(row, number, word)
            builder.store(self.frame, frames.FAILED, builder.const(1, I64))

        self.catch(report)
        builder.land(self.end)
        return verify(remove_dead_code(builder.finish()))

    def _rows(self, start: Value, stop: Value) -> None:
        """Lanes go along the last index. What is left of a row runs on one lane."""
        builder, (*outer, length), lanes = self.builder, self.extents, self.builder.lanes
        pace = Pace(builder) if self.refilled else None

        def visit(state: Values) -> tuple[Value, Values]:
            *indices, first = self.point(state[0], [*outer, length])
            last = builder.apply("min", length, first + (stop - state[0]))
            last = first + pace.stretch(last - first) if pace else last
            whole = last - ((last - first) & (lanes - 1)) if lanes > 1 else first

            def on_lanes(index: Value) -> None:
                self.poll()
                values, lines = self.bound(indices), {self.routine.indices[-1]: Line(index, 1)}
                lower_headed(self, values, lines, self.headed) if self.headed else lower(self, values, lines)

            def alone(index: Value) -> None:
                self.poll()
                lower(self, self.bound([*indices, index]))

            def in_step() -> Values:
                if lanes > 1:
                    self.each(first, whole, lanes, on_lanes)
                self.each(whole, last, 1, alone)
                if pace:
                    pace.spend(last - first)
                return []

            def one_by_one() -> Values:
                assert pace and self.refilled
                pace.judge(last - first, lower_all(self, self.bound(indices), self.refilled, first, last))
                return []

            builder.branch(pace.is_calm() | (whole <= first), in_step, one_by_one) if pace else in_step()
            following = state[0] + (last - first)
            return following < stop, [following]

        builder.repeat_while([start], visit)

    def _group(self, position: Value) -> None:
        """All threads run up to a barrier, a run of lanes at a time, and then all go on from there."""
        builder, routine, lanes, first_own = self.builder, self.routine, self.builder.lanes, self.own
        group, sizes = self.point(position, self.extents), [builder.const(x, I64) for x in routine.threads]

        def to_barrier(state: Values) -> tuple[Value, Values]:
            def run(number: Value, _: Values) -> Values:
                self.own = builder.advance(U8, first_own, number * self.own_bytes)
                thread = self.point(number * lanes, sizes)
                lines = {routine.indices[-1]: Line(thread[-1], 1)} if lanes > 1 else {}
                lower(self, self.bound([*group, *thread], state[0]), lines)
                return []

            self.poll()
            builder.loop(0, math.prod(routine.threads) // lanes, 1, [], run)
            exit = builder.get(self.exit)
            return exit.ne(END), [exit]

        builder.repeat_while([builder.const(START, I64)], to_barrier)


class _Compiled:
    def __init__(self, stages: Stages, routine: Routine) -> None:
        self.schedule: Schedule = schedule(routine)
        lanes, target = self.schedule.lanes, jit.host()._replace(rewrites=True)

        def source() -> str:
            code = routine.code._replace(body=checked_ahead(routine.code.body)) if lanes == 1 else routine.code
            function = _Task(stages, routine._replace(code=code), self.schedule, target).function()
            types = {x.type for x in function.body.walk() if x.varying} - {BOOL, VOID}
            is_wide = F64 in types or all(x.bits == 64 for x in types)  # Indices have 64 bits beside any data.
            return llvm.emit(function, target.vector_bytes // (8 if is_wide else 4), target)

        name = frames.name_of(stages, routine), lanes, bool(self.schedule.refilled), bool(self.schedule.headed)
        self.code, self.is_new = cache.machine_code(name, target, source)
        _, shared, own = _scratch(stages, routine, lanes)
        self.scratch_bytes = 64 + shared + own * max(math.prod(routine.threads) // lanes, 1)


class CpuSession(Session):
    """Its arrays are NumPy's."""

    def compile(self, routine: Routine) -> tuple[Any, bool]:
        compiled = _Compiled(self.stages, routine)
        return compiled, compiled.is_new

    def bind(self, arrays: Sequence[Any]) -> None:
        self.arrays = dict(zip(self.stages.arguments, arrays))
        self.frame[ARRAYS : ARRAYS + 2 * len(arrays) : 2] = [x.ctypes.data for x in arrays]
        self.frame[frames.STOP], self._address = STOP_FLAG, self.frame.ctypes.data
        is_main = threading.current_thread() is threading.main_thread()
        self._stoppable = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler

    def launch(self, routine: Routine, compiled: _Compiled, extents: Sequence[int]) -> NDArray[np.int64]:
        frame, plan = self.frame, compiled.schedule
        tasks, chunk, threads = plan.tasks(extents, sum(self.arrays[x].size for x in plan.copied))
        rows = np.zeros((tasks, _row_words(routine)), np.int64)
        frame[frames.ROWS], frame[frames.CHUNK] = rows.ctypes.data, chunk
        copies = {x: self._copies(x, op, tasks) for x, op in plan.copied.items()} if tasks > 1 else {}
        code = compiled.code.address
        run_tasks(code, self._address, tasks, current().threads, threads, compiled.scratch_bytes, self._stoppable)
        for memory, own in copies.items():
            array, ufunc = self.arrays[memory], Reduction(plan.copied[memory], memory.dtype).ufunc
            with np.errstate(all="ignore"):
                for copy in own:
                    ufunc(array, copy, out=array)
            self._point(memory, array.ctypes.data, 0)
        if frame[frames.FAILED]:
            frame[frames.FAULT :][:FAULT_WORDS] = rows[np.flatnonzero(rows[:, 0])[0], :FAULT_WORDS]
        return rows[:, _FIRST_TOTAL:]

    def _point(self, memory: Memory, address: int, step: int) -> None:
        """Each task finds the array `step` bytes after the task before."""
        self.frame[ARRAYS + 2 * self.stages.arguments.index(memory) :][:2] = address, step

    def _copies(self, memory: Memory, op: str, count: int) -> NDArray[Any]:
        """They have the array's strides, which the program has been given."""
        array = self.arrays[memory]
        whole = adopt(array, borrowed=True)
        step, first = -(-whole.nbytes // 64) * 64, array.ctypes.data - whole.address
        block = allocate(step * count).memory
        copies: NDArray[Any] = np.ndarray((count, *array.shape), array.dtype, block, first, (step, *array.strides))
        copies[...] = Reduction(op, memory.dtype).identity
        self._point(memory, copies.ctypes.data, step)
        return copies
