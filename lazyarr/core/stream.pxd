cimport cython
from cpython.object cimport PyObject

from lazyarr.core.api cimport intp
from lazyarr.core.buffer cimport Buffer
from lazyarr.core.driver cimport Function
from lazyarr.core.layout cimport Layout
from lazyarr.core.node cimport Node
from lazyarr.core.operations cimport Fault
from lazyarr.core.steps cimport Action, Place, Step

cdef enum:
    MAX_WEIGHT = 96  # A node with so many pending under it is stored, to bound a stream and the memory that it pins.


cdef struct Term:
    PyObject* node
    PyObject* buffer  # that it is stored in, if any
    int args[3]
    int count
    int uses  # within the stream
    int unread  # those of them that have no step yet
    bint is_computed, is_private
    Place place
    Fault fault


cdef struct Code:  # what the threads need of a stream
    Step* steps
    int count
    intp size, register_bytes


@cython.final
@cython.no_gc
cdef class Stream:
    cdef Code code
    cdef Term* terms
    cdef int count, room, idle_count
    cdef char** idle  # registers
    cdef intp cost  # for each element, in additions
    cdef bint can_fail
    cdef size_t search
    cdef list kept

    cdef int add(self, PyObject* node) except -1
    cdef int new_term(self, PyObject* node) except -1
    cdef void close(self) noexcept
    cdef bint can_overwrite(self, PyObject* old, Layout region) except -1
    cdef Buffer spent_buffer(self, intp size)
    cdef Place place_of(self, char* data, intp size, Layout layout) except *
    cdef int assemble(self, Place* target) except -1
    cdef int compute(self, Term* term, Place* target) except -1
    cdef int locate(self, Term* term) except -1
    cdef Place dense(self, int number) except *
    cdef Place positions(self, Layout layout, int offsets) except *
    cdef Place register(self, intp size) noexcept
    cdef Place new_register(self, intp size, bint is_reusable) noexcept
    cdef void release(self, Place* place) noexcept
    cdef void read(self, int number) noexcept
    cdef Step* emit(self, Action action, Place first, Place second) noexcept
    cdef int run(self, Function function, void* table, intp tasks, intp own_bytes) except -1
    cdef int run_all(self) except -1
    cdef int finish(self) except -1


cdef Stream stream_of(intp size, intp weight)
cdef bint is_streamed(Node node) noexcept
cdef int store(Node node) except -1
cdef Buffer copy_of(Node node)


cdef inline intp weight_of(Node node) noexcept:
    return node.weight if node.args else 1
