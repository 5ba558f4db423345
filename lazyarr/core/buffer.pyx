"""Flat memory on the host. Each NumPy view of a buffer refers to it, so that nothing can use the memory unseen."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc

from lazyarr.core cimport context
from lazyarr.core.api cimport MAX_AXES, array_on
from lazyarr.core.context cimport asks
from lazyarr.core.layout cimport dense, walk_of

cnp.import_array()

# glibc gives free pages back to the system until it has seen a larger block freed, so each mid-sized temporary faults
# its pages in again. Under NumPy the first large temporary ends that, but our pool keeps those. This block stands in.
PyMem_RawFree(PyMem_RawMalloc(1 << 23))


@cython.final
@cython.no_gc
cdef class Buffer:
    def __dealloc__(self):
        PyMem_RawFree(self.block)
        if self.on_release is not None:
            self.on_release(self.owner)

    def __getbuffer__(self, Py_buffer* view, int flags):
        """NumPy asks the base of a view whether that may be made writable."""
        PyBuffer_FillInfo(view, self, self.data, self.nbytes, not self.writable, flags)

    @property
    def address(self):
        return <size_t>self.data

    @property
    def word(self):
        """What a kernel gets: the address, and the size that checked mode tests against."""
        cdef size_t[2] word = [<size_t>self.data, self.nbytes]
        return (<char*>word)[:sizeof(word)]

    @property
    def memory(self):
        return self.array((self.nbytes,), cnp.PyArray_DescrFromType(cnp.NPY_UINT8))

    def array(self, shape, dtype type not None):
        return self.view(type, dense(shape))

    def view(self, dtype type not None, Layout layout not None):
        low, high = reach(&layout.walk)
        if layout.size and (layout.offset + low < 0 or (layout.offset + high + 1) * type.itemsize > self.nbytes):
            raise ValueError(f"{layout} of {type} reaches outside a buffer of {self.nbytes} bytes")
        return self.strided(type, layout, type.itemsize, 0, True)

    cdef ndarray strided(self, dtype type, Layout layout, intp unit, intp shift, bint writable):
        """The layout counts `unit` bytes for an element, and starts `shift` bytes in."""
        cdef intp strides[MAX_AXES]
        context.looks += 1
        for axis in range(min(layout.walk.ndim, MAX_AXES)):
            strides[axis] = layout.walk.steps[axis] * unit
        flags = cnp.NPY_ARRAY_WRITEABLE if writable and self.writable else 0
        start = self.data + layout.offset * unit + shift
        view = <ndarray>array_on(type, layout.walk.ndim, layout.walk.extents, strides, start, flags)
        cnp.set_array_base(view, self)
        return view


cdef (intp, intp) reach(Walk* walk) noexcept:
    """The lowest and the highest position that a walk from 0 visits."""
    cdef intp low = 0, high = 0
    for axis in range(walk.ndim):
        distance = walk.steps[axis] * (walk.extents[axis] - 1)
        low, high = low + min(distance, 0), high + max(distance, 0)
    return low, high


cpdef Buffer allocate(intp nbytes):
    if nbytes >= POOLED_BYTES:
        return asks.lend(nbytes)
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.block = PyMem_RawMalloc(nbytes + ALIGNMENT)
    if buffer.block == NULL:
        raise MemoryError(f"unable to allocate {nbytes:,} bytes for an array")
    buffer.data = <char*>buffer.block + (-<size_t>buffer.block & (ALIGNMENT - 1))
    buffer.nbytes, buffer.writable = nbytes, True
    return buffer


cpdef Buffer adopt(ndarray host, bint borrowed=False):
    """All the memory that an array reaches. Unless it is `borrowed`, nobody else will use it."""
    cdef Walk walk = walk_of(cnp.PyArray_NDIM(host), cnp.PyArray_DIMS(host), cnp.PyArray_STRIDES(host))
    cdef Buffer buffer = Buffer.__new__(Buffer)
    low, high = reach(&walk)
    buffer.data = <char*>cnp.PyArray_DATA(host) + low
    buffer.nbytes = high - low + cnp.PyArray_ITEMSIZE(host) if cnp.PyArray_SIZE(host) else 0
    buffer.owner, buffer.writable = host, cnp.PyArray_ISWRITEABLE(host)
    buffer.borrowed = buffer.lasting = borrowed
    return buffer


def lent(ndarray block not None, intp nbytes, on_release):
    """The start of a pool's block, which goes to `on_release` when the buffer dies."""
    cdef Buffer buffer = adopt(block)
    count_allocated(nbytes)
    buffer.nbytes, buffer.on_release = min(nbytes, buffer.nbytes), on_release
    return buffer


cpdef intp count_allocated(intp nbytes=0) noexcept:
    """Add to the bytes of all large arrays so far, on any device, and return their sum."""
    global allocated
    allocated += nbytes
    return allocated
