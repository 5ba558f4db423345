"""The interpreter: evaluates a graph with no plan and no compiler, whatever its extents, offsets and strides.

It goes through the nodes in the order of their recording, and lets maps, views and gathers wait for a node that needs
their values. They then make one `Stream` with that node. The bits are those of a kernel.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdlib cimport qsort

from lazyarr.core.api cimport PySequence_Fast_ITEMS
from lazyarr.core.context cimport asks
from lazyarr.core.node cimport BUFFER, GATHER, REDUCE, SCALAR, SCATTER, UPDATE, VIEW, Node
from lazyarr.core.reducing cimport reduce
from lazyarr.core.stream cimport MAX_WEIGHT, is_streamed, store, weight_of
from lazyarr.core.updating cimport scatter, write


cdef int younger_first(const void* a, const void* b) noexcept nogil:
    return 1 if (<Node>(<void**>a)[0]).serial < (<Node>(<void**>b)[0]).serial else -1


cdef list sort_by_age(list nodes):
    qsort(PySequence_Fast_ITEMS(nodes), len(nodes), sizeof(void*), younger_first)
    return nodes


def run_unfused(list nodes not None, list roots not None):
    """`nodes` are those of the graph of `roots`, on the host. The list is emptied, as it would hold their memory."""
    cdef Node node
    nodes[:] = [each for each in nodes if (<Node?>each).kind is not BUFFER and (<Node>each).kind is not SCALAR]
    sort_by_age(nodes)
    while nodes:
        node = <Node?>nodes.pop()
        if is_streamed(node):
            postpone(node)
        elif node.kind is not BUFFER:
            compute(node, nodes, roots)
        PyErr_CheckSignals()
    node = None
    for node in sort_by_age([<Node?>each for each in roots]):  # A stream stores the earlier ones that it passes.
        store(node)


cdef int postpone(Node node) except -1:
    """A single number is computed at once, as streams of any size may read it."""
    if node.kind is VIEW or node.kind is GATHER:
        store(node.args[0])
    node.weight = 1
    for arg in node.args:
        node.weight += weight_of(<Node>arg)
    arg = None
    if node.weight > MAX_WEIGHT or (node.size == 1 and node.kind is not VIEW):
        store(node)


cdef int compute(Node node, list later, list roots) except -1:
    if node.kind is UPDATE:
        write(node, later, roots)
    elif not (reduce(node) if node.kind is REDUCE else node.kind is SCATTER and scatter(node, later, roots)):
        for k in range(1 if node.kind is REDUCE else len(node.args)):  # A position need not be in memory.
            store(node.args[k])
        asks.compute_node(node)
