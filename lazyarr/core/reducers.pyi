from typing import Any

from numpy.typing import NDArray

def add_along_rows(source: NDArray[Any], target: NDArray[Any]) -> None: ...
