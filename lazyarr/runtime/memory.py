"""Buffers, and the pool that recycles large ones: fresh pages cost as much as a cheap kernel."""

from __future__ import annotations

import ctypes
import struct
import weakref
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Below this the C allocator recycles memory well enough.
POOLED_BYTES = 1 << 18
POOL_CAP = 1 << 30
# A block that this many allocations have passed over is given back.
MAX_AGE = 64
ALIGNMENT = 64

pack_word = struct.Struct("QQ").pack  # an address, and the size in bytes that checked mode tests against
_first_byte = ctypes.c_char.from_buffer
# Looking a name up in NumPy, a module that has a `__getattr__`, takes 40 ns.
_HOST, _BYTE, _empty, _frombuffer = np.ndarray, np.dtype(np.uint8), np.empty, np.frombuffer


class Buffer:
    """Flat memory. Every NumPy view of it refers to `owner`, so counting references finds them all."""

    __slots__ = ("borrowed", "lasting", "memory", "owner", "word")

    def __init__(self, memory: NDArray[Any], address: int, borrowed: bool = False) -> None:
        self.memory = memory
        self.owner = base if type(base := memory.base) is _HOST else memory
        self.word = pack_word(address, memory.nbytes)
        self.borrowed = borrowed  # Someone else may write to it.
        self.lasting = borrowed  # It counts as shared, whoever holds it.

    def is_shared(self) -> bool:
        """Whether anything but one node can see this memory."""
        return self.lasting or getrefcount(self) > _ONE_HOLDER or getrefcount(self.owner) > _NO_VIEWS

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return _HOST(shape, dtype, self.memory)


class _Probe(Buffer):
    def counts(self) -> tuple[int, int]:
        return getrefcount(self), getrefcount(self.owner)


# How many references the interpreter itself adds differs between versions, so it is measured.
_holder = [_Probe(np.empty(1), 0)]
_ONE_HOLDER, _NO_VIEWS = _holder[0].counts()


class _Block(NamedTuple):
    memory: memoryview  # NumPy does not look behind this for the base of a view.
    address: int


class Pool:
    """Lends blocks to NumPy. When the last array on one dies, even in the user's hands, the block comes back.

    That happens at any time and on any thread, so the pool takes no lock: `dict.pop` decides.
    """

    def __init__(self) -> None:
        self.idle: dict[int, tuple[_Block, int]] = {}  # with the time of its return, oldest first
        self.lent: dict[int, tuple[_Block, object]] = {}  # with the weak reference to its array, by the id of that
        self.cap = POOL_CAP
        self.largest = 0
        self.clock = 0  # allocations so far
        self.allocated = 0  # bytes so far

    def lend(self, nbytes: int) -> Buffer:
        step = 1 << nbytes.bit_length() - 4
        size = -(-nbytes // step) * step
        self.clock += 1
        self.allocated += nbytes
        block = self._take(size) or self._make(size, nbytes)
        memory = _frombuffer(block.memory, _BYTE, nbytes)
        watcher = weakref.ref(memory, self._give_back)
        self.lent[id(watcher)] = block, watcher
        return Buffer(memory, block.address)

    def _take(self, size: int) -> _Block | None:
        found = None
        for key, (block, returned) in reversed(self.idle.copy().items()):
            if found is None and len(block.memory) == size and self.idle.pop(key, None) is not None:
                found = block
            elif self.clock - returned > MAX_AGE:
                self.idle.pop(key, None)
        return found

    def _make(self, size: int, nbytes: int) -> _Block:
        try:
            memory = np.empty(size + ALIGNMENT, _BYTE)
        except (MemoryError, ValueError):
            self.idle.clear()
            try:
                memory = np.empty(size + ALIGNMENT, _BYTE)
            except (MemoryError, ValueError):
                raise MemoryError(f"unable to allocate {nbytes:,} bytes for an array") from None
        self.largest = max(self.largest, size)
        aligned = memory[-address_of(memory) % ALIGNMENT :][:size]
        return _Block(aligned.data, address_of(aligned))

    def _give_back(self, watcher: object) -> None:
        block, _ = self.lent.pop(id(watcher))
        self.idle[block.address] = block, self.clock
        if len(self.idle) * self.largest > self.cap:
            total = 0
            for key, (idle, _) in reversed(self.idle.copy().items()):
                total += len(idle.memory)
                if total > self.cap:
                    self.idle.pop(key, None)


pool = Pool()


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def allocate(nbytes: int) -> Buffer:
    if nbytes >= POOLED_BYTES:
        return pool.lend(nbytes)
    memory = _empty(nbytes or 1, _BYTE)
    return Buffer(memory, ctypes.addressof(_first_byte(memory)))  # type: ignore[arg-type, unused-ignore]


def adopt(flat: NDArray[Any]) -> Buffer:
    """Take over a contiguous, writable array that nobody else will use."""
    pool.allocated += flat.nbytes
    return Buffer(flat, ctypes.addressof(_first_byte(flat)))  # type: ignore[arg-type, unused-ignore]
