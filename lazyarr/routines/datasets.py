"""`open` and `store`: the arrays of h5py, Zarr, netCDF4 and the like, block by block."""

from __future__ import annotations

import contextlib
import math
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from lazyarr.core.array import laid_out
from lazyarr.core.fingerprint import Graph
from lazyarr.core.recording import located
from lazyarr.engine import profiling
from lazyarr.engine.blocks import passes
from lazyarr.engine.blocks.sources import Dataset, Source, source_of
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array, is_pending
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.borrowing import protect_array
from lazyarr.frontend.exchange.mappings import chain_of
from lazyarr.frontend.recording.operands import as_array
from lazyarr.frontend.recording.placement import device_of
from lazyarr.frontend.recording.tracking import refuse_export
from lazyarr.graph.boxes import Box, extents
from lazyarr.graph.layout import dense
from lazyarr.graph.node import Node


def open(source: Any) -> Any:
    """A read-only array that reads `source` block by block, whenever a result is computed.

    `source` is anything with a shape, a dtype and slicing, such as a dataset of h5py, Zarr or netCDF4. It must stay
    open and unchanged until then. Masked elements are NaN.
    """
    # One of ours may be assigned a result that reads it, and would then wait for itself.
    array = source[...].copy() if isinstance(source, Array) else _reading(Source(source))
    array.flags.writeable = False
    return array


def _reading(source: Source) -> Any:
    size = math.prod(source.shape)
    if source.shape and policy.is_kernel_sized(size, source.dtype):
        return laid_out(source.node(), dense(source.shape))
    host = source.read(tuple(map(range, source.shape))).copy() if size else np.empty(source.shape, source.dtype)
    return memory.take_over(host)


def store(x: Any, target: Any) -> None:
    """Do `target[...] = x` block by block, for a target of the same shape such as a dataset of h5py, Zarr or netCDF4.

    If `x` reads the target, it goes to a temporary file first. Arrays that were opened on the target end with this.
    """
    array, dataset = as_array(_unwrapped(x)), Dataset(target)
    refuse_export([array])
    if not hasattr(target, "__setitem__"):
        raise TypeError(f"cannot store into this {type(target).__name__}, which takes no assignment")
    if not dataset.takes(array.shape):
        raise ValueError(f"cannot store an array of shape {array.shape} into one of shape {dataset.shape}")
    if isinstance(target, Array):
        target[...] = array
        return
    if not array.size:
        return
    if isinstance(target, np.ndarray):
        protect_array(target)
    readers = [source for source in list(Source.live) if source.is_same(target)]
    shares_file = _may_share_file(_unwrapped(x), target)
    if shares_file and not is_pending(array):
        array = _reading(Source(memory.read(array)))
    with contextlib.ExitStack() as stack:
        if is_pending(array):
            node, layout = located(array)
            passes.prepare([node], device_of(array))
            blocks = passes.blocks(node, layout, device_of(array), dataset)
            if shares_file or _may_read(node, readers, target):
                blocks = _spilled(blocks, stack.enter_context(tempfile.TemporaryFile()), array.dtype)
        else:
            blocks = iter([(tuple(map(range, array.shape)), np.asarray(memory.read(array)))])
        _write(blocks, dataset, readers, array.size)


def _unwrapped(x: Any) -> Any:
    """`asarray` would compute the array inside one of xarray's objects."""
    return x.data if hasattr(x, "get_axis_num") else x


def _may_read(node: Node, readers: list[Source], target: Any) -> bool:
    graph = Graph([node])
    if graph.borrows and _map_under(target) is not None:
        return True
    sources = filter(None, map(source_of, graph.nodes))
    return any(source in readers or _may_share_file(source.array, target) for source in sources)


def _may_share_file(a: Any, b: Any) -> bool:
    """Two maps of one file have different addresses. A file that has no name may be any."""
    maps = [x for x in (_map_under(a), _map_under(b)) if x is not None]
    names = [x.filename for x in maps if x.filename and os.path.exists(x.filename)]
    return len(maps) == 2 and (len(names) < 2 or os.path.samefile(*names))


def _map_under(x: Any) -> Any:
    return next((link for link in chain_of(x) or () if isinstance(link, np.memmap)), None)


def _spilled(blocks: Iterator[tuple[Box, Any]], file: Any, dtype: Any) -> Iterator[tuple[Box, Any]]:
    """The same blocks, all of which are computed before the first is given."""
    boxes = []
    for box, values in blocks:
        file.write(values.reshape(-1).view(np.uint8).data)
        boxes.append(box)
    file.seek(0)
    for box in boxes:
        values = np.empty(extents(box), dtype)
        file.readinto(values.reshape(-1).view(np.uint8).data)
        yield box, values


def _write(blocks: Iterator[tuple[Box, Any]], dataset: Dataset, readers: list[Source], size: int) -> None:
    done = 0
    try:
        for box, values in blocks:
            dataset.write(box, values)
            done += values.size
    except BaseException as error:
        error.add_note(f"store had written {done:,} of {size:,} elements")
        raise
    finally:
        for source in readers if done else ():
            source.overwritten_at = profiling.user_line()
