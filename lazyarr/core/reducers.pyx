"""The arithmetic of `ops/reducers.py` for the interpreter, on many accumulators at once. The bits are the same."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from lazyarr.core.api cimport PyDataType_GetArrFuncs, move
from lazyarr.core.array cimport DTYPES

cdef extern from "vectors.h":
    ctypedef void on_vectors

cnp.import_array()

ctypedef fused Real:
    float
    double

ctypedef fused Ordered:
    float
    double
    int64_t

ctypedef int (*Search)(void*, intp, intp*, void*) noexcept nogil

cdef enum:
    VECTOR = 16

cdef Search searches[cnp.NPY_DOUBLE + 1][2]  # NumPy's argmin and argmax
for number in range(cnp.NPY_DOUBLE + 1):
    searches[number][0] = PyDataType_GetArrFuncs(DTYPES[number]).argmin
    searches[number][1] = PyDataType_GetArrFuncs(DTYPES[number]).argmax


cdef inline double* field(States states, int number) noexcept nogil:
    return <double*>(states.data + number * states.spacing)


cdef void clear(Reducer* reducer, States states, intp width) noexcept nogil:
    for number in range(reducer.fields):
        memset(field(states, number), 0, width * reducer.cell)
    for j in range(0 if reducer.has_runs else width):
        move(states.data + j * reducer.cell, <char*>&reducer.identity, reducer.cell)


cdef void open_runs(Reducer* reducer, States runs, intp width) noexcept nogil:
    for number in range(4 if reducer.kind == DEVIATION else 1):
        memset(field(runs, number), 0, width * reducer.size)


cdef void take(Reducer* reducer, States runs, Patch* patch) noexcept nogil:
    """For a reducer without runs they are its states."""
    if reducer.kind == SUM and reducer.size == 4:
        add(<float*>runs.data, patch)
    elif reducer.kind == SUM:
        add(<double*>runs.data, patch)
    elif reducer.kind == DEVIATION:
        deviate(field(runs, 0), field(runs, 1), field(runs, 2), field(runs, 3), patch)
    elif reducer.kind == MONOID:
        apply(reducer, runs.data, patch)
    else:
        locate(reducer, runs, patch[0])


cdef on_vectors add(Real* totals, Patch* patch) noexcept nogil:
    cdef Real vector[VECTOR]
    cdef Real* values = <Real*>patch.data
    cdef intp width = patch.width, step = patch.step, count = patch.count, stride = patch.stride, first = 0, j, k
    while step == 1 and count > 1 and first + VECTOR <= width:  # These totals stay in registers.
        memcpy(vector, totals + first, sizeof(vector))
        for k in range(count):
            for j in range(VECTOR):
                vector[j] += values[k * stride + first + j]
        memcpy(totals + first, vector, sizeof(vector))
        first += VECTOR
    for k in range(count if first < width else 0):
        if step == 1:
            for j in range(first, width):
                totals[j] += values[k * stride + j]
        else:
            for j in range(width):
                totals[j] += values[k * stride + j * step]


cdef void add_row(Reducer* reducer, States states, char* values, intp count, char* target) noexcept nogil:
    """All that the other functions would do for part of a dense row of a sum on `VECTOR` lanes, but in registers.

    With a `target` it is a whole row, and its result goes there.
    """
    if reducer.size == 4:
        add_runs(field(states, 0), field(states, 1), <float*>values, count, <float*>target)
    else:
        add_runs(field(states, 0), field(states, 1), <double*>values, count, <double*>target)


cdef on_vectors add_runs(double* sums, double* lost, Real* values, intp count, Real* target) noexcept nogil:
    """A row has at least `VECTOR` elements, so the last vector can step back."""
    cdef Real run[VECTOR]
    cdef double totals[VECTOR]
    cdef double errors[VECTOR]
    cdef Real last
    cdef intp length
    cdef int j, rest
    for j in range(VECTOR):
        totals[j] = errors[j] = 0
    if not target:  # Not by a select: a masked load from a page that is not yet mapped takes 400 ns.
        memcpy(totals, sums, sizeof(totals))
        memcpy(errors, lost, sizeof(errors) * (Real is double))
    while count:
        length = min(count, <intp>VECTOR * VECTOR)
        rest = length % VECTOR
        for j in range(VECTOR):
            run[j] = 0
        for k in range(length // VECTOR):
            for j in range(VECTOR):
                run[j] += values[k * VECTOR + j]
        if rest:
            for j in range(VECTOR):
                last = values[length - VECTOR + j]
                run[j] += last if j >= VECTOR - rest else <Real>0
        for j in range(VECTOR):
            old, totals[j] = totals[j], totals[j] + run[j]
            if Real is double:
                errors[j] += run[j] - (totals[j] - old)
        values, count = values + length, count - length
    if not target:
        memcpy(sums, totals, sizeof(totals))
        memcpy(lost, errors, sizeof(errors))
        return
    merge_lanes(totals, errors, 8, Real is double)
    merge_lanes(totals, errors, 4, Real is double)
    merge_lanes(totals, errors, 2, Real is double)
    merge_lanes(totals, errors, 1, Real is double)
    target[0] = <Real>(totals[0] + errors[0] if Real is double and errors[0] == errors[0] else totals[0])


cdef inline void merge_lanes(double* totals, double* errors, int half, bint has_errors) noexcept nogil:
    add_sums(totals, errors if has_errors else NULL, totals + half, errors + half, half)


cdef inline void add_sums(double* a, double* a_errors, double* b, double* b_errors, intp width) noexcept nogil:
    for j in range(width):
        total = a[j] + b[j]
        if a_errors:
            share = total - a[j]
            a_errors[j] = a_errors[j] + b_errors[j] + ((a[j] - (total - share)) + (b[j] - share))
        a[j] = total


cdef on_vectors deviate(double* counts, double* pivots, double* totals, double* squares, Patch* patch) noexcept nogil:
    cdef double* values = <double*>patch.data
    cdef intp width = patch.width, step = patch.step
    if patch.mask:
        for k in range(patch.count):
            deviate_where(counts, pivots, totals, squares, values + k * patch.stride, patch.mask + k * patch.stride,
                          width, step)
        return
    for j in range(width):
        pivots[j] = pivots[j] if counts[j] else values[j * step]
        counts[j] += patch.count
    cdef double own[3][VECTOR]
    cdef intp first = 0
    while step == 1 and patch.count > 1 and first + VECTOR <= width:  # These stay in registers.
        for j in range(VECTOR):
            own[0][j], own[1][j], own[2][j] = pivots[first + j], totals[first + j], squares[first + j]
        for k in range(patch.count):
            deviate_once(own[0], own[1], own[2], values + k * patch.stride + first, VECTOR, 1)
        for j in range(VECTOR):
            totals[first + j], squares[first + j] = own[1][j], own[2][j]
        first += VECTOR
    for k in range(patch.count if first < width else 0):
        deviate_once(pivots + first, totals + first, squares + first, values + k * patch.stride + first, width - first,
                     step)


cdef inline void deviate_once(
    double* pivots, double* totals, double* squares, double* values, intp width, intp step
) noexcept nogil:
    for j in range(width):
        deviation = values[j * step] - pivots[j]
        totals[j] += deviation
        squares[j] += deviation * deviation


cdef inline void deviate_where(
    double* counts, double* pivots, double* totals, double* squares, double* values, char* mask, intp width, intp step
) noexcept nogil:
    for j in range(width):
        if mask[j * step]:
            pivots[j] = pivots[j] if counts[j] else values[j * step]
            deviation = values[j * step] - pivots[j]
            counts[j], totals[j], squares[j] = counts[j] + 1, totals[j] + deviation, squares[j] + deviation * deviation


cdef void apply(Reducer* reducer, char* totals, Patch* patch) noexcept nogil:
    """NumPy's loop runs along the longer side."""
    cdef intp size = reducer.size
    cdef bint along = patch.count > patch.width
    cdef intp[3] steps = [0 if along else size, (patch.stride if along else patch.step) * size, 0 if along else size]
    cdef char* data[3]
    for k in range(patch.width if along else patch.count):
        data[0] = data[2] = totals + k * size * along
        data[1] = patch.data + k * size * (patch.step if along else patch.stride)
        reducer.loop(data, &patch.count if along else &patch.width, steps, reducer.extra)


cdef void locate(Reducer* reducer, States states, Patch patch) noexcept nogil:
    cdef intp found = 0
    cdef int64_t* places = <int64_t*>field(states, 1)
    if patch.width == patch.stride == 1:
        searches[reducer.type][reducer.largest](patch.data, patch.count, &found, NULL)
        patch.data, patch.position, patch.count = patch.data + found * reducer.size, patch.position + found, 1
    if reducer.type == cnp.NPY_DOUBLE:
        challenge(<double*>states.data, places, <double*>patch.data, &patch, reducer.largest)
    elif reducer.type == cnp.NPY_FLOAT:
        challenge(<double*>states.data, places, <float*>patch.data, &patch, reducer.largest)
    else:
        challenge(<int64_t*>states.data, places, <int64_t*>patch.data, &patch, reducer.largest)


ctypedef fused Best:
    double
    int64_t


cdef inline bint beats(Best new, Best best, bint largest) noexcept nogil:
    """The first NaN wins."""
    cdef bint is_better = not (new <= best if largest else best <= new)
    if Best is double:
        is_better &= best == best
    return is_better


cdef on_vectors challenge(Best* best, int64_t* places, Ordered* values, Patch* patch, bint largest) noexcept nogil:
    """Each of the usual cases gets a loop of its own."""
    for position in range(patch.position, patch.position + patch.count):
        if patch.step != 1:
            challenge_once(best, places, values, patch.width, patch.step, position, largest)
        elif largest:
            challenge_once(best, places, values, patch.width, 1, position, True)
        else:
            challenge_once(best, places, values, patch.width, 1, position, False)
        values += patch.stride


cdef inline void challenge_once(
    Best* best, int64_t* places, Ordered* values, intp width, intp step, int64_t position, bint largest
) noexcept nogil:
    cdef Best new, old
    for j in range(width):
        new, old = <Best>values[j * step], best[j]
        if beats(new, old, largest):
            best[j], places[j] = new, position


cdef on_vectors absorb(Reducer* reducer, States states, States runs, intp width) noexcept nogil:
    """The runs are open again afterwards."""
    cdef double* totals = field(states, 0)
    cdef double* errors = field(states, 1)
    cdef double* ended = field(runs, 0)
    if reducer.kind == DEVIATION:
        close_deviations(ended, field(runs, 2), field(runs, 3), width)
        combine(reducer, states, runs, width)
    elif reducer.size == 4:
        for j in range(width):
            totals[j] += (<float*>ended)[j]
    else:
        for j in range(width):
            old, new = totals[j], totals[j] + ended[j]
            totals[j], errors[j] = new, errors[j] + (ended[j] - (new - old))
    open_runs(reducer, runs, width)


cdef inline void close_deviations(double* counts, double* totals, double* squares, intp width) noexcept nogil:
    for j in range(width):
        mean = totals[j] / max(counts[j], 1.0)
        rest = squares[j] - totals[j] * mean
        if not (squares[j] == INFINITY and fabs(totals[j]) < INFINITY):
            squares[j] = 0.0 if 0 > rest else rest
        totals[j] = mean


cdef on_vectors combine(Reducer* reducer, States earlier, States later, intp width) noexcept nogil:
    """Into the `earlier`."""
    cdef Patch patch = Patch(later.data, width, 1, 1, 0, 0, NULL)
    cdef double* a = field(earlier, 0)
    cdef double* b = field(later, 0)
    cdef intp one = earlier.spacing // 8, other = later.spacing // 8
    if reducer.kind == MONOID:
        apply(reducer, earlier.data, &patch)
    elif reducer.kind == POSITION and reducer.type in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        choose(a, one, b, other, width, reducer.largest)
    elif reducer.kind == POSITION:
        choose(<int64_t*>a, one, <int64_t*>b, other, width, reducer.largest)
    elif reducer.kind == DEVIATION:
        for j in range(width):
            count, pivot = a[j] + b[j], a[one + j] if a[j] else b[other + j]
            delta = (b[other + j] - pivot) + (b[2 * other + j] - a[2 * one + j])
            shift = delta * (b[j] / max(count, 1.0))
            a[3 * one + j] = a[3 * one + j] + b[3 * other + j] + shift * a[j] * delta
            a[j], a[one + j], a[2 * one + j] = count, pivot, a[2 * one + j] + shift
    elif reducer.size == 4:
        add_sums(a, NULL, b, NULL, width)
    else:
        add_sums(a, a + one, b, b + other, width)


cdef inline void choose(Best* a, intp one, Best* b, intp other, intp width, bint largest) noexcept nogil:
    for j in range(width):
        if beats(b[j], a[j], largest):
            a[j], (<int64_t*>a)[one + j] = b[j], (<int64_t*>b)[other + j]


cdef void finish(Reducer* reducer, States states, char* target, intp width) noexcept nogil:
    cdef double* totals = field(states, 0)
    cdef double* errors = field(states, 1)
    if reducer.kind != SUM:
        memcpy(target, field(states, reducer.fields - 1), width * reducer.cell)
    elif reducer.size == 4:
        for j in range(width):
            (<float*>target)[j] = <float>totals[j]
    else:
        for j in range(width):  # The error of an infinite sum is NaN.
            (<double*>target)[j] = totals[j] + errors[j] if errors[j] == errors[j] else totals[j]


def running_sums(cnp.ndarray source not None, cnp.ndarray target not None):
    """Along the middle axis of floats whose last two axes are dense. NumPy's take three times as long."""
    cdef intp length = source.shape[1], columns = source.shape[2]
    if not (source.ndim == target.ndim == 3 and cnp.PyArray_SAMESHAPE(source, target) and source.descr == target.descr):
        raise ValueError("the arrays must be alike")
    for row in range(source.shape[0]):
        values, sums = source.data + row * source.strides[0], target.data + row * target.strides[0]
        if source.descr.type_num == cnp.NPY_DOUBLE:
            add_along(<double*>values, <double*>sums, length, columns)
        elif source.descr.type_num == cnp.NPY_FLOAT:
            add_along(<float*>values, <float*>sums, length, columns)


cdef inline void add_along(Real* values, Real* sums, intp length, intp columns) noexcept:
    cdef Real total = -0.0
    if columns == 1:
        for k in range(length):
            total += values[k]
            sums[k] = total
        return
    memcpy(sums, values, columns * sizeof(Real))
    for k in range(columns, length * columns):
        sums[k] = sums[k - columns] + values[k]
