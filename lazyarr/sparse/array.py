"""The sparse array that users hold, and the functions that make one."""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import lazyarr
from lazyarr.compact.array import CompactArray
from lazyarr.compact.functions import Cast
from lazyarr.compact.windows import Indices
from lazyarr.core.context import current, lock
from lazyarr.engine import profiling
from lazyarr.engine.settings import working_on
from lazyarr.frontend.array import Array, Compact
from lazyarr.frontend.exchange.pickling import opened
from lazyarr.graph.layout import Shape
from lazyarr.ops.elements import COMPUTED, DType
from lazyarr.sparse import storing
from lazyarr.sparse.blocks import Blocks, Grid
from lazyarr.sparse.elements import Elements
from lazyarr.sparse.fields import Box, Dense, Field, Mapped, Stored
from lazyarr.sparse.shifts import Shift

la: Any = lazyarr

VERSION = 1  # of pickles
# The side of a block unless the user says, by the number of axes. A row is at least one vector of float32.
SIDES = {1: 1024, 2: 32, 3: 8}
# The table has an entry for each block, active or not. A default block grows until there are no more than these.
USUAL_BLOCKS, MAX_BLOCKS = 1 << 24, 1 << 28
# A write of less than this share of the stored elements goes into them in place, rather than computing them anew.
POINT_SHARE = 64
# These give the same floats in a kernel as in NumPy.
_EXACT = {np.add, np.subtract, np.multiply, np.negative, np.abs, np.square, np.maximum, np.minimum, np.clip, np.where}
_EXACT_ON_CPU = _EXACT | {np.divide, np.sqrt}


class SparseArray(CompactArray):
    """An array of which only the active blocks are stored. `asarray`, `zeros` and `full` make one."""

    __module__ = "lazyarr.sparse"

    @property
    def _field(self) -> Field:
        """The values of this view."""
        with lock:
            field: Field = self._content.latest
            self._holder.content, window = field, self._window
        if self._is_whole:
            return field
        if window.ranges != tuple(map(range, field.shape)):
            field = field.shifted(list(map(Shift.taking, window.ranges)))
        return field if window.is_upright else _rearranged(field.stored(), window)

    @property
    def _stored(self) -> Stored:
        with working_on(self.device):
            return self._field.stored()

    @property
    def _grid(self) -> Grid:
        grid: Grid = self._holder.content.grid
        if self._is_whole:
            return grid
        return Grid(self.shape, tuple(1 if axis is None else grid.block[axis] for axis in self._window.axes))

    @property
    def block(self) -> Shape:
        """The shape of a block."""
        return self._grid.block

    @property
    def fill_value(self) -> Any:
        """The value of every element outside the active blocks."""
        return self._stored.settled().fill[0]

    @property
    def density(self) -> float:
        """The fraction of the blocks that are active."""
        stored = self._stored
        return int(stored.blocks.real.sum()) / int(stored.table.size)

    @property
    def nbytes(self) -> int:
        """The memory of the stored blocks and of the tables that find them."""
        stored = self._stored
        return sum(int(x.nbytes) for x in (stored.data, stored.table, stored.blocks.keys, stored.blocks.places))

    @property
    def origins(self) -> Any:
        """The index of the first element of each active block, in a row each."""
        return la.array(self._stored.blocks.origins, device=self.device)

    def prune(self) -> Self:
        """Free the blocks that hold only the fill, and return the array. On a view it prunes the whole array."""
        with working_on(self.device), lock:
            self._holder.content = storing.pruned(self._content.stored())
        return self

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array` of the elements that are not zero."""
        import scipy.sparse

        if self.ndim != 2 or self.fill_value != 0:
            raise ValueError(f"SciPy's matrices have 2 axes and the fill 0, not {self.ndim} and {self.fill_value}")
        points = storing.nonzero(self._stored)
        return scipy.sparse.csr_array((la.get(self[points]), points), self.shape)

    def copy(self, order: Any = "K") -> Self:
        with working_on(self.device):
            return type(self)(self._field, self.dtype)

    def __repr__(self) -> str:
        return (
            f"<sparse array of shape {self.shape} and dtype {self.dtype}: {self.density:.1%} of its blocks of "
            f"{self.block} are active, and the fill is {self.fill_value}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        stored = self._stored
        real, data = stored.blocks.real, la.get(stored.data)
        fields = {"keys": stored.blocks.keys[real], "blocks": data[real], "fill": data[0].reshape(-1)[:1].copy()}
        return {"version": VERSION, "shape": self.shape, **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = opened(state, VERSION, "sparse array")
        values, fill = np.asarray(state["blocks"]), np.asarray(state["fill"])
        blocks = Blocks.around(_grid(state["shape"], values.shape[1:]), np.asarray(state["keys"]))
        data = np.full(blocks.shape, fill[0])
        data[blocks.real] = values
        CompactArray.__init__(self, Stored(blocks, data, fill), fill.dtype)

    # The operations of the storage

    def _parts(self) -> list[Array]:
        return [self._stored.data]

    @contextlib.contextmanager
    def _running_dense(self, name: str) -> Iterator[None]:
        nbytes = self.size * self.dtype.itemsize
        try:
            np.empty(nbytes, np.uint8)  # Untouched, it costs nothing.
        except (MemoryError, ValueError):
            raise MemoryError(
                f"{name} has no sparse form, and the dense array of shape {self.shape} would take {nbytes:,} bytes"
            ) from None
        with profiling.fallback(f"dense {name}"):
            yield

    def _values(self) -> Any:
        return storing.to_dense(self._stored)

    def _at(self, points: Sequence[Indices]) -> Any:
        stored = self._content.stored()
        return stored.data.reshape(-1)[storing.positions(stored, points)]

    def _lend(self, indices: Any) -> tuple[Stored, Elements]:
        old = self._content.stored()
        own, grid = old.moved(old.blocks, old.data, old.table), old.grid
        table, data = la.array(own.table.ravel()), own.data.reshape(len(own.data), -1)
        data.flags.writeable = self._holder.is_writable
        return own, Elements(indices, grid.shape, grid.block, la.array(own.blocks.origins), grid.counts, table, data)

    def _writes_points(self) -> bool:
        field = self._content.latest
        return POINT_SHARE * self.size <= (field.data.size if isinstance(field, Stored) else POINT_SHARE)

    def _put(self, points: Sequence[Indices], values: Any) -> None:
        # Once the old content has gone, nothing shares the data unless somebody still reads that.
        stored = self._holder.content = storing.activated(self._content.stored(), points)
        stored.data.reshape(-1)[storing.positions(stored, points)] = values

    def _write(self, value: Any) -> None:
        old, window = self._content.latest, self._window
        box, is_part = Grid(window.box, old.grid.block), window.ranges != tuple(map(range, old.shape))
        old = old.settled() if is_part else old
        if isinstance(value, SparseArray) and value.block == self.block and window.is_upright:
            new = value._field
        elif value.size == 1 and not isinstance(value, Compact):
            new = Stored.empty(box, np.array(value).reshape(1))
        else:
            dense = value._dense("setitem") if isinstance(value, Compact) else la.asarray(value)
            new = storing.from_dense(box, window.upright(la.broadcast_to(dense, self.shape)), old.fill)
        if is_part:
            new = new.settled().shifted(list(map(Shift.placing, window.ranges, old.shape)), again=False)
            inside = Box(old.grid, window.ranges, activates=bool(storing.differs(new.fill, old.fill)))
            new = Mapped(np.where, [inside, new, old], old.fill, is_exact=True)
        self._holder.content = new

    def _map(self, function: Callable[..., Any], operands: Sequence[Any], dtype: DType) -> Any:
        grid = self._grid
        args = [_argument(x, grid) for x in operands]
        # A kernel also computes elements that the array does not have, and only this one can fail on them.
        if getattr(function, "func", function) is np.power and dtype.kind == "i" and isinstance(args[1], Field):
            return NotImplemented
        if Dense in map(type, args):
            args = [x.settled() if isinstance(x, Field) else x for x in args]
            fills = _outside(function, args)
            fill = np.array(fills[(slice(1),) * fills.ndim]).reshape(1)
            if storing.differs(fills, fill[0]).any():
                return NotImplemented
        else:
            fill = _outside(function, args)
        return SparseArray(Mapped(function, args, fill, _rounds_as_numpy(function, self, dtype)), dtype)

    def _reduce(self, ufunc: np.ufunc, axes: tuple[int, ...], dtype: DType) -> Any:
        return storing.reduced(self._stored, ufunc, axes, dtype) if ufunc in storing.REDUCTIONS else NotImplemented

    def _rolled(self, shift: int, axis: int) -> Self:
        shifts = [Shift.rolling(shift, n) if k == axis else Shift.taking(range(n)) for k, n in enumerate(self.shape)]
        return type(self)(self._field.shifted(shifts), self.dtype)

    def _nonzero(self) -> Any:
        stored = self._stored.settled()
        return NotImplemented if stored.fill[0] else tuple(map(la.asarray, storing.nonzero(stored)))

    def _filled(self, value: Any, dtype: DType) -> Any:
        return full(self.shape, value, dtype, block=self.block)


def _argument(operand: Any, grid: Grid) -> Any:
    """A dense mask has a fill after all, as it would if it were made by a comparison of a sparse array."""
    if isinstance(operand, SparseArray) and operand._grid == grid:
        return operand._field
    if not getattr(operand, "ndim", 0):
        return operand
    values = operand._dense("broadcast") if isinstance(operand, Compact) else la.asarray(operand)
    if values.dtype == bool and values.shape == grid.shape:
        return storing.from_dense(grid, values, np.zeros(1, bool))
    return Dense(grid, values)


def _rounds_as_numpy(function: Any, source: SparseArray, result: DType) -> bool:
    if function in (_EXACT_ON_CPU if source.device == "cpu" else _EXACT):
        is_relaxed = current().mode.fast_math and result.kind == "f"
        return source.dtype.kind != "c" and result.kind != "c" and not is_relaxed
    return isinstance(function, Cast) or result.kind in "biu"


@np.errstate(all="ignore")
def _outside(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """Its values outside the active blocks."""
    return function(*[x.values if isinstance(x, Dense) else x.fill if isinstance(x, Field) else x for x in args])


def _rearranged(stored: Stored, window: Any) -> Stored:
    """With the axes of a view."""
    rows, data = window.arrange(stored.table), window.arrange(stored.data, leading=1)
    keys = np.full_like(stored.blocks.keys, -1)
    keys[rows[rows != 0]] = np.flatnonzero(rows)
    return stored.moved(Blocks(Grid(window.shape, data.shape[1:]), keys), data)


def _grid(shape: Any, block: Any) -> Grid:
    shape = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    if not shape or min(shape) < 1:
        raise ValueError(f"a sparse array needs at least one axis and one element, and the shape {shape} has not")
    if block is None:
        side = SIDES.get(sum(extent > 8 for extent in shape), 8 if len(shape) < 4 else 4)
        while (
            math.prod((grid := Grid(shape, tuple(min(side, n) for n in shape))).counts) > USUAL_BLOCKS and side < 1024
        ):
            side *= 2
    else:
        grid = Grid(shape, tuple(map(operator.index, block if np.iterable(block) else [block] * len(shape))))
    if len(grid.block) != len(shape) or min(grid.block) < 1:
        raise ValueError(f"block must be a positive integer, or one for each of the {len(shape)} axes, not {block}")
    if math.prod(grid.counts) > MAX_BLOCKS:
        raise ValueError(
            f"the shape {shape} has {math.prod(grid.counts):,} blocks of {grid.block}, and at most {MAX_BLOCKS:,} "
            "are possible: choose larger ones"
        )
    return grid


def _fill(value: Any, dtype: Any) -> NDArray[Any]:
    dtype = np.dtype(dtype).newbyteorder("=")
    if dtype not in COMPUTED:
        raise TypeError(f"a sparse array holds booleans or numbers of at most 64 bits a part, not {dtype}")
    if np.ndim(value):
        raise ValueError(f"the fill must be one number, not an array of shape {np.shape(value)}")
    fill = np.empty(1, dtype)
    fill[0] = value
    return fill


def full(shape: Any, fill: Any, dtype: Any = None, block: Any = None) -> SparseArray:
    """An array without active blocks. `block` is the side of a block, or its shape."""
    value = _fill(fill, np.asarray(fill).dtype if dtype is None else dtype)
    return SparseArray(Stored.empty(_grid(shape, block), value), value.dtype)


def zeros(shape: Any, dtype: Any = float, block: Any = None) -> SparseArray:
    """An array of zeros without active blocks. `block` is the side of a block, or its shape."""
    return full(shape, 0, np.dtype(dtype), block)


def asarray(x: Any, block: Any = None, fill: Any = 0) -> SparseArray:
    """The blocks of `x` that hold anything but `fill`. `x` is an array of any kind, or one of SciPy's matrices."""
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x):
        return _from_scipy(x, block, fill)
    if isinstance(x, SparseArray):
        block = x.block if block is None else block
        if _grid(x.shape, block).block == x.block and not storing.differs(
            x._stored.settled().fill, _fill(fill, x.dtype)
        ):
            return x
    with working_on(x.device) if isinstance(x, Array | CompactArray) else contextlib.nullcontext():
        values = la.asarray(x)
        value = _fill(fill, values.dtype)
        grid = _grid(values.shape, block)
        return SparseArray(storing.from_dense(grid, values.astype(value.dtype, copy=False), value), value.dtype)


def _from_scipy(matrix: Any, block: Any, fill: Any) -> SparseArray:
    if fill != 0:
        raise ValueError(f"the fill of one of SciPy's matrices is 0, not {fill}")
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    array = zeros(entries.shape, entries.dtype, block)
    array[tuple(entries.coords)] = entries.data
    return array
