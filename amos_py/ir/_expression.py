"""Scalar expressions, as plain data: unlike TVM's, they are cheap to hash, store and send to workers.

Integer operands give an integer, and any float operand a float. Float arithmetic runs in fp32 or
wider, whatever the types of its tensors; only a `Cast` rounds.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..core import Tensor

LOGIC = ("lt", "le", "eq", "ne", "and", "or", "not")
ROUNDINGS = ("round", "floor", "ceil")  # A tie rounds to the even neighbour.
FUNCTIONS = ("exp", "log", "sqrt", "tanh", "erf", "sigmoid", "abs", *ROUNDINGS)
BITWISE = ("bit_and", "bit_or", "shift_left", "shift_right")  # A shift to the right keeps the sign.
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floordiv": "//", "floormod": "%"}


@dataclass(frozen=True)
class Const:
    value: int | float


@dataclass(frozen=True)
class Var:
    name: str


@dataclass(frozen=True)
class Load:
    tensor: Tensor
    indices: tuple[Expr, ...]


@dataclass(frozen=True)
class Cast:
    """A cast to a float type rounds to nearest. A cast to an integer type truncates, and then wraps."""

    dtype: str
    value: Expr


@dataclass(frozen=True)
class Apply:
    """`op` is add, sub, mul, div (of floats), floordiv, floormod, min, max or xor; one of LOGIC, BITWISE or
    FUNCTIONS; or select, which evaluates only the branch taken.
    """

    op: str
    args: tuple[Expr, ...]


Expr = Const | Var | Load | Cast | Apply


def apply(op: str, *args: Expr | int | float) -> Apply:
    return Apply(op, tuple(Const(arg) if isinstance(arg, int | float) else arg for arg in args))


def joined(op: str, parts: Iterable[Expr]) -> Expr:
    """The parts under one operation, from the left. With no parts it is 1, as an empty product is."""
    parts = list(parts)
    return functools.reduce(lambda left, right: apply(op, left, right), parts) if parts else Const(1.0)


def children(expr: Expr) -> tuple[Expr, ...]:
    match expr:
        case Load():
            return expr.indices
        case Cast():
            return (expr.value,)
        case Apply():
            return expr.args
    return ()


def walk(expr: Expr) -> Iterator[Expr]:
    yield expr
    for child in children(expr):
        yield from walk(child)


def depth(expr: Expr) -> int:
    """This uses no recursion, so it can measure an expression that is too deep for the other functions."""
    levels, level = 0, [expr]
    while level := list({id(child): child for node in level for child in children(node)}.values()):
        levels += 1
    return levels


def variables(expr: Expr) -> set[str]:
    return {node.name for node in walk(expr) if isinstance(node, Var)}


def loads(expr: Expr) -> list[Load]:
    return [node for node in walk(expr) if isinstance(node, Load)]


def rewrite(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Pass every node through `change`, children first."""
    parts = tuple(rewrite(child, change) for child in children(expr))
    match expr:
        case Load():
            expr = Load(expr.tensor, parts)
        case Cast():
            expr = Cast(expr.dtype, parts[0])
        case Apply():
            expr = Apply(expr.op, parts)
    return change(expr)


def replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    return rewrite(expr, lambda node: new if node == old else node)


def substitute(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    return rewrite(expr, lambda node: values.get(node.name, node) if isinstance(node, Var) else node)


def describe(expr: Expr, nested: bool = False) -> str:
    """An expression as a user would write it, for messages."""
    match expr:
        case Const():
            return str(expr.value)
        case Var():
            return expr.name
        case Load():
            return f"{expr.tensor.name}[{', '.join(map(describe, expr.indices))}]"
        case Apply() if expr.op in _SYMBOLS:
            text = f" {_SYMBOLS[expr.op]} ".join(describe(arg, nested=True) for arg in expr.args)
            return f"({text})" if nested else text
    name = expr.op if isinstance(expr, Apply) else expr.dtype
    return f"{name}({', '.join(map(describe, children(expr)))})"
