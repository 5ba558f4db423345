"""The interpreter's updates and scatters. They write into the old values if nothing else will read those."""

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from lazyarr.core.api cimport intp, move
from lazyarr.core.buffer cimport Buffer, allocate
from lazyarr.core.context cimport asks
from lazyarr.core.layout cimport Layout
from lazyarr.core.loops cimport overlaps_itself
from lazyarr.core.node cimport BUFFER, SCALAR, VIEW, holders, shares_memory
from lazyarr.core.steps cimport BLOCK, Place, block_at, copy_around, dense_at, run_steps
from lazyarr.core.stream cimport Code, Stream, copy_of, is_streamed, store, stream_of, weight_of

cnp.import_array()

ctypedef fused Number:
    float
    double
    uint8_t
    uint16_t
    uint32_t
    int64_t


cdef inline PyObject* old_of(Node node) noexcept:
    return PyTuple_GET_ITEM(node.args, 0)


cdef bint is_spent(PyObject* old) except -1:
    """Whether nothing but one write can see it."""
    return (<Node>old).kind is BUFFER and holders(old) == 1 and not shares_memory(<Node>old)


cdef bint is_constant(Node node) noexcept:
    return node.kind is VIEW and (<Node>node.args[0]).kind is SCALAR


cdef Stream new_values(Node node):
    cdef Stream stream = stream_of((<Layout>node.attr).size, weight_of(node.args[1]))
    stream.add(PyTuple_GET_ITEM(node.args, 1))
    stream.close()
    return stream


cdef int write(Node node, list later, list roots) except -1:
    """An update. `later` are the nodes that are still to come."""
    cdef Layout region = (<Layout>node.attr).collapsed()
    cdef intp size = node.dtype.itemsize
    cdef bint has_dense_rows = region.walk.ndim and region.walk.steps[region.walk.ndim - 1] == 1
    cdef bint is_most = 2 * region.size >= node.size and has_dense_rows and not overlaps_itself(&region.walk)
    if not is_constant(<Node>old_of(node)):
        store(<Node>old_of(node))
    cdef Stream stream = new_values(node)
    cdef Buffer buffer
    cdef Place target, old
    if stream.can_overwrite(old_of(node), region):
        buffer = (<Node>old_of(node)).buffer
    elif is_constant(<Node>old_of(node)) and (<Node>(<Node>old_of(node)).args[0]).is_blank:
        buffer = allocate(node.size * size)
    elif is_most:  # A copy of the rest costs less than one of the region.
        buffer = allocate(node.size * size)
        target = stream.place_of(buffer.data, size, region)
        if is_constant(<Node>old_of(node)):
            old = dense_at(<char*>(<Node>(<Node>old_of(node)).args[0]).value, size)
            old.step = 0
        else:
            old = dense_at((<Buffer?>(<Node>old_of(node)).buffer).data, size)
        copy_around(buffer.data, &old, &target, node.size)
    else:
        stream = None
        release_old(node, later, roots)
        stream = new_values(node)
        buffer = old_values(node)
    target = stream.place_of(buffer.data, size, region)
    stream.assemble(&target)
    stream.run_all()
    stream.finish()
    node.settle(buffer)


cpdef Buffer old_values(Node node):
    """The memory for an update or a scatter to write into, which has the values of its first argument."""
    return <Buffer?>(<Node>old_of(node)).buffer if is_spent(old_of(node)) else copy_of(<Node>old_of(node))


cdef int release_old(Node node, list later, list roots) except -1:
    """So that a write can be in place, compute what is still to read the old values, and smaller than they are."""
    cdef PyObject* old = old_of(node)
    if (<Node>old).kind is BUFFER and not shares_memory(<Node>old):
        store_readers(node, node.args)
        store_readers(node, roots)
        for consumer in reversed(later):
            if is_spent(old):
                break
            store_readers(node, (<Node>consumer).args)


cdef int store_readers(Node node, candidates) except -1:
    cdef Node each
    for each in candidates:
        if each.serial < node.serial and each.size <= node.size and reads(each, old_of(node)):
            store(each)


cdef bint reads(Node node, PyObject* old) noexcept:
    for k in range(len(node.args) if is_streamed(node) else 0):
        if PyTuple_GET_ITEM(node.args, k) == old or reads(<Node>PyTuple_GET_ITEM(node.args, k), old):
            return True
    return False


cdef struct Scatter:
    Code* code
    Place positions, values
    int type  # -1 to assign
    int64_t* starts  # of each task
    char* target
    char* copies  # for the tasks after the first
    intp nbytes


cdef bint scatter(Node node, list later, list roots) except -1:
    """False if it is not the interpreter's to do. The old values are then in memory, and as free as they can be."""
    cdef cnp.ndarray starts = None if len(node.args) > 3 else asks.arrange_scatter(node.attr, node.dtype, node.size)
    if not is_constant(<Node>old_of(node)):
        store(<Node>old_of(node))
    release_old(node, later, roots)
    if starts is None:
        return False
    cdef Layout layout = node.attr[0]
    cdef Stream stream = stream_of(layout.size, weight_of(node.args[1]) + weight_of(node.args[2]))
    cdef int offsets = stream.add(PyTuple_GET_ITEM(node.args, 1)), values = stream.add(PyTuple_GET_ITEM(node.args, 2))
    stream.close()
    stream.assemble(NULL)
    cdef intp tasks = len(starts) - 1, nbytes = node.size * node.dtype.itemsize
    cdef Buffer buffer = copy_of(<Node>old_of(node)) if stream.can_fail else old_values(node)
    cdef Buffer copies = allocate((tasks - 1) * nbytes)
    cdef Scatter job = Scatter(
        &stream.code, stream.positions(layout, offsets), stream.dense(values),
        node.dtype.type_num if node.attr[1] else -1, <int64_t*>starts.data, buffer.data, copies.data, nbytes
    )
    stream.cost += 4
    stream.run(scatter_task, &job, tasks, 0)
    for task in range(tasks - 1):
        add(&job, buffer.data, NULL, copies.data + task * nbytes, node.size)
    stream.finish()
    node.settle(buffer)
    return True


cdef void scatter_task(const void* table, void* unused, int64_t task, char* scratch) noexcept nogil:
    cdef Scatter* job = <Scatter*>table
    cdef char* target = job.copies + (task - 1) * job.nbytes if task else job.target
    cdef intp start = job.starts[task], size = job.values.size, count
    if task:
        add(job, target, NULL, NULL, job.nbytes // size)
    while start < job.starts[task + 1]:
        count = min(job.starts[task + 1] - start, <intp>BLOCK)
        run_steps(job.code.steps, job.code.count, start, count, scratch)
        positions, values = <int64_t*>block_at(&job.positions, start, scratch), block_at(&job.values, start, scratch)
        if job.type >= 0:
            add(job, target, positions, values, count)
        for k in range(count if job.type < 0 else 0):
            move(target + positions[k] * size, values + k * size, size)
        start += count


cdef void add(Scatter* job, char* target, int64_t* positions, char* values, intp count) noexcept nogil:
    if job.type == cnp.NPY_DOUBLE:
        add_numbers(<double*>target, positions, <double*>values, count)
    elif job.type == cnp.NPY_FLOAT:
        add_numbers(<float*>target, positions, <float*>values, count)
    elif job.values.size == 8:
        add_numbers(<int64_t*>target, positions, <int64_t*>values, count)
    elif job.values.size == 4:
        add_numbers(<uint32_t*>target, positions, <uint32_t*>values, count)
    elif job.values.size == 2:
        add_numbers(<uint16_t*>target, positions, <uint16_t*>values, count)
    else:
        add_numbers(<uint8_t*>target, positions, <uint8_t*>values, count)


cdef inline void add_numbers(Number* target, int64_t* positions, Number* values, intp count) noexcept nogil:
    """Without `positions` they are added in order. Without `values` too, the target becomes the identity."""
    if positions:
        for k in range(count):
            target[positions[k]] += values[k]
    elif values:
        for k in range(count):
            target[k] += values[k]
    else:
        for k in range(count):
            target[k] = <Number>-0.0
