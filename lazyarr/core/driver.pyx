"""The loop that every thread runs during a launch: wait for the pass before, claim tasks, make their calls.

Each thread has a share of each pass, always at the same place, so it finds in its own cache what it wrote before.
When that is used up it helps with the other shares. A counter for each says which task is the next to claim.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from lazyarr.core.atomics cimport (
    add_release,
    atomic_word,
    finish_streaming,
    load_acquire,
    set_bits,
    store_release,
    swap_if,
)
from lazyarr.core.threads cimport CACHE_LINE, Work, offer, recall, team, team_size, watch


cdef struct Slice:  # A list of them ends with a number of `END` alone.
    int64_t number
    int64_t tasks
    Call call

cdef struct Single:  # the passes of a launch of one call
    Pass only
    Call call
    Pass end

cdef char *kept = NULL  # the memory of the last such launch
cdef int64_t kept_bytes = 0
cdef int64_t BEYOND = 1LL << 62  # more than the number of any task or slice

END = BEYOND
TURN = <uintptr_t>take_turn  # the function for the tasks of a wave


cdef bint drive(Launch *launch, int64_t budget) noexcept nogil:
    """Works through a launch with its team. Once this has returned false, no worker touches the launch.

    It returns true when the caller has run `budget` tasks, so that Python can see a Ctrl-C. The team goes on.
    """
    if not launch.work.join:  # After a pause the workers are reading it.
        launch.work.join = join
    offer(launch.team, &launch.work)
    if run_passes(launch, 0, budget):
        return True
    recall(launch.team, &launch.work)
    return False


cdef void cancel(Launch *launch) noexcept nogil:
    """Drops the tasks that are left, and waits for those that have begun."""
    set_bits(launch.done, BEYOND)
    recall(launch.team, &launch.work)


cdef int share(
    Function function, const void *table, int64_t tasks, Py_ssize_t allowed, Py_ssize_t useful, int64_t scratch_bytes
) except -1:
    """Runs the tasks of one function without a pause, each thread on scratch space whose first byte starts as 0.

    The caller holds the lock of evaluations.
    """
    global kept, kept_bytes
    cdef Launch launch
    cdef Single passes = Single(Pass(0, tasks, tasks, 6), Call(function, table), Pass(0, 0, 0, 0))
    launch.threads, launch.scratch_bytes = team_size(allowed, useful), (scratch_bytes + CACHE_LINE - 1) & -CACHE_LINE
    cdef int64_t zeros = (1 + launch.threads) * CACHE_LINE
    cdef int64_t needed = CACHE_LINE + zeros + launch.threads * launch.scratch_bytes
    if needed > kept_bytes:
        free(kept)
        kept = <char *>malloc(needed)
        kept_bytes = needed if kept else 0
        if not kept:
            raise MemoryError("unable to allocate scratch space")
    cdef char *start = kept + (-<uintptr_t>kept & (CACHE_LINE - 1))
    memset(start, 0, zeros)
    launch.done, launch.counters, launch.scratch = <atomic_word *>start, start + CACHE_LINE, start + zeros
    for thread in range(launch.threads):
        launch.scratch[thread * launch.scratch_bytes] = 0
    launch.work.join, launch.passes, launch.team = NULL, &passes.only, team(launch.threads)
    if useful == 1:  # To let go of the GIL for so little would only delay it, if another thread takes it.
        drive(&launch, BEYOND)
    else:
        with nogil:
            drive(&launch, BEYOND)


cdef void join(Work *work, int64_t thread) noexcept nogil:
    run_passes(<Launch *>work, thread, BEYOND)


cdef inline const Pass *following(const Pass *each) noexcept nogil:
    return <const Pass *>(<const int64_t *>each + each.words)


cdef bint run_passes(const Launch *launch, int64_t thread, int64_t budget) noexcept nogil:
    """Whether it has stopped because the budget is spent."""
    cdef const Pass *each = launch.passes
    cdef int64_t count
    while budget and each.words:
        count = take_part(launch, each, thread, budget)
        if count:
            finish_streaming()
            add_release(launch.done, count)
        budget -= count
        each = following(each)
    return not budget


cdef int64_t take_part(const Launch *launch, const Pass *each, int64_t thread, int64_t budget) noexcept nogil:
    """Runs tasks of one pass until none is left, or the launch is cancelled, or it has run `budget`. Says how many."""
    cdef char *scratch = launch.scratch + thread * launch.scratch_bytes
    cdef int64_t shares = min(launch.threads, each.most_shares), tasks = each.stop - each.first
    cdef int64_t count = 0, visit, owner, low, high, task
    cdef const Call *call
    for visit in range(thread, thread + shares):
        owner = visit % shares
        low, high = each.first + owner * tasks // shares, each.first + (owner + 1) * tasks // shares
        while True:
            if wait_for(launch.done, each.first) >= BEYOND or count == budget:
                return count
            task = claim(<atomic_word *>(launch.counters + owner * CACHE_LINE), low, high)
            if task < 0:
                break
            call = <const Call *>(each + 1)
            while call != <const Call *>following(each):
                call.function(call.table, launch.arguments, task - each.first, scratch)
                call += 1
            count += 1
    return count


cdef inline int64_t claim(atomic_word *counter, int64_t low, int64_t high) noexcept nogil:
    """The next task from `low` up to `high`, or -1."""
    cdef int64_t seen, task
    while True:
        seen = load_acquire(counter)
        task = max(seen, low)
        if task >= high:
            return -1
        if swap_if(counter, seen, task + 1):
            return task


cdef inline int64_t wait_for(atomic_word *counter, int64_t least) noexcept nogil:
    cdef int64_t seen = load_acquire(counter)
    while seen < least:
        seen = watch(counter, seen)
    return seen


cdef void take_turn(const void *table, void *arguments, int64_t turn, char *scratch) noexcept nogil:
    """Runs the slices of one turn of a wave, each once the turn before has got as far.

    The table says at which word of the control block the turns' counters start, and then where each turn's list is.
    """
    cdef const int64_t *wave = <const int64_t *>table
    cdef char *own = <char *>((<int64_t **>arguments)[0] + wave[0]) + turn * CACHE_LINE
    cdef const Slice *each = <const Slice *><uintptr_t>wave[1 + turn]
    cdef int64_t task
    while True:
        if turn:
            wait_for(<atomic_word *>(own - CACHE_LINE), each.number)
        finish_streaming()
        store_release(<atomic_word *>own, each.number)
        if each.number == BEYOND:
            return
        for task in range(each.tasks):
            each.call.function(each.call.table, arguments, task, scratch)
        each += 1
