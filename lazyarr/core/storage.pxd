cimport cython

from lazyarr.core.api cimport intp
from lazyarr.core.node cimport Node


cpdef enum State:
    PENDING
    OWNED
    SHARED
    EXPOSED
    PINNED


@cython.final
@cython.no_gc
cdef class Storage:
    cdef readonly Node node
    cdef readonly str device
    cdef public int streak  # small operations or rows since the last large one
    cdef bint on_cpu, exposed, pinned
    cdef bint foreign, lent  # It is pinned and may change at any time; only while others have views of it.
    cdef readonly unsigned int compactions  # its node's, when it was made
    cdef void* earlier  # its neighbours among the watched storages, which do not keep it alive
    cdef void* later

    cdef bint is_pinned(self) except -1
    cdef Node copied(self)
    cdef State find_state(self) except *
    cpdef Node operand(self)
    cpdef int assign(self, Node node) except -1
    cpdef int own(self) except -1


@cython.final
cdef class Watch:
    cdef public intp operations  # since the last evaluation or cut
    cdef public intp due  # so many operations call for a check,
    cdef public intp due_bytes  # and so does this total of allocated memory
    cdef readonly size_t site  # a hash of the last operations, which comes again at the same place in a loop
    cdef public object cut_site  # that of the last cut, or None after an evaluation
    cdef public intp uncut  # operations that evaluations have counted off since the last cut
    cdef int calls  # of routines that are under way, and put off the check
    cdef void* newest

    cdef int note(self, Storage storage, bint fresh) except -1
    cdef int check(self, bint fresh) except -1
    cpdef list pending(self, intp most=*, intp kept=*)
    cdef void drop(self, Storage storage) noexcept


cdef Watch watch
cdef Storage storage_of(Node node, str device)
