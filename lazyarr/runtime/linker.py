"""Links one relocatable ELF object, as LLVM emits it, into an image for the loader.

The sections go one after the other. All that they say about each other is relative, so it is settled here, once. A
symbol of the process may be too far away for that, so it gets a *stub*: a jump through the pointer that follows it.
The numbers and formulas are those of the System V ABI and its supplements for x86-64 and AArch64.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lazyarr.ir.target import ENTRY
from lazyarr.runtime import loader

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_X86_64, _AARCH64 = 62, 183
_SYMTAB, _RELA = 2, 4  # types of section
_WRITE, _ALLOC = 1, 2  # flags of a section
_UNDEFINED = 0  # the section of a symbol that is not in the object
_PAGE = 4096


class Unsupported(Exception):
    """The object needs more of a linker than this one."""


class Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int  # for symbols, the section with their names
    info: int  # for relocations, the section that they apply to
    alignment: int
    entry_size: int


class Symbol(NamedTuple):
    name: str
    section: int
    offset: int


# Each of these gives the bits to set in the 32-bit word at `place`, for it to refer to `target`.


def _signed(number: int, bits: int) -> int:
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise Unsupported("a reference is out of reach")
    return number % (1 << bits)


def _distance(target: int, place: int) -> int:
    return _signed(target - place, 32)


def _branch(target: int, place: int) -> int:
    return _signed((target - place) // 4, 26)


def _pages(target: int, place: int) -> int:
    high, low = divmod(_signed(target // _PAGE - place // _PAGE, 21), 4)
    return low << 29 | high << 5


def _within_page(unit: int) -> Callable[[int, int], int]:
    return lambda target, _: target % _PAGE // unit << 10


class Architecture(NamedTuple):
    """Relocations by their numbers: what each refers to, and how that is written."""

    jump: bytes  # eight bytes that jump to where the next eight point
    absolute: int  # the relocation that stores a whole address
    relative: dict[int, tuple[str, Callable[[int, int], int]]]  # to the "symbol", a "call" of it or a "pointer" to it


_ARCHITECTURES = {
    _X86_64: Architecture(
        bytes.fromhex("ff2502000000 cc cc"),  # jmp *2(%rip); int3; int3
        1,  # 64
        {
            2: ("symbol", _distance),  # PC32
            4: ("call", _distance),  # PLT32
            9: ("pointer", _distance),  # GOTPCREL
            41: ("pointer", _distance),  # GOTPCRELX
            42: ("pointer", _distance),  # REX_GOTPCRELX
        },
    ),
    _AARCH64: Architecture(
        struct.pack("<II", 0x58000050, 0xD61F0200),  # ldr x16, .+8; br x16
        257,  # ABS64
        {
            261: ("symbol", _distance),  # PREL32
            275: ("symbol", _pages),  # ADR_PREL_PG_HI21
            277: ("symbol", _within_page(1)),  # ADD_ABS_LO12_NC
            278: ("symbol", _within_page(1)),  # LDST8_ABS_LO12_NC
            282: ("call", _branch),  # JUMP26
            283: ("call", _branch),  # CALL26
            284: ("symbol", _within_page(2)),  # LDST16_ABS_LO12_NC
            285: ("symbol", _within_page(4)),  # LDST32_ABS_LO12_NC
            286: ("symbol", _within_page(8)),  # LDST64_ABS_LO12_NC
            299: ("symbol", _within_page(16)),  # LDST128_ABS_LO12_NC
        },
    ),
}


def link(elf: bytes) -> bytes:
    machine = int.from_bytes(elf[18:20], "little")
    if not elf.startswith(_ELF_64_LITTLE_ENDIAN) or machine not in _ARCHITECTURES:
        raise Unsupported("this format or processor")
    return _Linker(elf, _ARCHITECTURES[machine]).link()


class _Linker:
    def __init__(self, elf: bytes, architecture: Architecture) -> None:
        self.elf, self.architecture = elf, architecture
        table, size, count, self.section_names = struct.unpack_from("<40xQ10xHHH", elf)
        self.sections = [Section(*struct.unpack_from("<IIQQQQIIQQ", elf, table + size * i)) for i in range(count)]
        (symbols,) = (section for section in self.sections if section.type == _SYMTAB)
        self.symbols = [Symbol(self.string(symbols.link, at), *rest) for at, *rest in self.rows(symbols, "<I2xHQ8x")]
        self.content = bytearray()
        self.starts: dict[int, int] = {}  # by the section's number
        self.stubs: dict[Symbol, int] = {}
        self.pointers: list[tuple[int, str, int]] = []

    def link(self) -> bytes:
        for number, section in enumerate(self.sections):
            if section.flags & _ALLOC:
                # Constants that hold addresses are marked as writable only for the loader's sake.
                if section.flags & _WRITE and self.string(self.section_names, section.name) != ".data.rel.ro":
                    raise Unsupported("variables")
                self.starts[number] = self.append(self.read(section), section.alignment or 1)
        for section in self.sections:
            if section.type == _RELA and section.info in self.starts:
                for offset, kind, symbol, addend in self.rows(section, "<QIIq"):
                    self.relocate(self.starts[section.info] + offset, kind, self.symbols[symbol], addend)
        (entry,) = (symbol for symbol in self.symbols if symbol.name == ENTRY)
        return loader.image(bytes(self.content), self.offset(entry), self.pointers)

    def relocate(self, place: int, kind: int, symbol: Symbol, addend: int) -> None:
        if kind == self.architecture.absolute:
            return self.point(place, symbol, addend)
        if kind not in self.architecture.relative:
            raise Unsupported(f"relocation {kind}")
        to, encode = self.architecture.relative[kind]
        if to == "pointer":
            target = self.stub(symbol) + len(self.architecture.jump)
        else:
            target = self.stub(symbol) if to == "call" and symbol.section == _UNDEFINED else self.offset(symbol)
        (word,) = struct.unpack_from("<I", self.content, place)
        struct.pack_into("<I", self.content, place, word | encode(target + addend, place))

    def point(self, place: int, symbol: Symbol, addend: int) -> None:
        outside = symbol.section == _UNDEFINED
        self.pointers.append((place, symbol.name, addend) if outside else (place, "", self.offset(symbol) + addend))

    def stub(self, symbol: Symbol) -> int:
        if symbol not in self.stubs:
            self.stubs[symbol] = self.append(self.architecture.jump, 16)
            self.point(self.append(bytes(8), 8), symbol, 0)
        return self.stubs[symbol]

    def offset(self, symbol: Symbol) -> int:
        if symbol.section not in self.starts:
            raise Unsupported(f"{symbol.name} is not in the image")
        return self.starts[symbol.section] + symbol.offset

    def append(self, content: bytes, alignment: int) -> int:
        if alignment > _PAGE:
            raise Unsupported("an alignment beyond a page")
        self.content += bytes(-len(self.content) % alignment) + content
        return len(self.content) - len(content)

    def read(self, section: Section) -> bytes:
        return self.elf[section.offset : section.offset + section.size]

    def rows(self, section: Section, layout: str) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(layout, self.read(section))

    def string(self, section: int, offset: int) -> str:
        start = self.sections[section].offset + offset
        return self.elf[start : self.elf.index(0, start)].decode()
