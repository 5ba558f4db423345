"""`fuse` is the same function, on fewer passes over memory."""

import collections
import functools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as la

N = 40_000
calls = 0
scale = 2.0


def data(*shape):
    return np.random.default_rng(0).uniform(0.5, 1.5, shape or N)


@la.fuse
def twice(x):
    return scale * x


@pytest.mark.cpu_only
def test_outputs_are_numpys_and_share_one_kernel_and_nothing_else_is_allocated(allocated):
    Pair = collections.namedtuple("Pair", "total product")

    def function(a, b):
        shared = np.sqrt(a * a + b * b)
        return {"pair": Pair(shared + b, shared * b), "label": "text"}

    a, b = data(), data()[::-1]
    with la.profile() as profile:
        result = la.fuse(function)(a, b=b)
    assert len(profile.launches) == 1
    assert result["label"] == "text"
    for got, expected in zip(result["pair"], function(a, b)["pair"], strict=True):
        assert type(got) is np.ndarray and got.flags.writeable
        assert_array_equal(got, expected)
    assert allocated(lambda: la.fuse(function)(a, b)) == 2 * a.nbytes


def test_a_reduction_comes_back_as_a_numpy_scalar():
    total = la.fuse(lambda x: (x * x).sum())(data())
    assert type(total) is np.float64
    assert_allclose(total, (data() ** 2).sum())


def test_the_body_sees_lazyarr_as_its_numpy():
    @la.fuse
    def function(x):
        x = np.asarray(x)
        assert isinstance(x, np.ndarray)
        return np.linspace(0, 1, len(x)) * x + np.ones(len(x))

    x, ramp = data(), np.linspace(0, 1, N)
    with la.profile() as profile:
        assert_array_equal(function(x), ramp * x + 1)
    assert len(profile.launches) == 1


def test_globals_stay_live_and_can_be_assigned(monkeypatch):
    @la.fuse
    def counting(x):
        global calls
        calls += 1
        return np.sqrt(x)

    monkeypatch.setitem(globals(), "scale", 5.0)
    monkeypatch.setitem(globals(), "calls", 0)
    assert_array_equal(twice(data()), 5 * data())
    assert_array_equal(counting(data()), np.sqrt(data()))
    assert calls == 1


def test_control_flow_follows_the_data():
    def root(x):
        guess, steps = x, 0
        while np.abs(guess * guess - x).max() > 1e-12:
            guess, steps = (guess + x / guess) / 2, steps + 1
        return guess, steps

    (got, steps), expected = la.fuse(root)(data()), root(data())
    assert_array_equal(got, expected[0])
    assert steps == expected[1]


def add_in_place(a, b):
    a += 2 * b


def old_values_survive(a, b):
    before = a * 3
    a *= b
    return before + a


def assign_slices(a, b):
    a[1:] = b[:-1] * 2
    a[::2] += b[::2]
    return b + 1


def through_out(a, b):
    np.multiply(a, b, out=a)
    np.subtract(b[::-1], 1, out=b)


def normalise(a, b):
    a -= a.max()
    a /= b.min()


def masked(a, b):
    a[b > 1] = 0
    a.sort()


ARGUMENTS = {
    "apart": lambda h: (h[:N], h[N : 2 * N]),
    "same": lambda h: (h[:N],) * 2,
    "shifted": lambda h: (h[1 : N + 1], h[:N]),
    "reversed": lambda h: (h[:N], h[:N][::-1]),
    "interleaved": lambda h: (h[::2], h[1::2]),
    "transposed": lambda h: (h[:N].reshape(200, 200), h[:N].reshape(200, 200).T),
}


@pytest.mark.parametrize("arguments", ARGUMENTS)
@pytest.mark.parametrize("function", [add_in_place, old_values_survive, assign_slices, through_out, normalise, masked])
def test_writes_reach_the_caller_however_the_arguments_overlap(function, arguments):
    ours, theirs = data(2 * N), data(2 * N)
    assert_array_equal(la.fuse(function)(*ARGUMENTS[arguments](ours)), function(*ARGUMENTS[arguments](theirs)))
    assert_array_equal(ours, theirs)


@pytest.mark.parametrize("function", [add_in_place, normalise, lambda a, b: a.__setitem__(slice(2, None), b[2:] + 1)])
def test_a_write_in_place_allocates_nothing(function, allocated):
    a, b = data(), data()
    assert allocated(lambda: la.fuse(function)(a, b)) == 0


def test_results_alias_as_numpys_do():
    a = data()

    @la.fuse
    def function(x):
        y = x + 1
        return x, x[5:], y, y[::2], y, y.copy()

    same, part, new, view, again, copy = function(a)
    assert same is a and again is new
    assert np.shares_memory(part, a) and np.shares_memory(view, new) and not np.shares_memory(copy, new)
    assert_array_equal(view, (a + 1)[::2])


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_stays_pending_on_an_argument(fails):
    kept, a = [], data()

    @la.fuse
    def function(x):
        kept.append(x * 2)
        if fails:
            raise KeyError("on purpose")

    if fails:
        with pytest.raises(KeyError, match="on purpose"):
            function(a)
    else:
        function(a)
    a[:] = 0
    assert_array_equal(kept[0], data() * 2)


def test_a_read_only_argument_stays_so():
    a = data()
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        la.fuse(add_in_place)(a, data())
    assert_array_equal(twice(a), 2 * data())


def test_fused_functions_fuse_with_each_other():
    with la.profile() as profile:
        assert_array_equal(la.fuse(lambda x: twice(twice(x)) + 1)(data()), 4 * data() + 1)
    assert len(profile.launches) == 1


@pytest.mark.parametrize(
    "value",
    [
        np.array(3.0),
        np.zeros((0, 3)),
        np.arange(6.0).astype(">f8"),
        np.ones(5, "f4,f8")["f1"],
        np.arange(4).astype("m8[s]"),
        np.ma.masked_less(np.arange(5.0), 2),
        np.asfortranarray(data(20, 30)),
        7,
    ],
    ids=lambda value: f"{type(value).__name__}-{np.asarray(value).dtype}-{np.ndim(value)}",
)
def test_unusual_arguments_give_numpys_result(value):
    got, expected = twice(value), scale * value
    assert type(got) is type(expected)
    assert_array_equal(got, expected, strict=True)
    assert np.asarray(got).flags.f_contiguous == np.asarray(expected).flags.f_contiguous


def test_a_fused_function_keeps_its_identity():
    assert twice.__name__ == "twice"
    assert pickle.loads(pickle.dumps(la.fuse)) is la.fuse


def test_what_would_run_after_the_call_is_refused():
    with pytest.raises(TypeError, match="generator"):
        la.fuse(lambda x: (yield x))
    with pytest.raises(TypeError, match="takes a function"):
        la.fuse(data())


class Solver:
    __slots__ = ("rate", "state", "unset")

    def __init__(self, u):
        self.state, self.rate = {"fields": [u[::-1]]}, 2

    def clear(self):
        self.state["fields"][0][:] = getattr(self, "unset", 0)

    @la.fuse
    def scaled(self, u):
        return u * self.rate

    @la.fuse
    def scaled_then_cleared(self, u):
        scaled = u * self.rate
        self.clear()
        return scaled


@pytest.mark.parametrize("way", ["self", "list", "closure", "global"])
def test_an_argument_may_be_written_by_another_way(way, monkeypatch):
    a = np.ones(N)
    monkeypatch.setitem(globals(), "scale", a if way == "global" else None)
    function = {
        "self": Solver(a).scaled_then_cleared,
        "list": functools.partial(la.fuse(lambda x, box: (x * 2, box[0].fill(0))[0]), box=[a]),
        "closure": la.fuse(lambda x: (x * 2, a.fill(0))[0]),
        "global": la.fuse(lambda x: (x * 2, scale.fill(0))[0]),
    }[way]
    with la.profile() as profile:
        assert (function(a)[0], a[0]) == (2, 0)
    assert len(profile.fallbacks) == 1


@pytest.mark.cpu_only
def test_a_small_argument_is_read_when_it_is_used():
    small = np.ones(3)
    function = la.fuse(lambda x, y: (x[:, None] * y, small.fill(0), y.__setitem__(0, 5))[0])
    with la.config(eager_size=1000), la.profile() as profile:
        assert_array_equal(function(data(), small), data()[:, None] * np.ones(3))
    assert profile.launches and small.tolist() == [5, 0, 0]


def test_an_attribute_that_the_method_never_names_does_not_stop_fusion():
    a = data()
    with la.profile() as profile:
        assert_array_equal(Solver(a).scaled(a), 2 * a)
    assert (len(profile.launches), len(profile.fallbacks)) == (1, 0)
