"""Programs that once disagreed with NumPy, cut down to what matters."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from tests.differential.lockstep import replay

PROGRAMS = {
    "mask_of_empty_selection": """
        x = data(0, (47, 47), 'int8')
        v = x[x < -99]
        m = v < 1; v[m] = v[m]
        show(v[v > 1].any(), v[v > 1] + 1)
    """,
    "evaluation_keeps_the_strides_of_a_view": """
        v = (data(0, (19, 9, 6), 'float32') * 2)[:9, :7:2, 1:]
        evaluate(v)
        v.reshape(-1)[:] = 0
        show(v)
    """,
    "concatenation_of_pieces_in_conflicting_orders": """
        show(np.concatenate([data(0, (5, 3, 1, 7), 'int64'), data(1, (5, 3, 3, 7), 'int64', 'F')], 2))
    """,
    "empty_piece_has_a_say_in_the_order": """
        f = data(0, (9, 9), 'int64', 'F')
        show(np.concatenate([f[:, :8], f[:, 0:0]], 1))
    """,
    "so_has_an_empty_broadcast": """
        f = data(0, (9, 9), 'int64', 'F')
        show(np.concatenate([np.broadcast_to(f.sum(0), (0, 9)), f]))
        show(np.concatenate([np.broadcast_arrays(f[0] + 1, np.zeros((0, 1)))[0], f]))
    """,
    "order_of_a_counted_broadcast": """
        b = np.broadcast_to(data(0, (6, 7), 'int64', 'F') + 1, (5, 6, 7))
        show(np.count_nonzero(b, axis=2), np.count_nonzero(np.broadcast_to(b[0] > 1, (5, 6, 7)), axis=2))
    """,
    "order_of_the_imaginary_part_of_reals": """
        x = data(0, (5, 6, 7), 'float64') + 1
        show(x.transpose(1, 0, 2).imag + 0, x.T.imag + 0)
    """,
    "order_of_a_reduced_broadcast": """
        show(np.broadcast_to(data(0, (2,), 'int64'), (5, 6, 4, 2)).sum(1, keepdims=True))
    """,
    "order_of_a_reduced_selection": """
        z = data(95, (2, 16633), 'complex128', 'F', True)
        f = np.array([[1e300, 1e-300], [1e300, 1e-300]], order='F')
        show(np.max(z[z[:, ::-1].real > 1]), np.prod(f[f > 0]))
    """,
    "scalar_that_does_not_fit_is_cast_by_all_but_basic_writes": """
        x, total = data(0, (3, 50), 'int8'), (data(1, (500,), 'int64') + 20).sum()
        x[x > 3] = total; x[[0, 2], [1, 7]] = numpy.int64(2978); np.copyto(x[1, :9], total, 'unsafe')
        show(x, np.full(40, total, 'int8'), np.full_like(x, total))
    """,
}


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_program_agrees_with_numpy(name, checked):
    replay(PROGRAMS[name], eager_size=0, checked=checked)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint64"])
@pytest.mark.parametrize("rows", [40, 6000])
def test_results_with_gaps_that_numpys_own_loops_get_wrong(dtype, rows):
    """Short rows are walked down their columns, and the interpreter writes straight into a slice."""
    lines = [f"x = data(0, ({rows}, numpy.dtype('{dtype}').itemsize), '{dtype}')"]
    lines += ["x[::3] = numpy.inf; x[1::5] = numpy.nan; evaluate(x)"] if dtype.startswith("float") else []
    for name in "negative", "isfinite", "isnan", "isinf", "signbit", "absolute", "logical_not":
        lines += [f"y = np.{name}(x[:, :3]); show(y, np.{name}(x[::-1, ::-1]))"]
        lines += [f"z = np.zeros(2 * x.size, y.dtype); z[::2] = np.{name}(x.ravel()); show(z)"]
    replay("\n".join(lines), eager_size=DEFAULT_EAGER_SIZE, asking=False)


def test_a_mask_of_one_element_is_evaluated_beside_a_planned_array():
    x = la.array(np.arange(20_000))
    with la.config(eager_size=DEFAULT_EAGER_SIZE, checked=True), la.profile() as profile:
        assert [(x + k).max(keepdims=True)[np.array([True])].tolist() for k in range(8)] == [
            [19_999 + k] for k in range(8)
        ]
    assert profile.launches


@pytest.mark.parametrize("length", [4096, 4097, 8193])
def test_flip_of_a_reversed_view(length):
    replay(
        f"x = data(0, (9000,), 'float32')[:-{length + 1}:-1]; show(np.flip(x, 0) + x)", eager_size=DEFAULT_EAGER_SIZE
    )
