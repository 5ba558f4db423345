from cpython.object cimport PyObject

from lazyarr.core.api cimport intp


cpdef dict compute_nodes(list placed, bint export=*, bint asked=*)
cdef bint is_pending(array) except -1
cpdef read(array)
cdef int compute_modest(PyObject** args, intp count) except -1
cdef int compute_smaller_than(intp size) except -1
cpdef evaluate_all(arrays, bint whole=*, bint asked=*)
