cdef object get_item(array, key)
cdef int set_item(array, key, value) except -1
