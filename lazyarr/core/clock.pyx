"""Charges time to an activity and to the user's line, while a profile is open.

Spans nest, and each is charged only what those within it were not. So no time is counted twice.
"""

cimport cython
from cpython.contextvars cimport get_value
from cpython.time cimport perf_counter

from lazyarr.core.context cimport asks
from lazyarr.core.lines cimport find_line

cdef extern from *:
    """
    static _Thread_local double thread_charged;
    static _Thread_local size_t thread_recorded;
    """
    double thread_charged  # all the seconds that this thread has charged
    size_t thread_recorded  # the operations that it has recorded


@cython.final
cdef class Entry:
    cdef object site
    cdef double seconds[<int>PROFILING]


@cython.final
cdef class Ledger:
    """The seconds of one profile. It is open within a `with` block."""

    cdef dict by_site
    cdef double opened, closed
    cdef readonly double profiling

    def __enter__(self):
        global running
        running += 1
        self.by_site, self.opened = {}, perf_counter()

    def __exit__(self, *error):
        global running
        running -= 1
        self.closed = perf_counter()

    @property
    def elapsed(self):
        return (self.closed or perf_counter()) - self.opened

    def entries(self):
        """Each place, or code and offset, with its seconds by activity."""
        return [((<Entry>x).site, (<Entry>x).seconds) for x in list(self.by_site.values())]


cdef int charge(Activity activity, double seconds, place) except -1:
    cdef int offset = 0
    cdef Entry entry
    cdef tuple profiles = get_value(asks.profiles)
    if not profiles:
        return 0
    code = find_line(&offset) if place is None else None
    # To hash code takes long. Its instructions lie within the object, which the entry keeps alive.
    key = <size_t><void*>code + offset if place is None else place
    for profile in profiles:
        ledger = <Ledger?>profile._ledger
        if ledger.closed:  # A task may outlive the block that started it.
            continue
        if activity == PROFILING:
            ledger.profiling += seconds
            continue
        entry = ledger.by_site.get(key)
        if entry is None:
            entry = Entry()
            entry.site = (code, offset) if place is None else place
            entry = ledger.by_site.setdefault(key, entry)
        entry.seconds[<int>activity] += seconds


cdef Mark begin() noexcept:
    return Mark(perf_counter(), thread_charged, thread_recorded)


cdef int end(Mark mark, Activity activity, place) except -1:
    global thread_charged
    cdef double elapsed = perf_counter() - mark.time
    cdef double own = max(elapsed - (thread_charged - mark.charged), 0)
    thread_charged = mark.charged + elapsed
    charge(activity, own, place)


cdef int end_call(Mark mark, Activity otherwise) except -1:
    """A call of a function or an operator was recording if it has recorded anything."""
    end(mark, RECORDING if thread_recorded != mark.recorded else otherwise, None)


cdef void count_operation() noexcept:
    global thread_recorded
    thread_recorded += 1


@cython.final
cdef class Span:
    cdef Mark mark
    cdef Activity activity
    cdef object place

    def __enter__(self):
        if self is not IDLE:
            self.mark = begin()

    def __exit__(self, kind, error, traceback):
        if self is not IDLE:
            end(self.mark, self.activity, self.place)


cdef Span IDLE = Span()


def spending(activity, place=None):
    """A context manager. Its time goes to `place`, or else to the user's line that is running."""
    if not running:
        return IDLE
    cdef Span span = Span.__new__(Span)
    span.activity, span.place = activity, place
    return span


def spent(Activity activity, double seconds):
    """For a span that has just ended, and had no other within it."""
    if running:
        end(Mark(perf_counter() - seconds, thread_charged, thread_recorded), activity, None)
