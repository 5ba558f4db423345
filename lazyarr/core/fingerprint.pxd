cimport cython

from lazyarr.core.api cimport intp
from lazyarr.core.node cimport Node


@cython.final
@cython.no_gc
cdef class Graph:
    cdef readonly list nodes
    cdef readonly list waiting  # the extern steps that have to run first
    cdef readonly bytes referenced  # whether anything outside this graph refers to each node
    cdef readonly bytes held  # the same, or can see its memory
    cdef readonly bytes numbers  # With `names`, equal for equal graphs, in every process.
    cdef readonly tuple names  # the attributes that are no layouts, and the hints
    cdef readonly size_t digest  # of those two. It is the same in every process, but other graphs may share it.
    cdef readonly size_t cost  # to the interpreter, in elements that one operation visits
    cdef readonly intp largest  # the size of any node
    cdef readonly bint borrows  # It reads memory that someone else may change.
    cdef size_t search
    cdef intp* words
    cdef intp length, room

    cdef intp number_of(self, Node node) except -1
    cdef inline int write(self, intp word) except -1
    cdef int spell(self, Node node, list names) except -1
    cdef int find_held(self) except -1
