from lazyarr.core.node cimport Node


cdef bint reduce(Node node) except -1
