"""What cached code depends on beside its kernel: our compiler, LLVM and the processor. Each is cheap to tell."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import itertools
import os
import sys
import time
from collections.abc import Iterator

import numpy as np

from lazyarr.runtime import IMPORTED_NS, disk

# Two edits this close may leave a file with the same times, on the coarsest of file systems.
TICK_NS = 2_000_000_000
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_CODE = (".py", ".pyc", ".so", ".pyd")
_CPUINFO = "/proc/cpuinfo"
_SPEEDS = (b"cpu mhz", b"bogomips", b"clock")  # its lines that vary on one processor


def _stamps(folder: str) -> Iterator[tuple[str, int, int, int]]:
    """The path, size and times of each file of code. A tool can put mtime back after an edit, but not ctime."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(_CODE) and entry.is_file():
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _stamps(entry.path)


@functools.cache
def compiler() -> bytes:
    """Follows from all of lazyarr's code, wherever it is installed. Where NumPy's releases differ, ours follows.

    A process that cannot tell from the files what it is running shares nothing with others.
    """
    with contextlib.suppress(OSError):
        if code := _code_digest():
            return code + np.__version__.encode()
    return os.urandom(32)


def _code_digest() -> bytes | None:
    stamps, now = sorted(_stamps(_PACKAGE)), time.time_ns()
    times = [x for stamp in stamps for x in stamp[2:]]
    if not stamps or any(IMPORTED_NS < x <= now for x in times):
        return None

    def read() -> bytes:
        return disk.digest(b"".join(_file_digest(path) for path, *_ in stamps))

    # Reading the files takes several times as long as listing them, so the digest is kept under their stamps.
    return disk.fetch(repr(stamps).encode(), read, disk.RECORDS)[0] if max(times) < now - TICK_NS else read()


def _file_digest(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return disk.digest(path.removeprefix(_PACKAGE).encode(errors="replace") + file.readall())


def machine() -> bytes | None:
    """Differs wherever LLVM could describe itself or the processor differently, or is None if we cannot be sure.

    Linux lists the model and the features. The machine's name stands in for those that it does not list, and NumPy has
    asked the processor itself, which may have less under an emulator or after a virtual machine has moved.
    """
    llvmlite = importlib.util.find_spec("llvmlite")
    if sys.platform != "linux" or not llvmlite or not llvmlite.origin:
        return None
    try:
        installation = sorted(_stamps(os.path.join(os.path.dirname(llvmlite.origin), "binding")))
        with open(_CPUINFO, "rb") as file:
            first_core = [x for x in itertools.takewhile(bytes.strip, file) if not x.lower().startswith(_SPEEDS)]
    except OSError:
        return None
    features = getattr(sys.modules.get("numpy._core._multiarray_umath"), "__cpu_features__", None)
    return repr((installation, first_core, os.uname(), features)).encode() if first_core and features else None
