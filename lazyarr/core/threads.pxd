from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int64_t

from lazyarr.core.atomics cimport atomic_word


cdef enum:
    CACHE_LINE = 64

cdef struct Work:
    void (*join)(Work *work, int64_t thread) noexcept nogil

cdef struct Mailbox:
    atomic_word state
    PyThread_type_lock bed  # held, except to wake the worker
    Mailbox *next  # that of the worker with the number before; a team is a mailbox and all that follow it
    atomic_word clock  # of its processor time, once it has started
    int64_t number  # The caller is thread 0, and has no mailbox.


cdef Py_ssize_t team_size(Py_ssize_t allowed, Py_ssize_t useful) except -1
cdef Mailbox *team(Py_ssize_t threads) noexcept
cdef void offer(Mailbox *box, Work *work) noexcept nogil
cdef void recall(Mailbox *box, Work *work) noexcept nogil
cdef int64_t watch(atomic_word *word, int64_t old) noexcept nogil
