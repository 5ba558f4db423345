"""The mesh that users hold."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from lazyarr.compact.windows import Indices
from lazyarr.engine.settings import current, working_on
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange.pickling import opened
from lazyarr.mesh import topology
from lazyarr.mesh.relations import Relation, read_only

VERSION = 1  # of pickles
# Two vertices' numbers make one key of 64 bits.
MAX_VERTICES = 1 << 31


class Mesh:
    """Triangles or tetrahedra, as an array with the vertices of a cell in each row, or as one of meshio's meshes.

    `points` has a row for each vertex. Without it, the vertices are those up to the highest that a cell has.
    A mesh never changes. Its edges, faces and relations are found when they are first asked for.
    """

    __module__ = "lazyarr.mesh"

    def __init__(self, cells: Any, points: Any = None) -> None:
        if hasattr(cells, "cells_dict"):
            cells, points = _solid_or_surface(cells.cells_dict), cells.points if points is None else points
        self.device: str = cells.device if isinstance(cells, Array) else current().device
        self.points = None if points is None else self._array(points)
        self._cells, self._vertices = _checked(np.asarray(cells), self.points)
        self._relations: dict[tuple[int, int], Relation] = {}
        self._parts: dict[tuple[int, int], tuple[Indices, Indices]] = {}
        # For the result of `reordered`: the old number of each vertex and cell.
        self.vertex_order = self.cell_order = None

    def _array(self, values: Any) -> Any:
        with working_on(self.device):
            return read_only(np.asarray(values))

    @functools.cached_property
    def cells(self) -> Any:
        return self._array(self._cells)

    @functools.cached_property
    def edges(self) -> Any:
        """The two vertices of each edge, the lower first."""
        return self._array(self._elements(2))

    @functools.cached_property
    def faces(self) -> Any:
        """The three vertices of each face. The faces of a triangle mesh are its cells."""
        return self._array(self._elements(3))

    def count(self, kind: str) -> int:
        """The number of elements of a kind: "vertex", "edge", "face" or "cell"."""
        return self._count(self._corners(kind))

    def relation(self, source: str, target: str) -> Relation:
        """For each element of the kind `source`, those of the kind `target` that it contains or lies in.

        Within a kind, vertices are related by an edge, edges by a vertex, faces by an edge and tetrahedra by a face.
        """
        key = self._corners(source), self._corners(target)
        if key not in self._relations:
            with working_on(self.device):
                self._relations[key] = Relation(*self._pairs(*key))
        return self._relations[key]

    def reordered(self) -> Mesh:
        """The same mesh, renumbered so that neighbours have close numbers. `x[new.vertex_order]` renumbers data."""
        vertices = topology.local_order(self._pairs(1, 1), self._elements(2))
        numbers = np.empty_like(vertices)
        numbers[vertices] = np.arange(len(vertices))
        cells = np.argsort(numbers[self._cells].min(axis=1), kind="stable")
        state = {"cells": numbers[self._cells[cells]], "vertex_order": vertices, "cell_order": cells}
        mesh = object.__new__(Mesh)
        with working_on(self.device):
            points = None if self.points is None else np.asarray(self.points)[vertices]
            mesh.__setstate__(state | {"version": VERSION, "points": points})
        return mesh

    def __repr__(self) -> str:
        kind = "triangles" if self._cells.shape[1] == 3 else "tetrahedra"
        return f"<mesh of {len(self._cells):,} {kind} on {self._vertices:,} vertices>"

    def __getstate__(self) -> dict[str, Any]:
        optional = {name: getattr(self, name) for name in ("points", "vertex_order", "cell_order")}
        return {"version": VERSION, "cells": self._cells} | {
            k: x if x is None else np.array(x) for k, x in optional.items()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, VERSION, "mesh")
        Mesh.__init__(self, state["cells"], state["points"])
        if state["vertex_order"] is not None:
            self.vertex_order, self.cell_order = self._array(state["vertex_order"]), self._array(state["cell_order"])
            self._vertices = len(state["vertex_order"])

    # From here on, a kind of element is the number of its corners.

    def _corners(self, kind: str) -> int:
        kinds = {"vertex": 1, "edge": 2, "face": 3, "cell": int(self._cells.shape[1])}
        if kind not in kinds:
            raise ValueError(f"a kind of element is one of {', '.join(map(repr, kinds))}, not {kind!r}")
        return kinds[kind]

    def _count(self, kind: int) -> int:
        return self._vertices if kind == 1 else len(self._elements(kind))

    def _elements(self, kind: int) -> Indices:
        return self._cells if kind == self._cells.shape[1] else self._split(self._cells.shape[1], kind)[0]

    def _split(self, kind: int, part: int) -> tuple[Indices, Indices]:
        if (kind, part) not in self._parts:
            self._parts[kind, part] = topology.parts_of(self._elements(kind), part)
        return self._parts[kind, part]

    def _table(self, kind: int, part: int) -> Indices:
        return self._elements(kind) if part == 1 else self._split(kind, part)[1]

    def _pairs(self, source: int, target: int) -> topology.Pairs:
        if source > target:
            table = self._table(source, target)
            return np.arange(len(table) + 1) * table.shape[1], table.ravel()
        if source < target:
            return topology.inverse(self._table(target, source), self._count(source))
        shared = source - 1 or 2
        return topology.neighbours(self._pairs(source, shared), self._pairs(shared, source))


def _solid_or_surface(cells: dict[str, Any]) -> Any:
    """A file may list a solid's surface, lines and corners as well."""
    kind = "tetra" if "tetra" in cells else "triangle"
    if (others := cells.keys() - {"tetra", "triangle", "line", "vertex"}) or kind not in cells:
        found = ", ".join(sorted(others or cells)) or "no cells"
        raise ValueError(f"a mesh is made of triangles or tetrahedra, and this has {found}")
    return cells[kind]


def _checked(cells: Any, points: Any) -> tuple[Indices, int]:
    """A copy of the cells, and the number of vertices."""
    if cells.ndim != 2 or cells.shape[1] not in (3, 4):
        raise ValueError(f"cells must have a row of 3 or 4 vertices for each cell, not the shape {cells.shape}")
    if cells.dtype.kind not in "iu":
        raise TypeError(f"cells must hold integers, not {cells.dtype}")
    if points is not None and points.ndim != 2:
        raise ValueError(f"points must have a row for each vertex, not the shape {points.shape}")
    count = MAX_VERTICES if points is None else len(points)
    for cell, corner in np.argwhere((cells < 0) | (cells >= count))[:1]:
        raise IndexError(f"cell {cell} has the vertex {cells[cell, corner]}, which is not from 0 to {count - 1}")
    for cell, _ in np.argwhere(np.diff(np.sort(cells, axis=1)) == 0)[:1]:
        raise ValueError(f"cell {cell} is degenerate: its vertices {cells[cell].tolist()} are not all different")
    cells = cells.astype(np.int64)
    return cells, int(cells.max(initial=-1)) + 1 if points is None else count
