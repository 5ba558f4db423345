"""`a[key]` at once, for one array of integers or one mask on the first axis. These loops are leaner than NumPy's."""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from lazyarr.core cimport context
from lazyarr.core.api cimport MAX_AXES, intp, move, new_array
from lazyarr.core.array cimport DTYPES, has_kernels, laid_out, retagged
from lazyarr.core.buffer cimport Buffer, allocate
from lazyarr.core.context cimport SLOW, current
from lazyarr.core.layout cimport Layout, Walk, packed_in, size_of, walk_of
from lazyarr.core.limits cimport is_modest
from lazyarr.core.loops cimport Operand, describe, describe_array
from lazyarr.core.node cimport in_memory
from lazyarr.core.reading cimport compute_modest

cnp.import_array()

cdef uint64_t ALL_TRUE = 0x0101010101010101


cdef struct Rows:  # of an array: the dense runs of bytes that its first index picks
    char* data
    intp count, step, nbytes


cdef bint as_rows(Operand* array, int axes, Rows* rows) noexcept:
    """False unless the first `axes` axes are walked evenly, and the others are dense."""
    cdef intp size = (<cnp.dtype>DTYPES[array.type]).itemsize
    cdef int axis
    rows[0] = Rows(array.data, 1, 0, size)
    for axis in reversed(range(array.walk.ndim)):
        extent, step = array.walk.extents[axis], array.walk.steps[axis] * array.unit
        if axis >= axes and (extent == 1 or step == rows.nbytes):
            rows.nbytes *= extent
        elif axis < axes and (extent == 1 or rows.count == 1 or step == rows.step * rows.count):
            rows.step, rows.count = step if rows.count == 1 else rows.step, rows.count * extent
        else:
            return False
    return True


cdef object picked(array, key):
    """`SLOW` unless the result is modest. A large mask is left too, since its selection may never be compacted."""
    cdef Operand table, index
    cdef Rows rows, places
    cdef PyObject* both[2]
    if not (describe(array, &table) and describe(key, &index) and table.walk.ndim and index.walk.ndim and table.size):
        return SLOW
    cdef bint is_mask = index.type == cnp.NPY_BOOL
    cdef intp limit = current().eager_size, count = index.size, row = table.size // table.walk.extents[0]
    if (index.walk.ndim != 1 or count != table.walk.extents[0] or table.size >= limit) if is_mask else (
        index.type != cnp.NPY_INTP or not is_modest(<intp>min(<double>count * row, 1e18))
    ):
        return SLOW
    if count * row >= limit and not (table.data and index.data):
        both[:] = [<PyObject*>array, <PyObject*>key]
        compute_modest(both, 2)
        if not (describe(array, &table) and describe(key, &index)):
            return SLOW
    if not (table.data and index.data and as_rows(&table, 1, &rows) and as_rows(&index, index.walk.ndim, &places)):
        return SLOW
    if index.walk.ndim + table.walk.ndim > MAX_AXES:
        return SLOW
    context.looks += 1
    cdef intp extents[MAX_AXES]
    cdef Walk shape = walk_of(index.walk.ndim + table.walk.ndim - 1, extents, NULL)
    memcpy(extents, index.walk.extents, index.walk.ndim * sizeof(intp))
    memcpy(extents + index.walk.ndim, table.walk.extents + 1, (table.walk.ndim - 1) * sizeof(intp))
    if is_mask:
        extents[0] = count_true(&places)
    cdef cnp.dtype type = <cnp.dtype>DTYPES[table.type]
    cdef Layout layout
    cdef Buffer buffer
    if size_of(&shape) < limit:
        value = new_array(type, shape.ndim, extents, NULL)
        if is_mask:
            compact(&rows, &places, cnp.PyArray_BYTES(value), extents[0])
        return retagged(value) if is_mask or gather(&rows, &places, cnp.PyArray_BYTES(value)) else SLOW
    buffer, layout = allocate(count * rows.nbytes), packed_in(&shape, NULL)
    # A large buffer comes from Python, where another thread may have written to an operand.
    if not (describe(array, &table) and describe(key, &index)) or table.data != rows.data or index.data != places.data:
        return SLOW
    return laid_out(in_memory(buffer, layout, type), layout) if gather(&rows, &places, buffer.data) else SLOW


cdef bint gather(Rows* rows, Rows* places, char* target) noexcept:
    """False if an index is out of bounds."""
    if rows.nbytes == 8:
        return gather_sized(rows[0], places[0], target, 8)
    if rows.nbytes == 24:
        return gather_sized(rows[0], places[0], target, 24)
    return gather_sized(rows[0], places[0], target, rows.nbytes)


cdef inline bint gather_sized(Rows rows, Rows places, char* target, intp nbytes) noexcept:
    for k in range(places.count):
        at = (<intp*>(places.data + k * places.step))[0]
        at += rows.count if at < 0 else 0
        if <size_t>at >= <size_t>rows.count:
            return False
        move(target + k * nbytes, rows.data + at * rows.step, nbytes)
    return True


cdef intp count_true(Rows* mask) noexcept:
    cdef intp count = 0, first = 0
    cdef unsigned char some
    while mask.step == 1 and first + 128 <= mask.count:  # Bytes count on vectors.
        some = 0
        for k in range(128):
            some += mask.data[first + k] != 0
        count, first = count + some, first + 128
    for at in range(first, mask.count):
        count += mask.data[at * mask.step] != 0
    return count


cdef void compact(Rows* rows, Rows* mask, char* target, intp count) noexcept:
    if rows.nbytes == 8:
        compact_sized(rows[0], mask[0], target, count, 8)
    elif rows.nbytes == 16:
        compact_sized(rows[0], mask[0], target, count, 16)
    else:
        compact_sized(rows[0], mask[0], target, count, rows.nbytes)


cdef inline void compact_sized(Rows rows, Rows mask, char* target, intp count, intp nbytes) noexcept:
    """Eight rows that are all kept or all dropped take one test. Any other is written, and kept only if we move on."""
    cdef intp found = 0, k = 0, stop
    cdef uint64_t eight
    while found < count and k < mask.count:
        eight, stop = 2, min(k + 8, mask.count)
        if mask.step == 1 and stop == k + 8:
            memcpy(&eight, mask.data + k, 8)
        if eight == ALL_TRUE and rows.step == nbytes and found + 8 <= count:
            memcpy(target + found * nbytes, rows.data + k * nbytes, 8 * nbytes)
            found += 8
        elif eight:
            while found < count and k < stop:
                move(target + found * nbytes, rows.data + k * rows.step, nbytes)
                found, k = found + (mask.data[k * mask.step] != 0), k + 1
        k = stop


def compacted(cnp.ndarray values not None, cnp.ndarray mask not None):
    """`values[mask]` in recycled memory, and its length. None unless their memory is walked in that order."""
    cdef Operand table, chosen
    cdef Rows rows, places
    if (<object>values).shape[:mask.ndim] != (<object>mask).shape or not has_kernels(values.descr):
        raise ValueError("a mask must have the shape of the leading axes of its values")
    describe_array(values, &table)
    describe_array(mask, &chosen)
    if not (as_rows(&table, mask.ndim, &rows) and as_rows(&chosen, mask.ndim, &places)):
        return None
    cdef intp count = count_true(&places)
    cdef Buffer buffer = allocate(count * rows.nbytes)
    compact(&rows, &places, buffer.data, count)
    return buffer, count
