"""An intrinsic is native code where a device has it, and its Python fallback elsewhere."""

import math

import numpy as np
import pytest

import lazyarr as la

X = np.linspace(0.5, 4, 50)


def run(function, *args):
    with la.profile() as profile:
        result = la.get(function(*args))
    assert len(profile.launches) == 1
    assert not profile.fallbacks
    return result


def test_each_device_runs_its_own_code_fused(device):
    @la.intrinsic(
        "dd->d",
        cpu="fdim",
        opencl="double which(double x, double y) { return x + 100 * y; }",
        cuda="__device__ double which(double x, double y) { return x + 200 * y; }",
    )
    def which(x, y):
        return -1.0

    expected = {"cpu": np.maximum(2 * X - 2, 0), "opencl": 2 * X + 200, "cuda": 2 * X + 400}[device.split(":")[0]]
    np.testing.assert_array_equal(run(lambda x: which(2 * x, 2) + 1, la.asarray(X)), expected + 1)


def test_built_in_functions_inside_a_vectorized_loop(device):
    lgamma = la.intrinsic("d->d", cpu="lgamma", opencl="lgamma", cuda="lgamma")(math.lgamma)

    @la.vectorize
    def total(x):
        result = 0.0
        while x < 5:
            result, x = result + lgamma(x + 2), x + 1
        return result

    np.testing.assert_allclose(run(total, X), [total.pyfunc(x) for x in X], rtol=1e-13)


def test_two_sources_may_use_one_name(gpu):
    def adding(n):
        source = f"double add(double x) {{ return x + {n}; }}"

        @la.intrinsic("d->d", opencl=source, cuda=f"__device__ {source}")
        def add(x):
            return 0.0

        return add

    np.testing.assert_array_equal(run(lambda x: adding(1)(x) * adding(2)(x), la.asarray(X)), (X + 1) * (X + 2))


def test_an_llvm_intrinsic_and_its_portable_fallback_agree(device):
    @la.intrinsic("Q->Q", cpu="llvm.bswap")
    def swapped(x):
        result = np.uint64(0)
        for _ in range(8):
            result, x = result << 8 | x & 255, x >> 8
        return result

    values = np.random.default_rng(0).integers(0, 2**64, 50, np.uint64)
    np.testing.assert_array_equal(run(swapped, values), values.byteswap(), strict=True)
    assert swapped(1) == 1 << 56


@pytest.mark.cpu_only
def test_every_llvm_intrinsic_on_offer_compiles():
    from lazyarr.extending.intrinsics import _LLVM

    for (kinds, arity), names in _LLVM.items():
        for code in "fd" if kinds == "f" else "iQ":
            types, values = f"{code * arity}->{code}", la.ones(70, code)
            results = la.get([la.intrinsic(types, cpu=f"llvm.{x}")(print)(*[values] * arity) for x in names.split()])
            assert all(x.dtype == code and np.all(x == x[0]) for x in results)


def test_an_unknown_symbol_gives_way_to_the_fallback():
    function = la.intrinsic("f->f", cpu="no_such_symbol_anywhere")(lambda x: x / 3)
    np.testing.assert_array_equal(run(function, X), X.astype("f") / 3, strict=True)


def test_a_fallback_that_cannot_be_compiled_runs_in_python():
    function = la.intrinsic("l->l")(lambda n: len(str(n)))
    with la.profile() as profile:
        assert function([5, 50, 500]).tolist() == [1, 2, 3]
    assert "calls str" in profile.fallbacks[0].name
    assert function(np.zeros((0, 2), int)).shape == (0, 2)


@pytest.mark.parametrize(
    ("types", "code", "message"),
    [
        ("d", {}, "types"),
        ("b->b", {}, "types"),
        ("d->d", {"cpu": 'sin"(); '}, "C symbol"),
        ("d->d", {"cpu": "llvm.nothing"}, "llvm.sqrt"),
        ("d->d", {"cpu": "llvm.ctpop"}, "for these types"),
        ("d->d", {"opencl": "double other(double x) { return x; }"}, "named as"),
    ],
)
def test_a_bad_definition_is_refused(types, code, message):
    with pytest.raises(ValueError, match=message):
        la.intrinsic(types, **code)(math.sin)


def test_a_bad_call_is_refused():
    function = la.intrinsic("l->l", cpu="labs")(abs)
    with pytest.raises(TypeError, match="cannot be cast"):
        function(X)
    with pytest.raises(TypeError, match="takes 1 arg"):
        function(1, 2)
