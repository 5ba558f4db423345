"""Records reductions and scans."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from lazyarr.core.array import laid_out, result
from lazyarr.core.recording import arguments, layout_of
from lazyarr.frontend.array import Array
from lazyarr.frontend.recording.operands import BOOL, INT64, align, apply, require
from lazyarr.graph.layout import Layout, Shape, common_order, packed
from lazyarr.graph.node import INDEX, REDUCE, SCAN, Node, Reduction, cast, constant, spread, view
from lazyarr.ir.nests import PARALLEL, REDUCED, SCANNED
from lazyarr.ops.elements import DType
from lazyarr.ops.monoids import identity_of


def axes_of(axis: Any, ndim: int) -> Shape:
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int and 0 <= axis + ndim < 2 * ndim:
        return (axis % ndim,)
    if isinstance(axis, bool | list):
        raise TypeError(f"{type(axis).__name__!r} object cannot be interpreted as an axis")
    return normalize_axis_tuple(axis, ndim)


@functools.lru_cache(1024)
def reduced_dtype(ufunc: np.ufunc, dtype: DType, asked: DType | None) -> DType:
    """What NumPy reduces and accumulates in, or its error."""
    return ufunc.reduce(np.ones(1, dtype), dtype=asked, keepdims=True).dtype  # type: ignore[no-any-return]


def positions(count: int, dtype: DType = INT64) -> Node:
    return Node(INDEX, None, (), (count,), count, dtype)


class Nest:
    """The loops of a reduction of an array over `axes`, in the order of its memory unless given. It never changes."""

    def __init__(self, layout: Layout, axes: Shape, keepdims: bool, order: Shape | None) -> None:
        self.shape = shape = layout.shape
        self.order = list(order) if order else common_order(len(shape), [layout])
        self.inside = tuple(shape[axis] for axis in self.order)
        self.roles = "".join(REDUCED if axis in axes else PARALLEL for axis in self.order)
        self.kept = tuple(shape[axis] for axis in self.order if axis not in axes)
        self.count = math.prod(shape[axis] for axis in axes)
        layout = packed(tuple(1 if axis in axes else n for axis, n in enumerate(shape)), self.order)
        self.layout = layout if keepdims else layout.transposed([a for a in range(len(shape)) if a not in axes])
        self.axes = axes

    def nodes(self, operands: Sequence[Any], dtypes: Sequence[DType]) -> list[Node]:
        return arguments(operands, dtypes, self.shape, self.order)

    def reduce(self, reducer: str, *args: Node) -> Node:
        dtype = INT64 if reducer.startswith("arg") else args[0].dtype
        attr = Reduction(reducer, self.inside, self.roles)
        return Node(REDUCE, attr, args, self.kept, math.prod(self.kept), dtype)

    def combine(self, name: str, node: Node, mask: Node | None = None) -> Node:
        """Reduce by a monoid of the op table, over the elements where `mask` holds."""
        dtype = node.dtype
        if mask is not None:
            identity = identity_of(name, dtype)
            neutral = complex(identity, 0 if name == "multiply" else identity) if dtype.kind == "c" else identity
            node = apply(
                "where",
                dtype,
                mask,
                node,
                cast(constant(-1, INT64), dtype) if identity == -1 else constant(neutral, dtype),
            )
        # NumPy sums and multiplies float16 in float32, and rounds once.
        wide = cast(node, np.dtype(np.float32)) if dtype.char == "e" and name in ("add", "multiply") else node
        return cast(self.reduce("sum" if name == "add" and dtype.kind in "fc" else name, wide), dtype)

    def counted(self, mask: Node | None) -> Node:
        return constant(self.count, INT64) if mask is None else self.reduce("add", cast(mask, INT64))

    def unless_empty(self, node: Node, mask: Node, message: str) -> Node:
        count = self.counted(mask)
        checked = require(apply("greater", BOOL, count, constant(0, INT64)), count, ValueError, message)
        return apply("where", node.dtype, cast(checked, BOOL), node, constant(0, node.dtype))

    @functools.cached_property
    def _counted(self) -> Layout:
        counted = packed(tuple(n if a in self.axes else 1 for a, n in enumerate(self.shape)), range(len(self.shape)))
        return counted.broadcast_to(self.shape).transposed(self.order)

    def position(self) -> Node:
        """That of each element among those that it is reduced with, counted in C order."""
        return view(positions(self.count), self._counted)

    def result(self, node: Node) -> Any:
        return result(spread(node, self.kept), self.layout)


_nest = functools.lru_cache(1024)(Nest)


def nest_of(array: Array, axes: Shape, keepdims: bool = False, order: Sequence[int] | None = None) -> Nest:
    return _nest(layout_of(array), axes, keepdims, tuple(order) if order else None)


def scan(name: str, array: Array, axis: int, dtype: DType) -> Array:
    shape = array.shape
    order = common_order(len(shape), [layout_of(array)])
    (node,), _ = align([array], [dtype], shape, order)
    inside = tuple(shape[a] for a in order)
    roles = "".join(SCANNED if a == axis else PARALLEL for a in order)
    return laid_out(scanned(name, node, inside, roles), packed(shape, order))


def scanned(name: str, node: Node, shape: Shape, roles: str) -> Node:
    return Node(SCAN, Reduction(name, shape, roles), (node,), shape, math.prod(shape), node.dtype)
