"""The bits of a reduction, a scan or a scatter follow from its own shape and its values, however it is fused."""

import numpy as np
import pytest

import lazyarr as la

pytestmark = pytest.mark.cpu_only


def _second_operand(x):
    return la.asarray(np.random.default_rng(1).random(x.shape).astype(x.dtype))


def _window(x):
    return la.asarray(np.pad(x, 1))[(slice(1, -1),) * x.ndim] * 3


def _written(x):
    y = la.asarray(x) * 2
    y[..., 1:] = la.asarray(x)[..., :-1]
    return y


def _joined(x, axis):
    first, second, third = np.split(x, [x.shape[axis] // 3, x.shape[axis] - 1], axis)
    return la.concatenate([la.asarray(first) * 2, la.sin(la.asarray(second)), la.asarray(third)], axis)


def _padded(x):
    widths = [(1, 0), *[(0, 0)] * (x.ndim - 2), (0, 1)] if x.ndim > 1 else 1
    return la.pad(la.asarray(x[1:, ..., 1:] if x.ndim > 1 else x[2:]) * 3, widths, constant_values=0.1)


def _pairs(x):
    """Its loads are cheaper with a row in each lane than along the rows."""
    row = x.reshape(-1, x.shape[-1])[0]
    return la.asarray(x[..., :1]) * la.asarray(row.repeat(5))[::5]


def _centred_rows(x):
    x = la.asarray(x)
    return x - x.mean(-1, keepdims=True)


# Each gives a pending array in C order, of the shape and the dtype of `x`.
OPERANDS = {
    "map": lambda x: la.asarray(x) * _second_operand(x),
    "window": _window,
    "strided": lambda x: la.asarray(x.repeat(5, -1))[..., ::5],
    "reversed": lambda x: la.asarray(x)[::-1] * 3,
    "transposed": lambda x: la.asarray(x.T.copy()).T.copy(),
    "broadcast": lambda x: la.asarray(x) - la.asarray(x[0]),
    "pairs": _pairs,
    "rolled_rows": lambda x: la.roll(la.asarray(x), 1, 0) * 3,
    "rolled_columns": lambda x: la.roll(la.asarray(x), 1, -1) * la.roll(_second_operand(x), -1, -1),
    "written": _written,
    "joined_rows": lambda x: _joined(x, 0),
    "joined_columns": lambda x: _joined(x, -1),
    "padded": _padded,
    "centred_rows": _centred_rows,
    "contraction": lambda x: (la.asarray(x)[..., None] * la.arange(17, dtype=x.dtype)).sum(-1),
    "scanned": lambda x: la.asarray(x).cumsum(-1) * 3,
}

OPERATIONS = {
    "sum": lambda x, axis: x.sum(axis),
    "var": lambda x, axis: x.var(axis),
    "masked_std": lambda x, axis: x.std(axis, where=x.real < 1e3),
    "prod": lambda x, axis: (1 + x / 1e6).prod(axis),
    "own": lambda x, axis: la.reduce(lambda a, b: a + b, x, 0, axis),
    "cumsum": lambda x, axis: x.cumsum(axis[0]),
}


def _many_siblings(x, result, axis):
    return [(x * k).var(axis) for k in range(2, 6)]


def _consumer(x, result, axis):
    return [x / (result if result.shape == x.shape else la.expand_dims(result, axis))]


# What else is computed with a result.
COMPANY = {
    "nothing": lambda x, result, axis: [],
    "other_dtypes": lambda x, result, axis: [x.astype("c16").max(axis), x.real.astype("f4").sum(axis)],
    "position": lambda x, result, axis: [x.real.argmax(axis[0] if len(axis) == 1 else None)],
    "operand": lambda x, result, axis: [x],
    "many_siblings": _many_siblings,
    "consumer": _consumer,
}

SHAPES = [
    (50,), (1000,), (70_001,), (30_000, 3), (3, 30_000), (5000, 7), (700, 100), (130, 261), (20, 20_000), (9, 11),
    (40, 30, 50), (4000, 3, 3), (20, 900, 6), (60, 70, 3), (2000, 2, 5),
]  # fmt: skip


def values(rng, shape, dtype):
    """Of both signs, so that a sum cancels and shows the roundings on its way."""
    x = rng.standard_normal(shape)
    return (x + 1j * rng.standard_normal(shape) if dtype == "c16" else x).astype(dtype)


def stored(x):
    return la.asarray(np.ascontiguousarray(x.get()))


def assert_same_bits(operand, operation, company, x, axis):
    make, run = OPERANDS[operand], OPERATIONS[operation]
    with la.config(fusion=False):
        expected = run(stored(make(x)), axis).get()
    pending = make(x)
    result = run(pending, axis)
    wanted = [result, *COMPANY[company](pending, result, axis)]
    del pending, result  # What is held may be stored.
    case = f"{operation} of {operand} {x.dtype}{x.shape} over {axis}, with {company}"
    assert la.get(wanted)[0].tobytes() == expected.tobytes(), case


def random_case(seed):
    rng = np.random.default_rng(seed)
    shape = SHAPES[rng.integers(len(SHAPES))]
    axis = tuple(sorted(rng.permutation(len(shape))[: rng.integers(len(shape)) + 1].tolist()))
    operation = rng.choice(["sum", "sum", "var", *OPERATIONS])
    x = values(rng, shape, rng.choice(["f8", "f8", "f4", "c16"]))
    return rng.choice(list(OPERANDS)), operation, rng.choice(list(COMPANY)), x, axis


@pytest.mark.parametrize("seed", range(30))
def test_random_case(seed):
    assert_same_bits(*random_case(seed))


@pytest.mark.parametrize(
    ("operand", "operation", "company", "shape", "axis"),
    [
        pytest.param("window", "sum", "position", (30_000, 3), (0, 1), id="short rows are staged"),
        pytest.param("window", "var", "nothing", (700, 50), (0, 1), id="a run takes several rows"),
        pytest.param("pairs", "var", "nothing", (130, 261), (1,), id="lanes in turn"),
        pytest.param("pairs", "sum", "nothing", (20, 30, 50), (1, 2), id="lanes in turn over several rows"),
        pytest.param("map", "sum", "many_siblings", (20_000,), (0,), id="crowded nest"),
        pytest.param("rolled_columns", "sum", "nothing", (700, 100), (0,), id="a cell of one column"),
        pytest.param("rolled_columns", "sum", "nothing", (700, 100), (0, 1), id="pieces"),
        pytest.param("contraction", "sum", "nothing", (700, 100), (0,), id="blocks as shared tiles"),
        pytest.param("scanned", "sum", "nothing", (3_000_000,), (0,), id="blocks unlike the tiles of a scan"),
    ],
)
def test_each_way_to_keep_the_order(operand, operation, company, shape, axis):
    assert_same_bits(operand, operation, company, values(np.random.default_rng(0), shape, "f8"), axis)


@pytest.mark.parametrize(
    ("operand", "operation", "company", "shape", "axis"),
    [
        pytest.param("joined_rows", "sum", "other_dtypes", (70_001,), (0,), id="pieces meet within a block"),
        pytest.param("joined_rows", "sum", "operand", (3 * 8192 + 1,), (0,), id="and at its end"),
        pytest.param("padded", "var", "operand", (700, 100), (0, 1), id="edges"),
        pytest.param("padded", "sum", "nothing", (20, 20_000), (0, 1), id="two loops are tiled"),
        pytest.param("padded", "masked_std", "nothing", (40, 30, 50), (0, 2), id="results between reduced loops"),
        pytest.param("joined_columns", "sum", "nothing", (30_000, 3), (0, 1), id="short rows"),
        pytest.param("joined_columns", "sum", "many_siblings", (130, 261), (1,), id="whole rows"),
        pytest.param("joined_rows", "sum", "nothing", (700, 2100), (0,), id="columns"),
        pytest.param("rolled_rows", "sum", "nothing", (30_000, 3), (0,), id="few columns"),
    ],
)
def test_pieces_are_reduced_where_they_are_made(operand, operation, company, shape, axis):
    x = values(np.random.default_rng(0), shape, "f8")
    assert_same_bits(operand, operation, company, x, axis)
    result = OPERATIONS[operation](OPERANDS[operand](x), axis)
    with la.profile() as profile:
        la.eval(result)
    assert sum(launch.temporary_bytes for launch in profile.launches) < x.nbytes / 10


@pytest.mark.parametrize("axis", [(0,), (1,), (0, 1)])
def test_pieces_stay_within_their_memory(axis):
    """A vector that lies across a seam must not be computed as part of either piece."""
    with la.config(checked=True):
        assert_same_bits("padded", "sum", "nothing", values(np.random.default_rng(0), (130, 261), "c16"), axis)


@pytest.mark.parametrize("operand", ["window", "broadcast", "rolled_rows", "centred_rows"])
@pytest.mark.parametrize("shape", [(100_000, 3), (700, 500)])
def test_scatter(operand, shape):
    rng = np.random.default_rng(0)
    x, bins = values(rng, shape, "f8"), rng.integers(50, size=shape)
    totals = []
    for prepare in (stored, lambda pending: pending):
        total = la.zeros(50)
        la.add.at(total, la.asarray(bins), prepare(OPERANDS[operand](x)))
        totals.append(total.get().tobytes())
    assert totals[0] == totals[1]
