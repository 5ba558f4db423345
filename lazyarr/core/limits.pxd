from lazyarr.core.api cimport intp
from lazyarr.core.array cimport View

cpdef bint is_modest(intp size) except -1
cpdef bint is_row(View array) except -1
cpdef bint is_fresh(array) except -1
cpdef int postpones(list arrays, int longest=*) except -1
