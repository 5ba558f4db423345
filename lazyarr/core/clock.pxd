cpdef enum Activity:
    RECORDING
    PLANNING
    COMPILING
    KERNELS
    NUMPY
    TRANSFERS
    PROFILING  # the profile's own work, which is charged to no line


cdef struct Mark:
    double time
    double charged
    size_t recorded


cdef int running  # the open ledgers, in all threads

cdef Mark begin() noexcept
cdef int end(Mark mark, Activity activity, place) except -1
cdef int end_call(Mark mark, Activity otherwise) except -1
cdef void count_operation() noexcept
