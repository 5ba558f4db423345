"""Exhausted memory, in processes that limit their own address space."""

import os
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limit on address space")

PRELUDE = """
import contextlib, resource, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np, lazyarr as la
from lazyarr.runtime.memory import pool

MB, (_, HARD) = 1 << 20, resource.getrlimit(resource.RLIMIT_AS)
host = np.linspace(0, 1, 200_000)
x = la.asarray(host)

@contextlib.contextmanager
def room(megabytes):
    with open("/proc/self/statm") as file:
        size = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + megabytes * MB, HARD))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (HARD, HARD))

def failures(read, expected, rooms):
    '''How often `read` raises MemoryError as it is given more room, before it gives the right values.'''
    for count, megabytes in enumerate(rooms):
        with contextlib.suppress(MemoryError):
            with room(megabytes):
                values = read()
            assert np.allclose(values, expected)
            return count
    raise AssertionError("it never had enough")
"""


def run(script, tmp_path):
    settings = {"LAZYARR_DEVICE": "cpu", "LAZYARR_CACHE_DIR": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    subprocess.run(command, check=True, timeout=60, env=os.environ | settings)


@pytest.mark.parametrize("read", ["y.get()", "np.asarray(y)"])
def test_the_first_evaluation_raises_until_it_has_room(tmp_path, read):
    script = f"""
        y = la.sin(x) * 2 + x
        with la.config(threads=4):
            assert failures(lambda: {read}, np.sin(host) * 2 + host, [0, 1, 2, *range(3, 400, 3)])
    """
    run(script, tmp_path)
    run(script, tmp_path)  # with what that has left in the cache


@pytest.mark.parametrize("call", ["sweep()", "with room(20): ThreadPoolExecutor(1).submit(sweep).result()"])
def test_a_long_compile_raises_until_it_has_room(tmp_path, call):
    script = f"""
        def chain(m, y):
            for k in range(12):
                y = m.sin(y) * m.exp(-y * y) + m.arctan2(y, k + 1)
            return y
        def sweep():
            assert failures(y.get, expected, range(1, 400, 10))
        with la.config(threads=1):
            (x + 1).eval()
        y, expected = chain(la, x), chain(np, host)
        {call}
    """
    run(script, tmp_path)


def test_numpy_gets_the_idle_memory_on_any_thread(tmp_path):
    script = """
        def grown(size):
            array = np.empty(1)
            array.resize(size, refcheck=False)
            return array
        def check():
            for make in (np.empty, np.zeros, grown):
                pool.lend(200 * MB)
                assert len(pool.idle) == 1
                with room(4):
                    assert make(20 * MB).size == 20 * MB and not pool.idle
        check()
        ThreadPoolExecutor(1).submit(check).result()
    """
    run(script, tmp_path)


def test_nothing_stays_idle_near_a_limit(tmp_path):
    script = """
        pool.lend(150 * MB)
        with room(20):
            assert pool.lend(100 * MB).nbytes == 100 * MB
            assert not pool.idle and len(bytearray(100 * MB)) == 100 * MB
        pool.lend(MB)
        assert len(pool.idle) == 1
    """
    run(script, tmp_path)
