"""Builds the SSA function of one thread of a pass. Maps and reductions are here."""

from __future__ import annotations

from collections.abc import Callable

from lazyarr.codegen.gpu import groups, matrices, scans, scatters, tiles
from lazyarr.codegen.gpu.frame import Frame, Point, Share
from lazyarr.codegen.gpu.passes import SCRATCH, Part, exchange_bytes
from lazyarr.codegen.gpu.signature import Signature
from lazyarr.codegen.gpu.target import Target
from lazyarr.ir.nests import PARALLEL, REDUCED
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.ssa import Function, Value, Values
from lazyarr.ir.threads import Space
from lazyarr.ir.types import U8
from lazyarr.ir.verifier import verify


def lower(signature: Signature, target: Target) -> Function:
    frame = Frame(signature, target)
    _KINDS[signature.kind](frame)
    return verify(remove_dead_code(frame.builder.finish()))


def _lower_map(frame: Frame) -> None:
    _map(frame, frame.signature.parts[0], {}, frame.everyone())


def _map(frame: Frame, part: Part, row: Point, share: Share) -> None:
    phase = part.phase

    def body(point: Point, count: int, _: Values) -> Values:
        values = frame.evaluate(phase, point, count)
        frame.store_maps(phase, point, values)
        for output in phase.outputs:
            if output.kind in ("place", "scatter"):
                scatters.write_concurrently(frame, output, point, values[0])
        return []

    frame.deal(phase, range(len(row), len(phase.roles)), row, share, part.vector, [], body)


def _lower_rows(frame: Frame) -> None:
    signature, builder, team = frame.signature, frame.builder, frame.signature.team
    if signature.numbers:
        frame.buffers[SCRATCH] = _scratch(frame)

    def run_parts(row: Point, member: Value, active: Value) -> None:
        share = Share(member, frame.const(team), frame.target.contiguous, active)
        for part in signature.parts:
            if any(output.reducer for output in part.phase.outputs):
                _reduction(frame, part, row, share)
            else:
                _map(frame, part, row, share)
            if team > 1 and len(signature.parts) > 1:
                builder.barrier(Space.GLOBAL)

    groups.for_each_row(frame, run_parts)


def _scratch(frame: Frame) -> Value:
    """This team's own space for what is local to a row: in local memory if it fits."""
    signature, builder, size = frame.signature, frame.builder, frame.named("row_bytes")
    if signature.extra:
        team = frame.quotient(frame.everyone().worker, signature.team)
        return builder.advance(U8, frame.buffers[signature.extra[0].slot], team * size)
    team = frame.quotient(frame.thread, signature.team)
    return builder.advance(U8, frame.local, team * size + exchange_bytes(signature.team, frame.target))


def _reduction(frame: Frame, part: Part, row: Point, team: Share) -> None:
    phase, signature, bundle = part.phase, frame.signature, groups.Bundle(frame, part.phase)
    parallel, reduced = (
        [d for d in range(len(row), len(phase.roles)) if phase.roles[d] == role] for role in (PARALLEL, REDUCED)
    )

    def step(point: Point, count: int, run: Values) -> Values:
        values = frame.evaluate(phase, point, count)
        frame.store_maps(phase, point, values)
        for own in values:
            run = bundle.step(run, own)
        return run

    def by_one_thread(point: Point, count: int, _: Values) -> Values:
        state = frame.deal(phase, reduced, point, frame.alone(), 1, bundle.identity, step, bundle.runs)
        bundle.deliver(part, point, state)
        return []

    def by_the_team(point: Point, count: int, _: Values) -> Values:
        assert team.active is not None
        share = team._replace(contiguous=team.contiguous or not bundle.commutative)
        if signature.split:
            blocks = frame.number(phase.extents[0])
            share = share._replace(worker=row[0] * signature.team + team.worker, workers=blocks * signature.team)
        state = frame.deal(phase, reduced, point, share, part.vector, bundle.identity, step, bundle.runs)
        total = groups.reduce(frame, signature.team, bundle, state)
        frame.when(team.active & team.worker.eq(0), lambda: bundle.deliver(part, point, total))
        return []

    if not part.together:
        frame.deal(phase, parallel, row, team, 1, [], by_one_thread)
    elif parallel:
        frame.deal(phase, parallel, row, frame.alone(), 1, [], by_the_team)
    else:
        by_the_team(row, 1, [])


_KINDS: dict[str, Callable[[Frame], None]] = {
    "map": _lower_map,
    "rows": _lower_rows,
    "scan": scans.lower,
    "totals": scans.lower,
    "transpose": tiles.lower_transpose,
    "contraction": tiles.lower_contraction,
    "matrix": matrices.lower_product,
    "bins": scatters.lower_bins,
    "copies": scatters.lower_copies,
}
