from lazyarr.core.api cimport InnerLoop, intp
from lazyarr.core.layout cimport Walk
from lazyarr.core.loops cimport MAX_OPERANDS

cdef enum:
    BLOCK = 1024  # elements. A few blocks of doubles fit the innermost cache.
    SHORT_ROW = 32  # To copy such rows together costs less than a call for each.


cdef struct Place:  # where the values of a term are, by their position in C order
    char* data  # For a register it is the offset in a thread's scratch space.
    bint is_register, is_reusable
    intp size  # the bytes of an element, and of each step of the walk
    intp step  # the bytes from one element of a row to the next
    Walk walk  # With fewer than two axes it is all one row, and only `step` counts.


cdef enum Action:
    CALL
    LOAD  # from the first place, which has any strides, to the second, which is dense
    FILL  # the same for a constant, into a register of its own, once for each thread
    STORE  # the other way
    COUNT  # as `LOAD`, but of the addresses themselves


cdef struct Step:
    Action action
    InnerLoop loop
    void* extra
    int count
    Place places[MAX_OPERANDS]


cdef void run_steps(Step* steps, int count, intp start, intp length, char* scratch) noexcept nogil
cdef void copy_around(char* target, Place* source, Place* region, intp length) noexcept nogil


cdef inline Place dense_at(char* data, intp size) noexcept nogil:
    return Place(data, False, False, size, size, Walk(0, NULL, NULL))


cdef inline bint is_dense(Place* place) noexcept nogil:
    return place.walk.ndim < 2 and place.step == place.size


cdef inline bint has_short_rows(Place* place) noexcept nogil:
    return place.walk.ndim > 1 and place.walk.extents[place.walk.ndim - 1] < SHORT_ROW


cdef inline char* block_at(Place* place, intp start, char* scratch) noexcept nogil:
    """For a place of one row."""
    return scratch + <size_t>place.data if place.is_register else place.data + start * place.step
