from typing import Any

from numpy.typing import NDArray

from lazyarr.core.buffer import Buffer

def compacted(values: NDArray[Any], mask: NDArray[Any]) -> tuple[Buffer, int] | None: ...
