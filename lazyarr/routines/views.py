"""Functions that return views, or look at nothing but shape and dtype. None of them computes anything."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from lazyarr.frontend.array import Array, Scalar, direct, layout_of, ndarray, view_of
from lazyarr.frontend.cells import ReadOnly
from lazyarr.frontend.dispatch import EAGER, FUNCTIONS, named_after, routine
from lazyarr.frontend.fallback import through_numpy
from lazyarr.frontend.order import common_order
from lazyarr.frontend.recording import converted
from lazyarr.frontend.results import get
from lazyarr.frontend.writing import phantom
from lazyarr.graph.layout import Layout
from lazyarr.routines.conventions import order_like
from lazyarr.runtime.memory import address_of

_ORIGIN = 1 << 12  # any address but 0


class _Outline:
    """To NumPy, an array with a given layout whose elements have no bytes. It can be viewed, and needs no memory."""

    def __init__(self, layout: Layout) -> None:
        data = (_ORIGIN + layout.offset, False)
        self.__array_interface__ = {
            "shape": layout.shape,
            "strides": layout.strides,
            "data": data,
            "typestr": "|V0",
            "descr": [("nothing", "u1", (0,))],  # NumPy 2.1 takes a plain V0 to be of unknown size, and copies.
            "version": 3,
        }


def _by_outline(original: Any) -> None:
    """Let NumPy's own function work out the layouts of its views, and raise its own errors."""

    @routine(original, computes=False)
    def function(*args: Any, **kwargs: Any) -> Any:
        array = args[0] if args else None
        several = len(args) > 1 and original.__name__.startswith("atleast")
        if not isinstance(array, Array) or array._host is not None or isinstance(array, Scalar) or several:
            return EAGER
        if not array.size or (original, array.ndim) in ((np.flip, 0), (np.unstack, 1)):  # Those give scalars.
            return EAGER
        whole = np.asarray(_Outline(layout_of(array)))

        def real(outline: Any) -> Any:
            if outline is whole:
                return array
            if not isinstance(outline, np.ndarray):
                return type(outline)(map(real, outline))
            if not outline.size:
                nothing = np.empty(outline.shape, array.dtype)
                nothing.flags.writeable = outline.flags.writeable and array.flags.writeable
                return direct(nothing, array)
            layout = Layout(outline.shape, outline.strides, address_of(outline) - _ORIGIN)
            return view_of(array, layout, None if outline.flags.writeable else ReadOnly(array._cell))

        return real(original(whole, *get(args[1:]), **get(kwargs)))


for _name in (
    "array_split atleast_1d atleast_2d atleast_3d diagonal dsplit expand_dims flip fliplr flipud hsplit "
    "matrix_transpose moveaxis rollaxis rot90 split squeeze swapaxes transpose unstack vsplit"
).split():
    _by_outline(getattr(np, _name))


@routine(sliding_window_view, computes=False)
def _windows(x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False) -> Any:
    if type(x) is not ndarray or x._host is not None:
        return EAGER
    shape = sliding_window_view(phantom(x.shape), window_shape, axis).shape
    _, strides, offset = layout_of(x)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    layout = Layout(shape, (*strides, *(strides[k] for k in axes)), offset)
    return view_of(x, layout, None if writeable else ReadOnly(x._cell)) if layout.size else EAGER


@routine(np.broadcast_arrays, computes=False)
def broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, args))
    if not all(type(x) is ndarray and x._host is None for x in args) or 0 in shape:
        return EAGER
    return tuple(x if x.shape == shape else view_of(x, layout_of(x).broadcast_to(shape)) for x in args)


@routine(np.broadcast_to, computes=False)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    if not isinstance(array, Array) or array._host is not None:
        return EAGER
    shape = np.broadcast_to(phantom(array.shape), shape).shape
    base = array.reshape(()) if isinstance(array, Scalar) else array
    return view_of(base, layout_of(base).broadcast_to(shape), ReadOnly(base._cell)) if 0 not in shape else EAGER


@routine(np.reshape, computes=False)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    if not isinstance(a, Array) or a._host is not None or order not in ("C", "F", "A"):
        return EAGER
    shape = phantom(a.shape).reshape(shape).shape
    axes = order_like(a, order)
    fortran = order == "F" or axes != sorted(axes)

    def reshaped(array: Array) -> Layout | None:
        layout = layout_of(array).transposed(axes).reshaped(shape[::-1] if fortran else shape)
        return layout.transposed(range(len(shape))[::-1]) if layout and fortran else layout

    if not copy and (layout := reshaped(a)):
        return view_of(a, layout)
    if copy is False:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    packed = converted(a, a.dtype, axes)
    return view_of(packed, reshaped(packed))  # type: ignore[arg-type]


@routine(np.ravel, computes=False)
def ravel(a: Any, order: Any = "C") -> Any:
    if not isinstance(a, Array) or a._host is not None:
        return EAGER
    # Unlike a copy's "K", this one lets a broadcast axis stay where it is.
    axes = common_order(a.ndim, [layout_of(a)]) if order == "K" else order_like(a, order or "C")
    walk = layout_of(a).transposed(axes)
    if walk.is_dense():
        return view_of(a, Layout((a.size,), (1,), walk.offset))
    return converted(a, a.dtype, axes).transpose(axes).reshape(-1)


def _by_metadata(original: Any) -> None:
    def function(*args: Any, **kwargs: Any) -> Any:
        return original(
            *(
                phantom(x.shape, x.dtype) if isinstance(x, Array) and x._host is None else getattr(x, "_host", x)
                for x in args
            ),
            **(kwargs and get(kwargs)),
        )

    FUNCTIONS[original] = named_after(original, function)


for _name in ["shape", "size", "result_type", "can_cast", "iscomplexobj", "isrealobj", "common_type"]:
    _by_metadata(getattr(np, _name))


def ndim(a: Any) -> int:
    """The number of axes."""
    return a.ndim if isinstance(a, Array) else np.ndim(a)


def isscalar(element: Any) -> bool:
    """As `numpy.isscalar`, and true of lazy scalars."""
    return isinstance(element, Scalar) or np.isscalar(element)


def real(val: Any) -> Any:
    """The real part, as a view."""
    return val.real if isinstance(val, Array) else through_numpy(np.real, (val,), {})


def imag(val: Any) -> Any:
    """The imaginary part, as a view."""
    return val.imag if isinstance(val, Array) else through_numpy(np.imag, (val,), {})


FUNCTIONS.update({getattr(np, f.__name__): f for f in (ndim, isscalar, real, imag)})
