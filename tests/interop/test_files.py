"""Files larger than memory: `load` with a memory map, and `save` in pieces."""

import io
import os
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyarr as la
from lazyarr.routines import files

UNDER_A_CAP = """
import resource, sys
cap = int(sys.argv[1])
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
import lazyarr as np

x = np.load("in.npy", mmap_mode="r")
y = np.sqrt(x) / (x + 1)
print(y.sum(), y.max(), y.std(), x[x > 0.5].mean())
np.save("out.npy", (y - y.mean()) / x.max())
try:
    bytearray(cap)
except MemoryError:
    print("capped")
"""


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(files, "PIECE_BYTES", 1 << 17)


def data(*shape):
    return np.random.default_rng(0).uniform(0, 1, shape)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts mapped private memory against RLIMIT_DATA")
def test_a_file_four_times_the_memory_cap_is_reduced_and_saved(python, tmp_path):
    cap, block = 192 << 20, data(1 << 20)
    scales = np.linspace(0.6, 1, 4 * cap // block.nbytes)
    try:
        source = np.lib.format.open_memmap(tmp_path / "in.npy", "w+", "f8", (len(scales), len(block)))
        np.multiply(scales[:, None], block, out=source)
        done = python("-c", UNDER_A_CAP, cap, OPENBLAS_NUM_THREADS="1", LAZYARR_THREADS="2", LAZYARR_DEVICE="cpu")
        assert done.stdout.endswith("capped\n"), done.stderr
        rows = np.array([(y.mean(), y.max(), y.var()) for x in source for y in [np.sqrt(x) / (x + 1)]])
        mean, large = rows[:, 0].mean(), np.array([(x[x > 0.5].sum(), (x > 0.5).sum()) for x in source]).sum(axis=0)
        expected = (
            mean * source.size,
            rows[:, 1].max(),
            np.sqrt(rows[:, 2].mean() + rows[:, 0].var()),
            np.divide(*large),
        )
        assert_allclose([float(word) for word in done.stdout.split()[:4]], expected, rtol=1e-12)
        saved = np.load(tmp_path / "out.npy", mmap_mode="r")
        assert saved.shape == source.shape
        assert_allclose(saved[:, ::97], (np.sqrt(x := source[:, ::97]) / (x + 1) - mean) / block.max(), atol=1e-12)
    finally:
        for name in ("in.npy", "out.npy"):
            (tmp_path / name).unlink(missing_ok=True)


def test_a_read_only_map_is_not_copied(tmp_path, allocated):
    np.save(tmp_path / "x", values := data(100_000))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for x in (la.load(tmp_path / "x.npy", mmap_mode="r"), la.asarray(mapped), mapped):
        assert allocated(lambda x=x: assert_allclose(la.sqrt(x).sum().get(), np.sqrt(values).sum())) == 0
        with pytest.raises(ValueError, match="read-only"):
            x[0] = 1


def test_writes_to_a_loaded_map_reach_the_file(tmp_path):
    np.save(tmp_path / "x", values := data(100_000))
    x = la.load(tmp_path / "x.npy", "r+")
    shared = la.asarray(x)
    shared *= 2
    x.flush()
    assert_array_equal(la.load(tmp_path / "x.npy"), 2 * values)


PROGRAMS = {
    "map": lambda xp, x: x * 2 + 1,
    "fortran": lambda xp, x: x.T + 1,
    "view": lambda xp, x: (x + 1)[::-1, 5::2].T,
    "broadcast": lambda xp, x: (x[:, :1] + x[0]).reshape(-1),
    "long rows": lambda xp, x: x.reshape(2, 1, -1) * 2,
    "centred": lambda xp, x: (x - x.max(axis=0)) / x.max(),
    "bool": lambda xp, x: xp.broadcast_to(x > 0.5, (3, *x.shape)),
    "formula": lambda xp, x: xp.sqrt(xp.arange(x.size) * 2.0) / 3 / 5,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_save_writes_numpys_bytes_a_piece_at_a_time(name, small_pieces):
    host, ours, theirs = data(300, 400), io.BytesIO(), io.BytesIO()
    with la.profile() as profile:
        np.save(ours, PROGRAMS[name](la, la.asarray(host)))
    np.save(theirs, PROGRAMS[name](np, host))
    assert ours.getvalue() == theirs.getvalue()
    assert max(launch.bytes_written for launch in profile.launches) <= files.PIECE_BYTES
    assert sum(launch.bytes_read for launch in profile.launches) < 4 * host.nbytes


def test_what_cannot_be_cut_is_computed_once(small_pieces, tmp_path):
    host = np.arange(100_000)
    with la.profile() as profile:
        la.save(tmp_path / "x", la.asarray(host).cumsum() + 1)
    assert_array_equal(np.load(tmp_path / "x.npy"), host.cumsum() + 1)
    assert sum("scan" in launch.name for launch in profile.launches) == 1


def test_a_failed_or_interrupted_save_leaves_the_earlier_file(small_pieces, tmp_path, monkeypatch):
    path = tmp_path / "x.npy"
    np.save(path, [1, 2, 3])
    indices = la.asarray(np.r_[np.zeros(100_000, int), 7])
    with pytest.raises(IndexError):
        la.save(path, la.asarray(data(5))[indices] + 1)
    with pytest.raises(ValueError, match="allow_pickle"):
        la.save(path, np.array([None]), allow_pickle=False)

    def interrupt(done, total):
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "_draw", interrupt)
    with pytest.raises(KeyboardInterrupt):
        la.save(path, indices + 1, progress=True)
    assert os.listdir(tmp_path) == ["x.npy"]
    assert_array_equal(np.load(path), [1, 2, 3])


def test_a_file_can_be_saved_over_its_own_source_through_a_link(small_pieces, tmp_path):
    path, link = tmp_path / "x.npy", tmp_path / "link.npy"
    np.save(path, values := data(100_000))
    path.chmod(0o640)
    link.symlink_to(path)
    la.save(link, la.load(path, mmap_mode="r")[::-1] * 2)
    assert_array_equal(np.load(path), values[::-1] * 2)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640


def test_an_error_names_the_users_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.x\.npy"):
        la.save(tmp_path / "absent" / "x", [1])


def test_progress_is_drawn_only_on_request(small_pieces, tmp_path, capsys):
    la.save(tmp_path / "x", la.arange(65536.0))
    assert capsys.readouterr().err == ""
    la.save(tmp_path / "x", la.arange(65536.0), progress=True)
    assert [word for word in capsys.readouterr().err.split() if "%" in word] == ["25%", "50%", "75%", "100%"]
