"""How one operand reaches shared memory: its layout there, and the fastest loader that its index map allows."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial

from ...hw_abstraction import (
    ATOM_LINES,
    MAX_BOX,
    SWIZZLE_WIDTHS_BYTES,
    Operand,
    Place,
    SharedLayout,
    SharedTile,
    tma,
)
from ...ir import Expr, stored_as
from .._caches import analyses
from ..mapping._access import Access, access_of, is_vector, runs_along
from ..mapping._applier import UnfitError
from ..mapping._axis import Axis
from ..mapping._contraction import Contraction
from ._packing import Pack, pack_of
from ._patch_plan import Patch, plan_patches
from ._tma_box import Piece, TmaBox, halo_box, im2col_box, tiled_box

SWIZZLED = -1  # this value of `row_pad` asks for a swizzle
VECTOR_BYTES = (16, 8, 4)
_MAX_GATHERED_VECTOR = 32  # elements
_MAX_PACKED_BYTES = 4 << 30


@dataclass(frozen=True, eq=False, slots=True)
class OperandPlan:
    side: str  # "a" or "b" of the contraction
    expr: Expr
    access: Access | None  # None when it is computed
    pack: Pack | None
    rows: Axis
    depth: Axis
    tile: SharedTile
    loader: str  # "tma", "im2col" or "halo"; "vector" where runs are contiguous; "patch"; else "gather"
    vector_bytes: int = 0  # one thread moves so many at once
    box: TmaBox | None = None
    box_lines: int = 0  # one TMA copy moves so many
    is_strided: bool = False  # threads load a line from elements that are not neighbours
    needs_rounding: bool = False  # its fp32 elements become tf32, and neither TMA nor a pack rounds them
    uses_cp_async: bool = False  # threads load it past their registers
    patches: tuple[Patch, ...] = ()  # these lie in a stage in place of the operand, and `tile` is their bytes
    are_runs_whole: tuple[bool, ...] = ()  # one read of each patch gives a register's elements along k
    stage_bytes: int = field(init=False)
    vectors: int = field(init=False)  # a tile has so many, when threads load it
    gathered_elements: int = field(init=False)
    packed_bytes: int = field(init=False)  # each call packs so many

    def __post_init__(self) -> None:
        tile = self.tile
        # The other operand's swizzled tiles may follow the patches.
        alignment = ATOM_LINES * max(SWIZZLE_WIDTHS_BYTES) if tile.swizzle_bytes or self.patches else 128
        derive = partial(object.__setattr__, self)
        derive("stage_bytes", -(-tile.size_bytes // alignment) * alignment)
        vectors = tile.lines * tile.line_bytes // self.vector_bytes if self.vector_bytes else 0
        derive("vectors", sum(patch.lines * patch.pieces for patch in self.patches) or vectors)
        derive("gathered_elements", self.rows.size * self.depth.size if self.loader == "gather" else 0)
        derive("packed_bytes", self.pack.tensor.size_bytes if self.pack and not self.pack.is_constant else 0)

    @property
    def is_copied(self) -> bool:
        """Whether its elements are just those of its one patch."""
        return self.access is not None and self.access.is_box

    @property
    def across(self) -> Axis:
        """The axis along a line of the shared tile."""
        return self.rows if self.tile.transposed else self.depth

    @property
    def down(self) -> Axis:
        return self.depth if self.tile.transposed else self.rows


@analyses
def _plain_access(contraction: Contraction, side: str, dtype: str) -> Access | None:
    access = access_of(getattr(contraction, side), contraction.extents)
    return access if access and access.tensor.dtype == dtype else None


@analyses
def plan_operand(
    contraction: Contraction,
    side: str,
    rows: Axis,
    depth: Axis,
    operand: Operand,
    unit_rows: int,
    packed: bool,
    may_use_tma: bool,
    has_cp_async: bool,
    pad_bytes: int | None,
    most_vector_bytes: int,
    sharers: int,
) -> OperandPlan:
    """`unit_rows` are those of one warp or warpgroup; `pad_bytes` is None for a swizzle; `sharers` split each load."""
    dtype, bits = stored_as(operand.dtype), operand.bits
    is_read_in_place = operand.place is Place.SHARED
    pack = pack_of(contraction, side, depth.spans[-1].loops, dtype) if packed else None
    if pack and pack.tensor.size_bytes > _MAX_PACKED_BYTES:
        raise UnfitError("the packed operand is too large")
    expr = pack.operand if pack else getattr(contraction, side)
    access = pack.access if pack else _plain_access(contraction, side, dtype)
    needs_rounding = operand.dtype == "tf32" and not pack

    # An instruction that reads shared memory can only start at the edge of a panel.
    row_bytes = (unit_rows if is_read_in_place else rows.size) * bits // 8
    transposed = (
        SharedLayout.TRANSPOSED in operand.shared_layouts
        and access is not None
        and runs_along(access, rows)
        and not runs_along(access, depth)
        and row_bytes % (16 if pad_bytes is not None else min(SWIZZLE_WIDTHS_BYTES)) == 0
    )
    across, down = (rows, depth) if transposed else (depth, rows)
    line_bytes = across.size * bits // 8
    whole_bytes = row_bytes if transposed else depth.spans[-1].box * bits // 8
    widths = [width for width in SWIZZLE_WIDTHS_BYTES if whole_bytes % width == 0]
    if pad_bytes is None and not widths:
        raise UnfitError("the tile is narrower than a swizzle")

    if may_use_tma and pad_bytes is None and access is not None and bits >= 8:
        for width in widths:
            piece = Piece(across, width * 8 // bits, strict=not transposed)
            if found := _tma(access, piece, down, transposed, sharers):
                loader, box, box_lines = found
                if needs_rounding:
                    box = replace(box, tensor_map=replace(box.tensor_map, rounds_to_tf32=True))
                lines = down.size + (line_bytes // width - 1) * box.halo_lines
                tile = SharedTile(
                    down.size, line_bytes, bits, transposed, width, panel_step_lines=box.halo_lines
                )
                return OperandPlan(
                    side,
                    expr,
                    access,
                    pack,
                    rows,
                    depth,
                    tile,
                    loader,
                    0,
                    box,
                    lines if box.halo_lines else box_lines,
                )
    if sharers > 1:
        raise UnfitError("only TMA can multicast")

    tile = SharedTile(
        down.size, line_bytes, bits, transposed, widths[0] if pad_bytes is None else 0, pad_bytes or 0
    )
    is_strided = access is not None and not runs_along(access, across)
    by_threads = partial(
        OperandPlan,
        side,
        expr,
        access,
        pack,
        rows,
        depth,
        tile,
        is_strided=is_strided,
        needs_rounding=needs_rounding,
    )
    sizes = [size for size in VECTOR_BYTES if size <= most_vector_bytes]
    for size in sizes:
        length = size * 8 // bits
        if access is not None and (length == 1 or (length > 1 and is_vector(access, across, length))):
            # cp.async cannot round, and an instruction that reads shared memory leaves no later chance to.
            must_round = needs_rounding and is_read_in_place
            return by_threads("vector", size, uses_cp_async=has_cp_async and not must_round)
    sizes = [size for size in sizes if 1 <= size * 8 // bits <= _MAX_GATHERED_VECTOR]
    if not sizes:
        raise UnfitError("a vector holds at least one element")
    return by_threads("gather", sizes[0])


@analyses
def plan_patched_operand(
    contraction: Contraction,
    side: str,
    axes: tuple[Axis, Axis, Axis],
    operand: Operand,
    most_vector_bytes: int,
) -> OperandPlan:
    """`axes` are the operand's rows, its depth and the batch."""
    expr, (rows, depth, _) = getattr(contraction, side), axes
    patches = plan_patches(expr, *axes, [size for size in VECTOR_BYTES if size <= most_vector_bytes])
    if not patches:
        raise UnfitError("no tensor of the operand can be copied in aligned vectors")
    return OperandPlan(
        side,
        expr,
        _plain_access(contraction, side, stored_as(operand.dtype)),
        None,
        rows,
        depth,
        SharedTile(1, patches[-1].end_bytes, operand.bits),
        "patch",
        max(patch.vector_bytes for patch in patches),
        needs_rounding=operand.dtype == "tf32",
        uses_cp_async=True,
        patches=patches,
        are_runs_whole=tuple(
            _has_whole_runs(contraction, patch, depth, 32 // operand.bits) for patch in patches
        ),
    )


def _has_whole_runs(contraction: Contraction, patch: Patch, depth: Axis, run: int) -> bool:
    access = access_of(patch.load, contraction.extents)
    fits = run > 1 and patch.vector % run == 0 and 8 <= run * patch.bits <= 32
    return fits and access is not None and is_vector(access, depth, run)


@analyses
def _tma(
    access: Access, across: Piece, down: Axis, transposed: bool, sharers: int
) -> tuple[str, TmaBox, int] | None:
    if (
        not transposed
        and sharers == 1
        and (box := halo_box(access, across, Piece(down, down.size, strict=False)))
    ):
        return "halo", box, down.size
    # TMA swizzles by the shared address, so a block's share of a tile may start inside an atom.
    width_bytes = across.length * access.tensor.bits // 8
    step_lines = ATOM_LINES if sharers == 1 else tma.SHARED_ALIGNMENT_BYTES // width_bytes
    fewest = -(-down.size // (MAX_BOX * sharers))
    for copies in (fewest, 2 * fewest, 4 * fewest):
        lines, left = divmod(down.size, copies * sharers)
        if left or lines % step_lines:
            continue
        piece = Piece(down, lines, strict=transposed)
        if box := tiled_box(access, across, piece):
            return "tma", box, lines
        if not transposed and (box := im2col_box(access, across, piece)):
            return "im2col", box, lines
    return None
