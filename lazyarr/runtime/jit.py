"""LLVM through llvmlite: text to machine code, and machine code into this process.

Loading LLVM takes longer than importing the rest of lazyarr, so it waits for the first kernel.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any, NamedTuple

from lazyarr.codegen.llvm import ENTRY
from lazyarr.codegen.target import Target

# A linker keeps 8 KB for each library that it has ever loaded, until it dies with the last of them.
LIBRARIES_PER_LINKER = 64
_library_numbers = itertools.count()


class Code(NamedTuple):
    """A function in memory. It is unloaded when `owner` dies."""

    address: int
    owner: object


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def host() -> Target:
    llvm = _llvm()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def version() -> str:
    return str(_llvm().llvm_version_info)


@functools.cache
def _machine(target: Target) -> Any:
    llvm = _llvm()
    if target.triple != host().triple:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2 * target.optimised, reloc="pic", codemodel="small"
    )


@functools.lru_cache(1)
def _linker(generation: int) -> Any:
    return _llvm().create_lljit_compiler(use_jit_link=True)


def _parse(source: str, target: Target) -> Any:
    llvm = _llvm()
    # A context keeps every constant and type that it has seen, so each module gets its own.
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple = target.triple
    module.data_layout = str(_machine(target).target_data)
    module.verify()
    return module


def compile_object(source: str, target: Target) -> bytes:
    return bytes(_machine(target).emit_object(_parse(source, target)))


def assembly(source: str, target: Target) -> str:
    return str(_machine(target).emit_assembly(_parse(source, target)))


def load(machine_code: bytes) -> Code:
    builder = _llvm().JITLibraryBuilder().add_object_img(machine_code).add_current_process().export_symbol(ENTRY)
    number = next(_library_numbers)
    linker = _linker(number // LIBRARIES_PER_LINKER)
    library = builder.link(linker, f"kernel{number}")
    return Code(library[ENTRY], (linker, library))
