"""Evaluates pending nodes: run the extern steps that they wait for, and then their plan, or else each node in turn."""

from __future__ import annotations

import contextlib
import time
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from lazyarr.core.buffer import Buffer, adopt, allocate, count_allocated
from lazyarr.core.clock import Activity, spending
from lazyarr.core.context import answers, current, lock, tapes
from lazyarr.core.fingerprint import Graph
from lazyarr.core.launch import Failed
from lazyarr.core.unfused import run_unfused
from lazyarr.engine import profiling, settings, unfused
from lazyarr.engine.earning import repays_a_plan
from lazyarr.engine.runnable import Runnable
from lazyarr.engine.stored import plan_for
from lazyarr.graph.node import Node
from lazyarr.graph.tape import before_evaluating
from lazyarr.runtime.device import named

MAX_PLANS = 512
_UNLISTED = contextlib.nullcontext()
plans: OrderedDict[tuple[Any, ...], Runnable] = OrderedDict()  # least recently used first


def evaluate(
    roots: Sequence[Node], device: str, export: bool = False, asked: bool = False, planned: bool = False
) -> dict[Node, Buffer]:
    """Compute `roots` together on `device`. They are `asked` for by `eval` or `get`, or they have to be `planned`.

    With `export`, a large root may stay pending, and the buffer that it was computed into is returned instead.
    """
    with lock, spending(Activity.PLANNING):
        while pending := [node for node in (dict.fromkeys(roots) if len(roots) > 1 else roots) if node.buffer is None]:
            if tapes:
                before_evaluating(pending)
            graph = Graph(pending)
            if waiting := graph.waiting:
                del graph
                run_externs(waiting)
                continue
            try:
                # Borrowed memory may change, and what was computed from it must not.
                return _run(graph, pending, device, export and not graph.borrows, asked, planned)
            except Failed as failure:
                node, offender = failure.args
            del graph
            error, message, place, recover = node.fault
            if recover is None:
                raise error(f"{message.format(offender)} (at {place})")
            recover(node)
        return {}


def _run(graph: Graph, roots: list[Node], device: str, export: bool, asked: bool, planned: bool) -> dict[Node, Buffer]:
    now = current()
    key = (graph.numbers, graph.names, len(roots), export, device, now.mode)
    if runnable := plans.get(key):
        plans.move_to_end(key)
    elif runnable := plan_for(
        graph,
        len(roots),
        export,
        device,
        now.mode,
        # Asked even if the plan is on disk, or else each process would take further variants on trust.
        earned=planned or device != "cpu" or repays_a_plan(graph, hash(key), asked),
    ):
        plans[key] = runnable
        if len(plans) > MAX_PLANS:
            plans.popitem(last=False)
    else:
        if not settings.only_cpu:
            _bring(graph.nodes.copy(), device)
        with profiling.running_kernels(unfused.listed(graph)) if profiling.active() else _UNLISTED:
            run_unfused(graph.nodes, roots)
        return {}
    bring = None if settings.only_cpu else lambda operands: _bring(operands, device)
    return runnable.launcher.run(graph.nodes, now.threads, bring, runnable.timed if profiling.active() else None)


@answers
def compute_node(node: Node) -> None:
    """One that NumPy cannot compute with our bits gets a plan of its own."""
    if not unfused.compute(node):
        evaluate([node], "cpu", planned=True)


def run_externs(steps: list[Node]) -> None:
    """Empties the list. Those that a step waits for in turn join it, since a chain may be too long to recurse on."""
    steps.sort(key=lambda step: -step.serial)
    while steps:
        if earlier := Graph(dict.fromkeys(steps[-1].args)).waiting:
            steps += sorted(earlier, key=lambda step: -step.serial)
        elif (step := steps.pop()).args:
            _run_extern(step)


def _run_extern(step: Node) -> None:
    name, function, layouts, results, place, took = step.attr
    evaluate(step.args, "cpu")
    operands = [unfused.values(arg, layout) for arg, layout in zip(step.args, layouts)]
    start = time.perf_counter()
    try:
        with np.errstate(all="ignore"), spending(Activity.NUMPY, place):
            values = function(*operands)
    except Exception as error:
        error.add_note(f"{name} was called at {place}")
        raise
    if took:
        took(time.perf_counter() - start)
    for weak, value in zip(results, values if isinstance(values, tuple) else (values,)):
        if (node := weak()) is not None:
            node.settle(adopt(np.asarray(value, node.dtype, "C")))
            count_allocated(node.buffer.nbytes)
    step.settle(allocate(0))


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
