"""Two passes that let a derivative be written simply: one removes what is not needed, and one makes SSA of cells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lazyarr.autodiff.programs.activity import reachable
from lazyarr.autodiff.programs.coding import Coder, rewritten, zero
from lazyarr.kernels.divergence import is_certain
from lazyarr.kernels.pausing import goto
from lazyarr.scalar.program import (
    Atomic,
    Barrier,
    Compute,
    Fail,
    Jump,
    Label,
    Load,
    Loop,
    Memory,
    Number,
    Program,
    Statement,
    Store,
    Variable,
    defines,
    jumps_out,
    pruned,
    reads,
    substituted,
    walk,
)

# The space of a memory that is one variable, which starts at zero.
CELL = "cell"


def sliced(program: Program, kept: Iterable[Memory]) -> Program:
    """Only what its results and the `kept` memories depend on. It need not fail or print where the program does."""
    sources: dict[Any, list[Any]] = defaultdict(list)

    def visit(body: Sequence[Statement], scope: int | None) -> None:
        """The number of a loop stands for all that steers it."""
        for x in body:
            if isinstance(x, Loop):
                sources[x.label.number] += [scope, *reads(x), *(x.grid.indices if x.grid else ())]
                has_barriers = not x.grid and any(isinstance(inner, Barrier) for inner in walk(x.body))
                if has_barriers or len({jump.label.number for jump in jumps_out([x])}) != 1:
                    sources[scope].append(x.label.number)
                visit(x.body, x.label.number)
            elif isinstance(x, Jump):
                sources[scope].append(x.condition)
                for param, arg in zip(x.label.params, x.args):
                    sources[param] += [arg, scope]
            elif isinstance(x, Fail):
                sources[scope] += reads(x)
                visit(x.body, scope)
            if isinstance(x, Compute | Load | Atomic):
                sources[x.target] += [*reads(x), scope, None if isinstance(x, Compute) else x.place.memory]
            if isinstance(x, Store | Atomic):
                sources[x.place.memory] += [*reads(x), scope]

    def remaining(x: Statement) -> list[Statement]:
        if isinstance(x, Loop) and x.label.number not in live:
            end = jumps_out([x])[0].label
            return [x.label, goto(end, *[None] * len(end.params))]
        return [] if isinstance(x, Store | Atomic) and x.place.memory not in live else [x]

    visit(program.body, None)
    live = reachable([None, *program.results, *kept], sources)
    return pruned(program._replace(body=rewritten(program.body, remaining)), live)


def promoted(program: Program) -> Program:
    """With parameters in place of cells, and without code that nothing reaches. Each variable gets its true depth."""
    promoter = _Promoter(program)
    promoter.run(program.body)
    return program._replace(body=promoter.body, results=substituted(program.results, promoter.names))


_Cells = dict[Memory, Number]


class _Promoter(Coder):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.names: dict[Variable, Number] = {}
        self.cells: _Cells | None = {}  # None where nothing reaches
        self.arrivals: dict[int, list[tuple[Jump, _Cells]]] = defaultdict(list)

    def run(self, body: Sequence[Statement]) -> None:
        for x in body:
            if isinstance(x, Label):
                self.body += [label] if (label := self.meet(x, ())[0]) else []
            elif isinstance(x, Loop):
                self.loop(x)
            elif self.cells is not None:
                self.statement(x, self.cells)

    def define(self, variables: Iterable[Variable]) -> None:
        self.names |= {x: Variable(x.number, x.kinds, self.depth) for x in variables}

    def statement(self, x: Statement, cells: _Cells) -> None:
        if isinstance(x, Load) and x.place.memory.space == CELL:
            self.names[x.target] = _value(cells, x.place.memory)
        elif isinstance(x, Store) and x.place.memory.space == CELL:
            self.cells = cells | {x.place.memory: substituted(x.value, self.names)}
            if x.value == zero(x.place.memory.dtype):
                del self.cells[x.place.memory]
        else:
            self.define(defines(x))
            self.body.append(x := substituted(x, self.names))
            if isinstance(x, Jump):
                self.arrivals[x.label.number].append((x, cells))
                self.cells = None if is_certain(x.condition) else cells

    def meet(self, old: Label, stored: Collection[Memory]) -> tuple[Label | None, list[Memory]]:
        """The label with parameters for the cells that are `stored` later or differ between its jumps, and those."""
        if not (arrivals := self.arrivals[old.number]):
            self.cells = None
            return None, []
        self.cells, changing = {}, []
        for cell in dict.fromkeys([*stored, *(x for _, cells in arrivals for x in cells)]):
            value, *others = {_value(cells, cell) for _, cells in arrivals}
            if others or cell in stored or getattr(value, "depth", 0) > self.depth:
                value = self.variable((cell.dtype.type,))
                changing.append(cell)
            self.cells[cell] = value
        self.define(old.params)
        label = Label(old.number, (*substituted(old.params, self.names), *(self.cells[x] for x in changing)))  # type: ignore[arg-type]
        self.complete(label, changing)
        return label, changing

    def complete(self, label: Label, changing: Sequence[Memory]) -> None:
        for jump, cells in self.arrivals.pop(label.number, ()):
            jump.label, jump.args = label, [*jump.args, *(_value(cells, x) for x in changing)]

    def loop(self, loop: Loop) -> None:
        stores = (x.place.memory for x in walk(loop.body) if isinstance(x, Store))
        self.depth += 1
        label, changing = self.meet(loop.label, dict.fromkeys(x for x in stores if x.space == CELL))
        if label:
            with self.aside() as body:
                self.run(loop.body)
            self.complete(label, changing)
            self.body.append(Loop(label, body, *substituted(loop[2:], self.names)))
        self.depth, self.cells = self.depth - 1, None


def _value(cells: _Cells, cell: Memory) -> Number:
    return cells.get(cell) or zero(cell.dtype)
