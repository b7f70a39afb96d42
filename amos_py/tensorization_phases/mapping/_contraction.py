"""An operator as mapping sees it, and the rewrites that widen the choice of mappings."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from ...ir import (
    Apply,
    Const,
    Expr,
    Load,
    Loop,
    Operator,
    Var,
    apply,
    loads,
    resolve_divisions,
    substitute,
    variables,
    walk,
)

_MAX_MERGED_ROWS = 64


@dataclass(frozen=True, eq=False)
class Contraction:
    """output = epilogue(the sum over `reduce` of a x b), at every point of `spatial`."""

    operator: Operator
    spatial: tuple[Loop, ...]  # they have the order of the output's axes
    reduce: tuple[Loop, ...]
    a: Expr
    b: Expr
    output: Load
    epilogue: Expr
    joined: tuple[str, ...] = ()  # loops that a rewrite made for the instruction: every mapping takes them
    phases: tuple[str, ...] = ()  # loops that pick the taps of a transposed window
    output_guards: tuple[Expr, ...] = ()  # these keep the loops that a rewrite lengthened inside the output

    @cached_property
    def extents(self) -> dict[str, int]:
        return {loop.name: loop.extent for loop in (*self.spatial, *self.reduce)}

    @cached_property
    def classes(self) -> dict[str, tuple[Loop, ...]]:
        """The loops that may feed the instruction's i, j and k, and the batch loops, which may not."""
        in_a, in_b = variables(self.a), variables(self.b)
        i = tuple(loop for loop in self.spatial if loop.name in in_a - in_b)
        j = tuple(loop for loop in self.spatial if loop.name in in_b - in_a)
        batch = tuple(loop for loop in self.spatial if loop not in i + j)
        return {"i": i, "j": j, "k": self._in_memory_order(self.reduce), "batch": batch}

    @cached_property
    def index_loops(self) -> list[set[str]]:
        """The loops in each index expression of the operands."""
        return [variables(index) for load in loads(self.a) + loads(self.b) for index in load.indices]

    def fresh_name(self, wanted: str) -> str:
        while wanted in self.extents:
            wanted += "0"
        return wanted

    def _in_memory_order(self, loops: Iterable[Loop]) -> tuple[Loop, ...]:
        """The loops follow the largest tensor, so that a run of them is contiguous where it can be."""
        largest = max(loads(self.a) + loads(self.b), key=self._layout_weight, default=None)
        indices = largest.indices if largest else ()

        def axis(loop: Loop) -> int:
            return max((at for at, index in enumerate(indices) if loop.name in variables(index)), default=-1)

        return tuple(sorted(loops, key=axis))

    def _layout_weight(self, load: Load) -> tuple[bool, int]:
        # A window is the costlier operand to gather, whatever its size.
        is_window = any(len(variables(index).difference(self.phases)) > 1 for index in load.indices)
        return is_window, load.tensor.size

    def rewritten(self, a: Mapping[str, Expr], b: Mapping[str, Expr], out: Mapping[str, Expr]) -> Contraction:
        def change(expr: Expr, values: Mapping[str, Expr]) -> Expr:
            return resolve_divisions(substitute(expr, values), self.extents)

        output = Load(self.output.tensor, tuple(change(index, out) for index in self.output.indices))
        return replace(
            self,
            a=change(self.a, a),
            b=change(self.b, b),
            output=output,
            epilogue=change(self.epilogue, out),
            output_guards=tuple(change(guard, out) for guard in self.output_guards),
        )


def _fused(outer: str, inner: str, inner_extent: int) -> Expr:
    return apply("add", apply("mul", Var(outer), inner_extent), Var(inner))


def replaced(loops: tuple[Loop, ...], name: str, *parts: Loop) -> tuple[Loop, ...]:
    return tuple(part for loop in loops for part in (parts if loop.name == name else (loop,)))


def contraction_of(operator: Operator) -> Contraction:
    """Split each loop that an operand divides, as a grouped convolution does its channel."""
    output = Load(operator.output, tuple(Var(loop.name) for loop in operator.spatial))
    found = Contraction(
        operator, operator.spatial, operator.reduce, operator.a, operator.b, output, operator.epilogue
    )
    found = found.rewritten({}, {}, {})
    while divisions := _divisions(found):
        divisor, name = max(divisions)
        group = Loop(found.fresh_name("g"), found.extents[name] // divisor)
        parts = (group, Loop(name, divisor))
        values = {name: _fused(group.name, name, divisor)}
        found = replace(
            found,
            spatial=replaced(found.spatial, name, *parts),
            reduce=replaced(found.reduce, name, *parts),
        )
        found = found.rewritten(values, values, values)
    return found


def _divisions(contraction: Contraction) -> list[tuple[int, str]]:
    found = []
    for node in (*walk(contraction.a), *walk(contraction.b)):
        match node:
            case Apply("floordiv" | "floormod", (Var(name), Const(int(divisor)))):
                if divisor > 1 and contraction.extents[name] % divisor == 0:
                    found.append((divisor, name))
    return found


def _narrow_side(contraction: Contraction) -> tuple[int, str]:
    return min((math.prod(loop.extent for loop in contraction.classes[axis]), axis) for axis in "ij")


def merge_factors(contraction: Contraction) -> list[int]:
    """How many groups may share one tile. Zeros stand between them, which only a product ignores."""
    batch = contraction.classes["batch"]
    if not batch or contraction.operator.combine != "mul" or contraction.operator.scales:
        return [1]
    most = max(_MAX_MERGED_ROWS // _narrow_side(contraction)[0], 1)
    return [factor for factor in range(1, most + 1) if batch[-1].extent % factor == 0]


def merge_groups(contraction: Contraction, factor: int) -> Contraction:
    """Let `factor` neighbouring groups share a tile: the narrow operand becomes block-diagonal."""
    if factor == 1:
        return contraction
    group = contraction.classes["batch"][-1]
    kept, summed = (Loop(contraction.fresh_name(group.name + suffix), factor) for suffix in ("_out", "_in"))
    own, other = ({group.name: _fused(group.name, loop.name, factor)} for loop in (kept, summed))
    merged = replace(
        contraction,
        spatial=replaced(contraction.spatial, group.name, Loop(group.name, group.extent // factor), kept),
        reduce=(summed, *contraction.reduce),
        joined=(kept.name, summed.name),
    )

    def on_diagonal(operand: Expr) -> Expr:
        return apply("select", apply("eq", Var(kept.name), Var(summed.name)), operand, 0)

    if _narrow_side(contraction)[1] == "i":
        merged = merged.rewritten(own, other, own)
        return replace(merged, a=on_diagonal(merged.a))
    merged = merged.rewritten(other, own, own)
    return replace(merged, b=on_diagonal(merged.b))
