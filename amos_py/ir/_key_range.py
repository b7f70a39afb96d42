"""The range analysis of a mask: which keys of a row can have any weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..core import TYPES, InputError
from ._affine import Affine, Extents, as_limit
from ._bounds import check_reads
from ._conditions import conjuncts, negate
from ._evaluate import evaluate
from ._expression import (
    FUNCTIONS,
    Apply,
    Cast,
    Const,
    Expr,
    Load,
    Var,
    apply,
    joined,
    loads,
    substitute,
    variables,
    walk,
)
from ._operator import Loop
from ._value_range import value_range

Ranges = Mapping[str, tuple[Expr, Expr]]  # the lowest and the highest value of some loops

_FINITE_MASK = -1e7  # Beside any real score, one at or below this has no weight in fp32.
_MOST_SAMPLED_ROWS = 1 << 16
_FURTHEST_BOUND = 1 << 29  # It is past every key, and indices can be added to it within 32 bits.


@dataclass(frozen=True)
class KeyRange:
    """A row gives no weight to the keys before any of `firsts`, nor to those from any of `ends` on."""

    key: Loop
    firsts: tuple[Expr, ...]
    ends: tuple[Expr, ...]
    inside: Expr  # the score of the keys between them

    @property
    def first(self) -> Expr:
        return _fold("max", (Const(0), *self.firsts))

    @property
    def end(self) -> Expr:
        return _fold("min", (Const(self.key.extent), *self.ends))

    def hull(self, ranges: Ranges, reads_data: bool) -> tuple[Expr, Expr]:
        """The first key and the end of all the rows whose loops lie in these ranges."""
        first = _extreme(self.first, ranges, False, reads_data)
        end = _extreme(self.end, ranges, True, reads_data)
        assert first is not None and end is not None
        return first, end

    def share(self, extents: Extents) -> float:
        """How much of all the scores lies inside, at most."""
        names = sorted(variables(self.first) | variables(self.end), key=extents.__getitem__)
        others = {name: (Const(0), Const(extents[name] - 1)) for name in names[:-1]}
        rows = {
            name: np.linspace(0, extents[name] - 1, min(extents[name], _MOST_SAMPLED_ROWS), dtype=np.int64)
            for name in names[-1:]
        }
        first, end = (evaluate(bound, rows, {}) for bound in self.hull(others, reads_data=False))
        return float(np.mean(np.maximum(end - first, 0))) / self.key.extent


def key_range(score: Expr, key: Loop, extents: Extents, is_softmax: bool) -> KeyRange:
    """A softmax masks a score with minus infinity, and any other chain with zero."""
    if not is_softmax:
        return _Analysis(key, extents, lambda value: value == 0, through_sums=False).range_of(score)
    # A row whose scores are all the same finite number weighs every key alike, so it may skip none.
    analysis = _Analysis(key, extents, lambda value: value <= _FINITE_MASK)
    found = analysis.range_of(score)
    widths = [
        apply("sub", end, first)
        for first in (Const(0), *found.firsts)
        for end in (Const(key.extent), *found.ends)
    ]
    keeps_a_key = all(not loads(width) and value_range(width, extents)[0] >= 1 for width in widths)
    if analysis.found.is_exact and keeps_a_key and not _may_mask(found.inside):
        return found
    return _Analysis(key, extents, lambda value: value == -math.inf).range_of(score)


def _may_mask(score: Expr) -> bool:
    """A tensor may hold a mask, as one of padding does, and so may any term with a huge constant."""
    return any(
        isinstance(node, Load) or (isinstance(node, Const) and -10 * abs(node.value) <= _FINITE_MASK)
        for node in walk(score)
    )


def reads_safely(expr: Expr, extents: Extents) -> bool:
    """Whether its reads stay inside their tensors with no guard around it."""
    try:
        check_reads(expr, extents)
    except InputError:
        return False
    return True


def _fold(op: str, parts: Iterable[Expr]) -> Expr:
    return joined(op, dict.fromkeys(parts))


@dataclass(frozen=True)
class _Bounds:
    """A condition fails outside them. If they are exact, it holds inside."""

    firsts: tuple[Expr, ...] = ()
    ends: tuple[Expr, ...] = ()
    is_exact: bool = True

    def __and__(self, other: _Bounds) -> _Bounds:
        return _Bounds(self.firsts + other.firsts, self.ends + other.ends, self.is_exact and other.is_exact)

    def __or__(self, other: _Bounds) -> _Bounds:
        def outer(own: tuple[Expr, ...], others: tuple[Expr, ...], ops: tuple[str, str]) -> tuple[Expr, ...]:
            return (apply(ops[0], _fold(ops[1], own), _fold(ops[1], others)),) if own and others else ()

        has_no_gap = not (self.firsts or other.firsts) or not (self.ends or other.ends)
        return _Bounds(
            outer(self.firsts, other.firsts, ("min", "max")),
            outer(self.ends, other.ends, ("max", "min")),
            self.is_exact and other.is_exact and has_no_gap,
        )


_UNKNOWN = _Bounds(is_exact=False)


class _Analysis:
    def __init__(
        self, key: Loop, extents: Extents, is_mask: Callable[[float], bool], through_sums: bool = True
    ) -> None:
        self._key, self._extents = key, extents
        self._is_mask, self._through_sums = is_mask, through_sums
        self.found = _Bounds()

    def range_of(self, score: Expr) -> KeyRange:
        inside = self._unmasked(score)
        firsts, ends = (tuple(dict.fromkeys(each)) for each in (self.found.firsts, self.found.ends))
        return KeyRange(self._key, firsts, ends, inside)

    def _unmasked(self, node: Expr, scale: float = 1.0) -> Expr:
        """Follow the operations that hand a mask on, and take out the conditions that the bounds replace.

        The score has `scale` times the node.
        """
        match node:
            case Apply("select", (condition, kept, Const(value) as mask)) if self._is_mask(value * scale):
                return self._masked(condition, self._unmasked(kept, scale), mask)
            case Apply("select", (condition, Const(value) as mask, kept)) if self._is_mask(value * scale):
                return self._masked(self._negated(condition), self._unmasked(kept, scale), mask)
            case Apply("add", args) if self._through_sums:
                return _fold_sum([self._unmasked(arg, scale) for arg in args])
            case Apply("sub", (left, right)) if self._through_sums:
                return apply("sub", self._unmasked(left, scale), right)
            case Apply("mul", (inner, Const(factor))) | Apply("mul", (Const(factor), inner)) if factor > 0:
                return apply("mul", self._unmasked(inner, scale * factor), factor)
            case Apply("div", (inner, Const(divisor))) if divisor > 0:
                return apply("div", self._unmasked(inner, scale / divisor), divisor)
            case Cast(dtype, value) if TYPES[dtype].is_float:
                return Cast(dtype, self._unmasked(value, scale))
        return node

    def _masked(self, condition: Expr, kept: Expr, mask: Expr) -> Expr:
        unsolved = []
        for part in conjuncts(condition):
            bounds = self._solve(part)
            self.found &= bounds
            unsolved += [] if bounds.is_exact else [part]
        return apply("select", _fold("and", unsolved), kept, mask) if unsolved else kept

    def _negated(self, condition: Expr) -> Expr:
        return negate(condition) if self._is_integer(condition) else apply("not", condition)

    def _is_integer(self, expr: Expr) -> bool:
        def is_float(node: Expr) -> bool:
            match node:
                case Const():
                    return isinstance(node.value, float)
                case Var():
                    return node.name not in self._extents
                case Load():
                    return TYPES[node.tensor.dtype].is_float
                case Cast():
                    return TYPES[node.dtype].is_float
            return node.op != "abs" and node.op in ("div", *FUNCTIONS)

        return not any(map(is_float, walk(expr)))

    def _solve(self, condition: Expr) -> _Bounds:
        if not self._is_integer(condition) or not reads_safely(condition, self._extents):
            return _UNKNOWN
        if self._key.name not in variables(condition):
            return _Bounds(ends=(apply("select", condition, self._key.extent, 0),))
        match condition:
            case Apply("and", (left, right)):
                return self._solve(left) & self._solve(right)
            case Apply("or", (left, right)):
                return self._solve(left) | self._solve(right)
            case Apply("not", (Apply("and" | "or" | "not" | "lt" | "le" | "ne") as inner,)):
                return self._solve(negate(inner))
            case Apply("eq", (left, right)):
                return self._solve(apply("le", left, right)) & self._solve(apply("le", right, left))
        return self._solve_comparison(condition)

    def _solve_comparison(self, condition: Expr) -> _Bounds:
        names: dict[Expr, str] = {}
        limit = as_limit(condition, lambda term: names.setdefault(term, f"#{len(names)}"))
        if limit is None:
            return _UNKNOWN
        terms = {name: Var(name) for name, _ in limit.terms} | {name: term for term, name in names.items()}
        moving = [(name, value) for name, value in limit.terms if self._key.name in variables(terms[name])]
        if len(moving) != 1:
            return _UNKNOWN
        ((name, coefficient),) = moving
        size, rest = abs(coefficient), limit.without(name)
        # The term is at least the bound if it counts upwards, and else below it.
        rounded = rest * -1 + Affine((), size - 1) if coefficient > 0 else rest + Affine((), size)
        bound = substitute(rounded.expr(), terms | self._within_reach(rounded, terms))
        return self._bound(
            terms[name], bound if size == 1 else apply("floordiv", bound, size), coefficient > 0
        )

    def _within_reach(self, bound: Affine, terms: Mapping[str, Expr]) -> dict[str, Expr]:
        """A tensor may hold the largest integer to mean no limit, and a sum with that would wrap."""
        weights = {name: abs(value) for name, value in bound.terms if loads(terms[name])}
        if not weights or isinstance(bound.expr(), Var):
            return {}
        most = _FURTHEST_BOUND // sum(weights.values())
        return {
            name: apply("min", apply("max", terms[name], -most), most)
            for name in weights
            if max(map(abs, value_range(terms[name], self._extents))) > most
        }

    def _bound(self, term: Expr, bound: Expr, is_first: bool) -> _Bounds:
        match term:
            case Var():
                return _Bounds(firsts=(bound,)) if is_first else _Bounds(ends=(bound,))
            case Apply("floordiv", (inner, Const(divisor))) if divisor > 0:
                scaled = apply("mul", bound, divisor)
                return self._solve(apply("le", scaled, inner) if is_first else apply("lt", inner, scaled))
            case Apply("abs", (inner,)) if not is_first:
                return self._solve(apply("lt", inner, bound)) & self._solve(
                    apply("lt", apply("sub", 0, inner), bound)
                )
            case Apply("select", (Apply("le", (Const(0), inner)), same, Apply("sub", (Const(0), negated)))):
                # TVM spells the size of an integer so.
                return (
                    self._bound(apply("abs", inner), bound, is_first)
                    if inner == same == negated
                    else _UNKNOWN
                )
        return _UNKNOWN


def _fold_sum(parts: list[Expr]) -> Expr:
    kept = [part for part in parts if part != Const(0)]
    return Apply("add", tuple(kept)) if len(kept) > 1 else (kept or parts)[0]


def _extreme(expr: Expr, ranges: Ranges, is_high: bool, reads_data: bool) -> Expr | None:
    """A bound on `expr` in which none of those loops is left. It reads tensors only if `reads_data`."""

    def of(part: Expr, is_same_way: bool = True) -> Expr | None:
        return _extreme(part, ranges, is_high == is_same_way, reads_data)

    def if_known(op: str, *parts: Expr | None) -> Expr | None:
        known = [part for part in parts if part is not None]
        return apply(op, *known) if len(known) == len(parts) else None

    if variables(expr).isdisjoint(ranges) and (reads_data or not loads(expr)):
        return expr
    outwards, inwards = ("max", "min") if is_high else ("min", "max")
    match expr:
        case Var(name):
            return ranges[name][is_high]
        case Apply(op, (left, right)) if op == inwards:
            return if_known(op, of(left), of(right)) or of(left) or of(right)
        case Apply(op, (left, right)) if op in ("add", outwards):
            return if_known(op, of(left), of(right))
        case Apply("sub", (left, right)):
            return if_known("sub", of(left), of(right, False))
        case Apply("mul", (left, Const(factor))) | Apply("mul", (Const(factor), left)):
            return if_known("mul", of(left, factor >= 0), Const(factor))
        case Apply("floordiv", (left, Const(divisor))) if divisor > 0:
            return if_known("floordiv", of(left), Const(divisor))
        case Apply("floormod", (_, Const(divisor))) if divisor > 0:
            return Const(divisor - 1 if is_high else 0)
        case Apply("select", (_, taken, other)):
            return if_known(outwards, of(taken), of(other))
    return None
