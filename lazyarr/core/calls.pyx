"""Calls NumPy's functions on our arrays, and brings back their results as ours."""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.type cimport PyType_IsSubtype
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from lazyarr.core.api cimport (
    MAX_AXES, PyObject_Vectorcall, PySequence_Fast_ITEMS, PyVectorcall_NARGS, is_numpy_integer, value_of
)
from lazyarr.core.array cimport (
    View, hosted, is_numpy, known_scalar, new_scalar, plain, scalar_number, take_over, types
)
from lazyarr.core.context cimport SLOW, asks, current, lock, readers
from lazyarr.core.layout cimport Walk, broadcast, walk_of
from lazyarr.core.loops cimport Operand, describe
from lazyarr.core.writing cimport can_write_now

cdef extern from "Python.h":
    """
    static void make_vectorcall(PyTypeObject* type, Py_ssize_t offset, int is_method) {
        type->tp_vectorcall_offset = offset;
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | (is_method ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
    }
    """
    void make_vectorcall(PyTypeObject* type, Py_ssize_t offset, bint is_method)
    object PyVectorcall_Call(object function, object args, object kwargs)

cnp.import_array()

cpdef enum:
    MAX_NESTING = 64  # NumPy's limit on axes
    MAX_SEARCHED = 64  # A longer list that begins with a plain value is not searched. NumPy converts what hides in it.

cpdef enum Growth:  # How a result can be larger than the operands.
    NEVER
    BY_SHAPE  # The first argument is its shape.
    BY_KEYWORD  # It may be given a `shape`.
    BY_RANGE  # The arguments are those of `arange`.
    BY_BROADCAST
    BY_PRODUCT  # It has an element for each combination of the operands' elements.
    ALWAYS  # Only the general version can tell.

cdef dict foreign_types = {}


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
    return len(value) <= MAX_SEARCHED or isinstance(value[0], (list, tuple, View, cnp.ndarray))


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Arguments:
    """Those of one call. With `written` all are taken. Otherwise only those at hand are, up to a size."""

    cdef dict written  # by the id of an array, its memory
    cdef list given, originals  # the arrays that NumPy gets, and what each stands for
    cdef intp limit
    cdef int unwraps
    cdef bint has_foreign, has_lazy, has_our_scalar

    cdef object take(self, value, int depth, bint limited):
        """`value` as NumPy is to get it, or `SLOW`."""
        if type(value) is int or type(value) is float or value is None or type(value) is str:
            return value
        if is_numpy(value):
            if limited and cnp.PyArray_SIZE(value) >= self.limit:
                return SLOW
            return self.note(plain(value) if depth < self.unwraps and type(value) is types.host else value, value)
        if isinstance(value, View):
            return self.take_lazy(value, limited)
        if type(value) is tuple or type(value) is list:
            return self.take_items(value, depth + 1) if is_searched(value) else value
        if PyType_IsSubtype(type(value), <type>types.scalar):
            self.has_our_scalar = True
            return new_scalar(scalar_number(value), value_of(value), False)
        if is_foreign(value):
            self.has_foreign = True
            return SLOW if self.written is None else value
        return value

    cdef object take_items(self, values, int depth):
        cdef list items = None
        if depth > MAX_NESTING:
            raise ValueError(f"sequences are nested more than {MAX_NESTING} deep, or contain themselves")
        for k, value in enumerate(values):
            item = self.take(value, depth, self.written is None)
            if item is SLOW:
                return SLOW
            if item is not value:
                items = list(values) if items is None else items
                items[k] = item
        return values if items is None else items if type(values) is list else tuple(items)

    cdef object take_lazy(self, View array, bint limited):
        cdef Operand operand
        self.has_our_scalar |= type(array) is not types.lazy
        if array._value is not None:
            return array._value
        if self.written is not None:
            host = self.written.get(id(array))
            return self.note(asks.read(array) if host is None else host, array)
        if not (self.limit and describe(array, &operand) and operand.data) or (limited and operand.size >= self.limit):
            return SLOW
        self.has_lazy = True
        return asks.read(array) if operand.is_our_scalar else self.note(array.as_numpy(False), array)

    cdef object take_target(self, value, bint limited):
        cdef Operand operand
        if type(value) is tuple and len(value) == 1:
            host = self.take_target(value[0], limited)
            return host if host is SLOW else (host,)
        if not isinstance(value, View):
            return SLOW if readers else self.take(value, 0, limited)
        if not (describe(value, &operand) and self.limit > (operand.size if limited else 0)):
            return SLOW
        return self.note((<View>value).as_numpy(True), value) if can_write_now(value, &operand) else SLOW

    cdef object note(self, host, original):
        if isinstance(host, cnp.ndarray):
            if self.given is None:
                self.given, self.originals = [], []
            self.given.append(host)
            self.originals.append(original)
        return host

    cdef object ours(self, value, function, PyObject* names, tuple values):
        """The result as its caller gets it."""
        if is_numpy(value):
            return self.our_array(value, function, names, values)
        if isinstance(value, (tuple, list)):
            for item in value[:MAX_SEARCHED]:
                if is_numpy(item) or type(item) is tuple or type(item) is list:
                    items = [self.ours(each, function, names, values) for each in value]
                    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        return known_scalar(value) if self.has_our_scalar else value

    cdef object our_array(self, cnp.ndarray host, function, PyObject* names, tuple values):
        cdef intp count = 0 if self.given is None else len(self.given)
        for k in range(count):
            if self.given[k] is host:
                return self.originals[k]
        root = root_of(host)
        for k in range(count if root is not host else 0):
            if root_of(self.given[k]) is root:
                if isinstance(self.originals[k], View):
                    options = dict(zip(reversed(<tuple>names), reversed(values))) if names else {}
                    return asks.view_of_result(function, options, self.originals[k], self.given[k], host)
                return hosted(host) if type(self.originals[k]) is types.host else host
        if self.has_foreign:
            return host
        return take_over(host) if cnp.PyArray_CHKFLAGS(root, cnp.NPY_ARRAY_OWNDATA) else hosted(host)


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
    cdef Arguments taken = Arguments.__new__(Arguments)
    taken.written, taken.unwraps = written, MAX_NESTING
    cdef tuple names = tuple(kwargs), values = tuple([taken.take(x, 0, False) for x in (*args, *kwargs.values())])
    cdef PyObject* keywords = <PyObject*>names if names else NULL
    value = PyObject_Vectorcall(function, PySequence_Fast_ITEMS(values), len(args), keywords)
    return taken.ours(value, function, keywords, values)


cdef class Shortcut:
    """Does the usual calls of a function without NumPy's help, and returns `SLOW` for the others."""

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        return SLOW


cdef class Routine:
    """One of NumPy's functions or operators. A call takes the first of three ways that can do it:

    - the `shortcut`;
    - `numpy`, if all operands are at hand and, but for the first `unlimited`, smaller than `eager_size`;
    - `general`, in Python, which takes any call.

    `grows` is a `Growth`, or a test of `eager_size` and the arguments. One that `reduces` gives known scalars, one that
    `writes` changes its first argument, and one that is `listed` appears in profiles. `finish` takes each new array.
    Our host arrays become plain ones down to the depth `unwraps`, so that NumPy's own Python records nothing.
    """

    def __init__(
        self, numpy, general, *, shortcut=None, grows=NEVER, reduces=False, writes=False, listed=False, unlimited=0,
        finish=None, unwraps=MAX_NESTING
    ):
        self.numpy, self.general, self.shortcut, self.grows, self.finish = numpy, general, shortcut, grows, finish
        self.reduces, self.writes, self.listed, self.unlimited = reduces, writes, listed, unlimited
        self.unwraps = unwraps

    def __cinit__(self):
        self.entry = <Vectorcall>call

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    cdef object at_once(self, PyObject** args, intp count, PyObject* names, int unlimited):
        if not (self.writes or (names and "out" in <tuple>names)):
            return self.through_numpy(args, count, names, unlimited)
        lock.acquire()  # NumPy may release the GIL while it writes.
        try:
            return self.through_numpy(args, count, names, unlimited)
        finally:
            lock.release()

    cdef object through_numpy(self, PyObject** args, intp count, PyObject* names, int unlimited):
        cdef intp total = count + (len(<tuple>names) if names else 0), k
        cdef Arguments taken = Arguments.__new__(Arguments)
        taken.limit, taken.unwraps = current().eager_size, self.unwraps
        cdef tuple values = PyTuple_New(total)
        cdef bint writes = False
        for k in range(total):
            name = (<tuple>names)[k - count] if k >= count else None
            if name is not None and name == "device":
                return SLOW
            if (k == 0 and self.writes) or (name is not None and name == "out" and <object>args[k] is not None):
                value, writes = taken.take_target(<object>args[k], k >= unlimited), True
            else:
                value = taken.take(<object>args[k], 0, k >= unlimited)
            if value is SLOW:
                return SLOW
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, k, value)
        if self.grows is not NEVER_GROWS and is_large(self.grows, values, count, names, taken.limit):
            return SLOW
        try:
            value = PyObject_Vectorcall(self.numpy, PySequence_Fast_ITEMS(values), count, names)
        except ValueError as error:
            if taken.has_lazy and is_refused_write(error):
                return SLOW
            raise
        if self.finish is not None and not (writes or taken.has_lazy):
            return self.finish(value) if is_numpy(value) else value
        taken.has_our_scalar |= self.reduces
        return taken.ours(value, self.numpy, names, values)


def vectorcalled(kind):
    """For a subclass of `Routine`, which does not inherit the quick calling convention."""
    cdef Routine model = <Routine?>kind.__new__(kind)
    make_vectorcall(<PyTypeObject*>kind, <char*>&model.entry - <char*><PyObject*>model, hasattr(kind, "__get__"))
    return kind


vectorcalled(Routine)
cdef object NEVER_GROWS = Growth.NEVER


cpdef bint is_refused_write(error) except -1:
    """Whether a function has tried to write into an argument after all, as when `out` is given by position."""
    return "read-only" in str(error) or "not acceptable" in str(error)


cdef object call(Routine routine, PyObject** args, size_t count, PyObject* names):
    cdef intp positional = PyVectorcall_NARGS(count)
    value = SLOW if routine.shortcut is None else routine.shortcut.call(routine, args, positional, names)
    if value is SLOW and not (routine.listed and get_value(asks.profiles)):
        value = routine.at_once(args, positional, names, routine.unlimited)
    return PyObject_Vectorcall(routine.general, args, count, names) if value is SLOW else value


cdef bint is_large(grows, tuple values, intp count, PyObject* names, intp limit) except -1:
    """Whether the result may have `limit` elements. A wrong answer costs only time."""
    if not isinstance(grows, int):
        return grows(limit, *values[:count], **(dict(zip(<tuple>names, values[count:])) if names else {}))
    cdef Growth growth = grows
    cdef intp extents[MAX_AXES]
    cdef Walk nest = walk_of(0, extents, NULL), walk
    cdef double size = 1
    if growth == BY_SHAPE and count:
        for extent in values[0] if type(values[0]) is tuple or type(values[0]) is list else values[:1]:
            size *= <double>extent if type(extent) is int or is_numpy_integer(extent) else limit
    elif growth == BY_KEYWORD:
        return count > 4 or (names and "shape" in <tuple>names)
    elif growth == BY_RANGE and count:
        for number in values[:min(count, 3)]:
            if not (type(number) is int or isinstance(number, float) or is_numpy_integer(number)):
                return True
        size = <double>values[0] if count == 1 else <double>values[1] - <double>values[0]
        size = size / <double>values[2] if count > 2 else size
    elif growth == BY_BROADCAST or growth == BY_PRODUCT:
        for value in values:
            if is_numpy(value) and growth == BY_BROADCAST:
                walk = walk_of(cnp.PyArray_NDIM(value), cnp.PyArray_DIMS(value), NULL)
                broadcast(&nest, &walk)
            elif growth == BY_PRODUCT:
                size *= cnp.PyArray_SIZE(value) if is_numpy(value) else len(value) if type(value) is list else 1
        for axis in range(nest.ndim):
            size *= extents[axis]
        return size >= max(limit, 2)
    else:
        return True
    return not size < limit
