"""What a reference adds up along the keys of a chain, and how far a correct kernel may be from that.

It takes two passes, as the formula does: the first finds a row's maximum, and the second adds. The weights are not
rounded, since a kernel rounds them against a maximum that still grows. Each has a doubt instead.
"""

import dataclasses
import math
from dataclasses import dataclass

from ..core import TYPES
from ..ir import (
    PRODUCT,
    ROW_MAX,
    ROW_SUM,
    SUM,
    TERM,
    Cast,
    ChainOperator,
    Const,
    Expr,
    Var,
    apply,
    smallest_subnormal,
)
from ._tolerance import NORM, Errors, expected_expression, operands, sum_bound, tolerance_expression, wrapped

PRODUCT_NORM = Var("PRODUCT_NORM")  # the square root of the sum of the first product's squared terms
ROW_DOUBT = Var("ROW_DOUBT")  # the sum of `summand_doubt`
_HARD_BOUND_MARGIN = 2.0  # Doubts add as squares, and a few errors of full size may share their sign.
# Only a huge finite mask has more. fp32 then drops the score that it is added to, and so does the reference.
_LARGEST_SCORE_DOUBT = 1.0


@dataclass(frozen=True)
class ChainTerms:
    query: Expr
    keys: Expr
    value: Expr
    score: Expr  # It reads PRODUCT.
    term: Expr  # It reads ROW_MAX too.
    # These read TERM, PRODUCT and PRODUCT_NORM. NORM is the root of the sum of (weight_doubt x value) squared.
    weight: Expr
    weight_doubt: Expr
    summand: Expr
    summand_doubt: Expr
    # These read SUM, NORM, ROW_MAX, ROW_SUM and ROW_DOUBT.
    expected: Expr
    tolerance: Expr


def chain_terms(operator: ChainOperator) -> ChainTerms:
    chain = operator.chain
    query, keys = operands(dataclasses.replace(chain.product, a=operator.factors[0], b=operator.factors[1]))
    second = dataclasses.replace(
        operator, a=Cast(operator.dtype, TERM), b=chain.value, epilogue=operator.finished
    )
    score, weight, summand = (
        wrapped(each, operator) for each in (chain.score, chain.weight, chain.summand or TERM)
    )

    of_scores = Errors(second, {PRODUCT: sum_bound(chain.product).of(PRODUCT, PRODUCT_NORM)})
    term, term_doubt = score, of_scores.of(score)
    if chain.is_softmax:
        is_huge = apply("lt", _LARGEST_SCORE_DOUBT / of_scores.rounding, apply("abs", score))
        score = apply("select", is_huge, Cast("fp32", score), score)
        term = apply("exp", apply("sub", score, ROW_MAX))
        growth = apply("exp", apply("min", term_doubt, _LARGEST_SCORE_DOUBT))
        # One fast exponential makes the term, and others rescale it.
        term_doubt = apply("mul", TERM, apply("sub", growth, 1 - 2 * of_scores.approximation))
    of_terms, bound = Errors(second, {TERM: term_doubt}), sum_bound(second)

    def where_weighed(doubt: Expr) -> Expr:
        return apply("select", apply("ne", TERM, 0.0), doubt, 0.0) if chain.is_softmax else doubt

    rounding = apply("mul", apply("abs", weight), bound.of_norm)
    rounding = apply("add", rounding, 2 * smallest_subnormal(operator.dtype))
    weight_doubt = apply("add", rounding, apply("mul", of_terms.of(weight), _HARD_BOUND_MARGIN))
    adding = apply("mul", apply("abs", summand), 8 * of_terms.rounding * math.sqrt(operator.key.extent))

    # Equal weights all round the same way, so one rounding of the whole sum is allowed too.
    of_sum = Const(bound.of_sum + TYPES[operator.dtype].unit_roundoff)
    totals: dict[Expr, Expr] = {
        SUM: apply("add", apply("mul", apply("abs", SUM), of_sum), NORM),
        ROW_SUM: ROW_DOUBT,
    }
    expected = expected_expression(second)
    return ChainTerms(
        query,
        keys,
        operands(second)[1],
        score,
        term,
        weight,
        where_weighed(weight_doubt),
        summand,
        where_weighed(apply("add", adding, of_terms.of(summand))),
        expected,
        tolerance_expression(second, expected, totals),
    )
