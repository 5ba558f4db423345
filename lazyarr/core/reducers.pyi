from typing import Any

from numpy.typing import NDArray

def running_sums(source: NDArray[Any], target: NDArray[Any]) -> None: ...
