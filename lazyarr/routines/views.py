"""Functions that return views, or look at nothing but shape and dtype. None of them computes anything."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyarr.frontend.array import Array, Scalar, direct, layout_of, view_of
from lazyarr.frontend.cells import ReadOnly
from lazyarr.frontend.dispatch import EAGER, FUNCTIONS, routine
from lazyarr.frontend.fallback import through_numpy
from lazyarr.frontend.order import named_order
from lazyarr.frontend.recording import converted
from lazyarr.frontend.writing import phantom
from lazyarr.graph.layout import Layout
from lazyarr.runtime.memory import address_of

_ORIGIN = 1 << 12  # any address but 0


class _Outline:
    """To NumPy, an array with a given layout whose elements have no bytes. It can be viewed, and reading it reads nothing."""

    def __init__(self, layout: Layout) -> None:
        data = (_ORIGIN + layout.offset, False)
        self.__array_interface__ = {
            "shape": layout.shape,
            "strides": layout.strides,
            "data": data,
            "typestr": "|V0",
            "version": 3,
        }


def _by_outline(original: Any) -> None:
    """Let NumPy's own function work out the layouts of its views, and raise its own errors."""

    @routine(original, computes=False)
    def function(*args: Any, **kwargs: Any) -> Any:
        array = args[0] if args else None
        if not isinstance(array, Array) or array._host is not None or isinstance(array, Scalar) or not array.size:
            return EAGER

        def real(outline: Any) -> Any:
            if not isinstance(outline, np.ndarray):
                return type(outline)(map(real, outline))
            if not outline.size:
                return direct(np.empty(outline.shape, array.dtype), array)
            layout = Layout(outline.shape, outline.strides, address_of(outline) - _ORIGIN)
            return view_of(array, layout, None if outline.flags.writeable else ReadOnly(array._cell))

        return real(original(np.asarray(_Outline(layout_of(array))), *args[1:], **kwargs))


for _name in [
    "transpose",
    "matrix_transpose",
    "swapaxes",
    "moveaxis",
    "rollaxis",
    "expand_dims",
    "squeeze",
    "flip",
    "flipud",
    "fliplr",
    "rot90",
    "diagonal",
    "split",
    "array_split",
    "hsplit",
    "vsplit",
    "dsplit",
    "unstack",
]:
    _by_outline(getattr(np, _name))


@routine(np.broadcast_to, computes=False)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    if not isinstance(array, Array) or array._host is not None:
        return EAGER
    shape = np.broadcast_to(phantom(array.shape), shape).shape
    base = array.reshape(()) if isinstance(array, Scalar) else array
    return view_of(base, layout_of(base).broadcast_to(shape), ReadOnly(base._cell)) if 0 not in shape else EAGER


@routine(np.reshape, computes=False)
def reshape(a: Any, /, shape: Any = None, order: Any = "C", *, copy: bool | None = None, **older: Any) -> Any:
    if not isinstance(a, Array) or a._host is not None or order not in ("C", "F", "A") or older:
        return EAGER
    shape = phantom(a.shape).reshape(shape).shape
    axes = named_order(order, layout_of(a)) or []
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
    if not isinstance(a, Array) or a._host is not None or (axes := named_order(order or "C", layout_of(a))) is None:
        return EAGER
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
            **kwargs,
        )

    function.__name__, function.__doc__ = original.__name__, original.__doc__
    FUNCTIONS[original] = function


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
