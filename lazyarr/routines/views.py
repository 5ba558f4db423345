"""Functions that return views, or look at nothing but shape and dtype. None of them computes anything."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from lazyarr.core.array import view_of
from lazyarr.core.recording import layout_of
from lazyarr.core.shortcuts import Outline
from lazyarr.frontend.api.dispatch import EAGER, FUNCTIONS, function_like, named_after, routine
from lazyarr.frontend.api.results import arrays_in, get
from lazyarr.frontend.array import Array, Lazy, Scalar, is_lazy, ndarray, phantom
from lazyarr.frontend.exchange.fallback import through_numpy
from lazyarr.frontend.recording.operands import converted
from lazyarr.graph.layout import Layout, common_order, reshaped
from lazyarr.routines.conventions import order_like


def _by_outline(original: Any) -> None:
    """The core lets NumPy's own function work out the views of a lazy array, if the other arguments are plain."""

    def function(*args: Any, **kwargs: Any) -> Any:
        several = len(args) > 1 and original.__name__.startswith("atleast")
        if args and not several and (arrays_in(args[1:]) or arrays_in(kwargs)):
            return FUNCTIONS[original](args[0], *get(args[1:]), **get(kwargs))
        return EAGER

    routine(original, computes=False, shortcut=Outline(), unwraps=0)(function)


for _name in (
    "array_split atleast_1d atleast_2d atleast_3d diagonal dsplit expand_dims flip fliplr flipud hsplit "
    "matrix_transpose moveaxis rollaxis rot90 split squeeze swapaxes transpose unstack vsplit"
).split():
    _by_outline(getattr(np, _name))


@routine(sliding_window_view, computes=False)
def _windows(x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False) -> Any:
    if type(x) is not ndarray or not is_lazy(x):
        return EAGER
    shape = sliding_window_view(phantom(x.shape), window_shape, axis).shape
    strides, offset = x._layout.strides, x._layout.offset
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    layout = Layout(shape, (*strides, *(strides[k] for k in axes)), offset)
    return view_of(x, layout, writeable) if layout.size else EAGER


@routine(np.broadcast_arrays, computes=False)
def broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, args))
    if not all(type(x) is ndarray and is_lazy(x) for x in args) or 0 in shape:
        return EAGER
    return tuple(x if x.shape == shape else view_of(x, layout_of(x).broadcast_to(shape)) for x in args)


@routine(np.broadcast_to, computes=False)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    if not isinstance(array, Array) or not is_lazy(array):
        return EAGER
    shape = np.broadcast_to(phantom(array.shape), shape).shape
    base = array.reshape(()) if isinstance(array, Scalar) else array
    return view_of(base, layout_of(base).broadcast_to(shape), False) if 0 not in shape else EAGER


@routine(np.reshape, computes=False, shortcut=Outline(reshapes=True), unwraps=0)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    if not isinstance(a, Array) or not is_lazy(a) or order not in ("C", "F", "A"):
        return EAGER
    shape = phantom(a.shape).reshape(shape).shape
    axes = order_like(a, order)
    fortran = order == "F" or axes != sorted(axes)

    def in_place(array: Array) -> Layout | None:
        layout = reshaped(layout_of(array).transposed(axes), shape[::-1] if fortran else shape)
        return layout.transposed(range(len(shape))[::-1]) if layout and fortran else layout

    if not copy and (layout := in_place(a)):
        return view_of(a, layout)
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    packed = converted(a, a.dtype, axes)
    return view_of(packed, in_place(packed))  # type: ignore[arg-type]


@routine(np.ravel, computes=False, shortcut=Outline(reshapes=True), unwraps=0)
def ravel(a: Any, order: Any = "C") -> Any:
    if not isinstance(a, Array) or not is_lazy(a):
        return EAGER
    # Unlike a copy's "K", this one lets a broadcast axis stay where it is.
    axes = common_order(a.ndim, [layout_of(a)]) if order == "K" else order_like(a, order or "C")
    walk = layout_of(a).transposed(axes)
    if walk.is_dense():
        return view_of(a, Layout((a.size,), (1,), walk.offset))
    return converted(a, a.dtype, axes).transpose(axes).reshape(-1)


def _by_metadata(original: Any) -> None:
    def function(*args: Any, **kwargs: Any) -> Any:
        return original(*(phantom(x.shape, x.dtype) if isinstance(x, Lazy) else x for x in args), **get(kwargs))

    FUNCTIONS[original] = function_like(original, function, unwraps=0)


for _name in ["shape", "size", "result_type", "can_cast", "iscomplexobj", "isrealobj", "common_type"]:
    _by_metadata(getattr(np, _name))


def _by_attribute(original: Any, general: Any) -> None:
    FUNCTIONS[original] = function_like(original, general, unwraps=0)


_by_attribute(np.ndim, lambda a: a.ndim if isinstance(a, Lazy) else np.ndim(a))
FUNCTIONS[np.isscalar] = named_after(np.isscalar, lambda element: np.isscalar(element) or isinstance(element, Scalar))
_by_attribute(np.real, lambda val: val.real if isinstance(val, Lazy) else through_numpy(np.real, (val,), {}))
_by_attribute(np.imag, lambda val: val.imag if isinstance(val, Lazy) else through_numpy(np.imag, (val,), {}))
