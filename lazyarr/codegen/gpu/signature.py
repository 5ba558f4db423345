"""Places the buffers of a pass, and splits it into the signature that its code depends on and all other numbers.

A signature has phases like any other, but each number in them is the *position* of a word among the launch's
arguments, and each slot is that of a buffer among its parameters. So one kernel serves every size.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from lazyarr.codegen.common.pruning import pruned
from lazyarr.codegen.gpu.images import Image
from lazyarr.codegen.gpu.passes import SCRATCH, Part, Pass, is_aligned
from lazyarr.codegen.gpu.target import TABLE_BYTES, Target
from lazyarr.ir.kernel import NO_SLOT, Access, Phase, Term
from lazyarr.ir.nests import span
from lazyarr.ir.threads import Space

# Positions that stand for constants. The last is a stride of 1 whose vectors are aligned.
ZERO, ONE, ALIGNED = -1, -2, -3
# Indices have 32 bits if no buffer has so many bytes and no nest half so many points: a stride may be added to one.
NARROW_LIMIT = 1 << 31
# A table goes to constant memory if each byte of it is read so often. On CUDA that takes a copy.
MIN_TABLE_READS = 64


class Buffer(NamedTuple):
    space: Space
    read: bool
    written: bool
    punned: bool  # It is written, and has elements of several types: a result has taken the place of an input.
    image: Image | None = None


class Signature(NamedTuple):
    """As `Pass`. An extent is followed by a word for dividing by it."""

    kind: str
    parts: tuple[Part, ...]
    shared: int
    team: int
    split: bool
    numbers: tuple[tuple[str, int], ...]
    extra: tuple[Access, ...]
    buffers: tuple[Buffer, ...]
    has_local_memory: bool
    narrow: bool  # Indices have 32 bits.
    words: int
    words_in_memory: int  # So many of the first are not passed by value: all of them, if they are too many.


class Call(NamedTuple):
    """The words of a launch are its `scalars`, each a slot and a count of words, and then its `numbers`."""

    signature: Signature
    groups: int
    local_bytes: int
    buffers: tuple[int, ...]  # the slot of each
    nbytes: tuple[int, ...]
    scalars: tuple[tuple[int, int], ...]
    numbers: tuple[int, ...]
    group_size: int | None = None  # if it is not the target's


def split(each: Pass, target: Target, nbytes: Mapping[int, int], images: Mapping[int, Image]) -> Call:
    each = each._replace(parts=tuple(part._replace(phase=pruned(part.phase)) for part in each.parts))
    buffers, phases = _place(each, target, nbytes), [part.phase for part in each.parts]
    for slot in buffers.keys() & images.keys():
        space = Space.SURFACE if buffers[slot].written else Space.TEXTURE
        buffers[slot] = buffers[slot]._replace(space=space, image=images[slot])
    parameters = {slot: number for number, slot in enumerate(buffers)}
    loaded = (term for phase in phases for term in phase.terms if term.kind == "scalar")
    scalars = tuple((term.access.slot, 1 + (term.dtype.itemsize > 8)) for term in loaded if term.access)
    scalar_words, numbers = sum(words for _, words in scalars), list[int]()
    known: dict[Hashable, int] = {}
    scalars_placed = 0

    def enter(key: Hashable, *values: int) -> int:
        """Accesses that walk alike share their numbers, and so the arithmetic on them."""
        if (key, values) not in known:
            known[key, values] = scalar_words + len(numbers)
            numbers.extend(values)
        return known[key, values]

    def pattern(access: Access, vector: int = 1) -> Access:
        strides = [{0: ZERO, 1: ONE}.get(x) or enter(loop, x) for loop, x in enumerate(access.strides)]
        if is_aligned(access, vector):
            strides[-1] = ALIGNED
        offset = enter("offset", access.offset) if access.offset else ZERO
        return Access(parameters.get(access.slot, access.slot), access.dtype, offset, tuple(strides))

    def term_code(term: Term, vector: int) -> Term:
        nonlocal scalars_placed
        if term.kind != "scalar":
            return term._replace(access=term.access and pattern(term.access, vector))
        at, scalars_placed = scalars_placed, scalars_placed + 1 + (term.dtype.itemsize > 8)
        return term._replace(access=Access(NO_SLOT, term.dtype, at, ()))

    def part_code(part: Part) -> Part:
        phase = part.phase
        extents = tuple(enter(loop, n, _divider(n)) for loop, n in enumerate(phase.extents))
        terms = tuple(term_code(term, part.vector) for term in phase.terms)
        outputs = tuple(x._replace(access=pattern(x.access, part.vector), size=0) for x in phase.outputs)
        return part._replace(phase=Phase(extents, phase.roles, terms, outputs))

    parts, extra = tuple(map(part_code, each.parts)), tuple(map(pattern, each.extra))
    named = tuple((name, enter(name, number)) for name, number in each.numbers.items())
    sizes, words = tuple(nbytes[slot] for slot in buffers), scalar_words + len(numbers)
    signature = Signature(
        each.kind,
        parts,
        each.shared,
        each.team,
        each.split,
        named,
        extra,
        tuple(buffers.values()),
        has_local_memory=bool(each.local_bytes),
        narrow=max(*sizes, *(2 * x for phase in phases for x in _largest_indices(phase))) < NARROW_LIMIT,
        words=words,
        words_in_memory=words if 8 * (len(buffers) + words + 1) > target.argument_bytes else 0,
    )
    return Call(signature, each.groups, each.local_bytes, tuple(buffers), sizes, scalars, tuple(numbers))


def _divider(divisor: int) -> int:
    """The multiplier and, in the low byte, the shift that divide any number below 2**31 by `divisor`."""
    shift = 31 + (divisor - 1).bit_length()
    return -(-(1 << shift) // divisor) << 8 | shift


def _largest_indices(phase: Phase) -> Iterator[int]:
    yield phase.volume()
    for term in phase.terms:
        if term.kind == "index" and term.access:
            yield from map(abs, span(term.access.offset, term.access.strides, phase.extents))


def _place(each: Pass, target: Target, nbytes: Mapping[int, int]) -> dict[int, Buffer]:
    """Find what the pass does to each slot, and from that its memory space."""
    phases = [part.phase for part in each.parts]
    loads = [load for phase in phases for load in phase.loads()]
    reads = [access for access, _ in loads]
    writes = [output.access for phase in phases for output in phase.outputs]
    writes += [term.access for phase in phases for term in phase.terms if term.kind == "require" and term.access]
    reads += [output.access for phase in phases for output in phase.outputs if output.kind == "scatter"]
    reads += each.extra
    if each.kind == "rows":
        writes += each.extra  # scratch space
    # Where each thread has a row of its own, all are at the same index of the inner loops at the same time.
    dealt = each.shared if each.shared and each.team == 1 and not each.split else None
    divergent = {x.slot for x, gathered in loads if gathered or any(x.strides[:dealt])}
    divergent |= {x.slot for x in each.extra}
    read, written, volume = {x.slot for x in reads}, {x.slot for x in writes}, max(x.volume() for x in phases)
    dtypes: dict[int, set[object]] = {}
    for access in reads + writes:
        dtypes.setdefault(access.slot, set()).add(access.dtype)
    dtypes.pop(SCRATCH, None)
    buffers, tables = {}, 0
    for slot, kinds in dtypes.items():
        space = Space.GLOBAL if slot in written else Space.READ_ONLY
        is_table = slot >= 0 and 16 < nbytes[slot] <= min(TABLE_BYTES, volume // MIN_TABLE_READS)
        if is_table and slot not in written and slot not in divergent and tables < target.constant_buffers:
            space, tables = Space.CONSTANT, tables + 1
        buffers[slot] = Buffer(space, slot in read, slot in written, slot in written and len(kinds) > 1)
    return buffers
