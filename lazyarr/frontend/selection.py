"""`a[mask]`, whose length is not known until it is needed.

Until then a selection is the whole array and the mask. Maps work on the whole, reductions skip
what is masked, and assignment through the same mask is a `where`, so that none of them compacts.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyarr.engine.settings import current
from lazyarr.frontend import hosting
from lazyarr.frontend.array import Array, laid_out, lazy, located, ndarray, new
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import BOOL, INT64, WEAK, align, apply, cast, constant, spread
from lazyarr.frontend.reducing import Nest, scanned
from lazyarr.graph.layout import Layout, Shape
from lazyarr.graph.node import SCATTER, Node, Scatter, stored
from lazyarr.graph.tape import tapes
from lazyarr.ir.kernel import SCANNED
from lazyarr.ops.elements import DType
from lazyarr.runtime.memory import adopt, allocate

# Up to this many times `eager_size`, NumPy compacts an array before we have planned for the new length.
MAX_MODEST_RATIO = 32


class Selection(ndarray):
    """`_deferred` is (values, mask over their leading axes). A look at any other state makes it a plain `ndarray`."""

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return self._deferred[0].dtype  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        values, mask = self._deferred
        return 1 + values.ndim - mask.ndim  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        if name not in ("_cell", "_layout", "_shape"):
            raise AttributeError(f"'ndarray' object has no attribute {name!r}")
        values, mask = self._deferred
        compacted = compact(values, mask) if values.ndim == mask.ndim else _compact_rows(values, mask)
        self._cell, self._layout, self._shape = compacted._cell, compacted._layout, compacted._shape
        self.__class__, self._deferred = ndarray, None  # type: ignore[assignment]
        return getattr(self, name)


def _frozen(array: Array) -> Array:
    return laid_out(*located(array))


def select(values: Array, mask: Array) -> Selection:
    selection = new(Selection)
    selection._host = selection._owner = None
    selection._deferred = (_frozen(values), _frozen(mask))
    return selection


def same_mask(a: Array, b: Array) -> bool:
    return a._host is None and b._host is None and located(a) == located(b)


def uncompacted(values: Sequence[Any], mask: Array, ndim: int) -> list[Any] | None:
    """The operands over all elements, if each is a selection of `ndim` axes by `mask`, or lacks the first of them."""

    def fits(x: Any) -> bool:
        if type(x) is Selection:
            return x.ndim == ndim and same_mask(x._deferred[1], mask)
        return type(x) in WEAK or np.ndim(x) < ndim

    if all(map(fits, values)):
        return [x._deferred[0] if type(x) is Selection else x for x in values]
    return None


def map_selected(function: Callable[..., Any], inputs: Sequence[Any], options: dict[str, Any], can_fail: bool) -> Any:
    """Apply an elementwise function without compacting, or return NotImplemented."""
    first = next(x for x in inputs if type(x) is Selection)
    mask = first._deferred[1]
    whole, out = uncompacted(inputs, mask, first.ndim), options.get("out", (first,))
    if whole is None or can_fail or options.keys() - {"out"} or len(out) > 1 or out[0] is not first:
        return NotImplemented
    values = function(*whole)
    if not isinstance(values, Array) or values._host is not None:
        return NotImplemented
    if options and (values.dtype, values.shape) != (first.dtype, first._deferred[0].shape):
        return NotImplemented
    if not options:
        return select(values, mask)
    first._deferred = (values, mask)
    return first


def count(mask: Array) -> int:
    nest = Nest(mask, tuple(range(mask.ndim)), keepdims=False)
    return int(hosting.read(nest.result(nest.counted(*nest.nodes([mask], [BOOL])))))


def _empty(shape: Shape, dtype: DType) -> Array:
    return lazy(stored(allocate(0), (0,), dtype), shape)  # type: ignore[no-any-return]


def _compact_rows(values: Array, mask: Array) -> Array:
    rows = values[mask.nonzero()]
    return _frozen(rows) if rows.size else _empty(rows.shape, rows.dtype)


def is_modest(*arrays: Array) -> bool:
    on_cpu = all(x._host is not None or x._cell.device == "cpu" for x in arrays)
    return on_cpu and not tapes and arrays[0].size < MAX_MODEST_RATIO * current().eager_size


@placed
def compact(values: Array, mask: Array) -> Array:
    """Each chosen element goes to the place that a running count of the mask gives it."""
    if is_modest(values, mask):
        hosting.evaluate_all([values, mask], whole=False)
        kept = np.extract(hosting.read(mask), hosting.read(values))
        return lazy(stored(adopt(kept), kept.shape, kept.dtype), kept.shape) if kept.size else _empty((0,), kept.dtype)
    length, size = count(mask), mask.size
    if length == 0:
        return _empty((0,), values.dtype)
    (node, chosen), _ = align([values, mask], [values.dtype, BOOL], mask.shape, list(range(mask.ndim)))
    ranks = scanned("add", spread(cast(chosen, INT64), (size,)), (size,), SCANNED)
    # A borrowed mask may have changed since it was counted.
    places = apply("minimum", INT64, apply("subtract", INT64, ranks, constant(1, INT64)), constant(length - 1, INT64))
    blank = spread(constant(0, node.dtype), (length,))
    attr = Scatter(Layout((size,), (0,)), "", unique=True)
    return lazy(Node(SCATTER, attr, (blank, places, node, chosen), (length,), length, node.dtype), (length,))  # type: ignore[no-any-return]
