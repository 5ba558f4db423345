"""Type checkers see NumPy's names as NumPy has them, and our own."""

import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lazyarr as la

PACKAGE = Path(la.__file__).parent
STUBBED = sorted(".".join(x.parent.relative_to(PACKAGE).parts) for x in PACKAGE.rglob("__init__.pyi"))

NUMPYS = """
from numpy.typing import NDArray

import LIBRARY as np
import LIBRARY.typing as npt
from LIBRARY import float64, pi, sin
from LIBRARY.lib.stride_tricks import sliding_window_view
from LIBRARY.linalg import norm
from LIBRARY.random import Generator


def smooth(x: NDArray[float64], width: int) -> npt.NDArray[np.float64]:
    return np.asarray(sliding_window_view(x, width).mean(axis=1), dtype=np.float64)


def noise(rng: Generator, like: np.ndarray[tuple[int, ...], np.dtype[np.float64]]) -> NDArray[np.float64]:
    return rng.normal(size=like.shape)


rng: np.random.Generator = np.random.default_rng(0).spawn(1)[0]
t = reveal_type(np.linspace(0, 2 * pi, 100))
wave = reveal_type(smooth(sin(t) + noise(rng, np.zeros(100)), 5))
reveal_type(np.fft.rfft(wave))
reveal_type(norm(wave))
reveal_type(np.linalg.eigh(np.eye(3)))
reveal_type(np.random.rand(3))
reveal_type(np.add.reduce)
reveal_type(np.vectorize(abs))
"""
OURS = """
from typing import assert_type

import lazyarr as np
import lazyarr.linalg
from lazyarr.fft import rftt  # type: ignore[attr-defined]
from lazyarr.typing import NDArray


@np.fuse
def double(x: NDArray[np.float64]) -> NDArray[np.float64]:
    return x + x


with np.config(device="cpu"), np.profile() as profile:
    x = assert_type(double(np.ones(3)), NDArray[np.float64])
    np.eval(x)
    assert_type(np.get((x, 1.5)), tuple[NDArray[np.float64], float])
assert_type(np.devices(), list[str])
np.random.counter_rng(0).normall()  # type: ignore[attr-defined]
np.config(thread=1)  # type: ignore[call-arg]
np.sinn(x)  # type: ignore[attr-defined]
np.random.randd(3)  # type: ignore[attr-defined]
np.linalg.nrom(x)  # type: ignore[attr-defined]
lazyarr.linalg.nrom(x)  # type: ignore[attr-defined]
"""


@pytest.mark.skipif(np.__version__.startswith("2.1."), reason="mypy finds no names in `from numpy import *`")
def test_mypy_sees_numpys_types_and_ours_and_rejects_misspellings(tmp_path):
    pytest.importorskip("mypy")
    scripts = {
        "before.py": NUMPYS.replace("LIBRARY", "numpy"),
        "after.py": NUMPYS.replace("LIBRARY", "lazyarr"),
        "ours.py": OURS + "".join(f"np.{name}\n" for name in set(dir(la)) - set(dir(np))),
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(text)
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        *scripts,
    ]  # Strictly, an ignore that is not needed is an error.
    environment = os.environ | {"PYTHONPATH": str(PACKAGE.parent)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    before, after = (re.findall(rf"^{name}\.py(.*)", done.stdout, re.M) for name in ("before", "after"))
    assert before == after and len(after) == NUMPYS.count("reveal_type")


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", STUBBED)
def test_a_stub_does_not_hide_its_module(name):
    assert dir(importlib.import_module(f"lazyarr.{name}")) == dir(importlib.import_module(f"numpy.{name}"))


@pytest.mark.parametrize("name", ["linspace", "sort", "linalg.norm", "fft.rfft", "random.default_rng"])
def test_a_function_has_numpys_signature_and_docstring(name):
    ours, numpys = eval(f"la.{name}"), eval(f"np.{name}")
    assert ours.__doc__ == numpys.__doc__ and inspect.signature(ours) == inspect.signature(numpys)
