from libc.stdint cimport int64_t

from lazyarr.core.atomics cimport atomic_word
from lazyarr.core.threads cimport Mailbox, Work


ctypedef void (*Function)(const void *table, void *arguments, int64_t task, char *scratch) noexcept nogil

cdef struct Call:
    Function function
    const void *table

cdef struct Pass:  # Its calls follow it, and then the next pass. The last is all zeros.
    int64_t first  # the number of its first task
    int64_t stop  # that of the next pass's first
    int64_t most_shares
    int64_t words  # with its calls

cdef struct Launch:
    Work work  # filled in by `drive`
    const Pass *passes
    Mailbox *team
    int64_t threads
    atomic_word *done  # how many tasks; the first word of the control block
    char *counters  # a cache line of zeros for each thread
    char *scratch
    int64_t scratch_bytes  # for each thread
    void *arguments  # of the kernels, which start with the address of the control block


cdef bint drive(Launch *launch, int64_t budget) noexcept nogil
cdef void cancel(Launch *launch) noexcept nogil
cdef int share(
    Function function, const void *table, int64_t tasks, Py_ssize_t allowed, Py_ssize_t useful, int64_t scratch_bytes
) except -1
