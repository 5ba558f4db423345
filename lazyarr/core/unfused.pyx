"""Evaluates a graph node by node, with no plan: for work that would not repay one.

Each node is settled in the order of its recording, so memory dies as it would in NumPy, and is reused as it does. The
bits are those of a kernel: only what NumPy rounds as we do runs in its loops, and Python is asked for the rest.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from lazyarr.core.api cimport MAX_AXES, intp
from lazyarr.core.buffer cimport Buffer, allocate
from lazyarr.core.context cimport asks
from lazyarr.core.layout cimport Layout, blank, packed_in
from lazyarr.core.loops cimport MAX_OPERANDS, Operand, can_convert, copy_into, loop_of, run
from lazyarr.core.node cimport BUFFER, MAP, SCALAR, SCATTER, UPDATE, VIEW, Node, holders, shares_memory
from lazyarr.core.ufuncs cimport Loop

from operator import attrgetter

cnp.import_array()

cdef dict loops = {}
cdef int[MAX_AXES] C_ORDER = range(MAX_AXES)
cdef object by_age = attrgetter("serial")


def run_unfused(list nodes not None, list roots not None):
    """`nodes` are those of the graph of `roots`, on the host. The list is emptied, as it would hold their memory."""
    cdef Node node
    nodes.sort(key=by_age, reverse=True)
    while nodes:
        node = <Node?>nodes.pop()
        if node.kind is VIEW:
            node.seen = True
            store_view(node.args[0])
        elif node.kind is UPDATE:
            free_old_values(node, nodes, roots)
            write(node)
        elif node.kind is SCATTER:
            free_old_values(node, nodes, roots)
            asks.compute_node(node)
        elif node.kind is not BUFFER and node.kind is not SCALAR:
            last = len(nodes) - 1
            if nodes and is_written_back(node, nodes[last]) and map_natively(node, nodes[last]):
                nodes.pop()
            elif not (node.kind is MAP and map_natively(node, None)):
                asks.compute_node(node)
        PyErr_CheckSignals()
    for node in roots:
        if node.buffer is None:  # a view or a scalar
            node.settle(copy_of(node))


cdef Layout squeezed(Layout layout):
    cdef int ndim = 0
    for axis in range(layout.walk.ndim):
        ndim += layout.walk.extents[axis] != 1
    if ndim == layout.walk.ndim:
        return layout
    cdef Layout fewer = blank(ndim)
    for axis in reversed(range(layout.walk.ndim)):
        if layout.walk.extents[axis] != 1:
            ndim -= 1
            fewer.walk.extents[ndim], fewer.walk.steps[ndim] = layout.walk.extents[axis], layout.walk.steps[axis]
    fewer.offset = layout.offset
    return fewer.done()


cdef void point_at(Operand* operand, Node node, char* start, Layout layout) noexcept:
    operand.walk, operand.unit, operand.type = layout.walk, node.dtype.itemsize, node.dtype.type_num
    operand.data = start + layout.offset * operand.unit


cdef Layout read(Node node, Layout nest, Operand* operand):
    """Describe an argument for a loop over the dense `nest`, and return what keeps that valid. A view stays one."""
    cdef Layout layout = squeezed(node.attr) if node.kind is VIEW else nest if node.size > 1 else nest_of(node)
    if node.size > 1 and not packed_in(&layout.walk, NULL).equals(nest):
        store_view(node)
        layout = nest
    cdef Node source = <Node>node.args[0] if node.kind is VIEW else node
    point_at(operand, node, <char*>source.value if source.kind is SCALAR else (<Buffer?>source.buffer).data, layout)
    return layout


cdef Layout nest_of(Node node):
    return packed_in(&squeezed(node.nest).walk, NULL)


cdef Buffer copy_of(Node node):
    cdef Operand source, target
    cdef Layout nest = nest_of(node)
    cdef Buffer buffer = allocate(node.size * node.dtype.itemsize)
    kept = read(node, nest, &source)  # no-cython-lint
    point_at(&target, node, buffer.data, nest)
    copy_into(&target, &source)
    return buffer


cpdef int store_view(Node node) except -1:
    if node.kind is VIEW:
        node.settle(copy_of(node))


cdef bint is_spent(Node node, intp k) except -1:
    """Whether nothing but `node` can see its argument of this number."""
    cdef PyObject* arg = PyTuple_GET_ITEM(node.args, k)
    return (<Node>arg).kind is BUFFER and holders(arg) == 1 and not shares_memory(<Node>arg)


cdef bint is_written_back(Node node, Node after) except -1:
    """Whether it and the node after it are `a[key] += b`, and nothing else sees the old values or the sum."""
    if node.kind is not MAP or after.kind is not UPDATE or node.size == 1:
        return False
    cdef PyObject* view = PyTuple_GET_ITEM(node.args, 0)
    cdef PyObject* old = PyTuple_GET_ITEM(after.args, 0)
    if PyTuple_GET_ITEM(after.args, 1) != <PyObject*>node or (<Node>view).kind is not VIEW:
        return False
    if PyTuple_GET_ITEM((<Node>view).args, 0) != old or not (<Layout>(<Node>view).attr).equals(after.attr):
        return False
    cdef bint is_private = holders(<PyObject*>node) == 2 and holders(view) == 1 and holders(old) == 2
    return is_private and (<Node>old).kind is BUFFER and not shares_memory(<Node>old)


cdef bint map_natively(Node node, Node update) except -1:
    """With an `update` that it `is_written_back` by, that is computed in its place."""
    cdef Operand operands[MAX_OPERANDS]
    cdef intp count = len(node.args), k
    cdef Node arg = node.args[0]
    cdef Loop loop = None if node.attr == "cast" else loop_for(node)
    if loop is None and not (node.attr == "cast" and can_convert(arg.dtype.type_num, node.dtype.type_num)):
        return False
    cdef Layout nest = None
    for arg in node.args:  # Any shape of its size suits a map, and that of a view saves a copy.
        if nest is None and arg.kind is VIEW and arg.size == node.size:
            nest = nest_of(arg)
    nest, arg = nest_of(node) if nest is None else nest, None
    kept = [read(node.args[k], nest, operands + k) for k in range(count)]  # no-cython-lint
    cdef Buffer buffer = None
    for k in range(count):
        if is_spent(node, k) and (<Node>node.args[k]).size == node.size and operands[k].type == node.dtype.type_num:
            buffer = <Buffer>(<Node>node.args[k]).buffer
    if update is None:
        buffer = allocate(node.size * node.dtype.itemsize) if buffer is None else buffer
        point_at(operands + count, node, buffer.data, nest)
    else:
        buffer, operands[count] = (<Node>update.args[0]).buffer, operands[0]
    if loop is None:
        copy_into(operands + 1, operands)
    else:
        run(loop.function, loop.extra, operands, count + 1, &nest.walk, C_ORDER)
    (node if update is None else update).settle(buffer)
    return True


cdef Loop loop_for(Node node):
    cdef Loop loop = None
    key = (node.attr, *[(<Node>each).dtype.type_num for each in (*node.args, node)])
    if key not in loops:
        dtypes = [(<Node>each).dtype for each in (*node.args, node)]
        if (ufunc := asks.exact_ufunc(node.attr, dtypes)) is not None:
            loop = Loop()
            loop.function = loop_of(ufunc, dtypes, &loop.extra)
        loops[key] = loop if loop is not None and loop.function else None
    return loops[key]


cpdef Buffer old_values(Node node):
    """The memory for an update or a scatter to write into, which has the values of its first argument."""
    return <Buffer?>(<Node>node.args[0]).buffer if is_spent(node, 0) else copy_of(node.args[0])


cdef int write(Node node) except -1:
    cdef Operand source, target
    cdef Layout region = node.attr
    cdef Buffer buffer = old_values(node)
    kept = read(node.args[1], packed_in(&region.walk, NULL), &source)  # no-cython-lint
    point_at(&target, node, buffer.data, region)
    copy_into(&target, &source)
    node.settle(buffer)


cdef int free_old_values(Node node, list later, list roots) except -1:
    """So that a write can be in place, copy the small views of the old values that are still to be read."""
    if (<Node>node.args[0]).kind is BUFFER and not is_spent(node, 0):
        store_views_of(<PyObject*>node.args[0], node.args)
        store_views_of(<PyObject*>node.args[0], roots)
        for consumer in reversed(later):
            if is_spent(node, 0):
                break
            store_views_of(<PyObject*>node.args[0], (<Node>consumer).args)


cdef int store_views_of(PyObject* old, candidates) except -1:
    cdef Node view
    for view in candidates:
        if view.kind is VIEW and PyTuple_GET_ITEM(view.args, 0) == old and view.size <= (<Node>old).size:
            store_view(view)
