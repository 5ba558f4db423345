"""Lays out kernels for the CPU's driver: the functions to call for each task, and the memory that they share."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.codegen.bands import Band
from lazyarr.codegen.cpu_lanes import STREAMING_BYTES, state_dtypes
from lazyarr.codegen.cpu_schedule import Schedule, schedule_stage
from lazyarr.codegen.signature import Placement, Signature, split
from lazyarr.codegen.target import Target
from lazyarr.codegen.wavefront import arrange, sliced
from lazyarr.ir.kernel import (
    PARALLEL,
    REDUCED,
    SCANNED,
    TILE,
    Access,
    Kernel,
    Output,
    Phase,
    Stage,
    Term,
    dense_strides,
)
from lazyarr.ir.verifier import verify_phase
from lazyarr.ops.elements import DType

# Slots of the launch itself: integers that start as zeros, and bytes that start as anything.
CONTROL, WORKSPACE = -2, -3
# The driver's own integers come first in the control block.
DRIVER_WORDS = 24
CACHE_LINE = 64

_INT64 = np.dtype(np.int64)


class Call(NamedTuple):
    signature: Signature
    table: list[int]


class Pass(NamedTuple):
    """Each task makes every call in turn. A pass starts when the one before it has ended."""

    tasks: int
    calls: list[Call]
    in_order: bool = False  # A task may wait for the one before it, which must have been started.
    kernel: int = 0  # the number of the kernel that it is part of


class Wave(NamedTuple):
    """A pass whose tasks are `turns`. Each runs its numbered passes, as the turn before gets past their numbers."""

    turns: list[list[tuple[int, Pass]]]
    progress: int  # where the control block has a cache line for each turn


def _round_up(nbytes: int) -> int:
    return -(-nbytes // CACHE_LINE) * CACHE_LINE


class Program:
    """What one native call needs. Its arguments are the control block, the workspace, and then `slots`."""

    def __init__(self, target: Target, checked: bool = False) -> None:
        self.target, self.checked = target, checked
        self.words = {CONTROL: 0, WORKSPACE: 1}
        self.control_words = DRIVER_WORDS
        self.workspace_bytes = 0
        self.scratch_bytes = 0  # for each thread
        self.serial = False  # The user has asked for one thread.
        self.faults: dict[int, int] = {}  # where the control block has the flag and the value for a slot
        self._maps: dict[Hashable, tuple[Pass, list[tuple[int, int]]]] = {}  # with where its table names which slot

    @property
    def slots(self) -> list[int]:
        return list(self.words)[2:]

    def add(self, kernels: Sequence[Kernel], overwrites: Mapping[int, int], threads: int) -> Iterator[Pass | Wave]:
        """The passes of `kernels`. `overwrites` says whose memory a slot takes."""
        memory: dict[int, int] = {}
        for slot, old in overwrites.items():
            memory[slot] = memory.get(old, old)
        owners = [number for number, kernel in enumerate(kernels) for _ in kernel.stages]
        stages = [stage for kernel in kernels for stage in kernel.stages]
        in_place = frozenset(overwrites)

        @functools.cache
        def first_slices(number: int, extent: int) -> tuple[Pass, list[int]]:
            """Slices of one extent differ only in their offsets, and those by the same amounts for each iteration."""
            (first,), (second,) = (self._passes(sliced(stages[number], k, k + extent), in_place) for k in (0, 1))
            return first, [b - a for a, b in zip(first.calls[0].table, second.calls[0].table)]

        def pass_of(number: int, start: int, stop: int | None) -> Pass:
            if stop is None:
                return next(self._passes(stages[number], in_place))._replace(kernel=owners[number])
            (tasks, [(signature, table)], *_), steps = first_slices(number, stop - start)
            return Pass(tasks, [Call(signature, [a + start * b for a, b in zip(table, steps)])], False, owners[number])

        for item in arrange(stages, lambda slot: memory.get(slot, slot), threads):
            if isinstance(item, int):
                yield from (Pass(*each[:3], owners[item]) for each in self._passes(stages[item], in_place))
            else:
                turns = [[(x.number, pass_of(*x)) for x in turn] for turn in item]
                yield Wave(turns, self._control(len(turns) * CACHE_LINE // 8))

    def _passes(self, stage: Stage, in_place: frozenset[int]) -> Iterator[Pass]:
        """The steps of a time loop are the same maps on other slots, so each is scheduled once."""
        if not stage.is_map or stage.phases[0].can_fail:
            yield from self._scheduled(stage, in_place)
            return
        form, slots = _without_slots(stage, in_place)
        if form not in self._maps:
            (each,) = self._scheduled(stage, in_place)
            ((signature, table),), numbers = each.calls, {self.words.get(x): k for k, x in enumerate(slots)}
            self._maps[form] = each, [(at, numbers[table[at]]) for at in signature.slot_places()]
        (tasks, [(signature, table)], *_), places = self._maps[form]
        table = table.copy()
        for at, number in places:
            table[at] = self._word(slots[number])
        yield Pass(tasks, [Call(signature, table)])

    def _scheduled(self, stage: Stage, in_place: frozenset[int]) -> Iterator[Pass]:
        schedules = schedule_stage(stage, self.target)
        self.serial |= any(phase.hints and phase.hints.serial for phase in stage.phases)
        local, used = {}, 0
        for schedule in schedules:
            for access in (x.access for x in reversed(schedule.band.phase.outputs)):
                if access.slot in stage.local and access.slot not in local:
                    reach = sum((loop.largest_tile - 1) * s for loop, s in zip(schedule.band.loops, access.strides))
                    local[access.slot] = used
                    used += _round_up((access.offset + reach + 1) * access.dtype.itemsize)
        calls, merges = [], list[Stage]()
        for schedule in schedules:
            states = self._states(schedule, merges)
            sweep = used if schedule.sweep else None
            if schedule.sweep and schedule.vector is not None:
                columns = schedule.band.loops[schedule.vector].largest_tile + schedule.lanes
                values = sum(len(state_dtypes(x.reducer, x.dtype)) for x in schedule.band.phase.outputs if x.reducer)
                used += _round_up(columns * 8 * values)
            volume, row = schedule.band.phase.volume(), schedule.band.loops[schedule.vector or 0 :][:1]
            # A row's last vector may read what was just stored, which is slow if that went past the cache.
            if schedule.vector is None or (row[0].tile % schedule.lanes and row[0].tile < TILE):
                volume = 0

            def streams(output: Output, volume: int = volume) -> bool:
                cold = output.access.slot not in in_place and output.access.slot not in local
                return cold and volume * len(output.args) * output.access.dtype.itemsize >= STREAMING_BYTES

            if self.checked:
                verify_phase(schedule.band.phase)
            signature, table = split(schedule, Placement(self._word, local, self._fault, streams, states, sweep))
            calls.append(Call(signature._replace(checked=self.checked), table))
        self.scratch_bytes = max(self.scratch_bytes, used)
        yield Pass(schedules[0].band.tasks, calls, any(x.signature.roles.endswith(SCANNED) for x in calls))
        for merge in merges:
            yield from self._passes(merge, in_place)

    def _word(self, slot: int) -> int:
        return 0 if slot == -1 else self.words.setdefault(slot, len(self.words))

    def _control(self, words: int) -> int:
        self.control_words += words
        return self.control_words - words

    def _fault(self, named: Access) -> Access:
        if named.slot not in self.faults:
            self.faults[named.slot] = self._control(2)
        return Access(CONTROL, _INT64, self.faults[named.slot], named.strides)

    def _workspace(self, dtype: DType, count: int, strides: tuple[int, ...]) -> Access:
        start = self.workspace_bytes
        self.workspace_bytes += _round_up(count * dtype.itemsize)
        return Access(WORKSPACE, dtype, start // dtype.itemsize, strides)

    def _states(self, schedule: Schedule, merges: list[Stage]) -> dict[int, tuple[Access, ...]]:
        """Make room for the states that tasks pass on, and add the stages that merge them."""
        band = schedule.band
        outputs = dict(enumerate(band.phase.outputs))
        if band.phase.roles.endswith(SCANNED):
            nowhere = (0,) * len(band.loops)
            return {
                number: tuple(
                    Access(CONTROL, dtype, self._control(1) * 8 // dtype.itemsize, nowhere)
                    for dtype in (_INT64, *state_dtypes(output.reducer, output.dtype))
                )
                for number, output in outputs.items()
            }
        if outputs[0].kind == "scatter" and band.tasks > 1:
            return {0: self._private_copies(band, merges)}
        blocks = math.prod(band.loops[d].tiles for d in band.with_role(REDUCED))
        reductions = {number: output for number, output in outputs.items() if output.kind == "reduce"}
        # A full reduction leaves partial states even from one task, so that one kernel serves all lengths.
        if blocks > 1 or (band.phase.roles == REDUCED and schedule.lanes > 1):
            return self._partial_states(band, reductions, blocks, merges)
        return {}

    def _partial_states(
        self, band: Band, reductions: dict[int, Output], blocks: int, merges: list[Stage]
    ) -> dict[int, tuple[Access, ...]]:
        extents = tuple(band.loops[d].extent for d in band.with_role(PARALLEL))
        count, strides = math.prod(extents), dense_strides(extents)
        unused = (0,) * (len(band.loops) - len(extents))
        states, terms, outputs = {}, list[Term](), []
        for number, output in reductions.items():
            parts = [
                self._workspace(dtype, blocks * count, (*strides, count))
                for dtype in state_dtypes(output.reducer, output.dtype)
            ]
            states[number] = tuple(x._replace(strides=(*strides, *unused, count)) for x in parts)
            args = tuple(range(len(terms), len(terms) + len(parts)))
            terms += [Term("load", x.dtype, access=x) for x in parts]
            target = output.access._replace(strides=(*output.access.strides[: len(extents)], 0))
            outputs.append(output._replace(kind="merge", access=target, args=args))
        merges.append(_merge_stage((*extents, blocks), terms, outputs))
        return states

    def _private_copies(self, band: Band, merges: list[Stage]) -> tuple[Access, ...]:
        (output,) = band.phase.outputs
        dtype = output.access.dtype
        spacing = _round_up(output.size * dtype.itemsize) // dtype.itemsize
        copies = self._workspace(dtype, band.tasks * spacing, (1, spacing))
        target = output.access._replace(offset=0, strides=(1, 0))
        merge = output._replace(kind="reduce", access=target, args=(0,), size=0)
        merges.append(_merge_stage((output.size, band.tasks), [Term("load", dtype, access=copies)], [merge]))
        return (copies._replace(strides=(*[0] * len(band.loops), spacing)),)


def _without_slots(stage: Stage, in_place: frozenset[int]) -> tuple[Hashable, list[int]]:
    """All that a map's pass depends on, and apart from that its slots."""
    (phase,), numbers = stage.phases, dict[int, int]()
    accesses = [(numbers.setdefault(x.slot, len(numbers)), x[1:]) for x in phase.accesses()]
    outputs = [(x.args, x.access.slot in in_place) for x in phase.outputs]
    return (stage.edge, phase.extents, *[x[:4] for x in phase.terms], *outputs, *accesses), list(numbers)


def _merge_stage(extents: tuple[int, ...], terms: list[Term], outputs: list[Output]) -> Stage:
    return Stage((Phase(extents, PARALLEL * (len(extents) - 1) + REDUCED, tuple(terms), tuple(outputs)),))
