"""Runs NumPy's inner loops over strided operands, without NumPy's dispatch and iterator."""

cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred
from cpython.object cimport PyObject
from numpy cimport dtype
from libc.string cimport memcpy, memmove
from libc.stdlib cimport llabs

from lazyarr.core.api cimport MAX_AXES, move, new_array, value_of
from lazyarr.core.array cimport DTYPES, View, address, has_kernels, is_numpy, scalar_number, types
from lazyarr.core.buffer cimport reach
from lazyarr.core.layout cimport Layout, order_by_stride, step_along
from lazyarr.core.tracing cimport is_tracked

cdef extern from "<fenv.h>":
    enum:
        FE_DIVBYZERO, FE_OVERFLOW, FE_UNDERFLOW, FE_INVALID
    int fetestexcept(int) nogil
    int feclearexcept(int) nogil

cdef extern from "casts.h":
    InnerLoop CAST_LOOPS[24][24]

cdef extern from "numpy/ufuncobject.h":
    ctypedef struct Ufunc "PyUFuncObject":  # From NumPy 2.5 on, its own declaration for Cython lacks `types`.
        int nargs, ntypes
        const char* types
        void** functions
        void** data
    int PyUFunc_GiveFloatingpointErrors(const char* name, int flags) except -1

cnp.import_array()
cnp.import_ufunc()

cdef enum:
    ERRORS = FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID
    SHORT_ROW = 8  # A call for each such row costs more than a strided loop down the columns.


cdef bint describe(value, Operand* operand) noexcept:
    """False unless it is a number or a plain array, of a dtype that has kernels. It must outlive `operand`."""
    cdef View lazy
    operand.walk.ndim, operand.size, operand.unit, operand.data = 0, 1, 1, <char*>operand.word
    operand.is_array = operand.is_lazy = operand.is_our_scalar = False
    if is_numpy(value):
        describe_array(value, operand)
        return has_kernels((<cnp.ndarray>value).descr) and cnp.PyArray_ISALIGNED(<cnp.ndarray>value)
    if type(value) is float or type(value) is int or type(value) is complex:
        operand.type = WEAK_FLOAT if type(value) is float else WEAK_INT if type(value) is int else WEAK_COMPLEX
        return True
    if type(value) is bool:
        operand.type, operand.data[0] = cnp.NPY_BOOL, value is True
        return True
    if isinstance(value, View):
        lazy = <View>value
        if lazy._value is None:
            return describe_lazy(lazy, operand)
        operand.is_our_scalar, value = True, lazy._value
    operand.type, operand.data = scalar_number(value), value_of(value)
    operand.is_our_scalar |= operand.type >= 0 and (<PyObject*>value).ob_type != (<dtype>DTYPES[operand.type]).typeobj
    return operand.type >= 0


cdef void describe_array(array, Operand* operand) noexcept:
    cdef cnp.ndarray host = <cnp.ndarray>array
    cdef intp size = 1
    for axis in range(host.ndim):
        size *= host.shape[axis]
    operand.walk.ndim, operand.walk.extents, operand.walk.steps = host.ndim, host.shape, host.strides
    operand.unit, operand.size = 1, size
    operand.data, operand.type, operand.is_array = cnp.PyArray_BYTES(host), host.descr.type_num, True


cdef bint describe_lazy(View lazy, Operand* operand) noexcept:
    if lazy.storage is None or not has_kernels(lazy.type):
        return False
    operand.walk, operand.unit, operand.size = lazy.layout.walk, lazy.storage.node.dtype.itemsize, lazy.layout.size
    operand.type, operand.is_array, operand.is_lazy = lazy.type.type_num, True, True
    operand.is_our_scalar = type(lazy) is not types.lazy
    operand.data = NULL if is_tracked(lazy) else address(lazy)
    return not <size_t>operand.data & (lazy.type.alignment - 1)


cdef int run(InnerLoop loop, void* extra, Operand* operands, int count, Walk* nest, int* order) except -1:
    """Call `loop` for each row of `nest`, after merging the axes that every operand walks evenly."""
    cdef intp extents[MAX_AXES]
    cdef intp index[MAX_AXES]
    cdef intp steps[MAX_AXES][MAX_OPERANDS]
    cdef char* data[MAX_OPERANDS]
    cdef int depth = 0, axis, k
    cdef bint merges
    for axis in range(nest.ndim):
        extents[depth] = nest.extents[order[axis]]
        if extents[depth] == 0:
            return 0
        merges = depth > 0
        for k in range(count):
            steps[depth][k] = step_along(&operands[k].walk, order[axis], nest.ndim) * operands[k].unit
            merges = merges and steps[depth - 1][k] == steps[depth][k] * extents[depth]
        if merges and extents[depth] > 1:
            extents[depth - 1] *= extents[depth]
            steps[depth - 1] = steps[depth]
        elif extents[depth] > 1:
            index[depth] = 0
            depth += 1
    for k in range(count):
        data[k] = operands[k].data
        if not depth:
            extents[0], steps[0][k] = 1, (<dtype>DTYPES[operands[k].type]).itemsize
    cdef int inner = max(depth - 1, 0)
    if inner and extents[inner] < min(<intp>SHORT_ROW, extents[inner - 1]):
        inner -= 1
    while True:
        loop(data, extents + inner, steps[inner], extra)
        for axis in reversed(range(depth)):
            if axis != inner:
                index[axis] = index[axis] + 1 if index[axis] + 1 < extents[axis] else 0
                for k in range(count):
                    data[k] += steps[axis][k] * (1 if index[axis] else 1 - extents[axis])
                if index[axis]:
                    break
        else:
            return 0


cdef void copy_loop(char** data, const intp* count, const intp* steps, void* itemsize) noexcept nogil:
    cdef char* source = data[0]
    cdef char* target = data[1]
    cdef intp n = count[0], read = steps[0], write = steps[1], size = <intp>itemsize
    if read == write == size:
        memmove(target, source, n * size)
    elif read == 0 and write == size:  # A fill doubles what it has, and so runs at the speed of a copy.
        move(target, source, write)
        read = 1
        while read < n:
            memcpy(target + read * write, target, min(read, n - read, 1024) * write)
            read += min(read, 1024)
    else:
        for k in range(n):
            move(target + k * write, source + k * read, size)


cdef inline void choose(char** data, intp n, const intp* steps, intp size) noexcept nogil:
    mask, first, second, target = data[0], data[1], data[2], data[3]
    cdef intp a = steps[0], b = steps[1], c = steps[2], d = steps[3]
    for _ in range(n):  # Arithmetic picks the address, as a branch on a mask is unpredictable.
        move(target, second + ((first - second) & -<intp>(mask[0] != 0)), size)
        mask, first, second, target = mask + a, first + b, second + c, target + d


cdef void where_loop(char** data, const intp* count, const intp* steps, void* itemsize) noexcept nogil:
    if <intp>itemsize == 8:
        choose(data, count[0], steps, 8)
    else:
        choose(data, count[0], steps, <intp>itemsize)


cdef bint can_convert(int source, int target) noexcept:
    return source == target or CAST_LOOPS[source][target] != NULL


cdef InnerLoop cast_loop(int source, int target) noexcept:
    return CAST_LOOPS[source][target]


cdef int copy_into(Operand* target, Operand* source) except -1:
    """They do not overlap, and `can_convert`."""
    cdef int order[MAX_AXES]
    cdef Operand[2] pair = [source[0], target[0]]
    cdef InnerLoop loop = copy_loop if source.type == target.type else CAST_LOOPS[source.type][target.type]
    order_by_stride(&target.walk, order)
    return run(loop, <void*>(<dtype>DTYPES[source.type]).itemsize, pair, 2, &target.walk, order)


cdef object converted(Operand* operand, int type):
    """Point `operand` at a copy of its values as `type`, and return what keeps that alive."""
    cdef Operand source = operand[0]
    copy = new_array(<dtype>DTYPES[type], source.walk.ndim, source.walk.extents, NULL)
    describe_array(copy, operand)
    copy_into(operand, &source)
    return copy


cdef bint must_copy(Operand* source, Operand* target) noexcept:
    """Whether a loop could write an element of `source` before it has read it."""
    low, high = reach(&source.walk)
    first, last = reach(&target.walk)
    if (
        source.data + high * source.unit + (<dtype>DTYPES[source.type]).itemsize <= target.data + first * target.unit
        or target.data + last * target.unit + (<dtype>DTYPES[target.type]).itemsize <= source.data + low * source.unit
    ):
        return False
    for axis in range(target.walk.ndim):
        step = step_along(&source.walk, axis, target.walk.ndim) * source.unit
        if step != step_along(&target.walk, axis, target.walk.ndim) * target.unit:
            return True
    return source.data != target.data or source.type != target.type


cdef bint overlaps_itself(Walk* walk) noexcept:
    """True also of some interleavings that visit no element twice."""
    cdef int order[MAX_AXES]
    cdef intp reached = 0
    cdef int k
    order_by_stride(walk, order)
    for k in reversed(range(walk.ndim)):
        if walk.extents[order[k]] > 1:
            if llabs(walk.steps[order[k]]) <= reached:
                return True
            reached += llabs(walk.steps[order[k]]) * (walk.extents[order[k]] - 1)
    return False


def repeats_elements(Layout layout not None):
    return overlaps_itself(&layout.walk)


cdef struct Unary:
    InnerLoop function
    void* extra
    intp size  # of a result

cdef dict unaries = {}  # The bytes of each, which last for good.


cdef void unary_loop(char** data, const intp* count, const intp* steps, void* extra) noexcept nogil:
    """Gives one of NumPy's loops a dense output. With gaps, `negative`, `isnan` and others go wrong in 2.4."""
    cdef Unary* unary = <Unary*>extra
    if steps[1] == unary.size:
        unary.function(data, count, steps, unary.extra)
        return
    cdef double block[256]
    cdef char* pair[2]
    cdef intp gaps[2]
    cdef intp done = 0, n
    while done < count[0]:
        n = min(count[0] - done, <intp>sizeof(block) // unary.size)
        pair[0], pair[1], gaps[0], gaps[1] = data[0] + done * steps[0], <char*>block, steps[0], unary.size
        unary.function(pair, &n, gaps, unary.extra)
        pair[0], pair[1], gaps[0], gaps[1] = <char*>block, data[1] + done * steps[1], unary.size, steps[1]
        copy_loop(pair, &n, gaps, <void*>unary.size)
        done += n


cdef InnerLoop loop_of(ufunc, dtypes, void** extra) except? NULL:
    """The loop of a ufunc for the dtypes of its inputs and outputs. For `where` it is our own."""
    if not isinstance(ufunc, cnp.ufunc):
        extra[0] = <void*>(<dtype?>dtypes[1]).itemsize
        return where_loop
    cdef Unary unary
    cdef Ufunc* known = <Ufunc*><PyObject*>ufunc
    cdef bytes wanted = bytes([(<dtype?>type).type_num for type in dtypes])
    for k in range(known.ntypes):
        if known.types[k * known.nargs:(k + 1) * known.nargs] == wanted:
            extra[0] = known.data[k] if known.data else NULL
            if known.nargs > 2 or ufunc.signature is not None:
                return <InnerLoop><void*>known.functions[k]
            unary = Unary(<InnerLoop><void*>known.functions[k], extra[0], (<dtype>dtypes[1]).itemsize)
            packed = (<char*>&unary)[:sizeof(unary)]
            packed = unaries.setdefault(packed, packed)
            extra[0] = <char*>packed
            return unary_loop
    return NULL


cdef void clear_flags() noexcept:
    if fetestexcept(ERRORS):
        feclearexcept(ERRORS)


cdef int report_flags(const char* name) except -1:
    """Warn or raise as `errstate` says. A loop may also have set an exception, as for a negative integer power."""
    cdef int raised = fetestexcept(ERRORS), flags = 0
    if PyErr_Occurred():
        return -1
    if raised:
        feclearexcept(ERRORS)
        flags = (1 if raised & FE_DIVBYZERO else 0) | (2 if raised & FE_OVERFLOW else 0)
        flags |= (4 if raised & FE_UNDERFLOW else 0) | (8 if raised & FE_INVALID else 0)
        PyUFunc_GiveFloatingpointErrors(name, flags)
