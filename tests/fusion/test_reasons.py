"""`explain` gives the plan that would run, and a reason for each boundary in it."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest

import lazyarr as la
from tests.fusion.patterns import PATTERNS


def overlapping_write(x):
    x[1:9] = x[:8] * 2
    return x


def scattered(x):
    x[la.arange(200) % 7] = 1
    return x + 1


def wide_filter(x):
    padded = la.pad(x, ((0, 0), (4, 4)))
    return sum(padded[:, k : k + 300] for k in range(9))


BOUNDARIES = {
    "a reduction must end before its result is read": lambda x: x - x.sum(),
    "a scan has a loop of its own": lambda x: x.cumsum(0) + 1,
    "it would be computed 2 times": lambda x: (lambda y: y + y[::-1])(la.exp(x)),
    "it is gathered from": lambda x: (x * 2)[la.arange(200)[::-1]],
    "it is read in an order that strides cannot express": lambda x: (x.T.copy() * 2).reshape(x.shape) + x,
    "its pieces do not fit the loops that read it": lambda x: la.roll(x, 1, 0).cumsum(0),
    "each shift of it would need an edge of its own": wide_filter,
    "a reduction over pieces has a result for each": lambda x: la.roll(x, 1, 0).max(),
    "a write overlaps its own source": overlapping_write,
    "a scatter must end before its result is read": scattered,
}


@pytest.mark.parametrize("reason", BOUNDARIES)
def test_boundary_has_its_reason(reason):
    plan = la.explain(BOUNDARIES[reason](la.asarray(np.ones((200, 300)))))
    assert any(reason in kernel.reasons for kernel in plan.kernels)
    assert f"because {reason}" in str(plan)
    assert "it was asked for" in plan.kernels[-1].reasons


@pytest.mark.parametrize("name", ["heat", "softmax", "standardising_columns", "scan_along_outer_axis"])
def test_plan_is_what_then_runs(name):
    result = PATTERNS[name].run(la, la.asarray(np.ones(PATTERNS[name].shape)))
    with la.profile() as profile:
        plan = la.explain(result)
        assert profile.launches == profile.compiles == []
        la.eval(result)
    assert [(x.name, x.bytes_read, x.bytes_written) for x in plan.kernels] == [
        (x.name, x.bytes_read, x.bytes_written) for x in profile.launches
    ]
    assert all(kernel.reasons and all(kernel.reasons) for kernel in plan.kernels)


@pytest.fixture
def two_kernels():
    x = la.asarray(np.ones(50_000))
    return la.explain(x - x.sum())


def test_drawing_joins_kernels_through_their_arrays(two_kernels):
    source = two_kernels.dot()
    edges = set(re.findall(r"(\w+) -> (\w+)", source))
    assert source.startswith("digraph")
    assert {name for edge in edges for name in edge} == set(re.findall(r"^ *(\w+) \[", source, re.MULTILINE))
    assert any((array, "k2") in edges for kernel, array in edges if kernel == "k1")


def test_notebook_gets_a_table_with_a_row_for_each_kernel(two_kernels):
    _, first, second = ElementTree.fromstring(two_kernels._repr_html_().replace("<br>", "<br/>"))
    assert "a reduction must end" in "".join(first.itertext())
    assert "it was asked for" in "".join(second.itertext())
