"""The facts about loop nests that recording needs too, apart from `kernel`, whose classes take long to import."""

# The role of a loop. Iterations of a parallel loop are independent, so it can be moved, tiled and vectorised.
PARALLEL, REDUCED, SCANNED = "p", "r", "s"

# Results up to this size are worth keeping just in case, and are copied to the caller.
SMALL_BYTES = 1 << 16


def is_bloated(size: int, nbytes: int, source_size: int) -> bool:
    """Whether broadcasting has made an array much larger than the largest that it is made from."""
    return size > 4 * source_size and nbytes > SMALL_BYTES


def dense_strides(extents: tuple[int, ...]) -> tuple[int, ...]:
    """The strides of C order."""
    strides, stride = [], 1
    for extent in reversed(extents):
        strides.append(stride)
        stride *= extent
    return tuple(strides[::-1])


def span(offset: int, strides: tuple[int, ...], extents: tuple[int, ...]) -> tuple[int, int]:
    """The lowest and the highest position that a strided walk visits."""
    low = high = offset
    for stride, extent in zip(strides, extents):
        if stride < 0:
            low += stride * (extent - 1)
        else:
            high += stride * (extent - 1)
    return low, high
