"""The range analysis: which values an expression can take, whatever its tensors hold.

An index is read as an affine form, so that its terms cancel and its guards narrow it. Data is followed
through each operation as an interval.
"""

import math
from collections.abc import Iterator, Sequence

from ._affine import Affine, Extents, as_affine, as_limit
from ._arrays import INTEGER_RANGES
from ._conditions import conjuncts, negate
from ._expression import BITWISE, LOGIC, ROUNDINGS, Apply, Cast, Const, Expr, Load, Var, apply, walk

Interval = tuple[float, float]  # both ends included
_ANY: Interval = (-math.inf, math.inf)
_INTEGER_OPERATIONS = ("add", "sub", "mul", "floordiv", "floormod", "min", "max", "xor", "select", "abs")


def value_range(expr: Expr, extents: Extents, guards: Sequence[Expr] = ()) -> Interval:
    """Bounds on `expr` wherever the guards hold. The bounds need not be tight."""
    analysis = _Analysis(extents)
    return analysis.range_of(expr, list(analysis.limits(guards)))


def stays_within(expr: Expr, dtype: str, extents: Extents) -> bool:
    """Whether `expr` provably keeps to the range of an integer type."""
    return _is_inside(value_range(expr, extents), INTEGER_RANGES[dtype])


class _Analysis:
    """Its methods take `limits`, the affine forms that the guards around a node keep at zero or above."""

    def __init__(self, extents: Extents) -> None:
        self._extents = extents
        self._names: dict[Expr, str] = {}
        self._terms: dict[str, Expr] = {name: Var(name) for name in extents}

    def limits(self, guards: Sequence[Expr]) -> Iterator[Affine]:
        for guard in filter(self._is_index, guards):
            comparisons = [guard]
            if isinstance(guard, Apply) and guard.op == "eq":
                comparisons = [apply("le", *guard.args), apply("le", *reversed(guard.args))]
            yield from filter(None, (as_limit(each, self._name_of) for each in comparisons))

    def range_of(self, expr: Expr, limits: list[Affine]) -> Interval:
        form = as_affine(expr, self._name_of) if self._is_index(expr) else None
        if form is None:
            return self._of_node(expr, limits)
        return self._lowest(form, limits), -self._lowest(form * -1, limits)

    def _is_index(self, expr: Expr) -> bool:
        """Whether `expr` is exact arithmetic on loops. Floats round and data wraps, so neither cancels."""
        return all(
            (isinstance(node, Const) and isinstance(node.value, int))
            or (isinstance(node, Var) and node.name in self._extents)
            or (isinstance(node, Apply) and node.op in _INTEGER_OPERATIONS + BITWISE + LOGIC)
            for node in walk(expr)
        )

    def _name_of(self, term: Expr) -> str:
        name = self._names.setdefault(term, f"#{len(self._names)}")
        self._terms[name] = term
        return name

    def _lowest(self, form: Affine, limits: list[Affine]) -> float:
        """A form that is a positive multiple of a limit, plus a rest, is at least as large as that rest."""
        low = form.range_over(lambda name: self._of_node(self._terms[name], limits))[0]
        for position, limit in enumerate(limits):
            shares = [divmod(form.coefficients.get(name, 0), value) for name, value in limit.terms]
            for multiple in {multiple for multiple, left_over in shares if multiple > 0 and not left_over}:
                low = max(low, self._lowest(form - limit * multiple, limits[position + 1 :]))
        return low

    def _of_node(self, node: Expr, limits: list[Affine]) -> Interval:
        match node:
            case Const():
                return node.value, node.value
            case Var():
                return (0, self._extents[node.name] - 1) if node.name in self._extents else _ANY
            case Load():
                return INTEGER_RANGES.get(node.tensor.dtype, _ANY)
            case Cast() if node.dtype in INTEGER_RANGES:
                (low, high), whole = self.range_of(node.value, limits), INTEGER_RANGES[node.dtype]
                return (int(low), int(high)) if _is_inside((low, high), whole) else whole
            case Cast():
                return _ANY
            case Apply("select", (condition, taken, other)):
                first = self.range_of(taken, [*limits, *self.limits(conjuncts(condition))])
                second = self.range_of(other, [*limits, *self.limits(conjuncts(negate(condition)))])
                return min(first[0], second[0]), max(first[1], second[1])
        if node.op in LOGIC:
            return 0, 1
        result = _of_operation(node.op, [self.range_of(arg, limits) for arg in node.args])
        can_wrap = node.op in ("add", "sub", "mul", "abs", "shift_left") and not self._is_index(node)
        return _ANY if can_wrap and not _is_inside(result, INTEGER_RANGES["int32"]) else result


def _is_inside(inner: Interval, outer: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _of_operation(op: str, args: list[Interval]) -> Interval:
    left, right = args[0], args[-1]
    is_finite = all(map(math.isfinite, left + right))
    match op:
        case "min" | "max":
            pick = min if op == "min" else max
            return pick(left[0], right[0]), pick(left[1], right[1])
        case "add":
            return left[0] + right[0], left[1] + right[1]
        case "sub":
            return left[0] - right[1], left[1] - right[0]
        case "abs":
            return 0, max(-left[0], left[1])
        case "mul" if is_finite:
            corners = [x * y for x in left for y in right]
            return min(corners), max(corners)
        case "floordiv" if is_finite and right[0] > 0:
            corners = [x // y for x in left for y in right]
            return min(corners), max(corners)
        case "floormod" if right[0] > 0:
            return left if 0 <= left[0] <= left[1] < right[0] else (0, right[1] - 1)
        case _ if op in ROUNDINGS and is_finite:
            return math.floor(left[0]), math.ceil(left[1])
        case "shift_left" | "shift_right" if is_finite and _is_inside(right, (0, 31)):
            powers = (1 << int(right[0]), 1 << int(right[1]))
            return _of_operation("mul" if op == "shift_left" else "floordiv", [left, powers])
        case "bit_and" if max(left[0], right[0]) >= 0:
            return 0, min(high for low, high in args if low >= 0)
        case "xor" | "bit_and" | "bit_or" if is_finite:
            limit = 1 << max(int(max(bound, -bound - 1)).bit_length() for bound in left + right)
            return (0 if min(left + right) >= 0 else -limit), limit - 1
    return _ANY
