"""The shortcuts of functions other than ufuncs: full reductions, products, views, `zeros`, `asarray` and `get`."""

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport isfinite
from libc.string cimport memcpy, memset

from lazyarr.core cimport context
from lazyarr.core.api cimport (
    MAX_AXES, InnerLoop, PyDataType_GetArrFuncs, PyObject_Vectorcall, PySequence_Fast_ITEMS, array_on, elements,
    intp, new_array
)
from lazyarr.core.array cimport DTYPES, View, empty_view, is_numpy, new_scalar, plain_copy, retagged, types, view_of
from lazyarr.core.calls cimport Routine, Shortcut
from lazyarr.core.context cimport SLOW, current, errors_raise, limits
from lazyarr.core.layout cimport Layout, Walk, copied, packed_in, walk_of
from lazyarr.core.limits cimport is_modest
from lazyarr.core.loops cimport Operand, clear_flags, describe, loop_of, report_flags
from lazyarr.core.node cimport pack, pack_plainly
from lazyarr.core.reading cimport compute_modest
from lazyarr.core.recipes cimport call_or_replay
from lazyarr.core.ufuncs cimport Elementwise, Loop, new_result

import numpy as np

cnp.import_array()


cdef bint is_small_run(PyObject** args, intp count, PyObject* names, Operand* array, intp* step) except -1:
    """Whether the only argument is a small array at hand, whose elements lie `step` bytes apart in C order."""
    if count != 1 or names or not (describe(<object>args[0], array) and array.data and array.walk.ndim):
        return False
    step[0] = (<cnp.dtype>DTYPES[array.type]).itemsize
    if array.walk.ndim == 1:
        step[0] = array.walk.steps[0] * array.unit
    elif array.is_lazy or not cnp.PyArray_IS_C_CONTIGUOUS(<cnp.ndarray>args[0]):
        return False
    return 0 < array.size < current().eager_size


cdef class Reduction(Shortcut):
    """By a ufunc, for arrays of the dtypes in `codes`. Those of a `mean` are doubles."""

    cdef Elementwise combine
    cdef object identity
    cdef bytes codes
    cdef bint mean

    def __init__(self, ufunc, str codes, bint mean=False):
        self.combine, self.identity, self.codes, self.mean = Elementwise(ufunc, 2), ufunc.identity, codes.encode(), mean

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        cdef Operand pair[2]
        cdef double total[2]
        cdef intp[3] steps = [0, 0, 0]
        if not is_small_run(args, count, names, pair, steps + 1):
            return SLOW
        cdef cnp.dtype type = <cnp.dtype>DTYPES[pair[0].type]
        pair[1].type = pair[0].type
        cdef Loop loop = self.combine.loop_for(pair) if type.type in self.codes else None
        if loop is None or not loop.function:
            return SLOW
        cdef char* data[3]
        data[:] = [<char*>total, pair[0].data, <char*>total]
        cdef intp length = pair[0].size
        if self.identity is None:
            memcpy(total, data[1], type.itemsize)
            data[1], length = data[1] + steps[1], length - 1
        else:
            pack(self.identity, type, <char*>total)
        clear_flags()
        loop.function(data, &length, steps, loop.extra)
        report_flags("reduce")
        if self.mean:
            total[0] /= length
        return new_scalar(pair[0].type, <char*>total, True)


cdef class Position(Shortcut):
    cdef bint largest

    def __init__(self, bint largest):
        self.largest = largest

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        cdef Operand array
        cdef intp step, found
        if not is_small_run(args, count, names, &array, &step) or step != (<cnp.dtype>DTYPES[array.type]).itemsize:
            return SLOW
        functions = PyDataType_GetArrFuncs(<cnp.dtype>DTYPES[array.type])
        (functions.argmax if self.largest else functions.argmin)(array.data, array.size, &found, NULL)
        return new_scalar(cnp.NPY_INTP, <char*>&found, True)


cdef class Product(Shortcut):
    """Of floats that are at hand, or modest. Small ones call the loop of `matmul`, which calls BLAS.

    `dot` has the same bits only for two vectors with rising addresses.
    """

    cdef InnerLoop loops[2]
    cdef bint is_dot

    def __init__(self, bint is_dot):
        cdef void* unused
        self.is_dot = is_dot
        for k in range(2):
            self.loops[k] = loop_of(np.matmul, [DTYPES[cnp.NPY_FLOAT + k]] * 3, &unused)

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        cdef Operand a, b, c
        cdef intp limit = current().eager_size
        if count != 2 or names or not (describe(<object>args[0], &a) and describe(<object>args[1], &b)):
            return SLOW
        if not (limit and a.walk.ndim and b.walk.ndim and cnp.NPY_FLOAT <= max(a.type, b.type) <= cnp.NPY_CDOUBLE):
            return SLOW
        cdef intp terms = a.walk.extents[a.walk.ndim - 1]
        cdef bint is_stack = a.walk.ndim > 2 or b.walk.ndim > 2, is_for_blas = terms > limits.blas_terms or not is_stack
        if is_for_blas and not (a.data and b.data):
            compute_modest(args, 2)
            if not (describe(<object>args[0], &a) and describe(<object>args[1], &b)):
                return SLOW
        if not (a.data and b.data):
            return SLOW
        is_for_blas &= terms > 1 and (is_modest(max(a.size, b.size)) or (a.type == b.type and not is_stack))
        if is_stack or a.type not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
            return routine.at_once(args, count, names, 2) if is_for_blas else SLOW
        if terms != b.walk.extents[0]:
            return SLOW
        cdef bint has_rows = a.walk.ndim == 2, has_columns = b.walk.ndim == 2
        cdef intp rows = a.walk.extents[0] if has_rows else 1, columns = b.walk.extents[1] if has_columns else 1
        cdef intp[4] sizes = [1, rows, b.walk.extents[0], columns]
        cdef intp item = (<cnp.dtype>DTYPES[a.type]).itemsize
        cdef intp[9] steps = [
            0, 0, 0,
            a.walk.steps[0] * a.unit * has_rows, a.walk.steps[has_rows] * a.unit,
            b.walk.steps[0] * b.unit, b.walk.steps[has_columns] * b.unit * has_columns,
            item * columns * has_rows, item * has_columns,
        ]
        cdef bint is_small = max(a.size, b.size, rows * columns) < limit
        cdef bint alike = not self.is_dot or not (has_rows or has_columns or steps[4] <= 0 or steps[5] <= 0)
        cdef InnerLoop loop = self.loops[a.type - cnp.NPY_FLOAT]
        if loop == NULL or not (is_small and alike and a.type == b.type and sizes[2] > 1 and rows and columns):
            return routine.at_once(args, count, names, 2) if is_for_blas else SLOW
        context.looks += 1
        cdef intp[2] extents = [rows if has_rows else columns, columns]
        cdef Walk nest = walk_of(has_rows + has_columns, extents, NULL)
        value = new_result(&c, a.type, &nest, [0, 1], True)
        cdef char* data[3]
        data[:] = [a.data, b.data, c.data]
        clear_flags()
        loop(data, sizes, steps, NULL)
        report_flags("dot" if self.is_dot else "matmul")
        return new_scalar(a.type, c.data, True) if value is None else value


cdef class Cross(Shortcut):
    """Of vectors of doubles, or small stacks of them. Unless all of the result is finite, NumPy does it and warns."""

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        cdef Operand pair[2]
        cdef intp[2] extents = [0, 3], below = [0, 0]
        cdef double u[2][3]
        cdef int k, axis
        if count != 2 or names or errors_raise():
            return SLOW
        for k in range(2):
            if not (describe(<object>args[k], pair + k) and pair[k].data and pair[k].type == cnp.NPY_DOUBLE):
                return SLOW
            walk = pair[k].walk
            if not (0 < walk.ndim < 3 == walk.extents[walk.ndim - 1] and 0 < pair[k].size < current().eager_size):
                return SLOW
            if walk.ndim == 2:
                if extents[0] not in (0, walk.extents[0]):
                    return SLOW
                extents[0], below[k] = walk.extents[0], walk.steps[0]
        context.looks += 1
        cdef cnp.ndarray made = new_array(FLOAT64, 1 + (extents[0] > 0), extents + (extents[0] == 0), NULL)
        cdef double* target = <double*>cnp.PyArray_DATA(made)
        for row in range(max(extents[0], 1)):
            for k in range(2):
                for axis in range(3):
                    at = row * below[k] + axis * pair[k].walk.steps[pair[k].walk.ndim - 1]
                    u[k][axis] = (<double*>(pair[k].data + at * pair[k].unit))[0]
            for axis in range(3):
                target[axis] = u[0][(axis + 1) % 3] * u[1][(axis + 2) % 3] - u[0][(axis + 2) % 3] * u[1][(axis + 1) % 3]
                if not isfinite(target[axis]):
                    return SLOW
            target += 3
        return retagged(made)


cdef cnp.dtype FLOAT64 = DTYPES[cnp.NPY_DOUBLE]
cdef cnp.dtype NO_BYTES = np.dtype([("nothing", "u1", (0,))])  # NumPy 2.1 takes a plain V0 to be of unknown size.
# No view of an outline may start at address 0, as NumPy would give that memory of its own.
cdef char* ORIGIN = <char*>(<size_t>1 << 8 * sizeof(size_t) - 2)


cdef class Outline(Shortcut):
    """Lets one of NumPy's functions work out the layouts of its views, and raise its own errors.

    It gets an array with the layout of ours, whose elements have no bytes. One that `reshapes` needs a dense array.
    """

    cdef bint reshapes

    def __init__(self, bint reshapes=False):
        self.reshapes = reshapes

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        cdef intp total = count + (len(<tuple>names) if names else 0)
        if not count or type(<object>args[0]) is not types.lazy:
            return SLOW
        cdef View array = <View>args[0]
        cdef list values = [<object>args[k] for k in range(total)]
        for k in range(1, total):
            if isinstance(values[k], View) or (self.reshapes and (names or isinstance(values[k], str))):
                return SLOW
        array.resolve()
        cdef Layout layout = array.layout
        if not layout.size or (self.reshapes and not layout.in_order):
            return SLOW
        cdef intp* steps = NULL if self.reshapes else layout.walk.steps
        values[0] = array_on(NO_BYTES, layout.walk.ndim, layout.walk.extents, steps, ORIGIN, cnp.NPY_ARRAY_WRITEABLE)
        outlines = PyObject_Vectorcall(routine.numpy, PySequence_Fast_ITEMS(values), count, names)
        if type(outlines) is not tuple and type(outlines) is not list:
            return self.real(outlines, array, values[0])
        views = [self.real(outline, array, values[0]) for outline in outlines]
        return SLOW if any([view is SLOW for view in views]) else type(outlines)(views)

    cdef object real(self, outline, View array, whole):
        if outline is whole:
            return array
        if not is_numpy(outline) or (<cnp.ndarray>outline).descr is not NO_BYTES:
            return SLOW
        cdef Walk walk = walk_of(cnp.PyArray_NDIM(outline), cnp.PyArray_DIMS(outline), cnp.PyArray_STRIDES(outline))
        cdef Layout layout = packed_in(&walk, NULL) if self.reshapes else copied(&walk, 0)
        layout.offset = array.layout.offset + (0 if self.reshapes else cnp.PyArray_BYTES(outline) - ORIGIN)
        if not layout.size:
            return empty_view(array, &walk, cnp.PyArray_ISWRITEABLE(outline))
        return view_of(array, layout, cnp.PyArray_ISWRITEABLE(outline))


cdef class Conversion(Shortcut):
    """For `array` and its relatives. NumPy converts Python's data and our small arrays, but its own need a snapshot.

    One that `keeps` returns an array of ours as it is. With an `order` it must be dense in that order.
    """

    cdef bint keeps, copies
    cdef int dense  # NumPy's flag

    def __init__(self, bint keeps, bint copies=False, order=None):
        self.keeps, self.copies = keeps, copies
        self.dense = {"C": cnp.NPY_ARRAY_C_CONTIGUOUS, "F": cnp.NPY_ARRAY_F_CONTIGUOUS, None: 0}[order]

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        if not count:
            return SLOW
        source = <object>args[0]
        cdef intp more = count - 1 + (len(<tuple>names) if names else 0)
        if type(source) is types.host and more <= 1 and (not names or <tuple>names == ("dtype",)):
            host = <cnp.ndarray>source
            if not more or <object>args[1] is host.descr or (<object>args[1] is float and host.descr is FLOAT64):
                if self.keeps and (not self.dense or (host.ndim and cnp.PyArray_CHKFLAGS(host, self.dense))):
                    return source
                if self.copies and elements(host) < current().eager_size:
                    return retagged(plain_copy(host))
        elif self.keeps and not (more or self.dense) and type(source) is types.lazy:
            return source
        if type(source) is list or type(source) is types.host or type(source) in (tuple, float, int, range):
            value = routine.at_once(args, count, names, 0)
            if value is not SLOW:
                return value
        return call_or_replay(routine.general, args, count, names)


cdef class Blank(Shortcut):
    """A small array of doubles: `zeros`, `ones`, or with NaN `empty`."""

    cdef double value

    def __init__(self, double value):
        self.value = value

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        cdef intp extents[MAX_AXES]
        if count != 1 or names:
            return SLOW
        cdef bint is_tuple = type(<object>args[0]) is tuple
        cdef intp ndim = len(<tuple>args[0]) if is_tuple else 1, limit = current().eager_size, size = 1
        for axis in range(min(ndim, MAX_AXES + 1)):
            extent = (<tuple>args[0])[axis] if is_tuple else <object>args[0]
            if axis == MAX_AXES or not pack_plainly(extent, cnp.NPY_INT64, <char*>(extents + axis)):
                return SLOW
            if extents[axis] <= 0 or <double>size * extents[axis] >= limit:
                return SLOW
            size *= extents[axis]
        if not ndim:
            return SLOW
        cdef cnp.ndarray made = new_array(FLOAT64, ndim, extents, NULL)
        if self.value == 0:
            memset(cnp.PyArray_DATA(made), 0, size * sizeof(double))
        for k in range(size if self.value > 0 else 0):
            (<double*>cnp.PyArray_DATA(made))[k] = self.value
        return retagged(made)
