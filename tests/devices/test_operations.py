"""The C emitter spells every operation, at the values where C differs from NumPy. Emulation traps what is undefined."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.ops.table import UFUNCS

pytestmark = pytest.mark.on("cuda")
DTYPES = ["?", "i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8"]
# Those that come from the vendor, or are made of some that do. OpenCL allows its `pow` 16 ULP.
INEXACT = ("exp", "log", "sin", "cos", "tan", "pow", "cbrt", "hypot")
VENDOR_ULPS = 16


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        return np.array([x for x in (low, low + 1, -7, -1, 0, 1, 3, bits - 1, bits, high - 1, high) if x >= low], dtype)
    if dtype.kind == "c":
        return np.array([0.5 + 0.25j, -1.5 + 2j, 3 - 0.125j], dtype)
    info = np.finfo(dtype)
    return np.array([-np.inf, -2.5, -1, -0.0, 0, info.smallest_subnormal, 0.3, 1, 7, info.max, np.inf, np.nan], dtype)


def cases(dtype):
    for ufunc in UFUNCS:
        is_power = ufunc is np.power and dtype.kind == "i"  # A negative exponent is an error.
        if any(loop.startswith(dtype.char * ufunc.nin + "->") for loop in ufunc.types) and not is_power:
            yield ufunc


@pytest.mark.parametrize("dtype", [np.dtype(x) for x in DTYPES], ids=str)
def test_every_ufunc(gpu, dtype):
    hosts = [x.ravel() for x in np.meshgrid(*[edge_values(dtype)] * 2)]
    arrays = [la.asarray(x) for x in hosts]
    with la.profile() as profile:
        results = la.get({ufunc: ufunc(*arrays[: ufunc.nin]) for ufunc in cases(dtype)})
    assert not profile.fallbacks
    for ufunc, got in results.items():
        with np.errstate(all="ignore"):
            want = np.array(ufunc(*hosts[: ufunc.nin]))
        if (
            want.dtype.kind == "c"
            or dtype.kind == "c"
            or (any(x in ufunc.__name__ for x in INEXACT) and dtype.kind == "f")
        ):
            info = np.finfo(dtype)
            tolerances = {"rtol": VENDOR_ULPS * info.eps, "atol": VENDOR_ULPS * info.smallest_subnormal}
            np.testing.assert_allclose(np.array(got), want, **tolerances, err_msg=ufunc.__name__, strict=True)
        else:
            np.testing.assert_array_equal(np.array(got), want, ufunc.__name__, strict=True)


def test_casts(gpu):
    """Those out of range may give anything, but must not be undefined."""
    pairs = [(np.dtype(a), np.dtype(b)) for a in ("?", "i1", "u8", "f2", "f8") for b in DTYPES]
    hosts = {source: np.resize(edge_values(source), 12) for source, _ in pairs}
    arrays = {source: la.asarray(host) for source, host in hosts.items()}
    for (source, target), got in zip(pairs, la.get([arrays[source].astype(target) for source, target in pairs])):
        host = hosts[source]
        valid = (host > -1) & (host < 100) if source.kind == "f" and target.kind in "iu" else slice(None)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(got[valid], host.astype(target)[valid], f"{source} to {target}", strict=True)
