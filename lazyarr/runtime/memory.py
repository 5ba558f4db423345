"""The pool that recycles large buffers: fresh pages cost as much as a cheap kernel."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lazyarr.core.buffer import ALIGNMENT, Buffer, count_allocated, lent
from lazyarr.core.buffer import adopt as adopt
from lazyarr.core.buffer import allocate as allocate
from lazyarr.core.context import asks

if TYPE_CHECKING:
    from numpy.typing import NDArray

POOL_CAP = 1 << 30
# A block that this many allocations have passed over is given back.
MAX_AGE = 64

pack_word = struct.Struct("QQ").pack  # an address, and the size in bytes that checked mode tests against
Block: TypeAlias = "NDArray[np.uint8]"


class Pool:
    """Lends blocks. When the last array on one dies, even in the user's hands, the block comes back.

    That happens at any time and on any thread, so the pool takes no lock: `dict.pop` decides.
    """

    def __init__(self) -> None:
        self.idle: dict[int, tuple[Block, int]] = {}  # with the time of its return, oldest first
        self.cap = POOL_CAP
        self.largest = 0
        self.clock = 0  # allocations so far

    @property
    def allocated(self) -> int:
        """Bytes so far."""
        return count_allocated()

    def lend(self, nbytes: int) -> Buffer:
        step = 1 << nbytes.bit_length() - 4
        size = -(-nbytes // step) * step
        self.clock += 1
        block = self._take(size)
        return lent(self._make(size, nbytes) if block is None else block, nbytes, self._give_back)

    def _take(self, size: int) -> Block | None:
        found = None
        for key, (block, returned) in reversed(self.idle.copy().items()):
            if found is None and len(block) == size and self.idle.pop(key, None) is not None:
                found = block
            elif self.clock - returned > MAX_AGE:
                self.idle.pop(key, None)
        return found

    def _make(self, size: int, nbytes: int) -> Block:
        try:
            memory = np.empty(size + ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            self.idle.clear()
            try:
                memory = np.empty(size + ALIGNMENT, np.uint8)
            except (MemoryError, ValueError):
                raise MemoryError(f"unable to allocate {nbytes:,} bytes for an array") from None
        self.largest = max(self.largest, size)
        return memory[-address_of(memory) % ALIGNMENT :][:size]

    def _give_back(self, block: Block) -> None:
        self.idle[id(block)] = block, self.clock
        if len(self.idle) * self.largest > self.cap:
            total = 0
            for key, (idle, _) in reversed(self.idle.copy().items()):
                total += len(idle)
                if total > self.cap:
                    self.idle.pop(key, None)


pool = Pool()
asks.lend = pool.lend


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address
