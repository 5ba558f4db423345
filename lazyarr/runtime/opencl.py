"""OpenCL devices, through pyopencl."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyarr.codegen.gpu import target as targets
from lazyarr.codegen.gpu.images import CHANNELS, Image
from lazyarr.codegen.gpu.signature import Call, Signature
from lazyarr.ir.target import ENTRY
from lazyarr.runtime.device import Found, Unavailable
from lazyarr.runtime.gpu import Gpu, GroupTooLarge, Rejected
from lazyarr.runtime.gpu_memory import Block, DeviceBuffer, transfer
from lazyarr.runtime.memory import pack_word

try:
    import pyopencl as cl
    from pyopencl.characterize import has_src_build_cache
except ImportError as error:
    raise Unavailable(f'OpenCL needs pyopencl: install lazyarr with its extra "opencl" ({error})') from None

# OpenCL does not tell how many threads a compute unit runs at once. NVIDIA's and AMD's have about this many.
THREADS_PER_UNIT = 2048
# A compiler may choose a sub-group size for each kernel, so shuffles need the extension by which we can name one.
# All of Intel's devices have this size.
SUBGROUP = 16
# A driver may need some of the local memory for itself.
DRIVERS_LOCAL_BYTES = 1024

# PoCL 7 repeats a load after a barrier instead of keeping its value, which gives wrong sums:
# https://github.com/pocl/pocl/pull/2269
os.environ.setdefault("POCL_PREGION_VALUE_REMAT", "0")


def find() -> list[Found]:
    """GPUs come first, and processors last. A processor that its driver cannot compile for is left out."""
    devices = []
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    for platform in platforms:
        try:
            devices += platform.get_devices()
        except cl.Error:  # a driver without its hardware
            continue
    if not devices:
        raise Unavailable(
            "no OpenCL device was found: install the OpenCL driver of your GPU, "
            'or `pip install "pyopencl[pocl]"` for one that runs on the processor'
        )
    # A driver may be older than the processor. A GPU is not tried yet, since a context on it takes time and memory.
    faults = {x: _compiler_fault(x) for x in devices if not x.type & cl.device_type.GPU}
    if not (devices := [x for x in devices if not faults.get(x)]):
        raise Unavailable("; ".join(map(str, faults.values())))
    devices.sort(key=lambda x: (not x.type & cl.device_type.GPU, bool(x.type & cl.device_type.CPU)))
    return [Found(_describe(x), functools.partial(OpenCL, x)) for x in devices]


def _compiler_fault(device: Any) -> str | None:
    """Why a device cannot compile the simplest kernel, and what to do about it."""
    try:
        _build(cl.Program(cl.Context([device]), "kernel void probe(global int *x) { *x = 1; }"), [])
    except cl.Error as error:
        lines = str(error).splitlines()
        reason = next((line for line in lines if "error" in line.lower()), lines[0])
        remedy = "update its OpenCL driver"
        if "PoCL" in device.platform.version:
            remedy = (
                "install a newer PoCL by `conda install -c conda-forge pocl-cpu`, "
                "and set OCL_ICD_VENDORS to etc/OpenCL/vendors in that environment"
            )
        return f"the OpenCL device {_describe(device)} cannot compile ({reason}): {remedy}"
    return None


def _build(program: Any, options: list[str]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return program.build(options, cache_dir=False)


def _describe(device: Any) -> str:
    float64 = "" if device.double_fp_config else ", no float64"
    platform = " ".join(device.platform.version.split()[:4])
    return f"{device.name.strip()} ({platform}), {device.global_mem_size / 2**30:.1f} GiB{float64}"


def _texel(itemsize: int) -> Any:
    channels, size = CHANNELS[itemsize]
    order, type = getattr(cl.channel_order, "RGBA"[:channels]), getattr(cl.channel_type, f"UNSIGNED_INT{8 * size}")
    return cl.ImageFormat(order, type)


class OpenCL(Gpu):
    process = os.getpid()

    def __init__(self, device: Any, name: str) -> None:
        self.name, self.device = name, device
        self.check_process()
        self.context = cl.Context([device])
        self.queue = cl.CommandQueue(self.context)
        exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self.options = ["-cl-fp32-correctly-rounded-divide-sqrt"] if exact else []
        extensions = device.extensions.split()
        group_size = targets.power_of_two_below(min(device.max_work_group_size, device.max_work_item_sizes[0]))
        forced_options = os.environ.get("PYOPENCL_BUILD_OPTIONS", "")
        target = targets.Target(
            dialect="opencl",
            compiler=f"{device.name} {device.platform.version} {device.driver_version} {forced_options}",
            group_size=min(group_size, targets.GROUP_SIZE),
            threads=device.max_compute_units * THREADS_PER_UNIT,
            local_bytes=min(device.local_mem_size - DRIVERS_LOCAL_BYTES, targets.MAX_LOCAL_BYTES),
            constant_buffers=min(device.max_constant_args, device.max_constant_buffer_size // targets.TABLE_BYTES),
            argument_bytes=device.max_parameter_size,
            has_float64=bool(device.double_fp_config),
            has_atomics64="cl_khr_int64_base_atomics" in extensions,
        )
        if not device.type & (cl.device_type.GPU | cl.device_type.ACCELERATOR):
            target = target.on_processor(device.max_compute_units)
        if {"cl_khr_subgroup_shuffle", "cl_intel_required_subgroup_size"} <= set(extensions):
            self.options.append(f"-cl-std=CL{'3.0' if device.version.split()[1] >= '3.0' else '2.0'}")
            target = target._replace(subgroup=min(SUBGROUP, target.group_size))
        if device.image_support:
            formats = cl.get_supported_image_formats(self.context, cl.mem_flags.READ_WRITE, cl.mem_object_type.IMAGE2D)
            texels = tuple(size for size in CHANNELS if _texel(size) in formats)
            target = target._replace(texels=texels, image_side=min(device.image2d_max_width, device.image2d_max_height))
        super().__init__(target, device.global_mem_size, device.max_mem_alloc_size)

    def reserve(self, size: int) -> Block | None:
        try:
            handle = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
            # A driver may wait for the first use before it looks for the memory.
            cl.enqueue_copy(self.queue, handle, bytes(4), is_blocking=True)
        except cl.Error as error:
            if error.is_out_of_memory() or error.code == cl.status_code.INVALID_BUFFER_SIZE:
                return None
            raise
        return Block(handle, pack_word(handle.int_ptr, size), size)

    def release(self, block: Block) -> None:
        block.handle.release()

    def reserve_image(self, image: Image) -> Block | None:
        try:
            shape = image.width, image.height
            handle = cl.create_image(self.context, cl.mem_flags.READ_WRITE, _texel(image.itemsize), shape)
        except cl.Error as error:
            if error.is_out_of_memory():
                return None
            raise
        return Block(handle, pack_word(handle.int_ptr, handle.int_ptr), image.nbytes)

    def write(self, block: Block, host: NDArray[np.uint8]) -> None:
        if host.size:
            cl.enqueue_copy(self.queue, block.handle, host)

    def read(self, block: Block, start: int, host: NDArray[np.uint8]) -> None:
        if host.size:
            cl.enqueue_copy(self.queue, host, block.handle, src_offset=start)

    def copy(self, target: Block, source: DeviceBuffer) -> bool:
        return False  # Each device has a context of its own.

    def copy_part(self, target: DeviceBuffer, at: int, source: DeviceBuffer, start: int, nbytes: int) -> None:
        into = target.block.handle
        if source.device is self:
            cl.enqueue_copy(self.queue, into, source.block.handle, byte_count=nbytes, src_offset=start, dst_offset=at)
        else:
            source.device.read(source.block, start, host := np.empty(nbytes, np.uint8))
            cl.enqueue_copy(self.queue, into, host, dst_offset=at)

    def copy_foreign(self, source: Any, start: int, nbytes: int) -> DeviceBuffer:
        """`source` is a pyopencl array. From another context, OpenCL has no way but through the host."""
        source.finish()
        if source.queue is not None:
            source.queue.finish()
        data, offset = source.base_data, source.offset + start
        if isinstance(data, cl.SVMPointer):
            data = data.as_buffer(source.context)
        if source.context != self.context:
            host = np.empty(nbytes, np.uint8)
            with transfer("pyopencl", "cpu", nbytes):
                cl.enqueue_copy(source.queue or cl.CommandQueue(source.context), host, data, src_offset=offset)
            return self.upload(host)
        copy = self.allocate(nbytes)
        cl.enqueue_copy(self.queue, copy.block.handle, data, byte_count=nbytes, src_offset=offset).wait()
        return copy

    def foreign_copy(self, buffer: DeviceBuffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        from pyopencl import array

        copy = array.empty(self.queue, shape, dtype)
        if copy.nbytes:
            copy.add_event(cl.enqueue_copy(self.queue, copy.base_data, buffer.block.handle, byte_count=copy.nbytes))
            self.queue.flush()  # Another queue may wait for the event only after this.
        return copy

    def as_array(self, buffer: DeviceBuffer, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """The same memory, for a library to use at once."""
        from pyopencl import array

        return array.Array(self.queue, shape, dtype, data=buffer.block.handle)

    def synchronize(self) -> None:
        self.check_process()
        self.queue.finish()

    def _program(self, *text: Any) -> Any:
        try:
            return _build(cl.Program(self.context, *text), self.options)
        except cl.Error:
            if fault := _compiler_fault(self.device):
                raise Unavailable(fault) from None
            raise

    def build(self, source: str) -> bytes:
        """A driver with a cache of its own is given the source again: PoCL takes five times as long for a binary."""
        return source.encode() if has_src_build_cache(self.device) else bytes(self._program(source).binaries[0])

    def assemble(self, source: str) -> str:
        raise NotImplementedError("OpenCL does not show its assembly: see `source`")

    def load(self, binary: bytes, signature: Signature) -> Any:
        text = [binary.decode()] if has_src_build_cache(self.device) else [[self.device], [binary]]
        try:
            kernel = cl.Kernel(self._program(*text), ENTRY)
        except cl.Error as error:
            raise Rejected(f"the driver of {self.name} refuses a kernel: {error}") from error
        if (limit := self.largest_group(kernel)) < self._about(kernel, "COMPILE_WORK_GROUP_SIZE")[0]:
            raise GroupTooLarge(self.name, limit)
        return kernel

    def largest_group(self, kernel: Any) -> int:
        """It is below the device's limit for a kernel that needs many registers."""
        return int(self._about(kernel, "WORK_GROUP_SIZE"))

    def _about(self, kernel: Any, what: str) -> Any:
        return kernel.get_work_group_info(getattr(cl.kernel_work_group_info, what), self.device)

    def launch(self, kernel: Any, call: Call, buffers: Sequence[bytes], arguments: bytes) -> None:
        values: list[Any] = [*buffers, arguments] if arguments else [*buffers]
        if call.signature.has_local_memory:
            values.append(cl.LocalMemory(call.local_bytes))
        for number, value in enumerate(values):
            kernel.set_arg(number, value)
        size = call.group_size or self.target.group_size
        cl.enqueue_nd_range_kernel(self.queue, kernel, (call.groups * size,), (size,))
        self.queue.flush()
