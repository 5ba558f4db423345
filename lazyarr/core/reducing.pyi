from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.core.operations import Operation

class Arrangement:
    def __init__(
        self,
        reducer: str | Operation,
        type: np.dtype[Any],
        identity: Any,
        outer: Sequence[tuple[int, int]],
        reduced: Sequence[tuple[int, int, int]],
        columns: int,
        lanes: int,
        is_one_run: bool,
    ) -> None: ...
