"""CUDA devices: NVIDIA's driver has the contexts, the memory and the launches, and NVRTC compiles."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.codegen.gpu import target as targets
from lazyarr.codegen.gpu.c import table_name
from lazyarr.codegen.gpu.images import CHANNELS, Image
from lazyarr.codegen.gpu.signature import Call, Signature
from lazyarr.ir.target import ENTRY
from lazyarr.ir.threads import Space
from lazyarr.runtime import cuda_images
from lazyarr.runtime.cuda_driver import DEFAULT_STREAM, DriverError, api, checked
from lazyarr.runtime.cuda_graphs import Graphs
from lazyarr.runtime.cuda_transfers import INLINE_BYTES, Transfers
from lazyarr.runtime.device import Found, Unavailable
from lazyarr.runtime.gpu import Gpu, Rejected
from lazyarr.runtime.gpu_memory import Block, DeviceBuffer, transfer
from lazyarr.runtime.memory import pack_word

from lazyarr.runtime import nvrtc  # isort: skip  # after cuda_driver, which says what to install

ARGUMENT_BYTES = 4096
# The keys in the list by which a launch is given its parameters as one piece.
_END, _POINTER, _SIZE = range(3)
_NO_DEVICE = "no CUDA device was found: it needs an NVIDIA GPU and its driver"


def find() -> list[Found]:
    try:
        checked(api.cuInit, 0)
        devices = [checked(api.cuDeviceGet, number) for number in range(checked(api.cuDeviceGetCount))]
    except RuntimeError as error:
        raise Unavailable(f"{_NO_DEVICE} ({error})") from None
    if not devices:
        raise Unavailable(_NO_DEVICE)
    nvrtc.version()  # which fails if its library is missing
    return [Found(_describe(x), functools.partial(Cuda, x)) for x in devices]


def _describe(device: Any) -> str:
    name = checked(api.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
    return f"{name}, {checked(api.cuDeviceTotalMem, device) / 2**30:.1f} GiB"


def attribute(device: Any, name: str) -> int:
    return int(
        checked(api.cuDeviceGetAttribute, getattr(api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device)
    )


def _check_compiler(name: str, architecture: int) -> None:
    """A driver loads code from its own major version of CUDA or an earlier one, and each version drops old GPUs."""
    driver, (compiler, _) = checked(api.cuDriverGetVersion) // 1000, nvrtc.version()
    advice = "for CUDA 12, replace nvidia-cuda-nvrtc with nvidia-cuda-nvrtc-cu12 and install cuda-bindings 12"
    if driver < compiler:
        raise Unavailable(f"NVIDIA's driver is for CUDA {driver}, and NVRTC for {compiler}: update it or, {advice}")
    if architecture not in (known := nvrtc.architectures()):
        remedy = "update NVRTC" if architecture > min(known) else advice
        raise Unavailable(f"NVRTC {compiler} cannot compile for {name}, which is sm_{architecture}: {remedy}")


@contextlib.contextmanager
def _within(context: Any) -> Iterator[None]:
    checked(api.cuCtxPushCurrent, context)
    try:
        yield
    finally:
        checked(api.cuCtxPopCurrent)


class _Kernel:
    """It may die on any thread, and with launches still queued, so its device unloads the module later."""

    def __init__(self, module: Any, signature: Signature, retired: list[Any]) -> None:
        self.module, self.retired = module, retired
        self.function = checked(api.cuModuleGetFunction, module, ENTRY.encode())
        constant = [number for number, x in enumerate(signature.buffers) if x.space is Space.CONSTANT]
        self.tables = [(k, checked(api.cuModuleGetGlobal, module, table_name(k).encode())[0]) for k in constant]

    def __del__(self) -> None:
        self.retired.append(self.module)


class Cuda(Gpu):
    """It works in the primary context and on the default stream, as CuPy and PyTorch do."""

    process = os.getpid()

    def __init__(self, device: Any, name: str) -> None:
        self.name, self.device = name, device
        self.check_process()
        limit = functools.partial(attribute, device)
        self.architecture = 10 * limit("COMPUTE_CAPABILITY_MAJOR") + limit("COMPUTE_CAPABILITY_MINOR")
        _check_compiler(name, self.architecture)
        self.context = checked(api.cuDevicePrimaryCtxRetain, device)
        self.retired: list[Any] = []
        self._fenced = 0  # the pool's time at the last fence
        with self.current():
            self.graphs = Graphs()
        self._stream = DEFAULT_STREAM  # or the one that is being captured
        target = targets.Target(
            dialect="cuda",
            compiler=f"NVRTC {nvrtc.version()} sm_{self.architecture}",
            group_size=min(limit("MAX_THREADS_PER_BLOCK"), targets.GROUP_SIZE),
            threads=limit("MULTIPROCESSOR_COUNT") * limit("MAX_THREADS_PER_MULTIPROCESSOR"),
            local_bytes=min(limit("MAX_SHARED_MEMORY_PER_BLOCK"), targets.MAX_LOCAL_BYTES),
            constant_buffers=limit("TOTAL_CONSTANT_MEMORY") // targets.TABLE_BYTES,
            argument_bytes=ARGUMENT_BYTES,
            subgroup=limit("WARP_SIZE"),
            replays=True,
            texels=tuple(CHANNELS),
            image_side=cuda_images.SIDE,
            has_matrix_units=self.architecture >= 70,
        )
        memory = checked(api.cuDeviceTotalMem, device)
        super().__init__(target, memory, memory)

    def current(self) -> contextlib.AbstractContextManager[None]:
        """Any thread may call, and is left with the context that it had."""
        return _within(self.context)

    # Memory

    def reserve(self, size: int) -> Block | None:
        try:
            with self.current():
                address = int(checked(api.cuMemAlloc, size))
        except DriverError as error:
            if error.status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                return None
            raise
        return Block(address, pack_word(address, size), size)

    def release(self, block: Block) -> None:
        with self.current():
            checked(api.cuCtxSynchronize)
            self.graphs.forget()
            checked(api.cuMemFree, block.handle)

    def reserve_image(self, image: Image) -> Block | None:
        with self.current():
            return cuda_images.reserve(image)

    def release_image(self, block: Block) -> None:
        with self.current():
            checked(api.cuCtxSynchronize)
            self.graphs.forget()
            block.handle.close()

    @functools.cached_property
    def _transfers(self) -> Transfers:
        return Transfers()

    def upload(self, host: NDArray[np.uint8]) -> DeviceBuffer:
        """Into memory that has been idle since the upload before, so that it need not wait for the kernels since."""
        if host.size <= INLINE_BYTES:
            return super().upload(host)
        self.check_process()
        copy = self.pool.lend(host.size, idle_since=self._fenced)
        with transfer("cpu", self.name, host.size), self.current():
            self._transfers.upload(copy.block.handle, host)
            now = self.pool.now()
            self._transfers.set_fence()
            self._fenced = now
        return copy

    def write(self, block: Block, host: NDArray[np.uint8]) -> None:
        with self.current():
            if host.size > INLINE_BYTES:
                self._transfers.set_fence()
                self._transfers.upload(block.handle, host)
            elif host.size:
                checked(api.cuMemcpyHtoDAsync, block.handle, host.ctypes.data, host.size, DEFAULT_STREAM)

    def read(self, block: Block, start: int, host: NDArray[np.uint8]) -> None:
        with self.current():
            if host.size > INLINE_BYTES:
                self._transfers.download(block.handle + start, host)
            elif host.size:
                checked(api.cuMemcpyDtoH, host.ctypes.data, block.handle + start, host.size)

    def copy(self, target: Block, source: DeviceBuffer) -> bool:
        if not isinstance(source.device, Cuda):
            return False
        self._copy_between_contexts(target.handle, source.block.handle, source.nbytes)
        return True

    def copy_part(self, target: DeviceBuffer, at: int, source: DeviceBuffer, start: int, nbytes: int) -> None:
        source.device.synchronize()
        self._copy_between_contexts(int(target.block.handle) + at, int(source.block.handle) + start, nbytes)

    def copy_foreign(self, source: int, start: int, nbytes: int) -> DeviceBuffer:
        """`source` is an address."""
        copy = self.allocate(nbytes)
        self._copy_between_contexts(copy.block.handle, source + start, nbytes)
        return copy

    def foreign_copy(self, buffer: DeviceBuffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        try:
            from pycuda import driver, gpuarray
        except ImportError as error:
            raise Unavailable(f'to_pycuda needs pycuda: install lazyarr with its extra "pycuda" ({error})') from None

        if driver.Context.get_current() is None:
            raise RuntimeError("pycuda has no current context: import pycuda.autoprimaryctx first")
        copy = gpuarray.empty(shape, dtype)
        if copy.nbytes:
            self._copy_between_contexts(copy.ptr, buffer.block.handle, copy.nbytes)
        return copy

    def _copy_between_contexts(self, target: int, source: int, nbytes: int) -> None:
        """An address is unique among all GPUs. All streams of the contexts that own these two are waited for."""
        with self.current():
            for address in (target, source):
                with _within(self._owner(address)):
                    checked(api.cuCtxSynchronize)
            checked(api.cuMemcpyDtoD, target, source, nbytes)
            checked(api.cuCtxSynchronize)

    def _owner(self, address: int) -> Any:
        """Memory from a stream's pool belongs to a GPU, and to no context."""
        kinds = api.CUpointer_attribute
        if int(context := checked(api.cuPointerGetAttribute, kinds.CU_POINTER_ATTRIBUTE_CONTEXT, address)):
            return context
        number = checked(api.cuPointerGetAttribute, kinds.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, address)
        return checked(api.cuDevicePrimaryCtxRetain, checked(api.cuDeviceGet, number))

    def synchronize(self) -> None:
        self.check_process()
        with self.current():
            checked(api.cuCtxSynchronize)

    # Kernels

    def build(self, source: str) -> bytes:
        return nvrtc.cubin(source, self.architecture)

    def assemble(self, source: str) -> str:
        return nvrtc.ptx(source, self.architecture)

    def load(self, binary: bytes, signature: Signature) -> _Kernel:
        with self.current():
            if self.retired:
                checked(api.cuCtxSynchronize)
                self.graphs.forget()
            while self.retired:
                checked(api.cuModuleUnload, self.retired.pop())
            try:
                return _Kernel(checked(api.cuModuleLoadData, binary), signature, self.retired)
            except DriverError as error:
                raise Rejected(f"the driver of {self.name} refuses a kernel: {error}") from error

    def launch(self, kernel: _Kernel, call: Call, buffers: Sequence[bytes], arguments: bytes) -> None:
        packed = b"".join([*buffers, arguments])
        parameters, size = ctypes.create_string_buffer(packed), ctypes.c_size_t(len(packed))
        extra = (ctypes.c_void_p * 5)(_POINTER, ctypes.addressof(parameters), _SIZE, ctypes.addressof(size), _END)
        shape = (call.groups, 1, 1, call.group_size or self.target.group_size, 1, 1, call.local_bytes)
        with self.current():
            for number, table in kernel.tables:
                (source,) = struct.unpack("Q", buffers[number])
                checked(api.cuMemcpyDtoDAsync, table, source, call.nbytes[number], self._stream)
            checked(api.cuLaunchKernel, kernel.function, *shape, self._stream, 0, ctypes.addressof(extra))

    def repeat(self, key: Hashable, launch_all: Callable[[], None]) -> None:
        def on(stream: Any) -> None:
            try:
                self._stream = stream
                launch_all()
            finally:
                self._stream = DEFAULT_STREAM

        with self.current():
            self.graphs.run(key, on)
