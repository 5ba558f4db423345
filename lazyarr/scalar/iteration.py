"""What `for` goes over: ranges, sequences, arrays, and the grids of parallel loops."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from lazyarr.scalar import library
from lazyarr.scalar.library import Range, operate
from lazyarr.scalar.program import Grid, Known, Number, Unsupported
from lazyarr.scalar.records import Record
from lazyarr.scalar.writing import Compound, Writer, is_sequence, what_is

_ZERO, _ONE = Known(0), Known(1)


class Space(NamedTuple):
    """What `parallel` and `groups` give. Each of the two is a number or a tuple, as the loop's variables are to be."""

    extents: Any
    threads: Any = None


class _Indices(NamedTuple):
    """Those of a shape, in order."""

    shape: tuple[Number, ...]


class _Numbered(NamedTuple):
    source: Any
    start: Number


class _Zipped(NamedTuple):
    sources: tuple[Any, ...]


def listed(value: Any) -> tuple[Any, ...]:
    return value if is_sequence(value) else () if value is None else (value,)


class Iterator(NamedTuple):
    position: Number
    stop: Number
    step: Number
    source: Any  # what is indexed, unless it is a range
    is_natural: Known  # It counts up from 0 or above.

    def is_parallel(self, writer: Writer) -> bool:
        """A parallel loop inside another is a plain one. So is one in a function of single elements."""
        return isinstance(self.source, Space) and writer.grid is None and not writer.exact

    def is_finished(self, writer: Writer) -> Number:
        position, stop, step = self[:3]
        if isinstance(step, Known):
            return operate(writer, ">=" if step.value > 0 else "<=", position, stop)  # type: ignore[no-any-return]
        ends = (operate(writer, x, position, stop) for x in (">=", "<="))
        return writer.select(operate(writer, ">", step, _ZERO), *ends)  # type: ignore[no-any-return]

    def advanced(self, writer: Writer) -> tuple[Iterator, Any]:
        """The iterator after this step, and the item."""
        safe = self.step in (_ONE, Known(-1))
        following = writer.compute("add", (int,), self.position, self.step, failure="" if safe else "a range overflows")
        if self.is_natural.value:
            writer.limits[self.position] = self.stop
        if isinstance(self.source, Space):
            return self._replace(position=following), self._point(writer)
        return self._replace(position=following), _item(writer, self.source, self.position)

    def _point(self, writer: Writer) -> Any:
        extents, threads = map(listed, self.source)
        indices = _item(writer, _Indices((*extents, *threads)), self.position)
        if self.is_parallel(writer):
            writer.grid = Grid(indices, extents, tuple(x.value for x in threads), writer.site("a parallel loop"))
        elif threads:
            raise Unsupported("it has groups inside a parallel loop: make them the outermost parallel loop")
        outer, inner = (
            own if is_sequence(like) else own[0] if own else None
            for own, like in zip((indices[: len(extents)], indices[len(extents) :]), self.source)
        )
        return (outer, inner) if threads else outer


def iterate(writer: Writer, source: Any) -> Iterator:
    if isinstance(source, Range):
        start, _, step = source
        rises = isinstance(step, Known) and step.value == 1
        is_natural = rises and (start in writer.limits or (isinstance(start, Known) and start.value >= 0))
        return Iterator(*source, Known(None), Known(is_natural))
    return Iterator(_ZERO, _length(writer, source), _ONE, source, Known(True))


def _length(writer: Writer, source: Any) -> Any:
    if isinstance(source, Space):
        source = _Indices((*listed(source.extents), *listed(source.threads)))
    if isinstance(source, _Indices):
        first, *others = source.shape
        if not others:
            return first
        factors = [writer.call(Known(max), [x, _ZERO], {}) for x in (first, *others)]
        return functools.reduce(functools.partial(operate, writer, "*"), factors)
    if isinstance(source, _Numbered):
        return _length(writer, source.source)
    if isinstance(source, _Zipped):
        return writer.call(Known(min), [tuple(_length(writer, x) for x in source.sources)], {})
    if isinstance(source, Compound):
        return (source.iterated() if isinstance(source, Record) else source).length(writer)
    if is_sequence(source) and source:
        return Known(len(source))
    raise Unsupported(f"it loops over {what_is(source)}, which is not a range or a short sequence")


def _item(writer: Writer, source: Any, position: Number) -> Any:
    if isinstance(source, _Indices):
        indices: tuple[Any, ...] = ()
        for extent in reversed(source.shape[1:]):
            indices, position = (
                (operate(writer, "%", position, extent), *indices),
                operate(writer, "//", position, extent),
            )
        writer.limits.update(zip(indices := (position, *indices), source.shape))
        return indices
    if isinstance(source, _Numbered):
        return operate(writer, "+", position, source.start), _item(writer, source.source, position)
    if isinstance(source, _Zipped):
        return tuple(_item(writer, x, position) for x in source.sources)
    if isinstance(source, Compound):
        return source.item(writer, position)
    return library.pick(writer, source, position) if is_sequence(source) else position


def _indexed(what: str, source: Any) -> Any:
    if isinstance(source, Range | Space):
        raise Unsupported(f"it applies {what} to a range")
    return source


@library.means(enumerate)
def _enumerate(writer: Writer, source: Any, start: Any = _ZERO) -> _Numbered:
    return _Numbered(_indexed("enumerate", source), library.as_index(writer, start))


@library.means(np.ndindex)
def _ndindex(writer: Writer, first: Any, *others: Any) -> _Indices:
    return _Indices(
        tuple(library.as_index(writer, x) for x in ((first, *others) if others else listed(first) or [first]))
    )


@library.means(zip)
def _zip(writer: Writer, first: Any, *others: Any) -> _Zipped:
    return _Zipped(tuple(_indexed("zip", x) for x in (first, *others)))


@library.means(reversed)
def _reversed(writer: Writer, source: Any) -> Any:
    if is_sequence(source):
        return source[::-1]
    if isinstance(source, Compound) and hasattr(source, "shape"):
        return source.item(writer, library.Slice(Known(None), Known(None), Known(-1)))
    if not isinstance(source, Range) or source.step != _ONE:
        raise Unsupported("it reverses something that is not a range with a step of 1: count down with range")
    return Range(operate(writer, "-", source.stop, _ONE), operate(writer, "-", source.start, _ONE), Known(-1))
