"""The states of a storage, who owns its memory, and writes from several threads."""

import gc
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lazyarr as la
from lazyarr.core.storage import State
from lazyarr.engine.settings import DEFAULT_EAGER_SIZE

pytestmark = pytest.mark.cpu_only


@pytest.fixture(autouse=True)
def default_settings(compile_everything):
    with la.config(eager_size=DEFAULT_EAGER_SIZE):
        yield


def test_each_transition():
    x = la.arange(20_000.0) * 2
    states = [x._storage.state]

    def note(value=None):
        states.append(x._storage.state)
        return value

    note(x.eval())
    reader = note(x + 1)
    del reader
    note()
    x[0] = 1
    note()
    x += 1
    note()
    x.eval().ctypes  # noqa: B018
    x += 1
    note()
    assert [state.name for state in states] == "PENDING OWNED SHARED OWNED OWNED PENDING PINNED".split()
    assert x[:2].tolist() == [3, 4]


def test_a_library_that_keeps_a_snapshot_exposes_the_storage():
    library = {"numpy": np}
    exec(compile("def keep(x): return numpy.asarray(x)", "site-packages/library.py", "exec"), library)
    x = la.array(np.ones(20_000))
    kept = library["keep"](x)
    assert x._storage.state == State.EXPOSED
    (x + 1).eval()
    assert x._storage.state == State.OWNED and not np.shares_memory(kept, np.asarray(x))


def test_ownership_does_not_depend_on_a_debugger():
    script = """if True:
        import sys
        def tracer(frame, event, arg):
            frame.f_locals
            return tracer
        sys.settrace(tracer)
        import lazyarr as la
        for tracing in (tracer, None):
            sys.settrace(tracing)
            x = la.arange(100_000.0)
            a, b = x * 2, x * 2
            la.eval(a, b)
            a += 1
            a[0] = 7
            assert (a[0], a[1], b[0], b[1]) == (7, 3, 0, 2)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def fill(out, i):
    out[i] = 1


def add(out, i):
    out[i] += 1


def compute(out, i):
    out[i] = la.cos(out[i])


def by_elements(out, i):
    out[i, 0] = 1
    out[i, 1:] = [1] * (out.shape[1] - 1)


def by_mask(out, i):
    out[(la.arange(len(out)) == i)[:, None] & la.ones(out.shape, bool)] = 1


def by_copyto(out, i):
    la.copyto(out, 1.0, where=(la.arange(len(out)) == i)[:, None])


def by_index(out, i):
    out[la.full(out.shape[1], i), la.arange(out.shape[1])] = 1


def through_numpy(out, i):
    np.put(out[i], np.arange(out.shape[1]), 1)


def beside_a_reader(out, i):
    out[i] = 1 + 0 * (out * 2).max()


@pytest.mark.parametrize("shape", [(200, 4000), (40, 9000), (8, 40_000), (40, 40)])
@pytest.mark.parametrize(
    "write", [fill, add, compute, by_elements, by_mask, by_copyto, by_index, through_numpy, beside_a_reader]
)
def test_threads_that_write_separate_elements_lose_none(shape, write):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(6 if write is fill else 1):
            out = la.zeros(shape)
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(lambda i, out=out: write(out, i), range(len(out))))
            assert (out.get() == 1).all()
    finally:
        sys.setswitchinterval(interval)


def test_a_long_chain_dies_without_recursion(monkeypatch):
    from lazyarr.frontend.recording import cuts

    monkeypatch.setattr(cuts, "MAX_OPERATIONS", 1 << 30)
    x = first = la.zeros(20_000)
    for _ in range(200_000):
        x = x + 1
    assert x._storage.node.args and first._storage.state == State.PENDING
    del x


STATEMENTS = """
    a + a; 2.5 * a; a @ a; a.sum() * 2; la.where(a > 0, a, 1); a[1:]; a[[0, 1]]; a[i]; la.zeros(3); la.sort(a); a += 1
    M[1, 2]; M[1, :5] -= 2 * M[2, :5]; M[0, 0] = 1; M.T; M.reshape(-1); la.flip(M); M[[0, 1]]; M[:0]; list(M[0, :2])
    M + M; (M * 2).sum(); M[1:] + a[:1]; memoryview(M); M[M > 9]; np.sin(a); la.get((a, a)); la.array([a, a])
    a + M; a[9]; M[0, 999]; M[0] = a; a["x"]; i + 2**70; la.sqrt(); a.sum(7); M.reshape(7); a @ M; i[0] = 1e400
    del M[0]
"""


@pytest.mark.parametrize("statement", [x.strip() for line in STATEMENTS.strip().splitlines() for x in line.split(";")])
def test_nothing_leaks(statement):
    names = {"la": la, "np": np, "a": la.ones(3), "i": la.arange(3), "M": la.array(np.ones((100, 100)))}
    code = compile(f"try: {statement}\nexcept (ValueError, TypeError, IndexError, OverflowError): pass", "", "exec")

    def held_after(turns):
        for _ in range(turns):
            exec(code, names)
        gc.collect(0)
        watched = (names["a"], names["M"], type(names["a"]), la.ndarray)
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(x) for x in watched]

    tracemalloc.start()
    try:  # The first turns include a cut, which computes what other tests have left pending.
        (before, counts), (after, later_counts) = held_after(1100), held_after(3000)
    finally:
        tracemalloc.stop()
    assert after - before < 3000 * 16 and all(abs(a - b) < 50 for a, b in zip(counts, later_counts))
