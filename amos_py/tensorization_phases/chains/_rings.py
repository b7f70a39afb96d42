"""A ring: the stages of shared memory through which the tiles of an operand pass, and how they are copied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...hw_abstraction import ATOM_LINES, MAX_ACCESS_BYTES, SWIZZLE_WIDTHS_BYTES, SharedTile
from ...ir import Expr, Extents, Loop
from ..cuda._tma_box import Piece, TmaBox, tiled_box
from ..mapping._access import Access, access_of, is_vector
from ..mapping._applier import require
from ..mapping._axis import Axis, Span, axis_of

ELEMENT_BYTES = 2
_PANEL_ELEMENTS = 32  # Narrower panels would halve the rate of TMA.
_VECTORS = (MAX_ACCESS_BYTES // ELEMENT_BYTES, 4, 2)


def flat_axis(loops: Sequence[Loop], size: int) -> Axis:
    return axis_of((Span(tuple(loops), size),))


def rounded_up(value: int, step: int) -> int:
    return -(-value // step) * step


def panel_width(elements: int) -> int:
    """How wide a tile must be to hold lines of so many elements."""
    return rounded_up(elements, _PANEL_ELEMENTS)


def swizzle_for(elements: int) -> int:
    width = next((width for width in SWIZZLE_WIDTHS_BYTES if elements * ELEMENT_BYTES % width == 0), 0)
    require(width, "a line of the tile fills no panel")
    return width


@dataclass(frozen=True, eq=False)
class Source:
    """An operand, which the instruction sees as [rows, k]."""

    expr: Expr
    access: Access | None  # A computed operand has none.

    @staticmethod
    def of(expr: Expr, extents: Extents, dtype: str) -> Source:
        access = access_of(expr, extents)
        return Source(expr, access if access and access.tensor.dtype == dtype else None)

    def is_contiguous_along(self, loops: Sequence[Loop]) -> bool:
        return bool(self.access and loops and self.access.offset.coefficients.get(loops[-1].name) == 1)


class TileCopy:
    """The tiles of some operands of one shape, which lie one below the other as a single tile.

    `peers` blocks share the tile, and each copies its part of the lines for them all. Along `unaligned` a tile may
    start anywhere.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        rows: Axis,
        depth: Axis,
        peers: int = 1,
        unaligned: Axis | None = None,
    ) -> None:
        self.sources, self.rows, self.depth, self.peers = sources, rows, depth, peers
        transposed = all(each.is_contiguous_along(rows.loops) for each in sources)
        self.across, self.down = (rows, depth) if transposed else (depth, rows)
        lines, line = self.down.size, self.across.size
        lines, line = (lines, line * len(sources)) if transposed else (lines * len(sources), line)
        self.tile = SharedTile(
            lines, line * ELEMENT_BYTES, 8 * ELEMENT_BYTES, transposed, swizzle_for(self.across.size)
        )
        self.panel_elements = self.tile.swizzle_bytes // ELEMENT_BYTES
        require(self.down.size % (peers * ATOM_LINES) == 0, "the blocks cannot share the tile's lines")
        accesses = [None if self.across is unaligned else each.access for each in sources]
        self.boxes = [self._box(access) if access else None for access in accesses]
        self.vectors = [self._vector(access) if access else 0 for access in accesses]  # 0 gathers elements

    @property
    def suits_tma(self) -> bool:
        return all(self.boxes)

    def _box(self, access: Access) -> TmaBox | None:
        down = Piece(self.down, self.down.size // self.peers, True)
        return tiled_box(access, Piece(self.across, self.panel_elements, True), down)

    def _vector(self, access: Access) -> int:
        return next((length for length in _VECTORS if is_vector(access, self.across, length)), 0)


@dataclass(frozen=True, eq=False)
class Ring:
    name: str
    copy: TileCopy
    stages: int

    @property
    def stage_bytes(self) -> int:
        tile = self.copy.tile
        return rounded_up(tile.size_bytes, ATOM_LINES * tile.swizzle_bytes)

    def describe(self) -> str:
        tile = self.copy.tile
        return (
            f"shared {self.name}: {self.stages} x {tile.lines} lines of {tile.line_elements}, "
            f"{tile.swizzle_bytes}-byte swizzle"
        )
