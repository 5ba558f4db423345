"""The CPU's schedule: which loop runs on vectors, and how loops are cut into tasks for the threads.

Tiles follow from the shapes alone, never from the number of threads, so results do not depend on it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from lazyarr.codegen.bands import Band, band_of, collapse, interchange, tile, unroll
from lazyarr.codegen.cpu_lanes import REDUCTION_LANES, choose_lanes
from lazyarr.codegen.target import MAX_SHUFFLED_STEP, Target
from lazyarr.ir.kernel import (
    MANY_ROWS,
    ORDERED_SCATTER,
    PARALLEL,
    REDUCED,
    SCANNED,
    SHORT_REDUCTION,
    TILE,
    TINY_AXIS,
    Hints,
    Phase,
    Stage,
)
from lazyarr.ops.reducers import RUN, Reducer, reducer

# Large nests get about this many tasks: enough to balance the threads, few enough for long runs through memory.
TASKS = 256
# Ctrl-C is seen between tasks.
MAX_TASK_POINTS = 1 << 23
# Small maps get smaller tiles, down to this, so that the shares of the threads come out even.
MIN_MAP_POINTS = 1024
MAX_COPIES = 16
MIN_UNROLLED_POINTS = 1024
MAX_UNROLLED_TERMS = 1000
# The accumulators of this many columns stay in the inner cache.
SWEEP_WIDTH = 1024
# The tile of a transposing nest: along the vector, and along the loop on which the other operand is contiguous.
TRANSPOSE_TILE = (128, 128)
MAX_PRIVATE_COPIES = 32


class Schedule(NamedTuple):
    """Parallel loops come before reduced ones. `vector` is the last of either kind, and `lanes` fits its tiles."""

    band: Band
    vector: int | None
    lanes: int
    width: int  # lanes in one machine vector
    sweep: bool = False  # Accumulators wait in scratch space, so that memory is read row by row.


def schedule_stage(stage: Stage, target: Target) -> list[Schedule]:
    bands = [band_of(phase) for phase in stage.phases]
    if hints := stage.phases[0].hints:
        return [_as_asked(bands[0], hints, target)]
    if stage.edge and set(stage.phases[0].roles) <= {PARALLEL}:
        # Left as they are, the edges of one nest are all the same function.
        return [Schedule(tile(band, _fill(band, range(len(band.loops)), TILE)), None, 1, 1) for band in bands]
    if stage.shared:
        row = max(math.prod(phase.extents[stage.shared :]) for phase in stage.phases)
        scans = any(phase.roles == SCANNED for phase in stage.phases)
        # Short inner loops are worked on across rows, so a tile needs a vector's worth of those.
        rows = TILE if scans else max(TILE // row, 16 if row <= TILE // 2 else 1)
        sizes = _fill(bands[0], range(stage.shared), rows)
        bands = [tile(band, sizes) for band in bands]
    return [_schedule(_unroll_tiny(collapse(band)), target, tiled=bool(stage.shared)) for band in bands]


def _schedule(band: Band, target: Target, tiled: bool) -> Schedule:
    roles, sweep = band.phase.roles, False
    if REDUCED in roles:
        band, vector, sweep = _arrange_reduction(band)
    else:
        vector = len(roles) - 1 if roles.endswith(PARALLEL) else None
    if not tiled:
        band = _tile(band, vector, sweep)
    return _vectorised(band, vector, sweep, target)


def _as_asked(band: Band, hints: Hints, target: Target) -> Schedule:
    """The front end has checked that the hints are legal."""
    if not (hints.tile or hints.order or hints.parallel) or not band.loops:
        automatic = _schedule(_unroll_tiny(collapse(band)), target, tiled=False)
        return _vectorised(automatic.band, automatic.vector, automatic.sweep, target)
    order = list(hints.order or range(len(band.loops)))
    innermost = order[-1]
    order.sort(key=lambda d: band.loops[d].role == REDUCED)
    band, vector = interchange(band, order), order.index(innermost)
    along = band.loops[vector].role == REDUCED
    sweep = REDUCED in band.phase.roles and not along
    if hints.tile:
        band = tile(band, {order.index(d): size for d, size in enumerate(hints.tile)})
    elif hints.parallel:
        shared = sorted(map(order.index, hints.parallel))
        band = tile(band, _fill(band, shared, math.prod(band.loops[d].extent for d in shared) // MANY_ROWS))
    else:
        band = _tile(band, vector, sweep)
    in_order = along and any(x.sequential or not x.commutative for x in reducers_of(band.phase))
    return _vectorised(band, None if in_order else vector, sweep, target)


def _vectorised(band: Band, vector: int | None, sweep: bool, target: Target) -> Schedule:
    lanes, width = (1, 1) if vector is None else choose_lanes(band, vector, target)
    return Schedule(band, vector, lanes, width, sweep) if lanes > 1 else Schedule(band, None, 1, 1)


def _unroll_tiny(band: Band) -> Band:
    """Unroll short innermost loops, such as that over x, y and z, to leave a longer one for the vector."""
    # The order of a scan's sums follows from what is unrolled, so that must not depend on which loops collapsed.
    copies, most = 1, TINY_AXIS if SCANNED in band.phase.roles else MAX_COPIES
    while len(band.loops) > 1 and band.phase.volume() >= MIN_UNROLLED_POINTS:
        last = band.loops[-1]
        copies *= last.extent
        in_order = any(output.kind == "scatter" for output in band.phase.outputs)
        if last.role != PARALLEL or last.tiles > 1 or last.extent > TINY_AXIS or copies > most or in_order:
            break
        unrolled = unroll(band, len(band.loops) - 1)
        if SCANNED not in band.phase.roles and len(unrolled.phase.terms) > MAX_UNROLLED_TERMS:
            break
        band = unrolled
    return band


def reducers_of(phase: Phase) -> list[Reducer]:
    return [reducer(output.reducer, output.dtype) for output in phase.outputs if output.reducer]


def _arrange_reduction(band: Band) -> tuple[Band, int | None, bool]:
    """Vectorise along the reduction or across its results, whichever needs fewer loads of single elements."""
    parallel, reduced = band.with_role(PARALLEL), band.with_role(REDUCED)
    reducers, count = reducers_of(band.phase), band.phase.volume(REDUCED)
    merges = any(output.kind == "merge" for output in band.phase.outputs)
    regroups = all(x.commutative and not x.sequential for x in reducers)
    if band.loops[reduced[-1]].tile < REDUCTION_LANES and regroups and not any(x.in_order for x in reducers):
        reduced.sort(key=lambda d: band.loops[d].tile)
    candidates = []
    along = count >= SHORT_REDUCTION and band.loops[reduced[-1]].tile >= REDUCTION_LANES
    if along and regroups and not merges:
        candidates.append(reduced[-1])
    if parallel and band.loops[parallel[-1]].tile >= 4:
        candidates.append(parallel[-1])
    inner = [x.strides for x in band.phase.accesses() if x.strides[reduced[-1]] and x.slot >= 0]

    def scattered(loop: int) -> tuple[int, int]:
        steps = [abs(strides[loop]) for strides in inner]
        return sum((step > 1) + 2 * (step > MAX_SHUFFLED_STEP) for step in steps), -loop

    order = parallel + reduced
    if not candidates:
        return interchange(band, order), None, False
    vector = min(candidates, key=scattered)
    streams = vector in parallel and any(abs(strides[vector]) == 1 for strides in inner)
    sweep = streams and count > 2 * RUN and band.loops[vector].tile > RUN and not merges
    return interchange(band, order), order.index(vector), sweep


def _fill(band: Band, loops: Iterable[int], points: int) -> dict[int, int]:
    """Tile sizes for `loops` that make about `points` points, the innermost loops first."""
    sizes = {}
    for d in reversed(list(loops)):
        extent = band.loops[d].extent
        multiple = next(m for m in (256, 16, 1) if m <= max(points, 1))
        sizes[d] = extent if extent < 2 * points else max(points // multiple * multiple, 1)
        points //= sizes[d]
    return sizes


def _tile(band: Band, vector: int | None, sweep: bool) -> Band:
    phase, parallel = band.phase, band.with_role(PARALLEL)
    points = min(max(TILE, phase.volume() // TASKS), MAX_TASK_POINTS)
    output = phase.outputs[0]
    if output.kind == "scatter":
        # Repeated indices are written in order by one task, or accumulate in a private copy for each.
        copies = min(MAX_PRIVATE_COPIES, phase.volume() // max(TILE, 4 * output.size))
        private = copies > 1 and output.reducer and not reducers_of(phase)[0].sequential
        private = private and (output.access.dtype.kind in "biu" or phase.volume() >= ORDERED_SCATTER)
        return tile(band, _fill(band, parallel, phase.volume() // copies)) if private else band
    if len(parallel) == len(band.loops):
        return _tile_map(band, min(points, max(phase.volume() // MANY_ROWS, MIN_MAP_POINTS)))
    inner = phase.volume() // phase.volume(PARALLEL)
    across = vector in parallel
    least = (SWEEP_WIDTH if sweep or SCANNED in phase.roles else 32) if across else 1
    rows = SWEEP_WIDTH if sweep else max(points // inner, least)
    band = tile(band, _fill(band, parallel, rows))
    if SCANNED in phase.roles:
        chained = vector is None and phase.roles.endswith(SCANNED) and phase.volume(PARALLEL) < MANY_ROWS
        return tile(band, {len(band.loops) - 1: TILE} | dict.fromkeys(parallel, 1)) if chained else band
    merges = any(x.kind == "merge" for x in phase.outputs)
    if band.tasks >= MANY_ROWS or merges or any(x.sequential for x in reducers_of(phase)):
        return band
    rows = math.prod(band.loops[d].tile for d in parallel)
    return tile(band, _fill(band, band.with_role(REDUCED), max(points // rows, 256)))


def _tile_map(band: Band, points: int) -> Band:
    last = len(band.loops) - 1
    for access in band.phase.accesses():
        steps = [abs(stride) for stride in access.strides]
        transposed = last > 0 and steps[last] > MAX_SHUFFLED_STEP and 1 in steps and access.slot >= 0
        if transposed and band.loops[last].extent >= 2 * TRANSPOSE_TILE[0]:
            other = steps.index(1)
            band = interchange(band, [*(d for d in range(last) if d != other), other, last])
            return tile(band, dict.fromkeys(range(last), 1) | dict(zip((last, last - 1), TRANSPOSE_TILE)))
    return tile(band, _fill(band, range(last + 1), points))
