"""`intrinsic`: a scalar function with native code for each device, and a portable fallback in Python."""

from __future__ import annotations

import copy
import hashlib
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyarr.extending.mapping import Mapping
from lazyarr.extending.recovery import Host
from lazyarr.frontend.array import Array
from lazyarr.frontend.exchange.fallback import through_numpy
from lazyarr.frontend.recording.operands import WEAK, as_array, scalar_if_0d
from lazyarr.frontend.recording.placement import placed
from lazyarr.frontend.recording.tracking import refusal
from lazyarr.ir.ssa import Native
from lazyarr.ops.elements import DType
from lazyarr.runtime.loader import address_of
from lazyarr.scalar.captures import Compilable, Intrinsic, Snapshot
from lazyarr.scalar.program import Known, remembered
from lazyarr.scalar.translation import Translator

_IDENTIFIER = re.compile("[A-Za-z_][A-Za-z0-9_]*")
# Narrower integers are passed differently from one C compiler to the next.
_TYPES = re.compile("([iIlLqQfd]+)->([iIlLqQfd])")

# LLVM aborts the process on an intrinsic that it cannot lower. It lowers these for every processor.
# By the kinds of type that they take, and the number of operands, which have the type of the result:
_LLVM = {
    ("f", 1): "ceil cos exp exp2 fabs floor log log10 log2 nearbyint rint round sin sqrt trunc",
    ("f", 2): "copysign maximum maxnum minimum minnum pow",
    ("f", 3): "fma fmuladd",
    ("iu", 1): "bitreverse bswap ctpop",
    ("iu", 2): "sadd.sat smax smin ssub.sat uadd.sat umax umin usub.sat",
    ("iu", 3): "fshl fshr",
}


def intrinsic(
    types: str, *, cpu: str | None = None, opencl: str | None = None, cuda: str | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate the portable version of a scalar function that devices have in their own languages.

    `types` is spelled as in `ufunc.types`, such as "dd->d". `cpu` is a C symbol in this process or an LLVM intrinsic.
    `opencl` and `cuda` are the name of a built-in function, or source that defines one named as the Python function is.
    """
    if not isinstance(types, str) or not (match := _TYPES.fullmatch(types)):
        raise ValueError(f"types must be like 'dd->d', of floats and integers of 32 or 64 bits (fdiIqQ), not {types!r}")
    inputs, output = tuple(map(np.dtype, match[1])), np.dtype(match[2])
    for device, text in (("cpu", cpu), ("opencl", opencl), ("cuda", cuda)):
        if not isinstance(text, str | None):
            raise TypeError(f"{device} must be a string, not {type(text).__name__}")
    if cpu is not None:
        _check_cpu(cpu, inputs, output)

    def register(fallback: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(fallback):
            raise TypeError(f"the fallback of an intrinsic must be callable, not {type(fallback).__name__}")
        name = getattr(fallback, "__name__", type(fallback).__name__)
        natives = {"cpu": Native(cpu)} if cpu is not None else {}
        natives |= {device: _gpu_native(name, x) for device, x in (("opencl", opencl), ("cuda", cuda)) if x is not None}
        return _Intrinsic(name, fallback, inputs, output, natives)

    return register


def _check_cpu(name: str, inputs: tuple[DType, ...], output: DType) -> None:
    if not name.startswith("llvm."):
        if not _IDENTIFIER.fullmatch(name):
            raise ValueError(f"cpu must name a C symbol or an LLVM intrinsic, not {name!r}")
        return
    fitting = [names for (kinds, arity), names in _LLVM.items() if output.kind in kinds and inputs == (output,) * arity]
    known = [f"llvm.{x}" for names in fitting for x in names.split()]
    if name not in known:
        raise ValueError(f"{name!r} is not among the LLVM intrinsics for these types: {', '.join(known) or 'none'}")


def _gpu_native(name: str, text: str) -> Native:
    if _IDENTIFIER.fullmatch(text):
        return Native(text)
    if not _IDENTIFIER.fullmatch(name) or not re.search(rf"\b{name}\s*\(", text):
        raise ValueError(f"the source of an intrinsic must define a function named as its fallback is, {name!r}")
    # Two intrinsics of one name may meet in a kernel.
    unique = f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
    return Native(unique, f"#undef {name}\n#define {name} {unique}\n{text}\n#undef {name}\n")


@remembered
def _compile(name: str, outline: Known, captured: tuple[type, ...], classes: Any) -> Mapping:
    translator = Translator(captured, outline.value.inputs, classes)
    return Mapping(name, translator.program([translator.call(outline, translator.operands, {})]))


class _Intrinsic(Compilable):
    def __init__(
        self, name: str, fallback: Any, inputs: tuple[DType, ...], output: DType, natives: dict[str, Native]
    ) -> None:
        self.__name__, self.__doc__ = name, fallback.__doc__
        self._fallback, self._inputs, self._output, self._natives = fallback, inputs, output, natives

    def __repr__(self) -> str:
        return f"<intrinsic {self.__name__!r}>"

    def _captured(self, snapshot: Snapshot) -> tuple[Any, Any]:
        """A symbol that the process lacks is left out, so the name of the kernel tells whether it needs one."""
        twin, natives = copy.copy(self), self._natives.copy()
        outline, twin._fallback = snapshot.take(self._fallback)
        if (own := natives.get("cpu")) and not own.name.startswith("llvm.") and not address_of(own.name):
            del natives["cpu"]
        return Known(Intrinsic(outline, self._inputs, self._output, tuple(natives.items()))), twin

    def _in_python(self, *operands: Any) -> Any:
        typed = np.broadcast(*(np.asarray(x, dtype) for x, dtype in zip(operands, self._inputs)))
        return np.array([self._fallback(*x) for x in typed], self._output).reshape(typed.shape)[()]

    @placed
    def __call__(self, *args: Any) -> Any:
        if len(args) != len(self._inputs):
            raise TypeError(f"{self.__name__} takes {len(self._inputs)} arguments, not {len(args)}")
        for x, dtype in zip(args, self._inputs):
            source = np.result_type(x, dtype) if type(x) in WEAK else as_array(x).dtype
            if not np.can_cast(source, dtype, "same_kind"):
                raise TypeError(f"{self.__name__} takes {dtype}, to which {source} cannot be cast")
        if all(np.isscalar(x) and not isinstance(x, Array) for x in args):
            return self._in_python(*args)
        arrays = [as_array(np.asarray(x, dtype) if type(x) in WEAK else x) for x, dtype in zip(args, self._inputs)]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        if not math.prod(shape):
            return through_numpy(self._in_python, arrays, {})
        snapshot = Snapshot()
        outline, twin = snapshot.take(self)
        if snapshot.followed:
            raise refusal("la.intrinsic")

        def compute(*hosts: Host) -> list[Host]:
            return [twin._in_python(*hosts)]

        mapping = _compile(self.__name__, outline, tuple(map(type, snapshot.numbers)), tuple(snapshot.classes.items()))
        return scalar_if_0d(mapping.record(snapshot.numbers, arrays, shape, compute)[0])
