from typing import Any

from numpy.typing import NDArray

from lazyarr.core.buffer import Buffer

POOL_CAP: int
MAX_AGE: int

class Pool:
    idle: dict[int, tuple[NDArray[Any], int]]
    cap: int
    @property
    def allocated(self) -> int: ...
    def lend(self, nbytes: int) -> Buffer: ...
