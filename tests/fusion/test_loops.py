"""Long programs cost a bounded number of compiles, nodes and bytes, and planning grows with their length alone."""

import gc
import sys

import numpy as np
import pytest

import lazyarr as la
from lazyarr.frontend.recording import cuts
from lazyarr.graph.node import Node
from lazyarr.runtime.memory import pool

HANDFUL = 4


def diffuse(u, steps):
    for step in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0], u[:, -1] = step, u[:, -2]


def test_steady_loop_compiles_nothing():
    expected = np.random.default_rng(0).random((40, 50))
    u = la.asarray(expected)
    diffuse(u, 300)
    with la.profile() as profile:
        diffuse(u, 700)
    assert profile.launches
    assert profile.compiles == []
    diffuse(expected, 300)
    diffuse(expected, 700)
    np.testing.assert_array_equal(u.get(), expected)


def test_many_scalars_cost_a_handful_of_compiles():
    x = la.asarray(np.arange(1000.0))
    with la.profile() as profile:
        results = [((x * k - 7) / (k + 2)).get()[5] for k in range(500)]
    assert results == [(5.0 * k - 7) / (k + 2) for k in range(500)]
    assert len(profile.launches) == 500
    assert len(profile.compiles) <= HANDFUL


def test_many_lengths_cost_a_handful_of_compiles():
    lengths = [k * k // 4 + k for k in range(2, 502)]
    with la.profile() as profile:
        results = [(la.asarray(np.arange(n)) * 5 - 11).sum().get() for n in lengths]
    assert results == [(np.arange(n) * 5 - 11).sum() for n in lengths]
    assert len(profile.launches) == 500
    assert len(profile.compiles) <= HANDFUL


def test_pending_graph_stays_bounded():
    def nodes():
        return sum(type(x) is Node for x in gc.get_objects())

    before, x = nodes(), la.zeros(100)
    for _ in range(5000):
        x = x + 1
    assert nodes() - before < 2000
    assert x.get().tolist() == [5000] * 100


@pytest.mark.cpu_only
def test_many_steps_need_no_more_memory_than_a_few():
    def buffers(steps):
        """Every block that was in use at one time ends up idle in the pool."""
        pool.idle.clear()
        u = la.asarray(np.ones((300, 310)))
        diffuse(u, steps)
        la.eval(u)
        del u
        return len(pool.idle)

    assert buffers(1000) == buffers(10) == 2


def chain(x, count):
    for k in range(count // 2):
        x = x * 1.5 + k
    return [x]


def many_results(x, count):
    return [(x * k).sum() for k in range(count // 2)]


def row_by_row(x, count):
    x = la.zeros((count, 40)) + x[0]
    for k in range(count // 2):
        x[k + 1] = x[k] * 2
    return [x]


def normalisations(x, count):
    for k in range(count // 2):
        x = x / x.sum(k // 3 % 2, keepdims=True)
    return [x]


@pytest.mark.parametrize("program", [chain, many_results, row_by_row, normalisations])
def test_planning_grows_linearly(program, monkeypatch):
    """The work is counted in calls, which unlike time are the same on every run."""
    monkeypatch.setattr(cuts, "MAX_OPERATIONS", 1 << 30)

    def calls(operations):
        results, count = program(la.asarray(np.ones((30, 40))), operations), 0

        def note(*_):
            nonlocal count
            count += 1

        sys.settrace(note)
        try:
            assert la.explain(*results).kernels
        finally:
            sys.settrace(None)
        return count

    assert calls(10_000) < 11 * calls(1000)
