"""From its third call on a line, a routine is recorded by its recipe, and nobody can tell."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from tests.differential.lockstep import assert_same_bits

pytestmark = pytest.mark.cpu_only
HOST = np.random.default_rng(0).integers(-9, 9, (6, 120, 100)).astype(float)
CALLS = """
    xp.roll(x, 3, axis=1); x.sum(axis=0); x.mean(1, keepdims=True); xp.diff(x, axis=0); xp.pad(x, 1); x[x > 0].sum()
    xp.concatenate([x, -x]); xp.stack((x, x), axis=2); xp.clip(x, -1, 2.5); x.astype("f4"); x.T.copy(); x.cumsum(1)
    xp.where(x > 0, x, 0); x.argmax(0); xp.zeros_like(x); xp.tile(x, (2, 1)); xp.triu(x, 1); x[::-1].max(1)
    xp.gradient(x)[1]; xp.gradient(x, 0.5)[0]; x.sum(1).max(); xp.diff(x.sum(0)); x.max(1).cumsum().argmin()
    xp.roll(x.sum(0), 1).clip(0, 9).astype(int); xp.broadcast_arrays(x, x[:, :1] * 2)[1]
"""


@pytest.fixture(autouse=True)
def default_settings(compile_everything):
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        yield


def python_calls(function):
    """How many functions of lazyarr's that are written in Python it calls."""
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_globals["__name__"]))
    try:
        function()
    finally:
        sys.setprofile(None)
    return sum(name.startswith("lazyarr") for name in calls)


@pytest.mark.parametrize("call", [x.strip() for line in CALLS.strip().splitlines() for x in line.split(";")])
def test_each_turn_has_numpys_result_on_its_own_data(call):
    code = compile(call, "loop", "eval")
    results = [eval(code, {"xp": la, "x": la.array(host) * 2}) for host in HOST]
    for got, host in zip(results, HOST):
        assert_same_bits(la.get(got), eval(code, {"xp": np, "x": host * 2}))


def test_later_turns_run_no_python():
    x = la.array(HOST[0])
    first, second, *later = [python_calls(lambda: la.roll(x, 1, axis=0)) for _ in range(5)]
    assert first and second and later == [0, 0, 0]


@pytest.mark.parametrize(
    "call", [lambda x: la.roll(x.sum(axis=0), 1), la.gradient, la.ascontiguousarray], ids=["small", "tuple", "itself"]
)
def test_small_pending_operands_and_other_results_need_no_python_either(call):
    x = la.array(HOST[0]) * 2
    first, *_, last = [python_calls(lambda: call(x)) for _ in range(4)]
    assert first > 2 >= last


def test_a_long_streak_of_small_work_is_computed_on_every_turn():
    def turn(xp, host):
        row = xp.array(host).sum(axis=0)
        for _ in range(40):
            row = xp.where(row > 0, row, -row)
        return row

    for host in HOST:
        got = turn(la, host)
        assert isinstance(got, np.ndarray)
        assert_same_bits(got, turn(np, host))


def test_arguments_that_compare_equal_are_told_apart():
    x = la.array(HOST[0].astype("i1"))
    for fill in [1, 1, 1, 1.0, True, np.int16(1), np.float32(1), 0.0, 0.0, 0.0, -0.0]:
        assert la.clip(x, fill, 5).dtype == np.clip(np.int8([1]), fill, 5).dtype
        assert_same_bits(la.full_like(x, fill, dtype=type(fill)).get(), np.full(x.shape, fill))


def test_the_same_array_twice_is_not_two_arrays():
    a, b = la.array(HOST[0]), la.array(HOST[1])
    for x, y in [(a, a)] * 4 + [(a, b)] * 4 + [(b, b.view())]:
        np.testing.assert_array_equal(la.concatenate([x, y]), np.concatenate([x.get(), y.get()]))


def test_a_small_operand_that_changes_is_read_anew():
    x, row = la.array(HOST[0]), la.zeros((1, 100))[:, :4]
    for turn in range(8):
        row[0, 0] = turn // 4
        assert la.concatenate([x.reshape(-1, 4), row])[-1, 0] == turn // 4


def test_a_replayed_write_reaches_views_and_spares_readers():
    def program(xp):
        x = xp.array(HOST[0])
        view, readers = x[::2], []
        for host in HOST:
            readers.append(x + 0)
            x[x > 0] = -1
            xp.copyto(x, xp.array(host), where=x < 0)
        return view, *readers

    for got, want in zip(program(la), program(np)):
        np.testing.assert_array_equal(got, want)


def test_an_array_that_has_become_read_only_is_refused():
    x = la.array(HOST[0])
    with pytest.raises(ValueError, match="read-only"):
        for turn in range(6):
            x.flags.writeable = turn < 5
            la.copyto(x, x + 1)
    np.testing.assert_array_equal(x, HOST[0] + 5)


def test_a_replayed_read_names_its_line_in_an_error():
    table, picked = la.arange(300_000.0), []
    for shift in 0, 0, 0, 0, 1:
        picked.append(table[la.arange(300_000) + shift])
    with pytest.raises(IndexError, match=rf"test_recipes.py:{sys._getframe().f_lineno - 1}\b"):
        picked.pop().get()
    assert picked[-1][-1] == 299_999


def test_a_call_that_warns_does_so_each_time():
    z = la.ones(20_000) + 1j
    with pytest.warns(np.exceptions.ComplexWarning) as caught:
        for _ in range(5):
            z.astype("f8")
    assert len(caught) == 5


def test_another_threads_write_is_no_part_of_a_recipe():
    def add_up(row):
        for turn in range(800):
            la.add(row, turn // 4, out=row, where=everywhere)

    x, everywhere, interval = la.zeros((4, 10_000)), la.ones(10_000, bool), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(add_up, list(x)))
    finally:
        sys.setswitchinterval(interval)
    assert (x == 4 * sum(range(200))).all()


@pytest.mark.parametrize("size", [33, 4096, 4097])
def test_a_table_that_changes_is_read_anew(size):
    picks = np.random.default_rng(0).integers(-size, size, 600_000)
    table, index, results, expected = la.arange(float(size)), la.array(picks), [], []
    for turn in range(8):
        table[-1] = turn // 4
        results.append(table[index])
        expected.append(table.get()[picks])
    np.testing.assert_array_equal(la.get(results), expected)


def test_later_lookups_in_a_table_run_no_python():
    table, index = la.arange(4096.0), la.zeros(600_000, int)
    first, second, *later = [python_calls(lambda: table[index]) for _ in range(5)]
    assert first and second and later == [0, 0, 0]
