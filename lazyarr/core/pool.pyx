"""The pool that recycles large buffers: fresh pages cost as much as a cheap kernel."""

cimport cython

from lazyarr.core.api cimport intp
from lazyarr.core.buffer cimport ALIGNMENT, count_allocated

import numpy as np

from lazyarr.core.buffer import lent
from lazyarr.core.shortage import has_room

POOL_CAP = 1 << 30
# A block that this many allocations have passed over is given back.
MAX_AGE = 64


@cython.final
cdef class Pool:
    """Lends blocks. When the last array on one dies, even in the user's hands, the block comes back.

    That happens at any time and on any thread, so the pool takes no lock: `dict.pop` decides. Nor may it run Python,
    which would handle a Ctrl-C inside a finaliser, and so lose it.
    """

    cdef readonly dict idle  # with the time of its return, oldest first
    cdef public intp cap
    cdef intp largest
    cdef intp clock  # allocations so far
    cdef bint is_tight  # The process is near a limit, where others may fail for want of what we keep.

    def __init__(self):
        self.idle, self.cap = {}, POOL_CAP

    @property
    def allocated(self):
        """Bytes so far."""
        return count_allocated()

    def lend(self, nbytes):
        step = 1 << nbytes.bit_length() - 4
        size = -(-nbytes // step) * step
        self.clock += 1
        block = self.take(size)
        return lent(self.make(size, nbytes) if block is None else block, nbytes, self.give_back)

    cdef object take(self, size):
        found = None
        for key, (block, returned) in reversed(self.idle.copy().items()):
            if found is None and len(block) == size and self.idle.pop(key, None) is not None:
                found = block
            elif self.clock - returned > MAX_AGE:
                self.idle.pop(key, None)
        return found

    cdef object make(self, size, nbytes):
        self.is_tight = not has_room(size + self.cap)
        if self.is_tight:
            self.idle.clear()
        try:
            memory = np.empty(size + ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise MemoryError(f"unable to allocate {nbytes:,} bytes for an array") from None
        self.largest = max(self.largest, size)
        return memory[-memory.__array_interface__["data"][0] % ALIGNMENT:][:size]

    def give_back(self, block):
        if self.is_tight:
            return
        self.idle[id(block)] = block, self.clock
        if len(self.idle) * self.largest > self.cap:
            total = 0
            for key, (idle, _) in reversed(self.idle.copy().items()):
                total += len(idle)
                if total > self.cap:
                    self.idle.pop(key, None)
