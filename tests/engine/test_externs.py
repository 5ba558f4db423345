"""Products, sorts, transforms and LAPACK are steps between kernels, and leave what is around them pending."""

import numpy as np
import pytest

import lazyarr as la
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE
from lazyarr.frontend.array import is_pending

pytestmark = pytest.mark.cpu_only
HOST = np.random.default_rng(0).normal(size=(100, 100)) / 8
CALLS = """
    m @ m.T; m[9:].T @ m[:-9]; np.dot(m, m[::-1]); np.sort(m); np.argsort(m, axis=0, kind="stable"); np.fft.fft2(m)
    np.fft.rfft(m.astype("f4")); np.fft.ifft(m, axis=0, norm="ortho"); np.linalg.det(m); np.linalg.slogdet(m)
    np.linalg.qr(m.reshape(200, 50))
"""


@pytest.fixture(autouse=True, params=[0, 128])
def at_each_eager_size(request, compile_everything):
    with la.config(eager_size=request.param):
        yield


@pytest.mark.parametrize("call", [x.strip() for line in CALLS.strip().splitlines() for x in line.split(";")])
def test_a_call_computes_nothing_and_gives_numpys_bits(call):
    source = la.array(HOST)
    with la.profile() as profile:
        pending = source * 2
        got = eval(call, {"np": la, "m": pending})
        pending[:] = source[:] = 0
    assert not profile.launches and not profile.unfused
    want = eval(call, {"np": np, "m": HOST * 2})
    assert type(got) is type(want) or not isinstance(want, tuple)
    for ours, theirs in zip(*[x if isinstance(x, tuple) else (x,) for x in (la.get(got), want)], strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        assert ours.flags.c_contiguous == theirs.flags.c_contiguous


@pytest.mark.parametrize("call", ["np.sort(m)", "m.T @ m", "np.fft.rfft(m)"])
@pytest.mark.parametrize(("rows", "waits"), [(2047, False), (2048, True)])
def test_only_more_than_a_modest_operand_is_waited_for(call, rows, waits):
    host = np.random.default_rng(1).normal(size=(rows, 128))
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        got = eval(call, {"np": la, "m": la.array(host) * 2})
        assert is_pending(got) == waits
        np.testing.assert_array_equal(got, eval(call, {"np": np, "m": host * 2}))


def test_a_step_with_several_results_runs_once_and_is_listed_at_its_line():
    with la.profile() as profile:
        q, r = la.linalg.qr(la.array(HOST) * 2)
        total = (r * 2).sum() + q.max()
    assert [(event.name, event.seconds) for event in profile.fallbacks] == [("qr", 0)]
    assert "extern 1: qr" in repr(la.explain(total))
    del q
    assert total == pytest.approx(2 * np.linalg.qr(HOST * 2).R.sum() + np.linalg.qr(HOST * 2).Q.max())
    assert len(profile.fallbacks) == 1 and profile.fallbacks[0].seconds > 0


@pytest.mark.parametrize(("name", "shape"), [("slogdet", (200, 50)), ("slogdet", (-1,)), ("qr", (-1,))])
def test_a_wrong_shape_raises_at_the_call(name, shape):
    with pytest.raises(np.linalg.LinAlgError):
        getattr(la.linalg, name)(la.array(HOST).reshape(shape) * 2)


def test_a_long_chain_of_steps_needs_no_recursion():
    swap, x = la.array(np.eye(100)[::-1]), la.array(HOST)
    for _ in range(2000):
        x = swap @ -x
    np.testing.assert_array_equal(x, HOST)


def test_errors_come_at_the_call():
    singular = la.zeros((100, 100)) * 2
    for call in (la.linalg.cholesky, la.linalg.inv):
        with pytest.raises(la.linalg.LinAlgError):
            call(singular + 0)
    with pytest.raises(np.exceptions.AxisError):
        la.sort(singular + 0, axis=2)
    with pytest.raises(la.linalg.LinAlgError):
        la.linalg.det((singular + 0).reshape(50, 200))


def test_an_error_that_programs_catch_comes_at_the_call():
    with pytest.raises(la.linalg.LinAlgError):
        la.linalg.eigvalsh(la.array(HOST) * np.nan)
