"""Every kind of GPU kernel gives NumPy's result. The arrays are small enough for Oclgrind, which runs this file too."""

import numpy as np
import pytest

import lazyarr as la
from tests.devices import machines

pytestmark = pytest.mark.on("cuda")
CASES = {}


def case(expected, *shapes, dtype="f8", tolerance=0.0, **limits):
    """`expected` is what the plan must say. Floats are uniform in [0, 1), and integers are below 100."""

    def register(program):
        CASES[program.__name__] = (program, expected, shapes, dtype, tolerance, limits)

    return register


def softmax(xp, x):
    e = xp.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


# Maps


@case("map: 1 group of 256, 4 elements at a time, 32-bit", 1003, 1003, dtype="f4")
def vectors_with_a_remainder(xp, a, b):
    return 2 * a + a * b - b * b, a > b


@case("16 elements at a time", 999, dtype="i1")
def bytes_that_wrap(xp, a):
    return a * a + a


@case("map", (6, 7, 9), (7, 1), dtype="i8")
def strides_and_integer_division(xp, a, b):
    return (a[::-1, :, 1::2] * 2**60 - b) // (b - 50), a[..., ::2] % 7


@case("map", 300, dtype="f4", tolerance=1e-6)
def complex_half_and_vendor_functions(xp, a):
    return xp.exp(a * (1 + 2j)), a.astype("f2") * 3, xp.arctan2(a, xp.log1p(a))


@case("reads and writes", (40, 42))
def writes_in_place(xp, u):
    u = xp.cumsum(u, axis=0)
    u[5:9, 1:-1] += 0.1 * u[20:24, 2:]
    u[:, 0] = u[::-1, 0]
    return u


@case("fault records", 500, 64)
def gather(xp, x, table):
    return table[(x * 128).astype(int) - 64]


@case("in constant memory", (5000, 8), 8)
def small_table(xp, x, weights):
    return sum(x[:, k] * weights[k : k + 1] for k in range(8))


@case("launches transpose", (2, 37, 70), (2, 70, 37), dtype="f4")
def transpose(xp, a, b):
    return xp.ascontiguousarray(a + b.transpose(0, 2, 1))


@case("temporary 0", *[20] * 16, argument_bytes=128)
def more_operands_than_arguments(xp, *arrays):
    return sum(x * k for k, x in enumerate(arrays))


# Reductions


@case("a thread for each row", (300, 20), tolerance=1e-14)
def short_rows(xp, x):
    return x.sum(axis=1), x.argmax(axis=1)


@case("8 threads for each row", (37, 70), dtype="f4", tolerance=1e-6)
def teams_within_a_group(xp, x):
    return x.sum(axis=1), x.min(axis=1)


@case("256 threads for each block of a row", 17001, tolerance=1e-14)
def split_siblings(xp, x):
    return x.mean(), x.std(), x.argmin(), (x > 0.5).any()


@case("a thread for each block of a row", (700, 12), tolerance=1e-14)
def columns(xp, x):
    return x.sum(axis=0)


@case("256 threads for each row, 4 elements at a time", (17, 1104), dtype="f4", tolerance=1e-6)
def rows_in_local_memory(xp, x):
    return softmax(xp, x)


@case("writes temporary 0", (17, 200), tolerance=1e-14, local_bytes=8192)
def rows_in_global_memory(xp, x):
    return softmax(xp, x)


@case("32 threads for each row", (20, 130), tolerance=1e-13)
def rows_under_a_full_reduction(xp, x):
    return (softmax(xp, x) * x).sum()


@case("launches contraction", (70, 37), (37, 45), tolerance=1e-14)
def matrix_product(xp, a, b):
    return a @ b


# Scans


@case("launches scan", (50, 9), dtype="i4")
def short_scans(xp, x):
    return x.cumsum(axis=1), xp.maximum.accumulate(x, axis=0)


@case("launches totals", 9001, tolerance=1e-13)
def long_scan(xp, x):
    return x.cumsum()


@case("launches totals", (200, 5), dtype="i8")
def scan_down_columns(xp, x):
    return x.cumsum(axis=0)


@case("launches scan", 700)
def compaction(xp, x):
    return x[x > 0.3].copy()


# Scatters


def combined(xp, ufunc, size, dtype, at, values):
    target = xp.ones(size, dtype)
    getattr(xp, ufunc).at(target, at % size, values.astype(dtype))
    return target


@case("launches bins", 3000, 3000, dtype="i8")
def few_bins(xp, at, x):
    return combined(xp, "add", 10, "f8", at, x), combined(xp, "maximum", 7, "i1", at, x)


@case("launches map", 200, 200, dtype="i8")
def many_bins(xp, at, x):
    return combined(xp, "add", 99, "i8", at, x), combined(xp, "add", 99, "c8", at, x)


@case("launches copies", 900, 900, dtype="i8", has_atomics64=False)
def bins_without_atomics(xp, at, x):
    return combined(xp, "add", 10, "i8", at, x), combined(xp, "add", 100, "i8", at[:90], x[:90])


@case("temporary 0", 500, 500, dtype="i8")
def last_write_wins(xp, at, x):
    target = xp.zeros(100, "i2")
    target[at] = x
    return target


def inputs(shapes, dtype):
    rng = np.random.default_rng(0)
    return [(rng.random(shape) * (1 if dtype[0] == "f" else 100)).astype(dtype) for shape in shapes]


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def check(name, device):
    program, expected, shapes, dtype, tolerance, limits = CASES[name]
    hosts = inputs(shapes, dtype)
    with la.config(device=machines.variant(device, **machines.LIKE_A_GPU | limits)), la.profile() as profile:
        arrays = [la.asarray(x) for x in hosts]
        results = as_tuple(program(la, *arrays))
        plan = repr(la.explain(*results))
        results = la.get(results)
    with np.errstate(divide="ignore"):
        for got, want in zip(results, as_tuple(program(np, *hosts)), strict=True):
            np.testing.assert_allclose(got, want, rtol=tolerance, strict=True)
    assert expected in plan
    assert profile.launches
    assert not profile.fallbacks


@pytest.mark.parametrize("name", CASES)
def test_kernel_agrees_with_numpy(name, gpu):
    check(name, gpu)


@pytest.mark.parametrize("name", ["strides_and_integer_division", "columns", "long_scan", "few_bins", "gather"])
def test_kernel_agrees_with_64_bit_indices(name, gpu, monkeypatch):
    monkeypatch.setattr("lazyarr.codegen.gpu.signature.NARROW_LIMIT", 0)
    check(name, gpu)
    assert "64-bit indices" in repr(la.explain(la.arange(5) * 2))
