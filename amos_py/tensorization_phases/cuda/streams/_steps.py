"""An operand's arithmetic as multiply-adds on pairs of 16-bit floats, where these round just as it does."""

from __future__ import annotations

from typing import NamedTuple

from ....core import TYPES
from ....ir import (
    FUNCTIONS,
    Apply,
    Cast,
    Const,
    Expr,
    Load,
    Var,
    apply,
    holds,
    is_value_of,
    rewrite,
    substitute,
    value_range,
    variables,
    walk,
)
from ._fields import Field

FIELD = Var("FIELD")
ONE, NOTHING = Const(1.0), Const(-0.0)  # Adding this zero keeps the sign of either zero.


class Step(NamedTuple):
    """x becomes x * factor + addend, rounded once. Neither of the two reads the field."""

    factor: Expr = ONE
    addend: Expr = NOTHING


def steps_of(transform: Expr, field: Field, dtype: str) -> tuple[Step, ...] | None:
    """None if only fp32 arithmetic gives the transform's value in `dtype`."""
    derivation = _Derivation(field, dtype)
    return derivation.rounded(rewrite(transform, derivation.as_integer))


def _negated(expr: Expr) -> Expr:
    return Const(-expr.value) if isinstance(expr, Const) else apply("mul", expr, -1.0)


class _Derivation:
    def __init__(self, field: Field, dtype: str) -> None:
        self._field, self._dtype = field, dtype

    def as_integer(self, node: Expr) -> Expr:
        """Small integers stay integers, whose ranges show which of their sums are exact."""
        match node:
            case Cast(dtype, inner) if TYPES[dtype].is_float and self._is_small_integer(inner, dtype):
                return inner
            case Apply("add" | "sub" as op, (inner, Const(float(number)))) if number.is_integer():
                whole = apply(op, inner, int(number))
                return whole if self._is_small_integer(whole, self._dtype) else node
        return node

    def rounded(self, node: Expr) -> tuple[Step, ...] | None:
        """The steps that give the node's value, rounded once."""
        if not isinstance(node, Apply):
            return self._exact(node)
        if node.op not in ("add", "sub", "mul"):
            return None
        is_first = FIELD.name in variables(node.args[0])
        moving, other = node.args if is_first else node.args[::-1]
        if not self._is_held(other):
            return None
        step = Step(factor=other) if node.op == "mul" else Step(addend=other)
        if node.op == "sub":
            step = Step(addend=_negated(other)) if is_first else Step(Const(-1.0), other)
        if (before := self._exact(moving)) is not None:
            return (*before, step)
        is_product = isinstance(moving, Apply) and moving.op == "mul"
        if is_product and step.factor is ONE and (before := self.rounded(moving)):
            return (*before[:-1], Step(before[-1].factor, step.addend))
        return None

    def _exact(self, node: Expr) -> tuple[Step, ...] | None:
        """The steps that give just the node's value."""
        match node:
            case Var():
                return () if node == FIELD else None
            case Cast(dtype, inner) if dtype == self._dtype:
                return self.rounded(inner)
            case Cast(dtype, inner) if holds(dtype, self._dtype):
                return self._exact(inner)
            case Apply() if self._is_small_integer(node, self._dtype):
                return self.rounded(node)
        return None

    def _is_held(self, node: Expr) -> bool:
        """Whether it is the same for many fields, and a value of the type."""
        match node:
            case _ if FIELD.name in variables(node):
                return False
            case Const():
                return is_value_of(node.value, self._dtype)
            case Load():
                return holds(self._dtype, node.tensor.dtype)
            case Cast(dtype, inner) if TYPES[dtype].is_float:
                return holds(self._dtype, dtype) or (holds(dtype, self._dtype) and self._is_held(inner))
        return self._is_small_integer(node, self._dtype)

    def _is_small_integer(self, expr: Expr, dtype: str) -> bool:
        if any(map(self._is_float, walk(expr))):
            return False
        from_zero = substitute(expr, {FIELD.name: apply("add", FIELD, self._field.lowest)})
        low, high = value_range(from_zero, {FIELD.name: 1 << self._field.bits})
        return max(-low, high) * TYPES[dtype].unit_roundoff <= 1

    def _is_float(self, node: Expr) -> bool:
        match node:
            case Const():
                return isinstance(node.value, float)
            case Var():
                return node == FIELD and self._field.is_float
            case Load():
                return TYPES[node.tensor.dtype].is_float
            case Cast():
                return TYPES[node.dtype].is_float
        return node.op in ("div", *FUNCTIONS)
