"""A cost model of spatial locality: the bytes that reading an array moves, from a buffer and from an image.

It counts the cache lines that one warp touches. A buffer's line is a piece of a row, and an image's is a patch of a few
rows, so an image gains on walks down or across rows, and loses on walks along them. Vendors do not publish the patch,
and no hardware has checked these numbers, so the model only advises.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lazyarr.codegen.gpu import tiles
from lazyarr.codegen.gpu.images import Image
from lazyarr.codegen.gpu.passes import collapsed
from lazyarr.codegen.gpu.target import WARP, Target
from lazyarr.ir.kernel import Access, Phase
from lazyarr.ir.nests import PARALLEL

LINE_BYTES, PATCH_ROWS = 128, 4


class Traffic(NamedTuple):
    by_buffer: int
    by_image: int


def traffic(phase: Phase, slot: int, image: Image, target: Target) -> Traffic:
    """A gather is taken to hit a new line each time, in either kind of memory."""
    phase = collapsed(phase)
    loads = [(access, gathered) for access, gathered in phase.loads() if access.slot == slot]
    walks = [access for access, gathered in loads if not gathered]
    # Neighbouring threads take neighbouring points of the last loop or of the last parallel one, whichever suits.
    loops = {len(phase.roles) - 1, phase.roles.rfind(PARALLEL)} - {-1}
    if not phase.roles.strip(PARALLEL) and tiles.schedule_transpose(phase, target):
        loops.add(next((d for x in walks for d, stride in enumerate(x.strides) if stride == 1), max(loops)))
    counts = [_lines(walks, loop, min(phase.extents[loop], WARP), image) for loop in loops] or [(0.0, 0.0)]
    scattered = len(loads) - len(walks)
    return Traffic(*(round((min(own) + scattered) * phase.volume() * LINE_BYTES) for own in zip(*counts)))


def _lines(walks: Sequence[Access], loop: int, threads: int, image: Image) -> tuple[float, float]:
    """For each thread, in a buffer and in an image."""
    positions = {x.offset + k * x.strides[loop] for x in walks for k in range(threads)}
    length = LINE_BYTES // image.itemsize
    pieces = {x // length for x in positions}
    patches = {(x // image.width // PATCH_ROWS, x % image.width * PATCH_ROWS // length) for x in positions}
    return len(pieces) / threads, len(patches) / threads
