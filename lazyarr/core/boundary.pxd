cpdef enum Side:
    INSIDE
    OUTSIDE
    RELAY  # It only passes arguments on to the function that it gets first, as `map` does.
