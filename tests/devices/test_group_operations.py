"""Reductions and scans at the sizes where sub-groups, work-groups and levels end, by shuffles and by local memory."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.runtime.device import named

pytestmark = pytest.mark.on("opencl-tree", "opencl-subgroups", "cuda")
SIZES = [0, 1, 31, 33, 257, 2**20 + 1]


def whole_numbers(size):
    """Their sums are exact in any order."""
    return np.random.default_rng(size).integers(-1000, 1000, size).astype("f8")


@pytest.mark.parametrize("size", SIZES)
def test_reductions(gpu, size):
    def program(x):
        return (x.sum(), x.max(initial=-2000), *([x.argmin()] if size else []))

    host = whole_numbers(size)
    with la.profile() as profile:
        assert la.get(program(la.asarray(host))) == program(host)
    assert profile.launches or not size


@pytest.mark.parametrize("size", SIZES)
def test_inclusive_and_exclusive_scans(gpu, size):
    host = whole_numbers(size)
    with la.profile() as profile:
        running = la.cumulative_sum(la.asarray(host), include_initial=True).get()
    np.testing.assert_array_equal(running, np.cumulative_sum(host, include_initial=True), strict=True)
    assert profile.launches or not size


def test_running_sum_of_non_negative_values_never_falls(gpu):
    host = np.random.default_rng(0).random(2**20 + 1) ** 40
    running = la.asarray(host).cumsum().get()
    assert (np.diff(running) >= 0).all()
    np.testing.assert_allclose(running, host.cumsum(), rtol=1e-11)


def test_shuffles_are_used_where_the_device_has_them(gpu):
    source = la.explain(la.arange(2000.0).sum()).source()
    assert ("shfl_xor" in source or "shuffle_xor" in source) == (named(gpu).target.subgroup > 1)
    assert "barrier" in source or "__syncthreads" in source


@pytest.mark.on("cuda")
def test_states_that_do_not_commute_are_combined_in_order(gpu):
    def compose(first, then):
        return first[0] * then[0], first[1] * then[0] + then[1]

    rng = np.random.default_rng(0)
    scales, shifts = rng.choice([-1, 1], 20_011), rng.integers(-9, 9, 20_011)
    signs = np.cumprod(scales)
    expected = np.cumsum(shifts * signs) * signs
    arrays = la.asarray(scales), la.asarray(shifts)
    np.testing.assert_array_equal(la.scan(compose, arrays, (1, 0))[1].get(), expected)
    assert la.reduce(compose, arrays, (1, 0))[1] == expected[-1]
