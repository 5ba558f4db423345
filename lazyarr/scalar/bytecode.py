"""Reads a function's bytecode as blocks and loops, in one spelling for all versions of CPython.

Bytecode is there when source is not, as at a prompt, and cannot be out of date. The markers that CPython pushes
beside a callable are left out of the stack. An instruction that is not known here keeps its name, and is refused later.
"""

from __future__ import annotations

import dis
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from lazyarr.scalar.program import Unsupported

_IDLE = frozenset(
    {"CACHE", "COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME"}
)
_RENAMED = {
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), "constant"),
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_DEREF"), "outer"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), "attribute"),
    **dict.fromkeys(("POP_TOP", "POP_ITER"), "pop"),
    **dict.fromkeys(("RAISE_VARARGS", "RERAISE"), "raise"),
    **dict.fromkeys(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"), "jump"),
    "BUILD_TUPLE": "pack",
    "BUILD_LIST": "list",
    "LIST_EXTEND": "extend",
    "LIST_APPEND": "append",
    "UNPACK_SEQUENCE": "unpack",
    "COPY": "copy",
    "SWAP": "swap",
    "CALL": "call",
    "IS_OP": "identical",
    "CONTAINS_OP": "contains",
    "GET_ITER": "iterate",
    "FOR_ITER": "advance",
    "RETURN_VALUE": "return",
    "STORE_SUBSCR": "set_item",
    "BUILD_SLICE": "slice",
    "BUILD_STRING": "join",
    "MATCH_CLASS": "match",
    "MAKE_FUNCTION": "function",
}
_REWRITTEN: dict[str, list[tuple[str, Any]]] = {
    "BINARY_SLICE": [("slice", 2), ("operator", "[]")],
    "STORE_SLICE": [("slice", 2), ("set_item", None)],
    "FORMAT_SIMPLE": [("format", False)],
    "FORMAT_WITH_SPEC": [("format", True)],
    "LOAD_ASSERTION_ERROR": [("constant", AssertionError)],
    "CONVERT_VALUE": [],
    "LIST_TO_TUPLE": [("freeze", None)],
    "INTRINSIC_LIST_TO_TUPLE": [("freeze", None)],
}
# From 3.15 on a loop has two places on the stack, for an iterable and an index. Our iterator needs only the upper.
if _HAS_INDEX := sys.version_info >= (3, 15):
    _REWRITTEN["GET_ITER"] = [("constant", None), ("swap", 2), ("iterate", None)]
_OPERATORS = {
    "UNARY_NEGATIVE": "neg",
    "UNARY_POSITIVE": "pos",
    "INTRINSIC_UNARY_POSITIVE": "pos",
    "UNARY_INVERT": "~",
    "UNARY_NOT": "not",
    "TO_BOOL": "bool",
    "BINARY_SUBSCR": "[]",
}
# These end a block. The last three go on to the next one where they do not jump.
JUMPS = ("jump", "jump_if", "jump_unless", "advance")
_ENDS = ("return", "raise", "jump")
_ASSERTS = (("LOAD_ASSERTION_ERROR", None), ("LOAD_COMMON_CONSTANT", 0))


class Instruction(NamedTuple):
    name: str
    argument: Any  # For a jump, the offset of its target.
    line: int


class Block(NamedTuple):
    instructions: list[Instruction]
    following: int  # the offset of the next block


class Flow(NamedTuple):
    """`blocks` has those from which the function can return or loop, each before its successors but for jumps back."""

    blocks: dict[int, Block]
    loops: dict[int, set[int]]  # the blocks of each loop, by its first
    paths: dict[str, Any]  # the outer names that those blocks read, each with a tree of the attributes that they read
    raising: dict[int, Block]  # the other blocks
    messages: dict[str, Any]  # as `paths`, with what is read by a block that ends in `raise`
    live: dict[int, set[str]]  # the variables whose values at the start of each block may be read


def _respell(raw: dis.Instruction, code: CodeType, exits: Callable[[int], int]) -> Iterable[tuple[str, Any]]:
    name, argument = raw.opname, raw.argval
    if name in _IDLE:
        return []
    if name == "LOAD_COMMON_CONSTANT":  # `dis` gives only its number.
        return [("constant", vars(dis)["_common_constants"][raw.arg])]
    if (rewritten := _REWRITTEN.get(raw.argrepr if name == "CALL_INTRINSIC_1" else name)) is not None:
        return rewritten
    if name == "CALL_FUNCTION_EX" and not raw.arg:
        return [("spread", None)]
    if name == "FORMAT_VALUE":
        return [("format", argument[1])]
    if name in _RENAMED:
        return [(_RENAMED[name], exits(argument) if name == "FOR_ITER" else argument)]
    if symbol := _OPERATORS.get(raw.argrepr if name == "CALL_INTRINSIC_1" else name):
        return [("operator", symbol)]
    if name == "BINARY_OP":
        return [("augment" if raw.argrepr.endswith("=") else "operator", raw.argrepr.removesuffix("="))]
    if name == "COMPARE_OP":
        return [("operator", argument)]
    if re.fullmatch("((LOAD|STORE)_FAST(_BORROW|_CHECK)?_?)+", name):
        verbs = re.findall("load|store", name.lower())
        return zip(verbs, argument if len(verbs) > 1 else [argument])
    if match := re.fullmatch(r"POP_JUMP_\w*IF_(TRUE|FALSE|NONE|NOT_NONE)", name):
        test = [("constant", None), ("identical", 0)] if "NONE" in name else []
        return [*test, ("jump_if" if match[1] in ("TRUE", "NONE") else "jump_unless", argument)]
    if match := re.fullmatch("JUMP_IF_(TRUE|FALSE)_OR_POP", name):
        return [("copy", 1), ("jump_if" if match[1] == "TRUE" else "jump_unless", argument), ("pop", None)]
    if name == "KW_NAMES":
        return [("constant", code.co_consts[raw.arg or 0]), ("keywords", None)]
    if name == "CALL_KW":
        return [("keywords", None), ("call", argument)]
    return [("constant", argument), ("return", None)] if name == "RETURN_CONST" else [(name, argument)]


def _instructions(code: CodeType) -> Iterator[tuple[int, Instruction]]:
    raws = list(dis.get_instructions(code))
    ends = {x.offset: number for number, x in enumerate(raws) if x.opname == "END_FOR"}
    # An iterator that is used up is popped, and the instructions that stand for that are skipped.
    skipped = 1 if not ends or _HAS_INDEX or dis.stack_effect(dis.opmap["END_FOR"]) == -2 else 2

    def exits(offset: int) -> int:
        return raws[ends[offset] + skipped].offset if offset in ends else offset

    line, asserts = code.co_firstlineno, False
    for raw, following in zip(raws, [*raws[1:], raws[-1]]):
        line = (raw.positions and raw.positions.lineno) or line
        asserts = (raw.opname, raw.arg) in _ASSERTS or (asserts and raw.opname != "RAISE_VARARGS")
        if asserts and (raw.opname, following.opname) == ("CALL", "RAISE_VARARGS"):
            raw = raw._replace(argval=1)  # The message stands where a method has `self`, and is not counted.
        # Instructions take two bytes, so an odd offset is free for the block after a jump within one.
        for number, (name, argument) in enumerate(list(_respell(raw, code, exits)) or [("idle", None)]):
            yield raw.offset + bool(number), Instruction(name, argument, line)


def _blocks(code: CodeType) -> dict[int, Block]:
    instructions = list(_instructions(code))
    targets = {x.argument for _, x in instructions if x.name in JUMPS}
    starts: dict[int, list[Instruction]] = {}
    current: list[Instruction] = []
    for offset, instruction in instructions:
        if not current or offset in targets or current[-1].name in (*JUMPS, *_ENDS):
            current = starts[offset] = []
        current.append(instruction)
    return {start: Block(starts[start], following) for start, following in zip(starts, [*list(starts)[1:], -1])}


def _successors(block: Block) -> list[int]:
    name, argument, _ = block.instructions[-1]
    return [argument] * (name in JUMPS) + [block.following] * (name not in _ENDS)


def _reaching(ends: Iterable[int], predecessors: dict[int, list[int]], barrier: int | None = None) -> set[int]:
    found, stack = set(), list(ends)
    while stack:
        if (start := stack.pop()) not in found:
            found.add(start)
            stack += predecessors[start] if start != barrier else ()
    return found


def _in_order(blocks: dict[int, Block]) -> list[int]:
    """The blocks that can be reached without an exception, in reverse postorder."""
    finished, seen, stack = [], {0}, [0]
    while stack:
        following = next((x for x in _successors(blocks[stack[-1]]) if x not in seen), None)
        if following is None:
            finished.append(stack.pop())
        else:
            seen.add(following)
            stack.append(following)
    return finished[::-1]


@functools.lru_cache(256)
def read(code: CodeType) -> Flow:
    blocks = _blocks(code)
    rank = {start: number for number, start in enumerate(_in_order(blocks))}
    predecessors: dict[int, list[int]] = {start: [] for start in rank}
    for start in rank:
        for following in _successors(blocks[start]):
            predecessors[following].append(start)
    latches = {start: [x for x in predecessors[start] if rank[x] >= rank[start]] for start in rank}
    useful = _reaching((x for x in rank if blocks[x].instructions[-1].name == "return" or latches[x]), predecessors)
    kept, raising = ({x: blocks[x] for x in rank if (x in useful) == wanted} for wanted in (True, False))
    loops = {start: _reaching(latches[start], predecessors, start) | {start} for start in kept if latches[start]}
    if any(rank[x] < rank[start] for start in loops for x in loops[start]):
        raise Unsupported("a loop has more than one entry")
    last = [x for x in raising.values() if not _successors(x)]
    live = _liveness({start: blocks[start] for start in rank})
    return Flow(kept, loops, _paths(kept.values()), raising, _paths([*kept.values(), *last]), live)


def _paths(blocks: Iterable[Block]) -> dict[str, Any]:
    """With those of the inner functions."""
    paths: dict[str, Any] = {}
    for block in (pending := list(blocks)):
        tree = None
        for name, argument, _ in block.instructions:
            if isinstance(argument, CodeType):
                pending += _blocks(argument).values()
            if name == "outer" or (name == "attribute" and tree is not None):
                tree = (tree if name == "attribute" and tree is not None else paths).setdefault(argument, {})
            elif name != "idle":
                tree = None
    return paths


def _liveness(blocks: dict[int, Block]) -> dict[int, set[str]]:
    live, changed = {start: set[str]() for start in blocks}, True
    while changed:
        changed = False
        for start, block in reversed(blocks.items()):
            names = {name for following in _successors(block) for name in live[following]}
            for verb, name, _ in reversed(block.instructions):
                if verb in ("load", "store"):
                    (names.add if verb == "load" else names.discard)(name)
            changed, live[start] = changed or names != live[start], names
    return live


def assigned(flow: Flow, loop: int) -> set[str]:
    return {x.argument for start in flow.loops[loop] for x in flow.blocks[start].instructions if x.name == "store"}


def raised(flow: Flow, start: int) -> Iterator[Instruction]:
    """The instructions on one way from a block that cannot return to its `raise`."""
    while True:
        yield from flow.raising[start].instructions
        if not (following := _successors(flow.raising[start])):
            return
        start = following[-1]


def is_handler(opcode: int) -> bool:
    """A comprehension or a generator has an entry in the table of exceptions too, but none of these."""
    return dis.opname[opcode] == "PUSH_EXC_INFO"
