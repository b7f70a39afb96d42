"""Scales that hold for whole blocks of a sum are taken out of 8-bit operands, which then stay 8 bits wide."""

import contextlib
import dataclasses
from collections.abc import Callable

from ..core import TYPES, InputError
from ..ir import (
    ACCUMULATORS,
    Apply,
    Cast,
    Const,
    Expr,
    Load,
    Operator,
    Var,
    holds,
    joined,
    joined_type,
    operand_type,
    steady_run,
    variables,
    walk,
)

_INSTRUCTION_TERMS = 32


def with_block_scales(read: Callable[[str | None], Operator], dtype: str | None) -> Operator:
    """`read` gives the operator for an operand type, with each scale as a factor of its operand."""
    if dtype is None:
        return _with_scales_apart(operator := read(None)) or operator
    if TYPES[operand_type(dtype)].bits == 8:
        with contextlib.suppress(InputError):  # The plain reading below says what is wrong.
            scaled = _with_scales_apart(read("tf32"))
            if scaled and scaled.dtype == operand_type(dtype):
                return scaled
    return read(dtype)


def _with_scales_apart(operator: Operator) -> Operator | None:
    return _separated(operator) or _separated(_regrouped(operator))


def _regrouped(operator: Operator) -> Operator:
    """Each scale beside its elements. With one row or one column, the reader finds other groups as small."""
    if len(operator.reduce) != 1:
        return operator
    factors = [*_factors(operator.a), *_factors(operator.b)]
    if not (elements := [each for each in factors if not _is_scale(each, operator)]):
        return operator
    first = [
        each for each in factors if variables(each) <= variables(elements[0]) and each not in elements[1:]
    ]
    second = [each for each in factors if each not in first]
    return dataclasses.replace(operator, a=joined("mul", first), b=joined("mul", second))


def _separated(operator: Operator) -> Operator | None:
    if operator.accumulate != "fp32" or len(operator.reduce) > 1 or operator.earlier:
        return None
    elements, scales = [], []
    for operand in (operator.a, operator.b):
        factors = _factors(operand)
        own = [factor for factor in factors if not _is_scale(factor, operator)]
        if len(own) != 1 or not isinstance(element := own[0], Load):
            return None
        if not all(isinstance(index, Var | Const) for index in element.indices):
            return None
        if variables(operand) != variables(element):
            return None  # A scale would then tell apart outputs that share this element.
        elements.append(element)
        scales.append([factor for factor in factors if factor is not element])
    dtype = joined_type(*(element.tensor.dtype for element in elements))
    if dtype is None or TYPES[dtype].bits != 8 or not any(scales):
        return None
    return dataclasses.replace(
        operator,
        a=elements[0],
        b=elements[1],
        dtype=dtype,
        accumulate=ACCUMULATORS[dtype][0],
        scales=tuple(joined("mul", factors) for factors in scales),
    )


def _factors(expr: Expr) -> list[Expr]:
    match expr:
        case Apply("mul", args):
            return [factor for arg in args for factor in _factors(arg)]
        case Cast(dtype, Load(tensor) as load) if tensor.bits == 8 and holds(dtype, tensor.dtype):
            return [load]
    return [expr]


def _is_scale(factor: Expr, operator: Operator) -> bool:
    (loop,) = operator.reduce
    if any(isinstance(node, Apply) and node.op == "select" for node in walk(factor)):
        return False  # A guard may be what keeps a read inside its tensor.
    return steady_run(factor, loop.name) % _INSTRUCTION_TERMS == 0
