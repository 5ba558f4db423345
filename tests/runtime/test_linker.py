"""Our linker and loader do as LLVM's do, and leave to it what they do not know."""

import ctypes
import marshal
import math
import platform
import struct
import sys
from pathlib import Path

import numpy as np
import pytest

import lazyarr as la
from lazyarr.ir.target import Target
from lazyarr.runtime import jit, linker, loader
from tests.codegen.test_targets import every_kind

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"), reason="runs ELF objects"
)

CALLS = """
declare double @cbrt(double)
declare double @erf(double)
define double @entry(double %x) {
  %a = call double @cbrt(double %x)
  %b = fmul double %a, 1.2345
  %c = call double @cbrt(double %b)
  %d = tail call double @erf(double %c)
  ret double %d
}"""
TABLE = """
declare double @cbrt(double)
@numbers = private constant [2 x double] [double 1.5, double 2.5], align 64
@entry = constant [3 x ptr] [ptr @cbrt, ptr @numbers, ptr getelementptr (double, ptr @numbers, i64 1)]"""
ADDRESS = "declare double @cbrt(double)\ndefine ptr @entry() { ret ptr @cbrt }"
COUNTER = """
@count = private global i64 41
define i64 @entry() {
  %old = atomicrmw add ptr @count, i64 1 monotonic
  ret i64 %old
}"""


def address_of(symbol):
    return ctypes.cast(ctypes.CDLL(None)[symbol], ctypes.c_void_p).value


def linked(source, target=None):
    return linker.link(jit.compile_object(source, target or jit.host()))


def mappings():
    """The start, end and permissions of each."""
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return [(*(int(x, 16) for x in span.split("-")), permissions) for span, permissions, *_ in rows]


@pytest.mark.parametrize("optimised", [True, False])
def test_calls_and_constants_work_as_under_llvms_linker(optimised):
    elf = jit.compile_object(CALLS, jit.host()._replace(optimised=optimised))
    codes = jit.load(linker.link(elf)), jit.load(elf)
    ours, theirs = (ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(code.address)(0.3) for code in codes)
    assert ours == theirs == pytest.approx(math.erf(math.cbrt(math.cbrt(0.3) * 1.2345)))


def test_pointers_in_constants_are_filled_in_each_copy():
    image = linked(TABLE)
    for code in [jit.load(image), jit.load(image)]:
        function, first, second = (ctypes.c_uint64 * 3).from_address(code.address)
        assert (function, first % 64) == (address_of("cbrt"), 0)
        assert [ctypes.c_double.from_address(x).value for x in (first, second)] == [1.5, 2.5]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="LLVM links this elsewhere")
def test_code_takes_the_address_of_a_symbol():
    code = jit.load(linked(ADDRESS))
    assert ctypes.CFUNCTYPE(ctypes.c_void_p)(code.address)() == address_of("cbrt")


@pytest.mark.parametrize("optimised", [True, False])
@pytest.mark.parametrize("triple", ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"])
def test_no_kind_of_kernel_needs_llvms_linker(triple, optimised, monkeypatch):
    target, images = Target(triple, "generic", "", optimised), []
    results = every_kind(la, la.asarray(np.linspace(0.1, 1, 40000), device="cpu"))
    jit.assembly("", target)  # Registers LLVM's other targets, while the host is still the host.
    monkeypatch.setattr(jit, "host", lambda: target)
    monkeypatch.setattr(jit, "assembly", lambda source, _: images.append(linked(source, target)) or "")
    la.explain(results).assembly()
    assert {image[: len(loader.MAGIC)] for image in images} == {loader.MAGIC}


def test_aarch64_instructions_refer_to_their_constant_and_their_stub():
    padding = "define void @padding() prefix [21000 x i8] zeroinitializer { ret void }"
    image = linked(CALLS + padding, Target("aarch64-unknown-linux-gnu", "generic", ""))
    content, entry, pointers = marshal.loads(image.removeprefix(loader.MAGIC))
    words = dict(zip(range(entry, entry + 64, 4), struct.unpack_from("<16I", content, entry)))
    (adrp,) = (x for x in words.values() if x & 0x9F000000 == 0x90000000)
    (ldr,) = (x for x in words.values() if x >> 22 == 0x3F5)
    page = (adrp >> 5 & 0x7FFFF) * 4 + (adrp >> 29 & 3)
    assert page == 5
    assert struct.unpack_from("<d", content, 4096 * page + 8 * (ldr >> 10 & 0xFFF)) == (1.2345,)
    stubs = {offset - 8: symbol for offset, symbol, _ in pointers}
    called = [stubs[at + 4 * (x & 0x3FFFFFF)] for at, x in words.items() if x >> 26 & 31 == 5]
    assert called == ["cbrt", "cbrt", "erf"]


@pytest.mark.parametrize("triple", ["arm64-apple-darwin", "x86_64-pc-windows-msvc", "powerpc64le-unknown-linux-gnu"])
def test_other_formats_and_processors_are_left_to_llvm(triple):
    other = jit.compile_object(CALLS, Target(triple, "generic", ""))
    assert jit.link(other) == other


def test_variables_are_left_to_llvm():
    elf = jit.compile_object(COUNTER, jit.host())
    assert jit.link(elf) == elf
    code = jit.load(elf)
    assert [ctypes.CFUNCTYPE(ctypes.c_int64)(code.address)() for _ in range(2)] == [41, 42]


def test_an_unknown_relocation_is_left_to_llvm(monkeypatch):
    for number, architecture in linker._ARCHITECTURES.items():
        monkeypatch.setitem(linker._ARCHITECTURES, number, architecture._replace(relative={}))
    elf = jit.compile_object(CALLS, jit.host())
    assert jit.link(elf) == elf


def test_an_unknown_symbol_is_named():
    with pytest.raises(RuntimeError, match="no_such_symbol_anywhere"):
        jit.load(linked(CALLS.replace("cbrt", "no_such_symbol_anywhere")))


def test_code_is_executable_and_not_writable():
    code = jit.load(linked(CALLS))
    assert [permissions for start, end, permissions in mappings() if start <= code.address < end] == ["r-xp"]


def test_more_kernels_than_the_system_has_mappings_are_loaded_and_given_back():
    def executable_bytes():
        return sum(end - start for start, end, permissions in mappings() if "x" in permissions)

    image = linked(CALLS)
    count, size = len(mappings()), executable_bytes()
    for _ in range(14):  # Linux allows 65,530.
        codes = [jit.load(image) for _ in range(5000)]
        assert len(mappings()) < count + 1000
        del codes
    assert executable_bytes() <= size
