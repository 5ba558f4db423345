"""Typed SSA values in structured blocks, and how they are built: by a `Builder`, or by the operators of its values.

A function runs on `lanes` SIMD lanes at once. A value is either uniform, the same in all lanes, or
varying. Control flow is always uniform.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from lazyarr.ir.primitives import COMPARISONS
from lazyarr.ir.types import BOOL, BUFFER, F32, I64, VOID, Type

# The `attr` of a parameter that is the only way to its memory.
UNALIASED = "unaliased"


class Native(NamedTuple):
    """A function in a device's own language. On the CPU it is a C symbol or an LLVM intrinsic, and has no `source`."""

    name: str
    source: str = ""  # its definition


Operand: TypeAlias = "Value | float"


class Value:
    """One instruction and its result. Python's operators build more; equality is spelled `eq` and `ne`."""

    __slots__ = ("args", "attr", "block", "builder", "op", "regions", "type", "varying")

    def __init__(
        self, builder: Builder, block: Block, op: str, type: Type, args: tuple[Value, ...], attr: Any, varying: bool
    ) -> None:
        self.builder = builder
        self.block = block
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr  # what is known at compile time: a constant's number, a function's name
        self.varying = varying
        self.regions: tuple[Block, ...] = ()  # the body of a loop, or the two arms of a branch

    def __bool__(self) -> bool:
        raise TypeError("an SSA value has no truth value at compile time: use Builder.select")

    def __add__(self, other: Operand) -> Value:
        return self.builder.apply("add", self, other)

    def __radd__(self, other: float) -> Value:
        return self.builder.apply("add", other, self)

    def __sub__(self, other: Operand) -> Value:
        return self.builder.apply("sub", self, other)

    def __rsub__(self, other: float) -> Value:
        return self.builder.apply("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self.builder.apply("mul", self, other)

    def __rmul__(self, other: float) -> Value:
        return self.builder.apply("mul", other, self)

    def __truediv__(self, other: Operand) -> Value:
        return self.builder.apply("div", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return self.builder.apply("div", other, self)

    def __and__(self, other: Operand) -> Value:
        return self.builder.apply("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return self.builder.apply("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return self.builder.apply("xor", self, other)

    def __lshift__(self, other: Operand) -> Value:
        return self.builder.apply("shl", self, other)

    def __rshift__(self, other: Operand) -> Value:
        return self.builder.apply("shr", self, other)

    def __lt__(self, other: Operand) -> Value:
        return self.builder.apply("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return self.builder.apply("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self.builder.apply("lt", other, self)

    def __ge__(self, other: Operand) -> Value:
        return self.builder.apply("le", other, self)

    def __neg__(self) -> Value:
        return self.builder.apply("neg", self)

    def __abs__(self) -> Value:
        return self.builder.apply("abs", self)

    def __invert__(self) -> Value:
        return self.builder.apply("not", self)

    def eq(self, other: Operand) -> Value:
        return self.builder.apply("eq", self, other)

    def ne(self, other: Operand) -> Value:
        return self.builder.apply("ne", self, other)

    def to(self, type: Type) -> Value:
        """Convert as C does, and to BOOL by comparing with 0. A float out of range gives some fixed value."""
        if type is self.type:
            return self
        if type is BOOL:
            return self.ne(0)
        return self.builder.convert(self, type)

    def bitcast(self, type: Type) -> Value:
        return self if type is self.type else self.builder.pure("bitcast", type, (self,))


Values = Sequence[Value]


class Block:
    """A sequence of instructions. It receives `params` from the instruction that owns it and returns `results`."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.params: list[Value] = []
        self.values: list[Value] = []
        self.results: list[Value] = []
        self.open = True  # It is still being built.
        self.pinned = False  # It has effects, or reads memory that changes.

    def walk(self) -> Iterator[Value]:
        """All instructions, those of nested blocks included, in the order of the text."""
        for value in self.values:
            yield value
            for region in value.regions:
                yield from region.walk()


class Function(NamedTuple):
    body: Block
    lanes: int


def _is_square(value: Value) -> bool:
    return value.op == "mul" and value.args[0] is value.args[1]


class Builder:
    """Shares common subexpressions and hoists loop invariants on the way.

    A pure instruction goes to the outermost block that sees its operands, and only if it is not there yet.
    """

    has_matrix_units = False

    def __init__(self, lanes: int = 1, has_fma: bool = False, dialect: str = "cpu", has_float64: bool = True) -> None:
        self.lanes = lanes
        self.has_fma = has_fma
        self.dialect = dialect  # "cpu", "opencl" or "cuda"
        self.has_float64 = has_float64
        self.body = Block(0)
        self._block = self.body
        self._floor = self.body  # Nothing is hoisted out of the arm of a branch.
        self._known: dict[tuple[Any, ...], Value] = {}
        self._shared: dict[tuple[Any, ...], Values] = {}

    def finish(self) -> Function:
        return Function(self.body, self.lanes)

    # Placing instructions

    def pure(
        self, op: str, type: Type, args: tuple[Value, ...], attr: Any = None, varying: bool | None = None
    ) -> Value:
        key = (op, type, args, attr)
        known = self._known.get(key)
        if known is not None and known.block.open:
            return known
        block = self._floor
        for arg in args:
            if arg.block.depth > block.depth:
                block = arg.block
        value = self._known[key] = self._append(block, op, type, args, attr, varying)
        return value

    def shared(self, key: tuple[Any, ...], build: Callable[[], Values]) -> Values:
        """`build()`, or what it gave before under this key: for pure code with loops, which `pure` cannot recognise."""
        known = self._shared.get(key)
        if known is None or not all(x.block.open for x in known):
            known = self._shared[key] = build()
        return known

    def ordered(
        self, op: str, type: Type, args: tuple[Value, ...], attr: Any = None, varying: bool | None = None
    ) -> Value:
        """Add an instruction that stays where it is written, and so does every loop or branch around it."""
        self._block.pinned = True
        return self._append(self._block, op, type, args, attr, varying)

    def _append(
        self, block: Block, op: str, type: Type, args: tuple[Value, ...], attr: Any, varying: bool | None
    ) -> Value:
        if varying is None:
            varying = any(arg.varying for arg in args)
        value = Value(self, block, op, type, args, attr, varying and self.lanes > 1)
        block.values.append(value)
        return value

    def parameter(self, type: Type) -> Value:
        """Add a parameter to the function."""
        return self._parameter(self.body, type, False)

    def _parameter(self, block: Block, type: Type, varying: bool) -> Value:
        block.params.append(Value(self, block, "param", type, (), None, varying))
        return block.params[-1]

    # Arithmetic

    def const(self, number: Operand, type: Type) -> Value:
        if isinstance(number, Value):
            return number
        if type.kind == "f":
            number = struct.unpack("f", struct.pack("f", number))[0] if type is F32 else float(number)
        else:
            number = int(bool(number)) if type is BOOL else type.wrap(int(number))
        key = ("const", type, repr(number))  # repr tells -0.0 from 0.0 and finds a NaN again
        if key not in self._known:
            self._known[key] = self._append(self.body, "const", type, (), number, False)
        return self._known[key]

    def _alike(self, operands: Sequence[Operand]) -> tuple[Value, ...]:
        """Give the plain numbers among `operands` the type of the values among them."""
        type = next(x.type for x in operands if isinstance(x, Value))
        return tuple([self.const(x, type) for x in operands])

    def apply(self, op: str, *operands: Operand) -> Value:
        """Apply one of `primitives.PRIMITIVES`."""
        args = self._alike(operands)
        if args[0].type.kind in "iu" and op in ("add", "mul"):
            for constant, other in (args, args[::-1]):
                if constant.op == "const" and constant.attr == (op == "mul"):
                    return other
                if constant.op == "const" and constant.attr == 0:
                    return constant
        # Adding 0.0 changes only -0.0, which no square is. Every sum of squares starts so.
        if op == "add" and args[0].op == "const" and args[0].attr == 0 and _is_square(args[1]):
            return args[1]
        return self.pure(op, BOOL if op in COMPARISONS else args[0].type, args)

    def convert(self, value: Value, type: Type) -> Value:
        return self.pure("convert", type, (value,))

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        args = self._alike((chosen, otherwise))
        return args[0] if args[0] is args[1] else self.pure("select", args[0].type, (condition, *args))

    def mad(self, a: Operand, b: Operand, c: Operand) -> Value:
        """a * b + c, rounded once where the target has FMA and twice elsewhere. Never for the user's own arithmetic."""
        x, y, z = self._alike((a, b, c))
        return self.apply("fma", x, y, z) if self.has_fma else x * y + z

    def libm(self, name: str, *args: Value) -> Value:
        """Call the C library's function for the operands' float type, lane by lane. `name` is that for doubles."""
        return self.pure("libm", args[0].type, args, name)

    def native(self, type: Type, source: Native, args: Values) -> Value:
        """Call the user's own function, lane by lane."""
        return self.pure("native", type, tuple(args), source)

    # Lanes

    def lane(self) -> Value:
        """The number of each lane."""
        return self.pure("lane", I64, (), varying=True) if self.lanes > 1 else self.const(0, I64)

    def splat(self, value: Value) -> Value:
        return value if value.varying or self.lanes == 1 else self.pure("splat", value.type, (value,), varying=True)

    def any_lane(self, condition: Value) -> Value:
        return self.pure("any_lane", BOOL, (condition,), varying=False) if condition.varying else condition

    def first_lane(self, value: Value) -> Value:
        return self.pure("first_lane", value.type, (value,), varying=False) if value.varying else value

    def count_lanes(self, condition: Value) -> Value:
        """In how many lanes it holds. This and `rank` need several lanes."""
        return self.pure("count_lanes", I64, (self.splat(condition),), varying=False)

    def rank(self, condition: Value) -> Value:
        """For each lane, in how many of those before it the condition holds."""
        return self.pure("rank", I64, (self.splat(condition),))

    def reduce_lanes(self, state: Values, combine: Callable[[Values, Values], Values]) -> list[Value]:
        """The group reduction at lane scope: combine the states of all lanes, in a fixed tree, to a uniform one."""
        distance = self.lanes // 2
        while distance:
            state = [self.splat(x) for x in state]
            state = combine(state, [self.pure("shift_lanes", x.type, (x,), distance) for x in state])
            distance //= 2
        return list(map(self.first_lane, state))

    def spill(self, value: Value) -> Value:
        """A private buffer that holds each lane of `value`, and has room for at least two elements."""
        return self.ordered("spill", BUFFER, (self.splat(value),), varying=False)

    # Memory. Indices count elements of the type loaded or stored, and a BOOL takes a byte.

    def load(self, type: Type, buffer: Value, index: Operand, *, mutable: bool = False) -> Value:
        """Load an element, or gather by a varying index. Unless the memory is `mutable` the load may move up."""
        return (self.ordered if mutable else self.pure)("load", type, (buffer, self.const(index, I64)))

    def load_lanes(self, type: Type, buffer: Value, index: Value, step: Operand, *, mutable: bool = False) -> Value:
        """Load the element at `index + lane * step` in each lane."""
        args = (buffer, index, self.const(step, I64))
        return (self.ordered if mutable else self.pure)("load_lanes", type, args, varying=True)

    def advance(self, type: Type, buffer: Value, index: Operand) -> Value:
        """The part of `buffer` that starts at `index`."""
        return self.pure("advance", BUFFER, (buffer, self.const(index, I64)), type)

    def store(self, buffer: Value, index: Operand, value: Value) -> None:
        self.ordered("store", VOID, (buffer, self.const(index, I64), value))

    def store_lanes(self, buffer: Value, index: Value, step: Operand, values: Values, stream: Value) -> None:
        """Store `values` side by side at `index + lane * step`. With `stream` true they may bypass the cache."""
        self.ordered("store_lanes", VOID, (buffer, index, self.const(step, I64), stream, *map(self.splat, values)))

    def scatter(self, buffer: Value, index: Value, value: Value, mask: Value) -> None:
        """Store the lanes of `mask` in their order: at a varying `index`, or side by side from a uniform one."""
        self.ordered("scatter", VOID, (buffer, index, self.splat(value), self.splat(mask)))

    def private(self, type: Type, count: int) -> Value:
        """A buffer of this thread's own."""
        return self._append(self.body, "private", BUFFER, (), (type, count), False)

    def wait(self, counter: Value, number: Value) -> None:
        """Wait until another task has signalled `number` on `counter`, and see what it stored before."""
        self.ordered("wait", VOID, (counter, number))

    def signal(self, counter: Value, number: Value) -> None:
        self.ordered("signal", VOID, (counter, number))

    # Control flow

    def loop(
        self, start: Operand, stop: Operand, step: Operand, state: Values, body: Callable[[Value, Values], Values]
    ) -> list[Value]:
        """Run `state = body(i, state)` over a range that is not empty. What is to vary must start out varying."""
        type = next((x.type for x in (start, stop, step) if isinstance(x, Value)), I64)
        bounds = tuple(self.const(x, type) for x in (start, stop, step))
        region = Block(self._block.depth + 1)
        index = self._parameter(region, type, False)
        carried = [self._parameter(region, x.type, x.varying) for x in state]
        self._fill(region, self._floor, lambda: body(index, carried))
        return self._close("loop", (*bounds, *state), (region,), carried)

    def repeat_while(self, state: Values, body: Callable[[Values], tuple[Value, Values]]) -> list[Value]:
        """Run `again, state = body(state)` once, and then for as long as the uniform `again` holds."""
        region = Block(self._block.depth + 1)
        carried = [self._parameter(region, x.type, x.varying) for x in state]

        def build() -> Values:
            again, following = body(carried)
            return [*following, again]

        self._fill(region, self._floor, build)
        return self._close("while", tuple(state), (region,), carried)

    def branch(
        self, condition: Value, then: Callable[[], Values], otherwise: Callable[[], Values] = tuple
    ) -> list[Value]:
        """Run one of two arms by a uniform condition. `then` is laid out as the unlikely one."""
        regions = (Block(self._block.depth + 1), Block(self._block.depth + 1))
        for region, arm in zip(regions, (then, otherwise)):
            self._fill(region, region, arm)
        like = [a if a.varying else b for a, b in zip(regions[0].results, regions[1].results, strict=True)]
        return self._close("branch", (condition,), regions, like)

    def rarely(self, condition: Value, rare: Callable[[], Values], usual: Values) -> list[Value]:
        """`rare()` in the lanes where `condition` holds and `usual` in the others, skipping `rare` if there is none."""
        return self.branch(
            self.any_lane(condition),
            lambda: [self.select(condition, a, b) for a, b in zip(rare(), usual, strict=True)],
            lambda: usual,
        )

    def _fill(self, region: Block, floor: Block, build: Callable[[], Values]) -> None:
        outer = self._block, self._floor
        self._block, self._floor = region, floor
        region.results = list(build())
        region.open = False
        self._block, self._floor = outer

    def _close(self, op: str, args: tuple[Value, ...], regions: tuple[Block, ...], like: Values) -> list[Value]:
        """Place a loop or a branch, which moves out like any pure instruction unless it is pinned. Give its results."""
        block = self._block
        if any(region.pinned for region in regions):
            block.pinned = True
        else:
            inside = [value for region in regions for value in region.walk()]
            nested = [*regions, *(region for value in inside for region in value.regions)]
            used = [*args, *(x for value in inside for x in value.args), *(x for each in nested for x in each.results)]
            block = max((self._floor, *(x.block for x in used if x.block.open)), key=lambda x: x.depth)
        owner = self._append(block, op, VOID, args, None, False)
        owner.regions = regions
        return [self._append(block, "result", x.type, (owner,), k, x.varying) for k, x in enumerate(like)]
