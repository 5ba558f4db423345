"""A routine that is called again replays its nodes, which must be those that it would have recorded."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.frontend import templates

CALLS = [
    "np.where(a > b, a, 0.0)",
    "np.where(a > 0, a, a), np.where(a > 0, a, b)",
    "1 / np.where(a > 0, -0.0, 0.0), 1 / np.where(a > 0, 0.0, -0.0)",
    "np.clip(a, 1, 2), np.clip(a, 1.0, 2), np.clip(a.astype(int), 1, 2), np.clip(a.astype(int), 1.0, 2)",
    "a.sum(axis=0), a.T.sum(axis=0), a[1:].sum(0), a[:-1].sum(0), a.sum(axis=0, keepdims=True)",
    "a**2.0, a**3, a ** b[0, 0], a ** b.max()",
    "np.concatenate([a, b]), np.concatenate([a, a]), np.roll(a, 1, 0), np.roll(a, (1, 2), (0, 1))",
    "np.take(a, (b % 3).astype(int)), np.repeat(a[0], (b[0] % 2).astype(int)), np.nonzero(a > 0)[1]",
    "a[a > 2].mean(), b[a > 2].sum(), a[b > 4].sum(), np.where(a[a > 0] > 3, 1.0, 2.0), a[b[:, 0] > 0].sum(0)",
    "(s := a[a > 0]).sum(), np.copyto(s, 3.0), s.sum(), np.cumsum(s), np.clip(t := b[a > 0], 2, 3, out=t), t",
    "np.copyto(a, b), a, np.cumsum(b, 1, out=a), a",
    "np.transpose(a).__setitem__(0, 9), a, np.reshape(b, -1).__setitem__(0, 9), b",
    "np.copy(a).__setitem__(0, 9), a, np.zeros_like(a).__iadd__(b), np.ravel(a.T).__setitem__(0, 9), a",
]


@pytest.mark.parametrize("call", CALLS)
def test_later_calls_follow_their_own_arguments(call):
    for seed in range(4):
        a, b = np.random.default_rng(seed).integers(1, 9, (2, 4, 6)) * np.array([-1.0, 1.0, 1.0] * 2)
        got = eval(f"[{call}]", {"np": la, "a": la.array(a), "b": la.array(abs(b))})
        with np.errstate(divide="ignore"):
            want = eval(f"[{call}]", {"np": np, "a": a, "b": abs(b)})
        for x, y in zip(got, want, strict=True):
            np.testing.assert_allclose(0 if x is None else x, 0 if y is None else y, rtol=1e-15, strict=True)


def counted(function):
    calls = []
    return calls, templates.remembered(lambda *args: calls.append(1) or function(*args))


def test_a_function_is_not_called_once_it_is_known():
    calls, twice = counted(lambda x: x + x)
    assert [twice(la.full(5, k).eval()).sum() for k in range(6)] == [0, 10, 20, 30, 40, 50]
    assert len(calls) == 2


def test_a_function_that_looks_at_values_is_always_called():
    calls, scaled = counted(lambda x: x * float(x[0]))
    assert [scaled(la.full(5, k).eval()).sum() for k in range(4)] == [0, 5, 20, 45]
    assert len(calls) == 5


def test_templates_are_bounded(monkeypatch):
    monkeypatch.setattr(templates, "MAX_TEMPLATES", 8)
    x = la.arange(5.0)
    for k in range(50):
        la.clip(x, 0, k)
    assert len(templates._templates) <= 8


def test_a_slice_bound_may_change():
    class Cursor:
        def __index__(self):
            return self.at

    x, cursor = la.ones(9), Cursor()
    assert [len(x[:cursor]) for cursor.at in (2, 5)] == [2, 5]
