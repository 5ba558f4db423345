"""Nests whose loads go through tiles in local memory: transposes, to coalesce them, and contractions, to reuse them.

Either is tiled on its last two parallel loops, and a group takes one tile at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from lazyarr.codegen.common.storage import load_element, store_element
from lazyarr.codegen.gpu.frame import Frame, Point
from lazyarr.codegen.gpu.groups import Bundle, flat
from lazyarr.codegen.gpu.passes import Part, Pass, aligned, ceiling, groups_for, moved_last
from lazyarr.codegen.gpu.signature import ALIGNED, ONE, ZERO
from lazyarr.codegen.gpu.target import Target, power_of_two_below
from lazyarr.ir.kernel import Access, Phase
from lazyarr.ir.nests import PARALLEL, REDUCED
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.threads import Space
from lazyarr.ir.tiles import RUN
from lazyarr.ir.types import U8

# The side of a transposed tile. Its rows are one element longer, so that a column lies in different banks.
SIDE = 32
# In a contraction each thread has so many results on each side, and a tile is one run deep.
RESULTS = 4
# Its body is copied for each result, and each copy needs registers for its state.
MAX_CONTRACTED_TERMS = 12


def _loads(phase: Phase) -> Iterator[tuple[int, Access]]:
    return ((n, x.access) for n, x in enumerate(phase.terms) if x.kind == "load" and x.access and not x.args)


def _tile_bytes(staged: Sequence[Access], elements: int) -> list[int]:
    return [aligned(elements * access.dtype.itemsize) for access in staged]


def _tiled(kind: str, phase: Phase, side: int, sizes: list[int], target: Target) -> Pass | None:
    *batch, rows, columns = phase.extents[: phase.roles.count(PARALLEL)]
    groups = groups_for(math.prod(batch) * ceiling(rows, side) * ceiling(columns, side) * target.group_size, target)
    return Pass(kind, (Part(phase),), groups, local_bytes=sum(sizes)) if sum(sizes) <= target.local_bytes else None


def _tiles(frame: Frame, staged: Sequence[Access], elements: int) -> list[Value]:
    sizes = _tile_bytes(staged, elements)
    return [frame.builder.advance(U8, frame.local, frame.const(sum(sizes[:k]))) for k in range(len(staged))]


def for_each_tile(frame: Frame, side: int, action: Callable[[Point, Value, Value], None]) -> None:
    """Call `action(point of the outer loops, first row, first column)`."""
    phase = frame.signature.parts[0].phase
    *batch, row, column = range(phase.roles.count(PARALLEL))
    down, across = (frame.ceiling(frame.number(phase.extents[d]), side) for d in (row, column))

    def visit(tile: Value) -> None:
        strip = frame.quotient(tile, across)
        outer = frame.quotient(strip, down)
        action(frame.unravel(phase, batch, outer, {}), (strip - outer * down) * side, (tile - strip * across) * side)

    frame.repeat(frame.group, frame.volume(phase, batch) * down * across, frame.groups, visit)


def for_each_cell(frame: Frame, height: int, width: int, action: Callable[[Value, Value], None]) -> None:
    """Neighbouring threads take neighbouring cells of a row."""
    size = frame.target.group_size
    frame.repeat(frame.thread, height * width, size, lambda k: action(frame.quotient(k, width), k & width - 1))


# Transposes


def schedule_transpose(phase: Phase, target: Target) -> Pass | None:
    if len(phase.extents) < 2 or phase.extents[-1] < SIDE // 2 or phase.outputs[0].kind != "store":
        return None
    strided = [access for _, access in _loads(phase) if access.strides[-1] not in (0, 1)]
    far = [access.strides for access in strided if abs(access.strides[-1]) >= SIDE // 2]
    loops = [d for strides in far for d, stride in enumerate(strides) if stride == 1 and phase.extents[d] >= SIDE // 2]
    if not loops:
        return None
    staged = [x for x in strided if x.strides[loops[0]] == 1]
    phase = moved_last(phase, loops[0], len(phase.extents) - 1)
    return _tiled("transpose", phase, SIDE, _tile_bytes(staged, SIDE * (SIDE + 1)), target)


def lower_transpose(frame: Frame) -> None:
    builder, phase = frame.builder, frame.signature.parts[0].phase
    row, column = len(phase.extents) - 2, len(phase.extents) - 1
    rows, columns = (frame.number(at) for at in phase.extents[-2:])
    staged = {n: x for n, x in _loads(phase) if x.strides[row] == ONE and x.strides[column] not in (ZERO, ONE, ALIGNED)}
    tiles = _tiles(frame, list(staged.values()), SIDE * (SIDE + 1))

    def transpose(outer: Point, top: Value, left: Value) -> None:
        def inside(down: Value, across: Value, action: Callable[[Point, Value], None]) -> None:
            point, cell = {**outer, row: top + down, column: left + across}, across * (SIDE + 1) + down
            frame.when((point[row] < rows) & (point[column] < columns), lambda: action(point, cell))

        def bring(point: Point, cell: Value) -> None:
            for access, tile in zip(staged.values(), tiles):
                store_element(access.dtype, tile, cell, frame.load(access, point)[0])

        def compute(point: Point, cell: Value) -> None:
            given = {n: load_element(x.dtype, tile, cell, mutable=True) for (n, x), tile in zip(staged.items(), tiles)}
            frame.store_maps(phase, point, frame.evaluate(phase, point, given=given))

        for_each_cell(frame, SIDE, SIDE, lambda across, down: inside(down, across, bring))
        builder.barrier(Space.GLOBAL)  # The nest may run in place.
        for_each_cell(frame, SIDE, SIDE, lambda down, across: inside(down, across, compute))
        builder.barrier(Space.LOCAL)

    for_each_tile(frame, SIDE, transpose)


# Contractions


def _threads_on_side(target: Target) -> tuple[int, int]:
    down = power_of_two_below(math.isqrt(target.group_size))
    return down, target.group_size // down


def _side(target: Target) -> int:
    return RESULTS * _threads_on_side(target)[0]


def schedule_contraction(phase: Phase, target: Target) -> Pass | None:
    """For a reduction each of whose loads serves a whole row or a whole column of results, as in a matrix product."""
    if not phase.roles.endswith(2 * PARALLEL + REDUCED) or len(phase.terms) > MAX_CONTRACTED_TERMS:
        return None
    side, loads = _side(target), [access for _, access in _loads(phase)]
    plain = all(x.kind in ("apply", "scalar") or (x.kind == "load" and not x.args) for x in phase.terms)
    if not plain or [x.kind for x in phase.outputs] != ["reduce"] or phase.extents[-1] < RUN:
        return None
    walks = {(bool(x.strides[-3]), bool(x.strides[-2])) for x in loads}
    if (True, True) in walks or not walks >= {(True, False), (False, True)} or min(phase.extents[-3:-1]) < side // 2:
        return None
    if phase.volume(PARALLEL) * RUN < min(phase.extents[-1], target.threads * RUN):
        return None  # So few tiles would leave the device idle: a split reduction is faster.
    return _tiled("contraction", phase, side, _tile_bytes(loads, RUN * (side + 1)), target)


def lower_contraction(frame: Frame) -> None:
    """A result takes its elements in order and in runs, so it has the bits that a single thread would give it."""
    builder, (part,) = frame.builder, frame.signature.parts
    phase, bundle, side = part.phase, Bundle(frame, part.phase), _side(frame.target)
    row, column, depth = range(len(phase.roles) - 3, len(phase.roles))
    rows, columns, length = (frame.number(at) for at in phase.extents[-3:])
    staged = dict(_loads(phase))
    tiles = dict(zip(staged, _tiles(frame, list(staged.values()), RUN * (side + 1))))
    down, across = _threads_on_side(frame.target)
    own_rows = [frame.quotient(frame.thread, across) + k for k in range(0, side, down)]
    own_columns = [(frame.thread & across - 1) + k for k in range(0, side, across)]
    cells = [(y, x) for y in own_rows for x in own_columns]

    def by_cell(values: Values) -> list[Values]:
        size = len(values) // len(cells)
        return [values[k * size :][:size] for k in range(len(cells))]

    def contract(outer: Point, top: Value, left: Value) -> None:
        def bring(number: int, start: Value) -> None:
            access = staged[number]

            def copy(k: Value, at: Value) -> None:  # Beyond an edge it copies the last element, for nobody.
                corner = {row: frame.least(top + at, rows - 1), column: frame.least(left + at, columns - 1)}
                (element,) = frame.load(access, {**outer, **corner, depth: frame.least(start + k, length - 1)})
                store_element(access.dtype, tiles[number], k * (side + 1) + at, element)

            if access.strides[depth] in (ONE, ALIGNED):
                for_each_cell(frame, side, RUN, lambda at, k: copy(k, at))
            else:
                for_each_cell(frame, RUN, side, copy)

        def step(k: Value, runs: Values) -> Values:
            loaded = {
                (number, at): load_element(access.dtype, tiles[number], k * (side + 1) + at, mutable=True)
                for number, access in staged.items()
                for at in (own_columns if access.strides[row] == ZERO else own_rows)
            }
            stepped = []
            for (y, x), run in zip(cells, by_cell(runs)):
                given = {n: loaded[n, x if access.strides[row] == ZERO else y] for n, access in staged.items()}
                stepped.append(bundle.step(run, frame.evaluate(phase, {}, given=given)[0]))
            return flat(stepped)

        def take_run(start: Value, states: Values) -> Values:
            for number in staged:
                bring(number, start)
            builder.barrier(Space.LOCAL)
            opened = flat([bundle.open(state) for state in by_cell(states)])
            runs = builder.loop(frame.const(0), frame.least(length - start, RUN), 1, opened, step)
            builder.barrier(Space.LOCAL)
            return flat([bundle.close(state, run) for state, run in zip(by_cell(states), by_cell(runs))])

        def deliver(point: Point, state: Values) -> None:
            frame.when((point[row] < rows) & (point[column] < columns), lambda: bundle.deliver(part, point, state))

        states = builder.loop(frame.const(0), length, RUN, bundle.identity * len(cells), take_run)
        for (y, x), state in zip(cells, by_cell(states)):
            deliver({**outer, row: top + y, column: left + x}, state)

    for_each_tile(frame, side, contract)
