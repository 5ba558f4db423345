"""The packed array that users hold, and the functions that make one."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

import lazyarr
from lazyarr.compact.array import CompactArray
from lazyarr.compact.functions import Cast
from lazyarr.compact.gathering import in_c_order
from lazyarr.compact.windows import Indices, is_mask, slice_of
from lazyarr.engine.settings import working_on
from lazyarr.frontend.array import Array, Compact
from lazyarr.frontend.exchange.memory import evaluate_all
from lazyarr.frontend.exchange.pickling import opened
from lazyarr.graph.layout import Shape
from lazyarr.ops.elements import DType
from lazyarr.packed import circuits
from lazyarr.packed.circuits import CIRCUITS, Number, range_of, width_of
from lazyarr.packed.formats import MAX_BITS, Format, format_for
from lazyarr.packed.planes import BITS, SHIFT, WORD, Packing

la: Any = lazyarr

VERSION = 1  # of pickles
# To find one element by its index takes as long as to go through so many in order.
POINT_COST = 64


class Content(NamedTuple):
    packing: Packing
    number: Number

    @property
    def shape(self) -> Shape:
        return self.packing.shape


class PackedArray(CompactArray):
    """An array whose elements take only a few bits each. `asarray` and `zeros` make one."""

    __module__ = "lazyarr.packed"

    def __init__(self, content: Content, form: Format) -> None:
        super().__init__(content, form.dtype)
        self._format = form

    @property
    def bits(self) -> int:
        """How many bits each element takes."""
        return max(len(self._content.number.planes), 1)

    @property
    def scale(self) -> float | None:
        """The step between the floats that it can hold, or None if it holds booleans or integers."""
        return self._format.scale

    @property
    def nbytes(self) -> int:
        """The memory of the bits. One axis is padded to a multiple of 32 elements."""
        return self.bits * math.prod(self._seen.packing.words) * WORD.itemsize

    def copy(self, order: Any = "K") -> Self:
        return type(self)(self._seen, self._format)

    def __repr__(self) -> str:
        scale = f", scale={self.scale}" if self.scale else ""
        return f"packed({np.array2string(self.todense(), separator=', ', prefix='packed(')}, bits={self.bits}{scale})"

    def __getstate__(self) -> dict[str, Any]:
        (packing, number), (dtype, limits, scale) = self._seen, self._format
        with working_on(self.device):
            planes = np.array(la.get([packing.cleaned(x) for x in number.planes]), WORD)
        layout = {"shape": packing.shape, "axis": packing.axis, "planes": planes, "range": (number.low, number.high)}
        return {"version": VERSION, "dtype": dtype.name, "limits": limits, "scale": scale, **layout}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, VERSION, "packed array")
        packing = Packing(tuple(state["shape"]), state["axis"])
        planes = np.asarray(state["planes"], WORD).reshape(width_of(*state["range"]), *packing.words)
        content = Content(packing, Number(tuple(map(la.array, planes)), *state["range"]))
        PackedArray.__init__(self, content, Format(np.dtype(state["dtype"]), state["limits"], state["scale"]))

    # The operations of the storage

    def _sliced(self) -> tuple[Packing, Number, range]:
        """The words of this view on all axes but the packed one, and its range on that."""
        (packing, number), window = self._content, self._window
        key = tuple(slice(None) if axis == packing.axis else slice_of(x) for axis, x in enumerate(window.ranges))
        shape = Packing(window.box, packing.axis).with_extent(packing.extent)
        if not self._is_whole:
            number = number.each(lambda plane: plane[key].copy())
        return Packing(shape, packing.axis), number, window.ranges[packing.axis]

    @property
    def _seen(self) -> Content:
        """The content of this view."""
        if self._is_whole:
            return self._content  # type: ignore[no-any-return]
        with working_on(self.device):
            (packing, number, part), window = self._sliced(), self._window
            if part.step != 1 or packing.axis not in window.axes:
                new = (
                    Packing(self.shape, window.axes.index(packing.axis))
                    if len(part) > 1
                    else Packing.choose(self.shape)
                )
                values = window.arrange(packing.unpack(number, part, np.dtype(np.int64)))
                return Content(new, new.pack(values, number.low, number.high))
            number = number.each(lambda plane: window.arrange(packing.moved(plane, part.start, len(part))))
            return Content(Packing(self.shape, window.axes.index(packing.axis)), number)

    def _parts(self) -> list[Array]:
        return [x for x in self._content.number.planes if not isinstance(x, bool)]

    def _values(self) -> Any:
        packing, number, part = self._sliced()
        return self._window.arrange(self._format.decoded(packing.unpack(number, part, self._format.integers)))

    def _at(self, points: Sequence[Indices]) -> Any:
        packing, number = self._content
        return self._format.decoded(packing.elements(number, points, self._format.integers))

    def _picks_dense(self, items: Sequence[Any]) -> bool:
        sizes = [x.size for x in items if hasattr(x, "dtype") and not is_mask(x)]
        sizes += [int(np.count_nonzero(x)) for x in items if is_mask(x)]
        return super()._picks_dense(items) or POINT_COST * max(sizes) > self.size

    def _writes_points(self) -> bool:
        return abs(self._window.ranges[self._content.packing.axis].step) >= POINT_COST or self.size == 1

    def _own_planes(self, low: int, high: int) -> list[Any]:
        """Replace the content by a copy that has room for this range, and may be written in place."""
        packing, old = self._content
        wider = old.within(min(low, old.low), max(high, old.high))
        planes = [in_c_order(packing.spelled(x)) for x in wider.planes]
        self._holder.content = Content(packing, wider._replace(planes=tuple(planes)))
        return planes

    def _lend(self, indices: Any) -> tuple[Content, Any]:
        from lazyarr.packed.elements import Elements, Scaled  # They bring the compiler of kernels.

        packing, old = self._content
        planes, low, high = old.within(*self._format.limits or range_of(self.bits, old.low < 0))
        stack = in_c_order(la.stack([packing.spelled(x) for x in planes]))
        kinds, limits = (self.dtype, bool if self.dtype == bool else int), (low, min(high, (1 << 63) - 1))
        is_packed = tuple(axis == packing.axis for axis in range(self.ndim))
        codes = Elements(indices, self.shape, *kinds, packing.words, is_packed, stack.reshape(len(stack), -1), *limits)
        content = Content(packing, Number(tuple(stack), low, high))
        return content, Scaled(self.shape, codes, self.scale) if self.scale else codes

    def _put(self, points: Sequence[Indices], values: Any) -> None:
        codes, low, high = self._format.encoded(values)
        words, bits = self._content.packing.locate(points)
        # Elements of one word are merged first, and the last write to each element is the one that stays.
        _, last = np.unique((words << SHIFT | bits)[::-1], return_index=True)
        words, bits, codes = (x[::-1][last] for x in (words, bits, np.asarray(codes).astype(np.int64)))
        starts = np.flatnonzero(np.diff(words, prepend=-1))
        words, kept = words[starts], ~np.bitwise_or.reduceat(WORD.type(1) << bits, starts)
        for place, plane in enumerate(self._own_planes(low, high)):
            flat = plane.reshape(-1)
            flat[words] = flat[words] & kept | np.bitwise_or.reduceat(
                (codes >> min(place, 63) & 1).astype(WORD) << bits, starts
            )

    def _write(self, value: Any) -> None:
        """Into the words that cover this view, each of which keeps its other bits."""
        window, (shape, axis) = self._window, self._content.packing
        part = window.ranges[axis]
        first, last = (end >> SHIFT for end in sorted((part[0], part[-1])))
        part = range(part.start - first * BITS, part.stop - first * BITS, part.step)
        cover = Packing(Packing(window.box, axis).with_extent(max(part[0], part[-1]) + 1), axis)
        new = self._covering(value, cover, part)
        if window.ranges == tuple(map(range, shape)):
            self._holder.content = Content(cover, new.within(*self._format.limits or (new.low, new.high)))
            return
        key = tuple(slice(first, last + 1) if k == axis else slice_of(x) for k, x in enumerate(window.ranges))
        mask = cover.mask(part)
        for place, plane in enumerate(self._own_planes(new.low, new.high)):
            plane[key] = circuits.choose(mask, new.bit(place), plane[key])

    def _covering(self, value: Any, cover: Packing, part: range) -> Number:
        """The value, checked, in words that have it at `part` of their packed axis."""
        form, box = self._format, Packing(self._window.box, cover.axis)
        if isinstance(value, PackedArray) and value.scale == self.scale and self._window.is_upright and part.step == 1:
            packing, number = value._seen
            if packing == box:
                if (
                    form.limits
                    and (bad := circuits.outside(number, *form.limits)) is not False
                    and box.cleaned(bad).any()
                ):
                    form.encoded(value.todense())  # for the error
                number = number.within(*form.limits) if form.limits else number
                return number.each(lambda plane: box.moved(plane, -part.start, cover.extent))
        codes, low, high = form.encoded(value.todense() if isinstance(value, CompactArray) else value)
        if low == high:
            return circuits.constant(low)
        codes = self._window.upright(la.broadcast_to(codes, self.shape))
        if part != range(cover.extent):
            spread = la.zeros(cover.shape, codes.dtype)
            spread[(*[slice(None)] * cover.axis, slice_of(part))] = codes
            codes = spread
        return cover.pack(codes, low, high)

    def _map(self, function: Callable[..., Any], operands: Sequence[Any], dtype: DType) -> Any:
        """Other work is done on the unpacked values, in the kernel that loads them."""
        circuit = (lambda a: a) if isinstance(function, Cast) else CIRCUITS.get(function)
        if circuit is None or dtype.kind not in "biu" or not all(map(_is_for_circuits, operands)):
            return NotImplemented
        own, numbers = self._seen, []
        for operand in operands:
            if isinstance(operand, PackedArray):
                packing, number = own if operand is self else operand._seen
                if packing != own.packing:
                    return NotImplemented
            else:
                number = circuits.constant(int(operand))
            numbers.append(number)
        circuit = CIRCUITS[np.logical_not] if function is np.invert and dtype.kind == "b" else circuit
        number = circuit(*numbers)
        if number is NotImplemented or len((number := circuits.cast(number, dtype)).planes) > MAX_BITS:
            return NotImplemented
        return PackedArray(Content(own.packing, number), Format(dtype))

    def _reduce(self, ufunc: np.ufunc, axes: tuple[int, ...], dtype: DType) -> Any:
        packing, number = self._seen
        if packing.axis not in axes or (self.scale and dtype.kind != "f"):
            return NotImplemented
        if dtype.kind == "b" and ufunc in (np.logical_or, np.maximum, np.add):
            return packing.cleaned(circuits.truth(number)).any(axes)
        if dtype.kind == "b" and ufunc in (np.logical_and, np.minimum, np.multiply):
            return ~packing.cleaned(circuits.flip(circuits.truth(number))).any(axes)
        if ufunc is not np.add or (dtype.kind not in "iu" and len(number.planes) > MAX_BITS):
            return NotImplemented
        total = packing.total(number, axes)
        return (total * self.scale if self.scale else total).astype(dtype)

    def _rolled(self, shift: int, axis: int) -> Self:
        packing, number = self._seen
        return type(self)(Content(packing, number.each(lambda x: packing.rolled(x, shift, axis))), self._format)

    def _nonzero(self) -> Any:
        return NotImplemented

    def _filled(self, value: Any, dtype: DType) -> Any:
        if dtype.kind not in "biu" and dtype != self.dtype:
            return NotImplemented
        form = self._format if dtype == self.dtype else Format(dtype)
        _, code, _ = form.encoded(np.asarray(value))
        number = circuits.constant(code).within(*form.limits or (code, code))
        return PackedArray(Content(self._seen.packing, number), form)


def _is_for_circuits(operand: Any) -> bool:
    if isinstance(operand, Compact):
        return isinstance(operand, PackedArray) and not operand.scale
    return isinstance(operand, int | np.integer | np.bool_)


def _checked(shape: Shape) -> Packing:
    if not shape or min(shape) < 1:
        raise ValueError(f"a packed array needs at least one axis and one element, and the shape {shape} has not")
    return Packing.choose(shape)


def asarray(x: Any, bits: int | None = None, scale: float | None = None, *, signed: bool | None = None) -> PackedArray:
    """The values of `x` in `bits` bits each, which is by default as few as they need. It reads as `x`'s dtype.

    Floats are rounded to multiples of `scale`. The bits hold negative numbers too if `signed` says so. By default they
    do if the dtype does, unless the values only fit without. A value that does not fit raises `OverflowError`.
    """
    if isinstance(x, PackedArray) and bits is scale is signed is None:
        return x
    scale = x.scale if scale is None and isinstance(x, PackedArray) else scale
    with working_on(x.device) if isinstance(x, Array | CompactArray) else contextlib.nullcontext():
        values = la.asarray(x)
        packing = _checked(values.shape)
        form, codes = format_for(values, bits, scale, signed)
        assert form.limits
        # The planes are computed now, as they would keep the dense array alive.
        number = packing.pack(codes, *form.limits)
        evaluate_all(number.planes)
        return PackedArray(Content(packing, number), form)


def zeros(
    shape: Any, dtype: Any = bool, bits: int | None = None, scale: float | None = None, *, signed: bool | None = None
) -> PackedArray:
    """An array of zeros. The other arguments are those of `asarray`."""
    packing = _checked(tuple(map(operator.index, shape if np.iterable(shape) else [shape])))
    form, _ = format_for(np.zeros(1, dtype), bits, scale, signed)
    assert form.limits
    return PackedArray(Content(packing, circuits.constant(0).within(*form.limits)), form)
