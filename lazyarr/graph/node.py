"""The nodes of the graph.

A node stands for a flat run of `size` values. Its `shape` is the loop nest that suits it best and
nothing more, so an argument needs only the same size, or size 1. Memory order, broadcasting and
slicing are all `view` nodes.

| kind | attr | args | values |
|---|---|---|---|
| buffer | | | in memory |
| scalar | | | one number, passed to kernels as an argument |
| index | | | 0, 1, 2, ... |
| map | the op's name | operands | the op, element by element |
| require | | condition, value | the value; a fault when computed where the condition fails |
| view | a layout | source | the elements of the source that the layout visits |
| gather | a layout | source, offsets | the same, each moved by its offset |
| reduce | `Reduction` | operands | the reduction over the reduced axes |
| scan | `Reduction` | operand | the running reduction along the scanned axis |
| update | a layout | old, new | old, with new where the layout visits |
| scatter | `Scatter` | old, offsets, new, [mask] | the same, each moved by its offset |
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lazyarr.graph.layout import Layout, Shape, box_of, dense
from lazyarr.ir.kernel import WORD_BYTES, Hints
from lazyarr.ops.elements import DType

BUFFER, SCALAR, INDEX, MAP, REQUIRE, VIEW = "buffer", "scalar", "index", "map", "require", "view"
GATHER, REDUCE, SCAN, UPDATE, SCATTER = "gather", "reduce", "scan", "update", "scatter"


class Reduction(NamedTuple):
    reducer: str
    shape: Shape  # of the operands
    roles: str  # of each of their axes


class Scatter(NamedTuple):
    layout: Layout
    reducer: str  # "" to assign, and then the last of several writes to an element stays
    unique: bool  # No element is hit twice.


class Fault(NamedTuple):
    """The error of a `require` node. `message` has a {} for the offending value.

    Where there is another way to the values, `recover` is called instead, and settles the node or raises.
    """

    error: type[Exception]
    message: str
    place: str
    recover: Callable[[Node], None] | None = None


class Node:
    """The values of a node never change. Its form does, once: evaluation turns it into a buffer with no arguments."""

    __slots__ = (
        "__weakref__",
        "args",
        "attr",
        "buffer",
        "dtype",
        "fault",
        "hints",
        "kind",
        "seen",
        "shape",
        "size",
        "word",
    )

    word: bytes  # of a buffer or a scalar
    fault: Fault

    def __init__(self, kind: str, attr: Any, args: tuple[Node, ...], shape: Shape, size: int, dtype: DType) -> None:
        self.kind = kind
        self.attr = attr
        self.args = args
        self.shape = shape
        self.size = size
        self.dtype = dtype
        self.buffer: Any = None  # the runtime's memory, once evaluated
        self.hints: Hints | None = None
        self.seen = False  # It has been computed before, and not kept.

    def settle(self, buffer: Any) -> None:
        self.buffer, self.word, self.kind, self.attr, self.args, self.seen = (
            buffer,
            buffer.word,
            BUFFER,
            None,
            (),
            False,
        )


def stored(buffer: Any, shape: Shape, dtype: DType) -> Node:
    node = Node(BUFFER, None, (), shape, math.prod(shape), dtype)
    node.settle(buffer)
    return node


def scalar(value: np.generic | np.ndarray[Any, Any]) -> Node:
    node = Node(SCALAR, None, (), (), 1, value.dtype)
    node.word = value.tobytes().ljust(WORD_BYTES, b"\0")
    return node


def view(source: Node, layout: Layout) -> Node:
    """Never a scalar itself: those are shared between arrays, and must not be evaluated."""
    if source.kind is not SCALAR and layout.covers(source.size):
        return source
    return Node(VIEW, layout, (source,), layout.shape, layout.size, source.dtype)


def update(old: Node, region: Layout, new: Node) -> Node:
    """`region` must have positive, falling strides."""
    shape = _shape_for_write(region, old.shape)
    if shape is None:
        return view(new, dense((new.size,)).broadcast_to((old.size,))) if new.size == 1 else new
    return Node(UPDATE, region, (old, new), shape, old.size, old.dtype)


@functools.lru_cache(1024)  # A loop writes the same regions again, and this is most of the time to record a write.
def _shape_for_write(region: Layout, shape: Shape) -> Shape | None:
    """None if nothing of the old values is left."""
    size = math.prod(shape)
    if region.covers(size):
        return None
    # A box is easier to fuse, and a region of a reshaped array is one only in the new shape.
    sizes = (size, *region.strides)
    reshaped = tuple(a // b for a, b in itertools.pairwise(sizes))
    return reshaped if not box_of(region, shape) and math.prod(reshaped) == size else shape
