from lazyarr.core.api cimport InnerLoop, intp

cdef enum Kind:
    MONOID  # one whose bits do not depend on the order
    SUM
    DEVIATION
    POSITION


cdef struct Reducer:
    Kind kind
    int type  # of the operand, or of its real part
    intp size  # the bytes of that
    intp cell  # the bytes of each field of a state
    int fields
    bint has_runs, largest
    InnerLoop loop  # of a monoid
    void* extra
    double identity  # the bits of a monoid's, or of a position's worst value


cdef struct States:  # of accumulators that lie side by side, with an array for each field
    char* data
    intp spacing


cdef struct Patch:  # Accumulator j takes the element at `data + j * step + k * stride` for each k, in turn.
    char* data
    intp width, step
    intp count, stride
    intp position  # of the first
    char* mask  # if any, with a byte for each element


cdef void clear(Reducer* reducer, States states, intp width) noexcept nogil
cdef void open_runs(Reducer* reducer, States runs, intp width) noexcept nogil
cdef void take(Reducer* reducer, States runs, Patch* patch) noexcept nogil
cdef void add_row(Reducer* reducer, States states, char* values, intp count, char* target) noexcept nogil
cdef void absorb(Reducer* reducer, States states, States runs, intp width) noexcept nogil
cdef void combine(Reducer* reducer, States earlier, States later, intp width) noexcept nogil
cdef void finish(Reducer* reducer, States states, char* target, intp width) noexcept nogil


cdef inline States moved(States states, intp nbytes) noexcept nogil:
    return States(states.data + nbytes, states.spacing)
