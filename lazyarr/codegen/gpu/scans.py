"""Scans on a GPU, in as many levels as a row needs.

A thread scans a few neighbours, and a team scans its threads' totals. If a row has several such blocks,
one launch finds their totals, those are scanned in the same way, and a last launch brings them in.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from lazyarr.codegen.gpu import groups
from lazyarr.codegen.gpu.frame import Frame, Point
from lazyarr.codegen.gpu.passes import (
    Allocate,
    Part,
    Pass,
    ceiling,
    collapsed,
    exchange_bytes,
    groups_for,
    merge_phase,
    stalls,
    states_for,
    team_for,
    with_loop,
)
from lazyarr.codegen.gpu.target import Target
from lazyarr.ir.kernel import Phase
from lazyarr.ir.nests import PARALLEL, SCANNED
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.tiles import SHORT_REDUCTION
from lazyarr.ops.reducers import Monoid


def schedule(phase: Phase, target: Target, allocate: Allocate, partial: bool = False) -> Iterator[Pass]:
    """The order of the sums follows from the shape alone, not from the strides: a scan may be computed again."""
    length, rows = phase.volume(SCANNED), phase.volume(PARALLEL)
    along = math.prod(phase.extents[phase.roles.index(SCANNED) + 1 :]) == 1
    if length < SHORT_REDUCTION or stalls(phase):
        team, items = 1, length
    elif along:
        team = team_for(length, target)
        items = ceiling(length, team) if length <= 4 * team * target.grain else target.grain
    else:  # Neighbouring threads take neighbouring columns.
        team, items = 1, max(ceiling(length, ceiling(target.threads, rows)), SHORT_REDUCTION)
    blocks, phase = ceiling(length, team * items), collapsed(phase)
    if length == 1:
        phase = with_loop(phase, len(phase.roles), 1, SCANNED)
    shared, launched = len(phase.roles) - 1, groups_for(rows * blocks * team, target)
    whole = Pass("scan", (), launched, shared, team, False, exchange_bytes(team, target), {"items": items})
    if blocks == 1:
        yield whole._replace(parts=(Part(phase, partial=partial),))
        return
    extents, loops = (*phase.extents[:-1], blocks), [*range(1, shared + 1), 0]
    phase, whole = with_loop(phase, 0, blocks, PARALLEL), whole._replace(shared=shared + 1, split=True)
    totals, sums = ([states_for(x, extents, target, allocate) for x in phase.outputs] for _ in range(2))
    outputs = tuple(x._replace(access=states.access(loops, shared + 2)) for x, states in zip(phase.outputs, totals))
    yield whole._replace(kind="totals", parts=(Part(phase._replace(outputs=outputs), partial=True),))
    running = [x._replace(access=states.access(range(shared + 1), shared + 1)) for x, states in zip(outputs, sums)]
    yield from schedule(merge_phase(PARALLEL * shared + SCANNED, totals, running), target, allocate, partial=True)
    carries = tuple(states.access(loops, shared + 2) for states in sums)
    yield whole._replace(parts=(Part(phase, partial=partial),), extra=carries)


def lower(frame: Frame) -> None:
    signature, builder = frame.signature, frame.builder
    (part,), team = signature.parts, signature.team
    phase, loop, bundle = part.phase, signature.shared, groups.Bundle(frame, part.phase)
    items, length = frame.named("items"), frame.number(phase.extents[loop])

    def scan_block(row: Point, member: Value, active: Value) -> None:
        first = (row[0] * team + member if signature.split else member) * items
        stop = builder.select(active, frame.least(first + items, length), 0)

        def step(index: Value, state: Values) -> Values:
            (values,) = frame.evaluate(phase, {**row, loop: index})
            stepped = bundle.step(state, values)
            if phase.outputs[0].kind == "merge" or bundle.reducers[0].width == 1:
                return stepped
            # No complex number leaves every infinity as it is under multiplication, so the first element is copied.
            lifted = [each.lift([values[k] for k in x.args]) for each, x in zip(bundle.reducers, bundle.outputs)]
            return groups.choose(index.eq(first), groups.flat(lifted), stepped)

        levels: list[tuple[Value, Values, Values, Values]] = []  # (has an earlier piece, before, total, after)
        if team > 1 or signature.split:
            total = builder.loop(first, stop, 1, bundle.identity, step)
            threads = groups.scan(frame, team, bundle, total)
            if signature.kind == "totals":
                frame.when(active & member.eq(0), lambda: bundle.deliver(part, row, threads.total))
                return
            if team > 1:
                levels.append((member > 0, threads.exclusive, total, threads.inclusive))
            if signature.split:
                before = bundle.fetch(signature.extra, {**row, 0: builder.apply("max", row[0] - 1, 0)})
                levels.append((row[0] > 0, before, threads.total, bundle.fetch(signature.extra, row)))

        def finish(index: Value, state: Values) -> Values:
            result = state = step(index, state)
            for later, before, total, after in levels:
                result = groups.choose(later, _carried(bundle, before, result, total, after), result)
            bundle.deliver(part, {**row, loop: index}, result)
            return state

        builder.loop(first, stop, 1, bundle.identity, finish)

    groups.for_each_row(frame, scan_block)


def _carried(bundle: groups.Bundle, before: Values, own: Values, total: Values, after: Values) -> Values:
    """`before` and then `own`, which is a prefix of a piece whose `total` has taken the scan from `before` to `after`.

    `after` was rounded in another order, and the next piece starts from it. A float sum that should
    not exceed it is therefore held to it, so that the running sum of non-negative values never falls.
    """
    combined, each = bundle.combine(before, own), bundle.reducers[0]
    if not (isinstance(each, Monoid) and each.name == "add" and each.dtype.kind == "f"):
        return combined
    select = bundle.frame.builder.select
    return [select((x <= whole) & (limit < y), limit, y) for y, x, whole, limit in zip(combined, own, total, after)]
