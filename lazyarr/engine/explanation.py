"""What `explain` returns: the plan for some arrays, as text, as a graph, or as code."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lazyarr.codegen.cpu_lowering import lower
from lazyarr.codegen.program import Program, Wave
from lazyarr.codegen.signature import Signature
from lazyarr.engine.evaluation import lock
from lazyarr.engine.summary import summarise
from lazyarr.fusion.planner import Launch, Result, make_plan
from lazyarr.graph.fingerprint import fingerprint
from lazyarr.graph.node import Node
from lazyarr.ir.printer import format_function, format_kernel
from lazyarr.runtime import cpu, jit


class KernelReport(NamedTuple):
    name: str
    bytes_read: int
    bytes_written: int
    temporary_bytes: int
    reasons: tuple[str, ...]  # why each of its results is stored, which is why the kernel ends there


class Explanation:
    """A plan that has not run. Printing it gives its kernels, their traffic, and the reason for each boundary."""

    def __init__(self, roots: Sequence[Node]) -> None:
        with lock:
            pending = [node for node in dict.fromkeys(roots) if node.buffer is None and node.size]
            graph = fingerprint(pending)[0]
        self._forms = graph.forms
        self._launches = make_plan(graph, len(pending), export=False).launches
        self.kernels = [_report(launch) for launch in self._launches]

    def __repr__(self) -> str:
        moved = sum(kernel.bytes_read + kernel.bytes_written for kernel in self.kernels)
        lines = [f"{len(self.kernels)} kernel{'s' * (len(self.kernels) != 1)}, {moved:,} bytes moved"]
        for number, (kernel, launch) in enumerate(zip(self.kernels, self._launches), 1):
            lines.append(f"kernel {number}: {kernel.name}")
            lines.append(f"  reads {kernel.bytes_read:,} bytes, writes {kernel.bytes_written:,}")
            lines += [f"  stores {_describe(result)}" for result in launch.results]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        head = "".join(
            f"<th>{x}</th>" for x in ("Kernel", "Computes", "Reads", "Bytes read", "Bytes written", "Stores")
        )
        rows = []
        for number, (kernel, launch) in enumerate(zip(self.kernels, self._launches), 1):
            inputs = " ".join(f"${slot}" for slot in summarise(launch).inputs)
            stores = "<br>".join(html.escape(_describe(result)) for result in launch.results)
            cells = (
                number,
                html.escape(kernel.name),
                inputs,
                f"{kernel.bytes_read:,}",
                f"{kernel.bytes_written:,}",
                stores,
            )
            rows.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
        return f'<table class="tex2jax_ignore mathjax_ignore"><tr>{head}</tr>{"".join(rows)}</table>'

    def dot(self) -> str:
        """The plan as Graphviz source: kernels are boxes and arrays are ellipses."""
        lines, drawn = ["digraph plan {"], set[int]()
        for number, (kernel, launch) in enumerate(zip(self.kernels, self._launches), 1):
            lines.append(f'  k{number} [shape=box, label="kernel {number}\\n{kernel.name}"]')
            own = {result.slot for result in launch.results}
            inputs = {*summarise(launch).inputs, *(x.overwrites for x in launch.results if x.overwrites is not None)}
            for slot in sorted(inputs - own):
                if slot not in drawn:
                    lines.append(f'  a{slot} [label="${slot} {self._forms[slot][2]}{list(self._forms[slot][3])}"]')
                lines.append(f"  a{slot} -> k{number}")
            for x in launch.results:
                lines.append(f'  a{x.slot} [label="${x.slot} {x.dtype}{list(x.shape)}"]')
                lines.append(f'  k{number} -> a{x.slot} [label="{x.reason}"]')
            drawn |= own | inputs
        return "\n".join([*lines, "}"])

    def ir(self) -> str:
        """The loop nests, before any device has scheduled them."""
        return "\n\n".join(f"kernel {n}\n{format_kernel(x.kernel)}" for n, x in enumerate(self._launches, 1))

    def ssa(self) -> str:
        """The scheduled functions, with every operation expanded into primitives."""
        return "\n\n".join(format_function(lower(x, jit.host().has_fma)) for x in self._signatures())

    def source(self) -> str:
        """What the device's compiler gets: LLVM IR for the CPU."""
        return "\n".join(cpu.source(x, jit.host()) for x in self._signatures())

    def assembly(self) -> str:
        return "\n".join(jit.assembly(cpu.source(x, jit.host()), jit.host()) for x in self._signatures())

    def _signatures(self) -> Iterator[Signature]:
        program = Program(jit.host())
        passes = []
        for item in program.add([launch.kernel for launch in self._launches], {}, 1):
            passes += [each for turn in item.turns for _, each in turn] if isinstance(item, Wave) else [item]
        return iter(dict.fromkeys(call.signature for each in passes for call in each.calls))


def _report(launch: Launch) -> KernelReport:
    name, inputs, written, temporary = summarise(launch)
    return KernelReport(name, sum(inputs.values()), written, temporary, tuple(x.reason for x in launch.results))


def _describe(result: Result) -> str:
    over = "" if result.overwrites is None else f" over ${result.overwrites}"
    return f"${result.slot} {result.dtype}{list(result.shape)}{over} because {result.reason}"
