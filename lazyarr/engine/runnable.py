"""Makes a plan with its machine code, and hands it to the core to launch."""

from __future__ import annotations

import contextlib
import functools
import gc
import time
from collections.abc import Iterator

from lazyarr.core.launch import Batch, Launcher
from lazyarr.engine import profiling
from lazyarr.engine.batches import destroys, in_batches
from lazyarr.engine.settings import Mode
from lazyarr.engine.summary import Summary, job_of, sizes, summarise, work
from lazyarr.fusion.planner import Launch, Plan, make_plan
from lazyarr.graph.fingerprint import Fingerprint
from lazyarr.ir.verifier import verify_phase
from lazyarr.runtime.device import Device, named


class Compiled:
    """Launches that make one native call."""

    def __init__(self, launches: list[Launch], nbytes: dict[int, int], device: Device, checked: bool) -> None:
        self.launches, self.works = launches, [work(launch) for launch in launches]
        self.results = [result for launch in launches for result in launch.results]
        job = job_of(launches, nbytes, sum(self.works))._replace(checked=checked)
        for stage in (stage for kernel in job.kernels for stage in kernel.stages) if checked else ():
            for phase in stage.phases:
                verify_phase(phase, nbytes)
        self.executable = device.compile(job)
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


class Runnable:
    made = 0  # so far, in this process

    def __init__(self, graph: Fingerprint, roots: int, export: bool, device: str, mode: Mode) -> None:
        Runnable.made += 1
        self.device = named(device)
        with _without_collection():
            plan = make_plan(graph, roots, export, mode.fusion)
            nbytes = sizes(graph, plan.launches)
            batches = in_batches(plan) if mode.fusion else ([launch] for launch in plan.launches)
            self.batches = [Compiled(launches, nbytes, self.device, mode.checked) for launches in batches]
        last_need = {slot: batch for batch in self.batches for slot in batch.needs()}
        releases: dict[Compiled, list[int]] = {batch: [] for batch in self.batches}
        for slot in last_need.keys() - plan.root_slots:
            releases[last_need[slot]].append(slot)
        self.launcher = Launcher(
            [Batch(self.device, x.executable, x.results, destroys(x.launches), releases[x]) for x in self.batches],
            seen=_surviving(graph, plan),
            unneeded=[number for number in range(len(graph.forms)) if number not in last_need],
            spare_slots=max(max(last_need) + 1 - len(graph.forms), 0),
            roots=plan.root_slots,
        )

    @contextlib.contextmanager
    def timed(self, number: int) -> Iterator[None]:
        """Tell the profiles of a batch's launches, which share its time by their work."""
        batch = self.batches[number]
        self.device.synchronize()
        start = time.perf_counter()
        yield
        self.device.synchronize()
        seconds = time.perf_counter() - start
        for (name, inputs, written, temporary), share in zip(batch.summaries, batch.works):
            own = seconds * share / (sum(batch.works) or 1)
            launch = profiling.Launch(name, profiling.user_line(), own, sum(inputs.values()), written, temporary)
            for profile in profiling.active():
                profile.launches.append(launch)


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


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Planning makes many objects that live until it ends. Collecting meanwhile would take a fifth of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
