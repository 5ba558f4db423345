"""The callable behind each function and operator, which leaves to NumPy what is small and at hand."""

cimport numpy as cnp
from cpython.contextvars cimport get_value
from cpython.number cimport PyIndex_Check
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport NAN

from lazyarr.core cimport clock, context
from lazyarr.core.api cimport (
    MAX_AXES, PyObject_Vectorcall, PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS, PyVectorcall_NARGS, elements,
    is_numpy_integer
)
from lazyarr.core.arguments cimport MAX_NESTING, Call, is_atom, ours, take, take_target
from lazyarr.core.array cimport View, is_numpy, types
from lazyarr.core.context cimport SLOW, asks, current, limits, lock
from lazyarr.core.layout cimport Walk, broadcast, walk_of
from lazyarr.core.lines cimport call_from_here
from lazyarr.core.node cimport holders
from lazyarr.core.reading cimport compute_modest
from lazyarr.core.recipes cimport call_or_replay
from lazyarr.core.tracing cimport any_tracked

cdef extern from "Python.h":
    """
    static void make_vectorcall(PyTypeObject* type, Py_ssize_t offset, int is_method) {
        type->tp_vectorcall_offset = offset;
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | (is_method ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
    }
    """
    void make_vectorcall(PyTypeObject* type, Py_ssize_t offset, bint is_method)
    Py_ssize_t PyNumber_AsSsize_t(object number, PyObject* error) except? -1  # It clips without an error.
    object PyVectorcall_Call(object function, object args, object kwargs)

cnp.import_array()

cpdef enum Growth:  # How a result can be larger than the operands.
    NEVER
    BY_SHAPE  # The first argument is its shape.
    BY_KEYWORD  # It may be given a `shape`.
    BY_RANGE  # The arguments are those of `arange`.
    BY_SQUARE  # The first two arguments are its sides, or the first is both.
    BY_THIRD  # The third argument is its length.
    BY_COUNT  # The second argument multiplies the size of the first, if it is a number.
    BY_BROADCAST
    BY_PRODUCT  # It has an element for each combination of the operands' elements, and of counts.
    ALWAYS  # Only the general version can tell.


cdef class Shortcut:
    """Does the usual calls of a function without NumPy's help, and returns `SLOW` for the others."""

    cdef object call(self, Routine routine, PyObject** args, intp count, PyObject* names):
        return SLOW


cdef class Routine:
    """One of NumPy's functions or operators. A call takes the first of three ways that can do it:

    - the `shortcut`;
    - `numpy`, if all operands are at hand and, but for the first `unlimited`, smaller than `eager_size`;
    - `general`, in Python, which takes any call. What it has recorded may be replayed from a recipe.

    `grows` is a `Growth`. One that `reduces` gives known scalars, one that `writes` changes its first argument, and one
    that is `listed` appears in profiles. `finish` takes each new array. To one that is `real_only`, a lazy array's
    memory does not stand for that array. `Call` explains `unwraps`.
    """

    def __init__(
        self, numpy, general, *, shortcut=None, grows=NEVER, reduces=False, writes=False, listed=False, unlimited=0,
        finish=None, unwraps=MAX_NESTING, real_only=False
    ):
        self.numpy, self.general, self.shortcut, self.finish = numpy, general, shortcut, finish
        self.reduces, self.writes, self.listed, self.unlimited = reduces, writes, listed, unlimited
        self.growth, self.unwraps, self.real_only = grows, unwraps, real_only

    def __cinit__(self):
        self.entry = <Vectorcall>call

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)

    cdef object at_once(self, PyObject** args, intp count, PyObject* names, int unlimited):
        cdef Call call
        call.function, call.originals, call.given, call.names = <PyObject*>self.numpy, args, args, names
        call.count, call.total = count, count + (len(<tuple>names) if names else 0)
        call.limit, call.unwraps, call.written, call.others = current().eager_size, self.unwraps, NULL, NULL
        call.has_foreign = call.has_lazy = call.has_our_scalar = False
        if names and "device" in <tuple>names:
            return SLOW
        cdef bint locks = self.writes and count and type(<object>args[0]) is types.lazy
        if names and "out" in <tuple>names:
            locks |= not is_numpy(<object>args[count + (<tuple>names).index("out")])
        if locks:  # NumPy may release the GIL while it writes.
            lock.acquire()
        try:
            return self.through_numpy(&call, unlimited)
        finally:
            Py_XDECREF(call.others)
            if locks:
                lock.release()

    cdef object through_numpy(self, Call* call, int unlimited):
        cdef tuple given = None  # Most calls need none of their own.
        cdef intp k
        for k in range(call.total):
            if is_atom(<object>call.originals[k]):
                continue
            if (self.writes and k == 0) if k < call.count else ((<tuple>call.names)[k - call.count] == "out"):
                value = take_target(call, <object>call.originals[k], k >= unlimited, k >= call.count)
            else:
                value = take(call, <object>call.originals[k], 0, k >= unlimited)
            if value is SLOW:
                return SLOW
            if <PyObject*>value != call.originals[k]:
                if given is None:
                    given = tuple_of(call.originals, call.total)
                    call.given = PySequence_Fast_ITEMS(given)
                Py_INCREF(value)
                call.given[k] = <PyObject*>value
                Py_DECREF(<object>call.originals[k])
        if (self.growth != NEVER and is_large(self, call)) or (self.real_only and call.has_lazy):
            return SLOW
        value = without_writes(call) if call.has_lazy else PyObject_Vectorcall(
            self.numpy, call.given, call.count, call.names
        )
        if self.finish is not None and not call.has_lazy and (holders(<PyObject*>value) == 1 or not is_numpy(value)):
            return self.finish(value) if is_numpy(value) else value
        call.has_our_scalar |= self.reduces
        return ours(call, <PyObject*>value, 0)


cdef object without_writes(Call* call):
    try:
        return PyObject_Vectorcall(<object>call.function, call.given, call.count, call.names)
    except ValueError as error:
        if is_refused_write(error):
            return SLOW
        raise


cdef tuple tuple_of(PyObject** items, intp count):
    cdef tuple made = PyTuple_New(count)
    for k in range(count):
        Py_INCREF(<object>items[k])
        PyTuple_SET_ITEM(made, k, <object>items[k])
    return made


def vectorcalled(kind):
    """For a subclass of `Routine`, which does not inherit the quick calling convention."""
    cdef Routine model = <Routine?>kind.__new__(kind)
    make_vectorcall(<PyTypeObject*>kind, <char*>&model.entry - <char*><PyObject*>model, hasattr(kind, "__get__"))
    return kind


vectorcalled(Routine)


cpdef bint is_refused_write(error) except -1:
    """Whether a function has tried to write into an argument after all, as when `out` is given by position."""
    return "read-only" in str(error) or "not acceptable" in str(error)


cdef object call(Routine routine, PyObject** args, size_t count, PyObject* names):
    if (context.open_traces or limits.debugging) and (special := special_way(args, count, names)) is not None:
        given = tuple_of(args, PyVectorcall_NARGS(count) + (len(<tuple>names) if names else 0))
        return special(routine, given, <tuple>names if names else ())
    try:
        return timed_call(routine, args, count, names) if clock.running else first_way(routine, args, count, names)
    except ValueError as error:
        if "__array__ method not producing" not in str(error):
            raise
        given = tuple_of(args, PyVectorcall_NARGS(count) + (len(<tuple>names) if names else 0))
        if (arrays := unwrapped(given, 0)) is given:
            raise
    return call(routine, PySequence_Fast_ITEMS(arrays), PyVectorcall_NARGS(count), names)


cdef object special_way(PyObject** args, size_t count, PyObject* names):
    """What is to make the call instead, if anything.

    Under `debug_nans` its result is checked. Work on a tracked array is recorded whatever its size, also in a thread
    that has been handed the array.
    """
    if limits.debugging and current().mode.debug_nans:
        return asks.call_checked
    cdef intp total = PyVectorcall_NARGS(count) + (len(<tuple>names) if names else 0)
    return asks.call_traced if current().eager_size and any_tracked(args, total, 2) else None


cdef object unwrapped(value, int depth):
    """In a program that has our `np`, an `__array__` method may well return a lazy array, which NumPy refuses."""
    if (type(value) is tuple or type(value) is list) and depth < MAX_NESTING:
        items = [unwrapped(item, depth + 1) for item in value]
        return value if all([new is old for new, old in zip(items, value)]) else type(value)(items)
    if isinstance(value, (View, cnp.ndarray)) or not hasattr(type(value), "__array__"):
        return value
    array = value.__array__()
    return array if isinstance(array, View) else value


cdef object timed_call(Routine routine, PyObject** args, size_t count, PyObject* names):
    """A listed routine takes the long way only for the profile's sake, and times NumPy's part itself."""
    cdef clock.Mark mark = clock.begin()
    try:
        return first_way(routine, args, count, names)
    finally:
        clock.end_call(mark, clock.PROFILING if routine.listed else clock.NUMPY)


cdef inline object first_way(Routine routine, PyObject** args, size_t count, PyObject* names):
    cdef intp positional = PyVectorcall_NARGS(count)
    value = SLOW if routine.shortcut is None else routine.shortcut.call(routine, args, positional, names)
    if value is not SLOW:
        return value
    if not routine.listed:
        value = routine.at_once(args, positional, names, routine.unlimited)
        return call_or_replay(routine.general, args, positional, names) if value is SLOW else value
    if not get_value(asks.profiles):
        compute_modest(args, positional)
        value = routine.at_once(args, positional, names, routine.unlimited)
    return call_from_here(routine.general, args, count, names) if value is SLOW else value


cdef bint is_large(Routine routine, Call* call) except -1:
    """Whether the result may have `limit` elements. A wrong answer costs only time."""
    cdef intp extents[MAX_AXES]
    cdef intp limit = call.limit
    cdef Walk nest = walk_of(0, extents, NULL), walk
    cdef double size = 1
    cdef double[3] numbers = [0, 0, 1]
    cdef Growth growth = <Growth>routine.growth
    if growth == BY_KEYWORD:
        return call.count > 4 or (call.names and "shape" in <tuple>call.names)
    if growth == ALWAYS or not call.count:
        return True
    if growth == BY_SHAPE:
        size = count_of(<object>call.given[0], limit)
    elif growth == BY_RANGE:
        for k in range(min(call.count, 3)):
            number = <object>call.given[k]
            numbers[k + (call.count == 1)] = <double>number if isinstance(number, float) else extent_of(number, NAN)
        size = (numbers[1] - numbers[0]) / numbers[2]
    elif growth == BY_SQUARE:
        size = count_of(<object>call.given[0], limit) * count_of(<object>call.given[min(call.count - 1, 1)], limit)
    elif growth == BY_COUNT:
        if call.count < 2 or not is_numpy(<object>call.given[0]):
            return True
        size = elements(<object>call.given[0]) * extent_of(<object>call.given[1], 1)
    elif growth == BY_THIRD:
        size = count_of(<object>call.given[2], limit) if call.count > 2 else limit * (call.names != NULL)
    for k in range(call.total if growth == BY_BROADCAST or growth == BY_PRODUCT else 0):
        value = <object>call.given[k]
        if growth == BY_PRODUCT:
            size *= elements(value) if is_numpy(value) else len(value) if type(value) is list else count_of(value, 1)
        elif is_numpy(value):
            walk = walk_of((<cnp.ndarray>value).ndim, (<cnp.ndarray>value).shape, NULL)
            broadcast(&nest, &walk)
    for axis in range(nest.ndim):
        size *= extents[axis]
    return not size < (max(limit, 2) if growth == BY_BROADCAST else limit)


cdef double count_of(shape, double otherwise) except? -1:
    """The elements in a shape as users give it."""
    cdef double size = 1
    if type(shape) is not tuple and type(shape) is not list:
        return extent_of(shape, otherwise)
    for k in range(PySequence_Fast_GET_SIZE(shape)):
        size *= extent_of(<object>PySequence_Fast_ITEMS(shape)[k], otherwise)
    return size


cdef double extent_of(value, double otherwise) except? -1:
    """NumPy counts a `timedelta64` among its integers, but that is no index."""
    cdef bint is_count = type(value) is int or (is_numpy_integer(value) and PyIndex_Check(value))
    return PyNumber_AsSsize_t(value, NULL) if is_count else otherwise
