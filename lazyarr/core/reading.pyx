"""Computes arrays whose values are needed now, and with them what else the same turn of a loop has recorded."""

cimport numpy as cnp

from lazyarr.core cimport context
from lazyarr.core.array cimport View, plain, plain_scalar, types
from lazyarr.core.context cimport asks, limits, lock
from lazyarr.core.fingerprint cimport Graph
from lazyarr.core.limits cimport is_modest
from lazyarr.core.node cimport Node
from lazyarr.core.storage cimport Storage, watch
from lazyarr.core.tracing cimport is_tracked

from lazyarr.core.shortage import fits

cnp.import_array()

cdef enum:
    LATEST = 16  # So many pending arrays are looked at for their age.
    FAR = 16  # What comes from a file is kept like any array up to this many times a modest size, which is 32 MiB.

cdef bint sources = False  # Until one is opened, no graph needs to be searched for them.


def expect_sources():
    global sources
    sources = True


cpdef dict compute_nodes(list placed, bint export=False, bint asked=False):
    """Evaluate nodes, each on its device. They are `asked` for if the user has called `eval` or `get`.

    Cuts are counted from here, so a function that is called again is cut as before.
    """
    cdef dict handed = {}
    context.epoch += 1
    if not asked:
        end_turn(placed)
    watch.uncut += watch.operations
    watch.operations, watch.cut_site = 0, None
    if len(placed) == 1:
        handed = asks.evaluate(placed[0][:1], placed[0][1], export, asked)
    else:
        for device, nodes in by_device(placed).items():
            handed.update(asks.evaluate(nodes, device, export, asked))
    if watch.uncut > 4 * watch.due:
        asks.cut_stray_chains()
    return handed


cdef int end_turn(list asked) except -1:
    """A loop that asks for a value on each turn has its other modest arrays evaluated too.

    That is done at once if the turn is long, so that it has one plan, and otherwise before they pin much memory.
    """
    cdef Storage storage
    cdef list others = []
    cdef bint is_due = watch.operations >= limits.long_turn
    for storage in watch.pending(watch.operations if is_due else LATEST):
        if storage.on_cpu and is_modest(storage.node.size // 2):
            others.append(storage.node)
            is_due |= context.epoch - storage.node.epoch > <size_t>limits.old_age
    storage = None
    if is_due and others:
        evaluate_quietly([node for node, device in asked if device == "cpu"] + others, "cpu")


cdef int compute_smaller_than(intp size) except -1:
    """Of the latest pending arrays."""
    cdef list nodes = [(<Storage>each).node for each in watch.pending(4 * LATEST) if (<Storage>each).on_cpu]
    nodes = [node for node in nodes if (<Node>node).size <= size]
    evaluate_quietly(nodes, "cpu")


cpdef dict by_device(placed):
    cdef dict nodes = {}
    for node, device in dict(placed).items():
        nodes.setdefault(device, []).append(node)
    return nodes


cpdef evaluate_quietly(nodes, str device):
    """An error belongs to whoever asks for the array, so the array stays pending until then."""
    try:
        asks.evaluate(nodes, device)
    except Exception:  # A user's scalar function may raise anything.
        for node in nodes:
            try:
                asks.evaluate([node], device)
            except Exception:
                pass


cdef bint is_pending(array) except -1:
    if not isinstance(array, View) or (<View>array)._value is not None:
        return False
    (<View>array).resolve()
    return (<View>array).storage.node.buffer is None


cpdef bint is_opened(array) except -1:
    """Whether it is pending, is far from modest, and reads an opened source: an extern step that has no operands."""
    cdef Graph graph
    if not sources or not is_pending(array) or is_modest((<View>array).storage.node.size // FAR):
        return False
    with lock:
        graph = Graph([(<View>array).storage.node])
    return not all([(<Node>step).args for step in graph.waiting])


cpdef bint is_window(array) except -1:
    """Whether it is a view of such an array, the rest of which is not to be read for its sake."""
    if not is_pending(array) or 2 * (<View>array).layout.size >= (<View>array).storage.node.size:
        return False
    return is_opened(array)


cdef bint wants_all(View array) except -1:
    """Whether to evaluate the whole of a pending array for the sake of this view."""
    cdef Node node = array.storage.node
    if 2 * array.layout.size >= node.size:
        return True
    return node.seen and node.size <= limits.part_bytes // node.dtype.itemsize and may_be_kept(array)


cdef bint may_be_kept(View array) except -1:
    """Whether to evaluate it although nobody has asked for all of it."""
    cdef Node node = array.storage.node
    return not is_opened(array) and (node.size < limits.recomputed or fits(node.size * node.dtype.itemsize))


cpdef evaluate_all(arrays, bint whole=True, bint asked=False):
    """Compute together the arrays, or unless `whole` those of them that `read` would compute whole.

    A window stays pending unless it is `asked` for.
    """
    cdef list pending = [x for x in arrays if is_pending(x) and (asked or not is_window(x) if whole else wants_all(x))]
    if pending:
        compute_nodes([((<View>each).storage.node, (<View>each).storage.device) for each in pending], False, asked)


def compute(arrays):
    """For the sake of small work on them, which is likely to go on."""
    arrays = [array for array in arrays if is_pending(array) and may_be_kept(array)]
    for array in arrays:
        (<View>array).storage.node.seen = True
    evaluate_all(arrays, False)


cdef int compute_modest(PyObject** args, intp count) except -1:
    """For a call of a library: its pending operands, unless one is so large that the call should wait or be fused."""
    cdef list pending = None
    for k in range(count if limits.only_cpu else 0):
        if is_pending(<object>args[k]):
            if not is_modest((<View>args[k]).layout.size):
                return 0
            pending = [<object>args[k]] if pending is None else [*pending, <object>args[k]]
    if pending is not None:
        evaluate_all(pending)


cpdef in_storage(View array):
    """The memory of an evaluated array. For one on a GPU it is a copy."""
    array.resolve()
    host = array.storage.node.buffer.view(array.storage.node.dtype, array.layout)
    return host.real if array._part == 1 else host.imag if array._part else host


cpdef read(array):
    """The elements as a plain NumPy array or scalar, computed if need be. Not to be written or kept."""
    if not isinstance(array, View):
        return plain(array) if isinstance(array, cnp.ndarray) else plain_scalar(array)
    cdef View lazy = <View>array
    if lazy._value is not None:
        return lazy._value
    if is_tracked(array):
        asks.refuse_export([array])
    if is_pending(array) and not wants_all(lazy):
        host = asks.read_part(array)
    else:
        with lock:  # Another thread may record a write at any other time.
            if is_pending(array):
                compute_nodes([(lazy.storage.node, lazy.storage.device)])
            host = in_storage(lazy)
    if isinstance(array, types.scalar):
        lazy._value = host[()]
        return lazy._value
    cnp.PyArray_CLEARFLAGS(<cnp.ndarray?>host, cnp.NPY_ARRAY_WRITEABLE)
    return host


asks.read, asks.compute = globals()["read"], compute
