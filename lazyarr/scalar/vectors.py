"""Small vectors and matrices, which are values: each element is a number of its own."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyarr.scalar import library
from lazyarr.scalar.library import Slice, means, operate
from lazyarr.scalar.program import NUMBER_TYPES, Known, Number, Unsupported, held_as, union
from lazyarr.scalar.writing import MAX_ITEMS, Compound, Method, Writer, is_number, is_sequence


class _Parts(NamedTuple):
    rows: tuple[Any, ...]  # of numbers, or of vectors


class Small(Compound, _Parts):
    what = "a vector or a matrix"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *_shape(self.rows[0]))

    def item(self, writer: Writer, index: Any) -> Any:
        first, *others = index if is_sequence(index) and index else (index,)

        def further(row: Any) -> Any:
            return operate(writer, "[]", row, tuple(others)) if others else row

        chosen = operate(writer, "[]", self.rows, first)
        return loaded(writer, tuple(map(further, chosen))) if isinstance(first, Slice) else further(chosen)

    def length(self, writer: Writer) -> Number:
        return Known(len(self.rows))

    def attribute(self, writer: Writer, name: str) -> Any:
        if name == "T":
            return _transposed(writer, self)
        if name == "dtype":
            return Known(held_as(union(kind for x in _elements(self) for kind in x.kinds)).type)
        if name in ("shape", "size"):
            return tuple(map(Known, self.shape)) if name == "shape" else Known(math.prod(self.shape))
        return Method(self, Known(name)) if name in METHODS else super().attribute(writer, name)

    def method(self, writer: Writer, name: str, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        return writer.call(Known(METHODS[name]), [self, *args], keywords)

    def operate(self, writer: Writer, symbol: str, args: Sequence[Any]) -> Any:
        return apply(writer, symbol, args)

    def shown(self, writer: Writer) -> list[Any]:
        return ["[", *[x for row in self.rows for x in (" ", row)][1:], "]"]


def _shape(value: Any) -> tuple[int, ...]:
    return value.shape if isinstance(value, Small) else ()


def _elements(value: Any) -> list[Any]:
    return [x for row in value.rows for x in _elements(row)] if isinstance(value, Small) else [value]


def _mapped(function: Any, *values: Any) -> Any:
    """Element by element, with NumPy's broadcasting."""
    rank = max(len(_shape(x)) for x in values)
    if not rank:
        return function(*values)
    columns = [x.rows if len(_shape(x)) == rank else (x,) for x in values]
    count = max(map(len, columns))
    if any(len(x) not in (1, count) for x in columns):
        raise Unsupported(f"the shapes {' and '.join(str(_shape(x)) for x in values)} do not broadcast")
    return Small(tuple(_mapped(function, *(x[k % len(x)] for x in columns)) for k in range(count)))


def loaded(writer: Writer, value: Any) -> Any:
    """A number as it is, and a tuple or a part of an array as a small value."""
    if is_number(value) or isinstance(value, Small):
        return value
    if not is_sequence(value) and not isinstance(value, Compound):
        raise Unsupported("a vector or a matrix is made of something that is no number")
    if isinstance(value, Compound) and getattr(value, "shape", None) == ():
        return value.item(writer, ())
    if isinstance(value, Compound) and not value.is_short(writer):
        raise Unsupported(
            f"it computes with a whole array that may be empty or have more than {MAX_ITEMS} elements: loop over them"
        )
    count = writer.constant(writer.call(Known(len), [value], {}), "the length of a vector")
    rows = tuple(loaded(writer, operate(writer, "[]", value, Known(k))) for k in range(min(count, MAX_ITEMS + 1)))
    if len(set(map(_shape, rows))) != 1:
        raise Unsupported("a vector is empty, or the rows of a matrix differ in length")
    if math.prod(Small(rows).shape) > MAX_ITEMS:
        raise Unsupported(f"it computes with more than {MAX_ITEMS} elements at once: loop over them")
    return Small(rows)


def scalar_type(dtype: Any) -> type:
    if not (isinstance(dtype, Known) and dtype.value in NUMBER_TYPES):
        raise Unsupported("a dtype is not a type of numbers: write it as `np.float32` or `a.dtype`")
    return np.dtype(dtype.value).type  # type: ignore[no-any-return]


@means(np.array, np.astype)
def made(writer: Writer, value: Any, dtype: Any = None) -> Any:
    value = loaded(writer, value)
    own = union(np.dtype(kind).type for x in _elements(value) for kind in x.kinds)
    kind = held_as(own).type if dtype is None else scalar_type(dtype)
    return _mapped(lambda x: writer.convert(x, (kind,)), value)


def apply(writer: Writer, symbol: str, args: Sequence[Any]) -> Any:
    if symbol in ("@", "numpy.matmul"):
        return _product(writer, *args)
    values = [made(writer, x) if is_sequence(x) else loaded(writer, x) for x in args]
    if symbol.startswith("numpy."):
        ufunc = Known(getattr(np, symbol.removeprefix("numpy.")))
        return _mapped(lambda *x: writer.call(ufunc, x, {}), *values)
    return _mapped(functools.partial(operate, writer, symbol), *values)


def _fold_rows(array: Any, fold: Any, ufunc: Any, total: Any) -> Any:
    for row in array:
        total = ufunc(total, fold(row))
    return total


def _folded(function: Any, ufunc: np.ufunc, writer: Writer, value: Any) -> Any:
    """In order. An array in memory gets loops, so that one program serves all its sizes."""
    if not (shape := () if isinstance(value, Small) else getattr(value, "shape", ())):
        items = _elements(made(writer, value))
        kind = type(ufunc.reduce(np.ones(1, held_as(items[0].kinds))))
        items = [writer.convert(x, (kind,)) for x in items]
        return functools.reduce(lambda *x: writer.call(Known(ufunc), x, {}), items)
    if ufunc.identity is None:
        for extent in shape:
            writer.fail(operate(writer, "==", extent, Known(0)), f"{function.__name__} is given no elements")
        first = _folded(function, ufunc, writer, value.item(writer, (Known(0),) * len(shape)))
    else:
        first = Known(ufunc.reduce(np.ones(0, value.attribute(writer, "dtype").value)))
    return writer.inline(_fold_rows, value, Known(function), Known(ufunc), first)


@means(np.transpose)
def _transposed(writer: Writer, value: Any) -> Any:
    value = loaded(writer, value)
    if len(_shape(value)) > 2:
        raise Unsupported("it transposes more than two axes")
    return Small(tuple(map(Small, zip(*(x.rows for x in value.rows))))) if len(_shape(value)) == 2 else value


def _dot(x: Any, y: Any) -> Any:
    total = x.dtype.type(0) * y.dtype.type(0)
    for k in range(len(x)):
        total += x[k] * y[k]
    return total


@means(np.dot)
def _product(writer: Writer, x: Any, y: Any) -> Any:
    if all(len(getattr(side, "shape", ())) == 1 and not side.is_short(writer) for side in (x, y)):
        writer.fail(operate(writer, "!=", x.shape, y.shape), "two vectors of different lengths are multiplied")
        return writer.inline(_dot, x, y)
    x, y = made(writer, x), made(writer, y)
    if not {len(_shape(x)), len(_shape(y))} <= {1, 2} or x.shape[-1] != y.shape[0]:
        raise Unsupported(f"the shapes {_shape(x)} and {_shape(y)} cannot be multiplied")
    if len(x.shape) == 2:
        return Small(tuple(_product(writer, row, y) for row in x.rows))
    terms = [operate(writer, "*", a, b) for a, b in zip(x.rows, y.rows)]
    return functools.reduce(functools.partial(operate, writer, "+"), terms)


@means(np.outer)
def _outer(writer: Writer, x: Any, y: Any) -> Small:
    row = Small(tuple(_elements(made(writer, y))))
    return Small(tuple(operate(writer, "*", a, row) for a in _elements(made(writer, x))))


def _cross_product(x: Any, y: Any) -> Any:
    return x[1] * y[2] - x[2] * y[1], x[2] * y[0] - x[0] * y[2], x[0] * y[1] - x[1] * y[0]


@means(np.cross)
def _cross(writer: Writer, x: Any, y: Any) -> Small:
    x, y = made(writer, x), made(writer, y)
    if not _shape(x) == _shape(y) == (3,):
        raise Unsupported("a cross product needs two vectors of three elements")
    return Small(writer.inline(_cross_product, x, y))


@means(np.linalg.norm)
def _norm(writer: Writer, x: Any) -> Any:
    if held_as(_elements(x := made(writer, x))[0].kinds).kind in "biu":  # Their squares would wrap.
        x = made(writer, x, Known(np.float64))
    size = operate(writer, "abs", x)
    return writer.call(Known(np.sqrt), [_folded(np.sum, np.add, writer, operate(writer, "*", size, size))], {})


_FOLDS: dict[Any, np.ufunc] = {np.sum: np.add, np.prod: np.multiply, np.any: np.logical_or, np.all: np.logical_and}
_FOLDS |= {np.min: np.minimum, np.amin: np.minimum, np.max: np.maximum, np.amax: np.maximum}
library.WORDS.update({function: functools.partial(_folded, function, x) for function, x in _FOLDS.items()})
METHODS = {name: getattr(np, name) for name in "all any argmax argmin astype dot max mean min prod sum".split()}
METHODS["copy"] = np.array
