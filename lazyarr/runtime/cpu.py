"""The CPU device: compiles a sequence of kernels, and runs it in one native call."""

from __future__ import annotations

import array
import functools
import time
from typing import Any

from lazyarr.codegen import llvm
from lazyarr.codegen.checks import OUT_OF_BOUNDS, SCRATCH_BYTES
from lazyarr.codegen.cpu_lowering import lower
from lazyarr.codegen.program import Pass, Program, Wave
from lazyarr.codegen.signature import Signature
from lazyarr.codegen.target import Target
from lazyarr.core import executable
from lazyarr.core.buffer import Buffer, allocate
from lazyarr.core.driver import END, TURN
from lazyarr.core.threads import available_cores
from lazyarr.ir.verifier import InvalidIR
from lazyarr.runtime import cache, jit
from lazyarr.runtime.device import Device, Found, Job, Listing

# Each thread must get this many operations of each kernel, which take about 8 us. `2*a + 3*b` is 14 an element:
# on 10,000 a second thread gains nothing, and on 50,000 it turns 30 us into 23.
MIN_THREAD_WORK = 250_000
# The caller pauses, to see a Ctrl-C, after about 20 ms of work.
WORK_BETWEEN_PAUSES = 200_000_000
GRACE_SECONDS = 0.5


def source(signature: Signature, target: Target) -> str:
    return llvm.emit(lower(signature, target), signature.width)


def find() -> list[Found]:
    return [Found(f"{available_cores()} cores", lambda _: Cpu())]


class Cpu(Device):
    name = "cpu"
    allocate = staticmethod(allocate)

    def take(self, buffer: Any) -> Buffer:
        return buffer if type(buffer) is Buffer else buffer.download(0, buffer.nbytes)

    def compile(self, job: Job) -> Executable:
        return Executable(job)

    def explain(self, job: Job) -> list[Listing]:
        target, passes = jit.host(), []
        for item in Program(target).add(job.kernels, {}, 1):
            passes += [each for turn in item.turns for _, each in turn] if isinstance(item, Wave) else [item]
        kernels = {call.signature: each.kernel for each in passes for call in each.calls}
        return [
            Listing(kernel, (), functools.partial(lower, x, target), functools.partial(source, x, target))
            for x, kernel in kernels.items()
        ]

    def assemble(self, source: str) -> str:
        return jit.assembly(source, jit.host())

    def synchronize(self) -> None:
        """A launch returns when it is done."""


class Executable(executable.Executable):
    """Compiles the passes of a job, and lays them out as core/driver.pxd declares."""

    def __init__(self, job: Job) -> None:
        kernels, overwrites, work = job.kernels, job.overwrites, job.work
        program = self.program = Program(jit.host()._replace(optimised=not job.checked), job.checked)
        self.compile_seconds = [0.0] * len(kernels)  # 0 where the caches had it all
        self._code: dict[int, tuple[Signature, jit.Code]] = {}  # by the signature's id, since hashing one is slow
        self._tables: list[object] = []
        entries, tasks, widest = [], 0, 1
        for each in program.add(kernels, overwrites, available_cores()):
            if isinstance(each, Wave):
                count, in_order, calls = len(each.turns), True, self._wave(each)
            else:
                count, in_order, calls = each.tasks, each.in_order, self._calls(each)
            entries += [tasks, tasks + count, 1 if in_order else count, 4 + len(calls), *calls]
            tasks, widest = tasks + count, max(widest, count)
        memory, useful = program.memory, max(min(widest, work // (MIN_THREAD_WORK * len(kernels))), 1)
        self.slots = memory.slots
        super().__init__(
            passes=self._table([*entries, 0, 0, 0, 0]),
            budget=tasks * WORK_BETWEEN_PAUSES // work + 1 if work > WORK_BETWEEN_PAUSES else END,
            most_threads=1 if program.serial else useful,
            control_words=memory.control_words,
            workspace_bytes=memory.workspace_bytes,
            scratch_bytes=memory.scratch_bytes,
            scratch_size_at=SCRATCH_BYTES,
            out_of_bounds_at=OUT_OF_BOUNDS,
            out_of_bounds=InvalidIR,
            faults=memory.faults,
            allocate=allocate,
            grace_seconds=GRACE_SECONDS,
        )

    def _calls(self, each: Pass) -> list[int]:
        return [x for call in each.calls for x in (self._load(each.kernel, call.signature), self._table(call.table))]

    def _wave(self, wave: Wave) -> list[int]:
        turns = [[x for number, each in turn for x in (number, each.tasks, *self._calls(each))] for turn in wave.turns]
        return [TURN, self._table([wave.progress, *(self._table([*x, END]) for x in turns)])]

    def _table(self, numbers: list[int]) -> int:
        self._tables.append(table := array.array("q", numbers))
        return table.buffer_info()[0]

    def _load(self, kernel: int, signature: Signature) -> int:
        if id(signature) not in self._code:
            start, target = time.perf_counter(), self.program.target
            target = target._replace(optimised=False) if signature.is_trivial else target
            code, compiled = cache.machine_code(signature, target, lambda: source(signature, target))
            self.compile_seconds[kernel] += compiled * (time.perf_counter() - start)
            self._code[id(signature)] = signature, code
        return self._code[id(signature)][1].address
