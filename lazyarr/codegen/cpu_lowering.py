"""Builds the SSA function that runs one task of a phase on the CPU."""

from __future__ import annotations

from lazyarr.codegen.cpu_reductions import lower_reduction
from lazyarr.codegen.frame import Frame, Point, decode, encode, load_element, store_element, width_of
from lazyarr.codegen.signature import OutputCode, Signature
from lazyarr.ir.builder import Values
from lazyarr.ir.kernel import SCANNED
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.ssa import Function, Value
from lazyarr.ir.types import I64
from lazyarr.ir.verifier import verify
from lazyarr.ops.elements import STORED, Element, from_parts, parts
from lazyarr.ops.reducers import Reducer, reducer


def lower(signature: Signature, has_fma: bool) -> Function:
    frame, kind = Frame(signature, has_fma), signature.outputs[0].kind
    if any(output.kind in ("reduce", "merge") for output in signature.outputs):
        lower_reduction(frame)
    elif kind == "scan":
        (_scan_along if signature.roles.endswith(SCANNED) else _scan_across)(frame)
    elif kind in ("scatter", "place"):
        _scatter(frame, signature.outputs[0])
    else:
        _map(frame)
    return verify(remove_dead_code(frame.builder.finish()))


def _all_loops(frame: Frame) -> range:
    return range(len(frame.signature.roles))


def _map(frame: Frame) -> None:
    def body(point: Point, _: Values) -> Values:
        frame.store_maps(point, frame.evaluate(point))
        return []

    frame.loops(_all_loops(frame), Point({}), [], body)


def _scan_across(frame: Frame) -> None:
    """Scan an outer loop: each row is combined with the results of the row before it."""
    builder, outputs = frame.builder, frame.signature.outputs
    loop = frame.signature.roles.find(SCANNED)

    def body(point: Point, _: Values) -> Values:
        values = frame.evaluate(point)
        for output in outputs:
            scan = reducer(output.reducer, output.dtype)
            state = scan.identity(builder)
            if loop >= 0:  # A loop of one iteration has been dropped.
                index = point.indices[loop]
                above = point.at(loop, builder.apply("max", index - 1, 0))
                previous = parts(frame.load(output.pattern, above, mutable=True))
                state = [builder.select(index > 0, a, b) for a, b in zip(previous, state)]
            state = _scan_step(scan, state, values[output.args[0]], point.indices.get(loop))
            frame.store(output.pattern, point, [from_parts(state)])
        return []

    frame.loops(_all_loops(frame), Point({}), [], body)


def _scan_step(scan: Reducer, state: Values, element: Element, index: Value | None) -> Values:
    stepped = scan.step(state, [element])
    if scan.width == 1:
        return stepped
    # No complex number leaves every infinity as it is under multiplication, so the first element is just copied.
    if index is None:
        return parts(element)
    return [index.builder.select(index > 0, a, b) for a, b in zip(stepped, parts(element))]


def _scan_along(frame: Frame) -> None:
    """Scan the innermost loop, in one pass however many tiles it has.

    A task scans its own tile, waits for the total of those before it, passes the new total on,
    and adds the old one to its results while they are in cache. The last result of a tile is
    exactly the total that the next one gets, so sums of non-negative values never decrease.
    """
    builder, outputs = frame.builder, frame.signature.outputs
    *outer, loop = _all_loops(frame)
    scans = [reducer(output.reducer, output.dtype) for output in outputs]
    identity = [x for scan in scans for x in scan.identity(builder)]
    width, chained = scans[0].width, frame.tiles[loop] > 1
    ticket = builder.advance(I64, *frame.address(outputs[0].states[0], Point({})))
    cells = [pattern for output in outputs for pattern in output.states[1:]]

    def each(state: Values) -> list[Values]:
        return [state[start : start + width] for start in range(0, len(state), width)]

    def receive() -> Values:
        builder.wait(ticket, frame.task)
        carried = [parts(frame.load(cell, Point({}), mutable=True))[0] for cell in cells]
        return [builder.select(frame.starts[loop] > 0, a, b) for a, b in zip(carried, identity)]

    def send(total: Values) -> Values:
        for cell, value in zip(cells, total):
            frame.store(cell, Point({}), [value])
        builder.signal(ticket, frame.task + 1)
        return []

    def scan_point(point: Point, state: Values) -> Values:
        values, following = frame.evaluate(point), list[Value]()
        for output, scan, before in zip(outputs, scans, each(state)):
            after = _scan_step(scan, before, values[output.args[0]], point.indices[loop])
            frame.store(output.pattern, point, [from_parts(after)])
            following += after
        return following

    def catch_up(row: Point, total: Values) -> Values:
        carry = each(receive())
        send([x for scan, a, b in zip(scans, carry, each(total)) for x in scan.combine(a, b)])

        def add_carry(point: Point, _: Values) -> Values:
            for output, scan, before in zip(outputs, scans, carry):
                own = parts(frame.load(output.pattern, point, mutable=True))
                frame.store(output.pattern, point, [from_parts(scan.combine(before, own))])
            return []

        return frame.loops([loop], row, [], add_carry)

    def scan_row(row: Point, _: Values) -> Values:
        if scans[0].sequential:  # It cannot start before the total has come.
            total = frame.loops([loop], row, builder.branch(chained, receive, lambda: identity), scan_point)
            return builder.branch(chained, lambda: send(total))
        total = frame.loops([loop], row, identity, scan_point)
        return builder.branch(~chained, tuple, lambda: catch_up(row, total))

    frame.loops(outer, Point({}), [], scan_row)


def _scatter(frame: Frame, output: OutputCode) -> None:
    """Compute positions and values on vectors, and write them one lane after the other."""
    builder, dtype = frame.builder, output.pattern.dtype
    combine = reducer(output.reducer, output.dtype) if output.reducer else None
    target = frame.buffer(output.pattern)
    if combine and output.states:
        target = _private_copy(frame, output, combine)
    sink = builder.spill(builder.const(0, I64))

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
