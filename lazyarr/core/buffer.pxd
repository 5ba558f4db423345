cimport cython
from numpy cimport dtype, ndarray

from lazyarr.core.api cimport intp
from lazyarr.core.layout cimport Layout, Walk

cpdef enum:
    POOLED_BYTES = 1 << 18  # Below this the C allocator recycles memory well enough.
    ALIGNMENT = 64


@cython.final
@cython.no_gc
cdef class Buffer:
    cdef char* data
    cdef readonly intp nbytes
    cdef readonly object owner  # It keeps the memory alive. Without one, the memory is the buffer's own.
    cdef void* block
    cdef intp nodes  # how many have it for their values
    cdef object on_release  # is called with the owner when the buffer dies
    cdef readonly bint borrowed  # Someone else may write to it.
    cdef public bint lasting  # It counts as shared, whoever holds it.
    cdef readonly bint writable

    cdef ndarray strided(self, dtype type, Layout layout, intp unit, intp shift, bint writable)


cpdef Buffer allocate(intp nbytes)
cpdef Buffer adopt(ndarray host, bint borrowed=*)
cdef (intp, intp) reach(Walk* walk) noexcept
cpdef intp count_allocated(intp nbytes=*) noexcept
cdef intp allocated
