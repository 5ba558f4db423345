"""Our arrays in SciPy's hands."""

import os

import numpy as np
import pytest
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, sparse, special, stats

import lazyarr as la

pytestmark = pytest.mark.usefixtures("at_each_eager_size")


def test_integrate():
    x = la.linspace(0, la.pi, 101)
    assert integrate.simpson(la.sin(x), x=x) == pytest.approx(2)
    assert integrate.quad(lambda t: la.sum(la.exp(-t * la.ones(2))), 0, 1)[0] == pytest.approx(2 - 2 / np.e)
    rotation = la.array([[0.0, 1.0], [-1.0, 0.0]])
    solution = integrate.solve_ivp(lambda t, y: rotation @ y, (0, np.pi), la.array([1.0, 0]), t_eval=x, rtol=1e-8)
    np.testing.assert_allclose(solution.y[0], la.cos(x), atol=1e-5)


def test_optimize():
    x = la.linspace(0, 4, 50)
    y = 2.5 * la.exp(-1.3 * x)
    fitted, _ = optimize.curve_fit(lambda x, a, b: a * la.exp(-b * x), x, y, p0=la.ones(2))
    np.testing.assert_allclose(fitted, [2.5, 1.3])
    for method in ("L-BFGS-B", "Nelder-Mead"):
        best = optimize.minimize(lambda p: la.sum((p[0] * la.exp(-p[1] * x) - y) ** 2), la.ones(2), method=method)
        np.testing.assert_allclose(best.x, [2.5, 1.3], atol=1e-3)
    assert optimize.brentq(lambda t: (x - t).mean(), 0, 4) == pytest.approx(2)


@pytest.mark.parametrize(
    "call",
    [
        lambda m: ndimage.gaussian_filter(m, 1),
        lambda m: ndimage.label(m > 0.5)[0],
        lambda m: ndimage.zoom(m.T, 2),
        lambda m: linalg.expm(m),
        lambda m: linalg.lu_solve(linalg.lu_factor(m), m[0]),
        lambda m: linalg.eigh(m @ m.T, eigvals_only=True),
        lambda m: linalg.solve_triangular(m, m[:, 0]),
        lambda m: fft.dct(m),
        lambda m: signal.fftconvolve(m, m[:2, :2]),
        lambda m: interpolate.CubicSpline(m[0].cumsum(), m[1])(m[2]),
        lambda m: sparse.csr_array(m) @ m[0],
        lambda m: stats.norm.cdf(m),
        lambda m: stats.pearsonr(m[0], m[1]).statistic,
        lambda m: special.gammaln(m),
        lambda m: special.logsumexp(m, axis=0),
    ],
)
def test_functions_give_what_they_give_for_numpy(call):
    host = np.random.default_rng(0).random((6, 6))
    np.testing.assert_allclose(call(la.asarray(host) * 1.0), call(host), rtol=1e-11, atol=1e-13)


def test_operators_between_a_large_array_and_a_sparse_one():
    x, eye = la.ones((200, 200)), sparse.eye_array(200, format="csr")
    assert ((x + eye).sum(), (eye - x).sum(), (x == eye).sum()) == (40_200, -39_800, 200)
    x += eye
    np.testing.assert_array_equal(x, np.eye(200) + 1)


def test_a_write_into_our_array_works_or_fails_loudly():
    x = la.arange(12.0) * 2
    with pytest.raises((RuntimeError, TypeError, ValueError)):
        ndimage.uniform_filter(la.arange(20_000.0), 3, output=la.zeros(20_000))
    assert special.cbrt(x, out=x) is x
    np.testing.assert_allclose(x, np.cbrt(np.arange(12.0) * 2))


# A module that is installed, and keeps what it is given.
LIBRARY = {"numpy": np}
exec(compile("def keep(x): return numpy.asarray(x)", os.path.join("site-packages", "library.py"), "exec"), LIBRARY)


def overwrite(host):
    linalg.blas.daxpy(np.ones(host.size), host.reshape(-1, order="A"))


@pytest.mark.parametrize(
    "write",
    [
        lambda m: linalg.lu_factor(m, overwrite_a=True),
        lambda m: linalg.lapack.dgetrf(m, overwrite_a=True),
        lambda m: overwrite(np.asarray(m)),
        lambda m: overwrite(np.asarray(m[:, 0])),
        lambda m: overwrite(LIBRARY["keep"](m.T)),
    ],
)
@pytest.mark.parametrize("relative", ["pending", "copy", "equal"])
def test_a_write_through_the_read_only_flag_reaches_no_other_array(write, relative):
    host = np.random.default_rng(0).random((150, 150)).T
    source = la.asarray(host)
    matrix, other = source * 2, source * 2
    la.eval(matrix, other) if relative == "equal" else matrix.eval()
    other = {"pending": lambda: matrix + 0, "copy": lambda: matrix.copy("F"), "equal": lambda: other}[relative]()
    write(matrix)
    np.testing.assert_array_equal(other, host * 2)


def test_what_a_library_has_kept_shares_nothing_with_later_arrays():
    x = (la.arange(20_000.0) * 2).eval()
    kept, row = LIBRARY["keep"](x), LIBRARY["keep"](x[:100])
    later = x + 0
    overwrite(kept)
    overwrite(row)
    np.testing.assert_array_equal(later, np.arange(20_000.0) * 2)


def test_a_library_that_only_reads_causes_no_copy():
    x = (la.arange(20_000.0) * 2).eval()
    address = np.asarray(x).ctypes.data
    assert np.shares_memory(LIBRARY["keep"](x), LIBRARY["keep"](x))
    assert linalg.norm(x) == pytest.approx(float(la.linalg.norm(x)))
    assert np.asarray(x).ctypes.data == address


def test_our_generator_gives_a_library_numpys_arrays():
    draws = stats.multivariate_normal(np.zeros(2)).rvs(5, random_state=la.random.default_rng(0))
    assert type(draws) is np.ndarray
    np.testing.assert_array_equal(draws, stats.multivariate_normal(np.zeros(2)).rvs(5, np.random.default_rng(0)))
