import numpy as np
import pytest

import lazyarr as la
from lazyarr.runtime import memory

MB = 1 << 20


def test_what_get_handed_out_is_recycled_once_it_and_its_views_die():
    x = la.arange(777_777.0, device="cpu")
    first = (x + 1).get()
    address, view = memory.address_of(first), first[5:]
    del first
    second = (x + 2).get()
    assert memory.address_of(second) != address
    assert view[0] == 6
    del view
    assert memory.address_of((x + 3).get()) == address


def test_the_pool_is_capped():
    pool = memory.Pool()
    pool.cap = 5 * MB
    buffers = [pool.lend(2 * MB) for _ in range(9)]
    buffers.clear()
    assert len(pool.idle) == 2


def test_blocks_that_nobody_wants_are_given_back():
    pool = memory.Pool()
    pool.lend(3 * MB)
    kept = [pool.lend(MB) for _ in range(memory.MAX_AGE + 2)]
    assert kept
    assert not pool.idle


def test_a_failed_allocation_empties_the_pool_and_tries_again(monkeypatch):
    pool, real = memory.Pool(), np.empty
    pool.lend(MB)

    def empty(*args):
        if pool.idle:
            raise MemoryError
        return real(*args)

    monkeypatch.setattr(np, "empty", empty)
    assert pool.lend(4 * MB).memory.nbytes == 4 * MB


def test_an_array_that_cannot_fit_raises_and_stays_usable():
    x = la.arange(10**15, device="cpu") * 2
    with pytest.raises(MemoryError, match="8,000,000,000,000,000 bytes"):
        x.get()
    assert x[-2:].get().tolist() == [2 * 10**15 - 4, 2 * 10**15 - 2]
