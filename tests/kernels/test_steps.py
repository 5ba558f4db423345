"""A call of a kernel is a node: it waits, and what it writes is a new value."""

import subprocess
import sys

import numpy as np
import pytest

import lazyarr as la
from lazyarr import lang


@la.kernel
def scale(source, target, factor):
    total = 0.0
    for i in lang.parallel(len(target)):
        target[i] = source[i] * factor
        total += target[i]
    return total


def test_it_waits_and_earlier_readers_keep_their_values(device):
    x = la.arange(100.0) + 1
    with la.profile() as profile:
        before, twin = x * 1, x.copy()
        total = scale(x, x, x[:2].sum())
        after = x + 1
        x[:10] = 0
    assert not profile.launches
    expected = np.arange(100.0) + 1
    assert (after.get() == 3 * expected + 1).all() and total == 3 * expected.sum()
    assert (before.get() == expected).all() and (twin.get() == expected).all() and x.get()[9:11].tolist() == [0, 33]


def test_a_view_is_written_and_the_rest_is_kept(device):
    x, y = la.ones((6, 10)), la.arange(6.0)
    scale(y[::-1], x[:, 3], 2.0)
    y[:] = -1
    expected = np.ones((6, 10))
    expected[:, 3] = 10, 8, 6, 4, 2, 0
    np.testing.assert_array_equal(x.get(), expected)


def test_memory_that_nothing_else_sees_is_written_in_place():
    x = la.arange(1000.0).eval()
    address = x._storage.node.buffer.address
    for _ in range(300):
        scale(x, x, 1.0)
    assert x.eval()._storage.node.buffer.address == address
    snapshot = np.asarray(x)
    scale(x, x, 2.0)
    assert x[1] == 2 and snapshot[1] == 1


@pytest.mark.parametrize("size", [5, 100_000])
def test_numpys_arrays_are_written_at_once_with_default_settings(size):
    with la.config(eager_size=16384):
        host, ours = np.arange(float(size)), la.zeros(size)
        pending = la.asarray(host, copy=False) + 0
        scale(host, ours, 2.0)
        assert scale(ours, host, 3.0) == 3 * size * (size - 1)
        assert host[4] == 24 and ours[4] == 8 and pending[4] == 4


def test_a_failure_comes_with_the_value_and_spares_other_arrays():
    source, target = la.arange(5.0), la.ones(9)
    before = target + 1
    scale(source, target, 1.0)
    for _ in range(2):
        with pytest.raises(IndexError, match="index 5 is out of bounds"):
            target.get()
    assert source.sum() == 10 and before.sum() == 18


def test_read_only_arrays_are_only_read():
    frozen = np.broadcast_to(2.0, 5)
    assert scale(frozen, np.zeros(5), 2.0) == 20
    with pytest.raises(ValueError, match="read-only"):
        scale(np.zeros(5), frozen, 2.0)


def test_one_compile_serves_all_sizes_and_numbers():
    scale(np.ones(3), np.ones(3), 1.0)
    with la.profile() as profile:
        assert [scale(np.ones(n), np.ones(n), n / 1) for n in (0, 1, 8, 1000)] == [0, 1, 64, 10**6]
    assert len(profile.launches) == 4 and not profile.compiles


def test_a_size_that_the_compiler_must_know_may_change():
    @la.kernel
    def last(n):
        return len(lang.local(2 * n + 1))

    assert [last(1), last(5), last(1)] == [3, 11, 3]


def test_another_process_finds_the_code_on_disk():
    script = """
import sys, numpy as np, lazyarr as la
with la.profile() as profile:
    assert la.kernel(lambda x: x[0] + x[-1])(np.arange(5)) == 4
print(len(profile.compiles), "llvmlite.binding" in sys.modules)
"""
    runs = [subprocess.run([sys.executable, "-c", script], capture_output=True, text=True) for _ in range(2)]
    assert [x.stdout.split() for x in runs] == [["1", "True"], ["0", "False"]]


def test_explain_lists_the_call_without_running_it():
    scale(x := la.ones(9), x, la.asarray(np.array(2.0)))
    with la.profile() as profile:
        assert "scale" in str(la.explain(x + 1))
    assert not profile.launches and x[0] == 2


def test_a_local_array_outlasts_a_parallel_loop_which_may_read_it(device):
    @la.kernel
    def weigh(x):
        weights = lang.local(4)
        weights[1] = 5
        for i in lang.parallel(len(x)):
            own = lang.local(4)
            own[i] = 7
            x[i] = weights[1] + own[1]
        return weights[1]

    assert weigh(x := la.zeros(4)) == 5 and x.tolist() == [5, 12, 5, 5]


def test_a_parallel_loop_may_not_store_into_a_local_array_from_outside():
    @la.kernel
    def square(x):
        scratch = lang.local(1)
        for i in lang.parallel(len(x)):
            scratch[0] = x[i]
            x[i] *= scratch[0]

    with pytest.raises(TypeError, match="make it in the loop"):
        square(np.ones(4))


def test_it_does_not_wait_on_a_column_whose_copy_would_be_the_whole_matrix():
    matrix = np.ones((10, 100_000))
    with la.config(eager_size=100):
        target = (la.arange(1000.0) + 1).eval()
        for source, launches in ((matrix[0, :10], 0), (matrix[:, 0], 1)):
            with la.profile() as profile:
                total = scale(source, target[:10], 2.0)
            assert sum(x.name == "scale" for x in profile.launches) == launches and total == 20
