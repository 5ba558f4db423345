"""The functions of `scipy.special` that have kernels."""

import mpmath
import numpy as np
import pytest
from scipy import special

import lazyarr as la


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("name", "exact"), [("erf", mpmath.erf), ("erfc", mpmath.erfc), ("expit", lambda x: 1 / (1 + mpmath.exp(-x)))]
)
def test_special_functions_fuse_and_are_within_4_ulp(name, exact, dtype):
    rng, function = np.random.default_rng(0), getattr(special, name)
    points = np.concatenate([rng.uniform(-6, 6, 300), rng.uniform(0, 27, 200), np.geomspace(1e-30, 1, 50)]).astype(
        dtype
    )
    edges = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1e30, -1e30], dtype)
    with la.profile() as profile:
        got = function(la.asarray(np.concatenate([points, edges])) * 1).get()
    assert len(profile.launches) == 1 and not profile.fallbacks
    with mpmath.workprec(100):
        want = [exact(mpmath.mpf(float(x))) for x in points]
        errors = [abs(float(y) - w) / float(np.spacing(abs(y))) for y, w in zip(got, want)]
    assert max(errors) <= 4
    np.testing.assert_array_equal(got[len(points) :], function(edges))
    assert np.signbit(got[len(points) + 1]) == np.signbit(function(edges[1]))
