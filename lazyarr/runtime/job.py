"""What a device is given to compile, and what it makes of that."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from lazyarr.ir.kernel import Kernel
from lazyarr.ir.ssa import Function


class Job(NamedTuple):
    """Kernels that run in turn."""

    kernels: Sequence[Kernel]
    overwrites: Mapping[int, int]  # the slot whose memory a slot takes
    nbytes: Mapping[int, int]  # of each slot
    work: int  # operations on single elements
    checked: bool = False  # Kernels are to test their accesses, if the device can.


class Executable(Protocol):
    """A compiled job."""

    slots: list[int]  # the operands of `run`
    faults: dict[int, int]  # has the slot of each `require` term
    compile_seconds: list[float]  # for each kernel; 0 where the caches had it all

    def run(self, words: bytes, thread_count: int, grace: Callable[[bool], None] | None) -> tuple[int, int] | None:
        """Run, or start to, on the `word` of each slot. Returns the slot and the offending value of a fault.

        A `thread_count` of 0 allows every core. Once anything may have been written,
        `grace` is told whether the job will be finished.
        """


class Listing(NamedTuple):
    """How a device would run one function of a kernel."""

    kernel: int
    notes: tuple[str, ...]
    ssa: Callable[[], Function]
    source: Callable[[], str]
