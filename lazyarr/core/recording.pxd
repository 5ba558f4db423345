from numpy cimport dtype

from lazyarr.core.array cimport View
from lazyarr.core.layout cimport Layout, Walk
from lazyarr.core.node cimport Node

cpdef tuple located(array, bint copies_rows=*)
cdef Node argument(operand, dtype type, Walk* nest, int* order)
cdef Node map_over(str name, tuple args, dtype type, Walk* nest, int* order)
cpdef int record_assignment(View target, value, bint copies_rows=*) except -1
cpdef int store(View array, Node node) except -1
