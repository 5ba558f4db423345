"""Compiles a function of SSA values with the real emitter and runs it over NumPy arrays."""

import ctypes
import platform

import numpy as np

from lazyarr.codegen.cpu.llvm import emit
from lazyarr.ir.passes import remove_dead_code
from lazyarr.ir.ssa import Builder
from lazyarr.ir.target import Target
from lazyarr.ir.types import BOOL, BUFFER, I64, Type
from lazyarr.ir.verifier import verify
from lazyarr.runtime import jit

PARTS = 4


def ir_type(dtype):
    return BOOL if dtype.kind == "b" else Type((dtype.kind, dtype.itemsize * 8))


def numpy_dtype(type):
    return np.dtype(bool if type is BOOL else f"{type.kind}{type.bits // 8}")


def baseline():
    """The oldest processor of the host's family: on x86, SSE2 without FMA."""
    host = jit.host()
    return Target(host.triple, "x86-64", "") if platform.machine() in ("x86_64", "AMD64") else host


class Compiled:
    """`function(*values)`, which returns a value or a sequence of them, as a function of 1-D arrays.

    With `fma=False` it is built without FMA and for the baseline processor. With `scalar=True` it has one lane.
    """

    def __init__(self, function, dtypes, *, fma=True, scalar=False):
        target = jit.host() if fma else baseline()
        self.inputs = [np.dtype(dtype) for dtype in dtypes]
        width = target.vector_bytes // self.inputs[0].itemsize
        self.lanes = 1 if scalar else width * PARTS
        self.source = emit(self._build(function, Builder(self.lanes, fma and target.has_fma)), width)
        self._code = jit.load(jit.compile_object(self.source, target))

    def _build(self, function, builder):
        table, length = builder.parameter(BUFFER), builder.parameter(I64)

        def load(type, number, index):
            buffer = builder.load(BUFFER, table, number)
            return builder.load(type, buffer, index) if self.lanes == 1 else builder.load_lanes(type, buffer, index, 1)

        def store(value, number, index):
            buffer = builder.load(BUFFER, table, number)
            if self.lanes == 1:
                builder.store(buffer, index, value)
            else:
                builder.store_lanes(buffer, index, 1, [value], builder.const(False, BOOL))

        def body(index, _):
            results = function(*[load(ir_type(dtype), number, index) for number, dtype in enumerate(self.inputs)])
            self._several = isinstance(results, (tuple, list))
            results = results if self._several else [results]
            self.outputs = [numpy_dtype(value.type) for value in results]
            for number, value in enumerate(results, len(self.inputs)):
                store(value, number, index)
            return []

        builder.loop(0, length, self.lanes, [], body)
        return verify(remove_dead_code(builder.finish()))

    def __call__(self, *arrays):
        arrays = np.broadcast_arrays(
            *[np.array(x, dtype, ndmin=1) for x, dtype in zip(arrays, self.inputs, strict=True)]
        )
        length = len(arrays[0])
        padded = (length // self.lanes + 1) * self.lanes  # The loop takes whole vectors, and at least one.
        inputs = [np.resize(x, padded) for x in arrays]
        outputs = [np.empty(padded, dtype) for dtype in self.outputs]
        table = np.array([x.ctypes.data for x in inputs + outputs], np.uintp)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self._code.address)(table.ctypes.data, padded)
        results = tuple(x[:length] for x in outputs)
        return results if self._several else results[0]
