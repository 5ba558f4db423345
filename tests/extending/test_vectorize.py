"""A compiled scalar function gives what `numpy.vectorize` gives."""

import cmath
import functools
import math
import types

import numpy as np
import pytest

import lazyarr as la
from lazyarr.ir.ssa import Builder

RNG = np.random.default_rng(7)
REALS, UNIT = RNG.uniform(-9, 9, 101), RNG.uniform(0.05, 0.95, 101)
WHOLE, COUNTS = RNG.integers(-50, 50, 101), RNG.integers(1, 40, 101)
PLANE = RNG.uniform(-2, 2, 101) + 1j * RNG.uniform(-2, 2, 101)


def check(function, *args, rtol=0, options=None, **kwargs):
    options = options or {}
    with np.errstate(all="ignore"):
        expected = np.vectorize(function, **options)(*args, **kwargs)
    with la.profile() as profile:
        actual = la.get(la.vectorize(function, **options)(*args, **kwargs))
    assert not profile.fallbacks, profile
    assert profile.launches
    assert type(actual) is type(expected)
    for ours, theirs in zip(actual, expected, strict=True) if type(actual) is tuple else [(actual, expected)]:
        assert (ours.dtype, ours.shape, ours.strides) == (theirs.dtype, theirs.shape, theirs.strides)
        np.testing.assert_allclose(ours, theirs, rtol=rtol) if rtol else np.testing.assert_array_equal(ours, theirs)


def escape_time(c, limit=60):
    z = 0j
    for i in range(limit):
        z = z * z + c
        if z.real * z.real + z.imag * z.imag > 4:
            return i
    return limit


def collatz(n):
    steps, peak = 0, n
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps, peak = steps + 1, max(peak, n)
    return steps, peak


def test_mandelbrot_is_one_kernel_with_the_array_code_around_it(device):
    def image(xp):
        return xp.vectorize(escape_time)(xp.linspace(-2, 1, 48) + 1j * xp.linspace(-1, 1, 40)[:, None]) * 2

    with la.profile() as profile:
        actual = image(la).get()
    np.testing.assert_array_equal(actual, image(np), strict=True)
    assert (len(profile.launches), profile.fallbacks) == (1, [])


def test_collatz_agrees_with_plain_python(device):
    with la.profile() as profile:
        steps, peaks = la.get(la.vectorize(collatz)(la.arange(1, 1500)))
    assert list(zip(steps.tolist(), peaks.tolist())) == [collatz(n) for n in range(1, 1500)]
    assert (len(profile.launches), profile.fallbacks) == (1, [])


@pytest.mark.cpu_only
def test_the_results_of_one_call_share_its_loop(monkeypatch, tmp_path):
    loops, original = [], Builder.repeat_while
    limit = 1234567

    def capped(n):
        steps = 0
        while n < limit:
            n, steps = n * 3, steps + 1
        return n, steps

    def counting(self, *args):
        loops.extend([self] * (self.lanes > 1))
        return original(self, *args)

    monkeypatch.setattr(Builder, "repeat_while", counting)
    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path))
    check(capped, COUNTS)
    assert len(loops) == 3  # for lanes in step, for a batch, and the rounds of that


def smallest_factor(n):
    for k in range(2, n):
        if n % k:
            continue
        break
    else:
        return 0
    return k


def nested(n, m):
    total = 0
    for i in range(n):
        for j in range(i, m, -3 if m < 0 else 2):
            if (i + j) % 7 == 0:
                break
            if j % 5 == 1:
                continue
            if total > 3000:
                return -total
            total += i ^ j
    return total


def newton(x):
    guess = 1
    while True:
        better = (guess + abs(x) / guess) / 2
        if abs(better - guess) <= 1e-9 or not x:
            return better
        guess = better


def last_index(n):
    for i in range(n):  # noqa: B007
        pass
    return i


def fibonacci(n):
    a, b = 0, 1
    while n > 0:
        a, b, n = b, a + b, n - 1
        if n % 2:
            continue
        assert a <= b
    return a


def logic(x, n):
    return (x > 0 and n) or -1, -3 < n <= x < 7, not x, n in (1, 2, 30), (m := n * 2) + m, (x > 0) + (n > 0)


def horner(x):
    total = 0.0
    for c in (1, -2.5, 3):
        total = total * x + c
    return total, (10, 20, 30)[int(x) % 6 - 3]


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (smallest_factor, [COUNTS]),
        (nested, [COUNTS, WHOLE]),
        (newton, [REALS]),
        (last_index, [COUNTS]),
        (fibonacci, [COUNTS]),
        (logic, [REALS, WHOLE]),
        (horner, [REALS]),
    ],
)
def test_control_flow(function, args):
    check(function, *args)


def test_nested_loops_on_a_gpu(gpu):
    check(nested, COUNTS, WHOLE)


def test_integer_arithmetic_is_pythons():
    def more(a, b):
        return a * b - a, a & b | 1, math.gcd(a, b), int(b) ** -2, min(a, b, 3), sum((a, b)), -int(a > b), abs(a)

    check(lambda a, b: (a // b, a % -b, a / b, a**3, b ** (b % 5), a << b, a >> b, ~a, a // 8, a % 8), WHOLE, COUNTS)
    check(more, WHOLE, COUNTS, rtol=1e-15)
    check(lambda a: a * 3_000_000_000 * (a + 60), WHOLE)


def test_float_and_complex_arithmetic_is_pythons_to_the_bit():
    check(lambda x, y: (x // y, x % y, x**2, round(x), math.floor(x), int(x), divmod(x, y)[1]), REALS, UNIT)
    check(lambda z, x: (z * z - x, z / (z + x), z**3, z.conjugate(), complex(x, z.imag), z == x), PLANE, REALS)


def test_math_functions(device):
    def real(x):
        return (
            math.exp(x) + math.log(x, 3) * math.sin(x) - math.atan2(x, 2),
            math.erf(x) + math.gamma(x) + math.hypot(x, 1) + math.acos(x) + math.degrees(x),
            x**0.5 + x**x + math.pi,
            math.isnan(x),
        )

    check(real, UNIT, rtol=1e-13)
    check(lambda z: (cmath.exp(z), cmath.sqrt(z), cmath.phase(z), abs(z)), PLANE, rtol=1e-13)


def test_numpy_scalars_keep_their_own_arithmetic():
    def mix(n):
        h = np.uint64(n) * np.uint64(0x9E3779B97F4A7C15)
        return h ^ (h >> 29), np.float32(n) / 3, np.uint8(n) + np.uint8(250)

    check(mix, COUNTS)
    check(lambda x: (np.sqrt(x * x), la.maximum(x, 1), np.clip(x, -1, 2), np.where(x > 0, x, 0) + 1), REALS)


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "u8", "f2", "f4", ">f8", "c8"])
def test_elements_are_pythons_numbers_and_results_have_numpys_dtype(dtype):
    check(lambda x: (x + x, x / 3 + 0.1, x == 1), (COUNTS % 5).astype(dtype))


@pytest.mark.parametrize("first", [-1.5, 1.5])
def test_the_first_element_decides_between_types(first):
    values = np.append(first, REALS)
    check(lambda x: x if x > 0 else 0, values)
    pending = la.vectorize(lambda x: x if x > 0 else 0)(la.asarray(values) * 1)
    assert pending.dtype == (float if first > 0 else int)


def test_otypes_excluded_keywords_and_broadcasting():
    def function(x, weights, scale=2, *, shift=None):
        return (x * weights[0] + weights[1]) * scale + (0 if shift is None else shift)

    grid = np.asfortranarray(REALS[:96].reshape(8, 12))
    check(function, grid, (2, 0.5), shift=UNIT[:12], options={"excluded": {1}, "otypes": "f"})
    check(function, grid, weights=[2, 0.5], scale=3, options={"excluded": {"weights"}, "otypes": [np.int16]})
    check(math.hypot, 3, UNIT, rtol=1e-15)
    assert la.vectorize(otypes=[float])(abs)([1, -2]).get().tolist() == [1.0, 2.0]


def test_functions_call_each_other():
    @la.vectorize
    def clamp(x, low=0.0):
        return low if x < low else x

    def twice(x):
        return x + x, escape_time(complex(x / 9, 0.3), limit=9)

    def function(x):
        a, b = twice(x)
        return clamp(a, low=-1.0) + clamp(x) * b

    check(function, REALS)


def test_captured_numbers_are_arguments_as_they_were_at_the_call():
    settings = types.SimpleNamespace(offset=1)

    def scaled(factor, power=2):
        return la.vectorize(lambda x, power=power: factor * x**power + settings.offset)

    scaled(1)(COUNTS).eval()
    with la.profile() as profile:
        settings.offset = 5
        pending = scaled(3, 3)(COUNTS)
        settings.offset = 7
        np.testing.assert_array_equal(pending.get(), 3 * COUNTS**3 + 5)
    assert (profile.compiles, profile.fallbacks, len(profile.launches)) == ([], [], 1)


def test_a_captured_reduction_is_a_number():
    mean = la.asarray(REALS).mean()
    np.testing.assert_array_equal(la.vectorize(lambda x: x - mean)(REALS).get(), REALS - float(mean))


def test_a_partial_function_and_a_captured_table():
    table = la.asarray([0.5, 1.5, 4.0])
    check(functools.partial(lambda k, n, shift: k * table[n % len(table)] + shift, 3, shift=1), COUNTS)


def test_a_function_needs_no_source():
    check(eval("lambda x: x * 2 if x > 0 else -x"), REALS)


def test_small_arrays_and_plain_numbers_compile_nothing():
    function = la.vectorize(lambda x: x + 1)
    with la.config(eager_size=16384, device="cpu"), la.profile() as profile:
        assert function(2) == 3
        assert function([1, 2]).tolist() == [2, 3]
    assert (profile.launches, profile.fallbacks) == ([], [])
