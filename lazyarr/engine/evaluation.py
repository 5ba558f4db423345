"""Evaluates pending nodes: find the plan for their graph, run it, and settle the nodes that it stored."""

from __future__ import annotations

import functools
import gc
import operator
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lazyarr.engine import profiling, settings
from lazyarr.engine.batches import destroys, in_batches
from lazyarr.engine.summary import Summary, job_of, sizes, summarise, work
from lazyarr.fusion.planner import Launch, Plan, make_plan
from lazyarr.graph.fingerprint import Fingerprint, fingerprint
from lazyarr.graph.node import Node
from lazyarr.graph.tape import before_evaluating, tapes
from lazyarr.ir.verifier import verify_phase
from lazyarr.runtime.device import named
from lazyarr.runtime.memory import Buffer

MAX_PLANS = 512
_WORD = operator.attrgetter("word")

# One evaluation at a time: each uses every core, and decides from reference counts what it may overwrite.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


class _Lost:
    """A buffer that an interrupted kernel had half overwritten. Every evaluation that needs it calls `is_shared`."""

    word, borrowed = b"", False

    def is_shared(self) -> bool:
        raise RuntimeError("this array is lost: a kernel that was computing it in place was interrupted")


class _Recoverable(Exception):
    """Carries a `require` node that has failed, and whose fault knows another way to its values."""


class _Batch:
    """Launches that make one native call."""

    def __init__(self, launches: list[Launch], nbytes: dict[int, int], device: str, checked: bool) -> None:
        self.launches, self.device = launches, named(device)
        self.works = [work(launch) for launch in launches]
        self.results = [result for launch in launches for result in launch.results]
        job = job_of(launches, nbytes, sum(self.works))._replace(checked=checked)
        for stage in (stage for kernel in job.kernels for stage in kernel.stages) if checked else ():
            for phase in stage.phases:
                verify_phase(phase, nbytes)
        self.executable = self.device.compile(job)
        self.destroys = destroys(launches)
        self.releases: list[int] = []  # the slots that no later batch needs
        for profile in profiling.active():
            for summary, seconds in zip(self.summaries, self.executable.compile_seconds):
                if seconds:
                    profile.compiles.append(profiling.Compile(summary.name, profiling.user_line(), seconds))

    @functools.cached_property
    def summaries(self) -> list[Summary]:
        return [summarise(launch) for launch in self.launches]

    def needs(self) -> Iterator[int]:
        yield from self.executable.slots
        yield from self.executable.faults
        for result in self.results:
            yield from (result.slot, *result.settles, result.slot if result.overwrites is None else result.overwrites)

    def run(self, nodes: list[Any], operands: list[Any], threads: int) -> None:
        """`operands` has the node or the buffer of each slot."""
        for result in self.results:
            if result.overwrites is None:
                operands[result.slot] = self.device.allocate(result.nbytes)
            else:
                dead = operands[result.overwrites]
                operands[result.slot] = self.device.reuse(dead.buffer if type(dead) is Node else dead)
        if profiles := profiling.active():
            self.device.synchronize()
            start = time.perf_counter()
        words = b"".join(map(_WORD, map(operands.__getitem__, self.executable.slots)))
        grace = functools.partial(self.settle, nodes, operands) if self.destroys else None
        fault = self.executable.run(words, threads, grace)
        if fault:
            error, message, place, recover = nodes[fault[0]].fault
            if recover:
                raise _Recoverable(nodes[fault[0]])
            raise error(f"{message.format(fault[1])} (at {place})")
        if not grace:
            self.settle(nodes, operands, True)
        for slot in self.releases:
            nodes[slot] = operands[slot] = None
        if profiles:
            self.device.synchronize()
            self.report(profiles, time.perf_counter() - start)

    def settle(self, nodes: list[Any], operands: list[Any], finished: bool) -> None:
        if finished:
            for result in self.results:
                for number in result.settles:
                    nodes[number].settle(operands[result.slot])
        else:
            for slot in self.destroys:
                nodes[slot].settle(_Lost())

    def report(self, profiles: Sequence[profiling.Profile], seconds: float) -> None:
        for (name, inputs, written, temporary), share in zip(self.summaries, self.works):
            own = seconds * share / (sum(self.works) or 1)
            launch = profiling.Launch(name, profiling.user_line(), own, sum(inputs.values()), written, temporary)
            for profile in profiles:
                profile.launches.append(launch)


class _Runnable:
    """A plan with its machine code."""

    def __init__(self, graph: Fingerprint, roots: int, export: bool, device: str, mode: settings.Mode) -> None:
        self.plan = plan = make_plan(graph, roots, export, mode.fusion)
        nbytes = sizes(graph, plan.launches)
        batches = in_batches(plan) if mode.fusion else ([launch] for launch in plan.launches)
        self.batches = [_Batch(launches, nbytes, device, mode.checked) for launches in batches]
        last_need = {slot: batch for batch in self.batches for slot in batch.needs()}
        for slot, batch in last_need.items():
            if slot not in plan.root_slots:
                batch.releases.append(slot)
        self.unneeded = [n for n in range(len(graph.forms)) if n not in last_need]
        self.seen = _surviving(graph, plan)
        self.spare_slots = [None] * (max(last_need) + 1 - len(graph.forms))


def _surviving(graph: Fingerprint, plan: Plan) -> list[int]:
    """The nodes that the plan computes and leaves pending, and that somebody can still reach afterwards."""
    pending = set(plan.computed)
    reached = [number for number in plan.computed if graph.held[number] or number < len(plan.root_slots)]
    pending.difference_update(reached)
    for number in reached:
        args = pending.intersection(graph.forms[number][6:])
        pending -= args
        reached += args
    return reached


@functools.lru_cache(MAX_PLANS)
def _runnable(*key: Any) -> _Runnable:
    """Planning makes many objects that live until it ends. Collecting meanwhile would take a fifth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return _Runnable(*key)
    finally:
        if collecting:
            gc.enable()


# Its list of nodes gets holes as the plan lets go of them.
_fingerprint: Callable[[Sequence[Node]], tuple[Fingerprint, list[Any]]] = fingerprint


def evaluate(roots: Sequence[Node], device: str, export: bool = False) -> dict[Node, Buffer]:
    """Compute `roots`, which are not empty, together on `device`.

    With `export`, a large root may stay pending, and the buffer that it was computed into is returned instead.
    """
    with lock:
        while True:
            try:
                return _attempt(roots, device, export)
            except _Recoverable as stop:
                (node,) = stop.args
            node.fault.recover(node)


def keep_on(node: Node, device: str) -> None:
    """Move the memory of an evaluated node to `device`, unless it is borrowed."""
    with lock:
        if not node.buffer.borrowed and (moved := named(device).take(node.buffer)) is not node.buffer:
            node.settle(moved)


def _bring(operands: list[Any], device: str) -> None:
    """Inputs move to the device for good. Borrowed memory may change, so a GPU gets a copy each time."""
    for slot, node in enumerate(operands):
        if node is not None and node.buffer is not None:
            keep_on(node, device)
            if node.buffer.borrowed:
                operands[slot] = named(device).take(node.buffer)


def _attempt(roots: Sequence[Node], device: str, export: bool) -> dict[Node, Buffer]:
    pending = roots
    if len(roots) != 1 or roots[0].buffer is not None:
        pending = [node for node in dict.fromkeys(roots) if node.buffer is None]
        if not pending:
            return {}
    if tapes:
        before_evaluating(pending)
    graph, nodes = _fingerprint(pending)
    for number in graph.structure.buffers if export else ():
        if nodes[number].buffer.borrowed:  # It may change, and what was computed from it must not.
            export = False
    now = settings.current()
    runnable = _runnable(graph, len(pending), export, device, now.mode)
    for number in runnable.seen:
        nodes[number].seen = True
    for number in runnable.unneeded:
        nodes[number] = None
    nodes += runnable.spare_slots
    operands = nodes.copy()
    if not settings.only_cpu:
        _bring(operands, device)
    for batch in runnable.batches:
        batch.run(nodes, operands, now.threads)
    handed = {}
    for node, slot in zip(pending, runnable.plan.root_slots):
        if node.buffer is None:
            handed[node] = operands[slot]
    return handed
