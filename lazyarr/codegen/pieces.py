"""Reductions whose operands come in pieces, as from `roll` or `concatenate`: the whole nest, and its pieces by tile."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lazyarr.codegen.bands import Band, Loop, band_of, tile
from lazyarr.ir.kernel import PARALLEL, Access, Output, Phase, Stage, dense_strides


class Window(NamedTuple):
    """On one loop, whose `tiles` change every `period` tasks, a band works in only `covered` of them from `first` on."""

    period: int
    tiles: int
    first: int
    covered: int


class _Stretch(NamedTuple):
    """A range of one loop that is part of one tile, or a number of whole tiles."""

    start: int
    extent: int
    tile: int
    window: Window


def whole_nest(stage: Stage) -> Phase:
    """The loops and the reductions that the pieces of `stage` make together. It has no terms."""
    first, last = stage.phases[0], stage.phases[-1]
    extents = tuple(map(operator.add, stage.corners[-1], last.extents))
    kept = dense_strides(tuple(n if role == PARALLEL else 1 for n, role in zip(extents, first.roles)))
    strides = tuple(stride * (role == PARALLEL) for stride, role in zip(kept, first.roles))
    outputs = tuple(x._replace(access=x.access._replace(strides=strides), args=()) for x in first.reductions())
    return Phase(extents, first.roles, (), outputs, grouping=first.grouping)


def moved(access: Access, steps: Sequence[int]) -> Access:
    """The same access from a corner that is so many `steps` further along each loop."""
    return access._replace(offset=access.offset + sum(map(operator.mul, steps, access.strides)))


def cut_at_tiles(
    piece: Phase, corner: Sequence[int], loops: Sequence[Loop], staged: Sequence[Output]
) -> Iterator[tuple[Band, tuple[Window, ...]]]:
    """Maps that together do the stores of a piece, and those `staged` into each tile of `loops` that it reaches.

    Each is the same box in all the tiles that it has a part in, so that its vectors can be fitted to that.
    """
    for box in itertools.product(*map(_stretches, loops, corner, piece.extents)):
        in_piece = [x.start - start for x, start in zip(box, corner)]
        in_tile = [x.start - x.window.first * loop.tile for x, loop in zip(box, loops)]
        part = piece.map_accesses(lambda x, steps=in_piece: moved(x, steps))  # type: ignore[misc]
        stores = [x for x in part.outputs if x.kind == "store"]
        stores += [x._replace(access=moved(x.access, in_tile)) for x in staged]
        phase = Phase(tuple(x.extent for x in box), PARALLEL * len(box), part.terms, tuple(stores))
        windows = tuple(x.window for x in box if x.window.tiles > 1)
        yield tile(band_of(phase), {d: x.tile for d, x in enumerate(box)}), windows


def _stretches(loop: Loop, start: int, extent: int) -> Iterator[_Stretch]:
    """Cut a range into the end of one tile, whole tiles, and the start of another."""
    stop = start + extent
    while start < stop:
        first = min(start // loop.tile, loop.tiles - 1)
        tile_end = loop.extent if first == loop.tiles - 1 else (first + 1) * loop.tile
        if start > first * loop.tile or stop <= tile_end:
            end, covered = min(stop, tile_end), 1
        elif stop == loop.extent:
            end, covered = stop, loop.tiles - first
        else:
            covered = min(stop // loop.tile, loop.tiles - 1) - first
            end = start + covered * loop.tile
        size = loop.tile if covered > 1 else end - start
        yield _Stretch(start, end - start, size, Window(loop.period, loop.tiles, first, covered))
        start = end
