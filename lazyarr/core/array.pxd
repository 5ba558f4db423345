cimport cython
from cpython.object cimport PyObject, PyTypeObject
from numpy cimport NPY_CDOUBLE, NPY_FLOAT16, NPY_LONGDOUBLE, PyArray_ISNBO, dtype, ndarray

from lazyarr.core.api cimport PyArray_Type, intp
from lazyarr.core.buffer cimport Buffer
from lazyarr.core.layout cimport Layout, Walk
from lazyarr.core.node cimport Node
from lazyarr.core.storage cimport Storage


@cython.no_gc
cdef class View:
    cdef Storage storage
    cdef Layout layout
    cdef dtype type
    cdef readonly int _part  # 1 for the real and 2 for the imaginary parts of a complex storage
    cdef public bint _writeable
    cdef public object _owner  # the array that this is a view of, or whatever has lent the memory
    cdef public object _deferred  # the values and the mask of a selection that is not compacted yet
    cdef public object _value  # of a scalar, once it has been read
    cdef object __weakref__

    cdef int resolve(self) except -1
    cdef ndarray as_numpy(self, bint writable)


@cython.final
cdef class Types:
    cdef public object host, lazy, scalar
    cdef public set methods  # those that may be taken from the lazy type, and called on any array
    cdef public dict lazy_scalars  # by the kind of dtype
    cdef public list known_scalars  # by the number of dtype


cdef Types types
cdef tuple DTYPES

cdef View new_view(kind, Storage storage, Layout layout, dtype type)
cpdef View laid_out(Node node, Layout layout, kind=*)
cpdef View result(Node node, Layout layout)
cpdef View view_of(View array, Layout layout, bint writeable=*)
cpdef Node node_of(View array)
cdef ndarray retagged(ndarray fresh)
cdef ndarray view_on(ndarray host, int ndim, intp* extents, intp* strides, char* data)
cpdef ndarray plain(ndarray host)
cdef ndarray plain_copy(ndarray host)
cpdef ndarray hosted(ndarray host)
cpdef take_over(ndarray host)
cdef int scalar_number(value) noexcept
cdef object new_scalar(int number, char* value, bint known)
cpdef known_scalar(value)
cpdef plain_scalar(value)
cdef ndarray empty_view(View array, Walk* walk, bint writeable)


cdef inline bint is_numpy(value) noexcept:
    """Whether it is an ndarray with no behaviour of its own: NumPy's, or one of our small ones."""
    return type(value) is types.host or (<PyObject*>value).ob_type == &PyArray_Type


cdef inline bint has_kernels(dtype type) noexcept:
    cdef int number = type.type_num
    return PyArray_ISNBO(type.byteorder) and (number == NPY_FLOAT16 or NPY_LONGDOUBLE != number <= NPY_CDOUBLE)


cdef inline char* address(View array) noexcept:
    """That of the first element, or NULL if the values are not at hand."""
    if type(array.storage.node.buffer) is not Buffer or not array.storage.on_cpu:
        return NULL
    cdef intp size = array.type.itemsize
    cdef intp start = array.layout.offset if not array._part else 2 * array.layout.offset + array._part - 1
    return (<Buffer>array.storage.node.buffer).data + start * size
