"""Strided layouts, and the arithmetic that sends one through another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from lazyarr.ir.kernel import dense_strides

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """Where the elements of an array lie in flat storage. Strides and offset count elements."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_dense(self) -> bool:
        """Whether the elements follow each other in C order."""
        return all(n == 1 or a == b for n, a, b in zip(self.shape, self.strides, dense_strides(self.shape)))

    def covers(self, size: int) -> bool:
        """Whether this is all of a storage of `size` elements, in order."""
        return self.size == size and self.is_dense()

    def transposed(self, axes: Sequence[int]) -> Layout:
        return Layout(tuple([self.shape[a] for a in axes]), tuple([self.strides[a] for a in axes]), self.offset)

    def flipped(self, axes: Sequence[int]) -> Layout:
        strides = tuple(-s if a in axes else s for a, s in enumerate(self.strides))
        return Layout(self.shape, strides, self.offset + sum(self.strides[a] * max(self.shape[a] - 1, 0) for a in axes))

    def broadcast_to(self, shape: Shape) -> Layout:
        if shape == self.shape:
            return self
        kept = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides)]
        return Layout(shape, (*[0] * (len(shape) - len(kept)), *kept), self.offset)

    def collapsed(self) -> Layout:
        """The same walk with the fewest axes."""
        shape: list[int] = []
        strides: list[int] = []
        for n, stride in zip(self.shape, self.strides):
            if n == 1:
                continue
            if strides and strides[-1] == n * stride:
                shape[-1] *= n
                strides[-1] = stride
            else:
                shape.append(n)
                strides.append(stride)
        return Layout(tuple(shape), tuple(strides), self.offset)

    def reshaped(self, shape: Shape) -> Layout | None:
        """The same walk in another shape, if strides can express it."""
        if self.size == 0:
            return dense(shape)
        walk = dense(shape).through(self.collapsed())
        return walk and walk._replace(strides=_fill_unit_strides(shape, walk.strides))

    def coordinates(self, shape: Shape) -> list[Layout] | None:
        """Read this as a walk over a dense array of `shape`: one walk for the index on each axis.

        None if it wraps around the end of an axis, since its indices are then not linear.
        """
        origin = _unravel(self.offset, shape)
        moves = [_unravel(self.offset + s, shape) if n > 1 else origin for n, s in zip(self.shape, self.strides)]
        walks = []
        for axis, start in enumerate(origin):
            steps = tuple([move[axis] - start for move in moves])
            low = high = start
            for step, n in zip(steps, self.shape):
                if step < 0:
                    low += step * (n - 1)
                else:
                    high += step * (n - 1)
            if low < 0 or high >= shape[axis]:
                return None
            walks.append(Layout(self.shape, steps, start))
        return walks

    def through(self, view: Layout) -> Layout | None:
        """Compose: this walks the elements of `view` by their C-order positions, and the result walks its storage."""
        walks = self.coordinates(view.shape)
        return None if walks is None else combine(self.shape, walks, view.strides, view.offset)


def dense(shape: Shape) -> Layout:
    return Layout(shape, dense_strides(shape))


def combine(shape: Shape, walks: Sequence[Layout], weights: Shape, offset: int) -> Layout:
    """The walk over `shape` that is `offset` plus the weighted sum of `walks`."""
    strides = [0] * len(shape)
    for walk, weight in zip(walks, weights):
        offset += walk.offset * weight
        for loop, step in enumerate(walk.strides):
            strides[loop] += step * weight
    return Layout(shape, tuple(strides), offset)


def box_of(region: Layout, shape: Shape) -> tuple[Shape, Shape] | None:
    """The corner and the extents of `region` in a dense array of `shape`, if it is a box walked in C order."""
    corner = _unravel(region.offset, shape)
    last = _unravel(region.offset + sum(s * (n - 1) for n, s in zip(region.shape, region.strides)), shape)
    extents = tuple(b - a + 1 for a, b in zip(corner, last))
    box = Layout(extents, dense_strides(shape), region.offset)
    return (corner, extents) if min(extents, default=1) > 0 and box.collapsed() == region.collapsed() else None


def _unravel(position: int, shape: Shape) -> Shape:
    index = []
    for n in shape[:0:-1]:
        position, within = divmod(position, n)
        index.append(within)
    return (position, *index[::-1]) if shape else ()


def _fill_unit_strides(shape: Shape, strides: Shape) -> Shape:
    """Give axes of one element the strides that NumPy reports for them."""
    filled = list(strides)
    for axis in reversed(range(len(shape))):
        if shape[axis] == 1:
            filled[axis] = filled[axis + 1] * shape[axis + 1] if axis + 1 < len(shape) else 1
    return tuple(filled)
