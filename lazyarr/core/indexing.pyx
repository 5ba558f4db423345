"""`a[key]` and `a[key] = value` for integers, slices, `None` and `...`."""

cimport numpy as cnp
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyObject
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.string cimport memcpy

from lazyarr.core cimport clock, context
from lazyarr.core.api cimport (
    MAX_AXES, PyArray_Scalar, PySequence_Fast_ITEMS, intp, is_numpy_integer, move, numpys_set_item
)
from lazyarr.core.array cimport (
    DTYPES, View, address, empty_view, has_kernels, is_numpy, new_scalar, retagged, types, view_of, view_on
)
from lazyarr.core.calls cimport Routine, call
from lazyarr.core.context cimport SLOW, asks, current, limits, readers
from lazyarr.core.layout cimport Layout, Walk, copied, size_of, walk_of
from lazyarr.core.limits cimport is_row, postpones
from lazyarr.core.loops cimport Operand, describe, describe_array
from lazyarr.core.node cimport pack_plainly
from lazyarr.core.picking cimport picked
from lazyarr.core.reading cimport read
from lazyarr.core.tracing cimport is_tracked
from lazyarr.core.writing cimport can_write_now, write

cdef extern from "Python.h":
    """
    #if PY_VERSION_HEX < 0x030C0000
    #define PyUnstable_Long_IsCompact(number) ((size_t)(Py_SIZE(number) + 1) < 3)
    #define PyUnstable_Long_CompactValue(number) (Py_SIZE(number) * (Py_ssize_t)(number)->ob_digit[0])
    #endif
    static inline Py_ssize_t as_index(PyObject* number) {  /* clipped to the range of its type */
        int is_short = PyLong_CheckExact(number) && PyUnstable_Long_IsCompact((PyLongObject*)number);
        return is_short ? PyUnstable_Long_CompactValue((PyLongObject*)number) : PyNumber_AsSsize_t(number, NULL);
    }
    #define IS_ODD(bound) ((bound) != Py_None && !PyLong_CheckExact(bound))
    static inline int has_odd_bounds(PyObject* item) {
        PySliceObject* slice = (PySliceObject*)item;
        return IS_ODD(slice->start) || IS_ODD(slice->stop) || IS_ODD(slice->step);
    }
    """
    Py_ssize_t as_index(object number) except? -1
    bint has_odd_bounds(object item)

cnp.import_array()

cdef enum Found:
    NOTHING  # The key is of another kind, or wrong.
    ELEMENT
    PART


cdef struct Part:
    Walk walk
    intp offset
    intp extents[MAX_AXES]
    intp steps[MAX_AXES]


cdef Found narrow(Walk* whole, key, Part* part) except *:
    cdef PyObject* only = <PyObject*>key
    cdef PyObject** items = PySequence_Fast_ITEMS(key) if type(key) is tuple else &only
    cdef Py_ssize_t count = len(<tuple>key) if type(key) is tuple else 1, start, stop, step, extent, k
    cdef int axis = 0, ndim = 0, ellipses = 0, integers = 0, unnamed = whole.ndim
    cdef bint has_objects = False
    cdef Part kept
    if count > 2 * MAX_AXES:
        return NOTHING
    for k in range(count):
        item = <object>items[k]
        if type(item) is int or (type(item) is not slice and is_numpy_integer(item) and PyIndex_Check(item)):
            integers += 1
        elif item is Ellipsis:
            ellipses += 1
        elif type(item) is slice:
            has_objects |= has_odd_bounds(item)
        elif item is not None:
            return NOTHING
        unnamed -= item is not None and item is not Ellipsis
    if unnamed < 0 or ellipses > 1 or count - ellipses - integers + unnamed > MAX_AXES:
        return NOTHING
    cdef intp* extents = whole.extents
    cdef intp* steps = whole.steps
    if has_objects:  # Their `__index__` may free the shape of a real ndarray.
        extents = <intp*>memcpy(kept.extents, extents, whole.ndim * sizeof(intp))
        steps = <intp*>memcpy(kept.steps, steps, whole.ndim * sizeof(intp))
    part.offset = 0
    for k in range(count + 1 - ellipses):
        item = <object>items[k] if k < count else Ellipsis
        if item is None:
            part.extents[ndim], part.steps[ndim], ndim = 1, 0, ndim + 1
        elif item is Ellipsis:
            for _ in range(unnamed):
                part.extents[ndim], part.steps[ndim] = extents[axis], steps[axis]
                ndim, axis = ndim + 1, axis + 1
        elif type(item) is slice:
            PySlice_Unpack(item, &start, &stop, &step)
            extent = PySlice_AdjustIndices(extents[axis], &start, &stop, step)
            part.offset += start * steps[axis] if extent else 0
            part.extents[ndim], part.steps[ndim] = extent, steps[axis] * (step if extent else 1)
            ndim, axis = ndim + 1, axis + 1
        else:
            start = as_index(item)
            if not -extents[axis] <= start < extents[axis]:
                return NOTHING
            part.offset += (start + extents[axis] if start < 0 else start) * steps[axis]
            axis += 1
    part.walk = walk_of(ndim, part.extents, part.steps)
    return PART if ndim or ellipses else ELEMENT


def narrowed(Layout layout not None, key):
    """None unless the key is basic and right."""
    cdef Part part
    return copied(&part.walk, layout.offset + part.offset) if narrow(&layout.walk, key, &part) else None


cdef object get_item(array, key):
    return _timed_get(array, key) if clock.running else _get(array, key)


cdef int set_item(array, key, value) except -1:
    return _timed_set(array, key, value) if clock.running else _set(array, key, value)


cdef object _timed_get(array, key):
    """To take a view of a lazy array counts as recording."""
    cdef clock.Mark mark = clock.begin()
    item = None
    try:
        item = _get(array, key)
        return item
    finally:
        clock.end_call(mark, clock.RECORDING if type(item) is types.lazy else clock.NUMPY)


cdef int _timed_set(array, key, value) except -1:
    cdef clock.Mark mark = clock.begin()
    try:
        _set(array, key, value)
    finally:
        clock.end_call(mark, clock.NUMPY)


cdef object plain_key(key):
    """With NumPy's integers in place of lazy ones, such as a recorded `argmin`."""
    if type(key) is tuple:
        for item in <tuple>key:
            if type(item) is types.lazy_scalars["i"]:
                return tuple([each if type(each) is tuple else plain_key(each) for each in <tuple>key])
    elif type(key) is types.lazy_scalars["i"]:
        return read(key)
    return key


cdef object _get(array, key):
    cdef Part part
    cdef Operand whole
    cdef cnp.ndarray host
    cdef View lazy
    cdef char* start
    if type(array) is types.lazy:
        lazy = <View>array
        if lazy.storage is None:
            lazy.resolve()
        layout = lazy.layout  # An index may run any code.
        found = narrow(&layout.walk, key, &part)
        if found == PART:
            return _view(lazy, copied(&part.walk, layout.offset + part.offset))
        is_plain = layout is lazy.layout and has_kernels(lazy.type)
        start = address(lazy) if is_plain and not is_tracked(lazy) else NULL
        if found == ELEMENT and start:
            return new_scalar(lazy.type.type_num, start + part.offset * lazy.storage.node.dtype.itemsize, False)
        if found == ELEMENT and limits.only_cpu and not is_tracked(lazy):
            return read(view_of(lazy, copied(&part.walk, layout.offset + part.offset)))[()]
    else:
        host = <cnp.ndarray>array
        describe_array(host, &whole)
        found = narrow(&whole.walk, key, &part)
        if found == PART:
            return retagged(view_on(host, part.walk.ndim, part.extents, part.steps, whole.data + part.offset))
        if found == ELEMENT and has_kernels(host.descr):
            return new_scalar(whole.type, whole.data + part.offset, False)
        if found == ELEMENT:
            return PyArray_Scalar(whole.data + part.offset, host.descr, host)
    if not found and not is_tracked(array) and (other := plain_key(key)) is not key:
        return _get(array, other)
    cdef PyObject* args[2]
    args[:] = [<PyObject*>array, <PyObject*>key]
    value = picked(array, key) if is_numpy(key) or type(key) is types.lazy else SLOW
    return call(<Routine>asks.get_item, args, 2, NULL) if value is SLOW else value


cdef object _view(View array, Layout layout):
    if not layout.size:
        return empty_view(array, &layout.walk, True)
    cdef View view = view_of(array, layout)
    if view.storage.node.buffer is None and layout.size >= current().eager_size and is_row(view):
        postpones([array], limits.row_streak)
    return view


cdef int _set(array, key, value) except -1:
    cdef Part part
    cdef Operand whole, source
    cdef Layout layout = None
    if type(array) is types.lazy:
        if (<View>array).storage is None:
            (<View>array).resolve()
        layout = (<View>array).layout
        found = narrow(&layout.walk, key, &part)
    else:
        describe_array(array, &whole)
        found = narrow(&whole.walk, key, &part)
        if whole.type == cnp.NPY_OBJECT and (found == ELEMENT or not isinstance(value, View)):
            return numpys_set_item(array, key, value)  # It takes arrays themselves, not their values.
    if not found and not is_tracked(array) and (other := plain_key(key)) is not key:
        return _set(array, other, value)
    if found == ELEMENT and _set_element(array, part.offset, value):
        return 0
    if found and describe(value, &source) and (found == PART or not source.walk.ndim):
        if layout is not None:
            target = view_of(array, copied(&part.walk, layout.offset + part.offset))
        else:
            target = view_on(array, part.walk.ndim, part.extents, part.steps, whole.data + part.offset)
        if size_of(&part.walk) and write(target, value):
            return 0
        if size_of(&part.walk) and layout is not None and not (is_tracked(array) or is_tracked(value)):
            asks.assign(target, value, False)
            return 0
    if layout is None and not (readers or isinstance(value, View)):
        return numpys_set_item(array, key, value)
    cdef PyObject* args[3]
    args[:], target = [<PyObject*>array, <PyObject*>key, <PyObject*>value], None
    call(<Routine>asks.set_item, args, 3, NULL)


cdef inline bint _set_element(array, intp offset, number) except -1:
    """Without the view that any other write takes."""
    cdef Operand whole, source
    if not (describe(array, &whole) and (not whole.is_lazy or current().eager_size)):
        return False
    if pack_plainly(number, whole.type, <char*>source.word):
        source.data = <char*>source.word
    elif not describe(number, &source) or source.is_array or source.type != whole.type:
        return False
    if not can_write_now(array, &whole):
        return False
    context.looks += 1
    move(whole.data + offset * whole.unit, source.data, (<cnp.dtype>DTYPES[whole.type]).itemsize)
    return True
