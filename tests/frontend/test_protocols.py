"""Data coming in and going out, subclasses, and the protocols through which others see our arrays."""

import operator
import pickle
import sys

import numpy as np
import pytest

import lazyarr as la


@pytest.fixture(autouse=True, params=[0, 4, 16384])
def eager_size(request):
    with la.config(eager_size=request.param):
        yield request.param


def test_a_pickle_holds_values_and_names_nothing_private():
    x = la.arange(1000.0) * 2
    data = pickle.dumps((x[:2], x.sum()))
    assert len(data) < 400 and b"lazyarr." not in data
    part, total = pickle.loads(data)
    part += 1
    assert part.tolist() == [1, 3] and type(total) is np.float64 and x[0] == 0


@pytest.mark.parametrize("take", [la.array, la.asarray, lambda h: la.zeros(8) + h, lambda h: la.where(True, h, 0)])
def test_numpys_data_is_a_snapshot(take):
    host = np.ones(8)
    x = take(host)
    host[:] = 7
    x[0] = 2
    assert x.tolist() == [2] + [1] * 7 and host[0] == 7


@pytest.mark.parametrize("borrow", [lambda h: la.asarray(h, copy=False), la.frombuffer, la.from_dlpack])
def test_a_write_to_borrowed_memory_runs_at_once_after_its_readers(borrow):
    host = np.ones(8)
    if borrow is la.from_dlpack and not np.from_dlpack(host).flags.writeable:
        pytest.skip("this NumPy's own from_dlpack is read-only")
    x, other = borrow(host), borrow(host[2:])
    earlier, copied = other * 2, x.copy()
    x[2:] += 1
    x[0] = 5
    assert host.tolist() == [5, 1] + [2] * 6
    host[1] = 9
    assert earlier.tolist() == [2] * 6 and copied.tolist() == [1] * 8 and x[1] == 9


@pytest.mark.parametrize("export", [la.ndarray.get, la.get, np.array])
def test_the_caller_owns_what_it_gets(export):
    x = la.arange(8.0) + 1
    for _ in range(2):
        host = export(x)
        assert type(host) is np.ndarray and host[0] == 1
        host[0] = 7


def test_numpy_asarray_of_a_large_array_is_a_read_only_snapshot():
    x = (la.arange(20_000.0) + 1)[:8]
    x[0] = x[1]
    host = np.asarray(x)
    with pytest.raises(ValueError, match="read-only"):
        host[0] = 7
    for i in range(40):
        x[i % 8] = 0
    assert host.tolist() == [2, 2, 3, 4, 5, 6, 7, 8] and not x.any()


def test_numpy_asarray_and_fallbacks_do_not_copy_a_large_array():
    x = la.arange(20_000.0) * 2
    x[5]
    seen = []
    la.apply_along_axis(lambda row: seen.append(row) or 0, 0, x)
    assert np.shares_memory(np.asarray(x), seen[0])


def test_dlpack_shares_memory_but_not_with_what_is_pending():
    x = la.arange(8.0) + 1
    earlier, shared, private = x * 2, np.from_dlpack(x), np.from_dlpack(x, copy=True)
    x += 1
    assert shared[0] == 2 and private[0] == 1 and earlier[0] == 2 and x.__dlpack_device__() == (1, 0)


def test_buffers_are_snapshots_unless_they_are_to_be_written():
    x = la.ones(20_000, dtype="u1")
    snapshot = memoryview(x)
    x.__buffer__(9)[0] = 9  # writable, with a shape
    assert snapshot.readonly and snapshot[0] == 1 and (x + 1)[0] == 10


def test_the_array_api_entry_points():
    x = la.ones(8)
    assert x.__array_namespace__() is la and x.__array_namespace__(api_version="2023.12") is la
    assert la.__array_namespace_info__().default_device() == x.device and x.to_device(x.device) is x
    with pytest.raises(ValueError, match="1999"):
        x.__array_namespace__(api_version="1999.12")


def test_ndarray_stands_for_numpys_type_too():
    assert all(isinstance(x, la.ndarray) for x in (la.ones(8), la.ones(8)[la.ones(8) > 0], np.ones(2), np.ma.ones(2)))
    assert not any(isinstance(x, la.ndarray) for x in ([1], la.ones(8).sum(), np.float64(1)))
    assert issubclass(np.matrix, la.ndarray) and la.ndarray[tuple[int], la.dtype[la.float64]].__origin__ is la.ndarray


def test_a_subclass_is_a_real_one():
    class Measured(la.ndarray):
        def __new__(cls, values, unit):
            made = la.asarray(values).view(cls)
            made.unit = unit
            return made

        def __array_finalize__(self, source):
            self.unit = getattr(source, "unit", None)

    class Blank(la.ndarray):
        def __new__(cls, size):
            return la.ndarray.__new__(cls, size)

    x = la.arange(8.0) * 2
    length = Measured(x, "m")
    for result in (length[1:], la.sqrt(length), length + x, x + length, la.asanyarray(length)):
        assert type(result) is Measured and result.unit == "m"
    length[0] = 5
    assert x[0] == 5 and type(length.view(la.ndarray)) is np.ndarray and type(Blank(3)) is Blank


def test_other_array_types_keep_their_own_behaviour():
    class Aloof:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "reflected"

    class Duck:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args):
            return "function"

    x = la.ones(8)
    assert (x + Aloof(), x.sum() + Aloof()) == ("reflected", "reflected")
    assert {x + Duck(), la.add(x, Duck()), np.add(x, Duck()), la.sin(Duck())} == {"ufunc"}
    assert {la.concatenate([x, Duck()]), np.concatenate([x, Duck()]), la.sum(Duck())} == {"function"}


@pytest.mark.parametrize("update", [operator.iadd, operator.imatmul])
@pytest.mark.parametrize("side", [3, 200])
def test_an_operator_in_place_defers_to_a_higher_priority(update, side):
    class Matrix:
        __array_priority__ = 10.1  # as SciPy's sparse ones
        __radd__ = __rmatmul__ = lambda self, other: self

    other = Matrix()
    assert update(la.ones((side, side)), other) is other


@pytest.mark.parametrize("size", [3, 20_000])
def test_device_is_a_keyword_like_any_other_where_numpy_passes_them_on(size, tmp_path):
    la.savez(tmp_path / "run.npz", device="cuda", weights=la.ones(size))
    with np.load(tmp_path / "run.npz") as saved:
        assert saved["device"] == "cuda" and saved["weights"].sum() == size
    assert la.apply_along_axis(lambda row, device: row.sum() + device, 0, la.ones(size), device=1) == size + 1


def test_an_evaluated_scalar_converts():
    assert la.ones(20_000).sum().eval().astype(int).get() == 20_000


def test_errstate_raises_at_once_and_kernels_do_not_warn(recwarn):
    with la.config(eager_size=0):
        x = la.zeros(8)
        assert la.isinf(1 / x).all() and not recwarn
        with la.errstate(divide="raise"), pytest.raises(FloatingPointError):
            1 / x


def test_an_error_that_depends_on_data_names_the_line_and_spares_other_arrays():
    with la.config(eager_size=0):
        x = la.arange(8) * 2
        bad, line = x[x], sys._getframe().f_lineno
        with pytest.raises(IndexError, match=f"test_protocols.py:{line}"):
            bad.get()
        assert x.sum() == 56


def test_require_keeps_a_writable_array():
    a = la.zeros(100)
    la.require(a, float, ["C", "W"])[0] = 5
    assert a[0] == 5
