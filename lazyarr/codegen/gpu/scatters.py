"""Scatters on a GPU, where several points may hit one element."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lazyarr.codegen.common.storage import decode, encode, from_word, load_element, store_element, to_word
from lazyarr.codegen.gpu.frame import Frame, Point
from lazyarr.codegen.gpu.passes import Allocate, Part, Pass, aligned, ceiling, groups_for
from lazyarr.codegen.gpu.target import Target
from lazyarr.ir.kernel import NO_SLOT, Access, Output, Phase, Term
from lazyarr.ir.nests import PARALLEL, REDUCED, dense_strides
from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.threads import Space
from lazyarr.ir.tiles import SHORT_REDUCTION
from lazyarr.ir.types import F64, U32, U64
from lazyarr.ops.elements import STORED, DType, Element, from_parts, parts
from lazyarr.ops.reducers import Monoid, reducer

# A private copy of the target must be cleared and merged, which pays if each element of it gets so many points.
MIN_HITS = 4
# A thread that scatters in order takes so many steps in one launch. At a microsecond each, as a GPU's memory may
# take, that is far below the two seconds after which a driver's watchdog ends the launch.
MAX_SERIAL_STEPS = 1 << 16
_BOOL = np.dtype(np.bool_)

# Schedules. They give passes, and phases that still need a schedule.


def schedule(phase: Phase, target: Target, allocate: Allocate) -> Iterator[Pass | Phase]:
    (output,), volume = phase.outputs, phase.volume()
    in_order = _in_turns(Pass("copies", (Part(phase),), 1), volume)
    if volume < SHORT_REDUCTION or (output.reducer and output.access.dtype == np.float16):
        yield from in_order
    elif not output.reducer:
        yield from _last_wins(phase, target, allocate) if volume < 1 << 31 or target.has_atomics64 else in_order
    else:
        copies, nbytes = volume // (MIN_HITS * output.size), aligned(output.size * output.access.dtype.itemsize)
        # A processor's atomic operations are slow, and its threads are few.
        if not _is_atomic(output, target) or (target.contiguous and copies > 1):
            yield from _in_copies(phase, min(copies, target.threads), target, allocate) if copies > 1 else in_order
        elif copies and nbytes <= target.local_bytes:
            groups = min(copies, ceiling(min(volume, target.threads), target.group_size))
            yield Pass("bins", (Part(phase),), groups, local_bytes=nbytes, numbers={"size": output.size})
        else:
            yield Pass("map", (Part(phase),), groups_for(volume, target))


def _in_turns(whole: Pass, steps: int) -> Iterator[Pass]:
    """Launches that each take the next few of every thread's `steps`."""
    for done in range(0, steps, MAX_SERIAL_STEPS):
        yield whole._replace(numbers={**whole.numbers, "done": done, "until": min(done + MAX_SERIAL_STEPS, steps)})


def _is_atomic(output: Output, target: Target) -> bool:
    """Atomic operations come in any order. Only a float sum may vary between runs for that."""
    each = reducer(output.reducer, output.dtype)
    if not isinstance(each, Monoid) or not (target.has_atomics64 or each.type.bits < 64):
        return False
    return each.name == "add" or (each.exact and each.width == 1)


def _in_copies(phase: Phase, copies: int, target: Target, allocate: Allocate) -> Iterator[Pass | Phase]:
    (output,) = phase.outputs
    dtype, size, old = output.access.dtype, output.size, output.access._replace(offset=0, strides=())
    private = output.access._replace(slot=allocate(copies * size * dtype.itemsize))
    part = Part(phase._replace(outputs=(output._replace(access=private),)))
    whole = Pass("copies", (part,), groups_for(copies, target), numbers={"copies": copies, "size": size}, extra=(old,))
    yield from _in_turns(whole, size + ceiling(phase.volume(), copies))
    terms = (Term("load", dtype, access=private._replace(offset=0, strides=(1, size))),)
    merge = output._replace(kind="reduce", access=old._replace(strides=(1, 0)), args=(0,), size=0)
    yield Phase((size, copies), PARALLEL + REDUCED, terms, (merge,))


def _last_wins(phase: Phase, target: Target, allocate: Allocate) -> Iterator[Phase]:
    """Find the last point that hits each element, and let only that one write."""
    (output,), count = phase.outputs, len(phase.terms)
    offset, new, *mask = output.args
    if _is_uniform(phase.terms)[new]:
        yield phase._replace(outputs=(output._replace(kind="place"),))
        return
    dtype = np.dtype(np.int32 if phase.volume() < 1 << 31 else np.int64)
    winners = output.access._replace(slot=allocate(output.size * dtype.itemsize), dtype=dtype)
    zero, number, winner, wins, writes = range(count, count + 5)
    terms = (
        Term("index", dtype, access=Access(NO_SLOT, dtype, 0, (0,) * len(phase.extents))),
        Term("index", dtype, access=Access(NO_SLOT, dtype, 0, dense_strides(phase.extents))),
        Term("load", dtype, (offset,), access=winners),
        Term("apply", _BOOL, (number, winner), "equal"),
        Term("apply", _BOOL, (wins, *(mask or [wins])), "logical_and"),
    )
    for each in (
        Output("place", winners, (offset, zero, *mask)),
        Output("scatter", winners, (offset, number, *mask), "maximum", dtype, output.size),
        Output("place", output.access, (offset, new, writes)),
    ):
        yield phase._replace(terms=phase.terms + terms, outputs=(each,))


def _is_uniform(terms: Sequence[Term]) -> list[bool]:
    uniform: list[bool] = []
    for term in terms:
        moves = term.kind != "scalar" and term.access is not None and any(term.access.strides)
        uniform.append(not moves and all(uniform[x] for x in term.args))
    return uniform


# Code


def _where_it_hits(
    frame: Frame, output: Output, point: Point, values: Sequence[Element], write: Callable[[Value, Element], None]
) -> None:
    offset, new, *mask = (values[x] for x in output.args)
    position = frame.position(output.access, point) + parts(offset)[0].to(frame.index)
    if mask:
        frame.when(parts(mask[0])[0], lambda: write(position, new))
    else:
        write(position, new)


def write_concurrently(frame: Frame, output: Output, point: Point, values: Sequence[Element]) -> None:
    def write(position: Value, new: Element) -> None:
        if output.kind == "place":
            frame.write(output.access, position, encode(output.access.dtype, new))
        else:
            _combine_atomically(frame, output, frame.buffers[output.access.slot], position, new)

    _where_it_hits(frame, output, point, values, write)


def _combine_atomically(frame: Frame, output: Output, buffer: Value, position: Value, new: Element) -> None:
    dtype: DType = output.access.dtype
    if dtype.kind == "c":  # a sum, whose parts are independent
        real = output._replace(access=output.access._replace(dtype=np.finfo(dtype).dtype))
        for number, part in enumerate(parts(new)):
            _combine_atomically(frame, real, buffer, position * 2 + number, part)
        return
    builder, type, (value,) = frame.builder, STORED[dtype], parts(new)
    # CUDA adds float32 atomically too, but flushes subnormal numbers to zero.
    if output.reducer == "add" and (
        (type.kind in "iu" and type.bits >= 32) or (type, builder.dialect) == (F64, "cuda")
    ):
        builder.atomic_add(buffer, position, value if type is F64 else value.to(type.unsigned))
        return
    # An element of one or two bytes is changed within its word.
    word_type, bits = U64 if type.bits == 64 else U32, 8 * dtype.itemsize
    per_word = word_type.bits // bits
    index, shift = frame.quotient(position, per_word), ((position & per_word - 1) * bits).to(word_type)
    others = ~(builder.const((1 << bits) - 1, word_type) << shift)

    def attempt(state: Values) -> tuple[Value, Values]:
        (guess,) = state
        (combined,) = reducer(output.reducer, dtype).step([from_word((guess >> shift).to(U64), type)], [value])
        seen = builder.compare_and_swap(buffer, index, guess, guess & others | to_word(combined).to(word_type) << shift)
        return seen.ne(guess), [seen]

    builder.repeat_while([builder.const(0, word_type)], attempt)


def _for_each_hit(frame: Frame, write: Callable[[Value, Element], None]) -> None:
    phase = frame.signature.parts[0].phase

    def body(point: Point, count: int, _: Values) -> Values:
        _where_it_hits(frame, phase.outputs[0], point, frame.evaluate(phase, point)[0], write)
        return []

    frame.deal(phase, range(len(phase.roles)), {}, frame.everyone(), 1, [], body)


def lower_bins(frame: Frame) -> None:
    (output,), builder, size = frame.signature.parts[0].phase.outputs, frame.builder, frame.named("size")
    dtype, bins, step = output.access.dtype, frame.local, frame.target.group_size
    identity = reducer(output.reducer, dtype).identity(builder)
    frame.repeat(frame.thread, size, step, lambda at: store_element(dtype, bins, at, from_parts(identity)))
    builder.barrier(Space.LOCAL)
    _for_each_hit(frame, lambda at, new: _combine_atomically(frame, output, bins, at, new))
    builder.barrier(Space.LOCAL)

    def flush(at: Value) -> None:
        total = load_element(dtype, bins, at, mutable=True)
        first, *rest = (to_word(a).ne(to_word(b)) for a, b in zip(parts(total), identity))
        target = frame.buffers[output.access.slot]
        frame.when(first | rest[0] if rest else first, lambda: _combine_atomically(frame, output, target, at, total))

    frame.repeat(frame.thread, size, step, flush)


def lower_copies(frame: Frame) -> None:
    """The first copy starts from the old values, and the others from nothing. A single copy is the target itself.

    A thread's steps are to set each element of its copy, and then to scatter each point of its piece.
    """
    signature, builder, worker = frame.signature, frame.builder, frame.everyone().worker
    phase = signature.parts[0].phase
    (output,), loops = phase.outputs, range(len(phase.roles))
    access, dtype = output.access, output.access.dtype
    copies, size = (frame.named("copies"), frame.named("size")) if signature.extra else map(frame.const, (1, 0))

    def clear(at: Value) -> None:
        old = parts(decode(dtype, frame.read(signature.extra[0], at)))
        identity = reducer(output.reducer, dtype).identity(builder)
        start = from_parts([builder.select(worker.eq(0), a, b) for a, b in zip(old, identity)])
        frame.write(access, worker * size + at, encode(dtype, start))

    def write(at: Value, new: Element) -> None:
        if output.reducer:
            old = decode(dtype, frame.read(access, worker * size + at))
            new = from_parts(reducer(output.reducer, dtype).step(parts(old), [new]))
        frame.write(access, worker * size + at, encode(dtype, new))

    def hit(number: Value) -> None:
        point = frame.unravel(phase, loops, number, {})
        _where_it_hits(frame, output, point, frame.evaluate(phase, point)[0], write)

    def work() -> None:
        done, until, volume = frame.named("done"), frame.named("until"), frame.volume(phase, loops)
        if signature.extra:
            frame.repeat(done, frame.least(until, size), 1, clear)
        start = worker * frame.ceiling(volume, copies) - size
        frame.repeat(start + builder.apply("max", done, size), frame.least(start + until, volume), 1, hit)

    frame.when(worker < copies, work)  # The products above would overflow for the idle threads.
