"""The values of the `engine` parameter: lazyarr on each of its devices, and the peers that are installed."""

import lazyarr as la
from benchmarks import engines

ON_DEVICES = {f"lazyarr-{device}": device for device in la.devices()}
# torch.compile would take most of the time of a run.
CONTENDERS = [*ON_DEVICES, *(peer for peer in engines.installed_peers() if peer != "torch")]


def prepare(engine, name, inputs):
    """The call to measure, not yet made."""
    if engine in ON_DEVICES:
        return engines.lazyarr_engine(name, inputs, ON_DEVICES[engine])
    if call := engines.ENGINES[engine](name, inputs):
        return call
    raise NotImplementedError(f"{engine} has no version of {name}")  # which makes asv skip it
