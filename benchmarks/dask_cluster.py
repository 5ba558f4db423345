"""Time plain dask.array against `lazyarr.dask.fuse` on a local cluster of two worker processes.

    python benchmarks/dask_cluster.py [black_scholes | standardise | task_cost] [--size N] [--chunk N]

The inputs are in the workers' memory before the clock starts, and so are the results when it stops.
Each side gets a fresh cluster, so that its peak memory is its own, and lazyarr an empty kernel cache.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from lazyarr.dask import fuse

REPEATS = 3
NO_DASHBOARD = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


def normal_cdf(d):
    k = 1 / (1 + 0.2316419 * abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * np.exp(-0.5 * d * d) * series
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(spot, strike, years):
    spread = 0.3 * np.sqrt(years)
    d1 = (np.log(spot / strike) + 0.065 * years) / spread
    return spot * normal_cdf(d1) - strike * np.exp(-0.02 * years) * normal_cdf(d1 - spread)


def standardise(x):
    return (x - x.mean()) / x.std()


def task_cost(x):
    return 2 * x + 3 * x * x


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(program, prepare, size, chunk):
    """The first time, the median of the later ones, a checksum, and the sum of the workers' peak memory."""
    with LocalCluster(n_workers=2, threads_per_worker=1, **NO_DASHBOARD) as cluster, Client(cluster) as client:
        rng = da.random.default_rng(0)
        inputs = [rng.uniform(0.5, 1.5, size, chunks=chunk) for _ in range(program.__code__.co_argcount)]
        wait(inputs := client.persist(inputs))
        times = []
        for _ in range(1 + REPEATS):
            start = time.perf_counter()
            wait(result := client.persist(prepare(program(*inputs))))
            times.append(time.perf_counter() - start)
            sample = result[:: size // 1000].compute()
            name = result.name
            del result
            while any(key[0] == name for keys in client.has_what().values() for key in keys):
                time.sleep(0.05)
        return times[0], statistics.median(times[1:]), sample, sum(client.run(peak_megabytes).values())


def main():
    programs = {f.__name__: f for f in (black_scholes, standardise, task_cost)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", choices=programs)
    parser.add_argument("--size", type=int, default=10**8)
    parser.add_argument("--chunk", type=int, default=12_500_000)
    options = parser.parse_args()
    program, chunks = programs[options.program], -(-options.size // options.chunk)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["LAZYARR_CACHE_DIR"] = cache
        plain = measure(program, lambda x: x, options.size, options.chunk)
        fused = measure(program, fuse, options.size, options.chunk)
        kernels = len(os.listdir(cache))
    np.testing.assert_allclose(fused[2], plain[2], rtol=1e-9, atol=1e-12)
    for name, (first, warm, _, peak) in {"dask.array": plain, "fused": fused}.items():
        each = 2e3 * warm / chunks
        print(f"{name:11} first {first:6.2f} s  warm {warm:6.3f} s  {each:7.2f} worker ms a chunk  peak {peak:,.0f} MB")
    print(f"{plain[1] / fused[1]:.2f}x, {kernels} files in the kernel cache")


if __name__ == "__main__":
    main()
