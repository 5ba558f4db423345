"""Read-only views of an array's storage for NumPy's users, kept apart from every other array.

The flag alone is not enough: wrappers made by f2py write through it, as SciPy's do with `overwrite_a=True`.
"""

from __future__ import annotations

from sys import getrefcount
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.evaluation import lock
from lazyarr.frontend import hosting
from lazyarr.frontend.array import Array
from lazyarr.frontend.cells import Cell
from lazyarr.graph.node import Node, stored
from lazyarr.graph.tape import tapes
from lazyarr.runtime.memory import Buffer, allocate

# It is filled before a cell becomes plain and emptied after, since other threads read it without the lock.
_NODE_SLOT = vars(Cell)["node"]


class Exposed(Cell):
    """What a cell becomes when a library has a snapshot on its storage. Its node is put aside in `link`.

    Whoever asks for the node may come to depend on it, and so gets a copy unless the snapshot has died.
    """

    __slots__ = ()

    @staticmethod
    def take(cell: Cell) -> None:
        cell.link, cell.__class__ = cell.node, Exposed
        _NODE_SLOT.__delete__(cell)

    def restore(self) -> None:
        _NODE_SLOT.__set__(self, self.link)
        self.__class__, self.link = Cell, None  # type: ignore[assignment]

    @property
    def node(self) -> Node:
        with lock:
            if type(self) is Exposed:
                self.restore()
                if self.node.buffer.is_shared():
                    hosting.copy_storage(self)
        return self.node

    @node.setter
    def node(self, new: Node) -> None:
        with lock:
            if type(self) is Exposed:
                self.restore()
            self.node = new


def _holders(cell: Cell) -> tuple[int, int]:
    """Other arrays hold the node, and equal expressions that were computed together hold the buffer."""
    return getrefcount(cell.node), getrefcount(cell.node.buffer)


_ALONE = _holders(Cell(stored(allocate(1), (), np.dtype(np.bool_))))


def snapshot(array: Array, for_library: bool) -> NDArray[Any]:
    """A write to it can reach no array but this one and its views: none that exists, nor `for_library` a later one."""
    with lock:
        if array._cell and type(cell := array._cell.home()) is Exposed:
            cell.restore()
            host = hosting.frozen(array)
            Exposed.take(cell)
            return host
        host = hosting.frozen(array)
        if array._host is not None or type(cell := array._cell.home()) is not Cell or cell.node.buffer is None:
            return host  # It is a copy, or memory that the user has asked to share.
        on_host, shared = type(cell.node.buffer) is Buffer, _holders(cell) != _ALONE
        if not (shared or for_library) or (on_host and cell.node.buffer.borrowed):
            return host
        if tapes or not on_host or 2 * array.size < cell.node.size:  # A loop over rows must not copy all at each.
            host = host.copy("K")
            host.flags.writeable = False
            return host
        if shared:
            hosting.copy_storage(cell)
            host = hosting.frozen(array)
        if for_library:
            Exposed.take(cell)
        return host
