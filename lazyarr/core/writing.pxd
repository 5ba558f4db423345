from lazyarr.core.loops cimport Operand

cdef bint can_write_now(target, Operand* operand) except -1
cdef bint write(target, value) except -1
cpdef assign(target, value, bint spent=*)
