"""Conditions and the zero guards that are built from them."""

from collections.abc import Sequence

from ._expression import Apply, Const, Expr, apply, joined, loads

ZERO = Const(0)


def conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Apply) and condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [condition]


def negate(condition: Expr) -> Expr:
    """The result is exact for integers only, since a NaN fails both a comparison and its opposite."""
    match condition:
        case Apply("not", (inner,)):
            return inner
        case Apply("lt" | "le" as op, (left, right)):
            return apply("le" if op == "lt" else "lt", right, left)
        case Apply("eq" | "ne" as op, args):
            return Apply("ne" if op == "eq" else "eq", args)
        case Apply("and" | "or" as op, args):
            return Apply("or" if op == "and" else "and", tuple(map(negate, args)))
    return apply("not", condition)


def exact_division(condition: Expr) -> tuple[Expr, int] | None:
    """The dividend and the divisor, if the condition is that one divides the other."""
    match condition:
        case Apply("eq", (Apply("floormod", (dividend, Const(int(divisor)))), Const(0))) if divisor > 1:
            return dividend, divisor
    return None


def split_guards(expr: Expr) -> tuple[list[Expr], Expr]:
    """The conditions on loops outside which `expr` is zero, and its value inside them."""
    match expr:
        case Apply("select", (condition, inside, Const(0))) if not loads(condition):
            guards, value = split_guards(inside)
            return conjuncts(condition) + guards, value
    return [], expr


def guarded(conditions: Sequence[Expr], expr: Expr, zero: Const = ZERO) -> Expr:
    """`expr` where all the conditions hold and zero elsewhere, as one select."""
    if not conditions:
        return expr
    inner, value = split_guards(expr)
    every = list(dict.fromkeys([*(part for whole in conditions for part in conjuncts(whole)), *inner]))
    return apply("select", joined("and", every), value, zero)
