"""How many lanes the vector loop of a band gets on the CPU: a machine vector's, times those kept in flight."""

from __future__ import annotations

import functools
import math

import numpy as np

from lazyarr.codegen.common.bands import Band
from lazyarr.ir.kernel import Phase
from lazyarr.ir.nests import PARALLEL, REDUCED
from lazyarr.ir.ssa import Builder
from lazyarr.ir.target import MAX_SHUFFLED_STEP, Target
from lazyarr.ir.tiles import REDUCTION_LANES, TILE
from lazyarr.ir.types import BOOL
from lazyarr.ops import expansions
from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.ops.reducers import reducer

# Vectors in flight. Eight chained exps take 205 ms with one and 82 ms with four.
INTERLEAVE = 4
# A chain this long gets twice as many, since it needs few registers. Fifty logistic steps then take 5.5 ms, not 7.
LONG_CHAIN = 32
# Reducers with more states than this keep a processor busy with one vector of each, and more would only be spilled.
MANY_STATES = 12
# So do two vectors of more than this many. The deviations of columns take 0.19 ms so, and 0.26 ms with four.
SEVERAL_STATES = 3
# So many accesses that shuffle or go lane by lane keep it busy too. With four vectors, a hundred take LLVM a minute.
MANY_SCATTERED = 16
# Their results come after one cycle, so a wide circuit of them has no waits to fill, and more vectors only spill.
GATES = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"}
# A body of so few vector additions waits for memory and not for its own results, once the nest has outgrown the cache.
CHEAP_BODY = 24
# An output this large would not stay in the cache, so it is written past it and need not be read first.
STREAMING_BYTES = 1 << 24


def choose_lanes(band: Band, vector: int, target: Target) -> tuple[int, int]:
    """The lanes in all, which fit the tiles of loop `vector`, and those in one machine vector."""
    phase, row, work = band.phase, band.loops[vector].tile, _work_by_itemsize(band.phase)
    itemsize = max(work, key=lambda size: work[size] * size)
    width, most = target.vector_bytes // itemsize, 1 << row.bit_length() - 1
    reductions = {(x.reducer, x.dtype, x.args) for x in phase.outputs if x.kind in ("reduce", "merge")}
    states = sum(len(state_dtypes(name, dtype)) for name, dtype, _ in reductions)
    crowded = states > MANY_STATES
    crowded |= not phase.roles.strip(PARALLEL) and _scattered(phase, vector) > MANY_SCATTERED
    cheap, chain = sum(work.values()) <= CHEAP_BODY, _is_chain(phase, sum(work.values()))
    crowded |= not (cheap or chain or reductions) and all(x.name in GATES for x in phase.terms if x.kind == "apply")
    # A merge is next to no work, and a cheap body that loads single elements only waits for them.
    idle = any(x.kind == "merge" for x in phase.outputs) or (cheap and _loads_singly(phase, vector))
    vectors = 2 if states > SEVERAL_STATES else INTERLEAVE
    lanes = width if crowded or idle else width * vectors * (1 + chain)
    if phase.hints and phase.hints.unroll:
        lanes = min(width * phase.hints.unroll, most)
    elif band.loops[vector].role == REDUCED and phase.grouping:
        lanes = phase.grouping.lanes
    elif band.loops[vector].role == REDUCED:
        lanes = REDUCTION_LANES // (2 if itemsize < 8 else 4) if crowded else REDUCTION_LANES
        lanes = lanes if row >= REDUCTION_LANES else 1
    elif len(band.loops) == 1:  # Two kernels serve all lengths.
        lanes = lanes if row >= lanes else 1
    elif row % lanes and row < 3 * lanes:  # The last vector of a row overlaps the one before it.
        lanes = min(width, most)
    elif cheap and row % width == 0 and row < TILE and phase.volume() * itemsize >= STREAMING_BYTES:
        lanes = math.gcd(lanes, row)  # Without an overlap, rows can be written past the cache.
    return lanes, min(width, lanes)


def is_cheap(phase: Phase) -> bool:
    return sum(_work_by_itemsize(phase).values()) <= CHEAP_BODY


def _loads_singly(phase: Phase, vector: int) -> bool:
    steps = [abs(access.strides[vector]) for access, _ in phase.loads()]
    return min(steps, default=0) > MAX_SHUFFLED_STEP and REDUCED not in phase.roles


def _scattered(phase: Phase, vector: int) -> int:
    strided = sum(abs(access.strides[vector]) > 1 for access in phase.accesses())
    return strided + sum(gathers and not access.strides[vector] for access, gathers in phase.loads())


def _is_chain(phase: Phase, work: int) -> bool:
    """Whether most of the work is single instructions that wait for each other, as in an iterated map."""
    if len(phase.terms) < LONG_CHAIN:
        return False
    depths: list[int] = []
    for term in phase.terms:
        depths.append(max([depths[x] + 1 for x in term.args], default=0))
    return max(depths) >= max(LONG_CHAIN, work // 2)


def _work_by_itemsize(phase: Phase) -> dict[int, int]:
    work: dict[int, int] = {}
    dtypes = [term.dtype for term in phase.terms]
    for kind, dtype, args, name, _ in phase.terms:
        size, cost = _size_and_cost(name if kind == "apply" else "", tuple(map(dtypes.__getitem__, args)), dtype)
        work[size] = work.get(size, 0) + cost
    return work


@functools.lru_cache(1024)
def _size_and_cost(name: str, inputs: tuple[DType, ...], output: DType) -> tuple[int, int]:
    size = max(COMPUTED[x].bits + 7 for x in (output, *inputs)) // 8
    return size, expansions.cost(name, inputs, output) if name else 1


@functools.cache
def state_dtypes(name: str, dtype: DType) -> tuple[DType, ...]:
    """Of the parts of a reducer's state."""
    types = [x.type for x in reducer(name, dtype).identity(Builder())]
    return tuple(np.dtype("?" if x is BOOL else f"{x.kind}{x.bits // 8}") for x in types)
