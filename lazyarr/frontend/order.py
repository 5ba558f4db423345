"""Memory order. Nodes are always in C order, so an array in any other is a transposed view of one.

An *order* lists the axes from the outermost in memory to the innermost.
"""

from __future__ import annotations

from collections.abc import Sequence

from lazyarr.graph.layout import Layout, Shape, dense


def packed(shape: Shape, order: Sequence[int]) -> Layout:
    """The layout without gaps that has its axes in `order`."""
    inside = dense(tuple([shape[axis] for axis in order]))
    return inside.transposed(sorted(range(len(shape)), key=order.__getitem__))


def memory_order(shape: Shape, strides: Shape) -> list[int]:
    """The order of a copy, as by `order="K"`."""
    moving = [axis for axis, n in enumerate(shape) if n > 1]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return [next(ranked) if n > 1 else axis for axis, n in enumerate(shape)]


def common_order(ndim: int, layouts: Sequence[Layout]) -> list[int]:
    """The order of a ufunc's result: an axis moves inside another if every operand that moves on both agrees."""
    steps = [[abs(stride) * (n > 1) for n, stride in zip(x.shape, x.strides)] for x in layouts]
    order: list[int] = []
    for axis in reversed(range(ndim)):
        place = 0
        for position, other in enumerate(order):
            votes = [own[axis] < own[other] for own in steps if own[axis] and own[other]]
            if votes and not all(votes):
                break
            if votes:
                place = position + 1
        order.insert(place, axis)
    return order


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
