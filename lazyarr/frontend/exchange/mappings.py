"""Tells whether a mapped file is still what it was when an operation on it was recorded.

A kernel that read a file which has been cut short, or a mapping which has been closed, would end the process.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyarr.core.context import answers
from lazyarr.graph.node import Node
from lazyarr.ir.tuples import NamedTuple

# A file's time moves in ticks of up to this long, so a change within the tick of the one before would not show.
TICK_SECONDS = 0.01


class Stamp(NamedTuple):
    mapping: Any
    path: str | None
    size: int | None  # of the file. Memory that belongs to none has no size.
    inode: int | None
    modified: int | None


stamps: weakref.WeakKeyDictionary[Node, Stamp] = weakref.WeakKeyDictionary()  # of the nodes that read a mapping


def chain_of(memory: object) -> list[Any] | None:
    """What it is a view of, in turn, if that ends in a mapping."""
    chain: list[Any] = [memory]
    while (base := getattr(chain[-1], "obj" if type(chain[-1]) is memoryview else "base", None)) is not None:
        chain.append(base)
    return chain if "mmap" in sys.modules and isinstance(chain[-1], sys.modules["mmap"].mmap) else None


def stamp_of(memory: object) -> Stamp | None:
    if not (chain := chain_of(memory)):
        return None
    paths = [os.fspath(x.filename) for x in chain if isinstance(x, np.memmap) and x.filename and not x.flags.writeable]
    stamp = _stamp(chain[-1], paths[-1] if paths else None)
    if stamp.modified and 0 <= (age := time.time() - stamp.modified / 1e9) < TICK_SECONDS:
        time.sleep(TICK_SECONDS - age)
    return stamp


def _stamp(mapping: Any, path: str | None) -> Stamp:
    size = inode = modified = None
    with contextlib.suppress(OSError, ValueError):
        size = mapping.size()
        if path:
            status = os.stat(path)
            inode, modified = status.st_ino, status.st_mtime_ns
    return Stamp(mapping, path, size, inode, modified)


@answers
def check_files(nodes: Iterable[Node]) -> None:
    """A file that has been deleted or replaced by another lives on in its mapping."""
    for node in nodes if stamps else ():
        if old := stamps.get(node):
            name, now = old.path or "a mapping", _stamp(old.mapping, old.path)
            if old.mapping.closed:
                raise OSError(f"{name} was closed while a result that reads it was pending")
            if now.size != old.size or (now.inode == old.inode and now.modified != old.modified):
                raise OSError(
                    f"{name} has changed since a pending result read it: call `eval` on that before the change"
                )
