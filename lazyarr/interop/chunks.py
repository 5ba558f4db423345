"""What runs in Dask's workers: a chunk's chain of tasks on lazy arrays, and our arrays as chunks."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from lazyarr.core.array import laid_out
from lazyarr.core.recording import located
from lazyarr.engine import settings
from lazyarr.frontend.api import results
from lazyarr.frontend.array import Array, is_lazy, is_pending, ndarray
from lazyarr.frontend.exchange import memory
from lazyarr.interop.lending import LENDABLE, lazy_copy, run_plainly, surrender
from lazyarr.ops.elements import COMPUTED
from lazyarr.runtime.memory import pool

# Freed memory that a worker keeps for reuse, as a share of its limit. Dask cannot spill it, and spills from 0.6 up.
POOL_SHARE = 0.05


def _within_worker() -> AbstractContextManager[None]:
    """A process evaluates one graph at a time, so a kernel on as many threads as the worker has fills its cores."""
    try:
        worker = sys.modules["distributed"].get_worker()
    except (KeyError, ValueError):  # on one of Dask's local schedulers
        return settings.config()
    if limit := worker.memory_manager.memory_limit:
        pool.cap = min(pool.cap, int(POOL_SHARE * limit))
    # A worker gets its own environment only after it has imported the main module, and with it our defaults.
    device = os.environ.get("LAZYARR_DEVICE") or None
    return settings.config(device=device, threads=min(worker.state.nthreads, settings.thread_count()))


class Chain:
    """Dask's tasks, in order, as a function from the values of `sources` to those of `results`.

    Each task comes with its key, and with whether it may be given lazy arrays.
    """

    def __init__(self, sources: Sequence[Any], tasks: Sequence[tuple[Any, Any, bool]], results: Sequence[Any]) -> None:
        self.sources, self.tasks, self.results = sources, tasks, results

    def __call__(self, *values: Any) -> Any:
        with _within_worker():
            return surrender(self.record(values), {})

    def record(self, values: Sequence[Any]) -> Any:
        last_use = {source: key for key, task, _ in self.tasks for source in task.dependencies}
        known = dict(zip(self.sources, values))
        for key, task, takes_ours in self.tasks:
            inputs = {x: known.pop(x) if last_use[x] == key else known[x] for x in task.dependencies}
            known[key] = _call(task, inputs, takes_ours)
            del inputs  # The planner stores what anybody holds.
        return known[self.results[0]] if len(self.results) == 1 else tuple(known[key] for key in self.results)


def _private(value: Any) -> Any:
    """A lazy copy of a chunk, which other tasks may be reading. It takes memory only if it is small."""
    if type(value) is ndarray and is_lazy(value):
        return laid_out(*located(value))
    host = memory.read(value) if isinstance(value, Array) else value
    if type(host) not in LENDABLE or host.dtype not in COMPUTED:
        return host
    return lazy_copy(np.asarray(host))


def _call(task: Any, inputs: dict[Any, Any], takes_ours: bool) -> Any:
    """Dask may run any task twice, so one that cannot do with lazy arrays runs again on NumPy's."""
    if takes_ours:
        # A chunk's key is a tuple. Any other ndarray is the user's own argument, such as the target of `store`.
        private = {
            key: value if type(value) in LENDABLE and not isinstance(key, tuple) else _private(value)
            for key, value in inputs.items()
        }
        try:
            return task(private)
        except Exception:
            if not any(isinstance(x, Array) for x in private.values()):
                raise
        del private
    name = str(task.key[0] if isinstance(task.key, tuple) else task.key).rpartition("-")[0]
    return run_plainly(name, functools.partial(task, results.get(inputs)))


def size_of(array: Array) -> int:
    """A worker asks as each task ends, which is when the task's work should be done."""
    if is_pending(array):
        with _within_worker():
            results.eval(array)
    return int(array.nbytes)


def register() -> None:
    import dask.array as da
    from dask.base import normalize_token
    from dask.sizeof import sizeof

    sizeof.register(Array, size_of)
    da.register_chunk_type(Array)
    normalize_token.register(Array, lambda array: ("lazyarr", normalize_token(memory.read(array))))
