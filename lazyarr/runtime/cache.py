"""Machine code, cached in memory and on disk by what it was made from."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable

from lazyarr.codegen.target import Target
from lazyarr.runtime import disk, identity, jit

MAX_LOADED = 512
_loaded: OrderedDict[Hashable, jit.Code] = OrderedDict()


def machine_code(key: Hashable, target: Target, source: Callable[[], str]) -> tuple[jit.Code, bool]:
    """The code for `key`, whose repr must say all that `source` depends on, and whether it had to be compiled."""
    if code := _loaded.get((key, target)):
        _loaded.move_to_end((key, target))
        return code, False
    content, compiled = binary((key, target, jit.version()), lambda: jit.link(jit.compile_object(source(), target)))
    code = _loaded[key, target] = jit.load(content)
    if len(_loaded) > MAX_LOADED:
        _loaded.popitem(last=False)
    return code, compiled


def binary(key: Hashable, build: Callable[[], bytes]) -> tuple[bytes, bool]:
    """What this very compiler has left on disk for `key`, or else `build()`; and whether it was built."""
    return disk.fetch(identity.compiler() + repr(key).encode(), build)
