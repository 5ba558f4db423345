"""Puts linked machine code into this process's memory, without LLVM."""

from __future__ import annotations

import ctypes
import functools
import marshal
import mmap
import os
import struct

from lazyarr.ir.tuples import NamedTuple
from lazyarr.runtime.memory import require_room

MAGIC = b"lazyarr image"


class Code(NamedTuple):
    """A function in memory. It is unloaded when `owner` dies."""

    address: int
    owner: object


def image(content: bytes, entry: int, pointers: list[tuple[int, str, int]]) -> bytes:
    """Code and constants that work at the start of any page, with the entry point at offset `entry`.

    Only `pointers` are left to fill. Each is an offset in `content`, a symbol of the process, and a number to add to
    its address. The symbol "" is the start of the image.
    """
    return MAGIC + marshal.dumps((content, entry, pointers))


def load(image: bytes) -> Code:
    """Each image has its own pages, so that none is made writable while another thread runs in it."""
    content, entry, pointers = marshal.loads(image.removeprefix(MAGIC))
    require_room(len(content), "load a kernel")
    # The system merges neighbours that are private, which keeps us far from its limit on the number of mappings.
    pages = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    pages.write(content)
    for offset, symbol, addend in pointers:
        struct.pack_into("Q", pages, offset, (_address(symbol) if symbol else start) + addend)
    # On AArch64, Linux brings the instruction cache up to date when a page first becomes executable.
    if _process().mprotect(ctypes.c_void_p(start), ctypes.c_size_t(len(content)), mmap.PROT_READ | mmap.PROT_EXEC):
        error = ctypes.get_errno()
        raise OSError(error, f"cannot make a kernel executable: {os.strerror(error)}")
    return Code(start + entry, pages)


@functools.cache
def _process() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _address(symbol: str) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.in_dll(_process(), symbol))
    except ValueError:
        raise RuntimeError(f"a kernel needs the symbol {symbol!r}, which this process does not have") from None
