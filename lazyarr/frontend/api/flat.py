"""`ndarray.flat`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange.fallback import through_numpy


class FlatIterator:
    """NumPy's `flatiter`, for an array that has no fixed memory to iterate over."""

    def __init__(self, base: Array) -> None:
        self.base, self.index = base, 0

    @property
    def coords(self) -> tuple[int, ...]:
        first, *rest = self.base.shape or (1,)
        return tuple(map(int, np.unravel_index(self.index, (first + 1, *rest))))[: self.base.ndim]

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> FlatIterator:
        return self

    def __next__(self) -> Any:
        if self.index >= len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not int or not -len(self) <= key < len(self):
            return through_numpy(lambda host, key: host.flat[key], (self.base, key), {})
        index = []
        for extent in self.base.shape[::-1]:
            key, within = divmod(key, extent)
            index.append(within)
        return self.base[tuple(index[::-1])]

    def __setitem__(self, key: Any, value: Any) -> None:
        def put(key: Any, value: Any, out: Any) -> None:
            out.flat[key] = value

        through_numpy(put, (key, value), {"out": self.base})

    def copy(self) -> Any:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.copy().__array__(dtype, copy)


def _comparison(compare: Any) -> Any:
    return lambda self, other: compare(self.copy(), other)


for _name in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(FlatIterator, _name, _comparison(getattr(operator, _name)))
