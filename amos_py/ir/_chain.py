"""A chain: a product whose results, the scores, become the weights of a second product."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import TYPES, Tensor, cached_property
from ._conditions import ZERO
from ._expression import Expr, Load, Var, apply, loads, substitute, variables
from ._key_range import KeyRange, key_range
from ._operator import Loop, Operator, Reduction

PRODUCT = Var("PRODUCT")  # A score reads the first product through this variable.
TERM = Var("TERM")  # In a softmax it is exp(score - ROW_MAX), and otherwise the score itself.
ROW_MAX, ROW_SUM = Var("ROW_MAX"), Var("ROW_SUM")
# A row's maximum starts here, as TVM's does. It is finite, so a row of masks has no infinity to subtract.
LOWEST_SCORE = float(np.finfo(np.float32).min)
_MOST_FUSED_WIDTH = 256  # A thread's registers hold its share of so many columns.


@dataclass(frozen=True)
class Chain:
    """output = epilogue(SUM, ROW_SUM, ROW_MAX), where SUM adds weight x value along the key, and ROW_SUM the summand.

    In this form the terms of a softmax can be rescaled whenever a larger score turns up, so one pass does.
    A row with every score masked has a SUM of 0, a ROW_SUM of 1 and a ROW_MAX of 0, and so gives zeros.
    """

    product: Operator  # the first one, with loops of its own
    place: tuple[Expr, ...]  # a score reads that element of it
    score: Expr
    is_softmax: bool
    weight: Expr
    summand: Expr | None
    value: Expr
    epilogue: Expr


@dataclass(frozen=True, kw_only=True)
class ChainOperator(Operator):
    """The fields of `Operator` hold the formula as it was written, and `chain` the same in its online form."""

    chain: Chain

    @staticmethod
    def of(operator: Operator, chain: Chain) -> ChainOperator:
        return ChainOperator(**_fields(operator), chain=chain)

    @property
    def key(self) -> Loop:
        return self.reduce[0]

    @cached_property
    def extents(self) -> dict[str, int]:
        return {loop.name: loop.extent for loop in (*self.spatial, self.key, *self.chain.product.reduce)}

    @cached_property
    def factors(self) -> tuple[Expr, Expr]:
        """The first product's operands in the loops of the output: the queries, then the keys."""
        product = self.chain.product
        values = {loop.name: index for loop, index in zip(product.spatial, self.chain.place, strict=True)}
        a, b = (substitute(side, values) for side in (product.a, product.b))
        return (b, a) if self.key.name in variables(a) else (a, b)

    @cached_property
    def columns(self) -> tuple[Loop, ...]:
        """The loops along which only the values change."""
        chain = self.chain
        weighing = (*self.factors, chain.score, chain.weight, chain.summand or TERM)
        names = variables(chain.value).difference(*map(variables, weighing))
        return tuple(loop for loop in self.spatial if loop.name in names)

    @cached_property
    def column_count(self) -> int:
        return math.prod(loop.extent for loop in self.columns)

    @cached_property
    def key_range(self) -> KeyRange:
        return key_range(self.chain.score, self.key, self.extents, self.chain.is_softmax)

    @cached_property
    def key_counts(self) -> set[Tensor]:
        """The tensors that say where a row's keys end, as the lengths of sequences do."""
        return {load.tensor for load in loads(self.key_range.end) if load.tensor.dtype == "int32"}

    @property
    def obstacle(self) -> str | None:
        """Why no card can compute it in one kernel."""
        product = self.chain.product
        if TYPES[self.dtype].bits != 16 or product.dtype != self.dtype:
            return "its two products are not both in fp16 or both in bf16"
        if self.accumulate != "fp32":
            return "its sums are not in fp32"
        if self.column_count > _MOST_FUSED_WIDTH:
            return f"its output has more than {_MOST_FUSED_WIDTH} columns"
        if product.reduce_length > _MOST_FUSED_WIDTH:
            return f"its first product sums more than {_MOST_FUSED_WIDTH} terms"
        return None

    @cached_property
    def operations(self) -> int:  # type: ignore[override]
        """The scores that a mask rules out do not count."""
        scores = self.output.size // self.column_count * self.key.extent
        kept = max(round(scores * self.key_range.share(self.extents)), 1)
        return 2 * kept * (self.column_count + self.chain.product.reduce_length)

    def in_steps(self) -> Operator:
        """The same chain with the scores and each row's statistics as tensors, for a kernel each."""
        chain, product = self.chain, self.chain.product
        rows = tuple(loop for loop in self.spatial if loop not in self.columns) or (Loop("row_", 1),)
        scores = Reduction(
            product.output, product.spatial, product.reduce, apply("mul", product.a, product.b)
        )
        earlier = [dataclasses.replace(scores, product=product)]

        def statistic(name: str, term: Expr, reducer: str) -> Load:
            result = Tensor(name, tuple(loop.extent for loop in rows), product.output.dtype)
            earlier.append(Reduction(result, rows, self.reduce, term, reducer))
            return Load(result, tuple(Var(each.name) if each.extent > 1 else ZERO for each in rows))

        term = substitute(chain.score, {PRODUCT.name: Load(product.output, chain.place)})
        totals: dict[str, Expr] = {}
        if chain.is_softmax:
            totals[ROW_MAX.name] = statistic("row_max_", term, "max")
            term = apply("exp", apply("sub", term, totals[ROW_MAX.name]))
        if chain.summand:
            totals[ROW_SUM.name] = statistic("row_sum_", substitute(chain.summand, {TERM.name: term}), "sum")
        changes: dict[str, Any] = {
            "a": substitute(chain.weight, {TERM.name: term}),
            "b": chain.value,
            "epilogue": substitute(self.finished, totals),
            "earlier": tuple(earlier),
        }
        return Operator(**_fields(self) | changes)

    @cached_property
    def finished(self) -> Expr:
        """The epilogue, on the statistics of a row as they are found."""
        chain = self.chain
        if not (chain.is_softmax and chain.summand):
            return chain.epilogue
        is_empty = apply("eq", ROW_SUM, 0.0)
        stand_ins = {ROW_SUM: 1.0, ROW_MAX: 0.0}
        return substitute(
            chain.epilogue,
            {name.name: apply("select", is_empty, value, name) for name, value in stand_ins.items()},
        )


def _fields(operator: Operator) -> dict[str, Any]:
    return {field.name: getattr(operator, field.name) for field in dataclasses.fields(Operator)}
