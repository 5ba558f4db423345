"""The host's memory: the process's pool, and room for work that cannot fail cleanly once it has begun."""

from __future__ import annotations

import struct
import sys
from typing import TYPE_CHECKING, Any

from lazyarr.core.buffer import adopt as adopt
from lazyarr.core.buffer import allocate as allocate
from lazyarr.core.context import asks
from lazyarr.core.pool import Pool
from lazyarr.core.shortage import has_room, offer_to_numpy

if TYPE_CHECKING:
    from numpy.typing import NDArray

IMPORT_BYTES = 4 << 20  # for one of our modules, with those of the standard library that it imports

pack_word = struct.Struct("QQ").pack  # an address, and the size in bytes that checked mode tests against


def require_room(nbytes: int, purpose: str, unwritten: int = 0) -> None:
    """So many bytes to write to, beside address space that stays `unwritten`, which a limit on data does not count."""
    if not _fits(nbytes, unwritten):
        pool.idle.clear()
        if not _fits(nbytes, unwritten):
            raise MemoryError(f"unable to allocate {nbytes + unwritten:,} bytes to {purpose}")


def _fits(nbytes: int, unwritten: int) -> bool:
    if not has_room(nbytes):
        return False
    if unwritten:
        import mmap

        try:
            mmap.mmap(-1, nbytes + unwritten, access=mmap.ACCESS_READ).close()
        except OSError:
            return False
    return True


class RoomToImport:
    """Finds no module. Most of ours load on demand, and a library that cannot be mapped would be an `ImportError`."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("lazyarr."):
            require_room(IMPORT_BYTES, f"import {name}")


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


pool = Pool()
asks.lend = pool.lend
offer_to_numpy(pool.idle)
sys.meta_path.insert(0, RoomToImport)
