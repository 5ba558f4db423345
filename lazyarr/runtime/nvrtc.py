"""Compiles CUDA C with NVIDIA's NVRTC, which needs neither a GPU nor a toolkit."""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc

from lazyarr.runtime.device import Unavailable

# The user's arithmetic is rounded as NumPy rounds it.
_OPTIONS = [b"--fmad=false", b"--ftz=false", b"--prec-div=true", b"--prec-sqrt=true", b"--std=c++17"]


def _checked(status: Any, *results: Any) -> Any:
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"NVRTC failed: {status.name}")
    return results


def version() -> tuple[int, int]:
    try:
        return _checked(*nvrtc.nvrtcVersion())  # type: ignore[no-any-return]
    except RuntimeError as error:
        raise Unavailable(f'CUDA needs NVRTC: install lazyarr with its extra "cuda" ({error})') from None


def architectures() -> list[int]:
    return list(*_checked(*nvrtc.nvrtcGetSupportedArchs()))


def _output(program: Any, what: str) -> bytes:
    (size,) = _checked(*getattr(nvrtc, f"nvrtcGet{what}Size")(program))
    content = bytearray(size)
    _checked(*getattr(nvrtc, f"nvrtcGet{what}")(program, content))
    return bytes(content)


def _compile(source: str, architecture: int, what: str) -> bytes:
    (program,) = _checked(*nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        options = [*_OPTIONS, b"--gpu-architecture=sm_%d" % architecture]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            log = _output(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"NVRTC could not compile a kernel for sm_{architecture}:\n{log}")
        return _output(program, what)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def cubin(source: str, architecture: int) -> bytes:
    return _compile(source, architecture, "CUBIN")


def ptx(source: str, architecture: int) -> str:
    return _compile(source, architecture, "PTX").rstrip(b"\0").decode()
