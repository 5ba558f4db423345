"""Fourier transforms by cuFFT, with work space from our pool."""

from __future__ import annotations

import ctypes
from collections import OrderedDict

from lazyarr.runtime.cuda import Cuda
from lazyarr.runtime.gpu_memory import DeviceBuffer
from lazyarr.runtime.libraries import MAX_PLANS, Transform
from lazyarr.runtime.libraries.nvidia import Library

# `cufftType` in single precision, and what double precision adds to it.
_TYPES, _DOUBLE = {"fft": 0x29, "ifft": 0x29, "rfft": 0x2A, "irfft": 0x2C}, 0x40
_FORWARD, _INVERSE = -1, 1


class Cufft:
    name = "cuFFT"

    def __init__(self, device: Cuda) -> None:
        self.device, self.call = device, Library("cufft", device).call
        self.plans: OrderedDict[Transform, tuple[int, int]] = OrderedDict()  # each with its bytes of work space

    def transform(self, transform: Transform, source: DeviceBuffer, out: DeviceBuffer) -> None:
        key = transform._replace(kind="fft") if transform.kind == "ifft" else transform
        plan, nbytes = self.plans[key] = self.plans.pop(key) if key in self.plans else self._plan(key)
        work = self.device.allocate(nbytes)
        self.call("cufftSetWorkArea", plan, work.block.handle)
        direction = _INVERSE if transform.kind.startswith("i") else _FORWARD
        self.call("cufftXtExec", plan, source.block.handle, out.block.handle, direction)

    def _plan(self, transform: Transform) -> tuple[int, int]:
        if len(self.plans) >= MAX_PLANS:
            self.device.synchronize()
            self.call("cufftDestroy", self.plans.popitem(last=False)[1][0])
        kind, dtype, number, shape = transform
        plan, nbytes, extents = ctypes.c_int(), ctypes.c_size_t(), (ctypes.c_longlong * len(shape))(*shape)
        self.call("cufftCreate", ctypes.byref(plan))
        dense, type = (None, 1, 0), _TYPES[kind] + _DOUBLE * (dtype.itemsize == 16)
        problem = len(shape), extents, *dense, *dense, type, number
        try:
            self.call("cufftSetAutoAllocation", plan, 0)
            self.call("cufftMakePlanMany64", plan, *problem, ctypes.byref(nbytes))
        except BaseException:
            self.call("cufftDestroy", plan)
            raise
        return plan.value, nbytes.value


load = Cufft
