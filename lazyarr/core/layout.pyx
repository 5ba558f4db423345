"""Strided layouts, broadcasting, and memory order.

Nodes are always in C order, so an array in any other is a transposed view of one. An *order* lists the axes from the
outermost in memory to the innermost.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdlib cimport llabs

from lazyarr.core.api cimport MAX_AXES


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Layout:
    """Where the elements of an array lie in flat storage. Strides and offset count elements. It never changes."""

    def __init__(self, shape, strides, intp offset=0):
        reserve(self, len(shape))
        for axis in range(self.walk.ndim):
            self.walk.extents[axis], self.walk.steps[axis] = shape[axis], strides[axis]
        self.offset = offset
        self.done()

    def __dealloc__(self):
        if self.walk.extents != self.room:
            PyMem_Free(self.walk.extents)

    cdef Layout done(self):
        """Call once the extents and strides are filled in."""
        cdef intp expected = 1
        cdef int axis
        self.size, self.in_order = size_of(&self.walk), True
        for axis in reversed(range(self.walk.ndim)):
            self.in_order &= self.walk.extents[axis] == 1 or self.walk.steps[axis] == expected
            expected *= self.walk.extents[axis]
        return self

    @property
    def shape(self):
        if self.known_shape is None:
            self.known_shape = tuple([self.walk.extents[axis] for axis in range(self.walk.ndim)])
        return self.known_shape

    @property
    def strides(self):
        if self.known_strides is None:
            self.known_strides = tuple([self.walk.steps[axis] for axis in range(self.walk.ndim)])
        return self.known_strides

    def __iter__(self):
        return iter((self.shape, self.strides, self.offset))

    def __repr__(self):
        return f"Layout{tuple(self)}"

    def __hash__(self):
        cdef size_t mixed = self.offset
        for k in range(2 * self.walk.ndim):
            mixed = (mixed + self.walk.extents[k]) * 1_000_003
        return mixed >> 1

    def __eq__(self, other):
        return type(other) is Layout and self.equals(other)

    cdef bint equals(self, Layout other) noexcept:
        if self.offset != other.offset or self.walk.ndim != other.walk.ndim:
            return False
        for k in range(2 * self.walk.ndim):
            if self.walk.extents[k] != other.walk.extents[k]:
                return False
        return True

    def is_dense(self):
        """Whether the elements follow each other in C order."""
        return self.in_order

    cpdef bint covers(self, intp size) noexcept:
        """Whether this is all of a storage of `size` elements, in order."""
        return self.size == size and self.in_order

    cdef Layout walked(self, Walk* nest, int* order):
        """Broadcast to `nest`, with its axes in `order`."""
        cdef Layout moved = blank(nest.ndim)
        for k in range(nest.ndim):
            moved.walk.extents[k] = nest.extents[order[k]]
            moved.walk.steps[k] = step_along(&self.walk, order[k], nest.ndim)
        moved.offset = self.offset
        return moved.done()

    def transposed(self, axes):
        return Layout([self.shape[axis] for axis in axes], [self.strides[axis] for axis in axes], self.offset)

    def broadcast_to(self, shape):
        if shape == self.shape:
            return self
        return Layout(shape, [step_along(&self.walk, axis, len(shape)) for axis in range(len(shape))], self.offset)

    cpdef Layout collapsed(self):
        """The same walk with the fewest axes."""
        cdef Layout room = blank(self.walk.ndim)
        cdef Walk fewer = walk_of(0, room.walk.extents, room.walk.steps)
        for axis in range(self.walk.ndim):
            extent, step = self.walk.extents[axis], self.walk.steps[axis]
            if extent == 1:
                continue
            if fewer.ndim and fewer.steps[fewer.ndim - 1] == extent * step:
                fewer.ndim -= 1
                extent *= fewer.extents[fewer.ndim]
            fewer.extents[fewer.ndim], fewer.steps[fewer.ndim] = extent, step
            fewer.ndim += 1
        return copied(&fewer, self.offset)


cdef int reserve(Layout layout, int ndim) except -1:
    layout.walk.extents = &layout.room[0] if ndim <= 4 else <intp*>PyMem_Malloc(2 * ndim * sizeof(intp))
    if layout.walk.extents == NULL:
        raise MemoryError
    layout.walk.ndim, layout.walk.steps = ndim, layout.walk.extents + ndim


cdef Layout blank(int ndim):
    cdef Layout layout = Layout.__new__(Layout)
    reserve(layout, ndim)
    return layout


cdef Layout copied(Walk* walk, intp offset):
    cdef Layout layout = blank(walk.ndim)
    for axis in range(walk.ndim):
        layout.walk.extents[axis], layout.walk.steps[axis] = walk.extents[axis], walk.steps[axis]
    layout.offset = offset
    return layout.done()


cdef Layout packed_in(Walk* nest, int* order):
    """The layout without gaps that has its axes in `order`, or with NULL in C order."""
    cdef Layout layout = blank(nest.ndim)
    cdef intp step = 1
    cdef int k
    for k in reversed(range(nest.ndim)):
        axis = order[k] if order else k
        layout.walk.extents[axis], layout.walk.steps[axis] = nest.extents[axis], step
        step *= nest.extents[axis]
    return layout.done()


cdef Layout dense_in(Walk* nest, int* order):
    """The same memory as a node has it: in C order, with the axes rearranged."""
    global last_dense
    cdef intp extents[MAX_AXES]
    cdef Walk inside = walk_of(nest.ndim, extents, NULL)
    cdef bint again = last_dense.walk.ndim == nest.ndim
    for k in range(nest.ndim):
        extents[k] = nest.extents[order[k]]
        again = again and extents[k] == last_dense.walk.extents[k]
    if not again:
        last_dense = packed_in(&inside, NULL)
    return last_dense


cdef Layout last_dense = Layout((), ())  # The operations of a formula mostly have one shape, and so share this.


cpdef Layout box_in(Layout region, Layout whole):
    """`region` on the axes of a dense array with the shape of `whole`, if it is a box in that, walked in C order."""
    cdef Layout box = packed_in(&whole.walk, NULL)
    cdef intp first = region.offset, last = region.offset
    for axis in range(region.walk.ndim):
        last += region.walk.steps[axis] * (region.walk.extents[axis] - 1)
    for axis in range(box.walk.ndim):
        step = max(box.walk.steps[axis], 1)
        box.walk.extents[axis] = last // step - first // step + 1
        first, last = first % step, last % step
        if box.walk.extents[axis] <= 0:
            return None
    box.offset = region.offset
    return box.done() if box.collapsed().equals(region.collapsed()) else None


cdef bint broadcast(Walk* nest, Walk* walk) noexcept:
    """Grow the extents of `nest`, which has room for all axes, to take in those of `walk`. False if they clash."""
    cdef int axis, more = walk.ndim - nest.ndim
    if more > 0:
        for axis in reversed(range(walk.ndim)):
            nest.extents[axis] = nest.extents[axis - more] if axis >= more else 1
        nest.ndim = walk.ndim
    cdef intp* own = nest.extents + nest.ndim - walk.ndim
    for axis in range(walk.ndim):
        if own[axis] == 1:
            own[axis] = walk.extents[axis]
        elif walk.extents[axis] != 1 and walk.extents[axis] != own[axis]:
            return False
    return True


cdef bint fits(Walk* walk, Walk* nest) noexcept:
    """Whether `walk` can be assigned to `nest`. That drops leading axes of one element."""
    for axis in range(walk.ndim):
        place = axis + nest.ndim - walk.ndim
        if walk.extents[axis] != 1 and (place < 0 or walk.extents[axis] != nest.extents[place]):
            return False
    return True


cdef void agree_on_order(int ndim, Walk* walks, int count, int* order) noexcept:
    """The order of a ufunc's result: an axis moves inside another if every operand that moves on both agrees."""
    cdef int axis, place, later, k, ayes, noes
    for axis in reversed(range(ndim)):
        place = axis
        for later in range(axis + 1, ndim):
            ayes = noes = 0
            for k in range(count):
                own, other = llabs(step_along(walks + k, axis, ndim)), llabs(step_along(walks + k, order[later], ndim))
                ayes += 0 < own < other
                noes += 0 < other <= own
            if noes:
                break
            place = later if ayes else place
        for later in range(axis, place):
            order[later] = order[later + 1]
        order[place] = axis


cdef void order_by_stride(Walk* walk, int* order) noexcept:
    """The order of a copy, as by `order="K"`. Axes of one element stay where they are."""
    cdef int axis, earlier, place
    for axis in range(walk.ndim):
        order[axis] = place = axis
        for earlier in reversed(range(axis if walk.extents[axis] > 1 else 0)):
            if walk.extents[earlier] > 1 and llabs(walk.steps[order[earlier]]) < llabs(walk.steps[axis]):
                order[place], order[earlier], place = order[earlier], axis, earlier


cdef int read_order(order, int ndim, int* axes) except -1:
    if len(order) != ndim or ndim > MAX_AXES:
        raise ValueError(f"an array has at most {MAX_AXES} axes, and an order names each: not {order} for {ndim}")
    for k in range(ndim):
        axes[k] = order[k]


cpdef Layout dense(shape):
    cdef Layout layout = Layout(shape, shape)
    return packed_in(&layout.walk, NULL)


def packed(shape, order):
    cdef Layout layout = Layout(shape, shape)
    cdef int axes[MAX_AXES]
    read_order(order, layout.walk.ndim, axes)
    return packed_in(&layout.walk, axes)


def memory_order(shape, strides):
    cdef Layout layout = Layout(shape, strides)
    cdef int order[MAX_AXES]
    read_order(range(len(shape)), len(shape), order)
    order_by_stride(&layout.walk, order)
    return [order[k] for k in range(layout.walk.ndim)]


def common_order(int ndim, list layouts):
    cdef int order[MAX_AXES]
    cdef bytearray room = bytearray(len(layouts) * sizeof(Walk))
    cdef Walk* walks = <Walk*><char*>room
    read_order(range(ndim), ndim, order)
    for k in range(len(layouts)):
        walks[k] = (<Layout?>layouts[k]).walk
    agree_on_order(ndim, walks, len(layouts), order)
    return [order[k] for k in range(ndim)]


def common_shape(shapes):
    """None if they do not broadcast."""
    cdef intp extents[MAX_AXES]
    cdef intp own[MAX_AXES]
    cdef Walk nest = walk_of(0, extents, NULL), walk = walk_of(0, own, NULL)
    for shape in shapes:
        walk.ndim = min(len(shape), MAX_AXES)
        for axis in range(walk.ndim):
            own[axis] = shape[axis]
        if len(shape) > MAX_AXES or not broadcast(&nest, &walk):
            return None
    return tuple([nest.extents[axis] for axis in range(nest.ndim)])
