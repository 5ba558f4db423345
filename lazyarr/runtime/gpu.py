"""What OpenCL and CUDA share: compiling a job into launches, and queueing them. A subclass speaks to one driver."""

from __future__ import annotations

import functools
import itertools
import os
import struct
import time
from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazyarr.codegen.gpu import c
from lazyarr.codegen.gpu.images import Image
from lazyarr.codegen.gpu.lowering import lower
from lazyarr.codegen.gpu.passes import FAULTS
from lazyarr.codegen.gpu.program import Program
from lazyarr.codegen.gpu.signature import Call, Signature
from lazyarr.codegen.gpu.target import Target, power_of_two_below
from lazyarr.ir.kernel import WORD_BYTES
from lazyarr.ir.ssa import Function
from lazyarr.ir.threads import Space
from lazyarr.ir.types import F64
from lazyarr.runtime import cache
from lazyarr.runtime.gpu_images import Images
from lazyarr.runtime.gpu_memory import Block, DeviceBuffer, Pool, transfer
from lazyarr.runtime.interface import Device
from lazyarr.runtime.job import Job, Listing

_FAULT = struct.Struct("i4xq")
_serials = itertools.count()


class Rejected(RuntimeError):
    """The driver does not load a binary."""


class GroupTooLarge(RuntimeError):
    def __init__(self, device: str, limit: int) -> None:
        super().__init__(f"{device} runs this kernel in groups of at most {limit} threads")
        self.limit = limit


class Gpu(Device):
    """All work goes through one queue, in order. `capacity` is its memory, and `largest` its limit for one buffer."""

    process: ClassVar[int]  # that loaded the driver, if only to list its devices

    def __init__(self, target: Target, capacity: int, largest: int) -> None:
        self.target = target
        self.pool = Pool(self, capacity, largest)
        self.images = Images(self)
        self.libraries: dict[str, Any] = {}  # by their job, as `libraries.find` has found them
        self._loaded: OrderedDict[Hashable, Any] = OrderedDict()

    # The driver

    @abstractmethod
    def reserve(self, size: int) -> Block | None:
        """None if there is no room."""

    @abstractmethod
    def release(self, block: Block) -> None: ...

    @abstractmethod
    def reserve_image(self, image: Image) -> Block | None:
        """None if there is no room. The first half of its word is for reading, and the second for writing."""

    def release_image(self, block: Block) -> None:
        self.release(block)

    @abstractmethod
    def write(self, block: Block, host: NDArray[np.uint8]) -> None:
        """`host` may change as soon as this returns."""

    @abstractmethod
    def read(self, block: Block, start: int, host: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def copy(self, target: Block, source: DeviceBuffer) -> bool:
        """Copy from a buffer of any GPU without a trip to the host, if the driver can."""

    @abstractmethod
    def copy_part(self, target: DeviceBuffer, at: int, source: DeviceBuffer, start: int, nbytes: int) -> None:
        """Copy some bytes from a buffer of any GPU of this kind, after all that has been queued on either."""

    @abstractmethod
    def copy_foreign(self, source: Any, start: int, nbytes: int) -> DeviceBuffer:
        """A copy of the bytes from `start` on, counted from the first element of another library's array."""

    @abstractmethod
    def foreign_copy(self, buffer: DeviceBuffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """A copy as an array of the driver's own Python package."""

    @abstractmethod
    def build(self, source: str) -> bytes: ...

    @abstractmethod
    def load(self, binary: bytes, signature: Signature) -> Any: ...

    @abstractmethod
    def launch(self, kernel: Any, call: Call, buffers: Sequence[bytes], arguments: bytes) -> None:
        """Queue a loaded kernel. `buffers` has 8 bytes for each, and `arguments` may be empty."""

    def repeat(self, key: Hashable, launch_all: Callable[[], None]) -> None:
        """Call `launch_all`, or replay what it queued when `key` was the same."""
        launch_all()

    # The interface

    @property
    def has_float64(self) -> bool:
        return self.target.has_float64

    def check_process(self) -> None:
        if os.getpid() != self.process:
            raise RuntimeError(f'{self.name} cannot be used after a fork: start processes by "spawn"')

    def allocate(self, nbytes: int) -> DeviceBuffer:
        self.check_process()
        return self.pool.lend(nbytes)

    def reuse(self, buffer: DeviceBuffer) -> DeviceBuffer:
        buffer.mirror, buffer.parts_read = None, 0
        return buffer

    def take(self, buffer: Any) -> DeviceBuffer:
        if type(buffer) is not DeviceBuffer:
            return self.upload(buffer.memory.reshape(-1).view(np.uint8))
        if buffer.device is self:
            return buffer
        copy = self.allocate(buffer.nbytes)
        buffer.device.synchronize()
        with transfer(buffer.device.name, self.name, buffer.nbytes):
            if not self.copy(copy.block, buffer):
                host = np.empty(buffer.nbytes, np.uint8)
                buffer.device.read(buffer.block, 0, host)
                self.write(copy.block, host)
        return copy

    def upload(self, host: NDArray[np.uint8]) -> DeviceBuffer:
        copy = self.allocate(host.nbytes)
        with transfer("cpu", self.name, host.nbytes):
            self.write(copy.block, host)
        return copy

    def compile(self, job: Job) -> Executable:
        self.check_process()
        target = self.target
        while True:
            try:
                return Executable(self, job, target)
            except GroupTooLarge as error:
                size = power_of_two_below(error.limit)
                target = target._replace(group_size=size, subgroup=target.subgroup if target.subgroup <= size else 1)

    def explain(self, job: Job) -> list[Listing]:
        program = Program(self.target, job.kernels, job.overwrites, job.nbytes)
        notes = program.placement.notes()
        return [
            Listing(
                kernel,
                (*notes.pop(kernel, ()), *program.describe(call)),
                functools.partial(self.ssa, self.target, call.signature),
                functools.partial(self.source, self.target, call.signature),
            )
            for kernel, call in program.calls
        ]

    def ssa(self, target: Target, signature: Signature) -> Function:
        return self.supported(lower(signature, target))

    def supported(self, function: Function) -> Function:
        if not self.has_float64 and any(value.type is F64 for value in function.body.walk()):
            raise TypeError(
                f"{self.name} has no float64, and this computation needs it: "
                'use float32 (as in `dtype="float32"`), or another device'
            )
        return function

    def source(self, target: Target, signature: Signature) -> str:
        return c.emit(self.ssa(target, signature), target, signature.words, signature.words_in_memory)

    def kernel(
        self, signature: Signature, source: Callable[[Signature], str], target: Target | None = None
    ) -> tuple[Any, bool]:
        """The loaded kernel, and whether it had to be compiled."""
        if (key := (signature, target or self.target)) in self._loaded:
            self._loaded.move_to_end(key)
            return self._loaded[key], False
        binary, compiled = cache.binary(key, lambda: self.build(source(signature)))
        try:
            kernel = self.load(binary, signature)
        except Rejected:  # A driver may change and keep its version.
            if compiled:
                raise
            cache.replace_binary(key, binary := self.build(source(signature)))
            kernel, compiled = self.load(binary, signature), True
        self._loaded[key] = kernel
        if len(self._loaded) > cache.MAX_LOADED:
            self._loaded.popitem(last=False)
        return kernel, compiled


class _Launch(NamedTuple):
    kernel: Any
    call: Call
    buffers: list[slice]  # of the words of a run
    scalars: list[slice]
    numbers: bytes

    def arguments(self, words: bytes) -> bytes:
        return b"".join([words[x] for x in self.scalars]) + self.numbers


class Executable:
    """The launches of a job. A run has a word for each of its slots, then its temporaries, then its images."""

    def __init__(self, device: Gpu, job: Job, target: Target) -> None:
        program = Program(target, job.kernels, job.overwrites, job.nbytes)
        self.device, self.temporaries, self.faults = device, program.temporaries, program.faults
        used = (slot for _, call in program.calls for slot in (*call.buffers, *(x for x, _ in call.scalars)))
        self.slots = [slot for slot in dict.fromkeys(used) if slot >= 0]
        self.compile_seconds = [0.0] * len(job.kernels)
        self.images = program.placement.images
        starts = {slot: k * WORD_BYTES for k, slot in enumerate([*self.slots, *self.temporaries, *self.images])}
        self.launches = []
        for number, call in program.calls:
            start = time.perf_counter()
            kernel, compiled = device.kernel(call.signature, functools.partial(device.source, target), target)
            self.compile_seconds[number] += compiled * (time.perf_counter() - start)
            halves = [starts[x] + 8 * (y.space is Space.SURFACE) for x, y in zip(call.buffers, call.signature.buffers)]
            buffers = [slice(half, half + 8) for half in halves]
            scalars = [slice(starts[slot], starts[slot] + 8 * words) for slot, words in call.scalars]
            numbers = np.array(call.numbers, np.int64).tobytes()
            self.launches.append(
                _Launch(kernel, call._replace(group_size=target.group_size), buffers, scalars, numbers)
            )
        self.replayed, self.serial = program.replayed, next(_serials)
        pointers = {starts[slot] for _, call in program.calls for slot in call.buffers}
        self.pointers = [slice(start, start + 8) for start in sorted(pointers)]
        self.scalars = [x for launch in self.launches for x in launch.scalars]
        # The words in memory, of all launches if they are replayed, and the scalars that they were last made from.
        self.kept: DeviceBuffer | None = None
        self.kept_scalars: bytes | None = None

    def run(self, words: bytes, thread_count: int, grace: Callable[[bool], None] | None) -> tuple[int, int] | None:
        """Waits for the device only if a kernel can fail. All memory is there before anything is written."""
        device = self.device
        device.check_process()
        temporaries = {slot: device.allocate(nbytes) for slot, nbytes in self.temporaries.items()}
        words += b"".join([buffer.word for buffer in temporaries.values()])
        if self.images:
            words += device.images.words(self.images.values())
        if self.faults:
            records = np.zeros(self.temporaries[FAULTS], np.uint8)
            device.write(temporaries[FAULTS].block, records)
        if self.replayed:
            self._keep_scalars(words)
        finished = False
        try:
            if self.replayed:
                key = self.serial, b"".join([words[x] for x in self.pointers])
                device.repeat(key, functools.partial(self._launch_all, words))
            else:
                self._launch_all(words)
            finished = True
        finally:
            if grace:
                grace(finished)
        if self.faults:
            device.read(temporaries[FAULTS].block, 0, records)
            for slot, (failed, offender) in zip(self.faults, _FAULT.iter_unpack(records.tobytes())):
                if failed:
                    return slot, offender
        return None

    def _keep_scalars(self, words: bytes) -> None:
        if (scalars := b"".join([words[x] for x in self.scalars])) != self.kept_scalars:
            kept = b"".join([x.arguments(words)[: 8 * x.call.signature.words_in_memory] for x in self.launches])
            self.kept, self.kept_scalars = self.kept or self.device.allocate(len(kept)), None
            self.device.write(self.kept.block, np.frombuffer(kept, np.uint8))
            self.kept_scalars = scalars

    def _launch_all(self, words: bytes) -> None:
        """A device that replays has addresses for pointers, so each launch can point into one buffer of words."""
        device, start = self.device, 0
        for launch in self.launches:
            pointers, arguments = [words[x] for x in launch.buffers], launch.arguments(words)
            if (count := 8 * launch.call.signature.words_in_memory) and self.kept:
                pointers.append(struct.pack("Q", self.kept.block.handle + start))
            elif count:
                table = device.allocate(count)
                device.write(table.block, np.frombuffer(arguments, np.uint8, count))
                pointers.append(table.word[:8])
            device.launch(launch.kernel, launch.call, pointers, arguments[count:])
            start += count
