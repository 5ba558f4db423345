from cpython.object cimport PyObject

from lazyarr.core.node cimport Node


cdef object find_line(int* offset)
cdef object call_from_here(function, PyObject** args, size_t count, PyObject* names)
cdef int sign(Node node) except -1
cdef object caller_globals()
