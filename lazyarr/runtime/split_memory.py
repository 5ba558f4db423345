"""A buffer that lies on several GPUs, and knows which of them has the latest values of each byte."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator

from lazyarr.core.buffer import Buffer, allocate
from lazyarr.runtime.gpu import Gpu
from lazyarr.runtime.gpu_memory import MIN_BLOCK, DeviceBuffer, transfer
from lazyarr.runtime.memory import pack_word

# A device's window reaches beyond its share on each side by one part in so many of the buffer, which is for halos.
MARGIN = 16

Range = tuple[int, int]  # of bytes

_keys = itertools.count()
by_word: weakref.WeakValueDictionary[bytes, SplitBuffer] = weakref.WeakValueDictionary()


def window(nbytes: int, member: int, members: int, reach: Range) -> Range:
    """The part of a buffer that a device keeps room for: its share and the margins, or else all."""
    margin = nbytes // (MARGIN * members) + MIN_BLOCK
    start = max(member * nbytes // members - margin, 0) // MIN_BLOCK * MIN_BLOCK
    stop = min(-(-((member + 1) * nbytes // members + margin) // MIN_BLOCK) * MIN_BLOCK, nbytes)
    return (start, stop) if start <= reach[0] and reach[1] <= stop else (0, nbytes)


def _without(ranges: list[Range], start: int, stop: int) -> list[Range]:
    pieces = (x for low, high in ranges for x in ((low, min(high, start)), (max(low, stop), high)))
    return [(low, high) for low, high in pieces if low < high]


def _with(ranges: list[Range], start: int, stop: int) -> list[Range]:
    touching = [(start, stop), *((low, high) for low, high in ranges if low <= stop and start <= high)]
    start, stop = min(low for low, _ in touching), max(high for _, high in touching)
    return [*_without(ranges, start, stop), (start, stop)]


class SplitBuffer(DeviceBuffer):
    """For each of its `members` it may have a window: a buffer there for its bytes from some start on.

    Bytes that are `valid` on no member have not been written yet.
    """

    __slots__ = ("members", "starts", "valid", "windows")

    def __init__(self, members: list[Gpu], nbytes: int) -> None:
        self.members, self.nbytes, self.word = members, nbytes, pack_word(next(_keys), nbytes)
        self.mirror, self.parts_read = None, 0
        self.windows: dict[int, DeviceBuffer] = {}
        self.starts = [0] * len(members)
        self.valid: list[list[Range]] = [[] for _ in members]
        by_word[self.word] = self

    def __del__(self) -> None:
        """Its windows go back to their pools by themselves."""

    def make_room(self, member: int, reach: Range) -> None:
        old, old_start, device = self.windows.get(member), self.starts[member], self.members[member]
        if old is not None and old_start <= reach[0] and reach[1] <= old_start + old.nbytes:
            return
        start, stop = window(self.nbytes, member, len(self.members), reach) if old is None else (0, self.nbytes)
        new = device.allocate(stop - start)
        if old is not None:
            device.copy_part(new, old_start, old, 0, old.nbytes)
        self.windows[member], self.starts[member] = new, start

    def wrote(self, member: int, start: int, stop: int) -> None:
        self.valid = [(_with if k == member else _without)(own, start, stop) for k, own in enumerate(self.valid)]

    def _holders(self, wanted: list[Range]) -> Iterator[tuple[int, int, int]]:
        """A member and a range for each part of `wanted` that has been written."""
        for member, own in enumerate(self.valid):
            for low, high in own:
                yield from ((member, max(low, a), min(high, b)) for a, b in wanted if low < b and a < high)
                wanted = _without(wanted, low, high)

    def fetch(self, member: int, start: int, stop: int, purpose: str = "") -> None:
        """Bring what a member lacks of these bytes. The profile calls that a halo if it is little, or else a gather."""
        missing = [(start, stop)]
        for low, high in self.valid[member]:
            missing = _without(missing, low, high)
        device = self.members[member]
        for holder, low, high in list(self._holders(missing)) if missing else ():
            is_halo = (high - low) * len(self.members) * 4 <= self.nbytes
            target = f"{device.name} ({purpose or ('halo' if is_halo else 'gather')})"
            with transfer(self.members[holder].name, target, high - low):
                source, at = self.windows[holder], low - self.starts[member]
                device.copy_part(self.windows[member], at, source, low - self.starts[holder], high - low)
            self.valid[member] = _with(self.valid[member], low, high)

    def gathered(self, is_written: bool) -> DeviceBuffer:
        """All of it on the first member, for work that cannot be divided."""
        self.make_room(0, (0, self.nbytes))
        self.fetch(0, 0, self.nbytes, "gather")
        if is_written:
            self.wrote(0, 0, self.nbytes)
        return self.windows[0]

    def download(self, start: int, stop: int) -> Buffer:
        copy = allocate(stop - start)
        for holder, low, high in self._holders([(start, stop)] * (start < stop)):
            device = self.members[holder]
            device.synchronize()
            with transfer(device.name, "cpu", high - low):
                part = copy.memory[low - start : high - start]
                device.read(self.windows[holder].block, low - self.starts[holder], part)
        return copy
