"""Products of float16 on NVIDIA's matrix units, which add them up in float32.

A warp works on *fragments* of 16 by 16, by PTX's `wmma`. Which thread holds which of a fragment's sums is the
hardware's secret, so operands and results pass through local memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from lazyarr.codegen.common.storage import encode
from lazyarr.codegen.gpu.frame import Frame, Point
from lazyarr.codegen.gpu.passes import Part, Pass, ceiling, groups_for
from lazyarr.codegen.gpu.signature import ALIGNED, ONE, ZERO
from lazyarr.codegen.gpu.target import WARP, Target
from lazyarr.codegen.gpu.tiles import for_each_cell, for_each_tile
from lazyarr.ir.kernel import Access, Phase
from lazyarr.ir.nests import PARALLEL, REDUCED
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.threads import Helper, Space, ThreadBuilder
from lazyarr.ir.types import F32, U16

FRAGMENT = 16
# A fragment and each of its rows start at a multiple of so many bytes.
ALIGNMENT = 32
SUMS = FRAGMENT * FRAGMENT // WARP  # in each thread

# A group of so many threads takes a tile of results of this side, and so deep a slice of the operands at a time.
THREADS, SIDE, DEPTH = 256, 64, 32
# The rows of tiles are padded, so that they start in different banks. The results take the place of the operands.
LEFT_ROW, RIGHT_ROW, RESULT_ROW = DEPTH + ALIGNMENT // 2, SIDE + ALIGNMENT // 2, SIDE + ALIGNMENT // 4
LOCAL_BYTES = max(2 * (SIDE * LEFT_ROW + DEPTH * RIGHT_ROW), 4 * SIDE * RESULT_ROW)


def _helper(name: str, parameters: list[str], instructions: list[str], inputs: list[str], has_sums: bool) -> Helper:
    """Only NVRTC can compile it. An emulator has to bring a function of this name."""
    results = [f"f32 *d{k}" for k in range(SUMS)] * has_sums
    outputs = ", ".join([f'"=f"(*d{k})' for k in range(SUMS)] * has_sums)
    text = "\n".join(f'    "{line}"' for line in instructions)
    lines = [f"__device__ inline void {name}({', '.join(parameters + results)}) {{", "  asm volatile(", text]
    lines += [f'    : {outputs} : {", ".join(inputs)} : "memory");', "}"]
    return Helper(name, "\n".join(["#ifdef __CUDA_ARCH__", *lines, "#endif"]), (F32,) * SUMS * has_sums)


def _registers(prefix: str, first: int = 0) -> str:
    return "{" + ", ".join(f"{prefix}{first + k}" for k in range(SUMS)) + "}"


_SUMS, _SUM_INPUTS = [f"f32 c{k}" for k in range(SUMS)], [f'"f"(c{k})' for k in range(SUMS)]

# Each takes the address of a fragment, and the elements from one of its rows to the next.
LOAD = _helper(
    "wmma_load",
    ["u8 *c", "i32 c_row"],
    [f"wmma.load.c.sync.aligned.row.m16n16k16.f32 {_registers('%')}, [%8], %9;"],
    ['"l"(c)', '"r"(c_row)'],
    has_sums=True,
)
MULTIPLY_ADD = _helper(
    "wmma_multiply_add",
    ["u8 *a", "i32 a_row", "u8 *b", "i32 b_row", *_SUMS],
    [
        "{ .reg .b32 left<8>, right<8>;",
        f"wmma.load.a.sync.aligned.row.m16n16k16.f16 {_registers('left')}, [%8], %9;",
        f"wmma.load.b.sync.aligned.row.m16n16k16.f16 {_registers('right')}, [%10], %11;",
        f"wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 {_registers('%')},",
        f"  {_registers('left')}, {_registers('right')}, {_registers('%', 12)}; }}",
    ],
    ['"l"(a)', '"r"(a_row)', '"l"(b)', '"r"(b_row)', *_SUM_INPUTS],
    has_sums=True,
)
STORE = _helper(
    "wmma_store",
    ["u8 *c", "i32 c_row", *_SUMS],
    [f"wmma.store.d.sync.aligned.row.m16n16k16.f32 [%0], {_registers('%', 2)}, %1;"],
    ['"l"(c)', '"r"(c_row)', *_SUM_INPUTS],
    has_sums=False,
)


def multiply_add(builder: ThreadBuilder, threads: int, a: Value, b: Value, c: Value, *numbers: Value) -> None:
    """Add the product of two tiles in local memory to a third. The group's warps take its fragments in turn."""
    a_row, b_row, c_row, rows, columns, depth = numbers
    across = columns / FRAGMENT

    def visit(fragment: Value, _: Values) -> Values:
        top, left = fragment / across * FRAGMENT, builder.apply("rem", fragment, across) * FRAGMENT

        def step(k: Value, sums: Values) -> Values:
            first, second = builder.advance(U16, a, top * a_row + k), builder.advance(U16, b, k * b_row + left)
            return builder.call(MULTIPLY_ADD, first, a_row, second, b_row, *sums)

        place = builder.advance(F32, c, top * c_row + left), c_row
        sums = builder.loop(builder.const(0, depth.type), depth, FRAGMENT, builder.call(LOAD, *place), step)
        return builder.call(STORE, *place, *sums)

    builder.loop(builder.place("thread") / WARP, rows / FRAGMENT * across, threads // WARP, [], visit)


def _reads(phase: Phase, number: int) -> list[Access]:
    """The accesses that a term depends on."""
    live = {number}
    for k in reversed(range(number + 1)):
        live.update(phase.terms[k].args if k in live else ())
    return [term.access for k in sorted(live) if (term := phase.terms[k]).access and term.kind != "scalar"]


def _factors(phase: Phase, zero: int) -> tuple[int, int] | None:
    """The float16 terms whose product is summed: one for a row of results, and one for a column."""
    product = phase.terms[phase.outputs[0].args[0]]
    casts = [phase.terms[x] for x in product.args]
    if product.name != "multiply" or any(x.name != "cast" or phase.terms[x.args[0]].dtype != "float16" for x in casts):
        return None
    for left, right in (casts, casts[::-1]):
        sides = (left.args[0], -2), (right.args[0], -3)
        if all(x.strides[other] == zero for term, other in sides for x in _reads(phase, term)):
            return left.args[0], right.args[0]
    return None


def schedule_product(phase: Phase, target: Target) -> Pass | None:
    """Only for a sum that will be rounded to float16: the units do not round their sums to nearest."""
    if not (phase.hints and phase.hints.half and target.has_matrix_units):
        return None
    if target.group_size != THREADS or target.local_bytes < LOCAL_BYTES or len(phase.outputs) > 1:
        return None
    if not phase.roles.endswith(2 * PARALLEL + REDUCED) or min(phase.extents[-3:]) < FRAGMENT // 2:
        return None
    *batch, rows, columns, depth = phase.extents
    if not _factors(phase, 0) or phase.volume(PARALLEL) * DEPTH < min(depth, target.threads * DEPTH):
        return None  # So few tiles would leave the device idle.
    tiles = math.prod(batch) * ceiling(rows, SIDE) * ceiling(columns, SIDE)
    return Pass("matrix", (Part(phase),), groups_for(tiles * THREADS, target), local_bytes=LOCAL_BYTES)


def lower_product(frame: Frame) -> None:
    """Each warp has two fragments side by side."""
    builder, phase = frame.builder, frame.signature.parts[0].phase
    row, column, depth = range(len(phase.roles) - 3, len(phase.roles))
    rows, columns, length = (frame.number(at) for at in phase.extents[-3:])
    factors = _factors(phase, ZERO)
    assert factors
    warp = frame.quotient(frame.thread, WARP)
    right_tile = builder.advance(U16, frame.local, frame.const(SIDE * LEFT_ROW))
    own_row, own_columns = (warp >> 1) * FRAGMENT, [((warp & 1) * 2 + k) * FRAGMENT for k in range(2)]

    def bring(term: int, loop: int, corner: Point, tile: Value, cell: Callable[[Value, Value], Value]) -> None:
        """Beyond the depth it leaves zeros, and beyond the other edge the last element, for nobody."""

        def copy(k: Value, at: Value) -> None:
            last = frame.number(phase.extents[loop]) - 1
            point = {**corner, loop: frame.least(corner[loop] + at, last)}
            point[depth] = frame.least(corner[depth] + k, length - 1)
            (bits,) = encode(phase.terms[term].dtype, frame.evaluate(phase, point)[0][term])
            builder.store(tile, cell(k, at), builder.select(corner[depth] + k < length, bits, 0))

        if any(x.strides[depth] in (ONE, ALIGNED) for x in _reads(phase, term)):
            for_each_cell(frame, SIDE, DEPTH, lambda at, k: copy(k, at))
        else:
            for_each_cell(frame, DEPTH, SIDE, copy)

    def multiply(outer: Point, top: Value, left: Value) -> None:
        def take_slice(start: Value, sums: Values) -> Values:
            corner = {**outer, row: top, column: left, depth: start}
            bring(factors[0], row, corner, frame.local, lambda k, at: at * LEFT_ROW + k)
            bring(factors[1], column, corner, right_tile, lambda k, at: k * RIGHT_ROW + at)
            builder.barrier(Space.LOCAL)
            fragments = [sums[:SUMS], sums[SUMS:]]
            for k in range(0, DEPTH, FRAGMENT):
                a = builder.advance(U16, frame.local, own_row * LEFT_ROW + k), frame.const(LEFT_ROW)
                for number, first in enumerate(own_columns):
                    b = builder.advance(U16, right_tile, first + k * RIGHT_ROW), frame.const(RIGHT_ROW)
                    fragments[number] = builder.call(MULTIPLY_ADD, *a, *b, *fragments[number])
            builder.barrier(Space.LOCAL)
            return [*fragments[0], *fragments[1]]

        def deliver(down: Value, across: Value) -> None:
            point = {**outer, row: top + down, column: left + across}
            total = builder.load(F32, frame.local, down * RESULT_ROW + across, mutable=True)
            inside = (point[row] < rows) & (point[column] < columns)
            frame.when(inside, lambda: frame.store(phase.outputs[0].access, point, [total]))

        sums = builder.loop(frame.const(0), length, DEPTH, [builder.const(0, F32)] * 2 * SUMS, take_slice)
        for number, first in enumerate(own_columns):
            place = builder.advance(F32, frame.local, own_row * RESULT_ROW + first)
            builder.call(STORE, place, frame.const(RESULT_ROW), *sums[number * SUMS :][:SUMS])
        builder.barrier(Space.LOCAL)
        for_each_cell(frame, SIDE, SIDE, deliver)
        builder.barrier(Space.LOCAL)

    for_each_tile(frame, SIDE, multiply)
