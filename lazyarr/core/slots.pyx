"""Makes the classes of arrays and scalars, with C slots for Python's operators. Each slot calls a `Routine`."""

cimport numpy as cnp
from cpython.buffer cimport PyBUF_WRITABLE, PyObject_GetBuffer
from cpython.object cimport Py_EQ, Py_NE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF

from lazyarr.core.api cimport Py_SET_TYPE, PyArray_Scalar, PyArray_Type, intp, value_of
from lazyarr.core.arguments cimport is_foreign
from lazyarr.core.array cimport View, hosted, is_numpy, known_scalar, plain_scalar, retagged, types
from lazyarr.core.calls cimport Routine, call
from lazyarr.core.context cimport asks, limits
from lazyarr.core.indexing cimport get_item, set_item

cdef extern from "slots.h":
    ctypedef struct PyType_Slot:
        int slot
        void* pfunc
    ctypedef struct PyType_Spec:
        const char* name
        int basicsize, itemsize
        unsigned int flags
        PyType_Slot* slots
    enum:
        Py_TPFLAGS_BASETYPE, Py_tp_dealloc, Py_tp_iter, Py_tp_hash, Py_nb_bool, Py_bf_getbuffer, Py_sq_ass_item
        Py_tp_richcompare, Py_tp_getattro, Py_mp_subscript, Py_mp_ass_subscript, Py_mp_length, Py_sq_length, Py_sq_item
    const char* OPERATOR_NAMES
    object (*operate)(int number, PyObject* a, PyObject* b)
    bint is_temporary "PyUnstable_Object_IsUniqueReferencedTemporary"(PyObject* value)
    int add_operators(PyType_Slot* slots, bint in_place)
    object PyType_FromSpecWithBases(PyType_Spec* spec, object bases)
    object type_attribute "PyType_Type.tp_getattro"(object kind, object name)
    object PySeqIter_New(object sequence)
    object PyInstanceMethod_New(object function)
    void PyObject_ClearWeakRefs(PyObject* value)
    void keep_weak_references(object kind)

import sys

cnp.import_array()

OPERATORS = tuple(OPERATOR_NAMES.decode().split())
cdef list routines = [None] * len(OPERATORS)
cdef list names = []  # A type points into its name.


def set_operator(name, Routine routine not None):
    routines[OPERATORS.index(name)] = routine


cdef object _operate(int number, PyObject* a, PyObject* b):
    cdef PyObject* args[2]
    args[:] = [a, b]
    if b and type(<object>a) is types.host and not cnp.PyArray_ISNOTSWAPPED(<cnp.ndarray>a) and is_temporary(a):
        return asks.operate_on_temporary(OPERATORS[number], routines[number], <object>a, <object>b)
    return call(<Routine>routines[number], args, 2 if b else 1, NULL)


operate = _operate


cdef int _set(array, key, PyObject* value) except -1:
    if value == NULL:
        raise ValueError("cannot delete array elements")
    return set_item(array, key, <object>value)


cdef object _item(array, intp index):
    return get_item(array, _from_start(array, index))


cdef int _set_at(array, intp index, PyObject* value) except -1:
    return _set(array, _from_start(array, index), value)


cdef intp _from_start(array, intp index) except? -1:
    """Python has added the length to a negative index already."""
    return index - _length(array) if index < 0 else index


cdef intp _length(View array) except -1:
    array.resolve()
    if not array.layout.walk.ndim:
        raise TypeError("len() of unsized object")
    return array.layout.walk.extents[0]


cdef object _iterate(View array):
    """`x, y = pair` computes nothing. Each element is read when its turn comes, and so shows the writes before that."""
    if not array.ndim:
        raise TypeError("iteration over a 0-d array")
    if (array.ndim == 1 or _length(array) > limits.streak) and array._storage.node.buffer is None:
        asks.compute([array])
    return PySeqIter_New(array)


cdef int _get_buffer(array, Py_buffer* view, int flags) except -1:
    return PyObject_GetBuffer(asks.snapshot_for_caller(array, bool(flags & PyBUF_WRITABLE)), view, flags)


cdef void _free_host(PyObject* host) noexcept:
    cdef PyTypeObject* kind = host.ob_type
    PyArray_Type.tp_dealloc(host)
    Py_XDECREF(<PyObject*>kind)


cdef void _free_scalar(PyObject* scalar) noexcept:
    cdef PyTypeObject* kind = scalar.ob_type
    PyObject_ClearWeakRefs(scalar)
    kind.tp_free(scalar)
    Py_XDECREF(<PyObject*>kind)


cdef object _index_scalar(scalar, key):
    """A `__getitem__` in Python would make it a sequence to NumPy."""
    value = plain_scalar(scalar)[key]
    return hosted(value) if is_numpy(value) else known_scalar(value)


cdef int _truth(scalar) noexcept:
    """NumPy's own compares addresses, as it has only two booleans."""
    return value_of(scalar)[0]


def _wrap(self, cnp.ndarray array not None, context=None, return_scalar=False):
    """NumPy's own would make a 0-d array of a scalar, as for any subclass."""
    for other in context[1] if context else ():  # A user's subclass has the same priority, and must not lose to ours.
        if isinstance(other, cnp.ndarray) and not is_numpy(other):
            return other.__array_wrap__(array, context, return_scalar)
    if return_scalar and not array.ndim:
        return PyArray_Scalar(cnp.PyArray_DATA(array), array.descr, array)
    cdef bint is_new = context is not None and cnp.PyArray_CheckExact(array) and not cnp.PyArray_BASE(array)
    return retagged(array) if is_new else hosted(array)


cdef object FINALIZE = sys.intern("__array_finalize__"), NUMPYS_FINALIZE = (<object>cnp.ndarray).__array_finalize__


cdef object _class_attribute(kind, name):
    """NumPy asks a subclass for this one whenever it makes an instance, which took a quarter of the time of a view."""
    if name is FINALIZE and kind is types.host:
        return NUMPYS_FINALIZE
    if kind is types.lazy and name in types.methods:
        return asks.for_any_array(type_attribute(kind, name), name)
    return type_attribute(kind, name)


def _array_ufunc(self, ufunc, method, *inputs, **options):
    """`np.float64(2) * x` comes this way."""
    for operand in (inputs + options["out"]) if "out" in options else inputs:
        if not isinstance(operand, cnp.ndarray) and is_foreign(operand):
            return NotImplemented
    ours = asks.wrapped(ufunc)
    return (ours if method == "__call__" else getattr(ours, method))(*inputs, **options)


cdef object _twin(kind):
    """The class that a program names where it means this one."""
    return types.lazy if kind is types.host else <object>(<PyTypeObject*>kind).tp_base


cdef Py_hash_t _class_hash(kind) except -1:
    return hash(_twin(kind))


cdef object _compare_classes(kind, other, int how):
    """So that `type(x) == np.ndarray` and `type(x.sum()) == np.float64` hold, and tables by type find both."""
    return (other is kind or other is _twin(kind)) == (how == Py_EQ) if how in (Py_EQ, Py_NE) else NotImplemented


def make_class(str name, tuple bases, str role, metaclass=type):
    """`role` is "mixin", "scalar", "lazy" for all lazy types, "array" for the one with axes, "host", "metaclass", or
    "twin" for the metaclass whose classes are equal to those that programs name.

    Unlike that of a class statement, its instances are not tracked by the garbage collector, and are quick to make.
    """
    cdef PyType_Slot slots[64]
    cdef int count = 0 if role in ("mixin", "metaclass", "twin") else add_operators(slots, role in ("array", "host"))
    extra = []
    if role == "metaclass":
        extra += [(Py_tp_getattro, <size_t><void*>_class_attribute)]
    if role == "twin":
        extra += [(Py_tp_hash, <size_t><void*>_class_hash), (Py_tp_richcompare, <size_t><void*>_compare_classes)]
    if role in ("array", "host"):
        extra += [(Py_mp_subscript, <size_t><void*>get_item), (Py_mp_ass_subscript, <size_t><void*>_set)]
    if role == "array":
        extra += [(Py_mp_length, <size_t><void*>_length), (Py_sq_length, <size_t><void*>_length)]
        extra += [(Py_sq_item, <size_t><void*>_item), (Py_tp_iter, <size_t><void*>_iterate)]
        extra += [(Py_sq_ass_item, <size_t><void*>_set_at), (Py_bf_getbuffer, <size_t><void*>_get_buffer)]
    if role == "host":
        extra += [(Py_tp_dealloc, <size_t><void*>_free_host)]
    if role == "scalar":
        extra += [(Py_tp_dealloc, <size_t><void*>_free_scalar), (Py_mp_subscript, <size_t><void*>_index_scalar)]
        extra += [(Py_tp_hash, <size_t><void*>(<PyTypeObject*>bases[0]).tp_hash)]
        extra += [(Py_nb_bool, <size_t><void*>_truth)] * (bases[0].__name__ == "bool")
    for number, function in [*extra, (0, 0)]:
        slots[count] = PyType_Slot(number, <void*><size_t>function)
        count += 1
    names.append(name.encode())
    cdef PyType_Spec spec = PyType_Spec(<bytes>names[len(names) - 1], 0, 0, Py_TPFLAGS_BASETYPE, &slots[0])
    made = PyType_FromSpecWithBases(&spec, bases)
    Py_INCREF(metaclass)
    Py_SET_TYPE(made, <PyTypeObject*>metaclass)
    if role == "scalar":
        keep_weak_references(made)
    if role == "lazy":
        made.__array_ufunc__ = PyInstanceMethod_New(_array_ufunc)
    if role == "host":
        made.__array_wrap__ = PyInstanceMethod_New(_wrap)
    return made
