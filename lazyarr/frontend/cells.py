"""Cells: the one mutable thing. An array and its views share a cell, and a write points it at a new node."""

from __future__ import annotations

from typing import Any
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from lazyarr.engine.evaluation import lock
from lazyarr.engine.settings import current
from lazyarr.frontend import borrowing
from lazyarr.graph.layout import Layout
from lazyarr.graph.node import MAP, Node
from lazyarr.runtime.memory import address_of


class Cell:
    __slots__ = ("__weakref__", "device", "guests", "link", "node", "streak")

    link: Any  # of the kinds of cell below
    guests: list[ref[Any]]  # of an open cell
    writeable = True

    def __init__(self, node: Node) -> None:
        self.node = node
        self.device = current().device
        self.streak = 0  # small operations or rows since the last large one. If open: the guests that start a sweep.

    def home(self) -> Cell:
        """The cell that has the storage."""
        return self

    def narrow(self, stored: NDArray[Any]) -> NDArray[Any]:
        """This cell's elements, given the same elements of its home."""
        return stored


class Derived(Cell):
    __slots__ = ()

    def __init__(self, parent: Cell) -> None:
        self.link = parent
        self.device = parent.device
        self.streak = 0

    def home(self) -> Cell:
        return self.link.home()  # type: ignore[no-any-return]

    def narrow(self, stored: NDArray[Any]) -> NDArray[Any]:
        return self.link.narrow(stored)  # type: ignore[no-any-return]


class ReadOnly(Derived):
    __slots__ = ()
    writeable = False

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self.link.node  # type: ignore[no-any-return]


class Part(Derived):
    """The real or the imaginary parts of a complex cell."""

    __slots__ = ("name",)

    def __init__(self, parent: Cell, name: str) -> None:
        super().__init__(parent)
        self.name = name

    @property
    def writeable(self) -> bool:  # type: ignore[override]
        return self.link.writeable  # type: ignore[no-any-return]

    def narrow(self, stored: NDArray[Any]) -> NDArray[Any]:
        return getattr(stored, self.name)  # type: ignore[no-any-return]

    def _part(self, name: str) -> Node:
        whole: Node = self.link.node
        return Node(MAP, name, (whole,), whole.shape, whole.size, whole.dtype.type(0).real.dtype)

    @property
    def node(self) -> Node:
        return self._part(self.name)

    @node.setter
    def node(self, new: Node) -> None:
        whole: Node = self.link.node
        args = (new, self._part("imag")) if self.name == "real" else (self._part("real"), new)
        self.link.node = Node(MAP, "complex", args, whole.shape, whole.size, whole.dtype)


class Pinned(Cell):
    """What a cell becomes when its memory, `link`, gets a view that no layout describes. Writes then run at once."""

    __slots__ = ()

    @property
    def node(self) -> Node:  # type: ignore[override]
        return borrowing.node_for(self.link)


class Open(Cell):
    """What an evaluated cell that owns its storage becomes in a loop of small operations.

    Its `guests` are direct arrays on that storage, and its node is put aside in `link`. Nothing can come to depend
    on the node without asking for it, and asking makes the guests lazy again.
    """

    __slots__ = ()

    @staticmethod
    def take(cell: Cell) -> None:
        cell.link, cell.guests, cell.streak = cell.node, [], _GUESTS_BETWEEN_SWEEPS
        del cell.node
        cell.__class__ = Open

    def sweep(self) -> None:
        """Forget the guests that have died. Call when there are more than `streak`."""
        self.guests[:] = [x for x in self.guests if x() is not None]
        self.streak = 2 * len(self.guests) + _GUESTS_BETWEEN_SWEEPS

    def close(self) -> None:
        with lock:
            if type(self) is not Open:
                return
            node, guests = self.link, [guest for weak in self.guests if (guest := weak()) is not None]
            self.__class__ = Cell  # type: ignore[assignment]
            self.node, self.link, self.guests, self.streak = node, None, [], 0
            for guest in guests:
                host = guest._host
                if not host.size:
                    guest._host, guest._cell = np.ndarray(host.shape, host.dtype, bytearray(), 0, host.strides), None
                    continue
                if not hasattr(guest, "_shape"):  # It has never been lazy.
                    offset = (address_of(host) - address_of(node.buffer.memory)) // host.itemsize
                    strides = tuple([stride // host.itemsize for stride in host.strides])
                    guest._layout, guest._shape = Layout(host.shape, strides, offset), host.shape
                guest._host = None

    @property
    def node(self) -> Node:
        Open.close(self)  # Another thread may have just changed the class.
        return self.node

    @node.setter
    def node(self, new: Node) -> None:
        Open.close(self)
        self.node = new


# Most guests are slices that die at once. Sweeping this rarely costs each of them 20 ns.
_GUESTS_BETWEEN_SWEEPS = 256


def close(array: Any) -> None:
    """Make an array lazy again, if it is direct only because its cell is open."""
    if array._host is not None and type(array._cell) is Open:
        Open.close(array._cell)
