"""What is computed, what is stored, and whose memory it takes."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.frontend.recording.gathering import lookup

VALUES = np.random.default_rng(0).random(50_000)


def only_launch(array):
    with la.profile() as profile:
        array.get()
    (launch,) = profile.launches
    return launch


def test_slice_computes_only_its_own_values():
    launch = only_launch(la.exp(la.asarray(VALUES))[:10])
    assert (launch.bytes_read, launch.bytes_written) == (80, 80)


def test_common_subexpression_is_computed_once():
    x = la.asarray(VALUES)
    assert la.explain(la.exp(x * 2) + la.exp(x * 2)).ir().count("= exp") == 1


def test_overwritten_values_are_never_computed():
    y = la.exp(la.asarray(VALUES))
    y[10:] = 1
    assert only_launch(y).bytes_read == 80


def test_dear_values_are_stored_rather_than_recomputed():
    y = la.exp(la.sin(la.asarray(VALUES)))
    y = y[2:] + y[1:-1] + y[:-2]
    assert la.explain(y).ir().count("= exp") == 1


def test_cheap_values_are_recomputed_rather_than_stored():
    y = la.asarray(VALUES) * 2
    assert only_launch(y[2:] + y[1:-1] + y[:-2]).temporary_bytes == 0


def test_the_border_of_a_cube_is_six_nests():
    u = la.asarray(VALUES.reshape(50, 25, 40))
    u[1:-1, 1:-1, 1:-1] = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
    assert la.explain(u).ir().count("stage") == 1 + 6


def test_arrays_that_start_alike_are_both_fused():
    x = la.asarray(VALUES)
    only = only_launch(la.concatenate([x[1:], x[:1]]) + la.concatenate([x[1:], x[-1:]]))
    assert only.bytes_written == VALUES.nbytes


def test_a_cheap_update_in_a_loop_is_not_recomputed_from_the_start():
    u, v = la.asarray(VALUES), la.asarray(VALUES)
    for _ in range(12):
        v[2:-2] += u[4:] + u[3:-1] + u[2:-2] + u[1:-3] + u[:-4]
        u = u + 0.1 * v
    assert la.explain(u).ir().count("= multiply") <= 12 * 6


def test_chained_stencils_are_cut():
    y, expected = la.asarray(VALUES), VALUES
    for _ in range(60):
        y, expected = y[1:] + y[:-1], expected[1:] + expected[:-1]
    plan = la.explain(y)
    assert 10 <= len(plan.kernels) <= 30
    assert plan.ir().count("= add") <= 3 * 60
    np.testing.assert_array_equal(y.get(), expected)


@pytest.mark.cpu_only
def test_result_takes_the_memory_of_a_dead_input():
    x = la.asarray(VALUES)
    address = np.asarray(x).ctypes.data
    x = x * 2 + 1
    la.eval(x)
    assert np.asarray(x).ctypes.data == address
    np.testing.assert_array_equal(x.get(), VALUES * 2 + 1)


@pytest.mark.parametrize(
    "hold",
    [lambda x: x.copy(), lambda x: x[::-1][::-1].copy(), lambda x: x + 0, np.asarray],
    ids=["copy", "view", "map", "export"],
)
def test_input_that_something_else_can_see_is_left_alone(hold):
    x = la.asarray(VALUES)
    held = hold(x)
    x *= 2
    la.eval(x)
    np.testing.assert_array_equal(held, VALUES)
    np.testing.assert_array_equal(x.get(), VALUES * 2)


def test_small_write_touches_only_its_own_elements():
    x = la.asarray(VALUES)
    x[100:200] = x[300:400] * 2
    with la.profile() as profile:
        la.eval(x)
    assert [(launch.bytes_read, launch.bytes_written) for launch in profile.launches] == [(800, 800)]


def test_result_that_is_its_dead_input_needs_no_loop():
    x = la.asarray(VALUES)[::-1].copy()[::-1].copy()
    la.eval(x)
    np.testing.assert_array_equal(x.get(), VALUES)


def test_pairs_with_rows_beyond_the_cache_are_not_stored():
    queries, points = la.zeros((500, 24)) + la.arange(24), la.zeros((600_000, 24)) + la.arange(24)
    plan = la.explain(((queries[:, None] - points) ** 2).sum(-1).argmin(1))
    assert sum(kernel.temporary_bytes for kernel in plan.kernels) == 0


def test_bad_index_leaves_the_inputs_of_its_neighbours_usable():
    good = la.asarray(VALUES) * 2
    bad = good[la.arange(len(VALUES)) + 1] + good
    with pytest.raises(IndexError, match="test_work"):
        la.eval(good, bad)
    np.testing.assert_array_equal(good.get(), VALUES * 2)


def test_gather_leaves_its_dead_offsets_alone():
    """The last vector repeats some lanes, and would take their results for offsets."""
    table = np.linspace(1, 2, 1001)
    found = lookup(la.asarray(table), la.asarray(np.arange(1001)))
    assert " over " not in str(la.explain(found))
    np.testing.assert_array_equal(found.get(), table)
