"""A relation between the elements of a mesh, and sums over it as gathers.

Each element adds up its own pairs, so nothing is written twice and no sum needs an atomic. Kernels want rectangles: the
first few pairs of all elements make one *slab*, the next few of those that have more make another, and so on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import lazyarr
from lazyarr.compact.windows import Indices
from lazyarr.engine.settings import working_on
from lazyarr.frontend.exchange.pickling import opened

la: Any = lazyarr

VERSION = 1  # of pickles
# Up to this many pairs of an element are written out in one expression. A wider slab is a reduction.
MAX_UNROLLED = 8


class _Slab(NamedTuple):
    """Each column has a pair for each of the `rows`. A row that has run out repeats a pair, which is then left out."""

    rows: Any
    counts: Any  # of the pairs that each row has here
    is_full: list[bool]  # whether no row has run out, for each column
    related: Any
    pairs: Any


class _Arrays(NamedTuple):
    offsets: Any
    indices: Any


class Relation(tuple[Any, Any]):
    """`(offsets, indices)`: element `i` is related to the elements `indices[offsets[i]:offsets[i + 1]]`."""

    __module__ = "lazyarr.mesh"

    def __new__(cls, offsets: Any, indices: Any) -> Relation:
        offsets, indices = np.asarray(offsets), np.asarray(indices)
        if offsets.dtype.kind not in "iu" or indices.dtype.kind not in "iu":
            raise TypeError(f"a relation is made of integers, not of {offsets.dtype} and {indices.dtype}")
        is_sound = (
            offsets.ndim == indices.ndim == 1 and offsets.size and offsets[0] == 0 and offsets[-1] == indices.size
        )
        if not is_sound or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("the offsets of a relation must rise from 0 to the number of its indices")
        return super().__new__(cls, (read_only(offsets), read_only(indices)))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(map(np.array, self))

    def __getstate__(self) -> dict[str, Any]:
        return {"version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        opened(state, VERSION, "relation")

    def __kernel_argument__(self) -> _Arrays:
        return _Arrays(*self)

    @property
    def offsets(self) -> Any:
        return self[0]

    @property
    def indices(self) -> Any:
        return self[1]

    @property
    def counts(self) -> Any:
        """How many pairs each element has."""
        return la.diff(self.offsets)

    @functools.cached_property
    def owners(self) -> Any:
        """The element that each pair belongs to, beside the related one in `indices`."""
        with working_on(self.offsets.device):
            return read_only(np.repeat(np.arange(len(self.offsets) - 1), np.asarray(self.counts, np.int64)))

    def sum(self, terms: Any, *values: Any) -> Any:
        """For each element, the sum over its pairs, in their order.

        `terms` is an array with a row for each pair. Or it is a function `terms(i, j, *values)` of arrays: some
        elements, one that is related to each, and the rows of `values` for those pairs. It fuses with the sum.
        """
        if not callable(terms):
            return self.sum(lambda i, j, rows: rows, terms, *values)
        with working_on(self.offsets.device):
            arrays = list(map(la.asarray, values))
            for array in arrays:
                if array.shape[:1] != self.indices.shape:
                    raise ValueError(f"the relation has {len(self.indices)} pairs, but the shape is {array.shape}")
            sums = [_sum_over(slab, terms, arrays) for slab in self._slabs]
            # A slab's rows are among those of the one before it.
            for inner in reversed(range(1, len(sums))):
                places, rest = self._links[inner - 1], sums.pop()
                sums[-1] = sums[-1] + la.concatenate([rest, la.zeros_like(rest[:1])])[places]
            return sums[0]

    @functools.cached_property
    def _slabs(self) -> list[_Slab]:
        return list(_cut(*(np.asarray(x, np.int64) for x in self)))

    @functools.cached_property
    def _links(self) -> list[Any]:
        """For each row of a slab, its place in the next one, or else that one's length."""
        links = []
        for outer, inner in zip(self._slabs, self._slabs[1:]):
            rows = np.asarray(inner.rows)
            places = np.full(len(outer.rows), len(rows), np.int32)
            places[np.asarray(outer.rows).searchsorted(rows)] = np.arange(len(rows))
            links.append(la.array(places))
        return links


def read_only(values: NDArray[Any]) -> Any:
    array = la.array(values)
    array.flags.writeable = False
    return array


def _cut(offsets: Indices, indices: Indices) -> Iterator[_Slab]:
    """A slab is as wide as half of its rows can fill. So at most half of the work is wasted, and the slabs are few."""
    rows, starts, counts = np.arange(len(offsets) - 1), offsets[:-1], np.diff(offsets)
    narrow = np.int32 if max(len(offsets), len(indices), indices.max(initial=0)) < 1 << 31 else np.int64
    while True:
        width = max(int(np.median(counts)), 1) if indices.size else 0
        within = np.minimum(np.arange(width)[:, None], np.maximum(counts - 1, 0))
        pairs = np.minimum(starts + within, len(indices) - 1)
        is_full = (np.arange(width) < counts.min(initial=width)).tolist()
        own = la.arange(len(rows)) if len(rows) == len(offsets) - 1 else la.array(rows)
        yield _Slab(own, la.array(counts, narrow), is_full, la.array(indices[pairs], narrow), la.array(pairs, narrow))
        if not (more := counts > width).any():
            return
        rows, starts, counts = rows[more], starts[more] + width, counts[more] - width


def _sum_over(slab: _Slab, terms: Callable[..., Any], arrays: list[Any]) -> Any:
    def of(rows: Any, related: Any, pairs: Any) -> Any:
        found = la.asarray(terms(rows, related, *(x[pairs] for x in arrays)))
        if found.ndim and len(found) != len(rows):
            raise ValueError(f"the terms of {len(rows)} pairs must have a row for each, not the shape {found.shape}")
        found = found if found.ndim else la.broadcast_to(found, rows.shape)
        return found.astype(np.empty(0, found.dtype).sum().dtype, copy=False)

    def kept(found: Any, column: Any, leading: int) -> Any:
        chosen = column < slab.counts
        return la.where(chosen[(..., *[None] * (found.ndim - leading))], found, found.dtype.type(0))

    width, count = slab.pairs.shape
    if not 0 < width <= MAX_UNROLLED:
        found = of(la.tile(slab.rows, width), slab.related.ravel(), slab.pairs.ravel())
        return kept(found.reshape(width, count, *found.shape[1:]), la.arange(width)[:, None], 2).sum(0)
    total = None
    for column, is_full in enumerate(slab.is_full):
        found = of(slab.rows, slab.related[column], slab.pairs[column])
        found = found if is_full else kept(found, column, 1)
        total = found if total is None else total + found
    return total
