"""Finds out whether all the sums of an operator can share one pass over the rows of one operand."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....core import TYPES
from ....ir import (
    SUM,
    ChainOperator,
    Expr,
    Load,
    Loop,
    Operator,
    Reduction,
    Var,
    loads,
    reads_safely,
    replaced,
    rewrite,
    substitute,
    variables,
)
from ...mapping._access import access_of
from ...mapping._applier import UnfitError, VirtualMapping, require
from ...mapping._axis import volume
from ...mapping._contraction import contraction_of
from .._rings import Source

STAGED = Var("STAGED")  # the element of the shared operand's tensor, as it lies in shared memory
MOST_COLUMNS = 256  # One instruction makes those of all the products.
FEWEST_COLUMNS = 16


@dataclass(frozen=True)
class Statistic:
    """A sum or a maximum along each row: of the shared operand, or of the products."""

    name: Var
    term: Expr
    reducer: str


def sibling_sums(operator: Operator) -> SiblingSums | None:
    if operator.earlier and not isinstance(operator, ChainOperator):
        for side in "ab":
            with contextlib.suppress(UnfitError):
                return SiblingSums(operator, side)
    return None


class SiblingSums:
    """The operand on that side gives a tile's rows. Each product has weights of its own, which give the columns."""

    def __init__(self, operator: Operator, side: str) -> None:
        require(
            TYPES[operator.dtype].bits == 16 and operator.accumulate == "fp32", "the sums are of another type"
        )
        found = contraction_of(operator)
        require(
            (found.spatial, found.reduce) == (operator.spatial, operator.reduce), "an operand divides a loop"
        )
        self.operator, self.extents = operator, found.extents
        own, other = "ij" if side == "a" else "ji"
        self._row_loops = {loop.name for loop in (*found.classes[own], *found.classes["batch"])}
        self.rows, self.columns, self.depth, self.batch = (
            tuple(loop for loop in found.classes[axis] if loop.extent > 1)
            for axis in (own, other, "k", "batch")
        )
        require(self.columns, "the product has no columns")
        self._earlier = {each.result: each for each in operator.earlier}
        self._known: dict[Load, Expr] = {}
        self.before: list[Statistic] = []  # Each reads only those ahead of it, as does each of `after`.
        self.after: list[Statistic] = []
        self._products: dict[Expr, Var] = {}  # by their weights

        shared, weights = (operator.a, operator.b) if side == "a" else (operator.b, operator.a)
        self._shared = self._local(shared)
        self._products[self._local(weights)] = SUM
        self.epilogue = self._local(operator.epilogue)
        self.products = list(self._products.values())
        require(
            all(variables(each) <= self.extents.keys() for each in self._products), "weights need a statistic"
        )
        self.weights = [Source.of(each, self.extents, operator.dtype) for each in self._products]
        self._choose_staged()
        widest = volume(self.columns) if self.after else FEWEST_COLUMNS
        require(
            -(-widest // FEWEST_COLUMNS) * FEWEST_COLUMNS * len(self.products) <= MOST_COLUMNS,
            "no tile has whole rows",
        )
        output = access_of(found.output, self.extents)
        assert output is not None
        self.output = output

    @property
    def mapping(self) -> VirtualMapping:
        i, j, k = (tuple(loop.name for loop in loops) for loops in (self.rows, self.columns, self.depth))
        return VirtualMapping(i, j, k)

    @property
    def sweeps(self) -> list[list[Statistic]]:
        """The statistics that each pass over the rows takes. The last pass is the products' own."""
        numbers: dict[str, int] = {}
        for each in self.before:
            numbers[each.name.name] = (
                max((numbers.get(name, -1) for name in variables(each.term)), default=-1) + 1
            )
        needed = variables(self.operand).union(*(variables(each.term) for each in self.before))
        last = max((number for name, number in numbers.items() if name in needed), default=-1) + 1
        numbers = {name: number if name in needed else last for name, number in numbers.items()}
        return [
            [each for each in self.before if numbers[each.name.name] == number] for number in range(last + 1)
        ]

    def _choose_staged(self) -> None:
        """A tensor that the operand reads element by element goes through shared memory, and the rest follows it."""
        loops = {loop.name for loop in (*self.rows, *self.depth)}
        whole = (
            load
            for load in loads(self._shared)
            if load.tensor.dtype == self.operator.dtype
            and loops <= variables(load)
            and reads_safely(load, self.extents)
        )
        staged: Expr = next(whole, self._shared)
        require(
            variables(staged) <= self.extents.keys(),
            "the operand needs a statistic, and has no tensor to stage",
        )

        self.staged = Source.of(staged, self.extents, self.operator.dtype)
        self.operand = replaced(self._shared, staged, STAGED)
        if isinstance(staged, Load):
            self.before = [replace(each, term=replaced(each.term, staged, STAGED)) for each in self.before]

    def _local(self, expr: Expr) -> Expr:
        """The expression with a variable in the place of each earlier result."""

        def local(node: Expr) -> Expr:
            if not isinstance(node, Load) or node.tensor not in self._earlier:
                return node
            if node not in self._known:
                reduction = self._earlier[node.tensor]
                is_product = reduction.is_main or not variables(node) <= self._row_loops
                self._known[node] = (self._product if is_product else self._statistic)(reduction, node)
            return self._known[node]

        return rewrite(expr, local)

    def _in_our_loops(self, expr: Expr, reduction: Reduction, read: Load, along: Sequence[Loop]) -> Expr:
        own = [loop for loop in reduction.reduce if loop.extent > 1]
        require([loop.extent for loop in own] == [loop.extent for loop in along], "the sums differ in length")
        values = {loop.name: index for loop, index in zip(reduction.spatial, read.indices, strict=True)}
        units = zip(reduction.reduce, self.operator.reduce, strict=False)
        values |= {old.name: Var(new.name) for old, new in units if old.extent == 1}
        values |= {old.name: Var(new.name) for old, new in zip(own, along, strict=True)}
        return self._local(substitute(expr, values))

    def _product(self, reduction: Reduction, read: Load) -> Expr:
        product, along = reduction.product, [loop for loop in self.operator.reduce if loop.extent > 1]
        require(
            self._products and product and product.dtype == self.operator.dtype, "a product feeds another"
        )
        assert product
        a, b, finished = (
            self._in_our_loops(each, reduction, read, along)
            for each in (product.a, product.b, product.epilogue)
        )
        require(self._shared in (a, b), "two products share no operand")
        weights = b if a == self._shared else a
        require(
            variables(weights).isdisjoint(loop.name for loop in self.rows), "weights change along the rows"
        )
        return substitute(
            finished, {SUM.name: self._products.setdefault(weights, Var(f"SUM{len(self._products)}"))}
        )

    def _statistic(self, reduction: Reduction, read: Load) -> Expr:
        require(
            TYPES[reduction.result.dtype].is_float and reduction.result.bits == 32,
            "a statistic is not in fp32",
        )
        is_after = self._reads_a_product(reduction)
        along = self.columns if is_after else [loop for loop in self.operator.reduce if loop.extent > 1]
        term = self._in_our_loops(reduction.term, reduction, read, along)
        name = Var(f"STATISTIC{len(self.before) + len(self.after)}")
        (self.after if is_after else self.before).append(Statistic(name, term, reduction.reducer))
        return name

    def _reads_a_product(self, reduction: Reduction) -> bool:
        """A product's result is as large as the output, and a statistic's is smaller."""
        read = (self._earlier[load.tensor] for load in loads(reduction.term) if load.tensor in self._earlier)
        return any(
            each.result.size == self.operator.output.size or self._reads_a_product(each) for each in read
        )
