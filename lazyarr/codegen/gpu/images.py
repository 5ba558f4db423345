"""Images, which CUDA calls textures and surfaces: their shapes, and how a thread reads and writes an element of one.

An element is one texel of unsigned integers, which no hardware converts or filters, so its bits come back as they were.
"""

from __future__ import annotations

from typing import NamedTuple

from lazyarr.ir.ssa import Value, Values
from lazyarr.ir.threads import Helper, ThreadBuilder
from lazyarr.ir.types import BOOL, I32, U32, U64, Type

# The slots of images count down from this one, far from those of temporaries.
IMAGES = -1 << 30
# By the bytes of an element: the channels of a texel, and the bytes of each.
CHANNELS = {1: (1, 1), 2: (1, 2), 4: (1, 4), 8: (2, 4), 16: (4, 4)}
_CUDA_TEXELS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned int", 8: "uint2", 16: "uint4"}


class Image(NamedTuple):
    """The elements of a flat array, row after row."""

    width: int
    height: int
    itemsize: int

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.itemsize


def _fields(dialect: str, itemsize: int) -> list[str]:
    count, _ = CHANNELS[itemsize]
    return ["texel"] if dialect == "cuda" and count == 1 else [f"texel.{x}" for x in "xyzw"[:count]]


def _reader(dialect: str, itemsize: int) -> Helper:
    name, fields = f"read_texel{itemsize}", _fields(dialect, itemsize)
    if dialect == "cuda":
        texel, head = _CUDA_TEXELS[itemsize], f"__device__ inline void {name}(cudaTextureObject_t image"
        read = f"{texel} texel = tex2D<{texel}>(image, x + 0.5f, y + 0.5f);"
    else:
        head, read = f"void {name}(__read_only image2d_t image", "uint4 texel = read_imageui(image, (int2)(x, y));"
    words = "".join(f", u32 *word{k}" for k in range(len(fields)))
    copies = " ".join(f"*word{k} = {field};" for k, field in enumerate(fields))
    return Helper(name, f"{head}, i32 x, i32 y{words}) {{ {read} {copies} }}", (U32,) * len(fields))


def _writer(dialect: str, itemsize: int) -> Helper:
    name, fields = f"write_texel{itemsize}", _fields(dialect, itemsize)
    if dialect == "cuda":
        head, texel = f"__device__ inline void {name}(cudaSurfaceObject_t image", f"{_CUDA_TEXELS[itemsize]} texel;"
        write = f"surf2Dwrite(texel, image, x * {itemsize}, y);"
    else:
        head, texel = f"void {name}(__write_only image2d_t image", "uint4 texel = 0;"
        write = "write_imageui(image, (int2)(x, y), texel);"
    words = "".join(f", u32 word{k}" for k in range(len(fields)))
    copies = " ".join(f"{field} = word{k};" for k, field in enumerate(fields))
    return Helper(name, f"{head}, i32 x, i32 y{words}) {{ {texel} {copies} {write} }}", ())


def _coordinates(image: Image, position: Value) -> tuple[Value, Value]:
    row = (position.to(position.type.unsigned) / image.width).to(position.type)
    return (position - row * image.width).to(I32), row.to(I32)


def read(builder: ThreadBuilder, handle: Value, image: Image, position: Value, type: Type) -> list[Value]:
    """The fields of one element, each of `type`."""
    reader = _reader(builder.dialect, image.itemsize)
    words = builder.call(reader, handle, *_coordinates(image, position), pure=True)
    if type is BOOL:
        return [words[0].ne(0)]
    if type.bits == 64:
        words = [high.to(U64) << 32 | low.to(U64) for low, high in zip(words[::2], words[1::2])]
    return [word.to(type.unsigned).bitcast(type) for word in words]


def write(builder: ThreadBuilder, handle: Value, image: Image, position: Value, fields: Values) -> None:
    words = []
    for field in fields:
        bits = field if field.type is BOOL else field.bitcast(field.type.unsigned)
        words += [bits.to(U32), (bits >> 32).to(U32)] if bits.type is U64 else [bits.to(U32)]
    builder.call(_writer(builder.dialect, image.itemsize), handle, *_coordinates(image, position), *words)
