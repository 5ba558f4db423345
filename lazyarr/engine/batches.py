"""Groups a plan's launches into batches, each of which runs without a return to Python."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lazyarr.fusion.planner import Launch, Plan
from lazyarr.ir.nests import SMALL_BYTES

# A batch that Ctrl-C cannot undo is finished first, so none should take much more than a quarter of a second.
MAX_POINTS = 1 << 28


def destroys(launches: Sequence[Launch]) -> list[int]:
    """The slots from before a batch that it overwrites. Only a batch without any can be run again."""
    results = [result for launch in launches for result in launch.results]
    own = {result.slot for result in results}
    return [x.overwrites for x in results if x.overwrites is not None and x.overwrites not in own]


def in_batches(plan: Plan) -> Iterator[list[Launch]]:
    """A batch has all its memory from start to end, so a result takes that of an array that has died in it.

    A time loop thus runs on two buffers. The batch ends where it would need new memory while it holds dead.
    """
    last_use = {slot: number for number, launch in enumerate(plan.launches) for slot in _slots(launch)}
    batch: list[Launch] = []
    free: list[int] = []
    own: set[int] = set()
    points, can_fail, destructive = 0, False, False
    for number, launch in enumerate(plan.launches):
        recycled = _recycle(launch, free.copy(), plan.dead)
        own.update(x.slot for x in launch.results)
        points, can_fail = points + launch.points, can_fail or launch.can_fail
        destructive |= any(x.overwrites is not None and x.overwrites not in own for x in recycled.results)
        taken = {x.overwrites for x in recycled.results}
        wasteful = not taken.issuperset(free) and any(
            x.overwrites is None and x.nbytes > SMALL_BYTES for x in recycled.results
        )
        if batch and (wasteful or points > MAX_POINTS or (can_fail and destructive)):
            yield batch
            batch, free, recycled, own = [], [], launch, {x.slot for x in launch.results}
            points, can_fail, destructive = launch.points, launch.can_fail, bool(destroys([launch]))
        batch.append(recycled)
        dying = [
            x for x in dict.fromkeys(_slots(launch)) if last_use[x] == number and plan.dead.get(x, 0) > SMALL_BYTES
        ]
        free = [slot for slot in free + dying if all(slot != x.overwrites for x in recycled.results)]
    yield batch


def _slots(launch: Launch) -> Iterator[int]:
    yield from (x.slot for stage in launch.kernel.stages for phase in stage.phases for x in phase.accesses())
    for result in launch.results:
        yield from (result.slot, result.slot if result.overwrites is None else result.overwrites)


def _recycle(launch: Launch, free: list[int], nbytes: dict[int, int]) -> Launch:
    results = []
    for result in launch.results:
        same = [slot for slot in free if nbytes[slot] == result.nbytes]
        if result.overwrites is None and same:
            free.remove(same[-1])
            result = result._replace(overwrites=same[-1])
        results.append(result)
    return launch._replace(results=tuple(results))
