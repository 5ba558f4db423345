"""Pushes the walk of a loop nest over a vertex down to the walks over its arguments.

This is the one place that knows which elements each kind of node reads. Partitioning follows
these walks to count uses, and lowering follows them to build terms.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from lazyarr.fusion.vertices import Vertex
from lazyarr.graph.layout import Layout, Shape, combine
from lazyarr.graph.node import GATHER, MAP, REDUCE, REQUIRE, UPDATE, VIEW
from lazyarr.ir.kernel import REDUCED, dense_strides


class Walk(NamedTuple):
    """A box of a loop nest, from `corner` on with the extents of `layout`, and the element visited at each point."""

    corner: Shape
    layout: Layout

    def clipped(self, loop: int, start: int, stop: int) -> Walk:
        """The part with `start <= index < stop` on one loop, counted from the corner."""
        shape, strides, offset = self.layout
        return Walk(
            _replace(self.corner, loop, self.corner[loop] + start),
            Layout(
                _replace(shape, loop, stop - start),
                _replace(strides, loop, strides[loop] * (stop - start > 1)),
                offset + start * strides[loop],
            ),
        )


Reads = list[tuple[Vertex, Walk]]


def _replace(values: Shape, place: int, value: int) -> Shape:
    return (*values[:place], value, *values[place + 1 :])


def read(arg: Vertex, walk: Walk) -> tuple[Vertex, Walk]:
    """An argument of size 1 is the same everywhere."""
    if arg.size > 1:
        return arg, walk
    return arg, Walk(walk.corner, Layout(walk.layout.shape, (0,) * len(walk.corner)))


def reads(vertex: Vertex, walk: Walk) -> Reads | None:
    """What it takes to compute `vertex` along `walk`, in the order of its operands. None if strides cannot say."""
    if vertex.kind in (MAP, REQUIRE):
        return [read(arg, walk) for arg in vertex.args]
    if vertex.kind in (VIEW, GATHER):
        source = walk.layout.through(vertex.attr)
        return source and [(vertex.args[0], Walk(walk.corner, source)), *(read(x, walk) for x in vertex.args[1:])]
    if vertex.kind == REDUCE:
        return _unrolled_reads(vertex, walk)
    if vertex.kind == UPDATE:
        return _piecewise_reads(vertex, walk)
    return None


def _unrolled_reads(vertex: Vertex, walk: Walk) -> Reads | None:
    axes = list(zip(vertex.attr.shape, dense_strides(vertex.attr.shape), vertex.attr.roles))
    kept = [(n, stride) for n, stride, role in axes if role != REDUCED]
    first = walk.layout.through(Layout(tuple(n for n, _ in kept), tuple(s for _, s in kept)).collapsed())
    if first is None:
        return None
    steps = itertools.product(*(range(0, n * stride, stride) for n, stride, role in axes if role == REDUCED))
    walks = [Walk(walk.corner, first._replace(offset=first.offset + sum(step))) for step in steps]
    return [read(arg, moved) for moved in walks for arg in vertex.args]


def _piecewise_reads(vertex: Vertex, walk: Walk) -> Reads | None:
    """Split the walk into the box that reads the new values and the boxes around it that read the old ones."""
    old, new = vertex.args
    coordinates = walk.layout.coordinates(vertex.shape)
    if vertex.box is None or coordinates is None:
        return None
    corner, extents = vertex.box
    ranges = [range(n) for n in walk.layout.shape]
    for index, low, count, whole in zip(coordinates, corner, extents, vertex.shape):
        moving = [loop for loop, step in enumerate(index.strides) if step]
        if count == whole:
            continue
        if len(moving) > 1:
            return None
        if not moving:
            if not low <= index.offset < low + count:
                return [(old, walk)]
            continue
        (loop,) = moving
        start, stop = _steps_within(index.offset, index.strides[loop], low, low + count - 1)
        ranges[loop] = range(max(start, ranges[loop].start), min(stop, ranges[loop].stop))
    if not all(ranges):
        return [(old, walk)]
    *around, inside = _split(walk, ranges)
    coordinates = inside.layout.coordinates(vertex.shape)
    assert coordinates is not None
    strides = dense_strides(extents)
    within = combine(inside.layout.shape, coordinates, strides, -sum(a * b for a, b in zip(corner, strides)))
    return [read(new, Walk(inside.corner, within)), *((old, part) for part in around)]


def _steps_within(start: int, step: int, low: int, high: int) -> tuple[int, int]:
    """The range of k for which low <= start + k * step <= high."""
    if step < 0:
        start, step, low, high = -start, -step, -high, -low
    return -((start - low) // step), (high - start) // step + 1


def _split(walk: Walk, ranges: list[range]) -> Iterator[Walk]:
    """The boxes of `walk` outside `ranges`, and last the one inside."""
    for loop, inside in enumerate(ranges):
        if inside.start > 0:
            yield walk.clipped(loop, 0, inside.start)
        if inside.stop < walk.layout.shape[loop]:
            yield walk.clipped(loop, inside.stop, walk.layout.shape[loop])
        walk = walk.clipped(loop, inside.start, inside.stop)
    yield walk
