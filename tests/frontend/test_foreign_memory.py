"""A result is never read later from memory that its owner may have changed or unmapped."""

import ctypes
import mmap
import os

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from lazyarr.frontend.array import is_pending

pytestmark = pytest.mark.cpu_only
SIZE = 300_000


@pytest.fixture(autouse=True, params=[0, DEFAULT_EAGER_SIZE])
def at_each_eager_size(request, compile_everything):
    with la.config(eager_size=request.param):
        yield


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "ones.npy", np.ones(SIZE))
    return tmp_path / "ones.npy"


def by_ctypes(x):
    return (ctypes.c_double * x.size).from_address(x.ctypes.data)


@pytest.mark.parametrize("export", [by_ctypes, lambda x: x.data, lambda x: x.view("i8").view("f8").data])
def test_a_write_through_exported_memory_reaches_no_earlier_result(export):
    x = la.ones(SIZE) * 2
    before = x + 1
    memory = export(x)
    after, row = x + 1, x[:10] + 1
    memory[0] = 50
    assert (before[0], after[0], row[0], x[0], (x + 1)[0]) == (3, 3, 3, 50, 51)


@pytest.mark.parametrize("take", [la.asarray, lambda x: x])
def test_an_operation_on_a_writable_map_takes_its_values_at_once(path, take):
    x = take(mapped := la.load(path, mmap_mode="r+"))
    doubled = la.multiply(x, 2)
    mapped[0], x[1] = 5, 7
    assert (doubled[0], doubled[1], x[0], mapped[1]) == (2, 2, 5, 7)


@pytest.mark.parametrize("size", [10, SIZE, 2 * SIZE])
def test_a_file_that_has_been_written_again_is_an_error(path, size):
    mean, other = la.load(path, mmap_mode="r").mean(), la.ones(SIZE) * 2
    assert is_pending(mean)
    np.save(path, np.zeros(size))
    with pytest.raises(OSError, match=r"ones\.npy has changed"):
        float(mean)
    assert other[0] == 2


def test_a_later_operation_reads_the_file_as_it_then_is(path):
    x = la.load(path, mmap_mode="r")
    earlier = x.sum()
    with open(path, "r+b") as file:
        file.seek(-8, os.SEEK_END)
        file.write(np.float64(3).tobytes())
    assert x.sum() == SIZE + 2
    with pytest.raises(OSError, match="has changed"):
        float(earlier)


@pytest.mark.parametrize("change", [os.unlink, lambda path: la.save(path, la.zeros(9))])
def test_a_file_that_is_deleted_or_replaced_lives_on(path, change):
    total = la.load(path, mmap_mode="r").sum()
    change(path)
    assert total == SIZE


def test_a_closed_mapping_is_an_error():
    memory = mmap.mmap(-1, 8 * SIZE)
    total = la.asarray(np.ndarray(SIZE, buffer=memory), copy=False).sum()
    memory.close()
    with pytest.raises(OSError, match="was closed"):
        float(total)
