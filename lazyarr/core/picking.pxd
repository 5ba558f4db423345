cdef object picked(array, key)
