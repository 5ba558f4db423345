from collections.abc import Callable
from typing import Any

from numpy import dtype
from numpy.typing import NDArray

from lazyarr.core.layout import Layout

POOLED_BYTES: int
ALIGNMENT: int

class Buffer:
    address: int
    nbytes: int
    word: bytes
    memory: NDArray[Any]
    owner: Any
    borrowed: bool
    def array(self, shape: tuple[int, ...], type: dtype[Any]) -> NDArray[Any]: ...
    def view(self, type: dtype[Any], layout: Layout) -> NDArray[Any]: ...

def allocate(nbytes: int) -> Buffer: ...
def adopt(host: NDArray[Any], borrowed: bool = False) -> Buffer: ...
def lent(block: NDArray[Any], nbytes: int, on_release: Callable[[Any], None]) -> Buffer: ...
def count_allocated(nbytes: int = 0) -> int: ...
