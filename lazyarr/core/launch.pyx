"""Runs a cached plan on the nodes of a graph: gives its results memory, calls its kernels, and settles the nodes."""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

from lazyarr.core.api cimport WORD_BYTES, intp
from lazyarr.core.buffer cimport Buffer
from lazyarr.core.node cimport SCALAR, Node

from functools import partial


class Lost:
    """A buffer that an interrupted kernel had half overwritten. Whatever needs it first asks whether it is shared."""

    borrowed = False

    @property
    def lasting(self):
        raise RuntimeError("this array is lost: a kernel that was computing it in place was interrupted")

    memory = view = lasting


class Failed(Exception):
    """Carries a `require` node whose condition was false, and the offending value."""


@cython.final
cdef class Batch:
    """Kernels that make one call. A slot is the number of a node, or a later one for a spare buffer.

    `results` has the slot and the bytes of each buffer that they write, the slot whose memory it takes if any, and the
    nodes that it becomes. `destroys` are the earlier slots among those taken, and `releases` those not needed again.
    """

    cdef object executable, allocate, reuse
    cdef list slots, results, destroys, releases

    def __init__(self, device, executable, results, destroys, releases):
        self.executable, self.allocate, self.reuse = executable, device.allocate, device.reuse
        self.slots, self.destroys, self.releases = list(executable.slots), list(destroys), list(releases)
        self.results = [(slot, nbytes, overwrites, tuple(settles)) for slot, nbytes, overwrites, settles in results]

    cdef int run(self, list nodes, list operands, threads) except -1:
        """`operands` has the node or the buffer of each slot."""
        for slot, nbytes, overwrites, _ in self.results:
            if overwrites is None:
                operands[slot] = self.allocate(nbytes)
            else:
                dead = operands[overwrites]
                operands[slot] = self.reuse((<Node>dead).buffer if type(dead) is Node else dead)
        cdef bytes words = PyBytes_FromStringAndSize(NULL, WORD_BYTES * len(self.slots))
        for k in range(len(self.slots)):
            write_word(operands[self.slots[k]], <char*>words + WORD_BYTES * k)
        grace = partial(self.settle, nodes, operands) if self.destroys else None
        fault = self.executable.run(words, threads, grace)
        if fault is not None:
            raise Failed(nodes[fault[0]], fault[1])
        if grace is None:
            self.settle(nodes, operands, True)
        for slot in self.releases:
            nodes[slot] = operands[slot] = None

    cpdef settle(self, list nodes, list operands, bint finished):
        for slot, _, _, settles in self.results if finished else ():
            for number in <tuple>settles:
                (<Node>nodes[number]).settle(operands[slot])
        for slot in () if finished else self.destroys:
            (<Node>nodes[slot]).settle(Lost())


cdef int write_word(operand, char* word) except -1:
    if type(operand) is Node and (<Node>operand).kind is SCALAR:
        memcpy(word, (<Node>operand).value, WORD_BYTES)
        return 0
    buffer = (<Node>operand).buffer if type(operand) is Node else operand
    if type(buffer) is Buffer:
        (<char**>word)[0], (<intp*>word)[1] = (<Buffer>buffer).data, (<Buffer>buffer).nbytes
    else:
        own = <bytes?>buffer.word
        memcpy(word, <char*>own, WORD_BYTES)


@cython.final
cdef class Launcher:
    """The batches of a plan. `seen` are the nodes that it computes and leaves pending, and `roots` their slots."""

    cdef list batches, seen, unneeded, spare, roots

    def __init__(self, batches, seen, unneeded, spare_slots, roots):
        self.batches, self.seen, self.unneeded, self.roots = list(batches), list(seen), list(unneeded), list(roots)
        self.spare = [None] * spare_slots

    def run(self, list nodes not None, threads, bring=None, timer=None):
        """Returns the buffers of the roots that stay pending. `nodes` gets holes as the plan lets go of them.

        `bring` is given the operands first. `timer` gives a context manager for the batch of each number.
        """
        cdef list roots = nodes[:len(self.roots)]
        cdef Node node
        for number in self.seen:
            (<Node>nodes[number]).seen = True
        for number in self.unneeded:
            nodes[number] = None
        nodes += self.spare
        cdef list operands = nodes.copy()
        if bring is not None:
            bring(operands)
        for k in range(len(self.batches)):
            if timer is None:
                (<Batch>self.batches[k]).run(nodes, operands, threads)
            else:
                with timer(k):
                    (<Batch>self.batches[k]).run(nodes, operands, threads)
        return {node: operands[slot] for node, slot in zip(roots, self.roots) if node.buffer is None}
