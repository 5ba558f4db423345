"""The elementary functions keep their error bounds, special values and exact results, with and without FMA."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from mpmath import mp, mpf

from lazyarr.ops import elementary
from lazyarr.ops.elementary.exact import two_product, two_sum
from lazyarr.ops.elementary.trigonometric import MAX_REDUCED
from tests.ops.harness import Compiled, ir_type

SAMPLES = 400  # for each stretch of a domain
ULP_BOUNDS = dict.fromkeys(elementary.__all__, 4) | dict.fromkeys(["exp", "log", "sin", "cos"], 2)
REFERENCES = {
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
}

every_function = pytest.mark.parametrize("name", elementary.__all__)
pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=["float32", "float64"]),
    pytest.mark.parametrize("fma", [True, False], ids=["fma", "no-fma"]),
]


@pytest.fixture(autouse=True)
def quiet_and_precise():
    with np.errstate(all="ignore"), mp.workprec(120):
        yield


@functools.cache
def compiled(name, dtype, fma, scalar=False):
    return Compiled(getattr(elementary, name), [dtype] * getattr(np, name).nin, fma=fma, scalar=scalar)


def assert_identical(actual, expected):
    expected = np.broadcast_to(np.asarray(expected, actual.dtype), actual.shape)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def with_neighbours(points, dtype):
    points = np.asarray(points, dtype)
    return np.concatenate([points, np.nextafter(points, dtype(np.inf)), np.nextafter(points, dtype(-np.inf))])


def near_quarter_turns(dtype):
    """The floats of each binade that come closest to a multiple of pi/2, as far as we reduce angles ourselves."""
    info, points = np.finfo(dtype), []
    with mp.workprec(300):
        half_pi = Fraction(int(mp.ldexp(mp.pi, 279)), 2**280)
    for exponent in range(int(math.log2(MAX_REDUCED[ir_type(info.dtype), True]))):
        spacing = Fraction(2) ** (exponent - info.nmant)
        # Continued fractions give the multiple that is closest to a whole number of spacings.
        turns = (half_pi / spacing).limit_denominator(math.ceil(2 ** (exponent + 1) / half_pi) - 1).denominator
        points.append(float(turns * half_pi))
    return points


def unary_samples(name, dtype, rng):
    info = np.finfo(dtype)
    uniform = functools.partial(rng.uniform, size=SAMPLES)
    largest, smallest = math.log(info.max), math.log(info.smallest_subnormal)
    sizes = [
        np.exp(uniform(smallest, largest)),
        np.exp2(uniform(-30, 34)),
        uniform(0, 1),
        uniform(0, 20),
        1 + np.exp2(uniform(-info.nmant, 0)) * rng.choice([-1, 1], SAMPLES),
        with_neighbours([info.tiny, info.max, 1 / info.tiny, 0.5, 1, 0.5**0.5, 2**0.5, 2.0**info.nmant], dtype),
    ]
    if name in ("sin", "cos", "tan"):
        sizes.append(with_neighbours([*near_quarter_turns(dtype), *np.arange(1, 100) * np.pi / 4], dtype))
    if name in ("exp", "exp2", "expm1", "sinh", "cosh"):
        edges = np.array([largest, largest + math.log(2), -smallest, -math.log(info.tiny)])
        unit = math.log(2) if name == "exp2" else 1
        sizes += [uniform(0, 1 - smallest) / unit, with_neighbours(edges / unit, dtype)]
    return [np.concatenate([*sizes, *(-x for x in sizes)])]


def binary_samples(name, dtype, rng):
    info = np.finfo(dtype)
    uniform = functools.partial(rng.uniform, size=SAMPLES)

    def logarithms():
        return uniform(math.log(info.smallest_subnormal), math.log(info.max))

    anywhere = np.exp(logarithms())
    pairs = [(anywhere, np.exp(logarithms())), (anywhere, anywhere * uniform(-3, 3)), (uniform(-4, 4), uniform(-4, 4))]
    if name == "power":
        # Results all over the range magnify the error of the logarithm most, and it peaks for a base near sqrt(2).
        bases = [anywhere, uniform(0.5, 2), uniform(1.4, 1.43), 1 + np.exp2(uniform(-info.nmant, 0))]
        pairs += [(x, logarithms() / np.log(x.astype(dtype))) for x in bases]
        pairs.append((uniform(-30, 0), np.rint(uniform(-25, 25))))
    return [np.concatenate(column) for column in zip(*pairs)]


@functools.cache
def samples(name, dtype):
    draw = unary_samples if getattr(np, name).nin == 1 else binary_samples
    return [x.astype(dtype) for x in draw(name, dtype, np.random.default_rng(0))]


def numpy_result(name, arguments):
    """NumPy's result, by way of float64, which is free of the quirks of its float32 vector code."""
    return getattr(np, name)(*[x.astype(np.float64) for x in arguments]).astype(arguments[0].dtype)


@functools.cache
def true_values(name, dtype):
    """The samples whose result is an ordinary number, as a mask, and those results by mpmath."""
    arguments = samples(name, dtype)
    rounded = numpy_result(name, arguments)
    ordinary = np.isfinite(rounded) & (rounded != 0) & np.isfinite(arguments).all(axis=0)
    reference = REFERENCES.get(name) or getattr(mp, name.replace("arc", "a"))
    return ordinary, [reference(*map(mpf, row)) for row in zip(*[x[ordinary].tolist() for x in arguments])]


def ulp_error(actual, true, info):
    exponent = max(mp.frexp(true)[1] - 1, info.minexp)
    return math.inf if math.isnan(actual) else float(mp.ldexp(abs(mpf(actual) - true), info.nmant - exponent))


def special_arguments(name, dtype):
    info = np.finfo(dtype)
    all_whole = 2.0**info.nmant
    sizes = [0, np.inf, np.nan, 0.5, 1, 2, 3, 2000, info.max, all_whole / 2 + 0.5, all_whole + 1, 2 * all_whole]
    values = np.array([*sizes, info.smallest_subnormal], dtype)
    nan_with_payload = (np.array([np.nan], dtype).view(f"u{info.bits // 8}") + 1954).view(dtype)
    values = np.concatenate([values, -values, nan_with_payload])
    return [np.array(x) for x in zip(*itertools.product(values, repeat=getattr(np, name).nin))]


@every_function
def test_error_is_within_the_bound(name, dtype, fma):
    arguments = samples(name, dtype)
    actual = compiled(name, dtype, fma)(*arguments)
    ordinary, true = true_values(name, dtype)
    errors = [ulp_error(a, t, np.finfo(dtype)) for a, t in zip(actual[ordinary].tolist(), true)]
    worst = np.argmax(errors)
    assert errors[worst] <= ULP_BOUNDS[name], [x[ordinary][worst] for x in arguments]
    assert_identical(actual[~ordinary], numpy_result(name, arguments)[~ordinary])


@every_function
def test_special_values_are_numpys(name, dtype, fma):
    arguments = special_arguments(name, dtype)
    actual, expected = compiled(name, dtype, fma)(*arguments), numpy_result(name, arguments)
    special_input = (~np.isfinite(arguments) | np.equal(arguments, 0)).any(axis=0)
    exact = special_input | ~np.isfinite(expected) | (expected == 0)
    assert_identical(actual[exact], expected[exact])
    np.testing.assert_array_max_ulp(actual[~exact], expected[~exact], ULP_BOUNDS[name])


@every_function
def test_a_lane_depends_on_no_other(name, dtype, fma):
    arguments = [np.concatenate(x) for x in zip(samples(name, dtype), special_arguments(name, dtype))]
    alone = compiled(name, dtype, fma, scalar=True)(*arguments)
    for order in (slice(None), np.random.default_rng(0).permutation(len(alone))):
        assert_identical(compiled(name, dtype, fma)(*[x[order] for x in arguments]), alone[order])


@every_function
def test_only_angles_can_reach_the_c_library(name, dtype, fma):
    declared = [line for line in compiled(name, dtype, fma).source.splitlines() if line.startswith("declare")]
    assert sum("@llvm." not in line for line in declared) == (name in ("sin", "cos", "tan"))


def test_powers_of_two_are_exact(dtype, fma):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype(1), exponents)
    assert_identical(compiled("exp2", dtype, fma)(exponents), powers)
    assert_identical(compiled("power", dtype, fma)(2, exponents), powers)
    assert_identical(compiled("log2", dtype, fma)(powers), exponents)


def test_log10_of_a_power_of_ten_is_whole(dtype, fma):
    info = np.finfo(dtype)
    exponents = range(math.ceil(math.log10(info.tiny)), math.ceil(math.log10(info.max)))
    assert_identical(compiled("log10", dtype, fma)([float(f"1e{k}") for k in exponents]), exponents)


def test_representable_powers_are_exact(dtype, fma):
    power, limit = compiled("power", dtype, fma), 2 ** (np.finfo(dtype).nmant + 1)
    cases = [(n, k, float(n**k)) for n in range(-299, 300, 2) for k in range(1, 35) if abs(n**k) < limit]
    cases += [(10, k, float(10**k)) for k in range(25) if 5**k < limit]
    cases += [(n**4, k / 4, float(n**k)) for n in range(1, 64) for k in range(1, 20) if n**k < limit]
    x, y, expected = zip(*cases)
    assert_identical(power(x, y), expected)

    (anything,) = samples("log", dtype)
    assert_identical(power(anything, 1), anything)
    roots = np.random.default_rng(0).integers(1, math.isqrt(limit), 20_000) * 2.0**-20
    assert_identical(power(roots, 2), roots**2)
    assert_identical(power(roots**2, 0.5), roots)


def test_representable_roots_are_exact(dtype, fma):
    roots = np.arange(1.0, 2 ** ((np.finfo(dtype).nmant + 1) / 3))
    for unit in (1, -(2.0**-30)):
        assert_identical(compiled("cbrt", dtype, fma)((roots * unit) ** 3), roots * unit)
    assert_identical(compiled("hypot", dtype, fma)([3, -5, 20], [4, 12, -21]), [5, 13, 29])


@pytest.mark.parametrize(
    ("name", "peaks"),
    [("sin", np.arange(-9.5, 10) * np.pi), ("cos", np.arange(-10, 10) * np.pi), ("tanh", np.linspace(-40, 40, 81))],
    ids=["sin", "cos", "tanh"],
)
def test_peaks_reach_one_and_never_pass_it(name, peaks, dtype, fma):
    offsets = np.geomspace(1e-17, 1, 2000)
    x = np.add.outer(peaks, np.concatenate([offsets, -offsets])).ravel()
    actual = compiled(name, dtype, fma)(x)
    assert (actual.min(), actual.max()) == (-1, 1)


@pytest.mark.parametrize(("transform", "exact"), [(two_sum, Fraction.__add__), (two_product, Fraction.__mul__)])
def test_error_free_transforms_lose_nothing(transform, exact, dtype, fma):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(2, SAMPLES)) * np.exp2(rng.uniform(-30, 30, (2, SAMPLES)))).astype(dtype)
    high, low = Compiled(transform, [dtype, dtype], fma=fma)(a, b)
    assert_identical(high + low, high)
    for x, y, head, tail in zip(*[map(Fraction, column.tolist()) for column in (a, b, high, low)]):
        assert head + tail == exact(x, y)
