"""Buffers, and the pool that recycles large ones: fresh pages cost as much as a cheap kernel."""

from __future__ import annotations

import ctypes
import itertools
import struct
from sys import getrefcount
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Below this the C allocator recycles memory well enough.
POOLED_BYTES = 1 << 17
POOL_CAP = 1 << 30
# A block that this many allocations have passed over is given back.
MAX_AGE = 64
ALIGNMENT = 64

pack_word = struct.Struct("QQ").pack  # an address, and the size in bytes that checked mode tests against
_first_byte = ctypes.c_char.from_buffer


class Buffer:
    """Flat memory. Every NumPy view of it refers to `owner`, so counting references finds them all."""

    __slots__ = ("borrowed", "memory", "owner", "word")

    def __init__(self, memory: NDArray[Any], address: int, borrowed: bool = False) -> None:
        self.memory = memory
        self.owner = memory.base if type(memory.base) is np.ndarray else memory
        self.word = pack_word(address, memory.nbytes)
        self.borrowed = borrowed  # Someone else may write to it.

    def is_shared(self) -> bool:
        """Whether anything but one node can see this memory."""
        return self.borrowed or getrefcount(self) > _ONE_HOLDER or getrefcount(self.owner) > _NO_VIEWS

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.ndarray(shape, dtype, self.memory)


class _Probe(Buffer):
    def counts(self) -> tuple[int, int]:
        return getrefcount(self), getrefcount(self.owner)


# How many references the interpreter itself adds differs between versions, so it is measured.
_holder = [_Probe(np.empty(1), 0)]
_ONE_HOLDER, _NO_VIEWS = _holder[0].counts()


class _Block(NamedTuple):
    memory: NDArray[np.uint8]
    address: int  # aligned


class _Lease:
    """Lends a block to NumPy. When the last array on it dies, even in the user's hands, the pool gets it back."""

    def __init__(self, pool: Pool, block: _Block, nbytes: int) -> None:
        self.pool, self.block = pool, block
        self.__array_interface__ = {"shape": (nbytes,), "typestr": "|u1", "data": (block.address, False), "version": 3}

    def __del__(self) -> None:
        self.pool.give_back(self.block)


class Pool:
    """Blocks come back from finalisers, at any time and on any thread, so it takes no lock: `dict.pop` decides."""

    def __init__(self) -> None:
        self.idle: dict[int, tuple[_Block, int]] = {}  # with the time of its return, oldest first
        self.cap = POOL_CAP
        self.clock = 0  # allocations so far
        self.allocated = 0  # bytes so far
        self.keys = itertools.count()

    def lend(self, nbytes: int) -> Buffer:
        step = 1 << nbytes.bit_length() - 4
        size = -(-nbytes // step) * step + ALIGNMENT
        self.clock += 1
        self.allocated += nbytes
        block = self._take(size) or self._make(size, nbytes)
        return Buffer(np.asarray(_Lease(self, block, nbytes)), block.address)

    def _take(self, size: int) -> _Block | None:
        for key, (block, returned) in reversed(self.idle.copy().items()):
            if block.memory.size == size and self.idle.pop(key, None) is not None:
                return block
            if self.clock - returned > MAX_AGE:
                self.idle.pop(key, None)
        return None

    def _make(self, size: int, nbytes: int) -> _Block:
        try:
            memory = np.empty(size, np.uint8)
        except (MemoryError, ValueError):
            self.idle.clear()
            try:
                memory = np.empty(size, np.uint8)
            except (MemoryError, ValueError):
                raise MemoryError(f"unable to allocate {nbytes:,} bytes for an array") from None
        return _Block(memory, -(-address_of(memory) // ALIGNMENT) * ALIGNMENT)

    def give_back(self, block: _Block) -> None:
        self.idle[next(self.keys)] = (block, self.clock)
        total = 0
        for key, (idle, _) in reversed(self.idle.copy().items()):
            total += idle.memory.size
            if total > self.cap:
                self.idle.pop(key, None)


pool = Pool()


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def allocate(nbytes: int) -> Buffer:
    if nbytes >= POOLED_BYTES:
        return pool.lend(nbytes)
    memory = np.empty(nbytes or 1, np.uint8)
    return Buffer(memory, ctypes.addressof(_first_byte(memory)))  # type: ignore[arg-type, unused-ignore]


def adopt(flat: NDArray[Any]) -> Buffer:
    """Take over a contiguous array that nobody else will use."""
    pool.allocated += flat.nbytes
    return Buffer(flat, address_of(flat))
