"""The elements of our arrays as NumPy's: computing them, reading, writing at once, and taking data in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lazyarr.core.array import laid_out, plain
from lazyarr.core.array import take_over as take_over
from lazyarr.core.context import answers, gives_plain_scalars, lock
from lazyarr.core.exporting import export as export
from lazyarr.core.exporting import packed_node as packed_node
from lazyarr.core.reading import compute as compute
from lazyarr.core.reading import compute_nodes
from lazyarr.core.reading import evaluate_all as evaluate_all
from lazyarr.core.reading import in_storage as in_storage
from lazyarr.core.reading import read as read
from lazyarr.core.recording import snapshot
from lazyarr.frontend import policy
from lazyarr.frontend.array import Array, Lazy, Scalar
from lazyarr.frontend.exchange.borrowing import protect_array
from lazyarr.frontend.recording import cuts  # noqa: F401
from lazyarr.frontend.recording.tracking import is_tracked, refuse_export

if TYPE_CHECKING:
    from numpy.typing import NDArray


@answers
def read_part(array: Lazy) -> NDArray[Any]:
    """Compute only the elements of this view."""
    array._storage.node.seen = True
    part, layout = packed_node(array)
    compute_nodes([(part, array._storage.device)])
    return part.buffer.view(part.dtype, layout)  # type: ignore[no-any-return]


def for_user(value: Any) -> Any:
    """The result of a function as its caller gets it."""
    return read(value) if isinstance(value, Scalar) and gives_plain_scalars() and not is_tracked(value) else value


def writable(array: Array) -> NDArray[Any]:
    """Its memory, to be written while the caller holds the lock, and not kept. Nothing pending sees the writes."""
    if isinstance(array, Lazy):
        refuse_export([array])
        evaluate_all([array], asked=policy.is_window(array))
        array._storage.own()
        host = in_storage(array)
        host.setflags(write=None if array._writeable else False)
    else:
        host = plain(array)
    if host.flags.writeable:
        protect_array(host)
    return host


def pin(array: Array, for_good: bool = True) -> NDArray[Any]:
    """The memory of an array, for others to write. That holds `for_good`, or while any view of the result lives."""
    with lock:
        if not isinstance(array, Lazy):
            return writable(array)
        if not array._writeable and policy.is_window(array):
            return read(array)  # type: ignore[no-any-return]
        host = writable(array)
        array._storage.pin(for_good)
        return host


def on_loan(array: Array) -> Any:
    """NumPy's own scalar, or its array on the same memory for as long as the borrower keeps that."""
    return read(array) if isinstance(array, Scalar) else pin(array, for_good=False)


def copy_in(host: NDArray[Any]) -> Array:
    """An array with the values that `host` has now."""
    if policy.is_kernel_sized(host.size, host.dtype) and 0 not in host.strides:
        return laid_out(*snapshot(host))
    return take_over(host.copy("K"))
