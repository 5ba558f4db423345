"""The persistent threads that help the caller through a launch."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

_jobs: SimpleQueue[tuple[Callable[..., object], tuple[Any, ...], object]] = SimpleQueue()
_workers = 0


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _work(jobs: SimpleQueue[Any]) -> None:
    while True:
        function, args, _keep_alive = jobs.get()
        function(*args)


def submit(function: Callable[..., object], argument_lists: list[tuple[Any, ...]], keep_alive: object) -> None:
    """Have a worker call `function` with each list of arguments. Nobody is told when it has."""
    global _workers
    while _workers < len(argument_lists):
        try:
            threading.Thread(target=_work, args=(_jobs,), name=f"lazyarr-{_workers}", daemon=True).start()
        except RuntimeError:  # At exit, or at the system's limit. The caller does whatever work is left.
            break
        _workers += 1
    for args in argument_lists[:_workers]:
        _jobs.put((function, args, keep_alive))


def _forget_workers() -> None:
    global _jobs, _workers
    _jobs, _workers = SimpleQueue(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
