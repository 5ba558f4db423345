"""Keeps the pending graph bounded, by evaluating now and then what the user has not asked for yet.

A loop is cut where it was cut before, so that every cut finds the same graph and compiles nothing. A place in a loop is
known by the operations that lead up to it, its `site`.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from lazyarr.core.buffer import Buffer, count_allocated
from lazyarr.core.context import answers
from lazyarr.core.storage import watch
from lazyarr.frontend import policy
from lazyarr.frontend.deferring import deferred
from lazyarr.graph.node import Node

evaluate: Callable[..., dict[Node, Buffer]] = deferred("engine.evaluation", "evaluate")

# Operations recorded between cuts. It leaves room for a formula of several hundred to fuse whole.
MAX_OPERATIONS = 512
# Pinned memory is counted whenever this much more has been allocated.
CHECK_BYTES = 1 << 27
# So many of the latest arrays are looked at again next time: what they are made from may not have died yet.
RECHECKED = 64
# The first cut of a loop is put at the best of this many operations.
SCOUTED = 48
# Between two values that a loop asks for, so many operations take longer to plan than a few more arrays take to store.
LONG_TURN = 32


class _Loop:
    site: int | None = None  # of the last cut
    fewest: tuple[int, int] | None = None  # the fewest live arrays and their site, while there is none yet
    readers: deque[int] = deque(maxlen=16)  # noqa: RUF012  The sites that have ended a long turn.
    uncut = 0  # operations that evaluations have counted off since the last cut


watch.due, watch.due_bytes = MAX_OPERATIONS, CHECK_BYTES


@answers
def check_pending(fresh: bool) -> None:
    """A `fresh` array stays out of a cut: its operands are still alive, and it may be half of an expression."""
    if watch.operations >= MAX_OPERATIONS:
        if _Loop.site is None:
            _scout(fresh)
        if _Loop.site == watch.site or watch.operations >= 2 * MAX_OPERATIONS:
            from lazyarr.engine import cuts  # Short programs make no cut.

            _Loop.site, watch.operations = watch.site, 0
            _cut(cuts.DEEP, fresh)
    elif count_allocated() >= watch.due_bytes:
        _cut(None, fresh)


def _scout(fresh: bool) -> None:
    """Look for the site where a cut stores the fewest arrays, which is usually the start of a loop's statement."""
    live = len(watch.pending(most=SCOUTED)) - fresh
    if watch.operations == MAX_OPERATIONS or _Loop.fewest is None or live < _Loop.fewest[0]:
        _Loop.fewest = live, watch.site
    if watch.operations >= MAX_OPERATIONS + SCOUTED:
        _Loop.site, _Loop.fewest = _Loop.fewest[1], None


def _cut(depth: int | None, fresh: bool = False) -> None:
    """Evaluate what pins memory, and what is `depth` operations deep."""
    from lazyarr.engine import cuts

    watch.due_bytes = count_allocated() + CHECK_BYTES
    live = watch.pending(kept=RECHECKED if depth else -1)[: -1 if fresh else None]
    for device, nodes in _by_device((storage.node, storage.device) for storage in live).items():
        # Choosing takes longer than to store a few modest arrays too many.
        if not (depth == cuts.DEEP and all(policy.is_modest(node.size) for node in nodes)):
            nodes = cuts.choose(nodes, depth)
        _evaluate_quietly(nodes, device)
    watch.due_bytes, _Loop.uncut = count_allocated() + CHECK_BYTES, 0 if depth else _Loop.uncut


def _end_turn(asked: Sequence[tuple[Node, str]]) -> None:
    """If a loop asks for a value on each turn, evaluate its other arrays too, so that each turn has one plan."""
    if watch.site not in _Loop.readers:
        _Loop.readers.append(watch.site)
        return
    latest = watch.pending(most=watch.operations)
    nodes = [x.node for x in latest if policy.is_modest(x.node.size // 2) and x.device == "cpu"]
    wanted = [node for node, device in asked if device == "cpu"]
    if not set(wanted).issuperset(nodes):
        _evaluate_quietly(wanted + nodes, "cpu")


@answers
def compute_smaller_than(size: int) -> None:
    """Of the latest pending arrays."""
    _evaluate_quietly(
        [x.node for x in watch.pending(most=RECHECKED) if x.node.size <= size and x.device == "cpu"], "cpu"
    )


def _by_device(placed: Iterable[tuple[Node, str]]) -> dict[str, list[Node]]:
    nodes: dict[str, list[Node]] = {}
    for node, device in dict(placed).items():
        nodes.setdefault(device, []).append(node)
    return nodes


def _evaluate_quietly(nodes: Sequence[Node], device: str) -> None:
    """An error belongs to whoever asks for the array, so the array stays pending until then."""
    try:
        evaluate(nodes, device)
    except Exception:  # A user's scalar function may raise anything.
        for node in nodes:
            with contextlib.suppress(Exception):
                evaluate([node], device)


def compute(placed: Sequence[tuple[Node, str]], export: bool = False, asked: bool = False) -> dict[Node, Buffer]:
    """Evaluate nodes, each on its device. They are `asked` for if the user has called `eval` or `get`.

    Cuts are counted from here, so a function that is called again is cut as before.
    """
    if watch.operations >= LONG_TURN and not asked:
        _end_turn(placed)
    _Loop.uncut += watch.operations
    watch.operations, _Loop.site = 0, None
    if len(placed) == 1:
        handed = evaluate(placed[0][:1], placed[0][1], export, asked)
    else:
        handed = {}
        for device, nodes in _by_device(placed).items():
            handed.update(evaluate(nodes, device, export, asked))
    if _Loop.uncut > 4 * MAX_OPERATIONS:  # A chain that none of these evaluations reaches may be growing.
        _cut(2 * MAX_OPERATIONS)
    return handed
