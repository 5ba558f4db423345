"""Storage: the one mutable thing. An array and its views share one, and a write points it at a new node.

| State | The node is | A write runs | It becomes |
|---|---|---|---|
| `PENDING` | not computed | later | `OWNED` or `SHARED` by evaluation |
| `OWNED` | in memory that nothing else sees | at once if it is thin | `SHARED` by a reader, `PENDING` by `assign` |
| `SHARED` | in memory that others read, or on a GPU | later | `OWNED` when they die, or by `own` |
| `EXPOSED` | in memory that a library has a snapshot of | as for `SHARED` | `OWNED` by `operand` or `own` |
| `PINNED` | in memory that others may write | at once | `OWNED` if it was only lent, and all that has died |
"""

cimport cython
from cpython.object cimport PyObject
from libc.string cimport memcpy

from lazyarr.core cimport buffer as buffers
from lazyarr.core cimport clock
from lazyarr.core.buffer cimport Buffer, adopt, allocate
from lazyarr.core.context cimport asks, lock
from lazyarr.core.lines cimport sign
from lazyarr.core.node cimport MAP, holders, in_memory, shares_memory


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Storage:
    def __dealloc__(self):
        watch.drop(self)

    @property
    def state(self):
        return self.find_state()

    cdef bint is_pinned(self) except -1:
        if self.lent and not shares_memory(self.node):
            self.pinned = self.foreign = self.lent = False
        return self.pinned

    cdef State find_state(self) except *:
        if self.node.buffer is None:
            return PENDING
        if self.is_pinned():
            return PINNED
        if type(self.node.buffer) is Buffer and holders(<PyObject*>self.node) == 1 and not shares_memory(self.node):
            return OWNED
        return EXPOSED if self.exposed else SHARED

    cpdef Node operand(self):
        """The node for an operation to depend on, which no write from outside can reach unseen."""
        if self.is_pinned() and self.foreign:
            return self.copied()
        if self.pinned:
            return asks.reader_of(self.node.buffer, self.node.size, self.node.dtype)
        if self.exposed:
            self.own()
        return self.node

    cpdef int assign(self, Node node) except -1:
        """Record a write. The caller holds the lock, or has kept the GIL since it read the node."""
        self.node, self.exposed = node, False
        watch.note(self, False)

    cpdef int own(self) except -1:
        """Move an evaluated storage to host memory of its own, if others can see what it has."""
        with lock:
            if self.find_state() in (SHARED, EXPOSED):
                self.node = self.copied()
            self.exposed = False

    cdef Node copied(self):
        cdef Buffer source = self.node.buffer if type(self.node.buffer) is Buffer else adopt(self.node.buffer.memory)
        cdef Buffer copy = allocate(self.node.size * self.node.dtype.itemsize)
        memcpy(copy.data, source.data, self.node.size * self.node.dtype.itemsize)
        return in_memory(copy, self.node.nest, self.node.dtype)

    def is_alone(self):
        """Whether no other array has the same node or buffer. Snapshots may still see its memory."""
        nodes = (<Buffer>self.node.buffer).nodes if type(self.node.buffer) is Buffer else 1 + shares_memory(self.node)
        return holders(<PyObject*>self.node) == nodes == 1

    def expose(self):
        """A library has been given a snapshot without a copy, and may write through its read-only flag."""
        self.exposed = not self.pinned

    def pin(self, bint for_good):
        """Others have a view of its memory, which is its own. An operation must now take the values when it is called.

        The user's word holds for memory that was borrowed.
        """
        if not self.pinned:
            self.pinned = self.foreign = self.lent = True
        self.lent &= not for_good


cdef Storage storage_of(Node node, str device):
    cdef Storage storage = Storage.__new__(Storage)
    storage.node, storage.device, storage.on_cpu = node, device, device == "cpu"
    storage.compactions = node.compactions
    if node.args:
        watch.note(storage, True)
    return storage


@cython.final
cdef class Watch:
    """Counts what is recorded, and lists the storages that it went into, so that the graph can be kept bounded."""

    cdef int note(self, Storage storage, bint fresh) except -1:
        self.drop(storage)
        if self.newest != NULL:
            (<Storage>self.newest).later = <void*>storage
        storage.earlier, self.newest = self.newest, <void*>storage
        self.operations += 1
        sign(storage.node)
        if clock.running:
            clock.count_operation()
        self.site = self.site << 2 ^ <size_t>hash(storage.node.attr if storage.node.kind is MAP else storage.node.kind)
        self.check(fresh)

    cdef int check(self, bint fresh) except -1:
        if self.operations >= (4 * self.due if self.calls else self.due) or buffers.allocated >= self.due_bytes:
            asks.check_pending(fresh)

    cdef void drop(self, Storage storage) noexcept:
        if storage.earlier != NULL:
            (<Storage>storage.earlier).later = storage.later
        if storage.later != NULL:
            (<Storage>storage.later).earlier = storage.earlier
        elif self.newest == <void*>storage:
            self.newest = storage.earlier
        storage.earlier = storage.later = NULL

    cpdef list pending(self, intp most=-1, intp kept=-1):
        """The latest of the watched storages that are still pending, oldest first. Only `kept` of them stay watched."""
        cdef list found = []
        cdef Storage storage
        cdef void* place = self.newest
        while place != NULL and len(found) != most:
            storage = <Storage>place
            place = storage.earlier
            if storage.node.args:
                found.append(storage)
            if not storage.node.args or 0 <= kept < len(found):
                self.drop(storage)
        return found[::-1]


watch = Watch()
globals()["watch"] = watch
