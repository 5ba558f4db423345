"""Time `lazyarr.numexpr.evaluate` and `fuse` against numexpr, from NumPy's arrays to NumPy's arrays.

python -m benchmarks.existing_code
"""

import functools
import statistics

import numpy as np

import lazyarr as la
import lazyarr.numexpr
from benchmarks.peers import with_numexpr
from benchmarks.timing import microseconds
from benchmarks.workloads import WORKLOADS

MAPS = ("axpby", "polynomial", "black_scholes", "haversine", "gelu")
SIZES = (1000, 100_000, 1_000_000, None)  # None is the workload's own size.


def with_our_evaluate(function):
    """The same strings, in the same functions, for the other `evaluate`."""
    names = vars(with_numexpr) | {"ev": lazyarr.numexpr.evaluate}
    for name, value in names.items():
        if getattr(value, "__module__", None) == with_numexpr.__name__:
            names[name] = type(value)(value.__code__, names)
    return names[function.__name__]


def main():
    print(f"{'workload':14}{'elements':>12}{'numexpr us':>12}{'evaluate':>10}{'fuse':>8}")
    ratios = {size: [] for size in SIZES}
    for name in MAPS:
        workload, theirs = WORKLOADS[name], getattr(with_numexpr, name)
        functions = theirs, with_our_evaluate(theirs), functools.partial(la.fuse(workload.run), np)
        whole = workload.inputs()
        for size in SIZES:
            inputs = [x[:size] for x in whole]
            expected = workload.run(np, *inputs)
            for function in functions:
                workload.check(function(*inputs), expected)
            base, *ours = microseconds(*(functools.partial(function, *inputs) for function in functions))
            ratios[size].append(row := [base / x for x in ours])
            print(f"{name:14}{inputs[0].size:12,}{base:12,.0f}{row[0]:9.2f}x{row[1]:7.2f}x", flush=True)
    for size, rows in ratios.items():
        means = [statistics.geometric_mean(column) for column in zip(*rows)]
        print(f"{'geometric mean':14}{f'{size:,}' if size else 'all':>12}{'':12}{means[0]:9.2f}x{means[1]:7.2f}x")


if __name__ == "__main__":
    main()
