cpdef enum Side:
    INSIDE
    OUTSIDE
    COMPILER  # outside, and it reads the bytecode of the functions that it gets
