"""Recognises a chain in an operator, and rewrites its softmax into the online form.

A term exp(score - shift) equals exp(score - maximum) x exp(maximum - shift). The second factor is the same all
along the row, so it leaves the sum, and with it every division by the row's sum.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

from ..core import TYPES, Tensor
from ..ir import (
    PRODUCT,
    ROW_MAX,
    ROW_SUM,
    SUM,
    TERM,
    Apply,
    Cast,
    Chain,
    ChainOperator,
    Const,
    Expr,
    Load,
    Operator,
    Reduction,
    Var,
    apply,
    conjuncts,
    joined,
    loads,
    replaced,
    rewrite,
    substitute,
    variables,
    walk,
)

_WRITTEN = {"max": Var("WRITTEN_MAX"), "sum": Var("WRITTEN_SUM")}  # the statistics as the user defined them
_STATISTICS = {each.name for each in _WRITTEN.values()}
_ONE = Const(1.0)
_NEVER_LARGEST = -1e4  # A mask so low is taken never to be the maximum of a row that has any score.
_SAME_SCALE = 1e-6  # Two spellings of one constant may differ by so much in fp32.


class _NoChain(Exception):
    """The operator stays a list of sums."""


def with_chain(operator: Operator) -> Operator:
    try:
        found = ChainOperator.of(operator, _ChainReader(operator).chain())
    except _NoChain:
        return operator
    is_along_key = [found.key.name in variables(side) for side in found.factors]
    # Only a maximum has a use for the online form where it cannot be fused: that defines its empty rows.
    is_worth_it = has_a_maximum(operator) or not found.obstacle
    return found if is_along_key == [False, True] and is_worth_it else operator


def has_a_maximum(operator: Operator) -> bool:
    return any(each.reducer == "max" for each in operator.earlier)


def _require(condition: object) -> None:
    if not condition:
        raise _NoChain


@dataclass
class _Factors:
    """A product that is zero unless its guards hold."""

    factors: list[Expr] = field(default_factory=list)
    guards: list[Expr] = field(default_factory=list)

    def add(self, node: Expr) -> "_Factors":
        """Casts between the factors only round, and the kernel rounds each weight once, at the end."""
        match node:
            case Cast(dtype, value) if TYPES[dtype].is_float and _STATISTICS & variables(value):
                self.add(value)
            case Apply("mul", (left, right)):
                self.add(left).add(right)
            case Apply("div", (left, right)):
                self.add(left).factors.append(apply("div", _ONE, right))
            case Apply("select", (condition, kept, Const(0))) if _STATISTICS & variables(kept):
                self.guards += conjuncts(condition)
                self.add(kept)
            case Apply("select", (condition, Const(0), kept)) if _STATISTICS & variables(condition):
                self.guards.append(apply("not", condition))
                self.add(kept)
            case _ if node != _ONE:
                self.factors.append(node)
        return self


def _guarded(guards: list[Expr], factors: list[Expr]) -> Expr:
    product = joined("mul", factors)
    return apply("select", joined("and", guards), product, 0.0) if guards else product


def _scaled(expr: Expr, factor: float) -> Expr:
    return expr if factor == 1 else apply("mul", expr, factor)


def _linear(node: Expr, factor: float, into: defaultdict[Expr, float]) -> defaultdict[Expr, float]:
    """Add so many times `node` to a sum of multiples of terms."""
    match node:
        case Cast(dtype, value) if TYPES[dtype].is_float and _STATISTICS & variables(value):
            _linear(value, factor, into)
        case Apply("add" | "sub" as op, (left, right)):
            _linear(right, factor if op == "add" else -factor, _linear(left, factor, into))
        case Apply("mul", (other, Const(number))) | Apply("mul", (Const(number), other)):
            _linear(other, factor * number, into)
        case Apply("div", (other, Const(number))) if number:
            _linear(other, factor / number, into)
        case _:
            into[node] += factor
    return into


@dataclass(frozen=True)
class _OnlineTerm:
    """A term as `of_row` x `along_key`, where the second reads TERM."""

    score: Expr
    scale: float  # the score is so many times what the user took the maximum of
    along_key: Expr
    of_row: Expr


class _ChainReader:
    def __init__(self, operator: Operator) -> None:
        _require(len(operator.reduce) == 1 and TYPES[operator.accumulate].is_float)
        self._operator, self._key = operator, operator.reduce[0]
        self._earlier = {each.result: each for each in operator.earlier}
        self._first = next((each for each in operator.earlier if not self._reads_earlier(each.term)), None)
        self._reads: dict[Tensor, Load] = {}
        self._terms: dict[str, Expr] = {}  # of the row's statistics, by their reducers

    def chain(self) -> Chain:
        operator, first = self._operator, self._first
        if first is None or first.product is None or first.is_main:
            raise _NoChain
        weights, value = (
            (operator.a, operator.b) if self._reads_earlier(operator.a) else (operator.b, operator.a)
        )
        _require(self._reads_earlier(weights) and not self._reads_earlier(value))
        _require(self._key.name in variables(value))
        weights, epilogue = self._local(weights), self._local(operator.epilogue)
        _require(PRODUCT.name in variables(weights) - variables(epilogue))
        product, place = replace(first.product, epilogue=SUM), self._reads[first.result].indices
        summand = self._terms.get("sum")
        if summand and "max" not in self._terms:
            weights, summand = self._with_a_shift(weights, summand)
        if "max" not in self._terms:
            _require(not _STATISTICS & variables(weights) and summand in (None, weights))
            epilogue = substitute(epilogue, {_WRITTEN["sum"].name: ROW_SUM})
            return Chain(product, place, weights, False, TERM, summand and TERM, value, epilogue)

        weight, counted = self._online(weights), self._online(summand or weights)
        _require((weight.score, weight.scale) == (counted.score, counted.scale))
        epilogue = substitute(epilogue, {SUM.name: _times(SUM, weight.of_row)})
        epilogue = substitute(epilogue, {_WRITTEN["sum"].name: _times(ROW_SUM, counted.of_row)})
        epilogue = substitute(epilogue, {_WRITTEN["max"].name: _scaled(ROW_MAX, 1 / weight.scale)})
        summand = counted.along_key if summand else TERM
        return Chain(product, place, weight.score, True, weight.along_key, summand, value, epilogue)

    def _with_a_shift(self, weights: Expr, summand: Expr) -> tuple[Expr, Expr]:
        """A softmax that is written with no maximum gets one, which keeps its weights within 16 bits."""
        largest = _WRITTEN["max"]
        for node in walk(summand):
            if isinstance(node, Apply) and node.op == "exp" and PRODUCT.name in variables(node):
                (score,) = node.args
                shifted = apply("exp", apply("sub", score, largest))
                new = [
                    replaced(each, node, apply("mul", shifted, apply("exp", largest)))
                    for each in (weights, summand)
                ]
                of_weights, of_summand = (_Factors().add(each) for each in new)
                if all(
                    [factor for factor in each.factors if PRODUCT.name in variables(factor)] == [shifted]
                    for each in (of_weights, of_summand)
                ):
                    guards = [each for each in of_summand.guards if each in of_weights.guards]
                    self._terms["max"] = (
                        apply("select", joined("and", guards), score, -math.inf) if guards else score
                    )
                    return new[0], new[1]
        return weights, summand

    def _reads_earlier(self, expr: Expr) -> bool:
        return any(load.tensor in self._earlier for load in loads(expr))

    def _local(self, expr: Expr) -> Expr:
        """The expression with a variable in the place of each earlier result."""

        def local(node: Expr) -> Expr:
            if not isinstance(node, Load) or node.tensor not in self._earlier:
                return node
            reduction, is_new = self._earlier[node.tensor], node.tensor not in self._reads
            _require(self._reads.setdefault(node.tensor, node) == node)
            if reduction is self._first and reduction.product:
                own = self._in_our_loops(reduction.product.epilogue, reduction, node)
                return substitute(own, {SUM.name: PRODUCT})
            if is_new:
                self._read_statistic(reduction, node)
            return _WRITTEN[reduction.reducer]

        return rewrite(expr, local)

    def _read_statistic(self, reduction: Reduction, read: Load) -> None:
        _require([loop.extent for loop in reduction.reduce] == [self._key.extent])
        _require(self._key.name not in variables(read))
        term = self._in_our_loops(reduction.term, reduction, read)
        term = self._local(substitute(term, {reduction.reduce[0].name: Var(self._key.name)}))
        _require(reduction.reducer not in self._terms)
        self._terms[reduction.reducer] = term

    @staticmethod
    def _in_our_loops(expr: Expr, reduction: Reduction, read: Load) -> Expr:
        return substitute(
            expr, {loop.name: at for loop, at in zip(reduction.spatial, read.indices, strict=True)}
        )

    def _moves(self, expr: Expr) -> bool:
        return not variables(expr).isdisjoint((self._key.name, PRODUCT.name))

    def _online(self, term: Expr) -> _OnlineTerm:
        found = _Factors().add(term)
        moving = [factor for factor in found.factors if self._moves(factor)]
        of_row = [factor for factor in found.factors if not self._moves(factor)]
        shifted = [factor for factor in moving if _STATISTICS & variables(factor)]
        match shifted:
            case [Apply("exp", (exponent,))]:
                along_key = [factor for factor in moving if factor not in shifted]
            case _:
                raise _NoChain
        _require(not _STATISTICS & variables(self._terms["max"]))
        # A guard on the row's statistics alone keeps an empty row from dividing by zero.
        row_guards = [
            each for each in found.guards if _STATISTICS & variables(each) and not self._moves(each)
        ]
        score, guards = self._terms["max"], [each for each in found.guards if each not in row_guards]
        # A mask may stand around the exponential, and again inside the maximum.
        match score:
            case Apply("select", (condition, kept, Const(mask))) if mask <= _NEVER_LARGEST and set(
                conjuncts(condition)
            ) <= set(guards):
                scale, rest = self._shift(exponent, kept)
                score = apply("select", condition, _scaled(kept, scale), -math.inf)
                guards = [guard for guard in guards if guard not in conjuncts(condition)]
            case _:
                scale, rest = self._shift(exponent, score)
                score = _scaled(score, scale)
        weight = _guarded(guards, [TERM, *along_key])
        _require(variables(weight).isdisjoint((*_STATISTICS, PRODUCT.name)))
        return _OnlineTerm(score, scale, weight, _guarded(row_guards, [*of_row, *rest]))

    def _shift(self, exponent: Expr, maximised: Expr) -> tuple[float, list[Expr]]:
        """The scale for which the exponent is scale x (maximised - its maximum) + x, and exp(x) unless x is 0."""
        wanted, offered = (_linear(each, 1.0, defaultdict(float)) for each in (exponent, maximised))
        leading = next((term for term, factor in offered.items() if factor and self._moves(term)), None)
        scale = wanted[leading] / offered[leading] if leading else 0.0
        _require(scale > 0)
        offered[_WRITTEN["max"]] -= 1
        rest = [
            _scaled(term, wanted[term] - scale * offered[term])
            for term in {**wanted, **offered}
            if not math.isclose(wanted[term], scale * offered[term], rel_tol=_SAME_SCALE)
        ]
        _require(not any(map(self._moves, rest)))
        return scale, [apply("exp", joined("add", rest))] if rest else []


def _times(value: Expr, factor: Expr) -> Expr:
    return value if factor == _ONE else apply("mul", value, factor)
