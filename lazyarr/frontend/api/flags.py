"""`ndarray.flags`."""

from __future__ import annotations

from typing import Any

from lazyarr.core.reading import in_storage
from lazyarr.core.storage import State
from lazyarr.frontend.array import Lazy

_LETTERS = {"C": "c_contiguous", "F": "f_contiguous", "O": "owndata", "W": "writeable", "A": "aligned"}
_LETTERS |= {"X": "writebackifcopy", "CONTIGUOUS": "c_contiguous", "FORTRAN": "f_contiguous"}
_ABBREVIATIONS = _LETTERS | {"B": "behaved", "CA": "carray", "FA": "farray"}
_BITS = {"c_contiguous": 1, "f_contiguous": 2, "owndata": 4, "aligned": 256, "writeable": 1024}


class Flags:
    """NumPy's flags, told from the layout without computing anything."""

    __slots__ = ("_array",)

    def __init__(self, array: Lazy) -> None:
        self._array = array

    def _is_dense(self, fortran: bool) -> bool:
        array = self._array
        layout = array._layout.transposed(range(array.ndim)[::-1]) if fortran else array._layout
        return (not array._part or array.size == 1) and layout.is_dense()

    c_contiguous = contiguous = property(lambda self: self._is_dense(False))
    f_contiguous = fortran = property(lambda self: self._is_dense(True))
    forc = property(lambda self: self.f_contiguous or self.c_contiguous)
    fnc = property(lambda self: self.f_contiguous and not self.c_contiguous)
    owndata = property(lambda self: self._array._owner is None)
    writebackifcopy = property(lambda self: False)
    behaved = property(lambda self: self.aligned and self.writeable)
    carray = property(lambda self: self.behaved and self.c_contiguous)
    farray = property(lambda self: self.behaved and self.fnc)
    num = property(lambda self: sum(bit * getattr(self, name) for name, bit in _BITS.items()))

    @property
    def aligned(self) -> bool:
        return self._array._storage.state != State.PINNED or bool(in_storage(self._array).flags.aligned)

    @property
    def writeable(self) -> bool:
        return bool(self._array._writeable)

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        array = self._array
        is_of_read_only = isinstance(array._owner, Lazy) and not array._owner._writeable
        is_of_read_only |= array._storage.state == State.PINNED and not array._storage.node.buffer.writable
        if allowed and is_of_read_only:
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        array._writeable = bool(allowed)

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self, _ABBREVIATIONS.get(name) or name.lower())
        except AttributeError:
            raise KeyError("Unknown flag") from None

    def __setitem__(self, name: str, value: bool) -> None:
        setattr(self, _LETTERS.get(name) or name.lower(), value)

    def __eq__(self, other: object) -> bool:
        return bool(self.num == getattr(other, "num", None))

    def __repr__(self) -> str:
        return "".join(f"  {name.upper()} : {getattr(self, name)}\n" for name in dict.fromkeys(_LETTERS.values()))
