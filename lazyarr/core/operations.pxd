cimport cython
from libc.stdint cimport int64_t

from lazyarr.core.api cimport InnerLoop, intp
from lazyarr.core.driver cimport Function
from lazyarr.core.loops cimport MAX_OPERANDS

cdef enum:
    MAX_TABLE = 32  # words


cdef struct Kernel:
    Function function
    int64_t table[MAX_TABLE]
    intp lanes
    int count
    intp sizes[MAX_OPERANDS]


@cython.final
cdef class Operation:
    cdef InnerLoop loop
    cdef void* extra
    cdef bint is_dense  # Its operands must be.
    cdef int cost  # for each element, in additions
    cdef Kernel kernel
    cdef object code


cdef struct Fault:
    bint happened
    intp size
    int64_t offender


cdef Operation operation_of(str name, int* types, int count)
cdef void gather_loop(char** data, const intp* count, const intp* steps, void* size) noexcept nogil
cdef void require_loop(char** data, const intp* count, const intp* steps, void* fault) noexcept nogil
