"""A launch on the CPU from start to end: its memory, its pauses for signals, and the faults that it reports."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from lazyarr.core.atomics cimport atomic_word
from lazyarr.core.driver cimport Launch, Pass, cancel, drive
from lazyarr.core.threads cimport CACHE_LINE, team, team_size


cdef struct Word:  # how a kernel gets a buffer
    char *address
    int64_t nbytes

cdef struct Frame:  # The operands' words follow it.
    Launch launch
    Word control
    Word workspace

cdef enum:
    # For a workspace below this the C allocator recycles memory well enough.
    SMALL_BYTES = 1 << 18


cdef inline Py_ssize_t whole_lines(Py_ssize_t nbytes) noexcept:
    return (nbytes + CACHE_LINE - 1) & -CACHE_LINE


cdef class Executable:
    """Compiled passes, ready to run. A subclass keeps their tables and their code alive."""

    def __init__(
        self,
        *,
        uintptr_t passes,
        budget,
        most_threads,
        control_words,
        workspace_bytes,
        scratch_bytes,
        scratch_size_at,
        out_of_bounds_at,
        out_of_bounds,
        faults,
        allocate,
        grace_seconds,
    ):
        self.passes, self.budget, self.most_threads = <const Pass *>passes, budget, most_threads
        self.control_words, self.scratch_bytes = control_words, scratch_bytes
        self.workspace_bytes = min(workspace_bytes, 1 << 62)  # still a MemoryError, and no sum overflows
        self.scratch_size_at, self.out_of_bounds_at = scratch_size_at, out_of_bounds_at
        self.out_of_bounds, self.faults = out_of_bounds, faults
        self.allocate, self.grace_seconds = allocate, grace_seconds

    def run(self, bytes words not None, Py_ssize_t thread_count, grace=None):
        """Run on the operands in `words`. Returns the slot and the offending value of a fault, if there was one.

        Ctrl-C stops the work. With `grace`, it gets a moment to finish, and `grace` is always told whether it did.
        """
        return self.launch(words, len(words), thread_count, grace)

    cdef object launch(self, const char *words, Py_ssize_t nbytes, Py_ssize_t thread_count, object grace):
        cdef Py_ssize_t threads = team_size(thread_count, self.most_threads)
        cdef Py_ssize_t control_bytes = whole_lines(8 * self.control_words)
        cdef Py_ssize_t zeros = control_bytes + threads * CACHE_LINE
        cdef Word workspace = Word(NULL, self.workspace_bytes + threads * self.scratch_bytes)
        cdef bint small = workspace.nbytes < SMALL_BYTES
        if not small:
            buffer = self.allocate(workspace.nbytes)
            word = buffer.word
            memcpy(&workspace, <const char *>word, sizeof(Word))

        # Not on the stack: at exit Python ends a daemon thread that has paused, while its team is still at work.
        cdef Frame *frame = <Frame *>malloc(sizeof(Frame) + nbytes + CACHE_LINE + zeros + small * workspace.nbytes)
        if not frame:
            raise MemoryError("unable to allocate the control block of a launch")
        cdef char *control = <char *>whole_lines(<Py_ssize_t>(frame + 1) + nbytes)
        if small:
            workspace.address = control + zeros
        memset(control, 0, zeros)
        (<int64_t *>control)[self.scratch_size_at] = self.scratch_bytes
        frame.control, frame.workspace = Word(control, 8 * self.control_words), workspace
        memcpy(frame + 1, words, nbytes)

        cdef Launch *launch = &frame.launch
        launch.work.join = NULL
        launch.passes, launch.team, launch.threads = self.passes, team(threads), threads
        launch.done, launch.counters, launch.arguments = <atomic_word *>control, control + control_bytes, &frame.control
        launch.scratch, launch.scratch_bytes = workspace.address + self.workspace_bytes, self.scratch_bytes
        try:
            self.complete(launch, grace)
            return self.fault(<int64_t *>control)
        finally:
            free(frame)

    cdef int complete(self, Launch *launch, object grace) except -1:
        cdef bint unfinished = True
        cdef double deadline
        try:
            while True:
                with nogil:
                    unfinished = drive(launch, self.budget)
                if not unfinished:
                    break
                self.pause()
            if grace is not None:
                grace(True)
        except BaseException:
            try:
                deadline = monotonic() + self.grace_seconds
                while grace is not None and unfinished and monotonic() < deadline:
                    with nogil:
                        unfinished = drive(launch, self.budget)
                    self.pause()  # A second signal ends the wait.
            finally:  # No worker may touch the operands once they can die.
                with nogil:
                    cancel(launch)
                if grace is not None:
                    grace(not unfinished)
            raise
        return 0

    cpdef pause(self):
        """Run the handlers of the signals that have come. The workers go on meanwhile."""
        PyErr_CheckSignals()

    cdef object fault(self, const int64_t *control):
        cdef Py_ssize_t at
        if control[self.out_of_bounds_at]:
            raise self.out_of_bounds("a kernel tried to reach memory out of bounds, which is a bug in lazyarr")
        for slot, at in self.faults.items():
            if control[at]:
                return slot, control[at + 1]
        return None
