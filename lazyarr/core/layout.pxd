cimport cython

from lazyarr.core.api cimport intp


cdef struct Walk:  # extents and strides that belong to a layout, or to one of NumPy's arrays
    int ndim
    intp* extents
    intp* steps


@cython.final
@cython.no_gc
cdef class Layout:
    cdef Walk walk
    cdef readonly intp offset, size
    cdef bint in_order
    cdef intp room[8]  # for the extents and strides of up to four axes
    cdef tuple known_shape, known_strides

    cdef Layout done(self)
    cpdef bint covers(self, intp size) noexcept
    cpdef Layout collapsed(self)
    cdef bint equals(self, Layout other) noexcept
    cdef Layout walked(self, Walk* nest, int* order)


cdef Layout blank(int ndim)
cdef Layout copied(Walk* walk, intp offset)
cdef Layout packed_in(Walk* nest, int* order)
cdef Layout dense_in(Walk* nest, int* order)
cdef bint broadcast(Walk* nest, Walk* walk) noexcept
cdef bint fits(Walk* walk, Walk* nest) noexcept
cdef void agree_on_order(int ndim, Walk* walks, int count, int* order) noexcept
cdef void order_by_stride(Walk* walk, int* order) noexcept
cdef int read_order(order, int ndim, int* axes) except -1
cpdef Layout dense(shape)
cpdef Layout box_in(Layout region, Layout whole)


cdef inline intp step_along(Walk* walk, int axis, int ndim) noexcept nogil:
    """The stride on one of the `ndim` axes that the walk is broadcast to."""
    axis -= ndim - walk.ndim
    return 0 if axis < 0 or walk.extents[axis] == 1 else walk.steps[axis]


cdef inline Walk walk_of(int ndim, intp* extents, intp* steps) noexcept nogil:
    return Walk(ndim, extents, steps)


cdef inline intp size_of(Walk* walk) except -1:
    cdef intp size = 1
    for axis in range(walk.ndim):
        if <size_t>(size | walk.extents[axis]) >> 31 and not 0 <= <double>size * walk.extents[axis] < 2.0**63:
            raise ValueError("array is too big; `arr.size` is larger than the maximum possible size.")
        size *= walk.extents[axis]
    return size


cdef inline bint is_c_order(int* order, int ndim) noexcept:
    for k in range(ndim):
        if order[k] != k:
            return False
    return True
