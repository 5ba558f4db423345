"""Cells: the one mutable thing. An array and its views share a cell, and a write points it at a new node."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from lazyarr.engine.settings import current
from lazyarr.frontend import borrowing
from lazyarr.graph.node import MAP, Node


class Cell:
    __slots__ = ("__weakref__", "device", "link", "node", "streak")

    link: Any  # of the kinds of cell below
    writeable = True

    def __init__(self, node: Node) -> None:
        self.node = node
        self.device = current().device
        self.streak = 0  # small operations on or towards this value since the last large one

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
