"""Finds the arrays in nested containers, and gives out their values as NumPy's, in memory that the caller owns."""

cimport numpy as cnp

from lazyarr.core.array cimport View, has_kernels, node_of, plain_copy, types
from lazyarr.core.buffer cimport POOLED_BYTES
from lazyarr.core.context cimport asks
from lazyarr.core.layout cimport Layout
from lazyarr.core.node cimport Node, view
from lazyarr.core.reading cimport compute_nodes, is_pending, read
from lazyarr.core.tracing cimport is_tracked

from functools import partial

from lazyarr.core.layout import memory_order, packed
from lazyarr.core.recording import snapshot

cnp.import_array()

cdef enum:
    DEEPEST = 100

MAX_TREE_DEPTH = DEEPEST


cpdef map_leaves(tree, leaf, kinds, int depth=0):
    """The same tuples, lists and dicts, with `leaf` of each instance of `kinds` in them."""
    if type(tree) is not tuple and isinstance(tree, kinds):  # To find that it is none is slow.
        return leaf(tree)
    if not isinstance(tree, (tuple, list, dict)):
        return tree
    if depth > DEEPEST:
        raise ValueError(f"containers are nested more than {DEEPEST} deep, or contain themselves")
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update({key: map_leaves(value, leaf, kinds, depth + 1) for key, value in tree.items()})
        return copy
    items = [map_leaves(item, leaf, kinds, depth + 1) for item in tree]
    return type(tree)(*items) if type(tree) is not tuple and hasattr(tree, "_fields") else type(tree)(items)


def export_tree(tree, kinds):
    """The same containers, with the values of the arrays in them, which are of these `kinds`."""
    cdef list arrays = []
    map_leaves(tree, arrays.append, kinds)
    return map_leaves(tree, partial(next, iter(export(arrays))), kinds)


cpdef tuple packed_node(View array):
    """A node of just the elements of an array, and their layout in it."""
    cdef Node node = node_of(array)
    if array.layout.covers(node.size):
        return node, array.layout
    order = memory_order(array.layout.shape, array.layout.strides)
    return view(node, array.layout.transposed(order)), packed(array.layout.shape, order)


cpdef list export(arrays, bint asked=True):
    """Compute the arrays together, as NumPy values that the caller owns."""
    cdef list parts = [], placed = [], values = []
    cdef set taken = None
    cdef Node node
    cdef Layout layout
    for array in arrays:
        if is_tracked(array):
            asks.refuse_export(arrays)
        parts.append(part := packed_node(array) if is_pending(array) else None)
        if part is not None:
            placed.append((part[0], (<View>array).storage.device))
    cdef dict handed = None
    if placed:
        handed, taken = compute_nodes(placed, True, asked), set()
    for array, part in zip(arrays, parts):
        if part is None:
            is_dense = isinstance(array, (cnp.ndarray, View, cnp.generic))
            values.append(owned_copy(read(array)) if is_dense else array.get())
            continue
        node, layout = part
        buffer = handed.get(node) or node.buffer
        value = buffer.view(node.dtype, layout)
        if not layout.walk.ndim and isinstance(array, types.scalar):
            value = (<View>array)._value = value[()]
        elif node.buffer is not None or buffer in taken:
            value = owned_copy(value)
        taken.add(buffer)
        values.append(value)
    return values


cdef owned_copy(value):
    if not isinstance(value, cnp.ndarray):
        return value
    cdef cnp.ndarray host = <cnp.ndarray>value
    if cnp.PyArray_NBYTES(host) < POOLED_BYTES or not has_kernels(host.descr) or 0 in value.strides:
        return plain_copy(host)
    node, layout = snapshot(host)  # into recycled pages
    return node.buffer.view(node.dtype, layout)
