"""Measure what lazyarr costs apart from warm kernels: memory, first calls, import, small arrays and planning."""

import argparse
import functools
import importlib.util
import multiprocessing
import re
import statistics
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import lazyarr as la
from benchmarks.engines import ENGINES
from benchmarks.timing import empty_cache, microseconds, timed
from benchmarks.workloads import WORKLOADS
from benchmarks.workloads.sweep import inputs_of_size, long_program
from lazyarr.frontend.recording import cuts

MAPS_AND_SUMS = ["axpby", "polynomial", "black_scholes", "haversine", "gelu", "chi_square", "summary"]


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def resident_mb(field):
    return int(re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def growth_mb(name):
    """An upper bound: the peak may date from making the inputs."""
    inputs = WORKLOADS[name].inputs()
    call = ENGINES["lazyarr"](name, inputs)
    before = resident_mb("VmRSS")
    outputs = call()
    return resident_mb("VmHWM") - before - sum(x.nbytes for x in outputs) / 1e6


def memory():
    """Linux only."""
    growth = {}
    for name in [*MAPS_AND_SUMS, "nbody", "nearest_centre"]:
        with empty_cache():
            growth[name] = in_new_process(growth_mb, name)
    worst = max(growth, key=growth.get)
    label = "Peak memory beyond inputs and outputs, compiler included"
    yield f"{label}: the worst of {len(growth)} workloads ({worst})", f"{growth[worst]:.0f} MB"


def evaluate_in_turn(numbers):
    """A map, a reduction, a write in place, and a slice that keeps moving."""
    a, b = map(la.array, inputs_of_size(10_000))
    for number in numbers:
        match number % 4:
            case 0:
                la.get(la.sqrt(a * a + b * b) * number)
            case 1:
                float((a * b)[a > b].mean())
            case 2:
                b[1:-1] = 0.5 * (b[2:] + b[:-2])
                b.eval()
            case 3:
                float(la.exp(a[number % 1499 :] - number % 7).max())


def compile_in_turn(numbers):
    """The digits of each number choose the operations."""
    with la.config(eager_size=0):
        a, b = map(la.array, inputs_of_size(1000))
        for number in numbers:
            operations = (
                (la.add, la.subtract, la.multiply, la.divide)[number >> shift & 3] for shift in range(0, 12, 2)
            )
            la.get(functools.reduce(lambda x, operation: operation(x, b), operations, a))


def drift_mb(work, settled, total):
    work(range(settled))
    before = resident_mb("VmRSS")
    work(range(settled, total))
    return before, resident_mb("VmRSS")


def long_runs():
    """Linux only. By the first figure of each, the caches are full."""
    for work, what, settled, total in [
        (evaluate_in_turn, "evaluations of four expressions on 10,000 elements", 100_000, 1_000_000),
        (compile_in_turn, "distinct kernels", 1500, 4000),
    ]:
        with empty_cache():
            before, after = in_new_process(drift_mb, work, settled, total)
        yield f"Resident memory after {settled:,} and after {total:,} {what}", f"{before:.1f} MB, {after:.1f} MB"


def first_calls_of(engine):
    """The sum of the times in ms, and the number of kernels that lazyarr compiled."""
    with la.profile() as profile:
        total = sum(timed(ENGINES[engine](name, WORKLOADS[name].inputs()))[1] for name in MAPS_AND_SUMS)
    return total, len(profile.compiles)


def first_calls():
    label = f"First calls of the first {len(MAPS_AND_SUMS)} workloads, in sum"
    with empty_cache():
        for case in "empty cache", "second process":
            total, compiles = in_new_process(first_calls_of, "lazyarr")
            yield f"{label}: {case}", f"{total:.0f} ms, {compiles} compiles"
    if importlib.util.find_spec("jax"):
        yield f"{label}: JAX", f"{in_new_process(first_calls_of, 'jax')[0]:.0f} ms"


def import_ms(module):
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program])) * 1e3


def imports():
    rounds = [(import_ms("lazyarr"), import_ms("numpy")) for _ in range(9)]
    ours, theirs = map(statistics.median, zip(*rounds))
    yield "`import lazyarr`", f"{ours:.0f} ms, {ours / theirs:.2f}x NumPy's"


def small_arrays():
    calls = [ENGINES[engine]("ten_operations", inputs_of_size(100)) for engine in ("lazyarr", "numpy")]
    for case, eager_size in ("default settings", None), ("`eager_size=0`", 0):
        with la.config(eager_size=eager_size):
            ours, theirs = microseconds(*calls)
        yield f"Ten operations on 100 elements and `get`: {case}", f"{ours:.0f} µs, {ours / theirs:.1f}x NumPy's"


def planning_ms(operations):
    """Recording and planning one uncut graph: `explain` does all that an evaluation would, short of compiling."""
    with la.config(eager_size=0), mock.patch.object(cuts, "MAX_OPERATIONS", sys.maxsize):
        x = la.asarray(inputs_of_size(1000)[0])
        return min(timed(lambda: la.explain(long_program(la, x, operations)))[1] for _ in range(3))


def planning():
    for operations in 1000, 3000, 10_000:
        ms = planning_ms(operations)
        yield f"Recording and planning {operations:,} operations as one graph", f"{ms:.0f} ms"


CHECKS = {check.__name__: check for check in (memory, long_runs, first_calls, imports, small_arrays, planning)}


def run_checks(names):
    """Rows of what was measured and its figure, printed as they come."""
    rows = []
    for name in names:
        for what, figure in CHECKS[name]():
            print(f"{what:90} {figure}", flush=True)
            rows.append((what, figure))
    return rows


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.checks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    run_checks(parser.parse_args().only)


if __name__ == "__main__":
    main()
