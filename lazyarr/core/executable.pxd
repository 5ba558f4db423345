from libc.stdint cimport int64_t

from lazyarr.core.driver cimport Launch, Pass


cdef class Executable:
    cdef const Pass *passes
    cdef int64_t budget
    cdef Py_ssize_t most_threads, control_words, workspace_bytes, scratch_bytes, scratch_size_at, out_of_bounds_at
    cdef double grace_seconds
    cdef object allocate, out_of_bounds
    cdef readonly dict faults

    cdef object launch(self, const char *words, Py_ssize_t nbytes, Py_ssize_t thread_count, object grace)
    cdef int complete(self, Launch *launch, object grace) except -1
    cdef object fault(self, const int64_t *control)
    cpdef pause(self)
