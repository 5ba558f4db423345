"""Keeps the pending graph bounded, by evaluating now and then what the user has not asked for yet.

A loop is cut where it was cut before, so that every cut finds the same graph and compiles nothing.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from weakref import ref

from lazyarr.engine import cuts
from lazyarr.engine.evaluation import evaluate
from lazyarr.engine.profiling import user_frame
from lazyarr.frontend.cells import Cell
from lazyarr.graph.node import Node
from lazyarr.runtime.memory import Buffer, pool

# Operations recorded between cuts. It leaves room for a formula of several hundred to fuse whole.
MAX_OPERATIONS = 512
# Pinned memory is counted whenever this much more has been allocated.
CHECK_BYTES = 1 << 27
# So many of the latest arrays are looked at again next time: what they are made from may not have died yet.
RECHECKED = 64


class _Watch:
    def __init__(self) -> None:
        self.cells: list[ref[Cell]] = []
        self.operations = 0  # since the last evaluation
        self.next_check = pool.allocated + CHECK_BYTES
        self.site: object = None  # of the last cut

    def check(self) -> None:
        due = self.operations >= MAX_OPERATIONS
        if due:
            frame = user_frame()
            site = (frame.f_code, frame.f_lasti, frame.f_back and frame.f_back.f_lasti)
            if self.site not in (None, site) and self.operations < 2 * MAX_OPERATIONS:
                return
            self.site, self.operations = site, 0
        live = list(dict.fromkeys(cell.home() for weak in self.cells if (cell := weak())))
        live = [cell for cell in live if cell.node.args]
        self.cells = [ref(cell) for cell in (live[-RECHECKED:] if due else live)]
        pinning, deep = cuts.choose(list(dict.fromkeys(cell.node for cell in live)))
        _evaluate_quietly(pinning + deep if due or pinning else [])
        self.next_check = pool.allocated + CHECK_BYTES


def _evaluate_quietly(nodes: Sequence[Node]) -> None:
    """An error belongs to whoever asks for the array, so the array stays pending until then."""
    try:
        evaluate(nodes)
    except (IndexError, ValueError, MemoryError):
        for node in nodes:
            with contextlib.suppress(IndexError, ValueError, MemoryError):
                evaluate([node])


class _Local(threading.local):
    def __init__(self) -> None:
        self.watch = _Watch()


_local = _Local()


def note(cell: Cell) -> None:
    """Call when `cell` has been pointed at a new pending node."""
    watch = _local.watch
    watch.cells.append(ref(cell))
    watch.operations += 1
    if watch.operations >= MAX_OPERATIONS or pool.allocated >= watch.next_check:
        watch.check()


def compute(nodes: Sequence[Node], export: bool = False) -> dict[Node, Buffer]:
    """Evaluate for the user. Cuts are counted from here, so a function that is called again is cut as before."""
    watch = _local.watch
    watch.operations = 0
    if len(watch.cells) > 4 * MAX_OPERATIONS:
        # These may be side results that no evaluation has reached.
        watch.cells = [weak for weak in watch.cells if (cell := weak()) and cell.node.args]
        if len(watch.cells) > 2 * MAX_OPERATIONS:
            watch.operations = 2 * MAX_OPERATIONS
    return evaluate(nodes, export)
