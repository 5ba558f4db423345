"""What differs between systems and builds of Python. `tools/emulate.py` and `tools/versions.py` run these on others."""

import ctypes
import marshal
import os
import subprocess
import sys
import sysconfig

import numpy as np
import pytest

import lazyarr as la
from lazyarr.ir.target import Target
from lazyarr.runtime import disk, jit, linker, loader
from tests.codegen.test_targets import every_kind

pytestmark = pytest.mark.cpu_only
free_threaded = pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")

WINDOWS = "x86_64-pc-windows-msvc-elf"
LARGE_FRAME = """
declare double @cbrt(double)
define double @entry(double %x) {
  %frame = alloca [20000 x double], align 64
  store volatile double %x, ptr %frame
  %y = load volatile double, ptr %frame
  %root = call double @cbrt(double %y)
  %result = fmul double %root, 1.25
  ret double %result
}"""


def call(code, x):
    return ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address)(x)


def symbols(source, target):
    image = linker.link(jit.compile_object(source, target))
    return {symbol for _, symbol, _ in marshal.loads(image.removeprefix(loader.MAGIC))[2]} - {""}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_a_large_frame_and_a_call_of_the_c_library_work():
    assert call(jit.load(jit.link(jit.compile_object(LARGE_FRAME, jit.host()))), 64.0) == pytest.approx(5)


WITHOUT_JITLINK = """
import ctypes, sys
from unittest import mock
from lazyarr.runtime import jit

machine_code = jit.compile_object(sys.argv[1], jit.host())
with mock.patch.object(sys, "platform", "win32"):
    jit._linker(0)
code = jit.load(machine_code)
print(round(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address)(64.0), 9))
"""


def test_llvm_links_without_jitlink_on_windows():
    """In a new process: that linker aborts if code and constants land 2 GB apart, as they may after other tests."""
    done = python("-c", WITHOUT_JITLINK, LARGE_FRAME)
    assert (done.returncode, done.stdout) == (0, "5.0\n"), done.stderr


@pytest.mark.parametrize("cpu, features, optimised", [("x86-64-v2", "", False), ("haswell", "+avx,+avx2,+fma", True)])
def test_kernels_for_windows_need_only_what_its_libraries_export(cpu, features, optimised, monkeypatch):
    """Nothing there has the compiler's own helpers, such as those for half floats and 128-bit integers."""
    target, needed = Target(WINDOWS, cpu, features, optimised), set()
    results = every_kind(la, la.asarray(np.linspace(0.1, 1, 40000)))
    jit.assembly("", target)  # Registers LLVM's other targets, while the host is still the host.
    needed |= symbols(LARGE_FRAME, target)
    monkeypatch.setattr(jit, "host", lambda: target)
    monkeypatch.setattr(jit, "assembly", lambda source, _: needed.update(symbols(source, target)) or "")
    la.explain(results).assembly()
    assert {name for name in needed if name.startswith("_") or not loader.address_of(name)} == {"__chkstk"}


@pytest.mark.parametrize("eager_size", [0, 8192])
@pytest.mark.parametrize("code", "iIlLqQ")
def test_integers_go_by_their_size_and_not_by_their_name_in_c(code, eager_size):
    values = np.random.default_rng(0).integers(0, 1000, 300_000).astype(code)
    starts = np.arange(0, values.size, 7)
    formulas = [
        lambda xp, x: xp.maximum.reduceat(x + 1, starts),
        lambda xp, x: xp.add.reduceat(x, starts, dtype=code),
        lambda xp, x: (x + 1).argmax(),
        lambda xp, x: (x.reshape(-1, 100) + 1).argmin(axis=0),
        lambda xp, x: xp.where(x > 500, x**3, xp.clip(x, 9, 99)),
        lambda xp, x: xp.sort(x),
    ]
    with la.config(eager_size=eager_size):
        for formula in formulas:
            got = np.asarray(formula(la, la.asarray(values)))
            np.testing.assert_array_equal(got, formula(np, values), strict=True)


@pytest.mark.parametrize(
    "platform, variable, folder",
    [
        ("linux", None, "~/.cache"),
        ("linux", "XDG_CACHE_HOME", "chosen"),
        ("darwin", None, "~/Library/Caches"),
        ("win32", "LOCALAPPDATA", "chosen"),
    ],
)
def test_the_cache_is_where_the_system_keeps_caches(platform, variable, folder, monkeypatch):
    for name in ("LAZYARR_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    if variable:
        monkeypatch.setenv(variable, folder)
    monkeypatch.setattr(sys, "platform", platform)
    assert disk.directory() == os.path.join(os.path.expanduser(folder), "lazyarr")


@free_threaded
def test_a_free_threaded_python_turns_the_gil_on():
    program = "import sys, numpy; print(sys._is_gil_enabled()); import lazyarr; print(sys._is_gil_enabled())"
    assert python("-c", program).stdout.split() == ["False", "True"]


@free_threaded
def test_a_python_that_may_not_turn_it_on_is_refused():
    assert "ImportError: lazyarr needs the GIL" in python("-X", "gil=0", "-c", "import lazyarr").stderr
