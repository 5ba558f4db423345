from cpython.object cimport PyObject

from lazyarr.core.node cimport Node


cdef object find_line(int* offset)
cdef object call_from_here(function, PyObject** args, size_t count, PyObject* names)
cdef int sign(Node node) except -1
cdef PyObject* own_frame() noexcept
cdef PyObject* calling_frame() noexcept
cdef object globals_of(PyObject* frame)
