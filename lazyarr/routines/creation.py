"""Making arrays. Large ones that follow from a formula take no memory until they are needed."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from lazyarr.core.array import hosted, laid_out, lazy
from lazyarr.core.calls import Growth
from lazyarr.core.shortcuts import Blank
from lazyarr.engine.settings import widest_float
from lazyarr.frontend import policy
from lazyarr.frontend.api.dispatch import EAGER, routine
from lazyarr.frontend.array import Array, is_lazy
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.recording.operands import BOOL, FLOAT64, INT64, apply, as_array
from lazyarr.frontend.recording.reducing import positions
from lazyarr.frontend.recording.tracking import is_tracked
from lazyarr.frontend.recording.writing import assignable, fitted, unchecked
from lazyarr.graph.layout import Shape, packed
from lazyarr.graph.node import Node, cast, constant, view
from lazyarr.ops.elements import DType
from lazyarr.routines.conventions import NO_VALUE, order_like, shape_of


def filled(shape: Shape, value: Any, dtype: DType, order: list[int]) -> Array:
    if math.prod(shape) * dtype.itemsize >= 1 << 63:
        raise ValueError("array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size.")
    node, source = fitted(assignable(value, dtype), shape)
    return laid_out(cast(view(node, source.transposed(order)), dtype), packed(shape, order))


def _new(shape: Any, value: Any, dtype: Any, order: Any) -> Any:
    shape, dtype = shape_of(shape), np.dtype(dtype)
    if not policy.is_kernel_sized(math.prod(shape), dtype) or order not in ("C", "F"):
        return EAGER
    return filled(shape, value, dtype, list(range(len(shape)))[:: 1 if order == "C" else -1])


def _like(array: Any, value: Any, dtype: Any, order: Any, shape: Any) -> Any:
    model = as_array(array)
    dtype = model.dtype if dtype is None else np.dtype(dtype)
    shape = model.shape if shape is None else shape_of(shape)
    axes = order_like(model, order, len(shape))
    if policy.is_kernel_sized(math.prod(shape), dtype):
        return filled(shape, value, dtype, axes)
    if not is_lazy(model) or dtype.hasobject or dtype.shape:
        return EAGER
    host = np.empty([shape[axis] for axis in axes], dtype).transpose(np.argsort(axes))  # The model stays pending.
    value = np.zeros((), dtype) if value is False else value
    np.copyto(host, memory.read(value) if isinstance(value, Array) else value, "unsafe")
    return hosted(host)


def _constant_makers(original: Any, like: Any, value: int) -> None:
    @routine(original, grows=Growth.BY_SHAPE, computes=False, shortcut=Blank(np.nan if original is np.empty else value))
    def make(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> Any:
        return _new(shape, value, dtype, order)

    @routine(like, grows=Growth.BY_KEYWORD, computes=False)
    def make_like(
        a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
    ) -> Any:
        return _like(a, value, dtype, order, shape)


_constant_makers(np.empty, np.empty_like, False)
_constant_makers(np.zeros, np.zeros_like, False)
_constant_makers(np.ones, np.ones_like, 1)


def _fill_value(value: Any, dtype: Any) -> Any:
    """`full` casts unsafely what assignment would refuse, such as a NaN to an integer."""
    return unchecked(value) if isinstance(value, Array | np.ndarray) else np.full(np.shape(value), value, dtype)


@routine(np.full, grows=Growth.BY_SHAPE, computes=False)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    dtype = as_array(fill_value).dtype if dtype is None else dtype
    return _new(shape, _fill_value(fill_value, dtype), dtype, order)


@routine(np.full_like, grows=Growth.BY_KEYWORD, computes=False)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Any:
    return _like(a, _fill_value(fill_value, as_array(a).dtype if dtype is None else dtype), dtype, order, shape)


def _number(value: Any) -> Any:
    return memory.read(value)[()] if isinstance(value, Array) and not value.ndim else value


def _is_real(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, np.timedelta64)


@routine(np.arange, grows=Growth.BY_RANGE, computes=False)
def arange(
    first: Any = NO_VALUE,
    /,
    stop: Any = None,
    step: Any = None,
    dtype: Any = None,
    *,
    start: Any = 0,
    device: Any = None,
    like: Any = None,
) -> Any:
    if first is not NO_VALUE:
        if start != 0:
            return EAGER
        start, stop = (0, first) if stop is None else (first, stop)
    start, stop, step = _number(start), _number(stop), 1 if step is None else _number(step)
    if not (_is_real(start) and _is_real(stop) and _is_real(step) and step):
        return EAGER
    length = (stop - start) / step
    if not 2 < length < 1 << 59:
        return EAGER
    count = math.ceil(length)
    dtype = np.result_type(np.intp, *map(np.asarray, (start, stop, step))) if dtype is None else np.dtype(dtype)
    if not policy.is_kernel_sized(count, dtype) or dtype.kind not in "iuf" or dtype.itemsize == 2:
        return EAGER
    # NumPy's step is the difference of the first two elements, after they have been rounded to the dtype.
    pair = np.empty(2, dtype)
    pair[0], pair[1] = start, start + step
    index = cast(positions(count, _counter() if dtype.kind == "f" else INT64), dtype)
    delta = np.diff(pair)[0]
    node = index if delta == 1 else apply("multiply", dtype, index, constant(delta, dtype))
    if pair[0] or delta < 0:
        node = apply("add", dtype, node, constant(pair[0], dtype))
    if pair[0] == 0 and np.signbit(pair[0]):
        node = _except_at(node, 0, pair[0])
    if pair[0] + delta != pair[1]:
        node = _except_at(node, 1, pair[1])
    return lazy(node, (count,))


def _counter() -> DType:
    """What counts positions exactly, and is cheapest to turn into floats."""
    return FLOAT64 if widest_float() == FLOAT64 else INT64


def _except_at(node: Node, position: int, value: Any) -> Node:
    there = apply("equal", BOOL, positions(node.size, _counter()), constant(position, _counter()))
    return apply("where", node.dtype, there, constant(value, node.dtype), node)


@routine(np.linspace, grows=Growth.BY_THIRD, computes=False)
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    if is_tracked(start) or is_tracked(stop):
        return NotImplemented
    start, stop, count = _number(start), _number(stop), operator.index(num)
    if not (_is_real(start) and _is_real(stop) and count > 2 and axis in (0, -1)):
        return EAGER
    inner = np.result_type(start, stop, 1.0)
    dtype = inner if dtype is None else np.dtype(dtype)
    if not policy.is_kernel_sized(count, dtype) or inner not in (np.float32, np.float64):
        return EAGER
    step = np.subtract(stop, start, dtype=inner) / (count - bool(endpoint))
    if step == 0:
        return EAGER
    scaled = apply("multiply", inner, cast(positions(count, _counter()), inner), constant(step, inner))
    node = apply("add", inner, scaled, constant(start, inner))
    node = _except_at(node, count - 1, stop) if endpoint else node
    values = lazy(cast(apply("floor", inner, node) if dtype.kind in "iu" else node, dtype), (count,))
    return (values, step) if retstep else values
