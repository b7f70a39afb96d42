"""Affine index expressions: a constant plus multiples of loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._expression import Apply, Const, Expr, Var, apply, children, rewrite

Extents = Mapping[str, int]


@dataclass(frozen=True)
class Affine:
    terms: tuple[tuple[str, int], ...] = ()  # The (loop, coefficient) pairs are sorted, and none is zero.
    constant: int = 0

    @staticmethod
    def of(coefficients: Mapping[str, int], constant: int = 0) -> Affine:
        return Affine(tuple(sorted(term for term in coefficients.items() if term[1])), constant)

    @property
    def coefficients(self) -> dict[str, int]:
        return dict(self.terms)

    def __add__(self, other: Affine) -> Affine:
        total = self.coefficients
        for loop, coefficient in other.terms:
            total[loop] = total.get(loop, 0) + coefficient
        return Affine.of(total, self.constant + other.constant)

    def __sub__(self, other: Affine) -> Affine:
        return self + other * -1

    def __mul__(self, factor: int) -> Affine:
        return Affine.of({loop: value * factor for loop, value in self.terms}, self.constant * factor)

    def without(self, *loops: str) -> Affine:
        return Affine(tuple(term for term in self.terms if term[0] not in loops), self.constant)

    def bounds(self, extents: Extents) -> tuple[int, int]:
        return self.range_over(lambda loop: (0, extents[loop] - 1))

    def range_over(self, range_of: Callable[[str], tuple[Any, Any]]) -> tuple[Any, Any]:
        """The lowest and the highest value, given those of each term."""
        low = high = self.constant
        for name, coefficient in self.terms:
            ends = range_of(name)
            low += coefficient * ends[coefficient < 0]
            high += coefficient * ends[coefficient > 0]
        return low, high

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """Terms are added in the order of `values`, so the compiler can hoist those of the outer loops."""
        coefficients = self.coefficients
        assert coefficients.keys() <= values.keys()
        return sum(
            (value * coefficients[loop] for loop, value in values.items() if loop in coefficients),
            self.constant,
        )

    def expr(self) -> Expr:
        parts: list[Expr] = [
            Var(loop) if value == 1 else apply("mul", Var(loop), value) for loop, value in self.terms
        ]
        if self.constant or not parts:
            parts.append(Const(self.constant))
        total = parts[0]
        for part in parts[1:]:
            total = apply("add", total, part)
        return total


def as_affine(expr: Expr, name_of: Callable[[Expr], str] | None = None) -> Affine | None:
    """A part that is not affine makes the result None, unless `name_of` names that part as a term."""
    match expr:
        case Const(int(value)):
            return Affine((), value)
        case Var(name):
            return Affine(((name, 1),))
        case Apply("add" | "sub" | "mul" as op, (first, second)):
            left, right = as_affine(first, name_of), as_affine(second, name_of)
            if left is None or right is None:
                return None
            if op != "mul":
                return left + right if op == "add" else left - right
            if not (left.terms and right.terms):
                return left * right.constant if left.terms else right * left.constant
    return Affine(((name_of(expr), 1),)) if name_of else None


def as_limit(condition: Expr, name_of: Callable[[Expr], str] | None = None) -> Affine | None:
    """What must not be negative for a comparison of integers to hold."""
    if isinstance(condition, Apply) and condition.op in ("lt", "le"):
        low, high = (as_affine(side, name_of) for side in condition.args)
        if low is not None and high is not None:
            return high - low - Affine((), condition.op == "lt")
    return None


def steady_run(expr: Expr, loop: str) -> int:
    """`expr` stays the same within each aligned run of so many values of the loop. Zero means for all of them."""
    match expr:
        case Apply("floordiv", (Var(name), Const(int(divisor)))) if name == loop and divisor > 0:
            return divisor
        case Var(name):
            return int(name == loop)
    return math.gcd(*(steady_run(child, loop) for child in children(expr)))


def resolve_divisions(expr: Expr, extents: Extents) -> Expr:
    """Replace each floordiv and floormod whose result is affine by that result."""

    def resolve(node: Expr) -> Expr:
        match node:
            case Apply("floordiv" | "floormod" as op, (argument, Const(int(divisor)))) if divisor > 0:
                index = as_affine(argument)
                if index is None or not index.coefficients.keys() <= extents.keys():
                    return node
                whole = {loop: value // divisor for loop, value in index.terms if value % divisor == 0}
                quotient = Affine.of(whole, index.constant // divisor)
                remainder = index - quotient * divisor
                low, high = remainder.bounds(extents)
                if low >= 0 and high < divisor:
                    return (quotient if op == "floordiv" else remainder).expr()
        return node

    return rewrite(expr, resolve)
