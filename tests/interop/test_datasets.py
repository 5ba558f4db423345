"""`open` and `store`: other libraries' arrays, block by block, with NumPy's values."""

import tempfile

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as la
from lazyarr.engine.blocks import passes, picking, sources, tiling, windows
from lazyarr.frontend.array import is_pending
from lazyarr.frontend.exchange import memory

pytestmark = pytest.mark.cpu_only

BLOCK = 20_000
HOST = np.random.default_rng(0).normal(280, 10, (120, 48, 50))
HOST.flags.writeable = False
MONTH = np.arange(120) % 12
DAYS = np.arange(120) // 5 % 12


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch, compile_everything):
    monkeypatch.setattr(tiling, "BLOCK_POINTS", BLOCK)
    monkeypatch.setattr(passes, "KEPT_BYTES", 12 * BLOCK)
    monkeypatch.setattr(picking, "MAX_GAP", 1000)
    monkeypatch.setattr(windows, "SLACK", 16)
    monkeypatch.setattr(sources, "RUN_COST", 20)
    monkeypatch.setattr(sources, "CHUNK_COST", 80)
    with la.config(eager_size=512):
        yield


class Counted:
    """The least that `open` and `store` need. It notes the size of each read."""

    def __init__(self, values, chunks=None):
        self.values, self.shape, self.dtype, self.chunks, self.sizes = values, values.shape, values.dtype, chunks, []

    def __getitem__(self, key):
        assert all(type(x) is slice and (x.step or 1) > 0 for x in key)
        self.sizes.append(self.values[key].size)
        return self.values[key]

    def __setitem__(self, key, values):
        self.sizes.append(values.size)
        self.values[key] = values


def laplacian(xp, x):
    out = xp.zeros_like(x)
    out[1:-1, 1:-1] = x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1]
    return out


def written(xp, x):
    y = x.copy()
    y[3] = 1
    y[5::7, ::-2] *= 2
    y[y > 290] = 0
    y[4, 5, 6] = 7
    return y


def by_masks(xp, x):
    out = xp.empty_like(x)
    for month in range(12):
        chosen = x[month == DAYS]
        out[month == DAYS] = chosen - chosen.mean(0)
    return out


def accumulated(xp, x):
    total = xp.zeros(x.shape[1:])
    for row in x:
        total += row * 2
    return total


EXACT = {
    "whole": lambda xp, x: x,
    "map": lambda xp, x: xp.sqrt(x) * 2 + xp.arange(50),
    "transposed": lambda xp, x: x.transpose(2, 0, 1)[::-1] + 1,
    "reversed": lambda xp, x: x[::-1] - x,
    "first row": lambda xp, x: x - x[0],
    "element": lambda xp, x: x[1, 2, 3] + x[-1, -1, -1] + x[5, 5, 5],
    "flat": lambda xp, x: (x * 2).reshape(-1)[7::3],
    "columns": lambda xp, x: (x.reshape(120, -1) + 1)[:, 70:900],
    "diagonal": lambda xp, x: x.diagonal(1, 1, 2) * 2,
    "stencil": lambda xp, x: laplacian(xp, laplacian(xp, x)),
    "roll": lambda xp, x: xp.roll(x, (1, -2), (0, 2)) - x,
    "pad": lambda xp, x: xp.pad(x, 2, "edge"),
    "diff": lambda xp, x: xp.diff(x, 2, axis=0),
    "joined": lambda xp, x: xp.concatenate([x, x[:30] * 2]),
    "writes": written,
    "rows": lambda xp, x: x[[100, 3, 3, 50, -1]],
    "row mask": lambda xp, x: x[DAYS == 3],
    "picked columns": lambda xp, x: (x + 1)[:, [7, 2, 40]],
    "points": lambda xp, x: x[MONTH * 9, MONTH, DAYS],
    "no rows": lambda xp, x: x[DAYS == 13].sum(0),
    "yearly": lambda xp, x: xp.stack([x[k : k + 6].max(0) for k in range(0, 120, 6)]),
    "few points": lambda xp, x: x[[1, 100], 3, 4],
    "lookup": lambda xp, x: xp.arange(1000.0)[x.astype(int)],
    "max": lambda xp, x: x.max(axis=(0, 2)),
    "any": lambda xp, x: (x > 310).any(axis=0),
    "count": lambda xp, x: xp.count_nonzero(x > 290),
    "argmax": lambda xp, x: x.round().clip(0, 300).argmax(),
    "argmin": lambda xp, x: xp.where(x > 310, np.nan, x.round()).argmin(axis=0),
    "histogram": lambda xp, x: xp.histogram(x, 20)[0],
    "window": lambda xp, x: sliding_window_view(x, 3, axis=0).max(-1),
    "sorted slice": lambda xp, x: xp.sort(x[5], axis=0),
    "median": lambda xp, x: xp.median(x[:, 3, 4]),
    "loop": accumulated,
}
ROUNDED = {
    **{f"{name} {axis}": lambda xp, x, name=name, axis=axis: getattr(xp, name)(x, axis=axis)
       for name in ("mean", "std") for axis in (None, 0, 1, 2, (0, 2))},
    "anomaly": lambda xp, x: (x - x.mean(0)) / x.std(0),
    "nanstd": lambda xp, x: xp.nanstd(xp.where(x > 290, np.nan, x), axis=0),
    "selection": lambda xp, x: x[x > 285].std(),
    "complex": lambda xp, x: (x * 1j + 1).sum(0),
    "product": lambda xp, x: (x / 280).prod(0),
    "years": lambda xp, x: x.reshape(10, 12, 48, 50) - x.reshape(10, 12, 48, 50).mean(0),
    "months by slices": lambda xp, x: x - xp.stack([x[m::12].mean(0) for m in range(12)])[MONTH],
    "months by masks": lambda xp, x: x - xp.stack([x[m == DAYS].mean(0) for m in range(12)])[DAYS],
    "months in a loop": by_masks,
    "moving mean": lambda xp, x: sliding_window_view(x, 5, axis=0).mean(-1),
    "slice product": lambda xp, x: x[:10] @ xp.ones((50, 3)),
}  # fmt: skip
NEED_ALL = {
    "cumsum": lambda xp, x: x.cumsum(0) + 1,
    "product": lambda xp, x: (x * 2) @ xp.ones(50),
    "sort": lambda xp, x: xp.sort(x, axis=0) - x,
    "compacted": lambda xp, x: x[x > 300],
}


@pytest.mark.parametrize("chunks", [None, (1, 48, 50), (120, 7, 9)], ids=str)
@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_programs_read_a_block_at_a_time(name, chunks):
    program, source = EXACT.get(name) or ROUNDED[name], Counted(HOST, chunks)
    got, expected = la.get(program(la, x := la.open(source))), program(np, HOST)
    assert_allclose(got, expected, 1e-13 * (name in ROUNDED), 1e-12 * (name in ROUNDED), strict=True)
    assert max(source.sizes) <= 2 * BLOCK and is_pending(x)


@pytest.mark.parametrize("name", NEED_ALL)
def test_what_cannot_be_cut_is_computed_whole(name):
    assert_allclose(NEED_ALL[name](la, la.open(Counted(HOST))).get(), NEED_ALL[name](np, HOST), 1e-13)


@pytest.mark.parametrize("name", ["stencil", "writes", "argmin", "points", "histogram", "nanstd", "months by masks"])
def test_kernels_on_each_device_agree(name, device):
    program = EXACT.get(name) or ROUNDED[name]
    with la.config(eager_size=0):
        assert_allclose(la.get(program(la, la.open(Counted(HOST[:, :12])))), program(np, HOST[:, :12]), 1e-12, 1e-11)


@pytest.mark.parametrize("chunks", [None, (1, 48, 50), (120, 7, 9), (10, 16, 25)], ids=str)
def test_an_anomaly_reads_its_source_twice_and_prints_from_its_corners(chunks):
    source, target = Counted(HOST, chunks), Counted(np.zeros(HOST.shape), chunks)
    x = la.open(source)
    anomaly = (x - x.mean(0)) / x.std(0)
    text = repr(anomaly)
    la.store(anomaly, target)
    assert text == repr(target.values)
    assert_allclose(target.values, (HOST - HOST.mean(0)) / HOST.std(0), atol=1e-13)
    assert sum(source.sizes) < 2.01 * HOST.size and sum(target.sizes) == HOST.size


def test_slices_and_elements_read_only_themselves_however_often():
    x = la.open(source := Counted(HOST))
    for k in range(40):
        assert x[k, 2, 3] == HOST[k, 2, 3]
        assert_array_equal(np.asarray(x[k, 5] + 1), HOST[k, 5] + 1)
    assert_array_equal(x[7].eval(), HOST[7])
    assert sum(source.sizes) < 6000


def test_a_reduction_has_one_value_whatever_runs_beside_it():
    values = HOST.astype("f4")
    alone = la.open(Counted(values)).sum(0).get()
    x = la.open(Counted(values))
    with la.config(threads=1):
        assert_array_equal(la.get((x.sum(0), x.std(0), x.max(), x * 2))[0], alone)
    e = la.exp(x / 100) - x.mean(1, keepdims=True)
    assert (e == e.max()).any()
    assert_allclose(alone, values.sum(0, "f8"), 2e-7)


def test_infinite_sums_stay_infinite():
    values = HOST.copy()
    values[60, 0, 0] = np.inf
    assert la.open(Counted(values)).sum() == np.inf


def test_a_bad_index_and_a_function_that_needs_python():
    x = la.open(Counted(HOST))
    with pytest.raises(IndexError, match="out of bounds"):
        la.arange(300.0)[x.astype(int)].sum().get()
    with pytest.raises(ZeroDivisionError):
        la.vectorize(lambda v: 1 // int(v > 250))(x[:20]).sum().get()


def test_a_gradient_takes_a_file_as_data():
    x = la.open(Counted(HOST))
    assert_allclose(la.grad(lambda w: ((x * w) ** 2).mean())(0.5), (HOST**2).mean())


def test_it_is_read_only_and_bad_arguments_are_refused():
    x = la.open(Counted(HOST))
    for opened in (x, la.open(Counted(np.ones(3)))):
        with pytest.raises(ValueError, match="read-only"):
            opened[0] = 1
    with pytest.raises(TypeError, match="not this str"):
        la.open("data.h5")
    with pytest.raises(ValueError, match=r"shape \(48, 50\) into one of shape \(120, 48, 50\)"):
        la.store(x[0], Counted(HOST))
    assert "open" in str(la.explain(x.sum()))


@pytest.fixture(params=["h5py", "zarr", "netCDF4"])
def dataset(request, tmp_path):
    """Makes a compressed dataset in one library. `again()` gives another object for it."""
    library, files = pytest.importorskip(request.param), []

    def make(name, values):
        path, chunks = str(tmp_path / name), (7, 20, 50)
        if request.param == "h5py":
            files.append(library.File(path, "w"))
            made = files[-1].create_dataset("x", values.shape, values.dtype, chunks=chunks, compression="lzf")
            make.again = lambda: files[-1]["x"]
        elif request.param == "zarr":
            made = library.create_array(path, shape=values.shape, dtype=values.dtype, chunks=chunks)
            make.again = lambda: library.open_array(path)
        else:
            files.append(library.Dataset(path, "w"))
            axes = [files[-1].createDimension(axis, n) for axis, n in zip("tyx", values.shape)]
            endian = "native" if values.dtype.isnative else "big"
            made = files[-1].createVariable(
                "x", values.dtype, axes, "zlib", complevel=1, chunksizes=chunks, endian=endian
            )
            make.again = lambda: files[-1]["x"]
        made[...] = values
        return made

    yield make
    for file in files:
        file.close()


def test_each_library_is_read_and_written_in_either_byte_order(dataset):
    x, target = la.open(dataset("in", HOST.astype(">f8"))), dataset("out", np.zeros(HOST.shape, "f4"))
    assert x.dtype == "=f8"
    la.store(x - x.max(0), target)
    assert_array_equal(target[...], (HOST - HOST.max(0)).astype("f4"))


def test_a_source_can_be_stored_over_and_its_readers_then_fail(dataset):
    x = la.open(dataset("in", HOST))
    earlier = x + 1
    with pytest.raises(IndexError):
        la.store(la.arange(1000.0)[x.astype(int) + 700 * (la.arange(120) == 119)[:, None, None]], dataset.again())
    la.store(x[::-1] * 2, dataset.again())
    assert_array_equal(la.open(dataset.again()), HOST[::-1] * 2)
    with pytest.raises(OSError, match=r"overwritten at .*test_datasets\.py"):
        earlier.get()


def test_an_error_halfway_says_how_far_it_got_and_can_be_tried_again():
    class Failing(Counted):
        def __getitem__(self, key):
            if len(self.sizes) == 5:
                self.sizes.append(0)
                raise RuntimeError("bad checksum")
            return super().__getitem__(key)

    y, target = la.open(Failing(HOST)) + 1, np.zeros(HOST.shape)
    with pytest.raises(OSError, match="bad checksum") as caught:
        la.store(y, target)
    assert caught.value.__notes__ == [f"store had written {np.count_nonzero(target):,} of 288,000 elements"]
    la.store(y, target)
    assert_array_equal(target, HOST + 1)


def test_a_closed_hdf5_file_is_an_error_and_what_was_computed_stays(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "x.h5", "w") as file:
        x = la.open(file.create_dataset("x", data=HOST))
        peak = x.max(0).eval()
        odd = {"scalar": np.float32(2), "empty": np.ones((0, 3)), "text": np.array([b"ab"] * 999)}
        for name, values in odd.items():
            assert_array_equal(la.open(file.create_dataset(name, data=values)), values, strict=True)
            la.store(la.open(file[name]), file[name])
    with pytest.raises(OSError, match=r"opened at .*test_datasets\.py.*must stay open"):
        x.sum().get()
    assert_array_equal(peak, HOST.max(0))


def test_netcdf_scales_masks_unlimited_axes_and_closed_files(tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    values = np.where(HOST > 300, np.nan, HOST)

    def variables(file):
        axes = [file.createDimension(axis, n) for axis, n in zip("tyx", (None, 48, 50))]
        return [file.createVariable(name, "i2", axes, fill_value=-32768) for name in ("packed", "counts")]

    with netcdf.Dataset(tmp_path / "x.nc", "w") as file:
        packed, counts = variables(file)
        packed.scale_factor, packed.add_offset = 0.01, 280.0
        la.store(la.open(values) * 1, packed)
        x = la.open(packed)
        assert_allclose(x.get(), values, atol=0.0051, strict=True)
        assert_allclose(la.nanmean(x, axis=0), packed[...].mean(axis=0))
        with pytest.raises(ValueError, match="masked elements, and int16 has no NaN"):
            la.open(counts).sum().get()
    with netcdf.Dataset(tmp_path / "other.nc", "w") as file, pytest.raises(OSError, match="closed"):
        variables(file)[0][...] = np.ones(HOST.shape)
        x.sum().get()


def test_xarray_groups_an_opened_source_by_month(tmp_path):
    xr = pytest.importorskip("xarray")

    def anomaly(data):
        months = xr.DataArray(data, {"month": ("time", DAYS)}, ("time", "y", "x")).groupby("month")
        return months - months.mean()

    ours, target = anomaly(x := la.open(source := Counted(HOST))), np.zeros(HOST.shape)
    assert ", ...," in repr(ours)
    la.store(ours, target)
    assert_allclose(target, anomaly(HOST), atol=1e-12)
    assert max(source.sizes) <= BLOCK and is_pending(x) and is_pending(ours.data)


def test_save_streams_an_opened_source(tmp_path):
    la.save(tmp_path / "x.npy", la.open(source := Counted(HOST)).T + 1)
    assert_array_equal(np.load(tmp_path / "x.npy"), HOST.T + 1)
    assert max(source.sizes) <= BLOCK


def test_one_of_our_arrays_can_be_opened_and_stored_into():
    own = la.asarray(HOST)
    opened = la.open(own)
    la.store(opened[::-1] + 1, own)
    assert_array_equal(own.get(), HOST[::-1] + 1)
    assert_array_equal(opened.get(), HOST)
    assert own.flags.writeable and not opened.flags.writeable


def test_a_source_must_give_arrays():
    with pytest.raises(TypeError, match="slice of this csr_array"):
        la.open(pytest.importorskip("scipy.sparse").eye_array(200, format="csr"))


@pytest.mark.parametrize("gives", ["new", "kept", "view"])
def test_asarray_takes_over_only_what_nobody_else_has(gives):
    kept, addresses = HOST.copy(), []

    class Reader:
        def __array__(self, dtype=None, copy=None):
            values = kept.copy() if gives == "new" else kept if gives == "kept" else kept[:]
            addresses.append(values.ctypes.data)
            return values

    x = la.asarray(Reader())
    assert (memory.read(x).ctypes.data in addresses) == (gives == "new")
    x += 1
    assert_array_equal(x.get(), HOST + 1)
    assert_array_equal(kept, HOST)


H5PY_IN_TWO_THREADS = """
import threading, h5py, numpy as np, lazyarr as la

file = h5py.File("memory", "w", driver="core", backing_store=False)
file["a"], file["b"] = np.ones(20_000), np.zeros(20_000)
reading = threading.Event()

class Source:
    shape, dtype = (20_000,), np.dtype(float)

    def __getitem__(self, key):
        if key[0].stop > 1:
            reading.set()
        return file["a"][key]

x, y, totals = la.open(Source()), la.arange(20_000.0) * 2, []
reader = threading.Thread(target=lambda: totals.append(float(x.sum())))
with h5py._objects.phil:  # as inside any of its calls
    reader.start()
    reading.wait()
    file["b"][...] = y
reader.join()
assert totals == [20_000] and file["b"][-1] == 39_998
"""


def test_h5py_may_write_a_pending_array_while_another_thread_reads_a_file(python):
    pytest.importorskip("h5py")
    done = python("-c", H5PY_IN_TWO_THREADS)
    assert done.returncode == 0, done.stderr


MAPPED = {
    "map": np.asanyarray,
    "plain": np.asarray,
    "ours": la.asarray,
    "opened": la.open,
    "plain and opened": lambda x: la.open(np.asarray(x)),
}


@pytest.mark.parametrize("size", [100, 3 * BLOCK])
@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("way", MAPPED)
@pytest.mark.parametrize("is_linked", [False, True])
def test_store_from_another_map_of_the_same_file(tmp_path, is_linked, way, mode, size):
    np.arange(size).tofile(path := tmp_path / "values")
    (link := tmp_path / "link").hardlink_to(path)
    target = np.asarray(np.memmap(str(link), int, "r+")) if is_linked else np.memmap(path, int, "r+")
    la.store(MAPPED[way](np.memmap(path, int, mode))[::-1], target)
    assert_array_equal(target, np.arange(size)[::-1])


def test_store_between_maps_of_a_file_without_a_name_goes_block_by_block(monkeypatch):
    sizes, write = [], sources.Dataset.write
    monkeypatch.setattr(sources.Dataset, "write", lambda *args: sizes.append(args[2].size) or write(*args))
    with tempfile.TemporaryFile() as file:
        np.arange(3 * BLOCK).tofile(file)
        la.store(np.memmap(file, int, "r")[::-1], target := np.memmap(file, int, "r+"))
        assert_array_equal(target, np.arange(3 * BLOCK)[::-1])
    assert max(sizes) <= BLOCK
