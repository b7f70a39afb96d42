"""How far a correct kernel may be from the exact result.

It is stated once, as expressions over SUM and NORM, which the CPU and the GPU reference both evaluate.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core import TYPES
from ..ir import (
    LOGIC,
    ROUNDINGS,
    SUM,
    Apply,
    Cast,
    ChainOperator,
    Const,
    Expr,
    Load,
    Operator,
    Reduction,
    Var,
    apply,
    convert,
    holds,
    joined,
    largest_finite,
    loads,
    rewrite,
    side_types,
    smallest_subnormal,
    stored_as,
    substitute,
    variables,
    walk,
)

NORM = Var("NORM")  # the square root of the sum of the squared terms

# One instruction adds this many terms.
STEP_TERMS = {"fp16": 16, "bf16": 16, "tf32": 8, "fp32": 1, "fp64": 4, "fp8": 32, "int8": 32}


@dataclass(frozen=True)
class SumBound:
    """The sum is within of_sum * |sum| + of_norm * norm + absolute."""

    of_sum: float = 0.0
    of_norm: float = 0.0
    absolute: float = 0.0

    def of(self, total: Expr, norm: Expr) -> Expr:
        return _add(
            _mul(Const(self.of_sum), _abs(total)), _mul(Const(self.of_norm), norm), Const(self.absolute)
        )


@dataclass(frozen=True)
class _Accumulator:
    """An accumulator's error in units of `unit`. Each pair is (multiple of |sum|, multiple of the norm).

    A partial sum strays from the straight line to the result by up to about three norms. Truncation always
    errs towards zero, so it adds up with the steps; unbiased errors add up with their square root.
    """

    unit: float
    per_step: tuple[float, float]
    per_root_step: tuple[float, float]
    absolute_per_step: float = 0.0


_BY_OPERAND_TYPE = {
    "fp8": _Accumulator(2.0**-13, (0.3, 0.7), (12, 20)),  # Hopper keeps 13 bits of each addend.
    "fp32": _Accumulator(2.0**-24, (0, 0), (3, 5)),  # A fused multiply-add rounds to nearest.
}
_ACCUMULATORS = {
    "fp32": _Accumulator(2.0**-23, (4, 6), (8, 16)),  # It truncates each product as well as the result.
    "fp16": _Accumulator(2.0**-11, (0, 0), (3, 5), 2.0**-24),  # It rounds to nearest, subnormals too.
    "fp64": _Accumulator(2.0**-52, (4, 12), (8, 16)),  # The reference's own rounding is as large.
}
_EXTRA_STEPS = 2  # Adding up the parts of a split sum rounds too.

# Each pair holds the relative error of one operation, and that of a fast function or division.
_FP32_SLACK = (2.0**-23, 4e-6)
_FP64_SLACK = (2.0**-51, 1e-14)


def _like(dtype: str) -> str:
    """All the 8-bit floats are summed alike, and so are the 8-bit integers."""
    return dtype if TYPES[dtype].bits != 8 else "fp8" if TYPES[dtype].is_float else "int8"


def _most_steps(operator: Operator) -> int:
    """A mapping may feed the instruction from a single short loop, and pad the rest of each step."""
    terms = STEP_TERMS[_like(operator.dtype)]
    length = operator.reduce_length
    return max(length // loop.extent * math.ceil(loop.extent / terms) for loop in operator.reduce)


def is_exact_in(operand: Expr, dtype: str) -> bool:
    """Whether `operand` reaches the instruction with no arithmetic and no rounding."""
    match operand:
        case Const():
            return operand.value in (0, 1) or bool(convert(np.asarray(operand.value), dtype) == operand.value)
        case Load():
            return holds(dtype, operand.tensor.dtype)
        case Apply("select", (_, taken, other)):
            return is_exact_in(taken, dtype) and is_exact_in(other, dtype)
    return False


def operands(operator: Operator) -> tuple[Expr, Expr]:
    """`a` and `b` with their implied casts, and then their scales."""
    sides = (wrapped(operator.a, operator), wrapped(operator.b, operator))
    a, b = (
        side if dtype == "fp64" or is_exact_in(side, dtype) else Cast(dtype, side)
        for side, dtype in zip(sides, side_types(operator.dtype), strict=True)
    )
    if operator.scales:
        a, b = (apply("mul", *pair) for pair in zip((a, b), operator.scales, strict=True))
    return a, b


def stored_reductions(operator: Operator) -> tuple[Reduction, ...]:
    """Those whose results a reference keeps whole. A chain's scores are too many for that."""
    return () if isinstance(operator, ChainOperator) else operator.earlier


def sampled_products(operator: Operator) -> list[Reduction]:
    """The matrix products that only the epilogue reads. A sample of outputs needs only a sample of their results."""
    terms = (operator.a, operator.b, *(each.term for each in operator.earlier))
    read = {load.tensor for term in terms for load in loads(term)}
    return [each for each in operator.earlier if each.is_matrix_product and each.result not in read]


def earlier_term(reduction: Reduction, operator: Operator) -> Expr:
    """The factors of a matrix product are rounded as its instruction takes them."""
    if not (reduction.product and reduction.is_matrix_product):
        return wrapped(reduction.term, operator)
    product = apply(reduction.product.combine, *operands(reduction.product))
    return wrapped(substitute(reduction.product.epilogue, {SUM.name: product}), operator)


def sum_bound(operator: Operator) -> SumBound:
    if not TYPES[operator.sum_type].is_float:
        return SumBound()
    accumulator = _BY_OPERAND_TYPE.get(_like(operator.dtype)) or _ACCUMULATORS[operator.sum_type]
    steps = _most_steps(operator) + _EXTRA_STEPS
    of_sum, of_norm = (
        accumulator.unit * (linear * steps + root * math.sqrt(steps))
        for linear, root in zip(accumulator.per_step, accumulator.per_root_step, strict=True)
    )
    for side, side_type in zip((operator.a, operator.b), side_types(operator.dtype), strict=True):
        if is_exact_in(side, stored_as(side_type)):
            continue  # Every loader rounds fp32 to tf32 just as the reference does.
        # Computed in fp32, an operand near a tie rounds the other way: a few terms move by a last place.
        roundings = [side_type, *(node.dtype for node in walk(side) if isinstance(node, Cast))]
        # An fp32 operand is not rounded again, so it keeps the whole error of its arithmetic.
        least = 4 * _FP32_SLACK[1] if operator.dtype == "fp32" else _FP64_SLACK[1]
        of_norm += max(least, *(4 * TYPES[dtype].unit_roundoff for dtype in roundings))
    return SumBound(of_sum, of_norm, accumulator.absolute_per_step * steps)


def is_float(expr: Expr, operator: Operator) -> bool:
    match expr:
        case Const():
            return isinstance(expr.value, float)
        case Var():
            # Loops have names in lower case.
            return TYPES[operator.sum_type].is_float if expr == SUM else expr.name.isupper()
        case Load():
            return TYPES[expr.tensor.dtype].is_float
        case Cast():
            return TYPES[expr.dtype].is_float
    if expr.op in LOGIC:
        return False
    if expr.op in ("div", *_MONOTONIC):
        return True
    return any(is_float(arg, operator) for arg in expr.args)


def _is_a_step(node: Expr) -> bool:
    if isinstance(node, Cast):
        return not TYPES[node.dtype].is_float
    return isinstance(node, Apply) and node.op in (*LOGIC, *ROUNDINGS)


def wrapped(expr: Expr, operator: Operator) -> Expr:
    """`expr` for a reference, which has 64-bit integers: its data wraps as it does in 32-bit registers.

    Floats of the loops alone are rounded as a kernel's are where they decide a step, as in T5's buckets.
    """

    def in_fp32(node: Expr) -> Expr:
        return Cast("fp32", node) if isinstance(node, Apply) and is_float(node, operator) else node

    def wrap(node: Expr) -> Expr:
        is_of_loops = not loads(node) and not any(name.isupper() for name in variables(node))
        if is_of_loops and _is_a_step(node) and operator.accumulate != "fp64":
            return rewrite(node, in_fp32)
        can_overflow = node == SUM or (
            isinstance(node, Apply) and node.op in ("add", "sub", "mul", "shift_left")
        )
        is_data = SUM.name in variables(node) or loads(node)
        return Cast("int32", node) if can_overflow and is_data and not is_float(node, operator) else node

    return rewrite(expr, wrap)


def expected_expression(operator: Operator) -> Expr:
    """The output before it is rounded to a float type."""
    value, dtype = wrapped(operator.epilogue, operator), operator.output.dtype
    if dtype == "fp8":
        return apply("min", apply("max", value, -largest_finite(dtype)), largest_finite(dtype))
    return value if TYPES[dtype].is_float else Cast(dtype, value)


def tolerance_expression(
    operator: Operator, expected: Expr, known: Mapping[Expr, Expr] | None = None
) -> Expr:
    """The bound on the sum, carried through `expected`, and then the rounding of the output."""
    errors = Errors(operator, known or {SUM: sum_bound(operator).of(SUM, NORM)})
    error, dtype = errors.of(expected), operator.output.dtype
    if not TYPES[dtype].is_float:
        return error
    relative = TYPES[dtype].unit_roundoff + errors.rounding
    return _add(error, _mul(Const(relative), _add(_abs(expected), error)), Const(smallest_subnormal(dtype)))


_EXACT = Const(0.0)
_MONOTONIC = ("exp", "log", "sqrt", "tanh", "erf", "sigmoid")


def _add(*terms: Expr) -> Expr:
    kept = [term for term in terms if term != _EXACT]
    return joined("add", kept) if kept else _EXACT


def _mul(left: Expr, right: Expr) -> Expr:
    return _EXACT if _EXACT in (left, right) else apply("mul", left, right)


def _abs(value: Expr) -> Expr:
    return apply("abs", value)


def _distance(left: Expr, right: Expr) -> Expr:
    return _abs(apply("sub", left, right))


class Errors:
    """Forward error analysis: for each node, a bound on how far a kernel's value is from the reference's."""

    def __init__(self, operator: Operator, known: Mapping[Expr, Expr]) -> None:
        """`known` has the bounds of the variables that are not exact."""
        self.operator = operator
        self.rounding, self.approximation = _FP64_SLACK if operator.accumulate == "fp64" else _FP32_SLACK
        self._known = dict(known)

    def of(self, node: Expr) -> Expr:
        if node not in self._known:
            self._known[node] = self._past_masks(node, self._derive(node))
        return self._known[node]

    def _past_masks(self, node: Expr, error: Expr) -> Expr:
        """A written infinity is exact, though its size would make a NaN of every bound that follows."""
        if (
            isinstance(node, Apply)
            and node.op in ("add", "sub", "mul", "div", *_MONOTONIC)
            and error != _EXACT
        ):
            for arg in node.args:
                if any(isinstance(each, Const) and math.isinf(each.value) for each in walk(arg)):
                    slack = apply("select", apply("eq", _abs(node), 1.0), self.approximation, 0.0)
                    error = apply("select", apply("eq", _abs(arg), math.inf), slack, error)
        return error

    def _derive(self, node: Expr) -> Expr:
        match node:
            case Load():
                return self._of_earlier_sum(node)
            case Cast():
                return self._through_monotonic(node, node.value)
            case Apply("select", (condition, taken, other)):
                return self._of_select(condition, taken, other)
            case Apply() if node.op in _MONOTONIC:
                size = _add(_abs(node), Const(1.0))
                if node.op == "exp":
                    size = _mul(node, _add(_abs(node.args[0]), Const(1.0)))
                slack = _mul(Const(self.approximation), node if node.op == "sqrt" else size)
                return _add(self._through_monotonic(node, node.args[0]), slack)
            case Apply() if node.op in ROUNDINGS:
                return self._through_monotonic(node, node.args[0])
            case Apply("abs", (value,)):
                return self.of(value)
            case Apply(_, (left, right)):
                return self._of_arithmetic(node, left, right)
        return _EXACT

    def _of_arithmetic(self, node: Apply, left: Expr, right: Expr) -> Expr:
        left_error, right_error = self.of(left), self.of(right)
        both = _add(left_error, right_error)
        rounding = _mul(Const(self.rounding), _abs(node)) if is_float(node, self.operator) else _EXACT
        if node.op in ("add", "sub"):
            return _add(both, rounding)
        if node.op == "mul":
            return _add(
                _mul(_add(_abs(left), left_error), right_error), _mul(_abs(right), left_error), rounding
            )
        if node.op == "div":
            smallest = apply("max", apply("sub", _abs(right), right_error), 1e-300)
            carried = apply("div", _add(left_error, _mul(_abs(node), right_error)), smallest)
            return _add(carried, _mul(Const(self.approximation), _abs(node)))
        if node.op in ("min", "max") or both == _EXACT:
            return both
        return apply("select", apply("lt", 0.0, both), math.inf, 0.0)  # A remainder or an xor can jump.

    def _through_monotonic(self, node: Cast | Apply, value: Expr) -> Expr:
        error = self.of(value)
        if error == _EXACT:
            return _EXACT
        ends: list[Expr] = [apply("sub", value, error), apply("add", value, error)]
        if isinstance(node, Apply) and node.op in ("log", "sqrt"):
            ends[0] = apply("max", ends[0], 0.0)
        moved = [Cast(node.dtype, end) if isinstance(node, Cast) else apply(node.op, end) for end in ends]
        return apply("max", *(_distance(end, node) for end in moved))

    def _of_select(self, condition: Expr, taken: Expr, other: Expr) -> Expr:
        """Where a comparison is too close to call, a kernel may take either branch."""
        errors = self.of(taken), self.of(other)
        settled: Expr = _EXACT if _add(*errors) == _EXACT else apply("select", condition, *errors)
        either = _add(_distance(taken, other), *errors)
        for node in walk(condition):
            if isinstance(node, Apply) and node.op in ("lt", "le", "eq", "ne"):
                doubt = _add(*map(self.of, node.args))
                if doubt != _EXACT:
                    settled = apply("select", apply("le", _distance(*node.args), doubt), either, settled)
        return settled

    def _of_earlier_sum(self, load: Load) -> Expr:
        """An earlier sum's norm is not kept, so its terms are taken to be about 1, as random inputs are."""
        for reduction in self.operator.earlier:
            if reduction.result == load.tensor and TYPES[load.tensor.dtype].is_float:
                root = math.sqrt(math.prod(loop.extent for loop in reduction.reduce))
                if reduction.product and reduction.is_matrix_product:
                    return sum_bound(reduction.product).of(load, Const(root))
                return _mul(Const(8 * self.rounding * root), _add(_abs(load), Const(root)))
        return _EXACT
