"""The state of arrays, and their making. `slots.pyx` gives the types their operators.

- A *lazy* array is a `View`: a layout over a storage.
- A *host* array is a real ndarray, of a subclass. Small arrays and those of dtypes without kernels are such.
- A *known* scalar is a real NumPy scalar, of a subclass.
"""

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy

from lazyarr.core cimport context
from lazyarr.core.api cimport (
    MAX_AXES, Py_SET_TYPE, PyArray_Scalar, allocate_scalar, array_on, elements, move, new_array, value_of
)
from lazyarr.core.buffer cimport adopt, count_allocated
from lazyarr.core.context cimport asks, current, gives_plain_scalars
from lazyarr.core.layout cimport copied, dense, dense_in, order_by_stride, walk_of
from lazyarr.core.node cimport MAP, holders, in_memory, make
from lazyarr.core.storage cimport storage_of

import numpy as np

cnp.import_array()

DTYPES = tuple([cnp.PyArray_DescrFromType(number) for number in range(cnp.NPY_FLOAT16 + 1)])
cdef bytes BY_FREQUENCY = bytes([np.dtype(code).num for code in "dl?fDiBFebhHILqQ"])


@cython.final
cdef class Types:
    """The classes to make instances of. They have methods that are written in Python, and so are made above."""


types = Types()
globals()["types"] = types


@cython.no_gc
cdef class View:
    cdef int resolve(self) except -1:
        """Call before looking at the storage or the layout."""
        if self._deferred is not None:
            writeable = self._writeable
            self._become(asks.compact(*self._deferred))
            self._writeable = writeable
        elif self.storage is None:
            raise TypeError("this array was never initialised")

    def _become(self, View other not None):
        """Take the elements of another array in place of its own."""
        other.resolve()
        self.storage, self.layout, self.type, self._part = other.storage, other.layout, other.type, other._part
        self._writeable, self._deferred = other._writeable, None

    def _is_last_view(self):
        """Whether nobody can see the rest of the array that this is a view of. That array has the storage too."""
        alone = holders(<PyObject*>self._owner) == 1 and holders(<PyObject*>self.storage) == 2
        return alone and isinstance(self._owner, View)

    @property
    def _storage(self):
        self.resolve()
        return self.storage

    @property
    def _layout(self):
        self.resolve()
        return self.layout

    @property
    def shape(self):
        self.resolve()
        return self.layout.shape

    @property
    def size(self):
        self.resolve()
        return self.layout.size

    @property
    def ndim(self):
        if self._deferred is not None:
            return 1 + self._deferred[0].ndim - self._deferred[1].ndim
        self.resolve()
        return self.layout.walk.ndim

    @property
    def dtype(self):
        return self.type

    cdef ndarray as_numpy(self, bint writable):
        """Call only if there is an address."""
        cdef Buffer buffer = <Buffer>self.storage.node.buffer
        cdef intp shift = self.type.itemsize if self._part == 2 else 0
        return buffer.strided(self.type, self.layout, self.storage.node.dtype.itemsize, shift, writable)


cdef View new_view(kind, Storage storage, Layout layout, dtype type):
    cdef View array = <View>(<PyTypeObject*>View).tp_new(kind, <PyObject*>DTYPES, NULL)
    array.storage, array.layout, array.type, array._writeable = storage, layout, type, True
    return array


cpdef View laid_out(Node node, Layout layout, kind=None):
    """A new array on a storage of its own."""
    return new_view(types.lazy if kind is None else kind, storage_of(node, current().device), layout, node.dtype)


def lazy(Node node not None, shape):
    return laid_out(node, dense(shape))


cpdef View result(Node node, Layout layout):
    """That of a ufunc or a reduction, which is a scalar if it has no axes."""
    return laid_out(node, layout, None if layout.walk.ndim else types.lazy_scalars[chr(node.dtype.kind)])


cpdef View view_of(View array, Layout layout, bint writeable=True):
    """A view of a scalar is an array of its own, as in NumPy."""
    cdef View other
    if layout.walk.ndim > MAX_AXES:
        raise ValueError(f"an array has at most {MAX_AXES} axes")
    if array.storage is None:
        array.resolve()
    if type(array) is types.lazy:
        other = new_view(types.lazy, array.storage, layout, array.type)
        other._part, other._owner = array._part, array if array._owner is None else array._owner
    else:
        other = laid_out(array.storage.node, layout)
    other._writeable = writeable and array._writeable
    return other


def part_of(View array not None, bint imaginary):
    """The real or the imaginary parts of a complex array, as a view."""
    cdef View part = view_of(array, array._layout)
    part._part, part.type = 1 + imaginary, DTYPES[cnp.NPY_FLOAT if array.type.itemsize == 8 else cnp.NPY_DOUBLE]
    return part


def selection(View values not None, View mask not None):
    cdef View array = new_view(types.lazy, None, None, values.type)
    array._deferred = values, mask
    return array


cpdef Node node_of(View array):
    """The node that has its elements as they are now."""
    array.resolve()
    cdef Node node = array.storage.operand()
    return make(MAP, "real" if array._part == 1 else "imag", (node,), node.nest, array.type) if array._part else node


cdef ndarray retagged(ndarray fresh):
    """Nobody else has seen this plain ndarray, so it can become ours without a second object."""
    Py_INCREF(types.host)
    Py_SET_TYPE(fresh, <PyTypeObject*>types.host)
    return fresh


cdef ndarray view_on(ndarray host, int ndim, intp* extents, intp* strides, char* data):
    """A plain ndarray on the memory of `host`."""
    flags = cnp.PyArray_FLAGS(host) & cnp.NPY_ARRAY_WRITEABLE
    cdef ndarray view = <ndarray>array_on(host.descr, ndim, extents, strides, data, flags)
    while cnp.PyArray_BASE(host) and not cnp.PyArray_CHKFLAGS(host, cnp.NPY_ARRAY_OWNDATA):
        if not is_numpy(<object>cnp.PyArray_BASE(host)):
            break
        host = <ndarray>cnp.PyArray_BASE(host)
    cnp.set_array_base(view, host)
    return view


cpdef ndarray plain(ndarray host):
    """A view of all of it, of NumPy's own type."""
    return view_on(host, host.ndim, host.shape, host.strides, cnp.PyArray_BYTES(host))


cdef ndarray plain_copy(ndarray host):
    """Of NumPy's own type, in the same order."""
    if not (cnp.PyArray_IS_C_CONTIGUOUS(host) and has_kernels(host.descr)):
        return cnp.PyArray_NewCopy(plain(host), cnp.NPY_KEEPORDER)
    cdef ndarray copy = new_array(host.descr, host.ndim, host.shape, NULL)
    memcpy(cnp.PyArray_DATA(copy), cnp.PyArray_DATA(host), elements(host) * host.descr.itemsize)
    return copy


cpdef ndarray hosted(ndarray host):
    """One of ours on the same memory."""
    return host if type(host) is types.host else retagged(plain(host))


cpdef take_over(ndarray host):
    """One of ours on memory that nobody else will use: lazy if it is large, and kernels can read it."""
    cdef intp size = cnp.PyArray_SIZE(host)
    if size and size >= current().eager_size and has_kernels(host.descr) and cnp.PyArray_ISBEHAVED(host):
        if (array := on_memory_of(host, False)) is not None:
            count_allocated(cnp.PyArray_NBYTES(host))
            return array
    if (<PyObject*>host).ob_type == &PyArray_Type and cnp.PyArray_CHKFLAGS(host, cnp.NPY_ARRAY_OWNDATA):
        return retagged(host)
    return hosted(host)


def borrowed(ndarray host not None, bint pinned):
    """A lazy array on memory that stays its owner's. None if the strides are no multiples of the item size.

    If `pinned` it writes to that memory. Otherwise it is a copy that reads the memory when it is evaluated.
    """
    cdef View array = on_memory_of(host, True)
    if array is not None:
        array.storage.pinned, array._writeable = True, cnp.PyArray_ISWRITEABLE(host)
        if not pinned:
            return laid_out(array.storage.operand(), array.layout)
    return array


cdef View on_memory_of(ndarray host, bint borrowed):
    cdef Walk walk = walk_of(host.ndim, host.shape, host.strides)
    cdef Layout layout = copied(&walk, 0)
    cdef intp itemsize = max(host.descr.itemsize, 1)
    cdef int order[MAX_AXES]
    for axis in range(walk.ndim):
        if walk.steps[axis] % itemsize and walk.extents[axis] > 1:
            return None
        layout.walk.steps[axis] //= itemsize
    cdef Buffer buffer = adopt(host, borrowed)
    layout.offset = (cnp.PyArray_BYTES(host) - buffer.data) // itemsize
    order_by_stride(&walk, order)
    cdef bint gapless = layout.done().walked(&walk, order).covers(buffer.nbytes // itemsize)
    if not (gapless or borrowed):
        return None
    nest = dense_in(&walk, order) if gapless else dense((buffer.nbytes // itemsize,))
    return laid_out(in_memory(buffer, nest, host.descr), layout)


cdef int scalar_number(value) noexcept:
    """The number of the dtype of a NumPy scalar, or of a known one, that has kernels. Otherwise -1."""
    cdef PyTypeObject* kind = (<PyObject*>value).ob_type
    cdef unsigned char number
    for number in BY_FREQUENCY:
        if kind == (<dtype>DTYPES[number]).typeobj or kind == <PyTypeObject*>types.known_scalars[number]:
            return number
    return -1


cdef object new_scalar(int number, char* value, bint known):
    context.looks += 1
    known = known and not gives_plain_scalars()
    if number == cnp.NPY_BOOL and not known:  # NumPy has only two of those.
        return PyArray_Scalar(value, <dtype>DTYPES[number], None)
    cdef PyTypeObject* kind = (<dtype>DTYPES[number]).typeobj
    if known:
        kind = <PyTypeObject*>types.known_scalars[number]
    scalar = allocate_scalar(kind)
    move(value_of(scalar), value, (<dtype>DTYPES[number]).itemsize)
    return scalar


cpdef known_scalar(value):
    """A NumPy scalar with our methods, so that those of a result do not depend on the size of its input."""
    cdef int number = scalar_number(value)
    return value if number < 0 else new_scalar(number, value_of(value), True)


cpdef plain_scalar(value):
    cdef int number = scalar_number(value)
    return value if number < 0 else new_scalar(number, value_of(value), False)


cdef ndarray empty_view(View array, Walk* walk, bint writeable):
    """It needs no storage. Its strides still have a say in the order of a concatenation."""
    cdef intp strides[MAX_AXES]
    for axis in range(walk.ndim):
        strides[axis] = walk.steps[axis] * array.storage.node.dtype.itemsize
    flags = cnp.NPY_ARRAY_WRITEABLE if writeable and array._writeable else 0
    return retagged(array_on(array.type, walk.ndim, walk.extents, strides, <char*>&nowhere, flags))


cdef double[2] nowhere
