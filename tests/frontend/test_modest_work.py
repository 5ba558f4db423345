"""Picking, searching and counting run at once on modest operands, and are recorded on larger ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyarr as la
from lazyarr.core.context import limits
from lazyarr.core.fingerprint import Graph
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from lazyarr.frontend.array import is_pending
from tests.differential.lockstep import assert_same_bits

pytestmark = pytest.mark.cpu_only
MODEST = limits.row_ratio * DEFAULT_EAGER_SIZE
CALLS = """
    x[i]; xp.take(x, i); xp.searchsorted(xp.arange(50.0), x); xp.interp(x, [0, 64], [0, 128]); xp.bincount(i % 9000, x)
    xp.convolve(x, [1, 2, 1], "same"); x[None][:, i]; x[:, None][i, i * 0]; xp.concatenate([x[1:], x[:1]])
    xp.column_stack([x]); xp.append(x[1:], 1.5)
"""


@pytest.fixture(autouse=True)
def default_settings(compile_everything):
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        yield


@pytest.mark.parametrize("call", [x.strip() for line in CALLS.strip().splitlines() for x in line.split(";")])
@pytest.mark.parametrize("size", [MODEST - 1, MODEST])
def test_both_sides_of_the_limit(call, size):
    def result(xp):
        return eval(call, {"xp": xp, "x": xp.arange(size) % 64 * 1.0, "i": xp.arange(size) * 7 % size})

    got = result(la)
    assert size == MODEST or not is_pending(got)
    np.testing.assert_array_equal(got, result(np), strict=True)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(["?", "i2", "f4", "f8", "c16"]),
    st.sampled_from([(1,), (7,), (300,), (9000,), (40, 3), (3000, 3), (50, 2, 4)]),
    st.sampled_from([np.s_[:], np.s_[::-1], np.s_[::2], np.s_[..., :1]]),
    st.sampled_from([(0,), (5,), (4, 3), (10_000,), 0.0, 0.02, 0.5, 0.98, 1.0]),
)
def test_rows_by_an_index_or_a_mask(dtype, shape, part, key):
    rng = np.random.default_rng(0)
    host = rng.integers(0, 99, shape).astype(dtype)
    rows = len(host[part])
    key = rng.integers(-rows, rows, key) if isinstance(key, tuple) else rng.random(rows) < key
    assert_same_bits(np.array(la.array(host)[part][la.array(key)]), host[part][key])


@pytest.mark.parametrize("bad", [20_000, -20_001, 2**62])
@pytest.mark.parametrize("count", [5, 10_000])
def test_a_bad_index_is_numpys_error(bad, count):
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds for axis 0 with size 20000"):
        la.arange(20_000.0)[la.array([0] * count + [bad])]


def test_an_accumulator_beside_a_convergence_test_does_not_keep_its_terms():
    x, total = la.array(np.ones(20_000)), la.zeros(20_000)
    for _ in range(200):
        total += x
        x = x + 1
        assert x.max() > 0
        assert len(Graph([total._storage.node]).nodes) < 4 * limits.old_age
    assert total[0] == 200 * 201 / 2


@pytest.mark.parametrize("shapes", ["3 3", "5,3 3", "3 1,3", "5,3 5,3", "1,3 5,3", "2,2,3 3", "3000,3 3000,3"])
def test_cross_products_have_numpys_bits(shapes):
    a, b = (np.random.default_rng(k).normal(size=eval(x)) for k, x in enumerate(shapes.split()))
    assert_same_bits(np.array(la.cross(la.array(a)[..., ::-1], la.array(b))), np.cross(a[..., ::-1], b))


def test_a_cross_product_that_overflows_warns():
    with pytest.warns(RuntimeWarning, match="overflow"):
        la.cross(la.array([1e200, 0, 0]), la.array([0, 1e200, 0]))


@pytest.mark.parametrize("before", [(1,), (-1,), (1, 0)])
def test_integers_before_a_large_mask_leave_it_a_select(before):
    def program(xp):
        a = xp.arange(3.0 * 2 * 100 * 100).reshape(3, 2, 100, 100)
        b, key = a * 2, (*before, a[before] % 3 == 0)
        a[key] = b[key]
        a[key] += 1
        assert xp is np or is_pending(a)
        return a, b[key]

    for got, want in zip(program(la), program(np)):
        np.testing.assert_array_equal(got, want, strict=True)


def test_data_that_is_filtered_once_is_compacted_once():
    x = la.arange(1e6)
    few = x[x % 100 == 0]
    assert len(few * 2) == len(few * 3) == 10_000
    with la.profile() as profile:
        assert [np.asarray(few * k)[-1] for k in range(5)] == [999_900 * k for k in range(5)]
    assert sum(run.bytes_read for run in profile.launches + profile.unfused) < x.nbytes / 10


@pytest.mark.parametrize(
    "key", ["[:, i]", "[i, i]", "[..., [3, 1]]", "[np.ix_(i, i)]", "[2, i]", "[m, 1:]", "[None, i]"]
)
def test_a_write_by_arrays_reaches_views_and_spares_pending_readers(key):
    def program(xp):
        a = xp.arange(14_400.0).reshape(120, 120) * 2
        names = {"np": xp, "a": a, "i": xp.arange(0, 120, 30), "m": xp.arange(120) % 7 == 0}
        view, reader = a.T, a + 1
        exec(f"a{key} -= a{key} / 4", names)
        return view, reader

    for got, want in zip(program(la), program(np)):
        np.testing.assert_array_equal(got, want, strict=True)
