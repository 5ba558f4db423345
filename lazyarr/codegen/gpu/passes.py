"""Passes, which are what a schedule makes of a stage, and the steps on phases that all schedules share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lazyarr.codegen.common import bands
from lazyarr.codegen.gpu.target import Target
from lazyarr.ir.kernel import Access, Output, Phase, Term
from lazyarr.ir.nests import PARALLEL, dense_strides
from lazyarr.ops.elements import DType
from lazyarr.ops.reducers import Reducer, reducer

# Slots of our own, below `NO_SLOT`: a team's scratch space, the records of faults, and then temporaries.
SCRATCH, FAULTS, TEMPORARIES = -2, -3, -4
VECTOR_BYTES = 16
# Threads exchange states through local memory so many words at a time.
EXCHANGED_WORDS = 4
# A device gets at most so many times the threads that it runs at once. They then stride over the rest.
WAVES = 8
WORD = np.dtype(np.uint64)


class Part(NamedTuple):
    """A phase, and how a team of threads runs it."""

    phase: Phase
    vector: int = 1  # Each thread takes so many neighbours on the last loop at once.
    together: bool = False  # The team shares each reduction, rather than the loop over their results.
    partial: bool = False  # Reductions and scans give the words of their states, and no results.


class Pass(NamedTuple):
    """One launch.

    | kind | what its threads do |
    |---|---|
    | map | stride over all points |
    | rows | form teams, each of which runs every part on one index of the `shared` loops at a time |
    | scan, totals | the same, where a team scans a block of a row, or only finds its total |
    | transpose, contraction | bring tiles of the last two parallel loops through local memory |
    | matrix | the same, for a product of float16 on the matrix units |
    | bins | scatter into a copy of the target in local memory, and add that to the target |
    | copies | scatter in order, each into a copy of its own if there are several |
    """

    kind: str
    parts: tuple[Part, ...]
    groups: int
    shared: int = 0
    team: int = 1
    split: bool = False  # The first loop is over blocks, among which the reduced or scanned loops are divided.
    local_bytes: int = 0
    numbers: Mapping[str, int] = {}
    extra: tuple[Access, ...] = ()  # what it uses beside the accesses of its phases


# Gives the slot of a new temporary of so many bytes, which lasts until the end of the stage.
Allocate = Callable[[int], int]


def ceiling(number: int, divisor: int) -> int:
    return -(-number // divisor)


def aligned(nbytes: int) -> int:
    return ceiling(nbytes, VECTOR_BYTES) * VECTOR_BYTES


def groups_for(threads: int, target: Target) -> int:
    return ceiling(min(threads, target.threads * (1 if target.contiguous else WAVES)), target.group_size)


def exchange_bytes(team: int, target: Target) -> int:
    """Local memory starts with this much, for group operations beyond a sub-group."""
    return EXCHANGED_WORDS * WORD.itemsize * target.group_size * (team > target.subgroup)


def team_for(points: int, target: Target) -> int:
    """The threads that share a row of `points`. There are few sizes, since each is a kernel of its own."""
    sizes = [size for size in (8, 32, target.group_size) if size <= target.group_size]
    return max((size for size in sizes if size * target.grain <= 2 * points), default=1)


def reducers_of(phase: Phase) -> list[Reducer]:
    return [reducer(output.reducer, output.dtype) for output in phase.outputs if output.reducer]


def stalls(phase: Phase) -> bool:
    """Whether it has a running total in float16, which stalls at other places when it is regrouped."""
    return any(x.sequential and x.dtype.itemsize == 2 for x in reducers_of(phase))


def streams(phase: Phase) -> list[Access]:
    """The accesses that walk memory by their strides alone."""
    written = [output.access for output in phase.outputs if output.kind in ("store", "scan")]
    return [access for access, gathered in phase.loads() if not gathered] + written


# Loops


def collapsed(phase: Phase, shared: int = 0) -> Phase:
    """Merge the loops after the first `shared`, drop those of one iteration, and put the parallel ones first."""
    marks = "".join(chr(ord("A") + d) for d in range(shared))  # Loops of different roles never merge.
    band = bands.collapse(bands.band_of(phase._replace(roles=marks + phase.roles[shared:])))
    order = sorted(range(len(band.loops)), key=lambda d: band.loops[d].role not in marks + PARALLEL)
    phase, roles = bands.collapse(bands.interchange(band, order)).phase, phase.roles
    return phase._replace(roles="".join(roles[marks.index(x)] if x in marks else x for x in phase.roles))


def moved_last(phase: Phase, *loops: int) -> Phase:
    order = [d for d in range(len(phase.extents)) if d not in loops]
    return bands.interchange(bands.band_of(phase), [*order, *loops]).phase


def with_loop(phase: Phase, at: int, extent: int, role: str) -> Phase:
    """With one more loop, which no access depends on."""
    phase = phase.map_accesses(lambda x: x._replace(strides=(*x.strides[:at], 0, *x.strides[at:])))
    extents, roles = phase.extents, phase.roles
    return phase._replace(extents=(*extents[:at], extent, *extents[at:]), roles=roles[:at] + role + roles[at:])


def homes_of(overwrites: Mapping[int, int]) -> dict[int, int]:
    """For each slot that takes the memory of another, the first slot that had it."""
    homes: dict[int, int] = {}
    for slot, old in overwrites.items():
        homes[slot] = homes.get(old, old)
    return homes


def renamed(phase: Phase, slots: Mapping[int, int]) -> Phase:
    return phase.map_accesses(lambda x: x._replace(slot=slots.get(x.slot, x.slot)))


def copy_phase(count: int, source: Access, target: Access) -> Phase:
    return Phase((count,), PARALLEL, (Term("load", source.dtype, access=source),), (Output("store", target, (0,)),))


# States that pass from one launch to the next


def state_words(output: Output, target: Target) -> int:
    return len(reducer(output.reducer, output.dtype).identity(target.builder()))


class States(NamedTuple):
    """A temporary with a state of `words` words for each point of `extents`, in C order."""

    slot: int
    words: int
    extents: tuple[int, ...]

    def access(self, loops: Sequence[int], rank: int) -> Access:
        """From a nest of `rank` loops, of which `loops` are those of `extents`."""
        strides = dict(zip(loops, dense_strides(self.extents)))
        return Access(self.slot, WORD, 0, tuple(strides.get(d, 0) * self.words for d in range(rank)))


def states_for(output: Output, extents: tuple[int, ...], target: Target, allocate: Allocate) -> States:
    words = state_words(output, target)
    return States(allocate(math.prod(extents) * words * WORD.itemsize), words, extents)


def merge_phase(roles: str, sources: Sequence[States], outputs: Sequence[Output]) -> Phase:
    """Combine the states of each source into its output, along the loops that are not parallel."""
    terms, merges = list[Term](), []
    for source, output in zip(sources, outputs):
        first = source.access(range(len(roles)), len(roles))
        merges.append(output._replace(kind="merge", args=tuple(range(len(terms), len(terms) + source.words))))
        terms += [Term("load", WORD, access=first._replace(offset=word)) for word in range(source.words)]
    return Phase(sources[0].extents, roles, tuple(terms), tuple(merges))


def per_vector(dtype: DType) -> int:
    return VECTOR_BYTES // dtype.itemsize


def is_aligned(access: Access, vector: int) -> bool:
    """Whether each `vector` neighbours on the last loop can move as one."""
    *outer, step = access.strides or (0,)
    fits = vector * (1 + (access.dtype.kind == "c")) > 1 and vector <= per_vector(access.dtype)
    return fits and step == 1 and not any(x % vector for x in (access.offset, *outer))
