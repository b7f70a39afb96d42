"""An elementwise expression that a thread evaluates all along a row, a pair of neighbours at a time."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...hw_abstraction import ElementwiseMemoryAbstraction
from ...ir import (
    FUNCTIONS,
    Apply,
    Cast,
    Condition,
    Const,
    Expr,
    Extents,
    Index,
    Load,
    Var,
    apply,
    loads,
    reads_safely,
    rewrite,
    variables,
    walk,
)
from ..cuda._points import LoopPoint
from ..mapping._access import Access, access_of, is_vector
from ..mapping._axis import Axis

if TYPE_CHECKING:
    from ._fused_block import FusedBlock

LOG2_E = math.log2(math.e)
_SPECIAL_INSTRUCTIONS = {"exp2": 1, "reciprocal": 1, "sigmoid": 2} | dict.fromkeys(
    ("exp", "log", "sqrt", "erf"), 1
)
_FUNCTION_INSTRUCTIONS, _LOAD_INSTRUCTIONS = 6, 4


def without_factor(expr: Expr) -> tuple[Expr, float]:
    """The expression as another times a positive constant."""
    match expr:
        case Apply("mul", (inner, Const(float(factor)))) | Apply("mul", (Const(float(factor)), inner)) if (
            factor > 0
        ):
            inner, rest = without_factor(inner)
            return inner, rest * factor
        case Apply("div", (inner, Const(divisor))) if divisor > 0:
            inner, rest = without_factor(inner)
            return inner, rest / divisor
    return expr, 1.0


def with_fast_tanh(expr: Expr) -> Expr:
    """Two special instructions make it, within 3e-7 however small it is. The one for tanh keeps only 11 bits."""

    def fast(node: Expr) -> Expr:
        if not (isinstance(node, Apply) and node.op == "tanh"):
            return node
        inner, factor = without_factor(node.args[0])
        share = apply(
            "reciprocal", apply("add", apply("exp2", apply("mul", inner, 2 * LOG2_E * factor)), 1.0)
        )
        return apply("add", apply("mul", share, -2.0), 1.0)

    return rewrite(expr, fast)


class Formula:
    """What does not change along the row is computed once for each row, and so are the reciprocals of divisors.

    `changing` names the variables that come with each element. A pair starts at an even place if `is_aligned`.
    """

    def __init__(
        self, expr: Expr, along: Axis, changing: Collection[Var], extents: Extents, is_aligned: bool = True
    ) -> None:
        self._along, self._extents = along, extents
        self._moving = {loop.name for loop in along.loops} | {each.name for each in changing}
        self.needs_guard = not reads_safely(expr, extents)
        self._of_row: dict[Expr, Var] = {}
        body = self._hoisted(expr)
        self._paired: dict[Expr, tuple[Var, Access]] = {}
        for load in dict.fromkeys(loads(body)) if is_aligned else ():
            access = access_of(load, extents)
            if access and access.is_box and load.tensor.bits in (8, 16) and is_vector(access, along, 2):
                self._paired[load] = Var(f"PAIRED{len(self._paired)}"), access
        self.body = rewrite(body, lambda node: self._paired[node][0] if node in self._paired else node)
        operations = [node.op for node in set(walk(body)) if isinstance(node, Apply)]
        self.loads = len(set(loads(body)))
        # An element takes so many instructions in all, and so many of the special function unit.
        self.instructions = _LOAD_INSTRUCTIONS * self.loads + sum(
            _FUNCTION_INSTRUCTIONS if op in (*FUNCTIONS, "div") else 1 for op in operations
        )
        self.special_instructions = sum(_SPECIAL_INSTRUCTIONS.get(op, 0) for op in operations)

    def for_row(self, block: FusedBlock, row: LoopPoint) -> LoopPoint:
        """The row's point, with all that `pair` needs of it."""
        values = {
            name.name: block.builder.let("of_row", block.emitter.value(expr, row))
            for expr, name in self._of_row.items()
        }
        return row | LoopPoint(values)

    def pair(
        self,
        block: FusedBlock,
        row: LoopPoint,
        position: Index,
        changing: Mapping[Var, Sequence[Any]],
        guards: Sequence[Condition] = (True, True),
    ) -> list[Any]:
        """The values at `position` and the next. An element reads no tensor unless its guard holds."""
        from ._fused_block import point_at

        builder, emitter = block.builder, block.emitter
        has_loops = bool(self._paired or variables(self.body) & {loop.name for loop in self._along.loops})
        points = [
            row | point_at(builder, self._along.loops, position + at) if has_loops else row for at in range(2)
        ]
        known = dict(changing)
        for load, (name, access) in self._paired.items():
            memory = ElementwiseMemoryAbstraction(access.tensor.dtype)
            both = ElementwiseMemoryAbstraction("fp32" if memory.bits == 16 else "fp16")
            offset, valid = access.offset.evaluate(points[0].values), points[0].valid_for(variables(load))
            bits = builder.let("bits", both.load_bits(builder, access.tensor.name, offset >> 1, valid))
            known[name] = [memory.value(builder, bits >> at * memory.bits) for at in range(2)]
        return [
            emitter.typed(
                emitter.value(
                    self.body, point | LoopPoint({name.name: each[at] for name, each in known.items()}), guard
                ),
                "fp32",
            )
            for at, (point, guard) in enumerate(zip(points, guards, strict=True))
        ]

    def _is_of_row(self, node: Expr) -> bool:
        return self._moving.isdisjoint(variables(node)) and reads_safely(node, self._extents)

    def _hoisted(self, node: Expr) -> Expr:
        match node:
            case Const() | Var():
                return node
            case _ if self._is_of_row(node):
                return self._of_row.setdefault(node, Var(f"OF_ROW{len(self._of_row)}"))
            case Apply("div", (value, divisor)) if self._is_of_row(divisor):
                return apply("mul", self._hoisted(value), self._hoisted(apply("div", 1.0, divisor)))
            case Apply(op, args):
                return Apply(op, tuple(map(self._hoisted, args)))
            case Cast(dtype, value):
                return Cast(dtype, self._hoisted(value))
        assert isinstance(node, Load)
        return node
