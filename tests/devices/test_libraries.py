"""Products, transforms and solvers run by the device's libraries, and nothing visits the host."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import lazyarr as la
from lazyarr.runtime import libraries
from lazyarr.runtime.device import named
from tests.devices import machines
from tests.devices.emulation import libraries as stand_ins


def random(shape, dtype="f8"):
    rng = np.random.default_rng(shape)
    values = rng.normal(size=shape)
    return (values + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else values * 4).astype(dtype)


def library(gpu, job):
    if (found := libraries.find(named(gpu), job)) is None:
        pytest.skip(f"this device has no library for {job}")
    if isinstance(found, libraries.Missing):
        machines.missing(found.advice)
    return found


def check(gpu, job, program, *hosts, calls=1):
    name, arrays, want = (
        library(gpu, job).name if job else "no library",
        [la.asarray(x) for x in hosts],
        program(np, *hosts),
    )
    la.eval(*arrays)
    with la.profile() as profile:
        la.eval(result := program(la, *arrays))
    assert sum(x.name.startswith(name) for x in profile.launches) == calls
    assert not profile.fallbacks and not profile.advice
    assert all(x.nbytes <= 8 for x in profile.transfers)  # a scalar, such as whether a factorisation has failed
    error = 200 * np.finfo(want.dtype).eps * np.abs(want).max()
    np.testing.assert_allclose(result.get(), want, rtol=0, atol=error, strict=True)
    assert result.flags.c_contiguous == want.flags.c_contiguous
    for array, host in zip(arrays, hosts):
        np.testing.assert_array_equal(array.get(), host)


PRODUCTS = {
    "plain": (lambda xp, a, b: a @ b, (130, 140), (140, 150)),
    "left flipped": (lambda xp, a, b: xp.dot(a.T, b), (140, 130), (140, 150)),
    "right flipped": (lambda xp, a, b: a @ b.T, (130, 140), (150, 140)),
    "strided": (lambda xp, a, b: a[::-1] @ b[:, ::2], (130, 140), (140, 300)),
    "stack by one": (lambda xp, a, b: a @ b, (5, 1, 26, 140), (1, 140, 150)),
    "stacks": (lambda xp, a, b: a @ b.mT, (20, 50, 40), (20, 60, 40)),
    "einsum": (lambda xp, a, b: xp.einsum("ibk,kjb->bji", a, b).copy("C"), (50, 20, 40), (40, 60, 20)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_products(gpu, name):
    program, *shapes = PRODUCTS[name]
    check(gpu, "products", program, *(random(x, "f4") for x in shapes))


@pytest.mark.on("cuda")
@pytest.mark.parametrize("dtypes", [("f8", "f4"), ("c8", "c8"), ("i4", "c16")], ids="-".join)
def test_products_of_other_dtypes(gpu, dtypes):
    check(gpu, "products", lambda xp, a, b: a @ b, *map(random, [(130, 140), (140, 150)], dtypes))


@pytest.mark.on("cuda")
def test_the_first_of_several_devices_calls_its_libraries(gpu):
    names, host = [library(gpu, job).name for job in ("products", "transforms")], random((130, 130))
    a = la.asarray(host, device=machines.several(gpu, 2)).eval()
    with la.profile() as profile:
        result = la.fft.fft(2 * a @ a + 1).eval()
    assert [x.name.split()[0] for x in profile.launches if x.name.split()[0] in names] == names
    assert profile.transfers and all(x.name.endswith(("(gather)", "(halo)")) for x in profile.transfers)
    np.testing.assert_allclose(result.get(), np.fft.fft(2 * host @ host + 1), atol=1e-8)


def test_a_product_does_not_read_what_its_memory_held(gpu):
    a = la.asarray(random((130, 130), "f4")).eval()
    library(gpu, "products")
    la.eval([a * (k * np.nan) for k in range(2)])
    assert np.isfinite((a @ a).get()).all()


@pytest.mark.on("cuda")
@pytest.mark.parametrize("shapes", [((127, 128), (128, 128)), ((15, 400), (400, 400))])
def test_small_and_thin_products_are_our_own_kernels(gpu, shapes):
    check(gpu, "products", lambda xp, a, b: a @ b, *map(random, shapes), calls=0)


@pytest.mark.on("cuda")
def test_a_large_product_has_a_derivative_and_is_explained(gpu):
    name, host = library(gpu, "products").name, random((128, 128))
    a = la.asarray(host)
    assert f"extern 1: {name} product" in repr(la.explain((a + 1) @ a * 2))
    np.testing.assert_allclose(la.grad(lambda x: (x @ a).sum())(a).get(), np.ones_like(host) @ host.T, atol=1e-10)


TRANSFORMS = {
    "fft": (lambda xp, x: xp.fft.fft(x), (3, 60), "c8", 1),
    "ifft2": (lambda xp, x: xp.fft.ifft2(xp.fft.fft2(x), norm="ortho"), (2, 16, 12), "c16", 2),
    "columns, padded": (lambda xp, x: xp.fft.fft(x, 37, 0, "forward"), (20, 6), "i4", 1),
    "rfft2": (lambda xp, x: xp.fft.rfft2(x), (12, 16), "f4", 1),
    "irfft, odd": (lambda xp, x: xp.fft.irfft(x, 15), (3, 10), "c16", 1),
    "irfft2": (lambda xp, x: xp.fft.irfft2(x), (8, 9), "c16", 2),
}
ODD_TRANSFORMS = {
    "four axes": (lambda xp, x: xp.fft.rfftn(x, axes=(3, 0, 1, 2)), (2, 3, 5, 4), "f8", 2),
    "by columns": (lambda xp, x: xp.fft.ifftn(x.T), (5, 1, 6), "c16", 1),
    "one point": (lambda xp, x: xp.fft.irfft(xp.fft.rfft(x), 1), (5, 1), "f8", 0),
    "hfft": (lambda xp, x: xp.fft.hfft(x, axis=0), (9, 2), "c8", 1),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(gpu, name):
    program, shape, dtype, calls = TRANSFORMS[name]
    check(gpu, "transforms", program, random(shape, dtype), calls=calls)


@pytest.mark.on("cuda")
@pytest.mark.parametrize("name", ODD_TRANSFORMS)
def test_unusual_transforms(gpu, name):
    program, shape, dtype, calls = ODD_TRANSFORMS[name]
    check(gpu, "transforms", program, random(shape, dtype), calls=calls)


@pytest.mark.on("cuda")
def test_few_plans_are_kept(gpu):
    found = library(gpu, "transforms")
    for n in range(2, libraries.MAX_PLANS + 5):
        assert la.fft.fft(la.asarray(np.ones(n, complex))).get()[0] == pytest.approx(n)
    assert len(found.plans) == libraries.MAX_PLANS


@pytest.mark.on("cuda")
def test_a_plan_that_fails_is_destroyed(gpu, monkeypatch):
    if not machines.is_cuda_emulated():
        pytest.skip("only the stand-in counts its plans")
    library(gpu, "transforms").plans.clear()
    before = set(stand_ins.plans)
    monkeypatch.setattr(stand_ins, "cufftMakePlanMany64", lambda *_: 5)
    with pytest.raises(RuntimeError, match="cufftMakePlanMany64 failed"):
        la.fft.fft(la.asarray(np.ones(77, complex))).get()
    assert set(stand_ins.plans) == before


SOLVERS = {
    "solve": (lambda xp, a: xp.linalg.solve(a, a[..., :3] + 1), 2),
    "vector": (lambda xp, a: xp.linalg.solve(a, xp.arange(a.shape[-1])), 2),
    "inv": (lambda xp, a: xp.linalg.inv(a), 2),
    "det": (lambda xp, a: xp.linalg.det(a[..., ::-1] / a.shape[-1] / 5), 1),
    "lower": (lambda xp, a: xp.linalg.cholesky(a), 1),
    "upper": (lambda xp, a: xp.linalg.cholesky(a, upper=True), 1),
}


@pytest.mark.on("cuda")
@pytest.mark.parametrize(("shape", "dtype"), [((7, 7), "f4"), ((2, 3, 6, 6), "c16")], ids=["one", "stack"])
@pytest.mark.parametrize("name", SOLVERS)
def test_solvers(gpu, name, shape, dtype):
    program, calls = SOLVERS[name]
    check(gpu, "solvers", program, random(shape, dtype) + 5 * shape[-1] * np.eye(shape[-1], dtype=dtype), calls=calls)


@pytest.mark.on("cuda")
@pytest.mark.parametrize("name", ["solve", "lower"])
def test_a_stack_of_large_matrices(gpu, name):
    program, calls = SOLVERS[name]
    check(gpu, "solvers", program, random((2, 257, 257)) + 1000 * np.eye(257), calls=calls)


@pytest.fixture
def no_solvers(gpu):
    named(name := machines.variant(gpu)).libraries["solvers"] = None
    with la.config(device=name):
        yield name


@pytest.mark.on("cuda")
@pytest.mark.parametrize("name", SOLVERS)
def test_many_small_systems_are_solved_without_a_library(no_solvers, name):
    host = random((2, 512, 4, 4), "c16" if name in ("det", "upper", "vector") else "f8") + 30 * np.eye(4)
    check(
        no_solvers, None, SOLVERS[name][0], host if name in ("lower", "upper") else host[..., [2, 0, 3, 1], :], calls=0
    )


@pytest.mark.on("cuda")
@pytest.mark.parametrize("shape", [(1023, 4, 4), (4, 65, 65)])
def test_few_or_large_systems_go_to_the_host_without_a_library(no_solvers, shape):
    with la.profile() as profile:
        np.testing.assert_array_equal(la.linalg.inv(la.asarray(random(shape))).get(), np.linalg.inv(random(shape)))
    assert [x.name for x in profile.fallbacks] == ["inv"]


def test_a_factorisation_fails_on_its_own_line(gpu):
    a = la.asarray(np.stack([np.eye(3)] * 1999 + [np.ones((3, 3))]))
    for function, message in ((la.linalg.inv, "Singular"), (la.linalg.cholesky, "not positive definite")):
        with pytest.raises(np.linalg.LinAlgError, match=message):
            function(a)
    assert la.linalg.det(a).tolist() == [1] * 1999 + [0]


def test_without_the_libraries_the_profile_says_what_to_install(gpu, monkeypatch):
    for name, _ in libraries.LIBRARIES.values():
        monkeypatch.setitem(sys.modules, f"{libraries.__name__}.{name.lower()}", None)
    host = random((128, 128))
    with la.config(device=machines.variant(gpu)), la.profile() as profile:
        a = la.asarray(host)
        np.testing.assert_allclose(la.fft.fft(a @ a).get(), np.fft.fft(host @ host), atol=1e-9)
    extras = ["cuda-libraries"] * 2 if gpu.startswith("cuda") else ["clblast", "vkfft"]
    assert re.findall('its extra "(.*?)"', repr(profile)) == extras
    assert [x.name for x in profile.fallbacks] == ["fft"]


@pytest.mark.on("cuda")
def test_our_prototypes_are_those_in_nvidias_headers(gpu):
    files = ("cublas_api.h", "cufft.h", "cufftXt.h", "cusolverDn.h")
    found = [path for folder in sys.path for x in files for path in Path(folder, "nvidia").glob(f"*/include/{x}")]
    if not gpu.startswith("cuda") or len(found) < len(files):
        pytest.skip('the headers come with the extra "cuda-libraries"')
    from lazyarr.runtime.libraries import nvidia

    def code(parameter):
        return "p" if re.search(r"[*\[]|Handle_t", parameter) else "l" if "long long" in parameter else "i"

    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", "".join(x.read_text() for x in found), flags=re.DOTALL)
    for prototypes in nvidia.PROTOTYPES.values():
        for pattern, codes in prototypes.items():
            for letter in nvidia.LETTERS.values():
                parameters = re.search(rf"\b{pattern.replace('*', letter)}\s*\(([^)]*)\)", text)[1].split(",")
                assert "".join(map(code, parameters)) == codes.replace(" ", ""), pattern
