"""Prints SSA functions for people."""

from collections.abc import Iterator, Sequence

from lazyarr.ir.ssa import Block, Function, Value
from lazyarr.ir.types import VOID


def format_function(function: Function) -> str:
    names: dict[Value, str] = {}

    def name(value: Value) -> str:
        return repr(value.attr) if value.op == "const" else names.setdefault(value, f"%{len(names)}")

    def declare(values: Sequence[Value]) -> str:
        return ", ".join(f"{name(x)}: {x.type}{f' x {function.lanes}' if x.varying else ''}" for x in values)

    def lines(block: Block, indent: str) -> Iterator[str]:
        for value in block.values:
            if value.op == "const":
                continue
            target = name(value) + " = " if value.regions else "" if value.type is VOID else declare([value]) + " = "
            attr = "" if value.attr is None else f"[{value.attr}]"
            yield f"{indent}{target}{value.op}{attr} {', '.join(map(name, value.args))}".rstrip()
            for region in value.regions:
                yield f"{indent}  ({declare(region.params)}):"
                yield from lines(region, indent + "    ")
        if block.results:
            yield f"{indent}yield {', '.join(map(name, block.results))}"

    return "\n".join([f"function({declare(function.body.params)}):", *lines(function.body, "  ")])
