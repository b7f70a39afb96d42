"""Splits the term of a sum into the two operands of an instruction."""

import functools
import itertools
import math
from dataclasses import dataclass

from ..core._dtypes import TYPES
from ..core._errors import InputError
from ._bounds import describe
from ._conditions import guarded, split_guards
from ._expression import Apply, Cast, Const, Expr, apply, variables
from ._te_reader import Reader
from ._types import holds, stored_as

_MOST_FACTORS = 10  # every way to group them is tried


@dataclass(frozen=True)
class Factors:
    a: Expr
    b: Expr
    combine: str = "mul"
    outside: tuple[Expr, ...] = ()  # factors that do not change along the sum, so they multiply its result


def split_term(term: Expr, reduce_names: set[str], sum_type: str, reader: Reader) -> Factors:
    guards, value = split_guards(term)
    match value:
        case Apply("xor", (a, b)) if reader.written_types(a) | reader.written_types(b) == {"bin1"}:
            return Factors(guarded(guards, a), guarded(guards, b), "xor")
        case Apply("mul", (a, Const(1))):
            return Factors(guarded(guards, a), Const(1))
        case Apply("mul", parts):
            factors = [factor for part in parts for factor in _flatten(part, sum_type, reader)]
        case _:
            return Factors(term, Const(1))
    varying = [factor for factor in factors if variables(factor) & reduce_names]
    outside: tuple[Expr, ...] = ()
    if len(factors) > 2 and varying:
        outside, factors = tuple(factor for factor in factors if factor not in varying), varying
    a, b = _group(factors, reader.extents)
    for operand in (a, b):
        reader.note_type(operand, sum_type)
    # A guard goes to each operand that has its loops, since either may need it to stay in bounds.
    for_b = [guard for guard in guards if variables(guard) <= variables(b)]
    for_a = [guard for guard in guards if variables(guard) <= variables(a) or guard not in for_b]
    return Factors(guarded(for_a, a), guarded(for_b, b), "mul", outside)


def _flatten(expr: Expr, sum_type: str, reader: Reader) -> list[Expr]:
    """A product in a narrower type stays whole, as a scaled operand, unless it joins both operands."""
    if isinstance(expr, Apply) and expr.op == "mul":
        is_scaled_operand = any(variables(arg) == variables(expr) for arg in expr.args)
        if not is_scaled_operand or reader.written_types(expr) == {sum_type}:
            return [factor for arg in expr.args for factor in _flatten(arg, sum_type, reader)]
    return [expr]


def _group(factors: list[Expr], extents: dict[str, int]) -> tuple[Expr, Expr]:
    """The two products with the fewest distinct elements, and so the most reuse."""
    if len(factors) == 1:
        return factors[0], Const(1)
    if len(factors) > _MOST_FACTORS:
        raise InputError(f"the sum multiplies {len(factors)} factors; keep it within {_MOST_FACTORS}")

    def product(sides: tuple[int, ...], side: int) -> Expr:
        chosen = [factor for factor, its_side in zip(factors, sides, strict=True) if its_side == side]
        return functools.reduce(lambda left, right: apply("mul", left, right), chosen)

    def elements(pair: tuple[Expr, Expr]) -> int:
        return sum(math.prod(extents[name] for name in variables(operand)) for operand in pair)

    choices = [(0, *rest) for rest in itertools.product((0, 1), repeat=len(factors) - 1) if any(rest)]
    return min(((product(sides, 0), product(sides, 1)) for sides in choices), key=elements)


def infer_operand_type(factors: Factors, sum_type: str, reader: Reader) -> str:
    """The narrowest type that holds both operands as the user wrote them."""
    written = reader.written_types(factors.a) | reader.written_types(factors.b)
    if sum_type == "fp64":
        return "fp64"
    if TYPES[sum_type].is_float:
        candidates = ["fp8"] * ("fp8" in written) + ["fp16", "bf16", "tf32"]
    else:
        candidates = ["bin1", "int4", "int8"]
    for dtype in candidates:
        if all(holds(stored_as(dtype), held) for held in written):
            return dtype
    raise InputError(
        f"the factors {describe(factors.a)} and {describe(factors.b)} are {' and '.join(sorted(written))}, "
        f"which Tensor Cores do not multiply into {sum_type}; cast them to {' or '.join(candidates[-2:])}"
    )


def strip_implied_casts(operand: Expr, dtype: str, reader: Reader) -> Expr:
    """Drop the outer casts that the conversion to `dtype` makes needless."""
    match operand:
        case Cast():
            keeps_value = operand.dtype not in reader.written_types(operand)
            same_kind = TYPES[operand.dtype].is_float == TYPES[dtype].is_float
            if same_kind and (keeps_value or holds(operand.dtype, dtype)):
                return strip_implied_casts(operand.value, dtype, reader)
        case Apply("select", (condition, taken, other)):
            taken, other = (strip_implied_casts(branch, dtype, reader) for branch in (taken, other))
            return apply("select", condition, taken, other)
    return operand
