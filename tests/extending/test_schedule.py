import itertools

import numpy as np
import pytest

import lazyarr as la

HOST = np.random.default_rng(0).random((67, 5, 131))


def launches_for(x):
    with la.profile() as p:
        value = x.get()
    assert not p.fallbacks
    return value, len(p.launches)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("tile", [None, (16, None, 20)])
def test_a_map_has_the_same_bits_under_every_schedule(order, tile):
    x = la.asarray(HOST)
    value, launches = launches_for(la.schedule(x * x + x[::-1], tile=tile, order=order))
    assert launches == 1
    np.testing.assert_array_equal(value, HOST * HOST + HOST[::-1])


@pytest.mark.parametrize(
    "hints",
    [
        {"tile": 16},
        {"tile": (1, 1, 1)},
        {"order": (2, 0, 1)},
        {"order": (1, 0, 2), "unroll": 1},
        {"parallel": 0},
        {"parallel": False},
        {"unroll": 8},
    ],
)
@pytest.mark.parametrize("name", ["sum", "mean", "max", "std"])
def test_a_reduction_changes_only_in_rounding(name, hints):
    value, launches = launches_for(la.schedule(getattr(la.asarray(HOST), name)(axis=(0, 2)), **hints))
    assert launches == 1
    np.testing.assert_allclose(value, getattr(HOST, name)(axis=(0, 2)), rtol=1e-13)


def test_ties_in_argmax_go_to_the_first_under_tiling():
    host = np.zeros((40, 50))
    host[3, 45] = host[4, 2] = 1
    assert la.schedule(la.asarray(host).argmax(), tile=(8, 16)).get() == host.argmax()


def test_the_axes_are_the_users_in_any_memory_order():
    x = la.asarray(HOST).T
    scheduled = la.schedule(x + 1, tile=(20, None, 16))
    assert "tile=(16, 5, 20)" in la.explain(scheduled).ir()
    np.testing.assert_array_equal(scheduled.get(), HOST.T + 1)


def test_unroll_sets_the_vectors_in_flight():
    x = la.asarray(HOST, device="cpu")
    sources = [la.explain(la.schedule(la.sqrt(x), unroll=n)).source() for n in (1, 4)]
    assert [source.count("= call") for source in sources] == [1, 4]


def test_a_scheduled_array_gets_a_kernel_of_its_own():
    y = la.schedule(la.asarray(HOST) * 2, tile=8) + 1
    assert "a schedule of its own" in str(la.explain(y))
    np.testing.assert_array_equal(y.get(), HOST * 2 + 1)


@pytest.mark.parametrize(
    ("make", "hints", "why"),
    [
        (lambda x: x.prod(0), {"tile": (8, None, None)}, "in order"),
        (lambda x: x.prod(0), {"parallel": 0}, "in order"),
        (lambda x: x.argmax(), {"order": (1, 0, 2)}, "cannot be exchanged"),
        (lambda x: x.cumsum(0), {"parallel": 0}, "scan"),
        (lambda x: x + 1, {"order": (0, 1)}, "each of the 3 loops"),
        (lambda x: x + 1, {"tile": (8, 0, 8)}, "positive"),
        (lambda x: x + 1, {"tile": 8, "parallel": 0}, "unless it is parallel"),
        (lambda x: x + 1, {"unroll": 3}, "unroll must be"),
        (lambda x: (x + 1)[1:], {"tile": 8}, "not a view"),
        (lambda x: x, {"tile": 8}, "computed already"),
    ],
)
def test_an_illegal_request_says_why(make, hints, why):
    x = make(la.asarray(HOST))
    with pytest.raises(ValueError, match=why):
        la.schedule(x, **hints)
    np.testing.assert_allclose(x.get(), make(HOST))
