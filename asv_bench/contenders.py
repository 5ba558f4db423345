"""The values of the `engine` parameter: lazyarr on each of its devices, and the peers that are installed."""

import contextlib

import lazyarr as la
from benchmarks import engines

ON_DEVICES = {f"lazyarr-{device}": device for device in la.devices()}
# torch.compile would take most of the time of a run.
CONTENDERS = [*ON_DEVICES, *(peer for peer in engines.installed_peers() if peer != "torch")]

# asv gives each benchmark a process, so a device stays chosen to its end, outside the timed call.
_for_good = contextlib.ExitStack()


def prepare(engine, name, inputs):
    """The call to measure, not yet made."""
    if engine in ON_DEVICES:
        _for_good.enter_context(la.config(device=ON_DEVICES[engine]))
        engine = "lazyarr"
    if call := engines.ENGINES[engine](name, inputs):
        return call
    raise NotImplementedError(f"{engine} has no version of {name}")  # which makes asv skip it
