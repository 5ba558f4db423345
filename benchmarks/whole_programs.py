"""Time whole processes with only the import changed: under NumPy, with an empty cache, and again.

A program is a script in any folder of benchmarks/programs that has the line `import numpy as np`, and prints numbers.
"""

import argparse
import importlib.util
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

FOLDER = Path(__file__).parent / "programs"
IMPORT = re.compile(r"^import numpy as np$", re.MULTILINE)
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\bnan\b|-?\binf\b")
ROUNDS = 3
MAX_SECONDS = 180


class Times(NamedTuple):
    """In seconds."""

    numpy: float
    cold: float
    warm: float


def find_programs(folder=FOLDER):
    """By names such as `loops/orbit`."""
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.glob("*/*.py"))}


PROGRAMS = find_programs()


def run(path, module, scratch):
    """The seconds of one process, and the numbers that it prints. Its cache is in `scratch`."""
    source, found = IMPORT.subn(f"import {module} as np", path.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{path} has no line `import numpy as np`")
    script = Path(scratch, f"{module}_{path.name}")
    script.write_text(source, "utf-8")
    # The process gets the same lazyarr as this one, installed or not.
    paths = [str(Path(importlib.util.find_spec("lazyarr").origin).parents[1]), os.environ.get("PYTHONPATH")]
    settings = {"LAZYARR_CACHE_DIR": f"{scratch}/cache", "PYTHONPATH": os.pathsep.join(filter(None, paths))}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, script], env=os.environ | settings, capture_output=True, text=True, timeout=MAX_SECONDS
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(f"{path} has failed under {module}:\n{done.stderr}")
    return seconds, [float(x) for x in NUMBER.findall(done.stdout)]


def agree(got, want):
    """Loosely, since thousands of steps magnify a difference in the last bit."""
    same = (math.isclose(g, w, rel_tol=1e-3, abs_tol=1e-6) or (g != g and w != w) for g, w in zip(got, want))
    return len(got) == len(want) > 0 and all(same)


def measure(path, rounds=ROUNDS):
    """The best of so many rounds for each column. Every round starts with an empty cache."""
    samples = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as scratch:
            seconds, (want, *answers) = zip(*(run(path, x, scratch) for x in ("numpy", "lazyarr", "lazyarr")))
        for got in answers:
            if not agree(got, want):
                raise SystemExit(f"{path} prints {got} under lazyarr, but {want} under NumPy")
        samples.append(seconds)
    return Times(*map(min, zip(*samples)))


def measure_all(names, rounds):
    """Of the programs and folders of these names, or else of all, printing the times as they come."""
    table = {}
    for name, path in PROGRAMS.items():
        if not names or name in names or folder_of(name) in names:
            numpy, cold, warm = table[name] = measure(path, rounds)
            times = f"numpy {numpy:5.2f}  cold {cold:5.2f}  warm {warm:5.2f} s"
            print(f"{name:32} {times}  {numpy / cold:5.2f}x {numpy / warm:5.2f}x", flush=True)
    return table


def folder_of(name):
    return name.partition("/")[0]


def gains(table, column):
    return {name: times.numpy / getattr(times, column) for name, times in table.items()}


def verdict(table):
    cold, warm = gains(table, "cold"), gains(table, "warm")
    worst = [f"{min(x.values()):.2f}x (`{min(x, key=x.get)}`)" for x in (cold, warm)]
    return (
        f"Over {len(table)} whole programs with only the import changed, lazyarr is "
        f"**{geometric_mean(cold.values()):.2f}x** as fast as NumPy cold, with an empty cache, and "
        f"**{geometric_mean(warm.values()):.2f}x** warm, as geometric means of the times of whole processes. "
        f"The worst is {worst[0]} cold and {worst[1]} warm."
    )


def add_options(parser):
    def count(text):
        if int(text) < 1:
            raise argparse.ArgumentTypeError("must be at least 1")
        return int(text)

    names = [*dict.fromkeys(map(folder_of, PROGRAMS)), *PROGRAMS]
    parser.add_argument("--programs", nargs="+", choices=names, metavar="NAME", help="such as loops or loops/orbit")
    parser.add_argument("--rounds", type=count, default=ROUNDS, help="a program's time is the best of so many runs")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.whole_programs", description=__doc__)
    add_options(parser)
    options = parser.parse_args()
    print(verdict(measure_all(options.programs, options.rounds)))


if __name__ == "__main__":
    main()
