"""Turns a group into phases: one for each cell of its nest."""

from __future__ import annotations

from lazyarr.fusion.groups import Group, output_layout
from lazyarr.fusion.partition import own_reads
from lazyarr.fusion.vertices import Vertex
from lazyarr.fusion.walks import Walk, reads
from lazyarr.graph.layout import Layout, Shape
from lazyarr.graph.node import BUFFER, GATHER, INDEX, MAP, REDUCE, REQUIRE, SCALAR, SCATTER
from lazyarr.ir.kernel import PARALLEL, REDUCED, Access, Output, Phase, Term

NO_SLOT = -1


def lower_group(group: Group) -> list[Phase]:
    phases = [_Cell(group, corner, extents).phase() for corner, extents in group.cells()]
    parts = len(group.parts())
    return phases if parts == 1 else [*phases, _total([x for x in group.stored if x.loops], parts)]


def _total(reductions: list[Vertex], parts: int) -> Phase:
    """Each cell of a divided reduction has left its result in a spare buffer."""
    size = reductions[0].size
    terms = tuple(Term("load", x.dtype, access=Access(x.spare, x.dtype, 0, (1, size))) for x in reductions)
    outputs = tuple(
        Output("reduce", Access(x.slot, x.dtype, 0, (1, 0)), (number,), x.attr.reducer, x.dtype)
        for number, x in enumerate(reductions)
    )
    return Phase((size, parts), PARALLEL + REDUCED, terms, outputs)


class _Cell:
    def __init__(self, group: Group, corner: Shape, extents: Shape) -> None:
        self.group, self.corner, self.extents = group, corner, extents
        self.terms: list[Term] = []
        self.numbers: dict[object, int] = {}  # of the distinct terms
        self.lowered: dict[tuple[Vertex, Walk], int] = {}

    def clip(self, layout: Layout) -> Walk:
        """The part of a walk over the whole nest that lies in this cell."""
        offset = layout.offset + sum(a * b for a, b in zip(self.corner, layout.strides))
        strides = tuple(stride * (n > 1) for stride, n in zip(layout.strides, self.extents))
        return Walk(self.corner, Layout(self.extents, strides, offset))

    def phase(self) -> Phase:
        outputs = tuple(self.output(vertex) for vertex in reversed(self.group.stored))
        return Phase(self.extents, self.group.roles, tuple(self.terms), outputs, self.group.hints)

    def output(self, vertex: Vertex) -> Output:
        group, walk = self.group, self.clip(self.group.walk.layout)
        access = _access(vertex, self.clip(output_layout(group, vertex)))
        if not (group.patch or vertex.loops):
            return Output("store", access, (self.term(vertex, walk),))
        args = tuple(self.term(*read) for read in own_reads(group, vertex, walk))
        if vertex.kind == SCATTER:
            kind = "place" if vertex.attr.unique else "scatter"
            return Output(kind, access, args, vertex.attr.reducer, vertex.dtype, vertex.size)
        if group.patch:
            return Output("store", access, args)
        if len(parts := group.parts()) > 1:
            part = parts.index(tuple(start for start, role in zip(self.corner, group.roles) if role == REDUCED))
            access = access._replace(slot=vertex.spare, offset=access.offset + part * vertex.size)
        return Output(vertex.kind, access, args, vertex.attr.reducer, vertex.args[0].dtype)

    def term(self, vertex: Vertex, walk: Walk) -> int:
        """The number of the term for `vertex` along `walk`, after those of all that it reads."""
        stack = [((vertex, walk), self.operands(vertex, walk))]
        while stack:
            current, operands = stack[-1]
            missing = next((x for x in operands[current[0].kind == GATHER :] if x not in self.lowered), None)
            if missing:
                stack.append((missing, self.operands(*missing)))
            else:
                stack.pop()
                self.lowered[current] = self.build(*current, operands)
        return self.lowered[vertex, walk]

    def is_loaded(self, vertex: Vertex) -> bool:
        return vertex.kind == BUFFER or vertex.group not in (None, self.group)

    def operands(self, vertex: Vertex, walk: Walk) -> list[tuple[Vertex, Walk]]:
        found = [] if vertex.is_leaf or self.is_loaded(vertex) else reads(vertex, walk)
        assert found is not None
        return found

    def build(self, vertex: Vertex, walk: Walk, operands: list[tuple[Vertex, Walk]]) -> int:
        dtype = vertex.dtype
        if self.is_loaded(vertex):
            return self.add(Term("load", dtype, access=_access(vertex, walk)))
        if vertex.kind == SCALAR:
            return self.add(Term("scalar", dtype, access=_access(vertex, walk)))
        if vertex.kind == INDEX:
            return self.add(Term("index", dtype, access=_access(vertex, walk)._replace(slot=NO_SLOT)))
        if vertex.kind == GATHER:
            return self.add(Term("load", dtype, (self.lowered[operands[1]],), access=_access(*operands[0])))
        args = tuple(self.lowered[x] for x in operands)
        if vertex.kind == MAP:
            return self.add(Term("apply", dtype, args, vertex.attr))
        if vertex.kind == REDUCE:
            return self.add(Term("fold", dtype, args, vertex.attr.reducer))
        if vertex.kind == REQUIRE:
            return self.add(
                Term("require", dtype, args, access=Access(vertex.slot, dtype, 0, (0,) * len(self.extents)))
            )
        (passed,) = args  # A view or an update only chooses the element.
        return passed

    def add(self, term: Term) -> int:
        if term not in self.numbers:
            self.numbers[term] = len(self.terms)
            self.terms.append(term)
        return self.numbers[term]


def _access(vertex: Vertex, walk: Walk) -> Access:
    return Access(vertex.slot, vertex.dtype, walk.layout.offset, walk.layout.strides)
