from cpython.object cimport PyObject

from lazyarr.core.api cimport Vectorcall, intp
from lazyarr.core.arguments cimport Call


cdef class Shortcut:
    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names)


cdef class Routine:
    cdef Vectorcall entry
    cdef object numpy, general, finish
    cdef Shortcut shortcut
    cdef bint reduces, writes, listed, real_only
    cdef int growth, unlimited, unwraps
    cdef dict __dict__
    cdef object __weakref__

    cdef object at_once(self, PyObject** args, intp count, PyObject* names, int unlimited)
    cdef object through_numpy(self, Call* call, int unlimited)


cdef object call(Routine routine, PyObject** args, size_t count, PyObject* names)
