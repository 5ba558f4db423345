"""Time `vectorize`, `scan` and `counter_rng` against their usual alternatives: `python -m benchmarks.extending`."""

import argparse
import math
import resource
import statistics
import timeit

import numba
import numpy as np
from scipy.signal import lfilter

import lazyarr as la


def escape_time(c):
    z = 0j
    for i in range(200):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return i
    return 200


def collatz_steps(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def against_numba(function, values):
    """Numba's threads take a row at a time, so that uneven rows do not leave one idle."""
    inner, ours, resident = numba.njit(function), la.vectorize(function), la.asarray(values)

    @numba.njit(parallel=True)
    def loop(values):
        results = np.empty(values.shape, np.int64)
        for i in numba.prange(values.shape[0]):
            for j in range(values.shape[1]):
                results[i, j] = inner(values[i, j])
        return results

    def theirs():
        with numba.parallel_chunksize(1):
            return loop(values)

    np.testing.assert_array_equal(ours(resident).get(), theirs())
    return "Numba, threaded", median_ms(lambda: ours(resident).get()), median_ms(theirs)


def mandelbrot():
    return against_numba(escape_time, np.linspace(-2, 1, 1500) + 1j * np.linspace(-1, 1, 1000)[:, None])


def collatz():
    return against_numba(collatz_steps, np.arange(1, 1_000_001).reshape(1000, 1000))


def moving_average(rate=0.05):
    values = np.random.default_rng(0).random(10_000_000)
    resident = la.asarray(values)

    def ours():
        return la.scan(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (1 - rate, rate * resident), (1, 0))[1].get()

    def theirs():
        return lfilter([rate], [1, rate - 1], values)

    np.testing.assert_allclose(ours(), theirs(), rtol=1e-12)
    return "scipy.signal.lfilter", median_ms(ours), median_ms(theirs)


def monte_carlo(points=500_000_000, chunk=50_000):
    """Two draws a point. NumPy goes through them in chunks that stay in the cache, which is its fastest way."""

    def hits(xp, rng, count):
        x, y = rng.random(count), rng.random(count)
        return int(xp.count_nonzero(x * x + y * y < 1))

    def ours():
        estimate = 4 * hits(la, la.random.counter_rng(0), points) / points
        assert math.isclose(estimate, math.pi, abs_tol=1e-3)

    def theirs():
        rng = np.random.default_rng(0)
        return sum(hits(np, rng, chunk) for _ in range(points // chunk))

    hits(la, la.random.counter_rng(0), 10**7)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    time = median_ms(ours, 3)
    growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return f"NumPy (our peak memory grew by {growth} KB)", time, median_ms(theirs, 1)


def median_ms(call, repeat=7):
    return 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=repeat))


def main():
    cases = {case.__name__: case for case in (monte_carlo, mandelbrot, collatz, moving_average)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)}")
    names = parser.parse_args().names or cases
    if unknown := {*names} - {*cases}:
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    print(f"{'case':16}{'lazyarr':>9}{'other':>9}  (median ms)")
    for name in names:
        other, ours, theirs = cases[name]()
        print(f"{name:16}{ours:9.1f}{theirs:9.1f}{theirs / ours:6.1f}x {other}")


if __name__ == "__main__":
    main()
