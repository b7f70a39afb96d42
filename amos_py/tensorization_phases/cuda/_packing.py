"""Packing: a pass that rewrites an operand with its fused k contiguous and aligned."""

from __future__ import annotations

from dataclasses import dataclass

from ...core import Tensor
from ...ir import Affine, Expr, Load, Loop, Var, apply, joined, loads, variables
from .._caches import analyses
from ..mapping._access import Access, access_of
from ..mapping._axis import volume
from ..mapping._contraction import Contraction

_SECTOR_BITS = 256
_CACHE_LINE_BITS = 1024


@dataclass(frozen=True, eq=False)
class Pack:
    """tensor[outer..., fused] = source, and zeros to the end of each row."""

    tensor: Tensor
    outer: tuple[Loop, ...]
    fused: tuple[Loop, ...]
    source: Expr
    faster_loops: int  # how many of the last outer loops move through the source faster than k does
    operand: Expr  # what reads the packed tensor in the operand's place
    access: Access
    is_constant: bool  # it is made once, of a frozen operand


def _bounded(load: Load, checked: list[tuple[Expr, int]]) -> Expr:
    tests = [test for index, size in checked for test in (apply("le", 0, index), apply("lt", index, size))]
    return apply("select", joined("and", tests), load, 0) if tests else load


@analyses
def pack_of(contraction: Contraction, side: str, fused: tuple[Loop, ...], dtype: str) -> Pack:
    """Only the windows that `fused` slides along are unrolled: the others keep sharing their elements."""
    operand: Expr = getattr(contraction, side)
    names = {loop.name for loop in fused}
    free = [
        Loop(name, extent) for name, extent in contraction.extents.items() if extent > 1 and name not in names
    ]
    access = access_of(operand, contraction.extents)
    outer: list[tuple[Loop, Expr]] = []  # each with the index at which the kernel reads it
    faster_loops = 0
    source = operand
    if access is not None and access.is_box:
        (load,) = loads(operand)
        indices: list[Expr] = []
        unrolled = []
        for axis, (index, size) in enumerate(zip(load.indices, load.tensor.shape, strict=True)):
            if names.isdisjoint(variables(index)):
                loop = Loop(contraction.fresh_name(f"axis{axis}"), size)
                outer.append((loop, index))
                indices.append(Var(loop.name))
                faster_loops += 1
            else:
                own = [loop for loop in free if loop.name in variables(index)]
                outer += [(loop, Var(loop.name)) for loop in own if (loop, Var(loop.name)) not in outer]
                indices.append(index)
                unrolled.append((index, size))
                faster_loops = 0
        source = _bounded(Load(load.tensor, tuple(indices)), unrolled)
    else:
        rows = contraction.classes["i" if side == "a" else "j"]
        used = sorted(
            (loop for loop in free if loop.name in variables(operand)), key=lambda loop: loop in rows
        )
        outer = [(loop, Var(loop.name)) for loop in used]

    bits = Tensor("", (), dtype).bits
    unit = (_CACHE_LINE_BITS if volume(fused) * bits > 4 * _CACHE_LINE_BITS else _SECTOR_BITS) // bits
    shape = (*(loop.extent for loop, _ in outer), -(-volume(fused) // unit) * unit)
    tensor = Tensor(f"packed_{side}_", shape, dtype)
    along = Affine.of({loop.name: volume(fused[at + 1 :]) for at, loop in enumerate(fused)})
    reader = Load(tensor, (*(index for _, index in outer), along.expr()))
    packed = _bounded(reader, [(index, loop.extent) for loop, index in outer])
    packed_access = access_of(packed, contraction.extents, zero_padded=True)
    assert packed_access is not None
    loops, is_constant = tuple(loop for loop, _ in outer), side == "b" and contraction.operator.is_frozen
    return Pack(tensor, loops, fused, source, faster_loops, packed, packed_access, is_constant)
