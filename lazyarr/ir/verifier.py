"""Checks loop nests and SSA functions, so that a bug of ours is an exception and not a wrong number."""

from collections.abc import Mapping, Sequence

from lazyarr.ir import InvalidIR
from lazyarr.ir.kernel import Output, Phase, Term
from lazyarr.ir.nests import span
from lazyarr.ir.primitives import COMPARISONS, PRIMITIVES
from lazyarr.ir.ssa import Block, Function, Value
from lazyarr.ir.types import BOOL, BUFFER, I32, I64, U32, VOID, Type

# The leading operands of these instructions have fixed types and are uniform.
_UNIFORM_OPERANDS = {
    "load": (BUFFER,),
    "load_lanes": (BUFFER, I64, I64),
    "advance": (BUFFER, I64),
    "store": (BUFFER, I64),
    "store_lanes": (BUFFER, I64, I64, BOOL),
    "scatter": (BUFFER,),
    "wait": (BUFFER, I64),
    "signal": (BUFFER, I64),
    "loop": (I64, I64, I64),
    "branch": (BOOL,),
    # Those of `ir.threads`
    "load_vector": (BUFFER, I64),
    "store_vector": (BUFFER, I64),
    "atomic_add": (BUFFER, I64),
    "compare_and_swap": (BUFFER, I64),
    "shuffle": (U32, I64),
    # Those of `ir.jumps`
    "apart": (BUFFER,),
    "poll": (BUFFER,),
}
_UNCHECKED = {"const", "convert", "lane", "splat", "shift_lanes", "first_lane", "spill", "result", "native"}
_UNCHECKED |= {"label", "cell", "get", "private", "call", "pure_call"}


def verify(function: Function) -> Function:
    _verify_block(function.body, set())
    return function


def _verify_block(block: Block, visible: set[Value]) -> None:
    visible.update(block.params)
    for value in block.values:
        if not visible.issuperset(value.args):
            raise InvalidIR(f"{value.op} uses a value that is not defined before it")
        if not _well_typed(value):
            operands = ", ".join(f"{'varying ' * x.varying}{x.type}" for x in value.args)
            raise InvalidIR(f"{value.op}({operands}) -> {value.type} is ill-typed")
        for region in value.regions:
            _verify_block(region, visible)
        visible.add(value)
    if not visible.issuperset(block.results):
        raise InvalidIR("a block yields a value that is not defined in it")
    visible.difference_update(block.params, block.values)


def _types(values: Sequence[Value]) -> tuple[Type, ...]:
    return tuple(x.type for x in values)


def _carries(initial: tuple[Type, ...], carried: Sequence[Value], results: Sequence[Value]) -> bool:
    widened = any(new.varying and not old.varying for old, new in zip(carried, results))
    return initial == _types(carried) == _types(results) and not widened


def _well_typed(value: Value) -> bool:
    types = _types(value.args)
    if primitive := PRIMITIVES.get(value.op):
        result = BOOL if value.op in COMPARISONS else types[0]
        return types == types[:1] * primitive.arity and types[0].kind in primitive.kinds and value.type is result
    leading = _UNIFORM_OPERANDS.get(value.op, ())
    widened = tuple(I64 if x is I32 else x for x in types)  # An index may have 32 bits.
    if widened[: len(leading)] != leading or any(x.varying for x in value.args[: len(leading)]):
        return False
    match value.op:
        case "argument" | "thread" | "group" | "groups" | "barrier":
            return not types and value.type is {"argument": I64, "barrier": VOID}.get(value.op, I32)
        case "atomic_add" | "compare_and_swap":
            return set(types[2:]) == {value.type} and value.type.bits >= 32
        case "goto":
            return types in ((), (BOOL,)) and not value.varying
        case "set":
            return types[0] is types[1] and value.args[0].varying >= value.args[1].varying
        case "select":
            return types == (BOOL, value.type, value.type)
        case "bitcast":
            return types[0].bits == value.type.bits
        case "libm":
            return value.type.kind == "f" and set(types) == {value.type}
        case "any_lane" | "count_lanes" | "rank":
            return types == (BOOL,)
        case "load":
            return widened[1:] == (I64,)
        case "store":
            return not value.args[2].varying
        case "loop":
            return _carries(types[3:], value.regions[0].params[1:], value.regions[0].results)
        case "while":
            *results, again = value.regions[0].results
            return _carries(types, value.regions[0].params, results) and again.type is BOOL and not again.varying
        case "branch":
            return _types(value.regions[0].results) == _types(value.regions[1].results)
    return bool(leading) or value.op in _UNCHECKED


def verify_phase(phase: Phase, nbytes: Mapping[int, int] | None = None) -> Phase:
    """Check a loop nest, and that its strided accesses stay within the operands whose sizes are given."""
    if len(phase.roles) != len(phase.extents) or min(phase.extents, default=1) < 1 or not phase.outputs:
        raise InvalidIR(f"a nest has the loops {phase.extents} as {phase.roles!r}, and {len(phase.outputs)} outputs")
    users: list[tuple[int, Term | Output]] = [
        *enumerate(phase.terms),
        *((len(phase.terms), output) for output in phase.outputs),
    ]
    for number, user in users:
        if not all(0 <= arg < number for arg in user.args):
            raise InvalidIR(f"a {user.kind} uses a term that is not defined before it")
        if user.access is None:
            continue
        slot, dtype, offset, strides = user.access
        if len(strides) != len(phase.extents):
            raise InvalidIR(f"a {user.kind} has {len(strides)} strides for {len(phase.extents)} loops")
        if user.kind == "store" and {phase.terms[arg].dtype for arg in user.args} != {dtype}:
            raise InvalidIR(f"a store to {dtype} is given another dtype")
        strided = user.kind in ("store", "reduce", "scan") or (user.kind == "load" and not user.args)
        low, high = span(offset, strides, phase.extents)
        if strided and nbytes and slot in nbytes and (low < 0 or (high + 1) * dtype.itemsize > nbytes[slot]):
            raise InvalidIR(f"a {user.kind} reaches from element {low} to {high} of {nbytes[slot]} bytes of {dtype}")
    return phase
