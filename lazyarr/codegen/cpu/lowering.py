"""Builds the SSA function that runs one task of a phase on the CPU."""

from __future__ import annotations

from lazyarr.codegen.common.storage import decode, encode, load_element, store_element, width_of
from lazyarr.codegen.cpu.frame import Frame, Point
from lazyarr.codegen.cpu.reductions import lower_reduction
from lazyarr.codegen.cpu.scans import lower_scan
from lazyarr.codegen.cpu.signature import OutputCode, Signature
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.ssa import Function, Value, Values
from lazyarr.ir.target import Target
from lazyarr.ir.types import I64
from lazyarr.ir.verifier import verify
from lazyarr.ops.elements import STORED, from_parts, parts
from lazyarr.ops.reducers import Reducer, reducer


def lower(signature: Signature, target: Target) -> Function:
    frame, kind = Frame(signature, target), signature.outputs[0].kind
    if any(output.kind in ("reduce", "merge") for output in signature.outputs):
        lower_reduction(frame)
    elif kind == "scan":
        lower_scan(frame)
    elif kind in ("scatter", "place"):
        _scatter(frame, signature.outputs[0])
    else:
        _map(frame)
    function = frame.builder.finish()
    return verify(remove_dead_code(verify(function) if signature.checked else function))


def _all_loops(frame: Frame) -> range:
    return range(len(frame.signature.roles))


def _map(frame: Frame) -> None:
    def body(point: Point, _: Values) -> Values:
        frame.store_maps(point, frame.evaluate(point))
        return []

    def nest() -> Values:
        return frame.loops(_all_loops(frame), Point({}), [], body)

    if frame.idle is None:
        nest()
    else:
        frame.builder.branch(frame.idle, tuple, nest)


def _scatter(frame: Frame, output: OutputCode) -> None:
    """Compute positions and values on vectors, and write them one lane after the other."""
    builder, dtype = frame.builder, output.pattern.dtype
    combine = reducer(output.reducer, output.dtype) if output.reducer else None
    target = frame.buffer(output.pattern)
    if combine and output.states:
        target = _private_copy(frame, output, combine)
    sink = builder.spill(builder.const(0, I64))
    builder.store(sink, 1, builder.const(0, I64))  # A complex number is read from there too.

    def body(point: Point, _: Values) -> Values:
        values = frame.evaluate(point)
        offset, new, *mask = (values[x] for x in output.args)
        positions = builder.spill(frame.lane_positions(output.pattern, point, I64) + parts(offset)[0])
        fields = [builder.spill(x) for x in encode(dtype, new)]
        masks = [(parts(x)[0].type, builder.spill(parts(x)[0])) for x in mask]

        def write(lane: Value, _: Values) -> Values:
            buffer, position = target, builder.load(I64, positions, lane)
            element = decode(dtype, [builder.load(STORED[dtype], field, lane) for field in fields])
            for type, spilled in masks:  # A write that goes nowhere is cheaper than a branch on the data.
                chosen = builder.load(type, spilled, lane)
                buffer, position = builder.select(chosen, buffer, sink), builder.select(chosen, position, 0)
            if combine:
                old = load_element(dtype, buffer, position, mutable=True)
                element = from_parts(combine.step(parts(old), [element]))
            store_element(dtype, buffer, position, element)
            return []

        return builder.loop(0 if point.done is None else point.done, builder.lanes, 1, [], write)

    frame.loops(_all_loops(frame), Point({}), [], body)


def _private_copy(frame: Frame, output: OutputCode, combine: Reducer) -> Value:
    """This task's own copy of a scatter's target. The first starts from the old values, and the others from nothing."""
    builder, dtype, (copies,) = frame.builder, output.pattern.dtype, output.states
    buffer, index = frame.address(copies, Point({len(frame.signature.roles): frame.task}))
    own = builder.advance(STORED[dtype], buffer, index * width_of(dtype))

    def clear(position: Value, _: Values) -> Values:
        old = parts(load_element(dtype, frame.buffer(output.pattern), position))
        start = [builder.select(frame.task.eq(0), a, b) for a, b in zip(old, combine.identity(builder))]
        store_element(dtype, own, position, from_parts(start))
        return []

    builder.loop(0, frame.number(output.at), 1, [], clear)
    return own
