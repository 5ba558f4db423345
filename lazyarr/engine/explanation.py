"""What `explain` returns: the plan for some arrays, as text, as a graph, or as code."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lazyarr.core.context import lock
from lazyarr.core.fingerprint import Graph
from lazyarr.engine.settings import current
from lazyarr.engine.summary import job_of, sizes, summarise
from lazyarr.fusion.planner import Launch, Result, make_plan
from lazyarr.graph.fingerprint import fingerprint
from lazyarr.graph.node import RESULT, Extern, Node
from lazyarr.ir.printer import format_function, format_kernel
from lazyarr.runtime.device import named
from lazyarr.runtime.job import Listing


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
            steps = _externs_behind(pending)
            self._externs: list[Extern] = [step.attr for step in steps]
            # One plan shows the kernels on both sides of the steps: it stores their operands, and reads their results.
            pending = [arg for step in steps for arg in step.args if arg.args] + pending
            pending = [node for node in dict.fromkeys(pending) if node.kind != RESULT]
            graph = fingerprint(pending)[0]
        self._forms = graph.forms
        self._launches = make_plan(graph, len(pending), export=False, fusion=current().mode.fusion).launches
        self._device, self._job = named(current().device), job_of(self._launches, sizes(graph, self._launches), 0)
        self.kernels = [_report(launch) for launch in self._launches]

    def __repr__(self) -> str:
        moved = sum(kernel.bytes_read + kernel.bytes_written for kernel in self.kernels)
        lines = [f"{len(self.kernels)} kernel{'s' * (len(self.kernels) != 1)}, {moved:,} bytes moved"]
        for number, (kernel, launch) in enumerate(zip(self.kernels, self._launches), 1):
            lines.append(f"kernel {number}: {kernel.name}")
            lines.append(f"  reads {kernel.bytes_read:,} bytes, writes {kernel.bytes_written:,}")
            lines += [f"  stores {_describe(result)}" for result in launch.results]
            lines += [f"  {note}" for note in self._notes(number - 1)]
        lines += [f"extern {number}: {x.name} at {x.place}" for number, x in enumerate(self._externs, 1)]
        return "\n".join([*lines, *self._uses()] if self._device.name != "cpu" else lines)

    def _repr_html_(self) -> str:
        import html  # Its table of entities would add 2 ms to our import.

        head = "".join(
            f"<th>{x}</th>" for x in ("Kernel", "Computes", "Reads", "Bytes read", "Bytes written", "Stores")
        )
        rows = []
        for number, (kernel, launch) in enumerate(zip(self.kernels, self._launches), 1):
            inputs = " ".join(f"${slot}" for slot in summarise(launch).inputs)
            stores = "<br>".join(map(html.escape, [*map(_describe, launch.results), *self._notes(number - 1)]))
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
        return "\n\n".join(dict.fromkeys(format_function(x.ssa()) for x in self._listings))

    def source(self) -> str:
        """What the device's compiler gets: LLVM IR, OpenCL C or CUDA C."""
        return "\n".join(self._sources())

    def assembly(self) -> str:
        """Machine code for the CPU, and PTX for CUDA."""
        return "\n".join(map(self._device.assemble, self._sources()))

    def _sources(self) -> dict[str, None]:
        return dict.fromkeys(x.source() for x in self._listings)

    @functools.cached_property
    def _listings(self) -> list[Listing]:
        return self._device.explain(self._job)

    def _notes(self, kernel: int) -> list[str]:
        """On a GPU: the schedule of each pass, and where it has its buffers."""
        return [note for listing in self._listings if listing.kernel == kernel for note in listing.notes]

    def _uses(self) -> Iterator[str]:
        """Which kernels read and write each buffer, over the whole plan."""
        uses: dict[int, tuple[list[int], list[int]]] = {}
        for number, launch in enumerate(self._launches, 1):
            for slot in summarise(launch).inputs:
                uses.setdefault(slot, ([], []))[0].append(number)
            for result in launch.results:
                for slot in {result.slot, result.slot if result.overwrites is None else result.overwrites}:
                    uses.setdefault(slot, ([], []))[1].append(number)
        for slot, (readers, writers) in sorted(uses.items()):
            read, written = (f"by kernel {', '.join(map(str, x))}" if x else "by none" for x in (readers, writers))
            yield f"${slot} is read {read} and written {written}"


def _externs_behind(roots: Sequence[Node]) -> list[Node]:
    """In the order in which they run."""
    steps = list(dict.fromkeys(Graph(roots).waiting))
    found = set(steps)
    for step in steps:  # It grows meanwhile.
        steps += (earlier := set(Graph(dict.fromkeys(step.args)).waiting) - found)
        found |= earlier
    return sorted(steps, key=lambda step: step.serial)


def _report(launch: Launch) -> KernelReport:
    name, inputs, written, temporary = summarise(launch)
    return KernelReport(name, sum(inputs.values()), written, temporary, tuple(x.reason for x in launch.results))


def _describe(result: Result) -> str:
    over = "" if result.overwrites is None else f" over ${result.overwrites}"
    return f"${result.slot} {result.dtype}{list(result.shape)}{over} because {result.reason}"
