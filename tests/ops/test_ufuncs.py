"""Every ufunc and every cast, compiled, against NumPy: on edge values, in all pairs, and on random ones."""

import numpy as np
import pytest

import lazyarr as la

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]
FLOATS = [dtype for dtype in DTYPES if dtype.kind == "f"]
UFUNCS = sorted(
    {f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature} - {np.isnat},
    key=lambda f: f.__name__,
)
COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]

# All other ufuncs give NumPy's bits.
APPROXIMATE = {
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.logaddexp, np.logaddexp2),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh),
    *(np.cbrt, np.hypot, np.power, np.float_power),
}
APPROXIMATE_IF_COMPLEX = {np.multiply, np.square, np.divide, np.reciprocal, np.sqrt, np.absolute, np.sign}
# Between 0.0 and -0.0, NumPy's own choice varies with the processor and the length of the array.
EITHER_ZERO = {np.maximum, np.minimum, np.fmax, np.fmin}
ULPS = 6  # our 4, and some for NumPy's own error


def compute(function, *arrays):
    """The results of function(module, *arrays), as a list, all of them from kernels."""
    with la.config(eager_size=0), la.profile() as profile:
        results = la.get(as_list(function(la, *map(la.asarray, arrays))))
    assert profile.launches
    assert not profile.fallbacks
    return results


def as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def call(ufunc):
    return lambda module, *arrays: getattr(module, ufunc.__name__)(*arrays)


# Inputs


def from_parts(real, imag):
    return np.stack([real, imag], axis=-1).view(np.result_type(real, 1j))[..., 0]


def combinations(*arrays):
    return [grid.ravel() for grid in np.meshgrid(*arrays, indexing="ij")]


def edge_values(dtype, few=False):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        sizes = [0, 1, 2, 3, 6, 100, info.bits - 1, info.bits, info.bits + 1, info.max // 3, info.max - 1, info.max]
        sizes += [2**bits + offset for bits in (7, 11, 15, 24, 31, 51, 53, 63) for offset in (-1, 0, 1)]
        return np.array(sorted({n for size in sizes for n in (size, -size) if info.min <= n <= info.max}), dtype)
    info = np.finfo(dtype)
    if dtype.kind == "c":
        return from_parts(*combinations(*[edge_values(info.dtype, few)] * 2))
    sizes = [0, 0.5, 1, 3, np.inf, np.nan]
    if not few:
        sizes += [info.smallest_subnormal, info.tiny / 3, info.tiny, info.eps, 0.1, 1 - info.epsneg, 1 + info.eps]
        sizes += [1.5, 2, 2.5, np.pi / 2, 7, 25, 100, 1 / info.eps, np.sqrt(info.tiny), np.sqrt(info.max), info.max]
        sizes += [np.log(info.max) + excess for excess in (-1, 0.25, 5)]
    return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])


def random_values(dtype, rng, count=2000):
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    if dtype.kind in "iu":
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype) >> rng.integers(
            0, 8 * dtype.itemsize, count, dtype
        )
    if dtype.kind == "c":
        return from_parts(*(random_values(np.finfo(dtype).dtype, rng, count) for _ in range(2)))
    return (rng.standard_normal(count) * 2.0 ** rng.integers(-6, 5, count)).astype(dtype)


def operands(*dtypes):
    """All combinations of edge values, random values of moderate size, and for real floats random bits."""
    rng = np.random.default_rng(0)
    few = len(dtypes) > 2 or (len(dtypes) == 2 and dtypes[0].kind == "c")
    pieces = [combinations(*(edge_values(dtype, few) for dtype in dtypes)), [random_values(x, rng) for x in dtypes]]
    if all(dtype.kind == "f" for dtype in dtypes):
        # The product turns signalling NaNs, which some C functions treat apart, into quiet ones.
        pieces.append([np.frombuffer(rng.bytes(2000 * dtype.itemsize), dtype) * 1 for dtype in dtypes])
    return [np.concatenate(piece) for piece in zip(*pieces)]


# Comparing results


def identical(actual, expected):
    if expected.dtype.kind == "c":
        return identical(actual.real, expected.real) & identical(actual.imag, expected.imag)
    if expected.dtype.kind != "f":
        return actual == expected
    return (actual == expected) & (np.signbit(actual) == np.signbit(expected)) | np.isnan(actual) & np.isnan(expected)


def close(actual, expected, ulps=ULPS, scale=0):
    """Signs and special values agree, and finite parts are within `ulps` of the larger part, or else of `scale`."""
    info = np.finfo(expected.dtype)
    pairs = [(actual.real, expected.real), (actual.imag, expected.imag)]
    size = np.max([np.nan_to_num(abs(part), posinf=0) for _, part in pairs], axis=0)
    tolerance = ulps * np.spacing(np.fmin(np.fmax(size, scale), info.max / 2).astype(info.dtype)).astype(float)
    near = [(abs(a - e) <= tolerance) & ((np.signbit(a) == np.signbit(e)) | (a != e)) for a, e in pairs]
    return np.all([ok | identical(a, e) for ok, (a, e) in zip(near, pairs)], axis=0)


def assert_all(good, actual, expected, inputs):
    assert actual.dtype == expected.dtype
    wrong = [f"{[x[k] for x in inputs]}: {actual[k]!r}, not {expected[k]!r}" for k in np.flatnonzero(~good)[:8]]
    assert not wrong, "\n".join([f"{np.sum(~good)} of {good.size} differ", *wrong])


def assert_identical(function, *inputs):
    for actual, expected in zip(compute(function, *inputs), as_list(function(np, *inputs)), strict=True):
        assert_all(identical(actual, expected), actual, expected, inputs)


def agrees(ufunc, inputs, actual, expected):
    """Which results are as good as the contract asks."""
    x, is_complex = inputs[0], inputs[0].dtype.kind == "c"
    if ufunc in EITHER_ZERO and x.dtype.kind == "f":
        return identical(actual, expected) | (actual == expected)
    if expected.dtype.kind not in "fc" or not (
        ufunc in APPROXIMATE or (is_complex and ufunc in APPROXIMATE_IF_COMPLEX)
    ):
        return identical(actual, expected)
    if ufunc in (np.logaddexp, np.logaddexp2):  # The larger operand and its correction may cancel.
        return close(actual, expected, scale=np.fmin(abs(np.maximum(*inputs).astype(expected.dtype)), 1))
    return complex_agrees(ufunc, inputs, actual, expected) if is_complex else close(actual, expected)


def complex_agrees(ufunc, inputs, actual, expected):
    z = inputs[0].astype(expected.dtype) if expected.dtype.kind == "c" else inputs[0]
    if ufunc in (np.sin, np.cos, np.sinh, np.cosh, np.arccosh):  # C99 leaves open the sign of a part beside a NaN.
        unsigned = [from_parts(abs(w.real), abs(w.imag)) for w in (actual, expected)]
        return close(actual, expected) | np.isnan(expected) & identical(*unsigned)
    if ufunc in (np.multiply, np.square):  # Whether overflowing products give NaN depends on which of them are fused.
        huge = abs(np.nan_to_num(z, posinf=0, neginf=0)) > 1e18
        return close(actual, expected) | (np.isinf(abs(z) * abs(inputs[-1])) & huge & ~np.isfinite(actual))
    if ufunc in (np.sign, np.reciprocal):  # NumPy overflows where the modulus does.
        halved = ufunc(z / 2) / (1 if ufunc is np.sign else 2)
        return close(actual, np.where(np.isinf(abs(z) * 2) & np.isfinite(z), halved, expected)) | close(
            actual, expected
        )
    if ufunc is np.log1p:  # NumPy rounds 1 + z, and its modulus may overflow.
        return close(actual, np.where(np.isinf(abs(z)), np.log(z), expected), scale=1)
    if ufunc is np.expm1:  # NumPy overflows as soon as exp(z.real) does.
        return close(actual, np.where(z.real > 50, np.exp(z), expected), scale=np.fmin(abs(z), 1))
    if ufunc is np.exp2:  # NumPy rounds z.real * log(2).
        return close(actual, expected, ULPS + 2 * np.fmin(abs(z.real), 2000))
    if ufunc in (np.power, np.float_power):  # Both round w * log(z), and C99 says nothing of where that is not finite.
        exponent = abs(inputs[1] * np.log(z))
        undefined = np.isnan(actual) & (np.isnan(z) | ~np.isfinite(inputs[1]))
        return close(actual, expected, ULPS * (1 + np.nan_to_num(exponent, posinf=0))) | undefined
    return close(actual, expected)


# The ufuncs


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_ufunc_matches_numpy(ufunc, dtype):
    inputs = operands(dtype, np.dtype("i4")) if ufunc is np.ldexp else operands(*[dtype] * ufunc.nin)
    if ufunc is np.power and dtype.kind == "i":
        inputs = [x[inputs[1] >= 0] for x in inputs]
    try:
        results = as_list(ufunc(*inputs))
    except TypeError as error:
        with pytest.raises(type(error)):
            compute(call(ufunc), *inputs)
        return
    for actual, expected in zip(compute(call(ufunc), *inputs), results, strict=True):
        assert_all(agrees(ufunc, inputs, actual, expected), actual, expected, inputs)


@pytest.mark.parametrize("codes", [("i8", "u8"), ("u8", "i8")], ids="-".join)
def test_signed_and_unsigned_compare_exactly(codes):
    inputs = operands(*map(np.dtype, codes))
    assert_identical(lambda module, x, y: [call(f)(module, x, y) for f in COMPARISONS], *inputs)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ldexp_rounds_once_at_every_exponent(dtype):
    exponents = np.concatenate([np.arange(-2200, 2200), edge_values(np.dtype("i8"))])
    assert_identical(call(np.ldexp), *combinations(edge_values(dtype), exponents))


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_division_of_small_64_bit_integers(dtype):
    """With no large number among its neighbours, a lane is divided in float64."""
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-(2**51) * (dtype == "i8"), 2**51, (2, 9000)) >> rng.integers(0, 51, (2, 9000))).astype(dtype)
    x[::3] -= np.fmod(x, y)[::3]
    assert_identical(lambda module, x, y: [x // y, x % y, module.fmod(x, y)], x, y)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_remainder_next_to_a_multiple(dtype):
    rng = np.random.default_rng(0)
    y = random_values(dtype, rng)
    multiple = y * np.floor(2.0 ** rng.uniform(0, np.finfo(dtype).nmant + 2, y.size)).astype(dtype)
    x = np.concatenate([multiple, np.nextafter(multiple, 0 * y), -np.nextafter(multiple, 2 * multiple)])
    assert_identical(lambda module, x, y: [x // y, x % y, module.fmod(x, y)], x, np.tile(y, 3))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_division_does_not_overflow_on_the_way(dtype):
    info = np.finfo(dtype)
    sizes = np.array([info.smallest_subnormal, 2.0 ** (info.maxexp - 2)], dtype)
    (quotient,) = compute(call(np.divide), sizes * (3 + 3j), sizes * (2 - 2j))
    assert close(quotient, np.full(2, 1.5j, dtype)).all()


def test_gcd_of_fibonacci_numbers_runs_to_the_end():
    numbers = [1, 2]
    while numbers[-1] + numbers[-2] < 2**64:
        numbers.append(numbers[-1] + numbers[-2])
    for dtype in (np.uint8, np.uint16, np.uint32, np.uint64):
        fitting = np.array([n for n in numbers if n <= np.iinfo(dtype).max], dtype)
        assert_identical(call(np.gcd), *combinations(fitting, fitting))


def test_every_float16_is_loaded_rounded_and_stored():
    x = np.arange(2**16, dtype="u2").view("f2")
    assert_identical(lambda module, x: [-x, x.astype("f4"), x * x, x / 3, module.spacing(x)], x)


# Operations that are not ufuncs of the namespace


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_constant_powers(dtype):
    exponents = range(3, 9) if dtype.kind in "iu" else [-4, -3, -2, *range(3, 9)]
    (x,) = operands(dtype)
    if dtype.kind == "f":  # where the powers overflow or turn subnormal
        info = np.finfo(dtype)
        sizes = np.random.default_rng(0).uniform(info.minexp - info.nmant, info.minexp, 500)
        x = np.concatenate([x, *((2.0 ** (sizes / n)).astype(dtype) for n in exponents)])
    for n, actual in zip(exponents, compute(lambda _, x: [x**k for k in exponents], x)):
        expected = x**n
        good = identical(actual, expected) if dtype.kind in "iu" else close(actual, expected, ulps=4)
        assert_all(good, actual, expected, [x, np.full(x.size, n)])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_where_and_clip(dtype):
    x, low, high = inputs = operands(dtype, dtype, dtype)
    assert_identical(lambda module, *args: module.where(*args), *inputs)
    (actual,), expected = compute(lambda module, *args: module.clip(*args), *inputs), np.clip(x, low, high)
    assert_all(identical(actual, expected) | (actual == expected), actual, expected, inputs)


@pytest.mark.parametrize("dtype", DTYPES[-2:], ids=str)
def test_real_and_imaginary_parts(dtype):
    assert_identical(lambda _, z: [abs((-z).real), (-z).imag * 2], *operands(dtype))


def test_clip_keeps_the_sign_of_a_zero_at_a_bound():
    (clipped,) = compute(lambda module, x: module.clip(x, 0.0, 1.0), np.array([-0.0, 0.0, -1.0]))
    assert np.signbit(clipped).tolist() == [True, False, False]


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    (x,) = operands(source)
    if source.kind == "f":
        x = np.concatenate([x, *(edge_values(np.dtype(code)).astype(source) for code in ("i8", "u8"))])
    targets = [target for target in DTYPES if target != source]
    for target, actual in zip(targets, compute(lambda _, x: [x.astype(dtype) for dtype in targets], x)):
        expected = x.astype(target)
        good = identical(actual, expected)
        if source.kind in "fc" and target.kind in "iu":
            whole, info = np.trunc(x.real.astype(float)), np.iinfo(target)
            good |= ~((whole >= info.min) & (whole < float(info.max + 1)))
        assert_all(good, actual, expected, [x])


def test_small_negative_floats_wrap_when_cast_to_unsigned():
    x, targets = np.array([-1.0, -2.75, -100.0]), ["u1", "u2", "u4", "u8"]
    for target, actual in zip(targets, compute(lambda _, x: [x.astype(dtype) for dtype in targets], x)):
        assert actual.tolist() == x.astype("i8").astype(target).tolist()


@pytest.mark.parametrize("source", ["f4", "f8"])
def test_cast_to_float16_rounds_once(source):
    halves = np.append(np.arange(0x7C00, dtype="u2").view("f2").astype(source), 2**16).astype(source)
    ties = (halves[:-1] + halves[1:]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf)])
    assert_identical(lambda _, x: x.astype("f2"), x)
