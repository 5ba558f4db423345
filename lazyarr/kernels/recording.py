"""A call of a kernel as a step of the graph. A storage that it writes gets a new node, and readers keep the old."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lazyarr.core.array import known_scalar, result
from lazyarr.core.buffer import adopt, allocate
from lazyarr.core.context import lock
from lazyarr.core.loops import repeats_elements
from lazyarr.core.node import is_spent
from lazyarr.core.recording import located
from lazyarr.engine import settings
from lazyarr.engine.evaluation import evaluate, keep_on
from lazyarr.engine.externs import run_steps
from lazyarr.engine.profiling import user_line
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange import memory
from lazyarr.frontend.exchange.borrowing import protect_array
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.tracking import SUBSTITUTES, is_tracked
from lazyarr.graph.layout import Layout, dense
from lazyarr.graph.node import EXTERN, MAP, RESULT, SCALAR, Node, Step
from lazyarr.kernels.arguments import is_recorded, strides_of
from lazyarr.kernels.running import Failure, Kernel, Session
from lazyarr.runtime.device import AND, named
from lazyarr.scalar import messages
from lazyarr.scalar.program import dtype_of

Host = NDArray[Any]


class _InNode(NamedTuple):
    """An array in one of the step's arguments."""

    argument: int
    layout: Layout


class _Spoilt:
    """The buffer of what a failed call was to give. Whatever needs it first asks whether it is shared."""

    borrowed = False

    def __init__(self, error: type[BaseException], message: str) -> None:
        self.error, self.message = error, message

    @property
    def lasting(self) -> Any:
        raise _exception(self.error, self.message)

    memory = view = word = lasting


def _exception(error: type[BaseException], message: str) -> BaseException:
    try:
        return error(message)
    except TypeError:  # The user's class takes other arguments.
        return RuntimeError(f"{error.__name__}: {message}")


class Call(Step):
    """`operands` has an entry for each of the stages' arguments."""

    def __init__(self, kernel: Kernel, numbers: Sequence[Any], operands: list[_InNode | Host], at_once: bool) -> None:
        self.kernel, self.numbers, self.operands, self.at_once = kernel, numbers, operands, at_once
        self.name, self.place, self.device = kernel.name, user_line(), settings.current().device
        self.runs_on = self.device.partition(AND)[0]  # Of several devices, the first gathers all arrays.
        self.is_written = [x.number in kernel.stages.written for x in kernel.stages.arguments]
        self.outputs: dict[int, weakref.ref[Node]] = {}  # what each argument that is written becomes
        self.results = []  # its scalars, and then the outputs
        self.values: list[Any] = []

    def session(self) -> Session:
        if self.device == "cpu":
            from lazyarr.kernels.cpu import CpuSession as Own
        else:
            from lazyarr.kernels.gpu import GpuSession as Own  # type: ignore[assignment]
        return Own(self.kernel, named(self.runs_on), self.numbers, self.place)

    def run(self, node: Node) -> None:
        evaluate(node.args, self.device)
        session = self.session()
        buffers = whole = [self._memory(node, k) for k in range(len(node.args))]
        if self.runs_on != self.device:
            whole = [x if x.borrowed else x.gathered(k in self.outputs) for k, x in enumerate(buffers)]
        node.settle(allocate(0))
        spoilt = None
        try:
            self.values = self.execute(session, whole)
        except Failure as failure:
            spoilt = _Spoilt(*failure.args)
            raise self.error(failure) from None
        except BaseException:
            spoilt = _Spoilt(RuntimeError, f"this array is lost: {self.kernel.name} was interrupted while writing it")
            raise
        finally:
            for number, weak in self.outputs.items():
                if (output := weak()) is not None:  # After a call that ran at once, it has what was written so far.
                    output.settle(spoilt if spoilt and not self.at_once else buffers[number])
            for number, weak in enumerate(self.results[: len(self.kernel.stages.results)]):
                if (output := weak()) is not None:
                    output.settle(spoilt or adopt(np.array([self.values[number]])))

    def error(self, failure: Failure) -> BaseException:
        error = _exception(*failure.args)
        error.add_note(f"{self.kernel.name} was called at {self.place}")
        return error

    def _memory(self, step: Node, number: int) -> Any:
        """That of an argument, on the device. It is copied if it is to be written and anything else can see it."""
        device = named(self.device)
        if step.args[number].kind != SCALAR:
            keep_on(step.args[number], self.device)
            if number not in self.outputs:
                return step.args[number].buffer
            if is_spent(step, number):
                return device.reuse(step.args[number].buffer)
        old = step.args[number]
        evaluate([copy := Node(MAP, "cast", (old,), old.shape, old.size, old.dtype)], self.device)
        return copy.buffer

    def execute(self, session: Session, buffers: Sequence[Any]) -> list[Any]:
        sizes = [
            (x.layout.size if isinstance(x, _InNode) else x.size) * memory.dtype.itemsize
            for x, memory in zip(self.operands, self.kernel.stages.arguments)
        ]
        written = sum(size for size, is_written in zip(sizes, self.is_written) if is_written)
        with contextlib.ExitStack() as stack:
            arrays = [
                self._in_buffer(buffers[x.argument], x.layout, memory.dtype)
                if isinstance(x, _InNode)
                else self._from_host(x, is_written, stack)
                for x, memory, is_written in zip(self.operands, self.kernel.stages.arguments, self.is_written)
            ]
            return session.run(arrays, (sum(sizes) - written, written))

    def _in_buffer(self, buffer: Any, layout: Layout, dtype: np.dtype[Any]) -> Any:
        if self.device == "cpu":
            return buffer.view(dtype, layout)
        from lazyarr.kernels.gpu import Resident

        return Resident(named(self.runs_on).take(buffer), layout.offset)

    def _from_host(self, host: Host, is_written: bool, stack: contextlib.ExitStack) -> Any:
        """A copy is written back when `stack` ends, also after a failure."""
        usable = host
        if (strides := strides_of(host)) is None:
            usable = np.array(host, host.dtype.newbyteorder("="), order="C")
            if is_written:
                stack.callback(np.copyto, host, usable)
        if self.device == "cpu":
            return usable
        whole = adopt(usable, borrowed=True)
        first = (usable.ctypes.data - whole.address) // usable.itemsize
        layout = Layout(usable.shape, strides or strides_of(usable) or (), first)
        array = self._in_buffer(whole, layout, usable.dtype)
        if is_written and usable.size:
            stack.callback(lambda: np.copyto(usable, array.buffer.view(usable.dtype, layout)))
        return array


def _host(array: Any, is_written: bool) -> Host:
    if isinstance(array, Array):
        array = memory.writable(array) if is_written else np.asarray(memory.read(array))
    elif is_written:
        protect_array(array)
    return np.asarray(array)


def _check(kernel: Kernel, arrays: Sequence[Any], written: Sequence[Any]) -> None:
    for array in written:
        if not array.flags.writeable or (is_recorded(array) and repeats_elements(array._layout)):
            raise ValueError(f"{kernel.name} writes to an array that is read-only")
    hosts, on_cpu = [x for x in arrays if isinstance(x, np.ndarray)], settings.current().device == "cpu"
    for x in (x for x in hosts if not on_cpu or strides_of(x) is None):  # The kernel gets a copy of these.
        if any(y is not x and any(z is x or z is y for z in written) and np.shares_memory(x, y) for y in hosts):
            advice = "align them, in this machine's byte order" if on_cpu else "move their base to the GPU"
            raise ValueError(f"{kernel.name} writes to a NumPy array that overlaps another: {advice}")


@placed
def record(
    kernel: Kernel, numbers: Sequence[Any], *arrays: Any, at_once: bool = False, followed: Mapping[int, Any] = {}
) -> list[Any]:
    """Call it on a snapshot's numbers and arrays, now or when what it gives is needed. Returns its results."""
    stages, log = kernel.stages, np.zeros(messages.LOG_SIZE * (messages.LOG in kernel.stages.arguments), np.int64)
    used: list[Any] = [log if x == messages.LOG else arrays[x.number] for x in stages.arguments]
    flags = [x.number in stages.written for x in stages.arguments]
    written = [x for x, is_written in zip(used, flags) if is_written]
    _check(kernel, used, written)
    if followed or any(is_tracked(x) and is_recorded(x) for x in used):
        return SUBSTITUTES["kernel"](kernel, numbers, arrays, followed)  # type: ignore[no-any-return]
    # NumPy's memory cannot wait to be written, and it would have to be copied to wait for being read.
    hosts = [x for x in used if not is_recorded(x)]
    waits = len(hosts) < len(used) and bool(written or stages.results) and all(map(is_recorded, written))
    waits = waits and not at_once and all(policy.is_small(_span(x)) for x in hosts)
    storages = {id(x._storage): x._storage for x in used if is_recorded(x)}
    with lock:
        operands: list[_InNode | Host] = []
        for array, is_written in zip(used, flags):
            if is_recorded(array):
                operands.append(_InNode(list(storages).index(id(array._storage)), located(array, False)[1]))
            else:
                operands.append(host_copy(array) if waits else _host(array, is_written))
        call = Call(kernel, numbers, operands, not waits)
        try:
            if not storages:
                return list(map(known_scalar, call.execute(call.session(), [])))
            results = _attach(call, list(storages.values()))
            if waits:
                return [memory.for_user(result(x, dense(()))) for x in results[1:]]
            run_steps(results[:1])
            return list(map(known_scalar, call.values))
        except Failure as failure:
            raise call.error(failure) from None
        finally:
            if log.size:
                print(messages.printed(log.tolist(), stages.program.sites), end="")


def _span(array: Any) -> int:
    """The elements from its first in memory to its last, all of which `host_copy` takes."""
    reach = sum(abs(stride) * (n - 1) for n, stride in zip(array.shape, array.strides))
    return array.size and 1 + reach // array.itemsize  # type: ignore[no-any-return]


def host_copy(array: Any) -> Host:
    """With the same strides, which the program has been given."""
    host = _host(array, False)
    if strides_of(host) is None or not host.size:
        return host.copy()
    whole = adopt(host, borrowed=True)
    return np.ndarray(host.shape, host.dtype, whole.memory.copy(), host.ctypes.data - whole.address, host.strides)


def _attach(call: Call, storages: Sequence[Any]) -> list[Node]:
    """Put the call into the graph. Returns its node, and then those of its results."""
    nodes = tuple(x.operand() for x in storages)
    step = Node(EXTERN, call, nodes, (), 1, nodes[0].dtype)
    numbers = {
        x.argument for x, is_written in zip(call.operands, call.is_written) if is_written and isinstance(x, _InNode)
    }
    outputs = {k: Node(RESULT, k, (step,), nodes[k].shape, nodes[k].size, nodes[k].dtype) for k in sorted(numbers)}
    results = [Node(RESULT, ~k, (step,), (), 1, dtype_of(x)) for k, x in enumerate(call.kernel.stages.program.results)]
    call.outputs = {k: weakref.ref(x) for k, x in outputs.items()}
    call.results = [*map(weakref.ref, results), *call.outputs.values()]
    del nodes
    for number, output in outputs.items():
        storages[number].assign(output)
    return [step, *results]
