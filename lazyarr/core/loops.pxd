
from lazyarr.core.api cimport InnerLoop, intp
from lazyarr.core.layout cimport Walk

cdef enum:
    MAX_OPERANDS = 4
    WEAK_INT = 24  # after NumPy's numbers. Python's numbers take the dtype of the other operand.
    WEAK_FLOAT
    WEAK_COMPLEX


cdef struct Operand:
    Walk walk
    intp unit  # bytes for each step
    intp size
    char* data  # NULL unless the values are at hand
    int type  # NumPy's number for it
    bint is_array, is_lazy, is_our_scalar
    double word[2]


cdef bint describe(value, Operand* operand) noexcept
cdef void describe_array(array, Operand* operand) noexcept
cdef int run(InnerLoop loop, void* extra, Operand* operands, int count, Walk* nest, int* order) except -1
cdef bint can_convert(int source, int target) noexcept
cdef InnerLoop cast_loop(int source, int target) noexcept
cdef int copy_into(Operand* target, Operand* source) except -1
cdef object converted(Operand* operand, int type)
cdef bint must_copy(Operand* source, Operand* target) noexcept
cdef bint overlaps_itself(Walk* walk) noexcept
cdef void where_loop(char** data, const intp* count, const intp* steps, void* itemsize) noexcept nogil
cdef InnerLoop loop_of(ufunc, dtypes, void** extra) except? NULL
cdef void clear_flags() noexcept
cdef int report_flags(const char* name) except -1
