"""Small arrays and their reductions are NumPy's own types, and the core computes them as NumPy does, bit for bit."""

import json
import operator
import pickle
import sys
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE

seeded = settings(max_examples=600, derandomize=True, deadline=None, database=None)
DTYPES = st.sampled_from("? i1 u1 i4 i8 u8 f2 f4 f8 f8 f8 c8 c16".split())
NUMBERS = st.sampled_from([True, 0, 2, -1, 300, 2**63, 2**70, 0.5, -0.0, 2.0, 1e300, 1j, np.float32(3), np.int8(-2)])
OPERATORS = "add sub mul truediv floordiv mod pow lshift and_ xor lt ge eq matmul".split()
pytestmark = pytest.mark.cpu_only


@pytest.fixture(autouse=True, scope="module")
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.fixture(autouse=True)
def default_settings(compile_everything):
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        yield


@st.composite
def operands(draw, shape):
    """A function from a library to an array of that library: a view of a small one, or of a large one."""
    dtype, steps = draw(DTYPES), [draw(st.sampled_from([1, 1, -1, 2])) for _ in shape]
    order, padding = draw(st.sampled_from("CF")), draw(st.sampled_from([0, 0, 20_000]))
    whole = [n * abs(step) for n, step in zip(shape, steps)]
    count = int(np.prod(whole))
    values = (np.random.default_rng(draw(st.integers(0, 9))).normal(size=count + padding) * 4).astype(dtype)
    key = (*[slice(None, None, step) for step in steps], ...)
    return lambda xp: xp.array(values)[:count].reshape(whole, order=order)[key]


@st.composite
def pairs(draw):
    shapes = draw(arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=9, max_dims=3)).input_shapes
    second = draw(operands(shapes[1]) | NUMBERS.map(lambda number: lambda xp: number))
    return draw(operands(shapes[0])), second


def outcome(function):
    try:
        with warnings.catch_warnings(action="ignore"):
            value = function()
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)
    host = np.asarray(value)
    strides = [stride for stride, n in zip(value.strides, value.shape) if n > 1 and value.size]
    return (
        np.isscalar(value),
        host.dtype,
        host.shape,
        strides,
        np.where(host == host, host, host.dtype.type(7)).tobytes(),
    )


@seeded
@given(pairs(), st.sampled_from(OPERATORS), st.sampled_from(["plain", "reflected", "in place"]))
def test_operators_have_numpys_bits_order_and_errors(pair, name, how):
    def run(xp):
        a, b = (make(xp) for make in pair)
        function = getattr(operator, f"i{name.rstrip('_')}" if how == "in place" else name, operator.iadd)
        return function(b, a) if how == "reflected" else function(a, b)

    with la.profile() as profile:
        assert outcome(lambda: run(la)) == outcome(lambda: run(np))
    assert not profile.launches


@seeded
@given(pairs(), st.sampled_from("sum prod max min any all mean argmax argmin sqrt where clip dot copyto".split()))
def test_functions_have_numpys_bits_order_and_errors(pair, name):
    def run(xp):
        a, b = (make(xp) for make in pair)
        if name == "copyto":
            a[...] = b
            return a
        args = {"where": (a.real > 0, a, b), "clip": (a, b, 3), "dot": (a, b)}.get(name, (a,))
        return getattr(xp, name)(*args)

    assert outcome(lambda: run(la)) == outcome(lambda: run(np))


@pytest.mark.parametrize("size", [40, 20_000])
@pytest.mark.parametrize("source", [np.s_[1:21], np.s_[19::-1], np.s_[:40:2], np.s_[3:4], np.s_[:20]])
def test_a_write_reads_overlapping_memory_first(size, source):
    def run(xp):
        a, b = xp.array(np.arange(size * 1.0)), xp.array(np.arange(size * 1.0))
        a[:20] += a[source]
        b[:20] = b[source]
        return a, b

    np.testing.assert_array_equal(run(la), run(np))


@pytest.mark.parametrize(("size", "real"), [(DEFAULT_EAGER_SIZE - 1, True), (DEFAULT_EAGER_SIZE, False)])
def test_size_alone_decides_whether_a_new_array_is_a_real_one(size, real):
    made = [la.zeros(size), la.arange(size), la.array([0.5] * size), la.random.rand(size), la.ones(size) + 1]
    made += [la.sort(la.ones(size)), la.ones((size, 1)).ravel(), la.asarray(np.ones(size)), la.ones(1).repeat(size)]
    assert [isinstance(x, np.ndarray) for x in made] == [real] * len(made)
    assert all(isinstance(x, la.ndarray) and type(x) == la.ndarray for x in made)  # noqa: E721
    assert all(type(x.get()) is np.ndarray and x.eval() is x and x.device == "cpu" for x in made)


def test_a_small_reduction_is_a_numpy_scalar_with_our_methods():
    x = la.arange(4.0)
    mean, position, truth = x.mean(), x.argmax(), (x > 2).any()
    assert isinstance(mean, np.float64) and isinstance(position, np.intp) and isinstance(truth, np.bool_)
    assert json.dumps({"mean": mean}) == '{"mean": 1.5}' and "abcd"[position] == "d" and hash(mean) == hash(1.5)
    assert [repr(s) for s in (mean, position, truth)] == ["np.float64(1.5)", "np.int64(3)", "np.True_"]
    derived = [mean * 2, 1 - mean, x[1] / mean, -position, la.sqrt(mean), mean > 1, truth & np.True_, np.True_ ^ truth]
    assert [s.get() for s in derived] == [3, -0.5, 1 / 1.5, -3, 1.5**0.5, True, True, False]
    assert all(type(s.get()) is s.dtype.type is type(pickle.loads(pickle.dumps(s))) for s in derived)
    assert type(x[1]) is type(np.add.reduce(x)) is np.float64 and not ~truth


def test_numpy_writes_through_to_a_small_array():
    x = la.zeros(3)
    np.asarray(x)[0] = 1
    later = x + la.zeros((20_000, 1))
    x[1] = 2
    assert x.tolist() == [1, 2, 0] and later[5].tolist() == [1, 0, 0]


def test_a_masked_array_of_ours_pickles_as_numpys():
    data = pickle.dumps(np.ma.array(la.arange(3.0), mask=[0, 1, 0]))
    assert b"lazyarr" not in data and pickle.loads(data).sum() == 2


@pytest.mark.parametrize("make", [lambda: la.zeros(3), lambda: la.array(np.zeros(20_000))[:3]])
def test_warnings_name_the_users_line_and_errstate_raises(make):
    x = make()
    with np.errstate(all="warn"), pytest.warns(RuntimeWarning, match="divide by zero encountered in divide") as caught:
        _, line = 1 / x, sys._getframe().f_lineno
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError, match="invalid value"):
        x /= x
