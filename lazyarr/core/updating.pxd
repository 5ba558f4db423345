from lazyarr.core.node cimport Node


cdef int write(Node node, list later, list roots) except -1
cdef bint scatter(Node node, list later, list roots) except -1
