"""Finds the user's line that is running, as a code object and the offset of an instruction, which is quick to note."""

from cpython.object cimport PyObject

from lazyarr.core.api cimport PyObject_Vectorcall
from lazyarr.core.context cimport asks

from types import CodeType

cdef extern from "Python.h":
    """
    static _Thread_local PyObject* entry_frame;
    #define frame_code(frame) ((PyObject*)PyFrame_GetCode((PyFrameObject*)(frame)))
    #define frame_globals(frame) PyFrame_GetGlobals((PyFrameObject*)(frame))
    #define frame_offset(frame) PyFrame_GetLasti((PyFrameObject*)(frame))
    #define code_line(code, offset) PyCode_Addr2Line((PyCodeObject*)(code), offset)
    #define running_frame() ((PyObject*)PyEval_GetFrame())
    static PyObject* frame_before(PyObject* frame) {  /* Borrowed: it is running too, and so stays alive. */
        PyObject* before = (PyObject*)PyFrame_GetBack((PyFrameObject*)frame);
        Py_XDECREF(before);
        return before;
    }
    """
    PyObject* entry_frame  # that which made the outermost call of a routine in Python, while it lasts
    object frame_code(PyObject* frame)
    object frame_globals(PyObject* frame)
    int frame_offset(PyObject* frame)
    PyObject* running_frame()
    PyObject* frame_before(PyObject* frame)
    int code_line(object code, int offset)
    PyObject* PyDict_GetItem(object names, object name)

cdef dict by_module = {}  # whether the module of each name is the user's
cdef object latest = None  # the code that was found last time
verdicts = by_module


cdef bint is_users(names) except -1:
    cdef PyObject* name = PyDict_GetItem(names, "__name__")
    if name == NULL or type(<object>name) is not str:
        return True
    module = <object>name
    verdict = by_module.get(module)
    if verdict is None:
        verdict = by_module[module] = bool(asks.is_user_module(names))
    return verdict is True


cdef object find_line(int* offset):
    """The code of the innermost frame that is neither ours nor a library's. None if this thread has no such frame."""
    return search(running_frame(), offset)


cdef PyObject* own_frame() noexcept:
    return running_frame()


cdef PyObject* calling_frame() noexcept:
    """That of the code that has called the running function, if there is one."""
    cdef PyObject* frame = running_frame()
    return frame if frame == NULL else frame_before(frame)


cdef object globals_of(PyObject* frame):
    return frame_globals(frame)


cdef object search(PyObject* frame, int* offset):
    global latest
    while frame != NULL:
        code = frame_code(frame)
        if code is latest or is_users(frame_globals(frame)):
            latest, offset[0] = code, frame_offset(frame)
            return code
        frame = frame_before(frame)
    offset[0] = 0


cdef object call_from_here(function, PyObject** args, size_t count, PyObject* names):
    """Spares `sign` the way up through our own frames, which would add a tenth to the recording of a sum."""
    global entry_frame
    if entry_frame != NULL:
        return PyObject_Vectorcall(function, args, count, names)
    entry_frame = running_frame()
    try:
        return PyObject_Vectorcall(function, args, count, names)
    finally:
        entry_frame = NULL


cdef int sign(Node node) except -1:
    """A copy shares the node of its source, which keeps the line that made it."""
    if node.code is None:
        node.code = search(entry_frame if entry_frame != NULL else running_frame(), &node.offset)


def user_site():
    cdef int offset = 0
    code = find_line(&offset)
    return code, offset


def line_number(code, int offset):
    if type(code) is not CodeType:
        raise TypeError(f"{code!r} is no code object")
    return code_line(code, offset)
