"""What code generation needs to know about a GPU."""

from __future__ import annotations

from typing import NamedTuple

from lazyarr.ir.threads import ThreadBuilder

GROUP_SIZE = 256
# So many of NVIDIA's threads run in step.
WARP = 32
# With more local memory for each, too few groups run at once.
MAX_LOCAL_BYTES = 32 << 10
# The most that one buffer in constant memory may have: the size of NVIDIA's innermost cache for it.
TABLE_BYTES = 2048


class Target(NamedTuple):
    dialect: str
    compiler: str  # names it and the device, for the cache
    group_size: int  # a power of two
    threads: int  # So many keep the device busy.
    local_bytes: int
    constant_buffers: int
    argument_bytes: int
    has_float64: bool = True
    has_atomics64: bool = True
    subgroup: int = 1  # So many threads can shuffle.
    grain: int = 8  # A thread that shares a row with others should get so many of its elements.
    contiguous: bool = False  # Threads run one after the other, so each should walk memory of its own.
    replays: bool = False  # It can queue a sequence of launches again as one, if their arguments are the same.
    texels: tuple[int, ...] = ()  # the bytes of the elements that its images can have
    image_side: int = 0
    has_matrix_units: bool = False

    def builder(self) -> ThreadBuilder:
        return ThreadBuilder(1, True, self.dialect, self.has_float64)

    def on_processor(self, cores: int) -> Target:
        """For a driver that runs each group as a loop on one core."""
        size = min(self.group_size, 32)
        return self._replace(group_size=size, threads=8 * cores * size, grain=256, contiguous=True)


def power_of_two_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1
