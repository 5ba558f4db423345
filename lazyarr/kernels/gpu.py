"""Routines on a GPU: the function of one thread, and its launch. The frame goes to and fro between launches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazyarr.codegen.common.storage import load_element, store_element
from lazyarr.codegen.gpu import c, matrices
from lazyarr.codegen.gpu.passes import ceiling, groups_for
from lazyarr.codegen.gpu.signature import Buffer, Call, Signature
from lazyarr.codegen.gpu.target import Target, power_of_two_below
from lazyarr.ir.jumps import JumpingBuilder
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.ssa import Function, Value, Values
from lazyarr.ir.threads import Space, ThreadBuilder
from lazyarr.ir.types import F64, I32, I64, U8, U16, U32
from lazyarr.ir.verifier import verify
from lazyarr.kernels import frames
from lazyarr.kernels.frames import ARRAYS, SLOT_WORDS, Surroundings, updated
from lazyarr.kernels.lowering import lower
from lazyarr.kernels.pausing import END, START
from lazyarr.kernels.running import Session
from lazyarr.kernels.stages import FRAME, Routine, Stages
from lazyarr.ops.elements import COMPUTED, STORED, Element, parts
from lazyarr.runtime.gpu import Gpu, GroupTooLarge
from lazyarr.runtime.gpu_memory import DeviceBuffer
from lazyarr.scalar.masking import width
from lazyarr.scalar.program import ARGUMENT, ON_UNITS, SHARED, Memory

# The host combines the totals of all threads, so a loop with reductions gets no more than these.
MAX_REDUCING_THREADS = 1 << 16
# Shared memory starts with two flags, which tell a group that one of its threads has failed.
_FLAG_BYTES = matrices.ALIGNMENT


class Resident(NamedTuple):
    """An array on the device."""

    buffer: DeviceBuffer
    origin: int  # the position of its first element


class _Builder(JumpingBuilder, ThreadBuilder):
    pass


def _shared(stages: Stages, routine: Routine) -> tuple[dict[Memory, int], int]:
    starts, used = {}, _FLAG_BYTES
    for memory in dict.fromkeys(x.place.memory for x in routine.accesses() if x.place.memory.space == SHARED):
        nbytes = stages.program.sizes[memory] * memory.dtype.itemsize
        starts[memory], used = used, used + nbytes + -nbytes % matrices.ALIGNMENT
    return starts, used * bool(routine.threads)


class _Thread(Surroundings):
    builder: _Builder

    def __init__(self, stages: Stages, routine: Routine, target: Target) -> None:
        builder = _Builder(1, True, target.dialect, target.has_float64)
        builder.has_matrix_units = target.has_matrix_units
        frame, self.rows, *arrays = (builder.buffer(Space.GLOBAL) for _ in range(2 + len(stages.arguments)))
        super().__init__(builder, frame, stages, routine)
        self.target, self.buffers = target, self.serial.copy()
        for k, (memory, buffer) in enumerate(zip(stages.arguments, arrays)):
            self.buffers[memory] = builder.advance(U8, buffer, self.word(ARRAYS + 2 * k) * memory.dtype.itemsize)
        if routine.threads:
            self.local = builder.buffer(Space.LOCAL)
            self.buffers |= {x: builder.advance(U8, self.local, at) for x, at in _shared(stages, routine)[0].items()}

    def buffer(self, memory: Memory, lanes: int) -> Value:
        if memory.space != FRAME and memory not in self.buffers:
            count = max(self.stages.program.sizes.get(memory, 1), 1) * width(memory.dtype)
            self.buffers[memory] = self.builder.private(STORED[memory.dtype], count)
        return self.slots if memory.space == FRAME else self.buffers[memory]

    def atomic(self, op: str, memory: Memory, position: Value, args: Sequence[Element]) -> Element:
        builder, dtype, type, buffer = self.builder, memory.dtype, COMPUTED[memory.dtype], self.buffer(memory, 1)
        if op == ON_UNITS:
            halves = next(x for key, x in self.buffers.items() if key.space == SHARED and key.dtype == np.float16)
            a, b, *numbers = (parts(x)[0].to(I32) for x in args)
            tiles = builder.advance(U16, halves, a), builder.advance(U16, halves, b)
            matrices.multiply_add(
                builder, self.target.group_size, *tiles, builder.advance(type, buffer, position), *numbers
            )
            return builder.const(0, type)
        if memory.space not in (ARGUMENT, SHARED):
            store_element(
                dtype, buffer, position, updated(op, dtype, old := load_element(dtype, buffer, position, True), args)
            )
            return old
        if type.bits == 64 and not self.target.has_atomics64:
            raise TypeError("this device has no atomic operations on 64 bits, which `print` needs too: use 32 bits")
        # CUDA's own addition of float32 would flush subnormal numbers to zero.
        if op == "add" and (type.kind != "f" or (type is F64 and builder.dialect == "cuda")):
            as_added = type if type is F64 else type.unsigned
            added = builder.ordered("atomic_add", as_added, (buffer, position, parts(args[0])[0].bitcast(as_added)))
            return added.bitcast(type)

        def attempt(state: Values) -> tuple[Value, Values]:
            new = parts(updated(op, dtype, state[0].bitcast(type), args))[0].bitcast(type.unsigned)
            found = builder.compare_and_swap(buffer, position, state[0], new)
            return found.ne(state[0]), [found]

        return builder.repeat_while([builder.const(0, type.unsigned)], attempt)[0].bitcast(type)

    def _report(self, fault: Values) -> None:
        """The first thread that fails leaves its fault."""
        builder = self.builder

        def write() -> Values:
            for number, word in enumerate(fault):
                builder.store(self.frame, frames.FAULT + number, word)
            return []

        flag, zero, one = builder.const(2 * frames.FAILED, I64), builder.const(0, U32), builder.const(1, U32)
        builder.branch(builder.compare_and_swap(self.frame, flag, zero, one).eq(0), write)

    def function(self) -> Function:
        builder, routine = self.builder, self.routine
        thread, group, groups = (builder.place(x).to(I64) for x in ("thread", "group", "groups"))
        worker, workers = group * self.target.group_size + thread, groups * self.target.group_size
        if routine.threads:
            self._groups(thread, group, groups)
        elif routine.indices:
            share = (self.count() + workers - 1) / workers
            run = worker * share, builder.apply("min", (worker + 1) * share, self.count()), 1
            start, stop, step = run if self.target.contiguous else (worker, self.count(), workers)
            self.each(start, stop, step, lambda position: lower(self, self.bound(self.point(position, self.extents))))
        else:
            # The thread is 0. PoCL 7.1 aborts on some loops if it sees that all threads take the same way to them.
            lower(self, self.bound([], builder.load(I64, self.frame, thread + frames.RESUME, mutable=True)))
            builder.store(self.frame, frames.RESUME, builder.get(self.exit))
        if not routine.threads:
            self.catch(self._report)
        self.deliver(builder.advance(I64, self.rows, worker * (SLOT_WORDS * len(routine.totals))))
        return verify(remove_dead_code(builder.finish()))

    def _groups(self, thread: Value, first: Value, step: Value) -> None:
        """A thread that fails still comes to the barrier, after which all stop. Rounds take turns with the flags."""
        builder, zero = self.builder, self.builder.const(0, I64)
        own = self.point(thread, [builder.const(x, I64) for x in self.routine.threads])

        def clear() -> Values:
            for flag in range(2):
                builder.store(self.local, flag, builder.const(0, I32))
            return []

        def to_barrier(state: Values) -> tuple[Value, Values]:
            position, entry, flag = state

            def report(fault: Values) -> None:
                self._report(fault)
                builder.atomic_add(self.local, flag, builder.const(1, U32))
                builder.set(self.exit, builder.const(END, I64))

            lower(self, self.bound([*self.point(position, self.extents), *own], entry))
            self.catch(report)
            builder.barrier(Space.GLOBAL)
            has_ended = (exit := builder.get(self.exit)).eq(END)
            position = builder.select(has_ended, position + step, position)
            goes_on = builder.load(I32, self.local, flag, mutable=True).eq(0) & (position < self.count())
            return goes_on, [position, builder.select(has_ended, START, exit), flag ^ 1]

        builder.branch(thread.eq(0), clear)
        builder.barrier(Space.LOCAL)
        builder.repeat_while([first, zero + START, zero], to_barrier)


class GpuSession(Session):
    """Its arrays are `Resident`."""

    device: Gpu

    def compile(self, routine: Routine) -> tuple[Any, bool]:
        if routine.threads or not routine.indices:
            return self._compile(routine, math.prod(routine.threads))
        size = self.device.target.group_size
        while True:
            try:
                return self._compile(routine, size)
            except GroupTooLarge as error:
                size = power_of_two_below(error.limit)

    def _compile(self, routine: Routine, size: int) -> tuple[Any, bool]:
        stages, device = self.stages, self.device
        target, local_bytes = device.target._replace(group_size=size, subgroup=1), _shared(stages, routine)[1]
        buffers = (Buffer(Space.GLOBAL, True, True, False),) * (2 + len(stages.arguments))
        name = frames.name_of(stages, routine)
        signature = Signature(name, (), 0, size, False, (), (), buffers, bool(local_bytes), False, 0, 0)
        kernel, is_new = device.kernel(
            signature, lambda _: c.emit(device.supported(_Thread(stages, routine, target).function()), target, 0, 0)
        )
        return (kernel, Call(signature, 1, local_bytes, (), (), (), (), size)), is_new

    def bind(self, arrays: Sequence[Resident]) -> None:
        self.frame[ARRAYS : ARRAYS + 2 * len(arrays) : 2] = [x.origin for x in arrays]
        self.buffers = [x.buffer for x in arrays]
        self.copy = self.device.allocate(self.frame.nbytes)

    def launch(self, routine: Routine, compiled: tuple[Any, Call], extents: Sequence[int]) -> NDArray[np.int64]:
        device, (kernel, call), count = self.device, compiled, math.prod(extents)
        size = call.signature.team
        most = min(groups_for(1 << 62, device.target) * device.target.group_size, 1 << 30)
        most = min(most, MAX_REDUCING_THREADS) if routine.totals else most
        groups = min(count if routine.threads else ceiling(count, size), ceiling(most, size))
        rows = np.empty((groups * size, SLOT_WORDS * len(routine.totals)), np.int64)
        totals = device.allocate(rows.nbytes)
        device.write(self.copy.block, self.frame.view(np.uint8))
        device.launch(
            kernel, call._replace(groups=groups), [x.word[:8] for x in (self.copy, totals, *self.buffers)], b""
        )
        device.read(self.copy.block, 0, self.frame.view(np.uint8))
        if rows.size:
            device.read(totals.block, 0, rows.reshape(-1).view(np.uint8))
        return rows
