from cpython.object cimport PyObject

from lazyarr.core.api cimport intp

cpdef enum:
    MAX_NESTING = 64  # NumPy's limit on axes
    MAX_SEARCHED = 64  # A longer list that begins with a plain value is not searched. NumPy converts what hides in it.


cdef struct Call:
    PyObject* function
    PyObject** originals  # the arguments, by position and then by name
    PyObject** given  # what NumPy gets for them
    PyObject* names
    intp count, total  # by position, and in all
    intp limit  # An array of this size is too large,
    PyObject* written  # unless there is this dict, of the memory of some arrays by their ids. Then all are taken.
    int unwraps  # Our host arrays become plain ones down to this depth, so that NumPy's own Python records nothing.
    PyObject* others  # a list of what NumPy gets for each array but those, with that array; the caller releases it
    bint has_foreign, has_lazy, has_our_scalar


cdef object take(Call* call, value, int depth, bint limited)
cdef object take_target(Call* call, value, bint limited, bint is_out)
cdef object ours(Call* call, PyObject* result, int depth)


cdef inline bint is_atom(value) noexcept:
    return type(value) is int or type(value) is float or value is None or type(value) is str
cpdef bint is_foreign(value) except -1
cpdef bint is_searched(value) except -1
