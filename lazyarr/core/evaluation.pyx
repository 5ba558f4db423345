"""Evaluates pending nodes: the extern steps that they wait for, and then their plan, or else the interpreter."""

from lazyarr.core cimport clock, context
from lazyarr.core.context cimport Settings, asks, current, limits, lock
from lazyarr.core.fingerprint cimport Graph
from lazyarr.core.node cimport SCALAR, Node, is_marked
from lazyarr.core.stream cimport copy_of

from lazyarr.core.launch import Failed
from lazyarr.core.unfused import run_unfused

cdef enum:
    MAX_PLANS = 512
    MAX_ACCOUNTS = 8192

cdef dict by_number = {}  # the key of each plan, and the plan. The least recently used comes first.
cdef dict accounts = {}  # what the interpreter has spent on each graph
plans, spent = by_number, accounts


def evaluate(roots, str device, bint export=False, bint asked=False, bint planned=False):
    """Compute `roots` together on `device`. They are `asked` for by `eval` or `get`, or they have to be `planned`.

    With `export`, a large root may stay pending, and the buffer that it was computed into is returned instead.
    """
    cdef bint is_timed = clock.running
    cdef clock.Mark mark = clock.begin() if is_timed else clock.Mark(0, 0, 0)
    context.looks += 1
    lock.acquire()
    try:
        return until_done(roots if len(roots) == 1 else dict.fromkeys(roots), device, export, asked, planned)
    finally:
        lock.release()
        if is_timed:
            clock.end(mark, clock.PLANNING, None)


cdef dict until_done(roots, str device, bint export, bint asked, bint planned):
    cdef Graph graph
    cdef dict handed = {}
    for root in roots:
        if (<Node?>root).kind is SCALAR:  # A plan has one slot for a node, and so could not both read and store it.
            (<Node>root).settle(copy_of(root))
    while pending := [node for node in roots if (<Node?>node).buffer is None and node not in handed]:
        graph = Graph(pending)
        if context.open_traces and has_marks(graph.nodes):
            asks.before_evaluating(graph.nodes)
            graph = None
            graph = Graph(pending)  # The tapes now hold some of its nodes.
        if graph.waiting:
            waiting, graph = graph.waiting, None
            handed.update(asks.run_externs(waiting, pending, device, export))
            continue
        if graph.borrows:
            asks.check_files(graph.nodes)
        try:
            # Borrowed memory may change, and what was computed from it must not.
            handed.update(run(graph, pending, device, export and not graph.borrows, asked, planned))
            break
        except Failed as failure:
            fault, graph = failure.args, None
        asks.handle_fault(*fault)
    return handed


cdef bint has_marks(list nodes) noexcept:
    for node in nodes:
        if is_marked(<Node>node):
            return True
    return False


cdef dict run(Graph graph, list roots, str device, bint export, bint asked, bint planned):
    cdef Settings now = current()
    key = (graph.numbers, graph.names, len(roots), export, device, now.mode)
    number = graph.digest ^ <size_t>hash(key[2:])
    known = by_number.pop(number, None)
    if known is None or known[0] != key:
        known = None
        cost = accounts.get(number, 0)
        if is_news(number, cost, graph) or asked or planned or not is_usual(now, device):
            runnable = asks.find_plan(graph, len(roots), export, device, cost, asked, planned)
            known = runnable and (key, runnable)
    if known is not None:
        by_number[number] = known
        if len(by_number) > MAX_PLANS:
            del by_number[next(iter(by_number))]
    if clock.running or not limits.only_cpu:
        return asks.run_with_care(known and known[1], graph, roots, device)
    if known is not None:
        return known[1].launcher.run(graph.nodes, now.threads)
    run_unfused(graph.nodes, roots)
    return {}


cdef bint is_usual(Settings now, str device) except -1:
    """Whether the interpreter can do all that a plan would."""
    return now.eager_size and device == "cpu" and now.mode.fusion and not (now.mode.checked or limits.extended)


cdef bint is_news(number, size_t before, Graph graph) except -1:
    """Add this run to the account. Python hears of that a few times in each doubling, once it is notable."""
    cdef size_t after = before + graph.cost
    if len(accounts) >= MAX_ACCOUNTS:
        accounts.clear()
    accounts[number] = after
    return after >= <size_t>limits.notable_cost and after ^ before > before >> 1
