from cpython.object cimport PyObject

from lazyarr.core.api cimport intp


cdef object call_or_replay(function, PyObject** args, intp count, PyObject* names)
