"""A patch is the box of a tensor that one step of one tile reads. It is copied as it lies, with no repeats."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ...ir import Affine, Expr, Load, Loop, as_affine, loads
from .._caches import analyses
from ..mapping._access import Dim
from ..mapping._axis import Axis, Span, volume

_BANK_GROUP_BYTES = 16  # Lines that lie an odd number of these apart start in different banks.
_WIDEST_ELEMENT_BITS = 32


class Reach(NamedTuple):
    """The values that a loop takes within one tile."""

    values: int
    spacing: int  # The first is the loop's value at the tile's first point, a multiple of this; or else zero.


def moving_loops(span: Span) -> tuple[Loop, ...]:
    """The innermost loops of a span, of which a tile takes several values. The first of them never wraps."""
    fixed = sum(volume(span.loops[at + 1 :]) % span.box == 0 for at in range(len(span.loops)))
    return span.loops[fixed:]


def _reaches(span: Span) -> Iterator[tuple[str, Reach]]:
    moving = moving_loops(span)
    for loop in span.loops:
        if loop not in moving:
            yield loop.name, Reach(1, 1)
        elif loop != moving[0] or span.tiles == 1:
            yield loop.name, Reach(loop.extent, 0)
        else:
            whole, left = divmod(span.box, inner := volume(moving[1:]))
            count = (span.box + inner - math.gcd(span.box, inner) - 1) // inner + 1
            yield loop.name, Reach(min(count, loop.extent), 1 if left else whole)


@analyses
def reaches_of(*axes: Axis) -> dict[str, Reach]:
    return {name: reach for axis in axes for span in axis.spans for name, reach in _reaches(span)}


@dataclass(frozen=True, eq=False)
class Patch:
    """The last of its dims lies along a line. Whatever is outside the tensor becomes zero."""

    load: Load
    dims: tuple[Dim, ...]
    origins: tuple[Affine, ...]  # Each dim's lowest index follows so from the tile's first point.
    widths: tuple[int, ...]  # The last is a whole number of vectors.
    vector: int  # One copy moves so many elements, so a line starts at a multiple of this.
    start_bytes: int = 0  # This is its place within a stage.

    @property
    def bits(self) -> int:
        return self.load.tensor.bits

    @property
    def vector_bytes(self) -> int:
        return self.vector * self.bits // 8

    @property
    def lines(self) -> int:
        return math.prod(self.widths[:-1])

    @property
    def pieces(self) -> int:
        return self.widths[-1] // self.vector

    @property
    def pitch_bytes(self) -> int:
        return (-(-self.pieces * self.vector_bytes // _BANK_GROUP_BYTES) | 1) * _BANK_GROUP_BYTES

    @property
    def end_bytes(self) -> int:
        return self.start_bytes + self.lines * self.pitch_bytes

    @cached_property
    def offset(self) -> Affine:
        """An element's place from the lowest one on, in elements, by how far the loops are into the tile."""
        line_elements, total = self.pitch_bytes * 8 // self.bits, Affine()
        for at, (dim, origin) in enumerate(zip(self.dims, self.origins, strict=True)):
            step = line_elements * math.prod(self.widths[at + 1 : -1]) if at + 1 < len(self.dims) else 1
            total += Affine(dim.index.terms, dim.index.constant - origin.constant) * step
        return total


def plan_patches(
    operand: Expr, rows: Axis, depth: Axis, batch: Axis, vector_sizes_bytes: Sequence[int]
) -> tuple[Patch, ...]:
    """A load that has no patch is read from global memory, element by element."""
    reaches, patches = reaches_of(rows, depth, batch), list[Patch]()
    for load in dict.fromkeys(loads(operand)):
        if patch := _patch(load, reaches, vector_sizes_bytes):
            patches.append(replace(patch, start_bytes=patches[-1].end_bytes if patches else 0))
    return tuple(patches)


def _patch(load: Load, reaches: dict[str, Reach], vector_sizes_bytes: Sequence[int]) -> Patch | None:
    bits = load.tensor.bits
    if bits > _WIDEST_ELEMENT_BITS or not (dims := _dims(load, reaches)):
        return None
    origins, widths = [], []
    for dim in dims:
        low, high = dim.index.range_over(lambda name: (0, reaches[name].values - 1))
        origins.append(Affine(tuple(term for term in dim.index.terms if reaches[term[0]].spacing), low))
        widths.append(high - low + 1)
    numbers = [dims[-1].size, *(dim.stride for dim in dims[:-1])]
    vectors = [size * 8 // bits for size in vector_sizes_bytes]
    if not (vectors := [length for length in vectors if all(number % length == 0 for number in numbers)]):
        return None

    def covering(vector: int) -> int:
        """A line must start on a whole vector, and so may begin with elements that nothing reads."""
        grain = math.gcd(vector, *(step * reaches[name].spacing for name, step in origins[-1].terms))
        return -(-(vector - grain + origins[-1].constant % grain + widths[-1]) // vector) * vector

    vector = min(vectors, key=lambda length: (covering(length) // length, length))
    return Patch(load, dims, tuple(origins), (*widths[:-1], covering(vector)), vector)


def _dims(load: Load, reaches: dict[str, Reach]) -> tuple[Dim, ...]:
    """Lines too short for the widest copy are joined to the next dim, as a pixel's three channels are."""
    dims: list[Dim] = []
    for size, stride, index in zip(load.tensor.shape, load.tensor.strides, load.indices, strict=True):
        if (affine := as_affine(index)) is None:
            return ()
        dims.append(Dim(size, stride, affine.without(*affine.coefficients.keys() - reaches.keys())))
    while len(dims) > 1 and dims[-1].size * load.tensor.bits % (8 * _BANK_GROUP_BYTES):
        outer, inner = dims[-2:]
        is_whole = not any(reaches[name].spacing for name in inner.index.coefficients)
        if not is_whole or outer.stride != inner.size:
            break
        if inner.index.range_over(lambda name: (0, reaches[name].values - 1)) != (0, inner.size - 1):
            break
        dims[-2:] = [Dim(outer.size * inner.size, 1, outer.index * inner.size + inner.index)]
    return tuple(dims)
