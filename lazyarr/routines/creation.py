"""Making arrays. Large ones that follow from a formula take no memory until they are needed."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.engine.settings import current, widest_float
from lazyarr.frontend import array as array_types
from lazyarr.frontend import exchange, hosting
from lazyarr.frontend.array import Array, Scalar, direct, laid_out, layout_of, lazy, located, ndarray, result
from lazyarr.frontend.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.fallback import is_foreign, unwrapped
from lazyarr.frontend.order import named_order, packed
from lazyarr.frontend.placement import placed
from lazyarr.frontend.recording import BOOL, FLOAT64, INT64, apply, as_array, cast, constant, converted, spread
from lazyarr.frontend.reducing import positions
from lazyarr.frontend.results import arrays_in, moved
from lazyarr.frontend.selection import Selection, select
from lazyarr.frontend.tracking import is_tracked
from lazyarr.frontend.writing import assignable, fitted
from lazyarr.graph.layout import Shape, dense
from lazyarr.graph.node import Node, view
from lazyarr.graph.tape import tapes
from lazyarr.ops.elements import COMPUTED, DType

_NUMBERS = frozenset({int, float, np.float64})
_NO_BYTES = np.dtype([])


def shape_of(shape: Any) -> Shape:
    """A shape as a user may give it, or NumPy's error."""
    return tuple(np.empty(shape, _NO_BYTES).shape)


def filled(shape: Shape, value: Any, dtype: DType, order: list[int]) -> ndarray:
    node, source = fitted(assignable(value, dtype), shape)
    return laid_out(cast(view(node, source.transposed(order)), dtype), packed(shape, order))


def _new(shape: Any, value: Any, dtype: Any, order: Any) -> Any:
    shape, dtype = shape_of(shape), np.dtype(dtype)
    if not hosting.is_kernel_sized(math.prod(shape), dtype) or order not in ("C", "F"):
        return EAGER
    if math.prod(shape) * dtype.itemsize >= 1 << 63:
        raise ValueError("array is too big; `arr.size * arr.dtype.itemsize` is larger than the maximum possible size.")
    return filled(shape, value, dtype, named_order(order, dense(shape)) or [])


def _like(array: Any, value: Any, dtype: Any, order: Any, shape: Any) -> Any:
    model = as_array(array)
    dtype = model.dtype if dtype is None else np.dtype(dtype)
    shape = model.shape if shape is None else shape_of(shape)
    axes = named_order(order, layout_of(model) if len(shape) == model.ndim else dense(shape))
    if axes is not None and hosting.is_kernel_sized(math.prod(shape), dtype):
        return filled(shape, value, dtype, axes)
    if axes is None or model._host is not None:
        return EAGER
    host = np.empty([shape[axis] for axis in axes], dtype).transpose(np.argsort(axes))  # The model stays pending.
    np.copyto(
        host,
        hosting.read(value) if isinstance(value, Array) else np.zeros((), dtype) if value is False else value,
        "unsafe",
    )
    return direct(host)


def _has_large_shape(limit: int, shape: Any, /, *args: Any, **kwargs: Any) -> bool:
    return shape >= limit if type(shape) is int else type(shape) is not tuple or math.prod(shape) >= limit


def _is_given_shape(limit: int, /, *args: Any, **kwargs: Any) -> bool:
    return "shape" in kwargs or len(args) > 4


def _has_long_range(limit: int, /, *args: Any, **kwargs: Any) -> bool:
    return not all(type(x) is int and abs(x) < limit // 2 for x in args) or bool(kwargs.keys() - {"dtype"})


def _constant_makers(original: Any, like: Any, value: int) -> None:
    @routine(original, grows=_has_large_shape, computes=False)
    def make(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None) -> Any:
        return _new(shape, value, dtype, order)

    @routine(like, grows=_is_given_shape, computes=False)
    def make_like(
        a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None, *, device: Any = None
    ) -> Any:
        return _like(a, value, dtype, order, shape)


_constant_makers(np.empty, np.empty_like, False)
_constant_makers(np.zeros, np.zeros_like, False)
_constant_makers(np.ones, np.ones_like, 1)


def _fill_value(value: Any, dtype: Any) -> Any:
    """`full` casts unsafely what assignment would refuse, such as a NaN to an integer."""
    if isinstance(value, Array) or np.ndim(value):
        return value
    return np.full((), value, dtype)


@routine(np.full, grows=_has_large_shape, computes=False)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", *, device: Any = None, like: Any = None
) -> Any:
    dtype = as_array(fill_value).dtype if dtype is None else dtype
    return _new(shape, _fill_value(fill_value, dtype), dtype, order)


@routine(np.full_like, grows=_is_given_shape, computes=False)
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
    return hosting.read(value)[()] if isinstance(value, Array) and not value.ndim else value


def _is_real(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating)


@routine(np.arange, grows=_has_long_range, computes=False)
def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None, like: Any = None
) -> Any:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    start, stop, step = _number(start), _number(stop), 1 if step is None else _number(step)
    if not (_is_real(start) and _is_real(stop) and _is_real(step) and step):
        return EAGER
    length = (stop - start) / step
    if not 2 < length < 1 << 59:
        return EAGER
    count = math.ceil(length)
    dtype = np.result_type(np.intp, *map(np.asarray, (start, stop, step))) if dtype is None else np.dtype(dtype)
    if not hosting.is_kernel_sized(count, dtype) or dtype.kind not in "iuf" or dtype.itemsize == 2:
        return EAGER
    # NumPy's step is the difference of the first two elements, after they have been rounded to the dtype.
    first = np.empty(2, dtype)
    first[0], first[1] = start, start + step
    index = cast(positions(count, _counter() if dtype.kind == "f" else INT64), dtype)
    delta = np.diff(first)[0]
    node = index if delta == 1 else apply("multiply", dtype, index, constant(delta, dtype))
    if first[0] or delta < 0:
        node = apply("add", dtype, node, constant(first[0], dtype))
    if first[0] + delta != first[1]:
        node = _except_at(node, 1, first[1])
    return lazy(node, (count,))


def _counter() -> DType:
    """What counts positions exactly, and is cheapest to turn into floats."""
    return FLOAT64 if widest_float() == FLOAT64 else INT64


def _except_at(node: Node, position: int, value: Any) -> Node:
    there = apply("equal", BOOL, positions(node.size, _counter()), constant(position, _counter()))
    return apply("where", node.dtype, there, constant(value, node.dtype), node)


@routine(np.linspace, grows=True, computes=False)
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
    start, stop, count = _number(start), _number(stop), operator.index(num)
    if not (_is_real(start) and _is_real(stop) and count > 2 and axis in (0, -1)):
        return EAGER
    inner = np.result_type(start, stop, 1.0)
    inner, dtype = (inner, inner if dtype is None else np.dtype(dtype))
    if not hosting.is_kernel_sized(count, dtype) or inner not in (np.float32, np.float64):
        return EAGER
    step = np.subtract(stop, start, dtype=inner) / (count - bool(endpoint))
    if step == 0:
        return EAGER
    scaled = apply("multiply", inner, cast(positions(count, _counter()), inner), constant(step, inner))
    node = apply("add", inner, scaled, constant(start, inner))
    node = _except_at(node, count - 1, stop) if endpoint else node
    values = lazy(cast(apply("floor", inner, node) if dtype.kind in "iu" else node, dtype), (count,))
    return (values, step) if retstep else values


@routine(np.copy, computes=False)
def copy(a: Any, order: Any = "K", subok: bool = False) -> Any:
    array = as_array(a)
    axes = named_order(order, layout_of(array))
    return EAGER if axes is None or array.dtype not in COMPUTED else converted(array, array.dtype, axes)


@routine(np.ndarray.astype, selects=True)
def _astype(self: Array, dtype: Any, order: Any, casting: Any, subok: bool, copy: bool) -> Any:
    dtype = np.dtype(dtype)
    if dtype not in COMPUTED:
        return NotImplemented
    np.empty(0, self.dtype).astype(dtype, order, casting)  # for NumPy's errors and warnings
    if type(self) is Selection and dtype != self.dtype:
        return select(converted(self._deferred[0], dtype), self._deferred[1])
    if isinstance(self, Scalar):
        return result(spread(cast(located(self)[0], dtype), ()), dense(()))
    if not self.size:
        return EAGER
    if not copy and dtype == self.dtype and _has_order(self, order):
        return self
    return converted(self, dtype, named_order(order and order.upper(), layout_of(self)))


@routine(np.astype, grows=True, selects=True)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    return moved(x, current().device).astype(dtype, copy=copy) if isinstance(x, Array) else EAGER


def _has_order(array: Array, order: Any) -> bool:
    return order in (None, "K") or bool(array.flags.forc if order == "A" else array.flags[order.upper()])


def _convert(
    source: Any, dtype: Any, order: Any, copy: Any, ndmin: int, numpy_version: Callable[[Any, Any], Any]
) -> Any:
    """`numpy_version(source, copy)` is what NumPy would do."""
    if isinstance(source, Array):
        array = moved(source[...] if isinstance(source, Scalar) else source, current().device)
        dtype = array.dtype if dtype is None else np.dtype(dtype)
        if copy or dtype != array.dtype or not _has_order(array, order):
            if copy is False:
                raise ValueError("Unable to avoid copy while creating an array as requested.")
            array = array.astype(dtype, order or "K")
        return array[(None,) * (ndmin - array.ndim)] if ndmin > array.ndim else array
    if type(source) in (list, tuple):
        if tapes and any(map(is_tracked, arrays_in(source))):
            source = [asarray(item) for item in source]
        if copy is not False and _is_lazy_stack(source):
            return _convert(FUNCTIONS[np.stack](source).copy(), dtype, order, None, ndmin, numpy_version)
        if source and type(source[0]) not in (int, float) and (dtype is None or not np.dtype(dtype).hasobject):
            hosting.evaluate_all([x for x in source if isinstance(x, Array)], whole=False)
            source = unwrapped(source, sys.maxsize) or source
        return hosting.take_over(numpy_version(source, copy))
    if exchange.is_on_gpu(source):
        if copy is False:
            raise ValueError("Unable to avoid copy while taking an array from another library's GPU memory.")
        return _convert(exchange.snapshot(source), dtype, order, None, ndmin, numpy_version)
    host = numpy_version(source, False if copy is False else None)
    if array_types.unaware and not copy and isinstance(source, np.ndarray) and (host is source or host.base is source):
        return host
    if is_foreign(host):
        return numpy_version(source, copy)
    return direct(host.view(), host) if copy is False else hosting.copy_in(np.asarray(host))


def _is_lazy_stack(items: Any) -> bool:
    return bool(items) and all(type(x) is ndarray and x._host is None and x.shape == items[0].shape for x in items)


@placed
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
    like: Any = None,
    **options: Any,
) -> Any:
    """As `numpy.array`. NumPy's data is copied unless `copy=False`, so a later edit of it changes no pending result."""
    if type(object) is list and object and type(object[0]) in _NUMBERS and not (options or ndmin or tapes):
        return hosting.take_over(np.array(object, dtype, copy=copy, order=order))
    return _convert(
        object,
        dtype,
        order,
        copy,
        ndmin,
        lambda x, copy: np.array(x, dtype, copy=copy, order=order, subok=subok, ndmin=ndmin, **options),
    )


@placed
def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    """As `numpy.asarray`, except that NumPy's data is copied. With `copy=False` its memory is shared instead."""
    if type(a) is ndarray and dtype is order is copy is device is None:
        return a
    if type(a) is np.memmap and copy is None and dtype in (None, a.dtype) and order is None:
        copy = False
    return _convert(a, dtype, order, copy, 0, lambda x, copy: np.asarray(x, dtype, order, copy=copy))


@placed
def asanyarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: Any = None, like: Any = None
) -> Any:
    """As `asarray`, but subclasses of NumPy's array pass through."""
    if isinstance(a, np.ndarray) and is_foreign(a):
        return np.asanyarray(a, dtype, order, copy=copy)
    return asarray(a, dtype, order, device=device, copy=copy)


@placed
def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """As `asarray`, in C order and with at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


@placed
def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> Any:
    """As `asarray`, in Fortran order and with at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def asmatrix(data: Any, dtype: Any = None) -> Any:
    """NumPy's matrix, on the memory of `data`."""
    return np.asmatrix(hosting.pin(data) if isinstance(data, Array) else data, dtype)


for _function in (array, asarray, asanyarray, ascontiguousarray, asfortranarray, asmatrix):
    FUNCTIONS[getattr(np, _function.__name__)] = _function
    _function.__module__ = "lazyarr"
