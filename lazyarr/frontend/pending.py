"""Keeps the pending graph bounded, by evaluating now and then what the user has not asked for yet.

A loop is cut where it was cut before, so that every cut finds the same graph and compiles nothing.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from weakref import ref

from lazyarr.engine import cuts
from lazyarr.engine.evaluation import evaluate
from lazyarr.engine.profiling import user_frame
from lazyarr.engine.settings import current
from lazyarr.frontend.cells import Cell
from lazyarr.graph.node import Node
from lazyarr.runtime.memory import Buffer, pool

# Operations recorded between cuts. It leaves room for a formula of several hundred to fuse whole.
MAX_OPERATIONS = 512
# Pinned memory is counted whenever this much more has been allocated.
CHECK_BYTES = 1 << 27
# So many of the latest arrays are looked at again next time: what they are made from may not have died yet.
RECHECKED = 64
# The first cut of a loop is put at the best of this many operations.
SCOUTED = 48
# Between two values that a loop asks for, so many operations take longer to plan than a few more arrays take to store,
LONG_TURN = 32
# if those are below this many times `eager_size`.
MAX_TURN_RATIO = 64


class _Watch:
    def __init__(self) -> None:
        self.cells: list[ref[Cell]] = []
        self.operations = 0  # since the last evaluation
        self.next_check = pool.allocated + CHECK_BYTES
        self.site: object = None  # of the last cut
        self.took_all: object = None  # the last cut, if it evaluated every pending array
        self.readers: deque[object] = deque(maxlen=16)  # the sites that have ended a long turn
        self.fewest: tuple[int, object] | None = None  # the site with the fewest live arrays, while there is none yet

    def check(self, fresh: bool) -> None:
        """A `fresh` array stays out of a cut: its operands are still alive, and it may be half of an expression."""
        due = self.operations >= MAX_OPERATIONS
        if due:
            frame = user_frame()
            site = (frame.f_code, frame.f_lasti, frame.f_back and frame.f_back.f_lasti)
            if self.site is None:
                self.scout(site, fresh)
            if self.site != site and self.operations < 2 * MAX_OPERATIONS:
                return
            self.site, self.operations = site, 0
        newest = [self.cells.pop()] if fresh else []
        self.cut(cuts.DEEP if due else None)
        self.cells += newest

    def scout(self, site: object, fresh: bool) -> None:
        """Look for the site where a cut stores the fewest arrays, which is usually the start of a loop's statement."""
        live = len({weak() for weak in self.cells[-SCOUTED:]} - {None}) - fresh
        if self.operations == MAX_OPERATIONS or self.fewest is None or live < self.fewest[0]:
            self.fewest = live, site
        if self.operations >= MAX_OPERATIONS + SCOUTED:
            self.site, self.fewest = self.fewest[1], None

    def end_turn(self, asked: Sequence[tuple[Node, str]]) -> None:
        """If a loop asks for a value on each turn, evaluate its other arrays too, so that each turn has one plan."""
        site = (frame := user_frame()).f_code, frame.f_lasti
        if site not in self.readers:
            self.readers.append(site)
            return
        limit = MAX_TURN_RATIO * current().eager_size
        cells = [cell.home() for weak in self.cells[-2 * self.operations :] if (cell := weak())]
        nodes = [x.node for x in cells if x.node.args and x.node.size < limit and x.device == "cpu"]
        wanted = [node for node, device in asked if device == "cpu"]
        if not set(wanted).issuperset(nodes):
            _evaluate_quietly(wanted + nodes, "cpu")

    def cut(self, depth: int | None) -> None:
        """Evaluate what pins memory, and what is `depth` operations deep."""
        live = list(dict.fromkeys(cell.home() for weak in self.cells if (cell := weak())))
        live = [cell for cell in live if cell.node.args]
        self.cells = [ref(cell) for cell in (live[-RECHECKED:] if depth else live)]
        for device, nodes in _by_device((cell.node, cell.device) for cell in live).items():
            turn = self.site, depth, [node.shape for node in nodes]
            if turn != self.took_all:  # Choosing takes as long as finding the plan.
                pinning, deep = cuts.choose(nodes, depth or cuts.DEEP)
                self.took_all = turn if self.site and depth and not pinning and deep == nodes else None
                nodes = pinning + deep if depth or pinning else []
            _evaluate_quietly(nodes, device)
        self.next_check = pool.allocated + CHECK_BYTES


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


class _Local(threading.local):
    def __init__(self) -> None:
        self.watch = _Watch()


_local = _Local()


def note(cell: Cell, fresh: bool = False) -> None:
    """Call when `cell` has been pointed at a new pending node, or is `fresh` with one."""
    watch = _local.watch
    watch.cells.append(ref(cell))
    watch.operations = operations = watch.operations + 1
    if operations >= MAX_OPERATIONS or pool.allocated >= watch.next_check:
        watch.check(fresh)


def count(operations: int) -> None:
    """Call for operations that no array has been made for."""
    _local.watch.operations += operations


class _Blind(_Watch):
    def check(self, fresh: bool) -> None:
        pass


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For recording what will never be computed."""
    watch, _local.watch = _local.watch, _Blind()
    try:
        yield
    finally:
        _local.watch = watch


def compute(placed: Sequence[tuple[Node, str]], export: bool = False) -> dict[Node, Buffer]:
    """Evaluate nodes for the user, each on its device.

    Cuts are counted from here, so a function that is called again is cut as before.
    """
    watch = _local.watch
    if watch.operations >= LONG_TURN:
        watch.end_turn(() if export else placed)
    watch.operations, watch.site, watch.took_all = 0, None, None
    if len(watch.cells) > 4 * MAX_OPERATIONS:  # A chain that none of these evaluations reaches may be growing.
        watch.cut(2 * MAX_OPERATIONS)
    if len(placed) == 1:
        ((node, device),) = placed
        return evaluate((node,), device, export)
    handed = {}
    for device, nodes in _by_device(placed).items():
        handed.update(evaluate(nodes, device, export))
    return handed
