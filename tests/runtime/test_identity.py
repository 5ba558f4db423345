"""Another compiler, LLVM or processor never finds this one's code, and the same one does."""

import os
import shutil
import sys
import time
from importlib.machinery import ModuleSpec

import pytest

from lazyarr.runtime import identity, jit

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere LLVM is always asked")
CPUINFO = "processor : 0\nmodel : 2\ncpu MHz : 2596.1\nflags : sse2 avx\nBogoMIPS : 5192.2\n\nprocessor : 1\n"


def edit(path, text):
    """Keeps the time of modification, as `cp -p` does, and waits for the file system's clock to tick."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path / "cache"))
    (folder := tmp_path / "package" / "ops").mkdir(parents=True)
    (folder / "table.py").write_text("x = 1")
    return folder.parent


@pytest.fixture
def compiler(monkeypatch):
    """What a process finds that has just imported the package, or did so at the time given."""

    def find(package, imported_ns=None, tick_ns=0):
        monkeypatch.setattr(identity, "_PACKAGE", str(package))
        monkeypatch.setattr(identity, "IMPORTED_NS", imported_ns or time.time_ns())
        monkeypatch.setattr(identity, "TICK_NS", tick_ns)
        return identity.compiler.__wrapped__()

    return find


def test_the_source_is_read_once(package, compiler, monkeypatch):
    first = compiler(package)
    monkeypatch.delattr(identity, "_file_digest")
    assert compiler(package) == first


def test_every_change_makes_another_compiler(package, compiler):
    seen = [compiler(package)]
    for change in (
        lambda: edit(package / "ops" / "table.py", "x = 2"),
        lambda: (package / "ops" / "table.py").rename(package / "table.py"),
        lambda: (package / "core.so").write_text("built"),
        lambda: (package / "table.py").unlink(),
    ):
        change()
        seen.append(compiler(package))
    assert len(set(seen)) == 5


def test_a_copy_elsewhere_is_the_same_compiler(package, compiler, tmp_path):
    copy = shutil.copytree(package, tmp_path / "copy")
    (copy / "__pycache__").mkdir()
    (copy / "__pycache__" / "table.pyc").write_text("bytecode")
    assert compiler(copy) == compiler(package)


def test_fresh_stamps_are_not_trusted(package, compiler, monkeypatch):
    stamps = list(identity._stamps(str(package)))
    monkeypatch.setattr(identity, "_stamps", lambda _: stamps)  # A clock too coarse to see the edit.
    first = compiler(package, tick_ns=10**12)
    edit(package / "ops" / "table.py", "x = 2")
    assert compiler(package, tick_ns=10**12) != first


def test_a_process_whose_source_was_edited_under_it_shares_nothing(package, compiler):
    old, imported = compiler(package), (package / "ops" / "table.py").stat().st_ctime_ns
    edit(package / "ops" / "table.py", "x = 2")
    assert compiler(package, imported) not in (old, compiler(package))


def test_a_package_that_cannot_be_listed_shares_nothing(package, compiler):
    assert compiler(package / "archive.zip") != compiler(package / "archive.zip")


@pytest.fixture
def asks_llvm(tmp_path, monkeypatch):
    """Whether a new process has to ask LLVM for the processor, on a machine whose files are in `tmp_path`."""
    real, answer, calls = jit._llvm, jit._description(), []
    (tmp_path / "cpuinfo").write_text(CPUINFO)
    (tmp_path / "binding").mkdir()
    (tmp_path / "binding" / "libllvmlite.so").write_text("one")
    llvmlite = ModuleSpec("llvmlite", None, origin=str(tmp_path / "__init__.py"))
    real()
    monkeypatch.setenv("LAZYARR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(identity, "_CPUINFO", str(tmp_path / "cpuinfo"))
    monkeypatch.setattr(identity.importlib.util, "find_spec", lambda _: llvmlite)
    monkeypatch.setattr(jit, "_llvm", lambda: calls.append(1) or real())

    def ask():
        calls.clear()
        assert jit._description.__wrapped__() == answer
        return bool(calls)

    assert [ask(), ask()] == [True, False]
    return ask


@on_linux
@pytest.mark.parametrize(
    ("old", "new", "asks"),
    [(" avx", "", True), ("model : 2", "model : 3", True), ("96.1", "", False), ("92.2", "", False)],
)
def test_the_processor_is_its_model_and_features_and_not_its_speed(asks_llvm, tmp_path, old, new, asks):
    (tmp_path / "cpuinfo").write_text(CPUINFO.replace(old, new))
    assert [asks_llvm(), asks_llvm()] == [asks, False]


@on_linux
def test_another_machine_emulator_or_llvmlite_asks_again(asks_llvm, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "uname", lambda: "another machine")
    assert asks_llvm()
    monkeypatch.setattr("numpy._core._multiarray_umath.__cpu_features__", {"SSE2": True})
    assert asks_llvm()
    edit(tmp_path / "binding" / "libllvmlite.so", "two")
    assert [asks_llvm(), asks_llvm()] == [True, False]


@on_linux
@pytest.mark.parametrize("hide", [os.unlink, lambda path: path.write_text("")])
def test_a_processor_that_cannot_be_told_is_never_remembered(asks_llvm, tmp_path, hide):
    hide(tmp_path / "cpuinfo")
    assert [asks_llvm(), asks_llvm()] == [True, True]
