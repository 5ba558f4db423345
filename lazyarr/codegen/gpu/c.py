"""Spells the SSA function of a thread as OpenCL C or CUDA C.

In C, signed overflow is undefined and small integers widen, so integer arithmetic is done in an unsigned
type of at least 32 bits and cast back.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence

from lazyarr.codegen.gpu.dialects import DIALECTS
from lazyarr.codegen.gpu.target import TABLE_BYTES, Target
from lazyarr.ir.ssa import Block, Function, Value
from lazyarr.ir.target import ENTRY
from lazyarr.ir.threads import Space, Vector
from lazyarr.ir.types import BOOL, BUFFER, F32, I32, U8, U16, U32, U64, Type

_WRAPPING = {"add": "+", "sub": "-", "mul": "*"}
_OPERATORS = _WRAPPING | {"div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_OPERATORS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
# A vector moves as whole words, by its size in bytes: their type, and how the languages name so many of them.
_VECTORS = {2: (U16, "u16"), 4: (U32, "u32"), 8: (U32, "uint2"), 16: (U32, "uint4")}


def emit(function: Function, target: Target, words: int, words_in_memory: int) -> str:
    """The kernel's parameters are its buffers, its `words` of arguments, and in OpenCL its local memory."""
    return _Emitter(target).module(function, words, words_in_memory)


def table_name(buffer: int) -> str:
    return f"table{buffer}"


def _stored(type: Type) -> Type:
    return U8 if type is BOOL else type


def _wide(type: Type) -> Type:
    return U64 if type.bits == 64 else U32


class _Emitter:
    def __init__(self, target: Target) -> None:
        self.dialect = DIALECTS[target.dialect](target)
        self.names: dict[Value, str] = {}
        self.spaces: dict[Value, Space] = {}
        self.results: dict[Value, list[str]] = {}
        self.declarations: dict[str, None] = {}
        self.lines: list[str] = []
        self.indent = "  "
        self.count = 0
        self.jumps = False  # C++ lets no jump pass a declaration that has a value.

    def module(self, function: Function, words: int, words_in_memory: int) -> str:
        dialect, parameters, last = self.dialect, [], []
        for number, buffer in enumerate(function.body.params):
            self.spaces[buffer], self.names[buffer] = buffer.attr, f"buffer{number}"
            if buffer.attr is Space.LOCAL:
                self.names[buffer] = "scratch"
                last += [dialect.local_parameter] if dialect.local_parameter else []
                self.lines += [self.indent + dialect.local_declaration] if dialect.local_declaration else []
                continue
            if buffer.attr in dialect.images:
                parameters.append(f"{dialect.images[buffer.attr]} buffer{number}")
                continue
            # No two buffers overlap unless both are only read. One that is written may be read by other threads.
            restrict = f"{dialect.restrict} " * (buffer.attr is not Space.GLOBAL)
            parameters.append(f"{dialect.spaces[buffer.attr]}u8 *{restrict}buffer{number}")
            if buffer.attr is Space.CONSTANT and dialect.table:
                self.names[buffer] = table_name(number)
                self.declarations[dialect.table.format(table_name(number), TABLE_BYTES)] = None
        if words_in_memory:
            parameters.append(f"{dialect.spaces[Space.READ_ONLY]}i64 *{dialect.restrict} kept")
        if words > words_in_memory:
            self.declarations[f"typedef struct {{ i64 at[{words - words_in_memory}]; }} Words;"] = None
            parameters.append("Words words")
        self.kept = words_in_memory
        self.jumps = any(x.op == "goto" for x in function.body.walk())
        self.block(function.body)
        types = " ".join(f"typedef {name} {type};" for type, name in dialect.types.items())
        head = f"{dialect.entry}\nvoid {ENTRY}({', '.join(parameters + last)}) {{"
        return "\n".join([dialect.prelude, types, *self.declarations, head, *self.lines, "}", ""])

    # Text

    def write(self, line: str) -> None:
        self.lines.append(self.indent + line)

    def declare(self, type: object, text: str = "") -> str:
        self.count += 1
        assignment = f"{f'; v{self.count}' * self.jumps} = {text}" if text else ""
        self.write(f"{type} v{self.count}{assignment};")
        return f"v{self.count}"

    def block(self, block: Block) -> None:
        for value in block.values:
            args = [self.names.get(x, "") for x in value.args]
            special: Callable[..., str | None] | None = getattr(self, f"op_{value.op}", None)
            text = special(value, *args) if special else self.arithmetic(value, *args)
            if text and value.op in ("const", "result"):
                self.names[value] = text
            elif text and value.type is BUFFER:
                self.names[value] = self.declare(f"{self.dialect.spaces[self.spaces[value]]}u8 *", text)
            elif text:
                self.names[value] = self.declare(value.type, text)

    # Arithmetic

    def arithmetic(self, value: Value, x: str = "", y: str = "", z: str = "") -> str:
        op, dialect = value.op, self.dialect
        if op in dialect.places:
            return f"(i32){dialect.places[op]}"
        type = value.args[-1].type
        wide = _wide(type)
        if op in _WRAPPING and type.kind != "f":
            return f"({type})(({wide}){x} {_WRAPPING[op]} ({wide}){y})"
        if op in _OPERATORS:
            return f"{x} {_OPERATORS[op]} {y}"
        match op:
            case "select":
                return f"{x} ? {y} : {z}"
            case "min" | "max":
                return f"{x} {'<' if op == 'min' else '>'} {y} ? {x} : {y}"
            case "not":
                return f"!{x}" if type is BOOL else f"({type})~{x}"
            case "neg":
                return f"-{x}" if type.kind == "f" else f"({type})(0 - ({wide}){x})"
            case "abs" if type.kind == "i":
                return f"{x} < 0 ? ({type})(0 - ({wide}){x}) : {x}"
            case "shl":
                return f"({type})(({wide}){x} << ({y} & {type.bits - 1}))"
            case "shr":
                return f"({type})({x} >> ({y} & {type.bits - 1}))"
            case "popcount" | "clz":
                count = dialect.by_width[op, wide.bits].format(f"({wide})({type.unsigned}){x}")
                return f"({type})({count} - {wide.bits - type.bits if op == 'clz' else 0})"
        return self.call("fabs" if op == "abs" else op, type, [name for name in (x, y, z) if name])

    def call(self, name: str, type: Type, args: Sequence[str]) -> str:
        return f"{name}{self.dialect.float_suffix * (type is F32)}({', '.join(args)})"

    def op_const(self, value: Value) -> str:
        type, number = value.type, value.attr
        if type is BOOL:
            return "true" if number else "false"
        if type.kind == "f" and math.isfinite(number):
            text = f"{number!r}{'f' * (type is F32)}"
            return f"({text})" if text.startswith("-") else text
        if type.kind == "f":
            bits = struct.pack(">f" if type is F32 else ">d", number).hex()
            return self.cast_bits(f"({type.unsigned})0x{bits}u", type.unsigned, type)
        if type is I32 and number >= 0:
            return str(number)
        return f"(({type}){number})" if abs(number) < 1 << 31 else f"(({type}){number % (1 << type.bits):#x}u)"

    def op_convert(self, value: Value, x: str) -> str:
        source, type = value.args[0].type, value.type
        if source.kind != "f" or type.kind == "f":
            return f"({type}){x}"
        # A float out of range would be undefined. It gives what it does on x86.
        suffix, top = "f" * (source is F32), 1 << type.bits - (type.kind == "i")
        within = f"{x} > {-top if type.kind == 'i' else -1}.0{suffix} && {x} < {top}.0{suffix}"
        return f"{within} ? ({type}){x} : ({type})(({_wide(type)})1 << {type.bits - 1})"

    def op_bitcast(self, value: Value, x: str) -> str:
        return self.cast_bits(x, value.args[0].type, value.type)

    def cast_bits(self, x: str, source: Type, type: Type) -> str:
        if "f" not in (source.kind, type.kind):
            return f"({type}){x}"
        return self.dialect.bitcast(source, type).format(x)

    def op_libm(self, value: Value, *args: str) -> str:
        return self.call(value.attr, value.type, args)

    def op_native(self, value: Value, *args: str) -> str:
        self.declarations[value.attr.source] = None
        return f"{value.attr.name}({', '.join(args)})"

    def op_call(self, value: Value, *args: str) -> None:
        self.declarations[value.attr.source] = None
        self.results[value] = [self.declare(type) for type in value.attr.results]
        self.write(f"{value.attr.name}({', '.join([*args, *(f'&{x}' for x in self.results[value])])});")

    op_pure_call = op_call

    # Threads

    def op_argument(self, value: Value) -> str:
        return f"kept[{value.attr}]" if value.attr < self.kept else f"words.at[{value.attr - self.kept}]"

    def op_barrier(self, value: Value) -> None:
        self.write(f"{self.dialect.barriers[value.attr]};")

    def op_shuffle(self, value: Value, word: str, mask: str) -> str:
        return self.dialect.shuffle.format(word, mask)

    def op_atomic_add(self, value: Value, buffer: str, index: str, *operands: str) -> str:
        address = f"{self.pointer(value, value.type)} + {index}"
        return self.dialect.by_width[value.op, value.type.bits].format(address, *operands)

    op_compare_and_swap = op_atomic_add

    # Memory. The first operand of each of these is the buffer.

    def pointer(self, value: Value, type: object, address: str = "") -> str:
        buffer = value.args[0]
        return f"(({self.dialect.spaces[self.spaces[buffer]]}{type} *){address or self.names[buffer]})"

    def read(self, value: Value, place: str) -> str:
        return self.dialect.read_only_load.format(place) if self.spaces[value.args[0]] is Space.READ_ONLY else place

    def op_advance(self, value: Value, buffer: str, index: str) -> str:
        self.spaces[value] = self.spaces[value.args[0]]
        return self.pointer(value, U8, f"({self.pointer(value, _stored(value.attr))} + {index})")

    def op_load(self, value: Value, buffer: str, index: str) -> str:
        return self.read(value, f"{self.pointer(value, _stored(value.type))}[{index}]") + " != 0" * (value.type is BOOL)

    def op_store(self, value: Value, buffer: str, index: str, element: str) -> None:
        self.write(f"{self.pointer(value, _stored(value.args[2].type))}[{index}] = {element};")

    def vector(self, value: Value, index: str) -> tuple[Type, str, str, int]:
        """The type of a vector's words, the type of the whole, its place in memory, and the count of its words."""
        type, length = Vector(*value.attr)
        word, whole = _VECTORS[bits := _stored(type).bits * length // 8]
        place = f"*{self.pointer(value, whole, f'({self.pointer(value, _stored(type))} + {index})')}"
        return word, whole, place, bits * 8 // word.bits

    def op_load_vector(self, value: Value, buffer: str, index: str) -> None:
        (word, whole, place, count), type = self.vector(value, index), _stored(value.attr.type)
        loaded = self.declare(whole, self.read(value, place))
        words = [f"{loaded}.{field}" for field in "xyzw"[:count]] if count > 1 else [loaded]
        if type.bits == 64:
            pieces = [f"((u64){high} << 32 | {low})" for low, high in zip(words[::2], words[1::2])]
        else:
            pieces = [f"({type.unsigned})({x} >> {shift})" for x in words for shift in range(0, word.bits, type.bits)]
        elements = [
            self.cast_bits(piece, type.unsigned, type) + " != 0" * (value.attr.type is BOOL) for piece in pieces
        ]
        self.results[value] = [self.declare(value.attr.type, element) for element in elements]

    def op_store_vector(self, value: Value, buffer: str, index: str, *elements: str) -> None:
        (word, whole, place, count), type = self.vector(value, index), _stored(value.attr.type)
        pieces = [self.cast_bits(element, type, type.unsigned) for element in elements]
        if type.bits == 64:
            words = [f"(u32)({piece} >> {shift})" for piece in pieces for shift in (0, 32)]
        else:
            each = word.bits // type.bits
            shifted = [f"(u32){piece} << {k % each * type.bits}" for k, piece in enumerate(pieces)]
            words = [" | ".join(shifted[k : k + each]) for k in range(0, len(pieces), each)]
        stored = self.declare(whole)
        for field, text in zip([f".{x}" for x in "xyzw"] if count > 1 else [""], words):
            self.write(f"{stored}{field} = {text};")
        self.write(f"{place} = {stored};")

    # Control flow

    def region(self, head: str, region: Block, variables: Sequence[str], carried: Sequence[Value] = ()) -> None:
        """The `carried` parameters of the region get the `variables`, and those get its results."""
        self.write(f"{head} {{")
        self.indent += "  "
        for parameter, variable in zip(carried, variables):
            self.names[parameter] = self.declare(parameter.type, variable)
        self.block(region)
        for variable, result in zip(variables, region.results):
            self.write(f"{variable} = {self.names[result]};")
        self.indent = self.indent[2:]
        self.write("}")

    def op_loop(self, value: Value, start: str, stop: str, step: str, *state: str) -> None:
        (region,), (counter, *carried) = value.regions, value.regions[0].params
        self.results[value] = [self.declare(x.type, name) for x, name in zip(carried, state)]
        self.count += 1
        index = self.names[counter] = f"i{self.count}_"
        head = f"for ({counter.type} {index} = {start}; {index} < {stop}; {index} += {step})"
        self.region(head, region, self.results[value], carried)

    def op_while(self, value: Value, *state: str) -> None:
        (region,) = value.regions
        self.results[value] = [self.declare(x.type, name) for x, name in zip(region.params, state)]
        again = self.declare(BOOL, "true")
        self.region(f"while ({again})", region, [*self.results[value], again], region.params)

    def op_branch(self, value: Value, condition: str) -> None:
        then, otherwise = value.regions
        self.results[value] = [self.declare(x.type) for x in then.results]
        self.region(f"if ({condition})", then, self.results[value])
        if otherwise.values or otherwise.results:
            self.region("else", otherwise, self.results[value])

    def op_result(self, value: Value, owner: str) -> str:
        return self.results[value.args[0]][value.attr]  # type: ignore[no-any-return]

    # Jumps and cells

    def op_goto(self, value: Value, condition: str = "") -> None:
        self.write(f"{f'if ({condition}) ' * bool(condition)}goto label{value.attr};")

    def op_label(self, value: Value) -> None:
        self.write(f"label{value.attr}:;")

    def op_cell(self, value: Value) -> None:
        self.names[value] = self.declare(value.type)

    def op_get(self, value: Value, cell: str) -> str:
        return cell

    def op_set(self, value: Value, cell: str, new: str) -> None:
        self.write(f"{cell} = {new};")

    def op_private(self, value: Value) -> None:
        self.count += 1
        self.spaces[value], self.names[value] = Space.PRIVATE, f"v{self.count}"
        self.write(f"{_stored(value.attr[0])} v{self.count}[{value.attr[1]}];")
