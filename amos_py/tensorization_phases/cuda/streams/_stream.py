"""An operand as a stream of stored fields, and a transform that makes each element of one field."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ....core import TYPES, InputError, Tensor
from ....ir import (
    REORDERED,
    ZERO,
    Apply,
    Cast,
    Expr,
    Load,
    Loop,
    Var,
    check_reads,
    children,
    loads,
    substitute,
)
from ..._caches import analyses
from ...mapping._axis import volume
from ...mapping._contraction import Contraction
from ._fields import FIELD_BITS, Field, Positions, along_k, field_of, field_to_pack
from ._picks import Pick, lane_order, picks_of
from ._steps import FIELD, Step, steps_of

INSTRUCTION_DEPTH = 16  # Streams feed the instructions that take so many 16-bit elements along k.
_LEAST_ROW_BYTES = 32  # No swizzle is narrower.
_LONGEST_SUM = 1 << 17  # The analysis follows each bit of a row.

_Finder = Callable[[Expr], Field | None]


@dataclass(frozen=True, eq=False)
class Stream:
    source: Tensor
    field: Field
    dtype: str  # that of the elements which it becomes
    transform: Expr
    steps: tuple[Step, ...] | None  # They stand for the transform, where pairs can be computed together.
    group: int  # All else that the transform reads stays the same within each aligned run of so many k.
    picks: tuple[Pick, ...]  # There are none where the fields lie in lane order.
    is_reordered: bool  # The kernel reads a copy of the source that is in lane order.
    of_bytes: Contraction  # Its operand is the stored bytes, and its sum runs along those.
    stored: Tensor  # the bytes that the kernel reads
    packed_loops: tuple[Loop, ...]  # Fields that are packed anew follow these loops, the outermost first.

    @property
    def chunk_elements(self) -> int:
        return len(self.field.order)

    @cached_property
    def steady_loads(self) -> int:
        return len(set(loads(self.transform)))


@analyses
def stream_of(contraction: Contraction, side: str) -> Stream | None:
    operator, depth = contraction.operator, [loop for loop in contraction.classes["k"] if loop.extent > 1]
    operand = substitute(
        getattr(contraction, side), {loop.name: ZERO for loop in contraction.reduce if loop.extent == 1}
    )
    if operator.dtype not in ("fp16", "bf16") or not loads(operand) or not 1 < volume(depth) <= _LONGEST_SUM:
        return None
    source = max((load.tensor for load in loads(operand)), key=lambda tensor: tensor.size_bytes)
    if source.bits > 8 and TYPES[source.dtype].is_float:
        return None
    grid = np.unravel_index(np.arange(volume(depth)), [loop.extent for loop in depth])
    positions = {loop.name: values for loop, values in zip(depth, grid, strict=True)}
    finders: list[_Finder] = [partial(field_of, positions=positions)]
    if source in operator.frozen_inputs:
        finders += [
            partial(field_to_pack, bits=bits, spatial=contraction.spatial, extents=contraction.extents)
            for bits in FIELD_BITS
        ]
    found = next(filter(None, (_with_one_field(operand, source, find) for find in finders)), None)
    if found is None or not _reads_need_no_guard(operand, contraction):
        return None
    transform, field = found
    group, row_bytes = math.gcd(*_changes(transform, positions)), volume(depth) * field.bits // 8
    if group % INSTRUCTION_DEPTH or row_bytes < _LEAST_ROW_BYTES or volume(depth) % len(field.order):
        return None

    is_in_lane_order = field.value is None and field.order == lane_order(field)
    is_reordered = source in operator.frozen_inputs and not is_in_lane_order
    room_bits = TYPES[operator.dtype].mantissa_bits or 0
    if (picks := () if is_in_lane_order or is_reordered else picks_of(field, room_bits)) is None:
        return None
    name = f"{REORDERED}{source.name}_{field.kind}_{field.bits}_" if is_reordered else source.name
    rows = source.shape[: len(field.row)]
    packed_loops: list[Loop] = []
    if field.value is not None:
        packed_loops = [loop for loop in contraction.spatial if Var(loop.name) in field.row]
        rows, packed_loops = tuple(loop.extent for loop in packed_loops), [*packed_loops, *depth]
        name += "".join(f"{loop.name}_" for loop in packed_loops)  # Their order is part of the layout.
    stored = Tensor(name, (*rows, row_bytes), "uint8")
    byte = Loop(contraction.fresh_name("byte"), row_bytes)
    load = Load(stored, (*field.row, Var(byte.name)))
    of_bytes = replace(contraction, reduce=(byte,), a=load, b=load)
    steps = steps_of(transform, field, operator.dtype)
    return Stream(
        source,
        field,
        operator.dtype,
        transform,
        steps,
        group,
        picks,
        is_reordered,
        of_bytes,
        stored,
        tuple(packed_loops),
    )


def _with_one_field(operand: Expr, source: Tensor, find: _Finder) -> tuple[Expr, Field] | None:
    """The transform and its field, if every read of the source is a part of that one."""
    fields: set[Field | None] = set()
    transform = _around_fields(operand, source, find, fields)
    return (transform, field) if len(fields) == 1 and (field := fields.pop()) else None


def _around_fields(node: Expr, source: Tensor, find: _Finder, fields: set[Field | None]) -> Expr:
    """Put FIELD in the place of each largest part that is a field of the source, and collect those."""
    tensors = {load.tensor for load in loads(node)}
    if source not in tensors:
        return node
    field = find(node) if len(tensors) == 1 else None
    if field or not isinstance(node, Apply | Cast):
        fields.add(field)
        return FIELD
    parts = tuple(_around_fields(child, source, find, fields) for child in children(node))
    return Cast(node.dtype, parts[0]) if isinstance(node, Cast) else Apply(node.op, parts)


def _changes(node: Expr, positions: Positions) -> Iterator[int]:
    """The positions along k at which something in the expression changes."""
    if (values := along_k(node, positions)) is not None:
        yield from (1 + np.flatnonzero(values[1:] != values[:-1])).tolist()
    else:
        for child in children(node):
            yield from _changes(child, positions)


def _reads_need_no_guard(operand: Expr, contraction: Contraction) -> bool:
    try:
        for load in loads(operand):
            check_reads(load, contraction.extents)
    except InputError:
        return False
    return True
