import pytest

import lazyarr as la
from lazyarr.core.pool import MAX_AGE, Pool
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
    pool = Pool()
    pool.cap = 5 * MB
    buffers = [pool.lend(2 * MB) for _ in range(9)]
    buffers.clear()
    assert len(pool.idle) == 2


def test_blocks_that_nobody_wants_are_given_back():
    pool = Pool()
    pool.lend(3 * MB)
    kept = [pool.lend(MB) for _ in range(MAX_AGE + 2)]
    assert kept
    assert not pool.idle


def test_an_array_that_cannot_fit_raises_and_stays_usable():
    x = la.arange(10**15, device="cpu") * 2
    with pytest.raises(MemoryError, match="8,000,000,000,000,000 bytes"):
        x.get()
    assert x[-2:].get().tolist() == [2 * 10**15 - 4, 2 * 10**15 - 2]
