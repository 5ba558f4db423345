"""Checked mode, and the switch that turns fusion off."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine import evaluation
from lazyarr.fusion import lowering
from lazyarr.ir import InvalidIR
from tests.codegen.test_targets import every_kind

HOST = np.linspace(0.1, 1, 40000)


@pytest.fixture
def fresh_plans():
    evaluation.plans.clear()
    yield
    evaluation.plans.clear()


@pytest.mark.parametrize("mode", [{"checked": True}, {"fusion": False}])
def test_results_are_the_same(mode):
    def program(x):
        return la.get([*every_kind(la, x), x[x > 0.5], la.bincount((x * 9).astype(int), x), la.roll(x, 3) + x])

    expected = program(la.asarray(HOST))
    with la.config(**mode):
        for got, want in zip(program(la.asarray(HOST)), expected, strict=True):
            np.testing.assert_array_equal(got, want)


def test_without_fusion_each_operation_is_a_kernel():
    x = la.asarray(HOST)
    with la.config(fusion=False), la.profile() as p:
        y = la.sqrt(x * 2 + 1).sum()
        assert str(la.explain(y)).count("fusion is off") == 3
        y.eval()
    assert len(p.launches) == 4


def test_checked_mode_refuses_a_strided_access_out_of_bounds(monkeypatch, fresh_plans):
    real = lowering._access
    monkeypatch.setattr(lowering, "_access", lambda *args: real(*args)._replace(offset=1))
    with la.config(checked=True), pytest.raises(InvalidIR, match="element 1 to 40000"):
        (la.asarray(HOST) * 2).eval()


@pytest.mark.parametrize("index", [-1, 40000, 10**15])
def test_checked_mode_stops_a_gather_out_of_bounds(index):
    from lazyarr.frontend.recording.gathering import lookup

    with la.config(checked=True, device="cpu"), pytest.raises(InvalidIR, match="out of bounds"):
        lookup(la.asarray(HOST), la.asarray([0] * 99 + [index])).eval()
