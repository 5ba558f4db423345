"""Ctrl-C at moments when Python would drop it."""

import itertools
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazyarr as la
from lazyarr.core.pool import Pool
from lazyarr.runtime import interrupts


@pytest.fixture(autouse=True)
def default_handler():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    sys.setprofile(None)
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_in_each_finaliser_of_a_compile_reaches_the_program(tmp_path, monkeypatch):
    def interrupt(frame, event, _):
        if event == "call" and frame.f_code.co_name == "__del__" and next(finalisers) == chosen:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path))
    host = np.arange(100_000, dtype=np.int16)
    x = la.asarray(host, device="cpu")
    for chosen in range(5):
        y, expected, finalisers = x, host, itertools.count()
        for _ in range(chosen + 3):  # a kernel that no other test has compiled
            y, expected = ~y ^ (x >> 3), ~expected ^ (host >> 3)
        sys.setprofile(interrupt)
        with pytest.raises(KeyboardInterrupt), la.config(eager_size=0):
            y.get()
        sys.setprofile(None)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert (y.get() == expected).all()


def test_the_death_of_a_buffer_runs_no_python():
    pool, events = Pool(), []
    buffer = pool.lend(1 << 20)
    sys.setprofile(lambda frame, event, _: events.append(event))
    del buffer
    sys.setprofile(None)
    assert "call" not in events and len(pool.idle) == 1


def test_the_programs_handler_runs_once_when_the_innermost_block_ends():
    calls = []
    signal.signal(signal.SIGINT, lambda *_: calls.append(signal.signal(signal.SIGINT, signal.SIG_IGN)))
    with interrupts.held():
        with interrupts.held():
            signal.raise_signal(signal.SIGINT)
            ThreadPoolExecutor(1).submit(interrupts.held()(int)).result()
            assert not calls
        assert len(calls) == 1
    assert len(calls) == 1 and signal.getsignal(signal.SIGINT) is signal.SIG_IGN
