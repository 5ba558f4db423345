"""The interpreter's instructions. A step calls one inner loop on a block of elements, wherever its operands have them.

Each operand has a cursor of its own, so they need not agree on a shape: a call ends where any of their rows does.
"""

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from lazyarr.core.api cimport MAX_AXES


cdef struct Cursor:
    char* data
    intp left  # in this row
    intp index[MAX_AXES]  # on the other axes

cdef struct Pair:
    uint64_t low, high

ctypedef fused Bits:
    uint8_t
    uint16_t
    uint32_t
    uint64_t
    Pair

cdef enum:
    SMALL_CELL = 64

cdef intp ENDLESS = 1LL << 62


cdef inline void seek(Cursor* cursor, Place* place, intp start, char* scratch) noexcept nogil:
    cdef int last = place.walk.ndim - 1, axis
    if last < 1:
        cursor.data, cursor.left = block_at(place, start, scratch), ENDLESS
        return
    cdef intp within = start % place.walk.extents[last], row = start // place.walk.extents[last]
    cursor.data, cursor.left = place.data + within * place.step, place.walk.extents[last] - within
    for axis in reversed(range(last)):
        cursor.index[axis], row = row % place.walk.extents[axis], row // place.walk.extents[axis]
        cursor.data += cursor.index[axis] * place.walk.steps[axis] * place.size


cdef inline void advance(Cursor* cursor, Place* place, intp count) noexcept nogil:
    cdef int last = place.walk.ndim - 1, axis
    cursor.data, cursor.left = cursor.data + count * place.step, cursor.left - count
    if cursor.left:
        return
    cursor.left = place.walk.extents[last]
    cursor.data -= cursor.left * place.step
    for axis in reversed(range(last)):
        cursor.index[axis] += 1
        cursor.data += place.walk.steps[axis] * place.size
        if cursor.index[axis] < place.walk.extents[axis]:
            return
        cursor.index[axis] = 0
        cursor.data -= place.walk.extents[axis] * place.walk.steps[axis] * place.size


cdef void run_steps(Step* steps, int count, intp start, intp length, char* scratch) noexcept nogil:
    """The elements from `start` on, of which there are at most `BLOCK`. The first byte of `scratch` starts as 0."""
    cdef Place* places
    for k in range(count):
        places = steps[k].places
        if steps[k].action == CALL:
            call(steps + k, start, length, scratch)
        elif steps[k].action != FILL:
            transfer(steps[k].action, places, block_at(places + 1, start, scratch), start, length, scratch)
        elif not scratch[0]:
            transfer(LOAD, places, block_at(places + 1, 0, scratch), 0, BLOCK, scratch)
    scratch[0] = True


cdef inline void call(Step* step, intp start, intp length, char* scratch) noexcept nogil:
    cdef Cursor cursors[MAX_OPERANDS]
    cdef char* data[MAX_OPERANDS]
    cdef intp steps[MAX_OPERANDS]
    cdef intp count
    cdef int k
    for k in range(step.count):
        seek(cursors + k, step.places + k, start, scratch)
        steps[k] = step.places[k].step
    while length:
        count = length
        for k in range(step.count):
            data[k], count = cursors[k].data, min(count, cursors[k].left)
        step.loop(data, &count, steps, step.extra)
        length -= count
        for k in range(step.count if length else 0):
            advance(cursors + k, step.places + k, count)


cdef void transfer(Action action, Place* place, char* block, intp start, intp length, char* scratch) noexcept nogil:
    """The last axes may have only a few elements in all. Many such *cells* then move together, row by row."""
    cdef Cursor cursor
    cdef int last = place.walk.ndim - 1, outer = last - 1
    cdef intp row = place.walk.extents[last] if last > 0 else ENDLESS, cell = row if last > 0 else 1, cells, count
    cdef intp size = 8 if action == COUNT else place.size
    while outer > 0 and cell * place.walk.extents[outer] <= SMALL_CELL and place.walk.extents[outer] < SHORT_ROW:
        cell, outer = cell * place.walk.extents[outer], outer - 1
    cdef intp pitch = place.walk.steps[outer] * place.size if last > 0 else 0
    seek(&cursor, place, start, scratch)
    while length:
        count, cells = min(length, cursor.left), 0
        if count == row and start % cell == 0:
            cells = min(length // cell, place.walk.extents[outer] - cursor.index[outer])
        for k in range(cell // row if cells else 1):
            part = block + k * count * size
            shift(action, part, cell * size, cursor.data, place.step, pitch, count, max(cells, 1), size)
            if cells > 1 and (k + 1) * row == cell:
                cursor.index[outer] += cells - 1
                cursor.data += (cells - 1) * pitch
            advance(&cursor, place, count)
        count = cells * cell if cells else count
        block, start, length = block + count * size, start + count, length - count


cdef inline void shift(
    Action action, char* block, intp below, char* data, intp step, intp pitch, intp n, intp rows, intp size
) noexcept nogil:
    if action == COUNT:
        count_rows(<int64_t*>block, below // 8, <int64_t>data, step, pitch, n, rows)
    elif action == LOAD:
        copy_rows(block, size, below, data, step, pitch, n, rows, size)
    else:
        copy_rows(data, step, pitch, block, size, below, n, rows, size)


cdef inline void count_rows(
    int64_t* target, intp below, int64_t first, intp step, intp pitch, intp n, intp rows
) noexcept nogil:
    for row in range(rows):
        for k in range(n):
            target[row * below + k] = first + row * pitch + k * step


cdef void copy_rows(
    char* target, intp write, intp below, char* source, intp read, intp pitch, intp n, intp rows, intp size
) noexcept nogil:
    if read == write == size and n * size >= 32:
        for row in range(rows):
            memcpy(target + row * below, source + row * pitch, n * size)
    elif size == 8:
        move_rows(<uint64_t*>target, write // 8, below // 8, <uint64_t*>source, read // 8, pitch // 8, n, rows)
    elif size == 4:
        move_rows(<uint32_t*>target, write // 4, below // 4, <uint32_t*>source, read // 4, pitch // 4, n, rows)
    elif size == 1:
        move_rows(<uint8_t*>target, write, below, <uint8_t*>source, read, pitch, n, rows)
    elif size == 2:
        move_rows(<uint16_t*>target, write // 2, below // 2, <uint16_t*>source, read // 2, pitch // 2, n, rows)
    else:
        move_rows(<Pair*>target, write // 16, below // 16, <Pair*>source, read // 16, pitch // 16, n, rows)


cdef inline void move_rows(
    Bits* target, intp write, intp below, Bits* source, intp read, intp pitch, intp n, intp rows
) noexcept nogil:
    """The longer loop goes inside."""
    cdef Bits value
    if n < rows:
        n, write, read, rows, below, pitch = rows, below, pitch, n, write, read
    for _ in range(rows):
        if read == 0 and write == 1:
            value = source[0]
            for k in range(n):
                target[k] = value
        else:
            for k in range(n):
                target[k * write] = source[k * read]
        target, source = target + below, source + pitch


cdef void copy_around(char* target, Place* source, Place* region, intp length) noexcept nogil:
    """Copy `length` elements from a place of one row, but for the dense, rising rows of a `region` of the target."""
    cdef Cursor cursor
    cdef intp done = 0, size = source.size, start, rows = 1, row = region.walk.extents[region.walk.ndim - 1]
    for axis in range(region.walk.ndim - 1):
        rows *= region.walk.extents[axis]
    seek(&cursor, region, 0, NULL)
    for k in range(rows + 1):
        start = (cursor.data - target) // size if k < rows else length
        copy_rows(target + done * size, size, 0, block_at(source, done, NULL), source.step, 0, start - done, 1, size)
        done = start + row
        advance(&cursor, region, row)
