"""What a workload is, how its inputs scale, and what it takes to agree with NumPy on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

N = 10_000_000


@dataclass(frozen=True)
class Workload:
    """`run(xp, *inputs)` returns a tuple of arrays and leaves its inputs unchanged. `xp` is numpy or a stand-in."""

    run: Callable
    make: Callable
    tolerance: float

    def inputs(self, scale=1):
        """Inputs that take about `scale` times the work of the full size."""
        return self.make(np.random.default_rng(0), scale)

    def check(self, results, expected):
        for got, want in zip(results, expected, strict=True):
            absolute = self.tolerance * float(np.abs(want).max())
            np.testing.assert_allclose(np.asarray(got), want, rtol=self.tolerance, atol=absolute, strict=True)


class Suite(dict):
    """Workloads by name."""

    def add(self, make, tolerance=1e-10):
        def register(run):
            self[run.__name__] = Workload(run, make, tolerance)
            return run

        return register


def scaled(shape, scale, axes=1):
    """`shape` with `scale` times the elements, by a change to its first `axes` axes."""
    return tuple(round(n * scale ** (1 / axes)) for n in shape[:axes]) + shape[axes:]


def uniform(count, shape=(N,), low=0.5, high=1.5, dtype="f8", axes=1):
    def make(rng, scale):
        return tuple(rng.uniform(low, high, scaled(shape, scale, axes)).astype(dtype, copy=False) for _ in range(count))

    return make
