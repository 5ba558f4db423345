"""How loops are cut into tiles, and the grouping of a reduction's elements that follows from its shape alone.

A float sum rounds by the way that its elements are grouped. So the planner takes the grouping from the reduction's own
loops, before it knows what they read or who shares them, and fusion and the CPU's schedule work around it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from lazyarr.ir.nests import PARALLEL, REDUCED
from lazyarr.ir.tuples import NamedTuple

# A reduction of fewer elements than this adds them in order under every schedule, so it can be recomputed anywhere.
SHORT_REDUCTION = 64
# Work of this many points is not divided: it takes a few microseconds, and its temporaries fit the inner caches.
TILE = 8192
# So many independent rows keep the threads busy without dividing a row.
MANY_ROWS = 16
# An axis this short, such as that over x, y and z, is unrolled.
TINY_AXIS = 4
# Elements are summed in runs of this many. NumPy's pairwise sum has runs of 16 at its leaves, too.
RUN = 16
# A reduction of one run is unrolled if it has enough results to repay a kernel for that one length.
MIN_UNROLLED_RESULTS = 256
# Large nests get about this many tasks: enough to balance the threads, few enough for long runs through memory.
TASKS = 256
# Ctrl-C is seen between tasks.
MAX_TASK_POINTS = 1 << 23
# Reductions along the vector have this many lanes on every machine, which fixes the order of their sums.
REDUCTION_LANES = 16
# The accumulators of this many columns stay in the inner cache.
SWEEP_WIDTH = 1024
# A task that puts a row in each lane takes at least this many.
ROWS_ABREAST = 32
# A shorter block would not repay the state that it leaves.
MIN_BLOCK = 256
# Rows that do not fill a vector are joined until they are this long, and their last, partial vector counts for little.
LONG_ROW = 256
# The most elements that a task keeps in scratch space on their way into a reduction.
MAX_STAGED = 1 << 19
MAX_PRIVATE_COPIES = 32
# A scatter of fewer points than this adds floats in order, and so has NumPy's bits.
ORDERED_SCATTER = 1 << 18


class Grouping(NamedTuple):
    """The order in which the CPU must combine the elements of a reduction whose bits depend on that.

    The reduced loops keep their order and are cut into `blocks`. Each block is reduced by itself, row after row, with
    the elements of a row dealt out to `lanes` in turn. The lanes are combined in a tree, and then the blocks in order.
    """

    blocks: tuple[int, ...]  # the tile of each reduced loop
    lanes: int
    joined: int  # So many of the last reduced loops make one row.


def task_points(volume: int) -> int:
    """How many of a nest's points make one task."""
    return min(max(TILE, volume // TASKS), MAX_TASK_POINTS)


def is_unrolled(count: int, results: int) -> bool:
    """Whether a reduction of `count` elements for each result takes no loop, and so is one run whatever its shape."""
    return count <= RUN and results >= MIN_UNROLLED_RESULTS


def private_copies(points: int, size: int, is_exact: bool) -> int:
    """How many tasks share a scatter that combines `points` values into `size`, each in a copy of its own."""
    copies = min(MAX_PRIVATE_COPIES, points // max(TILE, 4 * size))
    return max(copies, 1) if is_exact or points >= ORDERED_SCATTER else 1


def fill(extents: Sequence[int], points: int) -> tuple[int, ...]:
    """Tile sizes that make about `points` points, the innermost loops first."""
    sizes = []
    for extent in reversed(extents):
        multiple = next(m for m in (256, 16, 1) if m <= max(points, 1))
        sizes.append(extent if extent < 2 * points else max(points // multiple * multiple, 1))
        points //= sizes[-1]
    return tuple(sizes[::-1])


def grouping_of(extents: tuple[int, ...], roles: str, commutative: bool, sequential: bool) -> Grouping:
    """The grouping that is fastest for a dense operand. No loop may have just one iteration."""
    reduced = tuple(n for n, role in zip(extents, roles) if role == REDUCED)
    if sequential:
        return Grouping(reduced, 1, 1)
    outer = roles.rstrip(PARALLEL)
    count, columns = math.prod(reduced), math.prod(extents[len(outer) :])
    results = math.prod(extents) // count
    neighbours = extents[len(outer.rstrip(REDUCED)) : len(outer)]  # the reduced loops that could make one row
    lanes, joined = 1, 1
    abreast = min(columns, SWEEP_WIDTH) if columns > 1 else min(results, ROWS_ABREAST)  # the results that a task needs
    if commutative and columns <= TINY_AXIS and count >= SHORT_REDUCTION and math.prod(neighbours) >= REDUCTION_LANES:
        lanes, abreast = REDUCTION_LANES, columns
        while reduced[-1] < lanes and joined < len(neighbours) and math.prod(neighbours[-joined:]) < LONG_ROW:
            joined += 1
    elif results == 1:  # A short total is one row, whatever the shape.
        joined = len(neighbours)
    points = max(task_points(count * results) // abreast, TILE if lanes > 1 else MIN_BLOCK)
    if results // abreast < MANY_ROWS:
        return Grouping(fill(reduced, points), lanes, joined)
    # The results alone keep the threads busy, and rows that are whole can be fused with the work around them.
    return Grouping(fill(reduced, MAX_STAGED // 2) if joined > 1 else reduced, lanes, joined)
