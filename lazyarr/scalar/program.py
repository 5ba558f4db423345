"""A scalar function as a typed program: operations on variables that are set once, and jumps that carry values."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from lazyarr.ir.ssa import Native
from lazyarr.ops.elements import COMPUTED, DType

# The type of a number, as Python sees it. A value has several if that depends on the path taken.
Kinds: TypeAlias = tuple[type, ...]
Result = TypeVar("Result")

SPACES = ARGUMENT, LOCAL, SHARED, SERIAL = "argument", "local", "shared", "serial"
# The `Compute` that asks whether the device has matrix units, and the `Atomic` by which a group uses them.
HAS_UNITS, ON_UNITS = "has_matrix_units", "mma"
DIALECTS = ("cpu", "opencl", "cuda")
PYTHON_KINDS: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
NUMBER_TYPES = frozenset({*PYTHON_KINDS.values(), *(np.dtype(x).type for x in "?bBhHiIlLqQefdFD")})


class Unsupported(Exception):
    """The function cannot be compiled, for the reason given. `place` is a line of it."""

    place = ""

    def __str__(self) -> str:
        return f"{self.args[0]} ({self.place})" if self.place else str(self.args[0])


class Field(NamedTuple):
    """A number in a message, which a running kernel gives as one 64-bit word, or two."""

    kind: type
    spec: str


class Site(NamedTuple):
    """A line that can fail or print, and what it says."""

    parts: tuple[str | Field, ...]
    place: str
    error: type[BaseException] = ValueError

    def __str__(self) -> str:
        reason = "".join(x if isinstance(x, str) else "..." for x in self.parts)
        return f"{reason} ({self.place})" if self.place else reason


def remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """Cache a translation, and its refusal too."""

    @functools.lru_cache(256)
    def attempt(*args: Any) -> Result | Unsupported:
        try:
            return function(*args)
        except Unsupported as refusal:
            return Unsupported(str(refusal))

    def recall(*args: Any) -> Result:
        if isinstance(outcome := attempt(*args), Unsupported):
            raise Unsupported(str(outcome))
        return outcome

    return recall


def union(kinds: Any) -> Kinds:
    return tuple(sorted(set(kinds), key=repr))


def describe(kinds: Kinds) -> str:
    return " or ".join(kind.__name__ for kind in kinds)


@functools.cache
def held_as(kinds: Kinds) -> DType:
    """The dtype in which a kernel holds a value of any of these types."""
    dtype: DType = np.result_type(*(kind(1) for kind in kinds))
    if dtype not in COMPUTED or (dtype.kind == "f" and all(np.dtype(kind).kind in "biu" for kind in kinds)):
        raise Unsupported(f"no dtype holds {describe(kinds)}")
    return dtype


class Known:
    """What is known before the kernel runs: a literal, or something that is no number, such as a function."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.kinds: Kinds = (type(value),) if type(value) in NUMBER_TYPES else ()
        # The spelling tells -0.0 from 0.0, and finds a NaN again.
        self._key = (type(value), repr(np.asarray(value).item()) if self.kinds else value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Known) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(self._key)


@dataclass(frozen=True)
class Variable:
    number: int
    kinds: Kinds
    depth: int = 0  # of the loops around its definition. It cannot be read once one of them has ended.

    def __hash__(self) -> int:
        return self.number


Number: TypeAlias = Variable | Known


def dtype_of(number: Number) -> DType:
    return held_as(number.kinds)


class Label(NamedTuple):
    """The lanes that have jumped here go on, and `params` have the values that each of them brought."""

    number: int
    params: tuple[Variable, ...]


class Foreign(NamedTuple):
    """An operation that is a function in each device's own language."""

    natives: tuple[tuple[str, Native], ...]  # by dialect


class Compute(NamedTuple):
    """`op` is from the op table or `checked`. With a `site` it has Python's meaning, and may fail there."""

    target: Variable
    op: str | Foreign
    args: tuple[Number, ...]
    site: int | None


class Fail(NamedTuple):
    """Where `condition` holds, `body` runs, which has no jumps, and gives the `words` of the message."""

    condition: Number
    site: int
    words: tuple[Number, ...] = ()
    body: tuple[Statement, ...] = ()


class Memory(NamedTuple):
    """`space` is ARGUMENT, LOCAL to a thread, SHARED by a group, or SERIAL if it was made outside parallel loops.

    A kernel's stages have further ones.
    """

    space: str
    number: int
    dtype: DType


class Axis(NamedTuple):
    """With a `site`, a negative index counts from the end, and one that is out of range fails there."""

    index: Number  # type: ignore[assignment]
    extent: Number
    stride: Number
    site: int | None


class Place(NamedTuple):
    """The element at `offset` plus the index of each axis times its stride."""

    memory: Memory
    offset: Number
    axes: tuple[Axis, ...] = ()


class Load(NamedTuple):
    target: Variable
    place: Place


class Store(NamedTuple):
    place: Place
    value: Number


class Atomic(NamedTuple):
    """The element becomes `op(element, *args)`, and `target` what it was."""

    target: Variable
    op: str
    place: Place
    args: tuple[Number, ...]


class Barrier(NamedTuple):
    """All threads of the group get here before any goes on. Others may look at the `published` values meanwhile."""

    site: int
    published: tuple[Number, ...] = ()


@dataclass
class Jump:
    """Lanes leave where `condition` holds. The rest is filled in when all the jumps to one place are known."""

    condition: Number
    site: int | None  # where it fails if a value does not fit the type of its parameter
    label: Label = Label(-1, ())  # noqa: RUF009
    args: list[Number | None] = field(default_factory=list)  # None for a variable that is not set


class Grid(NamedTuple):
    """The iterations of a loop are independent, and `indices` count them in C order, each up to its extent.

    The last indices, one for each of `threads`, are those of a thread in its group, and have no entry in `extents`.
    """

    indices: tuple[Variable, ...]
    extents: tuple[Number, ...]
    threads: tuple[int, ...]
    site: int


class Loop(NamedTuple):
    """`body` runs for as long as any lane has jumped to `label`. A `for` loop's first jump is its regular end.

    A loop with a `grid` also means what it says without one, unless it has barriers.
    """

    label: Label
    body: list[Statement]
    counter: Number | None = None  # of a `for` loop
    stop: Number | None = None
    grid: Grid | None = None


Statement: TypeAlias = Compute | Fail | Jump | Label | Loop | Load | Store | Atomic | Barrier


class Program(NamedTuple):
    inputs: tuple[Variable, ...]
    body: list[Statement]
    results: tuple[Number, ...]
    sites: Sequence[Site] = ()
    sizes: Mapping[Memory, int] = {}  # the elements of each local and shared memory
    places: Mapping[Variable, str] = {}  # the line that makes each variable

    @property
    def reasons(self) -> list[str]:
        return list(map(str, self.sites))


def digest(program: Program, *more: object) -> str:
    """Kernels are cached by the names of their operations, so a name must say all that one does."""
    return hashlib.sha256(repr((program[:3], more)).encode()).hexdigest()[:24]


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Loop | Fail):
            yield from walk(statement.body)


def variables(thing: Any) -> Iterator[Variable]:
    """Those in nested tuples and lists."""
    if isinstance(thing, Variable):
        yield thing
    elif isinstance(thing, tuple | list):
        for part in thing:
            yield from variables(part)


def label_of(statement: Label | Loop) -> Label:
    return statement.label if isinstance(statement, Loop) else statement


def defines(statement: Statement) -> tuple[Variable, ...]:
    """Like `reads`, it leaves out the statements of a body."""
    if isinstance(statement, Label | Loop):
        return label_of(statement).params
    return (statement.target,) if isinstance(statement, Compute | Load | Atomic) else ()


def reads(statement: Statement) -> Iterator[Variable]:
    if isinstance(statement, Jump):
        return variables((statement.condition, statement.args))
    if isinstance(statement, Label | Loop):
        return variables(statement.grid.extents if isinstance(statement, Loop) and statement.grid else ())
    return variables(statement[:3] if isinstance(statement, Fail) else statement[len(defines(statement)) :])


def jumps_out(body: Sequence[Statement]) -> list[Jump]:
    inside = {label_of(x).number for x in walk(body) if isinstance(x, Label | Loop)}
    return [x for x in walk(body) if isinstance(x, Jump) and x.label.number not in inside]


def made_in(loop: Loop) -> set[Number | None]:
    return {x for statement in walk([loop]) for x in defines(statement)}


def substituted(thing: Any, replacements: Mapping[Variable, Number]) -> Any:
    """A copy of statements or values with other numbers for some variables."""
    if isinstance(thing, Variable):
        return replacements.get(thing, thing)
    if isinstance(thing, Jump):
        return Jump(*substituted((thing.condition, thing.site, thing.label, thing.args), replacements))
    if isinstance(thing, tuple | list):
        parts = [substituted(x, replacements) for x in thing]
        return parts if isinstance(thing, list) else tuple.__new__(type(thing), parts)
    return thing


def can_fail_alone(statement: Statement) -> bool:
    if isinstance(statement, Load):
        return any(x.site is not None for x in statement.place.axes)
    return isinstance(statement, Compute) and statement.site is not None


def needed(program: Program) -> set[Number | None]:
    """The variables that the results, the jumps, the effects or the failures depend on."""
    sources: dict[Number | None, list[Number | None]] = {}
    stack: list[Number | None] = list(program.results)
    for statement in walk(program.body):
        if isinstance(statement, Compute | Load):
            sources[statement.target] = list(reads(statement))
            stack += [statement.target] * can_fail_alone(statement)
        elif isinstance(statement, Jump):
            stack.append(statement.condition)
            for param, arg in zip(statement.label.params, statement.args):
                sources.setdefault(param, []).append(arg)
        else:
            stack += [
                *reads(statement),
                *(statement.grid.indices if isinstance(statement, Loop) and statement.grid else ()),
            ]
    found = set()
    while stack:
        found.add(variable := stack.pop())
        stack += sources.pop(variable, ())
    return found


def pruned(program: Program, wanted: set[Any] | None = None) -> Program:
    """Without the operations, the loads and the parameters that are not needed, or else not `wanted`."""
    live = needed(program) if wanted is None else wanted

    def label(old: Label) -> Label:
        return Label(old.number, tuple(x for x in old.params if x in live))

    def kept(body: Sequence[Statement]) -> Iterator[Statement]:
        for x in body:
            if isinstance(x, Jump):
                args = [arg for param, arg in zip(x.label.params, x.args) if param in live]
                yield Jump(x.condition, x.site, label(x.label), args)
            elif isinstance(x, Loop):
                yield x._replace(label=label(x.label), body=list(kept(x.body)))
            elif isinstance(x, Fail):
                yield x._replace(body=tuple(kept(x.body)))
            elif not isinstance(x, Compute | Load) or x.target in live:
                yield label(x) if isinstance(x, Label) else x

    return program._replace(body=list(kept(program.body)))
