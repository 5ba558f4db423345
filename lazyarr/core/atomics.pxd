from libc.stdint cimport int64_t


cdef extern from "atomics.h" nogil:
    ctypedef int64_t atomic_word

    int64_t load_acquire(atomic_word *word)
    void store_release(atomic_word *word, int64_t value)
    void add_release(atomic_word *word, int64_t value)
    void set_bits(atomic_word *word, int64_t bits)
    bint swap_if(atomic_word *word, int64_t expected, int64_t value)

    void relax_core()  # between two polls
    void yield_core()  # to another thread, if one is ready
    void finish_streaming()  # Streaming stores are not ordered by a release, so this comes before one.
