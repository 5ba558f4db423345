"""A stream is a piece of a graph whose nodes all have one size, as steps that the interpreter runs block by block.

What only the stream reads passes through *registers*, which stay in the cache. What anything else refers to is stored.
A stream is filled by `add`, then `close`d, `assemble`d, `run` and `finish`ed.
"""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t

from lazyarr.core.api cimport WORD_BYTES, PyArray_Scalar
from lazyarr.core.buffer cimport ALIGNMENT, allocate, reach
from lazyarr.core.context cimport current
from lazyarr.core.driver cimport share
from lazyarr.core.layout cimport Walk
from lazyarr.core.loops cimport MAX_OPERANDS
from lazyarr.core.node cimport BUFFER, GATHER, INDEX, MAP, REQUIRE, SCALAR, VIEW, holders, new_search, shares_memory
from lazyarr.core.operations cimport Operation, gather_loop, operation_of, require_loop
from lazyarr.core.steps cimport BLOCK, CALL, COUNT, FILL, LOAD, STORE, dense_at, has_short_rows, is_dense, run_steps

from lazyarr.core.launch import Failed

cnp.import_array()

cdef enum:
    STEPS_PER_TERM = 8
    # Loads stall on stores to addresses that are a multiple of 4096 away, so registers start at odd distances.
    STAGGER = 5 * ALIGNMENT
    THREAD_WORK = 150_000  # additions. With fewer, a thread gains less than it loses in fetching from others' caches.
    TASK_WORK = 36_000
    # Cheaper streams count as this, so that all those of one size have the same threads, and find their data in place.
    LEAST_COST = 12
    MAX_TASKS = 256


cdef bint is_streamed(Node node) noexcept:
    """Whether it is still to be computed, and each of its elements by itself."""
    return node.kind is MAP or node.kind is VIEW or node.kind is GATHER or node.kind is REQUIRE or node.kind is INDEX


cdef Stream stream_of(intp size, intp weight):
    """With room for `weight` terms."""
    cdef Stream stream = Stream.__new__(Stream)
    cdef intp steps = STEPS_PER_TERM * (weight + 1)
    stream.terms = <Term*>PyMem_Malloc(weight * sizeof(Term) + steps * (sizeof(Step) + sizeof(char*)))
    if not stream.terms:
        raise MemoryError
    stream.code.steps = <Step*>(stream.terms + weight)
    stream.idle, stream.room = <char**>(stream.code.steps + steps), weight
    stream.code.size, stream.code.register_bytes, stream.search, stream.kept = size, ALIGNMENT, new_search(), []
    return stream


cdef int store(Node node) except -1:
    """Compute it, if it `is_streamed`."""
    if is_streamed(node):
        node.settle(stream_into_memory(node, True))


cdef Buffer copy_of(Node node):
    return stream_into_memory(node, False)


cdef Buffer stream_into_memory(Node node, bint settles):
    """If the node `settles`, its values may take the memory of an operand."""
    cdef Stream stream = stream_of(node.size, weight_of(node))
    cdef int last = stream.add(<PyObject*>node)
    cdef intp size = node.dtype.itemsize
    stream.close()
    stream.terms[last].is_private = True
    cdef Buffer buffer = stream.spent_buffer(size) if settles else None
    buffer = allocate(node.size * size) if buffer is None else buffer
    cdef Place target = dense_at(buffer.data, size)
    stream.assemble(&target)
    stream.run_all()
    stream.finish()
    return buffer


cdef inline Node node_at(Term* term):
    return <Node>term.node


cdef inline intp size_at(Term* term) noexcept:
    return cnp.PyDataType_ELSIZE((<Node>term.node).dtype)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Stream:
    def __dealloc__(self):
        PyMem_Free(self.terms)

    cdef int add(self, PyObject* node) except -1:
        """The number of its term. Whatever is under it and not `is_streamed` has been computed, and so have sources."""
        cdef int args[3]
        cdef int count = len((<Node>node).args), number
        if (<Node>node).visit == self.search:
            self.terms[(<Node>node).number].uses += 1
            return (<Node>node).number
        for k in range(count):
            args[k] = self.add(PyTuple_GET_ITEM((<Node>node).args, k))
        number = self.new_term(node)
        self.terms[number].args, self.terms[number].count = args, count
        self.terms[number].is_computed = is_streamed(<Node>node) and (<Node>node).kind is not VIEW
        self.can_fail |= (<Node>node).kind is REQUIRE
        return number

    cdef int new_term(self, PyObject* node) except -1:
        if self.count == self.room:
            raise RuntimeError("a graph has changed while it was being computed")
        cdef Term* term = self.terms + self.count
        term.node, term.buffer, term.uses, term.fault.happened = node, NULL, 1, False
        (<Node>node).visit, (<Node>node).number = self.search, self.count
        self.kept.append(<object>node)
        self.count += 1
        return self.count - 1

    cdef void close(self) noexcept:
        """A node is private if its only holders are `kept`, its consumers here, and the one that added it."""
        cdef Term* term
        for number in range(self.count):
            term = self.terms + number
            term.is_private, term.unread = holders(term.node) == term.uses + 1, term.uses

    cdef bint can_overwrite(self, PyObject* old, Layout region) except -1:
        """Whether the results may go to a collapsed `region` of a node that only an update holds beside the stream."""
        cdef Term* term
        cdef Layout layout
        cdef intp readers = 0
        if self.can_fail or (<Node>old).kind is not BUFFER or shares_memory(<Node>old):
            return False
        first, last = reach(&region.walk)
        for number in range(self.count):
            term = self.terms + number
            if term.count and self.terms[term.args[0]].node == old:
                if node_at(term).kind is not VIEW or not term.is_private:
                    return False
                layout, readers = (<Layout>node_at(term).attr).collapsed(), readers + 1
                low, high = reach(&layout.walk)
                if layout.offset + low <= region.offset + last and region.offset + first <= layout.offset + high:
                    if not layout.equals(region):
                        return False
        return holders(old) == 1 + readers + (readers > 0)

    cdef Buffer spent_buffer(self, intp size):
        """One with elements of `size` bytes that dies with the stream, and is read only where a result would go."""
        cdef Term* term
        for number in range(self.count):
            term = self.terms + number
            if term.count and (node_at(term).kind is VIEW or node_at(term).kind is GATHER):
                self.terms[term.args[0]].is_private = False
        for number in range(0 if self.can_fail else self.count):
            term = self.terms + number
            if term.is_private and node_at(term).kind is BUFFER and node_at(term).size == self.code.size:
                if size_at(term) == size and not shares_memory(node_at(term)):
                    return node_at(term).buffer
        return None

    cdef Place place_of(self, char* data, intp size, Layout layout) except *:
        layout = layout.collapsed()
        self.kept.append(layout)
        cdef intp step = layout.walk.steps[layout.walk.ndim - 1] * size if layout.walk.ndim else 0
        return Place(data + layout.offset * size, False, False, size, step if self.code.size > 1 else size, layout.walk)

    cdef int assemble(self, Place* target) except -1:
        """Make the steps. The values of the last term go to `target`, if there is one."""
        cdef Term* term = NULL
        for number in range(self.count):
            term = self.terms + number
            if not term.is_computed:
                self.locate(term)
            elif number == self.count - 1 and target and term.is_private:
                return self.compute(term, target)
            else:
                self.compute(term, NULL)
        if target and is_dense(target):
            self.emit(LOAD, term.place, target[0])
        elif target:
            self.emit(STORE, target[0], self.dense(self.count - 1))

    cdef int locate(self, Term* term) except -1:
        cdef Node node = node_at(term)
        if node.kind is VIEW:
            term.place = self.place_of(self.terms[term.args[0]].place.data, size_at(term), node.attr)
            node.seen = True
        else:
            if node.kind is not SCALAR:
                self.kept.append(node.buffer)
            data = <char*>node.value if node.kind is SCALAR else (<Buffer?>node.buffer).data
            term.place = dense_at(data, size_at(term))
            term.place.step *= node.size == self.code.size

    cdef int compute(self, Term* term, Place* target) except -1:
        cdef Node node = node_at(term)
        cdef Step step
        cdef int types[MAX_OPERANDS]
        cdef bint needs_dense = True
        cdef Operation operation
        cdef intp size = size_at(term)
        cdef int k, count = term.count
        step.action = CALL
        for k in range(count):
            types[k] = node_at(self.terms + term.args[k]).dtype.type_num
        if node.kind is MAP or node.kind is INDEX:
            if node.kind is INDEX:
                count, types[0] = 1, cnp.NPY_INT64
                step.places[0] = self.emit(COUNT, dense_at(NULL, 1), self.register(8)).places[1]
            types[count] = node.dtype.type_num
            operation = operation_of(node.attr if node.kind is MAP else "cast", types, count + 1)
            step.loop, step.extra, needs_dense = operation.loop, operation.extra, operation.is_dense
            self.cost += operation.cost
        elif node.kind is REQUIRE:
            step.loop, step.extra, term.fault.size = require_loop, &term.fault, size
        else:
            step.loop, step.extra, needs_dense = gather_loop, <void*>size, False
            step.places[0] = self.place_of(self.terms[term.args[0]].place.data, size, node.attr)
            self.cost += 4
        for k in range(node.kind is GATHER, term.count):
            step.places[k] = self.terms[term.args[k]].place
            if node.kind is GATHER and has_short_rows(step.places):
                step.places[0] = self.place_of(self.terms[term.args[0]].place.data, size, NOWHERE)
                step.places[1] = self.positions(node.attr, term.args[1])
            elif needs_dense or has_short_rows(step.places + k):
                step.places[k] = self.dense(term.args[k])

        if target and not has_short_rows(target) and (is_dense(target) or not needs_dense):
            term.place = target[0]
        elif term.is_private:
            term.place = self.register(size)
        else:
            buffer = allocate(self.code.size * size)
            self.kept.append(buffer)
            term.buffer, term.place = <PyObject*>buffer, dense_at(buffer.data, size)
        step.places[count], step.count = term.place, count + 1
        self.code.steps[self.code.count] = step
        self.code.count += 1
        if target and term.place.is_register:
            self.emit(STORE, target[0], term.place)
        for k in range(count):
            if k >= term.count or step.places[k].data != self.terms[term.args[k]].place.data:
                self.release(step.places + k)
        for k in range(term.count):
            self.read(term.args[k])

    cdef Place dense(self, int number) except *:
        """The values of a term side by side, for the next step."""
        cdef Place place = self.terms[number].place
        if is_dense(&place):
            return place
        if place.step or place.walk.ndim > 1 or self.code.size <= BLOCK:
            return self.emit(LOAD, place, self.register(place.size)).places[1]
        return self.emit(FILL, place, self.new_register(place.size, False)).places[1]

    cdef Place positions(self, Layout layout, int offsets) except *:
        """Where a gather or a scatter goes, as dense integers."""
        cdef int[3] types = [cnp.NPY_INT64, cnp.NPY_INT64, cnp.NPY_INT64]
        cdef Place moves = self.dense(offsets), walk = self.place_of(NULL, 1, layout)
        if layout.offset == 0 and walk.walk.ndim < 2 and walk.step == 0:
            return moves
        cdef Operation addition = operation_of("add", types, 3)
        cdef Place total = self.emit(COUNT, walk, self.register(8)).places[1]
        cdef Step* step = self.emit(CALL, total, moves)
        step.loop, step.extra, step.count, step.places[2] = addition.loop, addition.extra, 3, total
        return total

    cdef Place register(self, intp size) noexcept:
        if not self.idle_count:
            return self.new_register(size, True)
        self.idle_count -= 1
        return Place(self.idle[self.idle_count], True, True, size, size, Walk(0, NULL, NULL))

    cdef Place new_register(self, intp size, bint is_reusable) noexcept:
        cdef char* offset = <char*>self.code.register_bytes
        self.code.register_bytes += BLOCK * WORD_BYTES + STAGGER
        return Place(offset, True, is_reusable, size, size, Walk(0, NULL, NULL))

    cdef void release(self, Place* place) noexcept:
        if place.is_reusable:
            self.idle[self.idle_count] = place.data
            self.idle_count += 1

    cdef void read(self, int number) noexcept:
        """Note that one more use of a term has its step."""
        self.terms[number].unread -= 1
        if not self.terms[number].unread:
            self.release(&self.terms[number].place)

    cdef Step* emit(self, Action action, Place first, Place second) noexcept:
        cdef Step* step = self.code.steps + self.code.count
        step.action, step.places[0], step.places[1] = action, first, second
        self.code.count += 1
        self.cost += (action != FILL) + 3 * has_short_rows(&first)
        return step

    cdef int run(self, Function function, void* table, intp tasks, intp own_bytes) except -1:
        """Share out `tasks` that run the steps. Scratch space has `own_bytes` for them, after the registers."""
        cdef intp useful = max(min(tasks, max(self.cost, <intp>LEAST_COST) * self.code.size // THREAD_WORK), 1)
        share(function, table, tasks, current().threads, useful, self.code.register_bytes + own_bytes)

    cdef int run_all(self) except -1:
        cdef Portions portions = Portions(&self.code, 1)
        cdef intp blocks = (self.code.size - 1) // BLOCK + 1
        cdef intp work = max(self.cost, <intp>LEAST_COST) * self.code.size
        portions.tasks = 1 if work < 2 * THREAD_WORK else min(work // TASK_WORK & -8, blocks, <intp>MAX_TASKS)
        self.run(run_portion, &portions, portions.tasks, 0)

    cdef int finish(self) except -1:
        """Raise `Failed`, or settle the nodes that were stored."""
        cdef Term* term
        for number in range(self.count if self.can_fail else 0):
            term = self.terms + number
            if term.fault.happened:
                raise Failed(node_at(term), int(PyArray_Scalar(&term.fault.offender, node_at(term).dtype, None)))
        for number in range(self.count):
            if self.terms[number].buffer:
                node_at(self.terms + number).settle(<object>self.terms[number].buffer)
        self.kept = None


cdef Layout NOWHERE = Layout((), ())


cdef struct Portions:
    Code* code
    intp tasks


cdef void run_portion(const void* table, void* unused, int64_t task, char* scratch) noexcept nogil:
    """Portions meet at multiples of 64 elements, so that no two threads write to one cache line."""
    cdef Code* code = (<Portions*>table).code
    cdef intp tasks = (<Portions*>table).tasks, start = code.size * task // tasks & -64
    cdef intp stop = code.size if task + 1 == tasks else code.size * (task + 1) // tasks & -64
    while start < stop:
        run_steps(code.steps, code.count, start, min(stop - start, <intp>BLOCK), scratch)
        start += BLOCK
