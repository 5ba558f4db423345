"""Measure on this machine, then rewrite the figures and charts of README.md and docs/performance.md.

Each figure stands between `<!-- begin NAME -->` and `<!-- end NAME -->`. Use a quiet machine.
"""

import argparse
import functools
import importlib.metadata
import platform
import re
from pathlib import Path
from statistics import geometric_mean

from benchmarks import charts, checks, small_calls, whole_programs
from benchmarks.engines import PEERS, TITLES
from benchmarks.timing import (
    add_engines_option,
    best_peer,
    empty_cache,
    measure_all,
    measure_size,
    microseconds,
    over_best_peer,
    over_numpy,
)
from benchmarks.workloads import PIPELINES, YARDSTICK, drop_in
from benchmarks.workloads.definition import N
from benchmarks.workloads.sweep import SIZES
from lazyarr.core.threads import available_cores

ROOT = Path(__file__).parents[1]
README, DOCS = ROOT / "README.md", ROOT / "docs"
PAGE = DOCS / "performance.md"


def machine():
    info = Path("/proc/cpuinfo")
    model = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return f"{available_cores()} cores of {model[1] if model else platform.processor()}, {platform.system()}"


def setting(engines):
    packages = [engine for engine in engines if engine in PEERS] + ["llvmlite"]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    return f"Measured on {machine()}, with Python {platform.python_version()}, {versions}."


def replace(path, name, *paragraphs):
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    before, rest = path.read_text(encoding="utf-8").split(begin)
    text = "\n\n".join([begin, *paragraphs, end])
    path.write_text(before + text + rest.split(end)[1], encoding="utf-8")


def markdown(head, rows):
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def number(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def times_table(first_column, table, engines, firsts=()):
    """Warm times with the least of each row in bold, and the first calls of the engines in `firsts`."""
    engines = [engine for engine in engines if any(engine in row for row in table.values())]
    firsts = [engine for engine in firsts if engine in engines]
    head = [first_column, *map(TITLES.get, engines), "Over NumPy", "Over best peer"]
    rows = []
    for name, row in table.items():
        fastest = "lazyarr" if over_best_peer(row) >= 1 else best_peer(row)
        cells = {engine: number(times["warm"]) for engine, times in row.items()}
        cells[fastest] = f"**{cells[fastest]}**"
        gains = f"{over_numpy(row):.1f}x", f"{over_best_peer(row):.2f}x"
        rows.append([name, *(cells.get(x, "-") for x in engines), *gains, *(number(row[x]["first"]) for x in firsts)])
    return markdown(head + [f"First call: {TITLES[engine]}" for engine in firsts], rows)


def verdict(table):
    """How lazyarr does overall, and where it loses."""
    peers = ", ".join(TITLES[peer] for peer in PEERS if any(peer in row for row in table.values()))
    losses = ", ".join(
        f"`{name}` ({over_best_peer(row):.2f}x {TITLES[best_peer(row)]})"
        for name, row in table.items()
        if round(over_best_peer(row), 2) < 1
    )
    return (
        f"Over {len(table)} workloads lazyarr is **{geometric_mean(map(over_numpy, table.values())):.1f}x** as fast as "
        f"NumPy, and **{geometric_mean(map(over_best_peer, table.values())):.1f}x** as fast as the best peer of each "
        f"({peers}), as geometric means of warm times. "
        + (f"It loses on {losses}." if losses else "No peer is faster on any of them.")
    )


def report_suite(marker, table, engines):
    times = times_table("Workload (ms)", table, engines, firsts=["jax", "lazyarr"])
    replace(PAGE, marker, verdict(table), times, setting(engines))


def leads_table(columns):
    """Each column has the speed-up over the best peer of each workload."""
    rows = [[name, *(f"{x[name]:.2f}x" for x in columns.values())] for name in next(iter(columns.values()))]
    rows.append(["**Geometric mean**", *(f"**{geometric_mean(x.values()):.2f}x**" for x in columns.values())])
    rows.append(["**Least**", *(f"**{min(x.values()):.2f}x**" for x in columns.values())])
    return markdown(["Over best peer", *columns], rows)


def leads(table, engine="lazyarr"):
    return {name: over_best_peer(row, engine) for name, row in table.items()}


def programs(options):
    table = whole_programs.measure_all(options.programs, options.rounds)
    rows, folders = [], {}
    for name, times in table.items():
        folders.setdefault(whole_programs.folder_of(name), {})[name] = times
    for folder, own in folders.items():
        cold, warm = (whole_programs.gains(own, column) for column in ("cold", "warm"))
        rows += [[x, *(f"{t:.2f}" for t in own[x]), f"{cold[x]:.2f}x", f"{warm[x]:.2f}x"] for x in own]
        means = (f"**{geometric_mean(gains.values()):.2f}x**" for gains in (cold, warm))
        rows.append([f"**{folder}**, geometric mean", "", "", "", *means])
    times = markdown(["Program (s)", "NumPy", "Cold", "Warm", "Cold over NumPy", "Warm over NumPy"], rows)
    ((what, figure),) = checks.run_checks(["imports"])
    notes = f"Each time is the best of {options.rounds}. {what} takes {figure}."
    replace(PAGE, "programs", whole_programs.verdict(table), times, notes, setting(["numpy"]))
    replace(README, "programs", f"{whole_programs.verdict(table)} The machine: {machine()}.")


def yardstick(options):
    names = [name for name in YARDSTICK if name in options.workloads]
    table = measure_all(names, list(dict.fromkeys([*options.engines, "fast_math", "fresh"])))
    report_suite("yardstick", table, options.engines)
    charts.draw_workloads(table, machine(), DOCS / "speedup-by-workload.png")
    replace(README, "headline", f"{verdict(table)} The machine: {machine()}.")

    columns = {"Full size": leads(table), **{TITLES[x]: leads(table, x) for x in ("fast_math", "fresh")}}
    for size, left_out in ((10**6, {"ceiling"}), (10**5, {"ceiling", "torch"})):  # torch compiles each size anew.
        engines = [engine for engine in options.engines if engine not in left_out]
        columns[f"At {size:,}"] = leads(measure_all(names, engines, size / N))
    usual, fresh = (geometric_mean(leads(table, x).values()) for x in ("lazyarr", "fresh"))
    share = f"Of {usual:.2f}x in all, a factor of **{usual / fresh:.2f}** is allocation, and {fresh:.2f}x remains."
    replace(PAGE, "leads", share, leads_table(columns))


def pipelines(options):
    names = [name for name in PIPELINES if name in options.workloads]
    report_suite("pipelines", measure_all(names, options.engines), options.engines)


def sizes(options):
    engines = [engine for engine in options.engines if engine not in ("torch", "ceiling")]
    table = {size: measure_size(size, engines) for size in SIZES if size <= options.max_size}
    charts.draw_sizes(table, machine(), DOCS / "speedup-by-size.png")
    times = times_table("Elements (µs)", {f"{size:,}": row for size, row in table.items()}, engines)
    replace(PAGE, "sizes", times, setting(engines))
    slower = [size for size, row in table.items() if over_numpy(row) < 1]
    worst = min(map(over_numpy, table.values()))
    loss = f"loses to NumPy at sizes up to {max(slower, default=0):,} elements, at worst with {worst:.2f}x its speed"
    verdict = loss if slower else f"is at least {worst:.2f}x as fast as NumPy from {min(table):,} elements on"
    replace(README, "small", f"Small arrays gain least: [a ten-operation formula](docs/performance.md#size) {verdict}.")


def calls(options):
    table = markdown(["Statement", "Elements", "Over NumPy"], small_calls.speed_ups())
    replace(PAGE, "calls", table, small_calls.verdict(small_calls.sweep()), setting(["numpy"]))


def loops(options):
    rows = []
    for name in drop_in.PROGRAMS:
        runs = (functools.partial(drop_in.run, name, engine) for engine in ("numpy", "lazyarr"))
        theirs, ours = microseconds(*runs)
        rows.append([name, number(theirs / 1e3), number(ours / 1e3), f"{theirs / ours:.2f}x"])
    replace(PAGE, "loops", markdown(["Program (ms)", "NumPy", "lazyarr", "Over NumPy"], rows), setting(["numpy"]))


def costs(options):
    rows = checks.run_checks(name for name in checks.CHECKS if name != "imports")  # That one is with the programs.
    replace(PAGE, "costs", markdown(["Cost", "Figure"], rows), setting(["numpy"]))


PARTS = {part.__name__: part for part in (programs, yardstick, pipelines, sizes, calls, loops, costs)}


def main():
    names = [*YARDSTICK, *PIPELINES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to regenerate")
    parser.add_argument("--workloads", nargs="+", choices=names, default=names, metavar="NAME", help="for a trial")
    parser.add_argument("--max-size", type=int, default=SIZES[-1], help="the default needs about 12 GB of memory")
    add_engines_option(parser)
    whole_programs.add_options(parser)
    options = parser.parse_args()
    if "lazyarr" not in options.engines:
        parser.error("--engines must include lazyarr")
    for part in options.only:
        with empty_cache():
            PARTS[part](options)


if __name__ == "__main__":
    main()
