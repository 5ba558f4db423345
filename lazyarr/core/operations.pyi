from collections.abc import Sequence
from typing import Any

import numpy as np

class Operation:
    @staticmethod
    def of_ufunc(ufunc: Any, dtypes: Sequence[np.dtype[Any]], reduces: bool = False) -> Operation | None: ...
    @staticmethod
    def of_kernel(code: Any, table: bytes, lanes: int, cost: int, dtypes: Sequence[np.dtype[Any]]) -> Operation: ...
