"""Turns the arguments of a call into what NumPy takes, and its result into ours."""

cimport numpy as cnp
from cpython.iterator cimport PyIter_Check
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.type cimport PyType_IsSubtype

from lazyarr.core.api cimport (
    PyArray_Type, PyObject_Vectorcall, PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS, elements, value_of
)
from lazyarr.core.array cimport (
    View, hosted, is_numpy, known_scalar, new_scalar, plain, retagged, scalar_number, take_over, types
)
from lazyarr.core.context cimport SLOW, asks, current, readers
from lazyarr.core.loops cimport Operand, describe
from lazyarr.core.node cimport holders
from lazyarr.core.writing cimport can_write_now

cnp.import_array()

cdef dict foreign_types = {}
cdef object last_plain_type = bool  # of an object that NumPy gets as it is, such as a dtype or a generator


cpdef bint is_foreign(value) except -1:
    """Whether it is an array of another library, or a subclass of NumPy's, with behaviour of its own."""
    kind = type(value)
    if (known := foreign_types.get(kind)) is None:
        if len(foreign_types) > 1024:
            foreign_types.clear()
        known = foreign_types[kind] = hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_function__")
    return known and not (is_numpy(value) or isinstance(value, View))


cpdef bint is_searched(value) except -1:
    """Whether it is a sequence in which our arrays are looked for."""
    if type(value) is not list and type(value) is not tuple:
        return False
    return PySequence_Fast_GET_SIZE(value) <= MAX_SEARCHED or isinstance(value[0], (list, tuple, View, cnp.ndarray))


cdef object take(Call* call, value, int depth, bint limited):
    """`value` as NumPy is to get it, or `SLOW`."""
    global last_plain_type
    if is_numpy(value):
        if limited and elements(value) >= call.limit:
            return SLOW
        if type(value) is not types.host:
            return note(call, value, value)
        return plain(<cnp.ndarray>value) if depth < call.unwraps else value
    if type(value) is tuple or type(value) is list:
        return take_items(call, value, depth + 1, limited) if is_searched(value) else value
    if is_atom(value) or type(value) is last_plain_type:
        is_array_class = value is types.lazy or <PyObject*>value == <PyObject*>&PyArray_Type
        return SLOW if is_array_class and not call.written else value
    if isinstance(value, View):
        return take_lazy(call, <View>value, limited)
    if PyType_IsSubtype(type(value), <type>types.scalar):
        call.has_our_scalar = True
        return new_scalar(scalar_number(value), value_of(value), False)
    if is_foreign(value):
        call.has_foreign = True
        return value if call.written else SLOW
    if PyIter_Check(value):  # NumPy refuses one where it dispatches, which the quick way leaves out.
        return value if call.written else SLOW
    last_plain_type = type(value)
    return take(call, value, depth, limited)


cdef object take_items(Call* call, values, int depth, bint limited):
    cdef list items = None
    cdef intp k = 0
    if depth > MAX_NESTING:
        raise ValueError(f"sequences are nested more than {MAX_NESTING} deep, or contain themselves")
    while k < PySequence_Fast_GET_SIZE(values if items is None else items):
        value = <object>PySequence_Fast_ITEMS(values if items is None else items)[k]
        if not is_atom(value) and (item := take(call, value, depth, limited)) is not value:
            if item is SLOW:
                return SLOW
            items = list(values) if items is None else items
            items[k:k + 1] = [item]
        k += 1
    return values if items is None else items if type(values) is list else tuple(items)


cdef object take_lazy(Call* call, View array, bint limited):
    cdef Operand operand
    call.has_our_scalar |= type(array) is not types.lazy
    if array._value is not None:
        return array._value
    if call.written:
        host = (<dict>call.written).get(id(array))
        return note(call, lent(call, asks.read(array)) if host is None else host, array)
    if not (call.limit and describe(array, &operand) and operand.data) or (limited and operand.size >= call.limit):
        return SLOW
    call.has_lazy = True
    return asks.read(array) if operand.is_our_scalar else note(call, lent(call, array.as_numpy(False)), array)


cdef object lent(Call* call, host):
    """An operand is read-only, so that a write shows. But some of NumPy's functions would then copy it."""
    if isinstance(host, cnp.ndarray) and <size_t>call.function in asks.copiers:
        cnp.PyArray_ENABLEFLAGS(host, cnp.NPY_ARRAY_WRITEABLE)
    return host


cdef object take_target(Call* call, value, bint limited, bint is_out):
    """The same for an argument that is written. Some functions take no subclass for `out`."""
    cdef Operand operand
    if type(value) is tuple and len(value) == 1:
        host = take_target(call, value[0], limited, is_out)
        return host if host is SLOW else (host,)
    if not isinstance(value, View):
        return SLOW if readers else take(call, value, -1 if is_out else 0, limited)
    if not (describe(value, &operand) and call.limit > (operand.size if limited else 0)):
        return SLOW
    return note(call, (<View>value).as_numpy(True), value) if can_write_now(value, &operand) else SLOW


cdef object note(Call* call, host, original):
    if isinstance(host, cnp.ndarray):
        if not call.others:
            Py_INCREF(others := [])
            call.others = <PyObject*>others
        (<list>call.others).append((host, original))
    return host


cdef object ours(Call* call, PyObject* result, int depth):
    """The result as its caller gets it. What has more than one holder may be the user's own, and stays as it is."""
    cdef bint is_alone = holders(result) == 1
    cdef intp k
    value = <object>result
    if is_numpy(value):
        return our_array(call, <cnp.ndarray>value, is_alone)
    if is_alone and depth < MAX_NESTING and isinstance(value, (tuple, list)) and holds_arrays(value):
        items = [ours(call, PySequence_Fast_ITEMS(value)[k], depth + 1) for k in range(PySequence_Fast_GET_SIZE(value))]
        if type(value) is tuple or type(value) is list:
            return tuple(items) if type(value) is tuple else items
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return known_scalar(value) if call.has_our_scalar else value


cdef bint holds_arrays(values) except -1:
    for k in range(min(PySequence_Fast_GET_SIZE(values), MAX_SEARCHED)):
        item = <object>PySequence_Fast_ITEMS(values)[k]
        if is_numpy(item) or type(item) is tuple or type(item) is list:
            return True
    return False


cdef object our_array(Call* call, cnp.ndarray host, bint is_alone):
    for k in range(call.total):
        if call.given[k] == <PyObject*>host:
            return <object>call.originals[k]
    if not (call.others or call.has_foreign) and elements(host) < call.limit:
        return hosted(host) if type(host) is types.host or cnp.PyArray_BASE(host) or not is_alone else retagged(host)
    root = root_of(host)
    for given, original in <list>call.others if call.others else []:
        if given is host:
            return original
        if root_of(given) is root and isinstance(original, View):
            names = <tuple>call.names if call.names else ()
            options = {name: <object>call.given[call.count + k] for k, name in enumerate(names)}
            return asks.view_of_result(<object>call.function, options, original, given, host)
        if root_of(given) is root:
            return host
    if call.has_foreign:
        return host
    # Only the view and this function hold memory that the call has made.
    cdef bint is_new = is_alone and (root is host or holders(<PyObject*>root) == 2)
    return take_over(host) if is_new and cnp.PyArray_CHKFLAGS(root, cnp.NPY_ARRAY_OWNDATA) else hosted(host)


cdef cnp.ndarray root_of(cnp.ndarray host):
    """The array that it is a view of, through anything that stands between them, as after `as_strided`."""
    link = cnp.get_array_base(host)
    while link is not None:
        if isinstance(link, cnp.ndarray):
            host = link
        link = cnp.get_array_base(host) if link is host else getattr(link, "base", None)
    return host


def call_numpy(function, args, dict kwargs not None, dict written not None):
    """Call any function with NumPy's values in place of ours. `written` has the memory of those that it may write."""
    cdef tuple names = tuple(kwargs), originals = (*args, *kwargs.values())
    cdef Call call = Call(
        <PyObject*>function, PySequence_Fast_ITEMS(originals), NULL, NULL, len(args), len(originals),
        current().eager_size, <PyObject*>written, MAX_NESTING, NULL, False, False, False,
    )
    try:
        given = [take(&call, value, 0, False) for value in originals]
        call.given = PySequence_Fast_ITEMS(given)
        if names:
            call.names = <PyObject*>names
        value = PyObject_Vectorcall(function, call.given, call.count, call.names)
        return ours(&call, <PyObject*>value, 0)
    finally:
        Py_XDECREF(call.others)
