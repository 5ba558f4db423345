"""Fuses successive nests under their common outer loops, so that each row is worked on while it is in cache."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lazyarr.fusion import choices
from lazyarr.fusion.groups import Group
from lazyarr.fusion.vertices import Vertex
from lazyarr.ir.kernel import PARALLEL, REDUCED, SCANNED, SHORT_REDUCTION, Access, Phase, span
from lazyarr.ops.reducers import reducer


class Step:
    """Groups that run as one stage, or the cells of one group, each a stage of its own."""

    def __init__(self, group: Group, phases: list[Phase]) -> None:
        self.stored: list[Vertex] = group.stored[::-1]
        self.phases = phases
        self.patch = group.patch
        self.whole = len(phases) == 1 and not group.hints and all(x.kind != "scatter" for x in phases[0].outputs)
        self.shared = 0

    def reads(self) -> set[int]:
        """The slots that it loads from, with the one whose old values a patch keeps."""
        loaded = {access.slot for phase in self.phases for access, _ in phase.loads()}
        return loaded | {self.stored[-1].args[0].slot} if self.patch else loaded


def fuse_rows(steps: Sequence[Step]) -> list[Step]:
    """Move each step into the one that made its latest input, where they can share rows."""
    fused: list[Step] = []
    made_in: dict[int, int] = {}
    for step in steps:
        place = max((made_in[slot] for slot in step.reads() if slot in made_in), default=None)
        if place is None or not _absorb(fused[place], step):
            place = len(fused)
            fused.append(step)
        made_in |= dict.fromkeys((vertex.slot for vertex in step.stored), place)
    return fused


def _absorb(first: Step, second: Step) -> bool:
    if not (first.whole and second.whole) or first.patch:
        return False
    if second.patch and not _is_compaction(first, second):
        return False
    phases = first.phases + second.phases
    most = first.shared or len(phases[0].extents)
    shared = next((n for n in range(most, 0, -1) if _can_share(phases, n)), 0)
    if not shared or not choices.should_share_rows(phases, shared):
        return False
    first.phases, first.shared, first.patch = phases, shared, second.patch
    first.stored += second.stored
    return True


def _is_compaction(first: Step, second: Step) -> bool:
    """Writes that hit each element once can run tile by tile, into memory that the step does not read or make."""
    target = second.stored[-1].args[0]
    touched = first.reads() | {x.slot for x in first.stored} | {a.slot for a, _ in second.phases[0].loads()}
    return second.phases[0].outputs[0].kind == "place" and target.slot not in touched


def _can_share(phases: Sequence[Phase], shared: int) -> bool:
    written: dict[int, Access] = {}
    for phase in phases:
        if phase.extents[:shared] != phases[0].extents[:shared] or not _can_tile(phase, shared):
            return False
        for access, gathered in phase.loads():
            if access.slot in written and (gathered or not _in_row(access, phase, written[access.slot], shared)):
                return False
        written |= {output.access.slot: output.access for output in phase.outputs}
    return True


def _can_tile(phase: Phase, shared: int) -> bool:
    outer = phase.roles[:shared]
    if SCANNED in outer:
        return phase.roles == SCANNED
    if REDUCED in outer:  # Each tile then leaves a partial result, so there must be few.
        reducers = [reducer(x.reducer, x.dtype) for x in phase.outputs if x.reducer]
        inner = math.prod(n for n, role in zip(phase.extents[shared:], phase.roles[shared:]) if role == PARALLEL)
        few = PARALLEL not in outer and inner <= choices.TINY_AXIS and phase.volume(REDUCED) >= SHORT_REDUCTION
        return few and not any(x.sequential for x in reducers)
    return True


def _in_row(read: Access, phase: Phase, write: Access, shared: int) -> bool:
    """Whether `read` stays within what `write` wrote at the same index of the shared loops."""
    outer = write.strides[:shared]
    low, high = span(read.offset, read.strides[shared:], phase.extents[shared:])
    return all(outer) and read.strides[:shared] == outer and low >= 0 and high < outer[-1]
