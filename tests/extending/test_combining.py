"""`reduce` and `scan` combine in index order, whatever the schedule."""

import itertools
import math
import operator
from typing import NamedTuple

import numpy as np
import pytest

import lazyarr as la

RNG = np.random.default_rng(3)


def compose(first, second):
    """Of maps x -> a * x + b. It is associative, far from commutative, and exact in wrapping integers."""
    return first[0] * second[0], first[1] * second[0] + second[1]


def maps(shape, order="C"):
    return tuple(np.asarray(RNG.integers(0, 2**31, shape, np.uint32) * 2 + 1, order=order) for _ in range(2))


def composed(a, b, axis):
    """Every prefix, by doubling."""
    a, b = (np.moveaxis(x, axis, 0).copy() for x in (a, b))
    for step in (2**k for k in range(len(a).bit_length())):
        a[step:], b[step:] = compose((a[:-step], b[:-step]), (a[step:], b[step:]))
    return np.moveaxis(a, 0, axis), np.moveaxis(b, 0, axis)


def compiled(function, *args, **kwargs):
    with la.profile() as profile:
        result = la.get(function(*args, **kwargs))
    assert profile.launches
    assert not profile.fallbacks
    return result


SHAPES = [((1,), 0), ((70_001,), 0), ((300, 5), 1), ((300, 70), 0), ((3, 20_000), 1), ((20_000, 3), 0), ((4, 1, 9), 1)]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_order_is_kept(shape, axis):
    arrays = maps(shape)
    expected = composed(*arrays, axis)
    np.testing.assert_array_equal(compiled(la.scan, compose, arrays, (1, 0), axis), expected, strict=True)
    totals = compiled(la.reduce, compose, arrays, (1, 0), axis)
    np.testing.assert_array_equal(totals, [x.take(-1, axis) for x in expected], strict=True)


def test_order_is_kept_on_a_gpu(gpu):
    test_order_is_kept((70_001,), 0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(40, 3, 700)])
def test_several_axes_count_in_c_order(shape, order):
    a, b = (x[::-1] for x in maps(shape, order))
    flat = composed(a.ravel(), b.ravel(), 0)
    assert compiled(la.reduce, compose, (a, b), (1, 0)) == (flat[0][-1], flat[1][-1])
    np.testing.assert_array_equal(compiled(la.scan, compose, (a, b), (1, 0)), flat)
    rows = composed(*(x.transpose(1, 0, 2).reshape(shape[1], -1) for x in (a, b)), 1)
    np.testing.assert_array_equal(compiled(la.reduce, compose, (a, b), (1, 0), (2, 0)), [x[:, -1] for x in rows])


def test_a_moving_average_is_one_scan_with_the_same_bits_on_any_threads(device):
    values, rate = RNG.random(50_000), 0.1
    x, results = la.asarray(values), []
    for threads in (1, 3):
        with la.config(threads=threads), la.profile() as profile:
            results.append(la.scan(compose, (1 - rate, rate * x), (1, 0))[1].get())
        assert len(profile.launches) == 1
    np.testing.assert_array_equal(*results)
    expected = list(itertools.accumulate(values.tolist(), lambda mean, x: mean + rate * (x - mean), initial=0))
    np.testing.assert_allclose(results[0], expected[1:], rtol=1e-13)


def test_an_exclusive_scan_begins_with_the_identity():
    values = RNG.integers(0, 9, (4, 30))
    actual = compiled(la.scan, operator.add, values, 0, axis=-1, exclusive=True)
    np.testing.assert_array_equal(actual, values.cumsum(1) - values, strict=True)
    assert la.scan(max, [5.0], -math.inf, exclusive=True).tolist() == [-math.inf]


def test_a_wide_state_of_mixed_types_over_columns(device):
    def combine(p, q):
        best = p if p[0] >= q[0] else q
        return best[0], best[1], p[2] + q[2], p[3] or q[3], min(p[4], q[4])

    x = RNG.integers(0, 50, (200, 64)).astype(np.float32)
    state = (x, np.arange(200)[:, None], x + 1j, x > 48, x)
    expected = (x.max(0), x.argmax(0), (x + 1j).sum(0), (x > 48).any(0), x.min(0))
    for ours, theirs in zip(compiled(la.reduce, combine, state, (-math.inf, 0, 0, False, math.inf), 0), expected):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_function_with_a_loop_and_a_captured_number():
    def gcd(a, b):
        while b:
            a, b = b, a % b
        return a

    assert compiled(la.reduce, gcd, RNG.integers(1, 1000, 5000) * 42, 0) == 42
    for modulus in (7, 11):
        assert compiled(la.reduce, lambda a, b, m=modulus: (a + b) % m, la.arange(100), 0) == 4950 % modulus


def test_the_state_widens_to_hold_the_result():
    result = compiled(la.reduce, math.hypot, np.array([3, 4, 12]), 0)
    assert (result, result.dtype) == (13, np.float64)
    assert la.reduce(np.logaddexp, np.zeros(8, np.float32), -math.inf).dtype == np.float32


def test_empty_arrays_give_the_identity():
    assert la.reduce(max, np.zeros((0, 2)), -1, axis=0).tolist() == [-1, -1]
    assert la.reduce(compose, (np.zeros(0), np.zeros(0)), (1, 0)) == (1, 0)
    assert la.scan(max, np.zeros((2, 0)), -1, axis=1, exclusive=True).shape == (2, 0)


def test_a_function_that_cannot_be_compiled_runs_in_python():
    def join(a, b):
        return int(f"{a or ''}{b}")

    digits = np.asfortranarray([[1, 2, 3], [4, 5, 6]])
    with la.profile() as profile:
        assert la.reduce(join, digits, 0) == 123456
        assert la.scan(join, digits, 0, axis=0).tolist() == [[1, 2, 3], [14, 25, 36]]
    assert len(profile.fallbacks) == 2


def test_a_failure_is_pythons_to_judge(device):
    def bounded(a, b):
        if a + b > 10**6:
            raise OverflowError("too much")
        return a + b

    assert compiled(la.reduce, bounded, la.arange(1000), 0) == 499500
    with pytest.raises(OverflowError, match="too much"):
        la.scan(bounded, la.arange(2000), 0).get()
    big = np.full((3, 2), 2**40)
    assert la.scan(lambda a, b: int(a) * int(b) % 1009, big, 1, 0)[:, 1].tolist() == [
        2**k % 1009 for k in (40, 80, 120)
    ]


def test_bad_arguments():
    x = np.ones((2, 3))
    with pytest.raises(ValueError, match="a number for each"):
        la.reduce(compose, (x, x), 0)
    with pytest.raises(TypeError, match="one number"):
        la.reduce(max, x, None)
    with pytest.raises(TypeError, match="callable"):
        la.scan(None, x, 0)
    with pytest.raises(ValueError, match="tuple of 2"):
        la.reduce(lambda a, b: a[0], (x, x), (0, 0))
    with pytest.raises(np.exceptions.AxisError):
        la.scan(max, x, 0, axis=2)


def test_an_operator_may_use_the_methods_of_records():
    class Size(NamedTuple):
        value: float

        def larger(self, other):
            return max(self.value, other)

    with la.profile() as profile:
        assert la.reduce(lambda a, b: Size(a).larger(b), la.arange(100.0), 0) == 99
    assert profile.launches and not profile.fallbacks
