"""Machine code, cached in memory and on disk by what it was made from."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

from lazyarr.codegen.target import Target
from lazyarr.runtime import jit

MAX_LOADED = 512
MAX_DISK_BYTES = 1 << 26  # about ten thousand kernels
SUFFIX = ".lazyarr-kernel"
_CHECKSUM_BYTES = 32
_loaded: OrderedDict[Hashable, jit.Code] = OrderedDict()


def directory() -> Path:
    if chosen := os.environ.get("LAZYARR_CACHE_DIR"):
        return Path(chosen)
    root = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(root or os.path.expanduser("~/.cache"), "lazyarr")


@functools.cache
def _compiler() -> bytes:
    """Identifies all code that turns a key into machine code. Where NumPy's releases differ, ours follows."""
    package, digest = Path(__file__).parents[1], hashlib.sha256(np.__version__.encode())
    for part in ("ir", "ops", "codegen", "runtime", "extending"):
        for path in sorted((package / part).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def machine_code(key: Hashable, target: Target, source: Callable[[], str]) -> tuple[jit.Code, bool]:
    """The code for `key`, whose repr must say all that `source` depends on, and whether it had to be compiled."""
    if code := _loaded.get((key, target)):
        _loaded.move_to_end((key, target))
        return code, False
    content, compiled = binary((key, target, jit.version()), lambda: jit.compile_object(source(), target))
    code = _loaded[key, target] = jit.load(content)
    if len(_loaded) > MAX_LOADED:
        _loaded.popitem(last=False)
    return code, compiled


def binary(key: Hashable, build: Callable[[], bytes]) -> tuple[bytes, bool]:
    """What is on disk for `key`, which names the compiler too, or else `build()`; and whether it was built."""
    path = directory() / (hashlib.sha256(_compiler() + repr(key).encode()).hexdigest() + SUFFIX)
    if found := _read(path):
        return found, False
    _write(path, built := build())
    return built, True


def _read(path: Path) -> bytes | None:
    """An entry is code that this process will run, so one that another user could have written is passed over."""
    try:
        with open(path, "rb") as file:
            status, content = os.fstat(file.fileno()), file.read()
    except OSError:
        return None
    private = sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
    checksum, binary = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return binary if private and checksum == _checksum(path, binary) else None


def _checksum(path: Path, binary: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + binary).digest()


def _write(path: Path, binary: bytes) -> None:
    """The cache is disposable: a failed write costs a compile, and a torn one fails its checksum."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.name.startswith("00"):  # one write in 256, however short-lived the processes are
            _trim(path.parent)
        path.unlink(missing_ok=True)
        with open(path, "xb", opener=functools.partial(os.open, mode=0o600)) as file:
            file.write(_checksum(path, binary) + binary)


def _trim(folder: Path) -> None:
    """Delete the oldest entries beyond the cap. The folder may hold other files, which are not ours to touch."""
    with os.scandir(folder) as files:  # A list of them all takes a kilobyte for each, which Python then keeps.
        if sum(file.stat().st_size for file in files if file.name.endswith(SUFFIX)) <= MAX_DISK_BYTES:
            return
    entries = [(status.st_mtime, status.st_size, path) for path in folder.glob(f"*{SUFFIX}") if (status := path.stat())]
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_DISK_BYTES:
            path.unlink(missing_ok=True)
