"""Keeps the pending graph bounded, by evaluating now and then what the user has not asked for yet.

A loop is cut where it was cut before, so that every cut finds the same graph and compiles nothing. A place in a loop is
known by the operations that lead up to it, its `site`.
"""

from __future__ import annotations

import atexit

from lazyarr.core.buffer import count_allocated
from lazyarr.core.context import answers, asks, limits
from lazyarr.core.reading import by_device, evaluate_quietly
from lazyarr.core.storage import watch
from lazyarr.frontend import policy
from lazyarr.frontend.deferring import deferred

asks.evaluate = deferred("engine.evaluation", "evaluate")


@atexit.register
def _prepare_for_finalizers() -> None:
    """They may need values, and cannot import anything."""
    if count_allocated() or watch.pending(most=1):
        import lazyarr.engine.evaluation  # noqa: F401


# Operations recorded between cuts. It leaves room for a formula of several hundred to fuse whole.
MAX_OPERATIONS = 512
# Pinned memory is counted whenever this much more has been allocated.
CHECK_BYTES = 1 << 27
# So many of the latest arrays are looked at again next time: what they are made from may not have died yet.
RECHECKED = 64
# The first cut of a loop is put at the best of this many operations.
SCOUTED = 48
# Between two values that a loop asks for, so many operations take longer to plan than a few more arrays take to store.
limits.long_turn = 32
# An array that has been growing while a loop has asked for so many other values is an accumulator, and pins its terms.
limits.old_age = 12


class _Loop:
    fewest: tuple[int, int] | None = None  # the fewest live arrays and their site, while there is none yet


watch.due, watch.due_bytes = MAX_OPERATIONS, CHECK_BYTES


@answers
def check_pending(fresh: bool) -> None:
    """A `fresh` array stays out of a cut: its operands are still alive, and it may be half of an expression."""
    if watch.operations >= MAX_OPERATIONS:
        if watch.cut_site is None:
            _scout(fresh)
        if watch.cut_site == watch.site or watch.operations >= 2 * MAX_OPERATIONS:
            from lazyarr.engine import cuts  # Short programs make no cut.

            watch.cut_site, watch.operations = watch.site, 0
            _cut(cuts.DEEP, fresh)
    elif count_allocated() >= watch.due_bytes:
        _cut(None, fresh)


def _scout(fresh: bool) -> None:
    """Look for the site where a cut stores the fewest arrays, which is usually the start of a loop's statement."""
    live = len(watch.pending(most=SCOUTED)) - fresh
    if watch.operations == MAX_OPERATIONS or _Loop.fewest is None or live < _Loop.fewest[0]:
        _Loop.fewest = live, watch.site
    if watch.operations >= MAX_OPERATIONS + SCOUTED:
        watch.cut_site, _Loop.fewest = _Loop.fewest[1], None


def _cut(depth: int | None, fresh: bool = False) -> None:
    """Evaluate what pins memory, and what is `depth` operations deep."""
    from lazyarr.engine import cuts

    watch.due_bytes = count_allocated() + CHECK_BYTES
    live = watch.pending(kept=RECHECKED if depth else -1)[: -1 if fresh else None]
    for device, nodes in by_device((storage.node, storage.device) for storage in live).items():
        # Choosing takes longer than to store a few modest arrays too many.
        if not (depth == cuts.DEEP and all(policy.is_modest(node.size) for node in nodes)):
            nodes = cuts.choose(nodes, depth)
        evaluate_quietly(nodes, device)
    watch.due_bytes, watch.uncut = count_allocated() + CHECK_BYTES, 0 if depth else watch.uncut


@answers
def cut_stray_chains() -> None:
    _cut(2 * MAX_OPERATIONS)
