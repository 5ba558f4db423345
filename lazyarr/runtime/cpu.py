"""The CPU device: compiles a sequence of kernels, and runs it in one native call."""

from __future__ import annotations

import ctypes
import struct
import time
from collections.abc import Sequence

from lazyarr.codegen import llvm
from lazyarr.codegen.cpu_lowering import lower
from lazyarr.codegen.program import Pass, Program
from lazyarr.codegen.signature import Signature
from lazyarr.codegen.target import Target
from lazyarr.ir.kernel import Kernel
from lazyarr.runtime import cache, jit, threads
from lazyarr.runtime.driver import FINISH, UNLIMITED, WORK, driver
from lazyarr.runtime.memory import allocate, pack_word

# Waking a worker costs the caller about 5 us, and the worker arrives about 50 us later.
MIN_THREADED_WORK = 400_000
_NO_WORKSPACE = pack_word(0)


def source(signature: Signature, target: Target) -> str:
    return llvm.emit(lower(signature, target.has_fma), signature.width)


class Executable:
    """`kernels` come with the slots that each overwrites. `work` is their cost in operations on single elements."""

    def __init__(self, kernels: Sequence[tuple[Kernel, frozenset[int]]], work: int) -> None:
        program = self.program = Program(jit.host())
        self.compile_seconds: list[float] = []  # for each kernel; 0 if the caches had it all
        self._keep_alive: list[object] = []
        self._driver = driver()
        entries, tasks, widest = [], 0, 1
        for kernel, in_place in kernels:
            self.compile_seconds.append(0.0)
            for each in program.add(kernel, in_place):
                addresses = self._load(each)
                entries += [tasks, tasks + each.tasks, 3 + len(addresses), *addresses]
                tasks, widest = tasks + each.tasks, max(widest, each.tasks)
        self._passes = self._integers([*entries, tasks, tasks, 0])
        self._control = ctypes.c_int64 * program.control_words
        self._most_threads = widest if work >= MIN_THREADED_WORK else 1
        self.slots = program.slots

    def _integers(self, numbers: list[int]) -> int:
        self._keep_alive.append(array := (ctypes.c_int64 * len(numbers))(*numbers))
        return ctypes.addressof(array)

    def _load(self, each: Pass) -> list[int]:
        addresses, target = [], self.program.target
        for signature, table in each.calls:
            start = time.perf_counter()
            code, compiled = cache.machine_code(signature, target, lambda s=signature: source(s, target))  # type: ignore[misc]
            self.compile_seconds[-1] += compiled * (time.perf_counter() - start)
            self._keep_alive.append(code)
            addresses += [code.address, self._integers(table)]
        return addresses

    def run(self, words: bytes, thread_count: int) -> tuple[int, int] | None:
        """Run on the operands in `words`. Returns the slot and the offending value of a fault, if there was one."""
        program, control = self.program, self._control()
        thread_count = min(thread_count, self._most_threads)
        nbytes = program.workspace_bytes + thread_count * program.scratch_bytes
        workspace = allocate(nbytes) if nbytes else None
        start = workspace.word if workspace else _NO_WORKSPACE
        arguments = pack_word(ctypes.addressof(control)) + start + words
        scratch = struct.unpack_from("Q", start)[0] + program.workspace_bytes if nbytes else 0
        try:
            if thread_count > 1:
                spaces = (scratch + k * program.scratch_bytes for k in range(1, thread_count))
                threads.submit(
                    self._driver, [(self._passes, arguments, control, x, UNLIMITED, WORK) for x in spaces], self
                )
        finally:  # Once a worker may have started, the operands must outlive the work.
            self._driver(self._passes, arguments, control, scratch, UNLIMITED, FINISH)
        for slot, at in program.faults.items():
            if control[at]:
                return slot, control[at + 1]
        return None
