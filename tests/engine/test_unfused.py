"""A graph is interpreted until it has earned a plan, and nobody can tell from the bits."""

import zlib

import numpy as np
import pytest

import lazyarr as la
from lazyarr.core.context import limits
from lazyarr.core.evaluation import spent
from lazyarr.engine import evaluation
from lazyarr.engine.runnable import Runnable
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from tests.differential.lockstep import assert_same_bits

pytestmark = pytest.mark.cpu_only


@pytest.fixture(autouse=True)
def default_settings(compile_everything):
    evaluation.plans.clear()
    spent.clear()
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        yield


EXPRESSIONS = """
    la.sin(x) * la.exp(y) + x**3 / la.hypot(x, 2) - abs(y) ** x.max()
    (x + 1j * y) ** 2 / (y - 1j) + la.abs(x * 1j + y)
    la.where(x > y, x // 0.3, y % 0.7).astype("f4") * la.arange(x.shape[1])
    (x * y).sum() + x.std(0) + (x.T - y.T).mean(0)[:, None] + la.cumsum(x * x, 1)
    la.roll(x, 3, 1) + la.pad(y, 1)[2:, :-2] + (x * la.roll(y, 1, 0)).sum()
    x.max(0) + y.argmin(1)[:, None] + (x > 0).sum() + la.maximum.accumulate(y, 0)
    x.ravel()[(abs(y) * 99).astype(int)] + la.bincount((x > 0).ravel().astype(int), y.ravel())[0]
    (x.astype("f2") * y.astype("f2")).astype("c8").astype("c16").imag + la.clip(x, -1, y) + la.tanh(x[0, :1] * y.min())
"""


@pytest.mark.parametrize("shape", [(130, 70), (3, 9001)])
@pytest.mark.parametrize("expression", EXPRESSIONS.strip().splitlines())
def test_unfused_bits_are_a_kernels(expression, shape, monkeypatch):
    x, y = la.array(np.random.default_rng(0).normal(size=(2, *shape)))
    results = []
    monkeypatch.setattr(limits, "notable_cost", 0)
    for planned in (False, True):
        monkeypatch.setattr(evaluation, "repays_a_plan", lambda *_, planned=planned: planned)
        with la.profile() as profile:
            results.append(eval(expression.strip(), {"la": la, "x": x, "y": y}).get())
        assert bool(profile.unfused) != planned
    assert_same_bits(*results)


def test_new_offsets_and_lengths_make_few_plans():
    def program(xp):
        x, y = xp.array(np.arange(20_000.0)), xp.zeros(20_000)
        for i in range(2000):
            y += xp.roll(x, i)
            y[i:] = xp.maximum(y[i:], x[: len(x) - i] * 2)
            y[0] = y[1]
        return y

    before = Runnable.made
    np.testing.assert_array_equal(program(la), program(np))
    assert Runnable.made - before <= 20


def test_a_steady_loop_earns_its_plan_and_keeps_its_bits():
    x = la.array(np.linspace(0, 1, 400_000))
    with la.profile() as profile:
        values = {zlib.crc32(np.asarray(la.sin(x) * x + 1)) for _ in range(1000)}
    assert len(values) == 1 and profile.unfused and len(profile.launches) > 30


def test_much_work_and_asking_compile_at_once():
    with la.profile() as profile:
        (la.array(np.ones(20_000)) * 3 + 1).get()
        float((la.arange(2**25) * 2).max())
    assert len(profile.launches) == 2 and not profile.unfused


def test_writes_go_in_place():
    a = la.array(np.zeros((200, 200)))
    address = a._storage.node.buffer.address
    for k in range(20):
        swapped = a[:100].copy()
        a[:100] = a[100:] + k
        a[100:] = swapped
    del swapped
    assert (a[0, 0], a[-1, -1], a._storage.node.buffer.address) == (100, 90, address)


def test_a_bad_index_names_its_line_and_spares_the_rest():
    x = la.array(np.ones(300_000))
    other = x * 2
    bad = other[la.arange(300_000) + 1]
    with pytest.raises(IndexError, match=r"index 300000 is out of bounds.*test_unfused.py"):
        np.asarray(bad)
    assert other[5] == 2


def test_a_bad_index_in_a_modest_read_is_raised_on_its_line():
    with pytest.raises(IndexError, match="index 20000 is out of bounds"):
        (la.ones(20_000) * 2)[la.arange(20_000) + 1]


def test_scatters_write_in_place_unless_the_old_values_are_still_wanted():
    target, want = la.zeros(500_000).eval(), np.zeros(500_000)
    before, addresses = target + 0, set()
    for step in range(1, 5):
        places = np.arange(9000 + step) * 7
        target[la.array(places)] = want[places] = step
        with la.profile() as profile:
            assert target[0] == step and len(target[:] > 0) and target[7] == step
        assert not profile.launches
        addresses.add(target._storage.node.buffer.address)
    assert len(addresses) == 1 and not before.any()
    np.testing.assert_array_equal(target.get(), want)


@pytest.mark.parametrize("key", [np.s_[1:, 2:], np.s_[::-1, 1::2], np.s_[:, None, 3:]])
@pytest.mark.parametrize("others", ["nobody", "a reader", "an operand", "the sum"])
def test_an_update_in_place_shows_to_nobody_else(key, others):
    def program(xp):
        a = xp.array(np.arange(60_000.0).reshape(200, 300))
        kept = a + 0 if others == "a reader" else 0
        if others == "the sum":
            a[key] = kept = a[key] * 2
        else:
            a[key] -= a[key][::-1] if others == "an operand" else 2
        return a[-1, -1], np.array(a), np.array(kept)

    with la.profile() as profile:
        got = program(la)
    assert profile.unfused
    for ours, theirs in zip(got, program(np)):
        np.testing.assert_array_equal(ours, theirs)


def test_a_single_number_can_be_all_of_a_graph():
    largest = la.arange(20_000).max(keepdims=True)
    assert largest[la.array([True])][::-1].tolist() == [19_999]
