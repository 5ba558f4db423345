"""Prints kernels and SSA functions for people."""

import itertools
from collections.abc import Iterator, Sequence

from lazyarr.ir.kernel import Access, Kernel, Phase
from lazyarr.ir.nests import PARALLEL, REDUCED, SCANNED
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


def format_kernel(kernel: Kernel) -> str:
    lines = []
    for stage in kernel.stages:
        local = "".join(f", local ${slot}" for slot in sorted(stage.local))
        lines.append(f"stage (shared loops: {stage.shared}{local}{', edge' * stage.edge})")
        for phase, corner in itertools.zip_longest(stage.phases, stage.corners):
            if corner:
                lines.append(f"  piece at {list(corner)}")
            lines += _phase_lines(phase)
    return "\n".join(lines)


def _phase_lines(phase: Phase) -> Iterator[str]:
    words = {PARALLEL: "parallel", REDUCED: "reduced", SCANNED: "scanned"}
    loops = (f"{words[role]} i{d} < {n}" for d, (role, n) in enumerate(zip(phase.roles, phase.extents)))
    yield f"  for {', '.join(loops)}:" if phase.extents else "  once:"
    if phase.hints:
        yield f"    {phase.hints}"
    for number, term in enumerate(phase.terms):
        operands = [_format_access(term.access)] if term.access else []
        operands += [f"t{x}" for x in term.args]
        what = term.name if term.kind == "apply" else f"{term.kind} {term.name}".rstrip()
        yield f"    t{number}: {term.dtype} = {what} {', '.join(operands)}"
    for output in phase.outputs:
        what = f"{output.kind} {output.reducer}".rstrip()
        yield f"    {_format_access(output.access)} <- {what} {', '.join(f't{x}' for x in output.args)}"


def _format_access(access: Access) -> str:
    parts = [f"{stride}*i{d}".removeprefix("1*") for d, stride in enumerate(access.strides) if stride]
    position = " + ".join([*parts, str(access.offset)] if access.offset or not parts else parts)
    return f"${access.slot}[{position}]" if access.slot >= 0 else position
