"""Spells an SSA function as LLVM IR.

A varying value becomes several *parts*, each one machine vector. Every instruction is written for
all parts in turn, which interleaves independent chains and hides their latency. The builder has
already shared and hoisted what it can, so the text goes to LLVM's back end with no passes between.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence

from lazyarr.ir.ssa import Block, Function, Value
from lazyarr.ir.types import BOOL, BUFFER, F32, F64, I64, U8, Type

ENTRY = "entry"
YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

# Lanes this close are loaded as one wide vector and shuffled. Farther ones are loaded one by one.
MAX_SHUFFLED_STEP = 4

# By primitive: the spelling for floats, signed integers, and unsigned integers or booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {"abs": "fabs", "popcount": "ctpop", "clz": "ctlz"}
_UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 1000}'


def emit(function: Function, width: int) -> str:
    """The module for `function`, with `width` lanes in each part."""
    return _Emitter(function, min(width, function.lanes)).module()


def _scalar(type: Type) -> str:
    return {F32: "float", F64: "double", BUFFER: "ptr"}.get(type) or f"i{type.bits}"


def _stored(type: Type) -> Type:
    return U8 if type is BOOL else type


def _spelling(op: str, type: Type) -> str:
    return _INSTRUCTIONS[op]["fi".find(type.kind)]


def _indices(numbers: Sequence[int], type: str = "i32") -> str:
    return f"<{', '.join(f'{type} {n}' for n in numbers)}>"


class _Emitter:
    def __init__(self, function: Function, width: int) -> None:
        self.function = function
        self.width = width
        self.parts = range(function.lanes // width)
        self.scalars: dict[Value, str] = {}
        self.vectors: dict[Value, list[str]] = {}
        self.results: dict[Value, list[list[str]]] = {}
        self.lines: list[str] = []
        self.stack: list[str] = []
        self.declarations: dict[str, None] = {}
        self.label = "start"
        self.count = 0
        # A uniform value is broadcast where it is defined, which is outside the loops that it does not depend on.
        self.broadcast = {x for v in function.body.walk() if v.varying and v.op != "load_lanes" for x in v.args}

    def module(self) -> str:
        body = self.function.body
        for param in body.params:
            self.scalars[param] = self.fresh()
        params = ", ".join(f"{_scalar(x.type)} {self.scalars[x]}" for x in body.params)
        self.block(body)
        vector_bits = self.width * 64
        head = f'define void @{ENTRY}({params}) nounwind "min-legal-vector-width"="{vector_bits}" {{'
        return "\n".join([head, "start:", *self.stack, *self.lines, "ret void", "}", *self.declarations, ""])

    # Text

    def fresh(self) -> str:
        self.count += 1
        return f"%v{self.count}"

    def let(self, text: str) -> str:
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def labels(self, count: int) -> list[str]:
        return [self.fresh()[1:] for _ in range(count)]

    def enter(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def call(self, result: str, name: str, *args: tuple[str, str]) -> str:
        self.declarations[f"declare {result} @{name}({', '.join(type for type, _ in args)})"] = None
        return self.let(f"call {result} @{name}({', '.join(map(' '.join, args))})")

    def spell(self, type: Type, varying: bool) -> str:
        return f"<{self.width} x {_scalar(type)}>" if varying else _scalar(type)

    def literal(self, text: str, type: Type, varying: bool) -> str:
        return f"splat ({_scalar(type)} {text})" if varying else text

    def shuffle(self, type: Type, length: int, first: str, second: str, lanes: Sequence[int]) -> str:
        vector = f"<{length} x {_scalar(type)}>"
        return self.let(f"shufflevector {vector} {first}, {vector} {second}, <{len(lanes)} x i32> {_indices(lanes)}")

    def names(self, value: Value, varying: bool) -> list[str]:
        """The parts of `value`, broadcast if need be, or its one uniform name."""
        if not varying:
            return [self.scalars[value]]
        if value in self.vectors:
            return self.vectors[value]
        if value.op == "const":
            return [self.literal(self.scalars[value], value.type, True)] * len(self.parts)
        one = self.assemble(value.type, [self.scalars[value]])
        return [self.shuffle(value.type, self.width, one, "poison", [0] * self.width)] * len(self.parts)

    def bind(self, value: Value, names: list[str]) -> None:
        if value.varying:
            self.vectors[value] = names
        elif names:
            self.scalars[value] = names[0]
            if value in self.broadcast and value.type is not BUFFER:
                self.vectors[value] = self.names(value, True)

    def assemble(self, type: Type, elements: Sequence[str]) -> str:
        vector = "poison"
        for lane, element in enumerate(elements):
            vector = self.let(f"insertelement {self.spell(type, True)} {vector}, {_scalar(type)} {element}, i32 {lane}")
        return vector

    def element(self, type: Type, vector: str, lane: int) -> str:
        return self.let(f"extractelement {self.spell(type, True)} {vector}, i32 {lane}")

    # Instructions

    def block(self, block: Block) -> None:
        for value in block.values:
            special: Callable[[Value], list[str] | None] | None = getattr(self, f"op_{value.op}", None)
            if special:
                self.bind(value, special(value) or [])
            else:
                operands = zip(*(self.names(x, value.varying) for x in value.args))
                self.bind(value, [self.arithmetic(value, *part) for part in operands])

    def arithmetic(self, value: Value, *args: str) -> str:
        """One part of an instruction that acts on each lane alone."""
        op, source, varying = value.op, value.args[-1].type, value.varying
        type, mask, x = self.spell(source, varying), self.spell(BOOL, varying), args[0]
        if op in ("shl", "shr") and not (value.args[1].op == "const" and 0 <= value.args[1].attr < source.bits):
            args = (x, self.let(f"and {type} {args[1]}, {self.literal(str(source.bits - 1), source, varying)}"))
        if op in _INSTRUCTIONS:
            return self.let(f"{_spelling(op, source)} {type} {x}, {args[1]}")
        match op:
            case "splat":
                return x
            case "select":
                return self.let(f"select {mask} {x}, {type} {args[1]}, {type} {args[2]}")
            case "min" | "max":
                low, high = args if op == "min" else args[::-1]
                first = self.let(f"{_spelling('lt', source)} {type} {low}, {high}")
                return self.let(f"select {mask} {first}, {type} {x}, {type} {args[1]}")
            case "neg":
                return self.let(f"fneg {type} {x}" if source.kind == "f" else f"sub {type} zeroinitializer, {x}")
            case "not":
                return self.let(f"xor {type} {x}, {self.literal('-1', source, varying)}")
            case "bitcast":
                return self.let(f"bitcast {type} {x} to {self.spell(value.type, varying)}")
            case "convert":
                return self.convert(x, source, value.type, varying)
        name = "abs" if (op, source.kind) == ("abs", "i") else _INTRINSICS.get(op, op)
        never_poison = [("i1", "false")] * (name in ("abs", "ctlz"))
        return self.call(type, f"llvm.{name}.{self.mangled(value)}", *((type, arg) for arg in args), *never_poison)

    def convert(self, x: str, source: Type, target: Type, varying: bool) -> str:
        if source.kind == "f":
            how = {"f": "fpext" if target is F64 else "fptrunc", "i": "fptosi", "u": "fptoui"}[target.kind]
        elif target.kind == "f":
            how = "sitofp" if source.kind == "i" else "uitofp"
        elif source.bits == target.bits:
            return x
        else:
            how = "trunc" if target.bits < source.bits else "sext" if source.kind == "i" else "zext"
        type = self.spell(target, varying)
        result = self.let(f"{how} {self.spell(source, varying)} {x} to {type}")
        return self.let(f"freeze {type} {result}") if how.startswith("fpto") else result

    def op_const(self, value: Value) -> list[str]:
        return ["0x" + struct.pack(">d", value.attr).hex() if value.type.kind == "f" else str(value.attr)]

    def op_libm(self, value: Value) -> list[str]:
        return self.call_by_lane(value, value.attr + "f" * (value.type is F32))

    def op_native(self, value: Value) -> list[str]:
        name = value.attr.name
        if not name.startswith("llvm."):
            return self.call_by_lane(value, f'"{name}"')
        result, types = self.spell(value.type, value.varying), [self.spell(x.type, value.varying) for x in value.args]
        operands = zip(*(self.names(x, value.varying) for x in value.args))
        return [self.call(result, f"{name}.{self.mangled(value)}", *zip(types, part)) for part in operands]

    def mangled(self, value: Value) -> str:
        """What an intrinsic's name ends in for this operand."""
        return f"{f'v{self.width}' * value.varying}{'f' if value.type.kind == 'f' else 'i'}{value.type.bits}"

    def call_by_lane(self, value: Value, name: str) -> list[str]:
        type = _scalar(value.type)
        if not value.varying:
            return [self.call(type, name, *((_scalar(x.type), self.scalars[x]) for x in value.args))]
        arrays = [self.spill(x.type, self.names(x, True)) for x in value.args]
        results = self.spill(value.type, [])

        def one_lane(lane: str) -> None:
            args = [
                (_scalar(x.type), self.read(x.type, self.address(x.type, a, lane))) for x, a in zip(value.args, arrays)
            ]
            self.write(value.type, self.address(value.type, results, lane), self.call(type, name, *args))

        self.repeat("0", str(self.function.lanes), "1", one_lane)
        places = [self.address(value.type, results, str(part * self.width)) for part in self.parts]
        return [self.read(value.type, place, self.width) for place in places]

    # Lanes

    def op_lane(self, value: Value) -> list[str]:
        return [_indices(range(part * self.width, (part + 1) * self.width), "i64") for part in self.parts]

    def op_any_lane(self, value: Value) -> list[str]:
        mask = self.spell(BOOL, True)
        merged, *rest = self.vectors[value.args[0]]
        for part in rest:
            merged = self.let(f"or {mask} {merged}, {part}")
        return [self.call("i1", f"llvm.vector.reduce.or.v{self.width}i1", (mask, merged))]

    def op_shift_lanes(self, value: Value) -> list[str]:
        """Lane k gets lane k + distance, for k below the distance. The others get any lane."""
        parts, distance = self.vectors[value.args[0]], value.attr
        if distance >= self.width:
            return parts[distance // self.width :] + parts[: distance // self.width]
        lanes = [lane ^ distance for lane in range(self.width)]
        return [self.shuffle(value.type, self.width, parts[0], "poison", lanes)] * len(parts)

    def op_first_lane(self, value: Value) -> list[str]:
        return [self.element(value.type, self.vectors[value.args[0]][0], 0)]

    def op_spill(self, value: Value) -> list[str]:
        return [self.spill(value.args[0].type, self.names(value.args[0], value.args[0].varying))]

    def spill(self, type: Type, parts: Sequence[str]) -> str:
        array = self.fresh()
        self.stack.append(f"{array} = alloca {_scalar(_stored(type))}, i32 {max(self.function.lanes, 2)}, align 64")
        for number, part in enumerate(parts):
            self.write(type, self.address(type, array, str(number * self.width)), part, self.width)
        return array

    # Memory. Nothing is assumed about alignment, since borrowed memory may have none.

    def address(self, type: Type, buffer: str, index: str) -> str:
        return self.let(f"getelementptr {_scalar(_stored(type))}, ptr {buffer}, i64 {index}")

    def read(self, type: Type, address: str, length: int = 1) -> str:
        spelled = _scalar(_stored(type)) if length == 1 else f"<{length} x {_scalar(_stored(type))}>"
        loaded = self.let(f"load {spelled}, ptr {address}, align 1")
        return self.let(f"icmp ne {spelled} {loaded}, zeroinitializer") if type is BOOL else loaded

    def write(self, type: Type, address: str, name: str, length: int = 1, how: str = "align 1") -> None:
        if type is BOOL:
            name = self.convert(name, BOOL, U8, length > 1)
        spelled = _scalar(_stored(type)) if length == 1 else f"<{length} x {_scalar(_stored(type))}>"
        self.lines.append(f"store {spelled} {name}, ptr {address}, {how}")

    def op_advance(self, value: Value) -> list[str]:
        return [self.address(value.attr, *(self.scalars[x] for x in value.args))]

    def op_load(self, value: Value) -> list[str]:
        type, buffer = value.type, self.scalars[value.args[0]]
        if not value.varying:
            return [self.read(type, self.address(type, buffer, self.scalars[value.args[1]]))]
        return [
            self.gather(type, [self.address(type, buffer, self.element(I64, part, k)) for k in range(self.width)])
            for part in self.vectors[value.args[1]]
        ]

    def gather(self, type: Type, addresses: Sequence[str]) -> str:
        vector = self.assemble(_stored(type), [self.read(_stored(type), address) for address in addresses])
        return self.let(f"icmp ne {self.spell(U8, True)} {vector}, zeroinitializer") if type is BOOL else vector

    def op_store(self, value: Value) -> None:
        buffer, index, stored = (self.scalars[x] for x in value.args)
        self.write(value.args[2].type, self.address(value.args[2].type, buffer, index), stored)

    def lane_addresses(self, type: Type, first: str, step: Value) -> list[list[str]]:
        addresses = [first]
        while len(addresses) < self.function.lanes:
            addresses.append(self.address(type, addresses[-1], self.scalars[step]))
        return [addresses[part * self.width :][: self.width] for part in self.parts]

    def op_load_lanes(self, value: Value) -> list[str]:
        type, (buffer, index, step) = value.type, value.args
        first = self.address(type, self.scalars[buffer], self.scalars[index])
        if step.op != "const" or abs(step.attr) > MAX_SHUFFLED_STEP:
            return [self.gather(type, addresses) for addresses in self.lane_addresses(type, first, step)]
        parts = []
        for part in self.parts:
            offsets = [(part * self.width + lane) * step.attr for lane in range(self.width)]
            parts.append(self.pick(type, first, offsets))
        return parts

    def pick(self, type: Type, first: str, offsets: Sequence[int]) -> str:
        """Load the elements at nearby `offsets` by whole vectors that stay between the lowest and the highest."""
        low, high, width = min(offsets), max(offsets), self.width
        vector = "poison"
        for start in [*range(low, high - width + 1, width), high - width + 1]:
            loaded = self.read(type, self.address(type, first, str(start)), width)
            lanes = [width + x - start if 0 <= x - start < width else k for k, x in enumerate(offsets)]
            whole = lanes == list(range(width, 2 * width))
            vector = loaded if whole else self.shuffle(type, width, vector, loaded, lanes)
        return vector

    def op_store_lanes(self, value: Value) -> None:
        buffer, index, step, stream, *fields = value.args
        type, width = fields[0].type, self.width
        first = self.address(type, self.scalars[buffer], self.scalars[index])
        parts = list(zip(*(self.vectors[x] for x in fields)))
        if step.op != "const" or step.attr != len(fields):
            for part, addresses in zip(parts, self.lane_addresses(type, first, step)):
                for lane, address in enumerate(addresses):
                    for number, vector in enumerate(part):
                        self.write(type, self.address(type, address, str(number)), self.element(type, vector, lane))
            return
        vectors = [vector for part in parts for vector in self.interleave(type, part)]

        def write_all(how: str) -> list[list[str]]:
            for number, vector in enumerate(vectors):
                self.write(type, self.address(type, first, str(number * width)), vector, width, how)
            return []

        size = width * _stored(type).bits // 8
        if stream.op == "const" or size < 16:
            write_all("align 1")
            return
        low_bits = self.let(f"and i64 {self.let(f'ptrtoint ptr {first} to i64')}, {size - 1}")
        streams = self.let(f"select i1 {self.scalars[stream]}, i1 {self.let(f'icmp eq i64 {low_bits}, 0')}, i1 false")
        self.fork(
            streams, "", [lambda: write_all(f"align {size}, !nontemporal !{{i32 1}}"), lambda: write_all("align 1")]
        )

    def interleave(self, type: Type, fields: Sequence[str]) -> list[str]:
        """The vectors that hold lane 0 of every field, then lane 1 of every field, and so on."""
        if len(fields) == 1:
            return list(fields)
        vectors = []
        for start in range(0, len(fields) * self.width, self.width):
            sources = [divmod(start + k, len(fields)) for k in range(self.width)]
            vector = "poison"
            for number, field in enumerate(fields):
                lanes = [self.width + lane if owner == number else k for k, (lane, owner) in enumerate(sources)]
                vector = self.shuffle(type, self.width, vector, field, lanes)
            vectors.append(vector)
        return vectors

    def op_wait(self, value: Value) -> None:
        counter, number = (self.scalars[x] for x in value.args)
        poll, idle, done = self.labels(3)
        self.lines.append(f"br label %{poll}")
        self.enter(poll)
        seen = self.let(f"load atomic i64, ptr {counter} acquire, align 8")
        self.lines.append(f"br i1 {self.let(f'icmp eq i64 {seen}, {number}')}, label %{done}, label %{idle}")
        self.enter(idle)
        self.call("i32", YIELD)
        self.lines.append(f"br label %{poll}")
        self.enter(done)

    def op_signal(self, value: Value) -> None:
        counter, number = (self.scalars[x] for x in value.args)
        self.lines.append(f"store atomic i64 {number}, ptr {counter} release, align 8")

    # Control flow

    def repeat(self, start: str, stop: str, step: str, body: Callable[[str], None]) -> str:
        """A loop that runs at least once. Returns the label that jumps back, for phis at the start of `body`."""
        before, (head, latch, done), index, following = self.label, self.labels(3), self.fresh(), self.fresh()
        self.lines.append(f"br label %{head}")
        self.enter(head)
        self.lines.append(f"{index} = phi i64 [{start}, %{before}], [{following}, %{latch}]")
        body(index)
        self.lines.append(f"br label %{latch}")
        self.enter(latch)
        self.lines.append(f"{following} = add nsw i64 {index}, {step}")
        self.lines.append(f"br i1 {self.let(f'icmp slt i64 {following}, {stop}')}, label %{head}, label %{done}")
        self.enter(done)
        return latch

    def op_loop(self, value: Value) -> None:
        start, stop, step = (self.scalars[x] for x in value.args[:3])
        self.carry(value, value.args[3:], lambda body: self.repeat(start, stop, step, body))

    def op_while(self, value: Value) -> None:
        def iterate(body: Callable[..., None]) -> str:
            head, done = self.labels(2)
            self.lines.append(f"br label %{head}")
            self.enter(head)
            body()
            latch = self.label
            self.lines.append(f"br i1 {self.scalars[value.regions[0].results[-1]]}, label %{head}, label %{done}")
            self.enter(done)
            return latch

        self.carry(value, value.args, iterate)

    def carry(self, value: Value, state: Sequence[Value], iterate: Callable[[Callable[..., None]], str]) -> None:
        """The body and the phis of a loop. `iterate` writes its jumps, and returns the label that jumps back."""
        (region,), before = value.regions, self.label
        carried = region.params[len(region.params) - len(state) :]
        initial = [self.names(x, x.varying) for x in state]
        phis = [[self.fresh() for _ in names] for names in initial]
        place = 0

        def body(*counter: str) -> None:
            nonlocal place
            place = len(self.lines)
            for param, names in zip(region.params, [*([x] for x in counter), *phis]):
                self.bind(param, names)
            self.block(region)
            self.results[value] = [self.names(x, param.varying) for x, param in zip(region.results, carried)]

        latch = iterate(body)
        self.lines[place:place] = [
            f"{phi} = phi {self.spell(param.type, param.varying)} [{old}, %{before}], [{new}, %{latch}]"
            for param, *names in zip(carried, phis, initial, self.results[value])
            for phi, old, new in zip(*names)
        ]

    def fork(
        self, condition: str, weights: str, arms: Sequence[Callable[[], list[list[str]]]]
    ) -> list[tuple[str, list[list[str]]]]:
        """A two-way branch. Returns the last label and the results of each arm."""
        *starts, done = self.labels(3)
        self.lines.append(f"br i1 {condition}, label %{starts[0]}, label %{starts[1]}{weights}")
        ends = []
        for start, arm in zip(starts, arms):
            self.enter(start)
            results = arm()
            ends.append((self.label, results))
            self.lines.append(f"br label %{done}")
        self.enter(done)
        return ends

    def op_branch(self, value: Value) -> None:
        then, otherwise = value.regions
        like = [a if a.varying else b for a, b in zip(then.results, otherwise.results)]

        def arm(region: Block) -> list[list[str]]:
            self.block(region)
            return [self.names(x, model.varying) for x, model in zip(region.results, like)]

        arms = [lambda: arm(then), lambda: arm(otherwise)]
        (left, firsts), (right, seconds) = self.fork(self.scalars[value.args[0]], f", {_UNLIKELY}", arms)
        self.results[value] = [
            [self.let(f"phi {self.spell(x.type, x.varying)} [{a}, %{left}], [{b}, %{right}]") for a, b in zip(*names)]
            for x, *names in zip(like, firsts, seconds)
        ]

    def op_result(self, value: Value) -> list[str]:
        return self.results[value.args[0]][value.attr]
