"""Arrays in memory, as a program sees them: views, and columns, whose elements are records."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.scalar import copying, vectors
from lazyarr.scalar.iteration import listed
from lazyarr.scalar.library import Slice, as_index, means, numbers, operate
from lazyarr.scalar.program import (
    SPACES,
    Atomic,
    Axis,
    Fail,
    Field,
    Known,
    Load,
    Memory,
    Number,
    Place,
    Store,
    Unsupported,
    dtype_of,
)
from lazyarr.scalar.records import Record
from lazyarr.scalar.writing import MAX_ITEMS, TRUE, Compound, Method, Writer, is_number, is_sequence

ZERO, ONE, _NONE = Known(0), Known(1), Known(None)
_WHOLE = Slice(_NONE, _NONE)


def _site(writer: Writer, axis: int, index: Number, extent: Number) -> int | None:
    """None for an index that needs no check."""
    limit = Known(index.value + 1) if isinstance(index, Known) and index.value >= 0 else writer.limits.get(index)
    if limit == extent or (isinstance(limit, Known) and writer.reaches(extent, limit.value)):
        return None
    if not writer.checks_indices and not (isinstance(index, Known) and index.value < 0):
        return None
    parts = ("index ", Field(int, ""), f" is out of bounds for axis {axis} with size ", Field(int, ""))
    return writer.site(parts, IndexError)


def _wrapped(index: int, extent: int) -> tuple[int, bool]:
    index += extent * (index < 0)
    return index, (index < 0) | (index >= extent)


def _natural(writer: Writer, axis: int, index: Any, extent: Number) -> Number:
    """The index from the start, after its check."""
    if (site := _site(writer, axis, index := as_index(writer, index), extent)) is None:
        return index  # type: ignore[no-any-return]
    natural, is_outside = writer.inline(_wrapped, index, extent)
    writer.body.append(Fail(is_outside, site, (index, extent)))
    writer.limits[natural] = extent
    return natural  # type: ignore[no-any-return]


def _clamped(bound: int, extent: int) -> int:
    return min(max(bound + extent * (bound < 0), 0), extent)


def _stepped(start: Any, stop: Any, step: int, extent: int) -> tuple[int, int]:
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    first = (low if step > 0 else high) if start is None else min(max(start + extent * (start < 0), low), high)
    last = (high if step > 0 else low) if stop is None else min(max(stop + extent * (stop < 0), low), high)
    return first, max(-((first - last) // step), 0)


def _sliced(writer: Writer, index: Slice, extent: Number) -> tuple[Number, Number, Number]:
    """The first position, the count and the step."""
    start, stop, step = (x if x == _NONE else as_index(writer, x) for x in index)
    if step not in (_NONE, ONE):
        writer.fail(operate(writer, "==", step, ZERO), "a slice has a step of zero")
        return *writer.inline(_stepped, start, stop, step, extent), step  # type: ignore[return-value]

    def bound(given: Any, whole: Number) -> Any:
        is_inside = isinstance(given, Known) and given != _NONE and given.value >= 0
        if given == _NONE or (is_inside and writer.reaches(extent, given.value)):
            return whole if given == _NONE else given
        return writer.inline(_clamped, given, extent)

    start, stop = bound(start, ZERO), bound(stop, extent)
    return start, stop if start == ZERO else writer.call(Known(max), [operate(writer, "-", stop, start), ZERO], {}), ONE


def _moved(writer: Writer, offset: Number, index: Number, stride: Number) -> Any:
    if isinstance(offset, Known) and isinstance(index, Known) and isinstance(stride, Known):
        return Known(offset.value + index.value * stride.value)
    return operate(writer, "+", offset, operate(writer, "*", index, stride))


def _dtype_of_result(writer: Writer, symbol: str, *operands: Any) -> Any:
    def sample(x: Any) -> Any:
        return (
            sample(x.rows[0]) if isinstance(x, vectors.Small) else Known(x.kind.value(1)) if hasattr(x, "kind") else x
        )

    return dtype_of(operate(writer, symbol, *(sample(x[0] if is_sequence(x) else x) for x in operands)))


class _Strided(NamedTuple):
    memory: Known
    kind: Known  # the type of an element
    offset: Number
    shape: tuple[Number, ...]
    strides: tuple[Number, ...]  # in elements


class View(Compound, _Strided):
    what = "an array"

    def storage(self) -> Memory:
        if not isinstance(self.memory.value, Memory):
            raise Unsupported("a variable is an array whose number of axes depends on the path taken: use two")
        return self.memory.value

    def widened(self, other: Any) -> Any:
        is_alike = isinstance(other, View | Either) and len(self.shape) == len(other.shape)
        return Either.of(self).widened(other) if is_alike and getattr(other, "memory", None) != self.memory else self

    def _indices(self, index: Any) -> tuple[Any, ...]:
        if Known(...) in (indices := listed(index)):
            at = indices.index(Known(...))
            indices = (*indices[:at], *[_WHOLE] * (len(self.shape) - len(indices) + 1), *indices[at + 1 :])
        if any(is_number(x) and x.kinds == (bool,) for x in indices):
            raise Unsupported("an index is a truth value, which NumPy takes for a mask: convert it with int")
        if len(indices) > len(self.shape):
            raise Unsupported(f"an array of {len(self.shape)} axes has {len(indices)} indices: give it one for each")
        return indices

    def _is_element(self, index: Any) -> bool:
        indices = self._indices(index)
        return len(indices) == len(self.shape) and not any(isinstance(x, Slice) for x in indices)

    def place(self, writer: Writer, index: Any) -> Place:
        if not self._is_element(index):
            raise Unsupported(f"an element of an array of {len(self.shape)} axes needs as many indices")
        indices = [as_index(writer, x) for x in self._indices(index)]
        rows = enumerate(zip(indices, self.shape, self.strides))
        return Place(self.storage(), self.offset, tuple(Axis(*x, _site(writer, k, *x[:2])) for k, x in rows))

    def _part(self, writer: Writer, indices: Any) -> View:
        indices, offset, shape, strides = self._indices(indices), self.offset, [], []
        for axis, (extent, stride) in enumerate(zip(self.shape, self.strides)):
            index = indices[axis] if axis < len(indices) else _WHOLE
            if not isinstance(index, Slice):
                offset = _moved(writer, offset, _natural(writer, axis, index, extent), stride)
                continue
            start, count, step = _sliced(writer, index, extent)
            offset = offset if start == ZERO else _moved(writer, offset, start, stride)
            shape.append(count)
            strides.append(stride if step == ONE else operate(writer, "*", stride, step))
        return View(self.memory, self.kind, offset, tuple(shape), tuple(strides))

    def item(self, writer: Writer, index: Any) -> Any:
        if not self._is_element(index):
            return self._part(writer, index)
        place = self.place(writer, index)
        load = Load(writer.variable((self.kind.value,)), place)
        writer.body.append(load)
        return load.target

    def _converted(self, writer: Writer, value: Any) -> Number:
        return writer.convert(numbers("a store to an element", value)[0], (self.storage().dtype.type,))

    def set_item(self, writer: Writer, index: Any, value: Any) -> None:
        if writer.exact:
            raise Unsupported("it uses an assignment to an outside thing")
        if self._is_element(index):
            store = Store(self.place(writer, index), self._converted(writer, value))
            writer.body.append(store)
        else:
            self._part(writer, index).fill(writer, value)

    def fill(self, writer: Writer, value: Any) -> None:
        if isinstance(value, View | Either) and not value.is_short(writer):
            each(writer, value, lambda x: copying.update(writer, self, x, "="))
            return
        value = vectors.loaded(writer, value)
        if is_number(value) or len(value.shape) < len(self.shape) or len(value.rows) == 1:
            copying.update(writer, self, value, "=")
            return
        if writer.constant(self.shape[0], "the length of a vector") != len(value.rows):
            raise Unsupported(f"a vector of {len(value.rows)} elements is stored into a row of another length")
        exact = self._replace(shape=(Known(len(value.rows)), *self.shape[1:]))
        for k, row in enumerate(value.rows):
            exact.set_item(writer, Known(k), row)

    def atomic(self, writer: Writer, op: str, index: Any, *operands: Any) -> Any:
        dtype = self.storage().dtype
        if writer.exact:
            raise Unsupported("it uses an assignment to an outside thing")
        if dtype.kind not in "iuf" or dtype.itemsize < 4:
            raise Unsupported(f"an atomic operation is on {dtype}: use integers or floats of 32 or 64 bits")
        if not self._is_element(index) and isinstance(operands[0], vectors.Small):
            row = self._part(writer, index)
            return vectors.Small(tuple(row.atomic(writer, op, Known(k), x) for k, x in enumerate(operands[0].rows)))
        args = tuple(self._converted(writer, x) for x in operands)
        atomic = Atomic(writer.variable((dtype.type,)), op, self.place(writer, index), args)
        writer.body.append(atomic)
        return atomic.target

    def length(self, writer: Writer) -> Number:
        if not self.shape:
            raise Unsupported("it takes the length of an array without axes")
        return self.shape[0]

    def is_short(self, writer: Writer) -> bool:
        return 0 < math.prod(writer.peek(x) or 0 for x in self.shape) <= MAX_ITEMS

    def attribute(self, writer: Writer, name: str) -> Any:
        match name:
            case "shape":
                return self.shape
            case "ndim":
                return Known(len(self.shape))
            case "size":
                return functools.reduce(functools.partial(operate, writer, "*"), self.shape or (ONE,))
            case "dtype":
                return Known(self.storage().dtype.type)
            case "T":
                return self._replace(shape=self.shape[::-1], strides=self.strides[::-1])
        return Method(self, Known(name)) if name in ("fill", *vectors.METHODS) else super().attribute(writer, name)

    def method(self, writer: Writer, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if name != "fill":
            return writer.call(Known(vectors.METHODS[name]), [self, *args], keywords)
        if len(args) != 1 or keywords:
            raise Unsupported("fill is called with the wrong arguments")
        self.set_item(writer, Known(...), *numbers("fill", *args))
        return _NONE

    def operate(self, writer: Writer, symbol: str, args: Sequence[Any]) -> Any:
        return vectors.apply(writer, symbol, args)

    def augment(self, writer: Writer, symbol: str, other: Any) -> Any:
        if symbol != "@" and not np.can_cast(
            _dtype_of_result(writer, symbol, self, other), self.kind.value, "same_kind"
        ):
            raise Unsupported(f"{symbol}= gives what an array of {self.kind.value.__name__} cannot hold: convert it")
        is_value = isinstance(other, vectors.Small) and len(other.shape) == len(self.shape)
        if self.is_short(writer) or is_value:
            self.set_item(writer, Known(...), self.operate(writer, symbol, (self, other)))
        else:
            each(writer, other, lambda x: copying.update(writer, self, x, symbol))
        return self

    def shown(self, writer: Writer) -> list[Any]:
        return [vectors.loaded(writer, self)]


class _Choice(NamedTuple):
    tag: Number  # that of the memory which it is in
    memories: Known  # those which it may be in
    view: View  # with the first of them


def _tag(memory: Memory) -> Known:
    return Known(len(SPACES) * memory.number + SPACES.index(memory.space))


class Either(Compound, _Choice):
    """An array whose memory depends on the path taken, as after `a, b = b, a`. Each access tests which it is."""

    what = "an array"

    @staticmethod
    def of(view: View) -> Either:
        return Either(_tag(view.storage()), Known((view.storage(),)), view)

    @property
    def kind(self) -> Known:
        return self.view.kind

    @property
    def shape(self) -> tuple[Number, ...]:
        return self.view.shape

    def views(self) -> list[View]:
        return [self.view._replace(memory=Known(x)) for x in self.memories.value]

    def _within(self, memories: Known) -> Either:
        return Either(self.tag, memories, self.view._replace(memory=Known(memories.value[0])))

    def widened(self, other: Any) -> Any:
        if not isinstance(other := Either.of(other) if isinstance(other, View) else other, Either):
            return self
        if self.kind != other.kind:
            raise Unsupported("a variable is an array of one dtype on one path, and of another on the next: use two")
        return self._within(Known(tuple(sorted({*self.memories.value, *other.memories.value}, key=repr))))

    def aligned(self, other: Any) -> Any:
        other = Either.of(other) if isinstance(other, View) else other
        return other._within(self.memories) if isinstance(other, Either) else other

    def item(self, writer: Writer, index: Any) -> Any:
        if self.view._is_element(index):
            return each(writer, self, lambda x: x.item(writer, index))
        return self._replace(view=self.view.item(writer, index))

    def set_item(self, writer: Writer, index: Any, value: Any) -> None:
        each(writer, self, lambda x: x.set_item(writer, index, value))

    def length(self, writer: Writer) -> Number:
        return self.view.length(writer)

    def is_short(self, writer: Writer) -> bool:
        return self.view.is_short(writer)

    def attribute(self, writer: Writer, name: str) -> Any:
        value = self.view.attribute(writer, name)
        if isinstance(value, View):
            return self._replace(view=value)
        return Method(self, value.name) if isinstance(value, Method) else value

    def method(self, writer: Writer, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return each(writer, self, lambda x: x.method(writer, name, args, keywords))

    def operate(self, writer: Writer, symbol: str, args: Sequence[Any]) -> Any:
        return vectors.apply(writer, symbol, args)

    def augment(self, writer: Writer, symbol: str, other: Any) -> Any:
        each(writer, self, lambda x: x.augment(writer, symbol, other).kind)
        return self

    def shown(self, writer: Writer) -> list[Any]:
        return [vectors.loaded(writer, self)]


def each(writer: Writer, value: Any, action: Callable[[Any], Any]) -> Any:
    """`action` for the value, or if it is one of several arrays, for the one that it is."""
    if not isinstance(value, Either):
        return action(value)
    views = value.views()
    entries = [writer.jump(operate(writer, "==", value.tag, _tag(x.storage())), _NONE) for x in views[:-1]]
    arrivals = []
    for view, entry in zip(views, [*entries, writer.jump(TRUE, _NONE)]):
        writer.land([entry])
        arrivals.append(writer.jump(TRUE, _NONE if (result := action(view)) is None else result))
    return writer.land(arrivals)


def allocated(writer: Writer, space: str, shape: Sequence[int], kind: type) -> View:
    """Arrays of one dtype lie in one memory, so that variables can swap them."""
    memory = Memory(space, np.dtype(kind).num, np.dtype(kind))
    start = writer.sizes.get(memory, 0)
    if len(shape) > 1 and shape[-1] % 16 == 0:  # Matrix units need such tiles aligned.
        start += -start % 16
    writer.sizes[memory] = start + math.prod(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return View(Known(memory), Known(kind), Known(start), tuple(map(Known, shape)), tuple(map(Known, strides)))


def is_made_since(writer: Writer, sizes: Mapping[Memory, int], older: Container[Number], tree: Any) -> bool:
    """Whether it may hold a part of an array that came after `sizes`. Those with `older` offsets did not."""
    if not isinstance(tree, View):
        parts = tree.views() if isinstance(tree, Either) else tree if isinstance(tree, tuple) else ()
        return any(is_made_since(writer, sizes, older, x) for x in parts)
    offset, before = tree.offset, sizes.get(tree.memory.value, 0)
    is_older = offset.value < before if isinstance(offset, Known) else offset in older or offset.depth <= writer.depth
    return writer.sizes.get(tree.memory.value, 0) > before and not is_older


def leafwise(tree: Any, function: Callable[[Any], Any], is_leaf: Callable[[Any], bool]) -> Any:
    if is_leaf(tree):
        return function(tree)
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [leafwise(x, function, is_leaf) for x in tree])
    return tree


@means(np.asarray)
def _as_array(writer: Writer, value: Any, dtype: Any = None) -> Any:
    """It copies only to convert."""
    is_kept = isinstance(value, View | Either) and (dtype is None or vectors.scalar_type(dtype) is value.kind.value)
    return value if is_kept else vectors.made(writer, value, dtype)


def _is_view(value: Any) -> bool:
    return isinstance(value, View)


class _Table(NamedTuple):
    element: Any  # with a view in place of each number
    shape: tuple[Number, ...]


class Columns(Compound, _Table):
    """An array of records, variants, tuples or vectors, as one array for each of their numbers."""

    what = "an array of records"

    def _narrowed(self, writer: Writer, index: Any) -> tuple[Any, tuple[Number, ...]]:
        """The indices, checked once for all columns, and the shape that is left."""
        if len(indices := listed(index)) > len(self.shape) or any(isinstance(x, Slice) for x in indices):
            raise Unsupported("an array of records is sliced, or has too many indices: index it with integers")
        return tuple(_natural(writer, k, x, self.shape[k]) for k, x in enumerate(indices)), self.shape[len(indices) :]

    def item(self, writer: Writer, index: Any) -> Any:
        if isinstance(index, Known) and isinstance(index.value, str):
            return self.attribute(writer, index.value)
        indices, shape = self._narrowed(writer, index)
        if shape:
            return Columns(leafwise(self.element, lambda x: x.item(writer, indices), _is_view), shape)
        return leafwise(self.element, lambda x: vectors.loaded(writer, x.item(writer, indices)), _is_view)

    def set_item(self, writer: Writer, index: Any, value: Any) -> None:
        indices, shape = self._narrowed(writer, index)
        if shape:
            raise Unsupported("it stores into several records at once: loop over them")
        _store(writer, self.element, indices, value)

    def length(self, writer: Writer) -> Number:
        return self.shape[0]

    def attribute(self, writer: Writer, name: str) -> Any:
        if name == "shape":
            return self.shape
        if name == "size" and all(name not in x.fields for x in getattr(self.element, "cases", Known(())).value):
            return functools.reduce(functools.partial(operate, writer, "*"), self.shape or (ONE,))
        if not (isinstance(self.element, Record) and len(self.element.values) == 1):
            return super().attribute(writer, name)
        column = self.element.attribute(writer, name)
        return column if _is_view(column) else Columns(column, self.shape)


def _store(writer: Writer, columns: Any, indices: Any, value: Any) -> None:
    """Fields go by position, as in NumPy."""
    if _is_view(columns):
        columns.set_item(writer, indices, value)
        return
    targets, fields = (x.items(writer) if isinstance(x, Compound) else x for x in (columns, value))
    if not is_sequence(fields) or len(fields) != len(targets):
        raise Unsupported(f"a record of {len(targets)} fields is given something else: store a record or a tuple")
    for target, field in zip(targets, fields):
        _store(writer, target, indices, field)
