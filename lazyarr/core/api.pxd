"""What the core uses of NumPy's and CPython's C interfaces beyond Cython's own declarations."""

from cpython.object cimport PyObject, PyTypeObject
from libc.string cimport memcpy
from numpy cimport dtype, ndarray, npy_intp

ctypedef npy_intp intp
ctypedef void (*InnerLoop)(char** data, const intp* count, const intp* steps, void* extra) noexcept nogil
ctypedef object (*Vectorcall)(object function, PyObject** args, size_t count, PyObject* names)

cdef enum:
    MAX_AXES = 64
    WORD_BYTES = 16  # of an operand of a kernel: a number, or an address and a size

cdef extern from "numpy/arrayobject.h":
    """
    /* NumPy's constructors steal the references that Cython lends. */
    static inline PyObject* new_array(PyArray_Descr* type, int ndim, npy_intp* shape, npy_intp* strides) {
        Py_INCREF(type);
        return PyArray_NewFromDescr(&PyArray_Type, type, ndim, shape, strides, NULL, 0, NULL);
    }
    static inline PyObject* array_on(
        PyArray_Descr* type, int ndim, npy_intp* shape, npy_intp* strides, char* data, int flags
    ) {
        Py_INCREF(type);
        return PyArray_NewFromDescr(&PyArray_Type, type, ndim, shape, strides, data, flags, NULL);
    }
    #define allocate_scalar(type) (type)->tp_alloc(type, 0)
    #define numpys_set_item PyArray_Type.tp_as_mapping->mp_ass_subscript
    #define value_of(scalar) ((char*)(scalar) + sizeof(PyObject))
    #define is_numpy_integer(value) PyArray_IsScalar(value, Integer)
    """
    object new_array(dtype type, int ndim, intp* shape, intp* strides)
    object array_on(dtype type, int ndim, intp* shape, intp* strides, char* data, int flags)
    object allocate_scalar(PyTypeObject* type)
    int numpys_set_item(object array, object key, object value) except -1
    char* value_of(object scalar)
    bint is_numpy_integer(object value)
    object PyArray_Scalar(void* data, dtype type, object base)
    int PyArray_Pack(dtype type, void* item, object value) except -1
    PyTypeObject PyArray_Type

    ctypedef struct PyArray_ArrFuncs:
        int (*argmax)(void*, intp, intp*, void*) noexcept nogil
        int (*argmin)(void*, intp, intp*, void*) noexcept nogil
    PyArray_ArrFuncs* PyDataType_GetArrFuncs(dtype type)

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(PyObject* value)
    void Py_SET_TYPE(object value, PyTypeObject* type)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    object PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)
    PyObject** PySequence_Fast_ITEMS(object sequence)
    Py_ssize_t PySequence_Fast_GET_SIZE(object sequence)


cdef inline void move(char* target, char* source, intp size) noexcept nogil:
    """A size that the C compiler knows takes no call."""
    if size == 8:
        memcpy(target, source, 8)
    elif size == 4:
        memcpy(target, source, 4)
    elif size == 1:
        memcpy(target, source, 1)
    else:
        memcpy(target, source, size)


cdef inline intp elements(array) noexcept:
    cdef intp size = 1
    for axis in range((<ndarray>array).ndim):
        size *= (<ndarray>array).shape[axis]
    return size
