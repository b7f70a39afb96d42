"""How the term of a sum is split into the two operands of an instruction."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..core import TYPES, InputError
from ..ir import (
    INTEGER_RANGES,
    Apply,
    Cast,
    Const,
    Expr,
    apply,
    check_reads,
    convert,
    describe,
    guarded,
    holds,
    joined,
    loads,
    side_types,
    split_guards,
    stays_within,
    stored_as,
    variables,
    walk,
)
from ..reference import can_be_undefined
from ._te_reader import TeReader

_MOST_FACTORS = 10  # Every way to group them is tried.


@dataclass(frozen=True)
class Factors:
    a: Expr
    b: Expr
    combine: str = "mul"
    outside: tuple[Expr, ...] = ()  # These do not change along the sum, so they multiply its result.
    outside_guards: tuple[Expr, ...] = ()  # Where one fails, the result is zero and `outside` is not read.


def split_term(term: Expr, reduce_names: set[str], sum_type: str, reader: TeReader) -> Factors:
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
    outside, inside = _part_with_the_sum(factors, reduce_names, sum_type)
    outer_guards = [guard for guard in guards if not variables(guard) & reduce_names]
    # A guard that also has a loop of the sum cannot follow a factor to the epilogue.
    mixed_guards = [
        guard for guard in guards if guard not in outer_guards and variables(guard) - reduce_names
    ]
    held_back = [
        factor
        for factor in outside
        if any(variables(guard) & variables(factor) for guard in mixed_guards)
        and not _is_safe(factor, outer_guards, reader)
    ]
    outside = [factor for factor in outside if factor not in held_back]
    a, b = _group(inside + held_back, reader.extents)
    for operand in (a, b):
        # A product that the user did not write can overflow fp16 where theirs does not.
        reader.note_type(operand, "fp32" if sum_type == "fp16" else sum_type)

    def needs(operand: Expr, guard: Expr) -> bool:
        """An operand may need any guard whose loops it has, to stay in bounds."""
        return variables(guard) <= variables(operand) or any(node in held_back for node in walk(operand))

    for_b = [guard for guard in guards if needs(b, guard)]
    for_a = [guard for guard in guards if needs(a, guard) or guard not in for_b]
    outside_guards = () if all(map(_is_constant, outside)) else tuple(outer_guards)
    return Factors(guarded(for_a, a), guarded(for_b, b), "mul", tuple(outside), outside_guards)


def _part_with_the_sum(
    factors: list[Expr], reduce_names: set[str], sum_type: str
) -> tuple[list[Expr], list[Expr]]:
    """The factors that can multiply the finished sum, and those that stay in its terms."""
    inside = [factor for factor in factors if variables(factor) & reduce_names]
    if len(factors) == 2 and sum_type == "fp16":
        return [], factors  # A constant here is fp16 already, and may be what keeps the sum in range.
    if len(factors) == 2 or not inside:
        inside = [factor for factor in factors if not _is_constant(factor)] or factors
    return [factor for factor in factors if factor not in inside], inside


def _is_constant(factor: Expr) -> bool:
    return not variables(factor) and not loads(factor)


def _is_safe(factor: Expr, guards: list[Expr], reader: TeReader) -> bool:
    """Whether `factor` is finite and reads within its tensors, with no other guards than these."""
    try:
        check_reads(factor, reader.extents, guards)
    except InputError:
        return False
    return not any(map(can_be_undefined, walk(factor)))


def _flatten(expr: Expr, sum_type: str, reader: TeReader) -> list[Expr]:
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
        return joined("mul", chosen)

    def elements(pair: tuple[Expr, Expr]) -> int:
        return sum(math.prod(extents[name] for name in variables(operand)) for operand in pair)

    choices = [(0, *rest) for rest in itertools.product((0, 1), repeat=len(factors) - 1) if any(rest)]
    return min(((product(sides, 0), product(sides, 1)) for sides in choices), key=elements)


def infer_operand_type(factors: Factors, sum_type: str, reader: TeReader) -> str:
    """The narrowest type that holds both operands as the user wrote them."""
    written = reader.written_types(factors.a) | reader.written_types(factors.b)
    if sum_type == "fp64":
        return "fp64"
    if TYPES[sum_type].is_float:
        candidates = ["fp8"] * ("fp8" in written) + ["e5m2", "e4m3e5m2", "e5m2e4m3"] * ("e5m2" in written)
        candidates += ["fp16", "bf16", "tf32"]
    else:
        candidates = ["bin1", "int4", "int8", "u8s8"]
    for dtype in candidates:
        if all(map(reader.fits, (factors.a, factors.b), side_types(stored_as(dtype)))):
            return dtype
    if not TYPES[sum_type].is_float:
        # A wider type may be clamped or masked to one of these. `check_operand` explains a misfit.
        for dtype in ("int8", "u8s8", "s8u8", "uint8"):
            sides = zip((factors.a, factors.b), side_types(dtype), strict=True)
            if all(stays_within(operand, side_type, reader.extents) for operand, side_type in sides):
                return dtype
        return "int8"
    raise InputError(
        f"the factors {describe(factors.a)} and {describe(factors.b)} are {' and '.join(sorted(written))}, "
        f"which Tensor Cores do not multiply into {sum_type}; cast them to {' or '.join(candidates[-2:])}"
    )


def check_operand(operand: Expr, dtype: str, reader: TeReader) -> None:
    """Raise InputError if the conversion to `dtype` would do more to `operand` than round it."""
    if dtype in INTEGER_RANGES:
        if not stays_within(operand, dtype, reader.extents):
            lowest, highest = INTEGER_RANGES[dtype]
            raise InputError(
                f"the factor {describe(operand)} can leave {dtype}, which holds {lowest} to {highest}; "
                f"clamp it, cast it to {TYPES[dtype].tvm_name} to wrap it, or sum in float32"
            )
        return
    for number in _constants(operand):
        rounded = float(convert(np.asarray(number), dtype))
        if abs(rounded - number) > TYPES[dtype].unit_roundoff * abs(number):
            raise InputError(
                f"the constant {number:g} would become {rounded:g} in {dtype}; use a wider dtype"
            )


def _constants(operand: Expr) -> Iterator[float]:
    """The constants that `operand` can take as its own value."""
    match operand:
        case Const():
            yield operand.value
        case Cast():
            yield from (float(convert(np.asarray(each), operand.dtype)) for each in _constants(operand.value))
        case Apply("select", (_, taken, other)):
            yield from _constants(taken)
            yield from _constants(other)


def strip_implied_casts(operand: Expr, dtype: str, reader: TeReader) -> Expr:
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
