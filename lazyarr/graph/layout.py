"""The arithmetic that sends one strided layout through another. The class is the core's."""

from __future__ import annotations

from collections.abc import Sequence

from lazyarr.core.layout import Layout, box_in, common_order, common_shape, dense, memory_order, packed
from lazyarr.ir.nests import span

__all__ = ["Layout", "common_order", "common_shape", "dense", "memory_order", "packed"]

Shape = tuple[int, ...]


def flipped(layout: Layout, axes: Sequence[int]) -> Layout:
    shape, strides, offset = layout.shape, layout.strides, layout.offset
    moved = offset + sum(strides[axis] * max(shape[axis] - 1, 0) for axis in axes)
    return Layout(shape, [-stride if axis in axes else stride for axis, stride in enumerate(strides)], moved)


def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same walk in another shape, if strides can express it."""
    if layout.size == 0:
        return dense(shape)
    walk = through(dense(shape), layout.collapsed())
    return walk and Layout(shape, _fill_unit_strides(shape, walk.strides), walk.offset)


def coordinates(layout: Layout, shape: Shape) -> list[Layout] | None:
    """Read a layout as a walk over a dense array of `shape`: one walk for the index on each axis.

    None if it wraps around the end of an axis, since its indices are then not linear.
    """
    own, strides, offset = layout.shape, layout.strides, layout.offset
    origin = _unravel(offset, shape)
    moves = [_unravel(offset + s, shape) if n > 1 else origin for n, s in zip(own, strides)]
    walks = []
    for axis, start in enumerate(origin):
        steps = tuple([move[axis] - start for move in moves])
        low, high = span(start, steps, own)
        if low < 0 or high >= shape[axis]:
            return None
        walks.append(Layout(own, steps, start))
    return walks


def through(layout: Layout, view: Layout) -> Layout | None:
    """Compose: `layout` walks the elements of `view` by their C-order positions, and the result walks its storage."""
    walks = coordinates(layout, view.shape)
    return None if walks is None else combine(layout.shape, walks, view.strides, view.offset)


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
    box = box_in(region, dense(shape))
    return None if box is None else (_unravel(region.offset, shape), box.shape)


def joined_order(ndim: int, layouts: Sequence[Layout]) -> list[int]:
    """The order of a concatenation. NumPy sorts these axes from the other end, and broadcast ones have a vote."""
    order: list[int] = []
    for axis in range(ndim):
        place = len(order)
        for position, other in reversed(list(enumerate(order))):
            voters = [x.strides for x in layouts if x.shape[axis] != 1 and x.shape[other] != 1]
            if not all(abs(strides[axis]) > abs(strides[other]) for strides in voters):
                break
            place = position if voters else place
        order.insert(place, axis)
    return order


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
