"""Stops a parallel loop that is sure to lose updates, as `counts[bins[i]] += 1` is with fewer counts than bins.

If each iteration updates an element, and there are more iterations than elements, two must meet. With fewer, or under
a condition, only the data can tell, and the loop runs as it is written.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

from lazyarr.scalar.library import operate
from lazyarr.scalar.program import (
    ARGUMENT,
    Compute,
    Fail,
    Field,
    Grid,
    Jump,
    Known,
    Label,
    Load,
    Loop,
    Memory,
    Number,
    Site,
    Store,
    jumps_out,
    label_of,
    made_in,
    reads,
)
from lazyarr.scalar.writing import Writer

_COUNT = Field(int, "")
_MESSAGE = (
    *("a parallel loop would lose updates, as its ", _COUNT, " iterations share ", _COUNT, " of an array's elements"),
    ": use lang.atomic_add or its kin, or range",
)


def guard(writer: Writer, loop: Loop, grid: Grid) -> None:
    """Write the tests that come before the loop is entered."""
    assert loop.stop is not None
    for store, extents in _updates(loop, grid):
        elements = functools.reduce(functools.partial(operate, writer, "*"), extents or [Known(1)])
        site = writer.sites.setdefault(Site(_MESSAGE, writer.places[store.value]), len(writer.sites))  # type: ignore[index]
        writer.body.append(Fail(operate(writer, ">", loop.stop, elements), site, (loop.stop, elements)))


def _updates(loop: Loop, grid: Grid) -> Iterator[tuple[Store, list[Number]]]:
    """The stores that every iteration makes of what it has loaded from that array, and the extents that each spans."""
    made, varying = made_in(loop), made_in(loop)
    counted: dict[Number, set[Number]] = {x: {x} for x in grid.indices}  # the indices that each is linear in
    loaded: dict[Number, set[Memory]] = {}  # the memories that each is computed from
    leave, ahead = next(x for x in loop.body if isinstance(x, Jump)), set[int]()
    for x in loop.body:
        ahead |= {jump.label.number for jump in jumps_out([x]) if jump is not leave}
        ahead -= {label_of(x).number} if isinstance(x, Label | Loop) else set()
        if isinstance(x, Load):
            loaded[x.target] = {x.place.memory}
        elif isinstance(x, Compute):
            loaded[x.target] = {memory for arg in x.args for memory in loaded.get(arg, ())}
            if varying.isdisjoint(reads(x)):
                varying.remove(x.target)
            elif x.op in ("add", "subtract", "multiply", "cast"):
                counted[x.target] = {index for arg in x.args for index in counted.get(arg, ())}
        elif isinstance(x, Store) and not ahead and x.place.memory in loaded.get(x.value, ()):
            memory, offset, axes = x.place
            extents = [axis.extent for axis in axes if axis.index in varying]
            is_fixed = varying.isdisjoint([offset, *(axis.stride for axis in axes)]) and made.isdisjoint(extents)
            # Where the indices pick the element, an array that is too short is an IndexError.
            is_own = {index for axis in axes for index in counted.get(axis.index, ())} == set(grid.indices)
            if memory.space == ARGUMENT and is_fixed and not is_own:
                yield x, extents
