"""An operator, as read from its tensor expression."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..core import Tensor
from ._conditions import exact_division, split_guards
from ._expression import Expr, Load, Var, loads, variables

SUM = Var("SUM")  # An epilogue reads the finished sum through this variable.


@dataclass(frozen=True)
class Loop:
    name: str  # a lower-case ASCII identifier, unique within its operator
    extent: int


@dataclass(frozen=True)
class Reduction:
    """An earlier sum that the operator reads: result[spatial] = the sum over `reduce` of `term`, or the maximum."""

    result: Tensor  # fp32, fp64 or int32
    spatial: tuple[Loop, ...]
    reduce: tuple[Loop, ...]
    term: Expr
    reducer: str = "sum"  # or "max"
    # The same sum as an operator of its own, if its term has two factors that an instruction can multiply.
    product: Operator | None = field(default=None, compare=False)
    # It repeats the operator's own sum, of which a row statistic needs whole rows. An output's own element is here.
    main_place: tuple[Expr, ...] = ()

    @property
    def is_main(self) -> bool:
        return bool(self.main_place)

    @property
    def terms(self) -> int:
        """How many terms all its sums have together."""
        return math.prod(loop.extent for loop in self.spatial + self.reduce)

    @property
    def streamed_loads(self) -> list[Load]:
        """The distinct reads that move along the sum."""
        along = {loop.name for loop in self.reduce}
        return [load for load in dict.fromkeys(loads(self.term)) if variables(load) & along]

    @property
    def is_contraction(self) -> bool:
        """Whether it combines two reads, or uses an element many times. A row's mean or norm does neither."""
        streamed = self.streamed_loads if self.reducer == "sum" else []
        return len(streamed) > 1 or any(2 * load.tensor.size <= self.terms for load in streamed)

    @property
    def is_matrix_product(self) -> bool:
        """Whether it multiplies two factors, and uses the elements of one many times."""
        if self.product is None:
            return False
        spatial = {loop.name for loop in self.spatial if loop.extent > 1}
        return any(spatial - variables(side) for side in (self.product.a, self.product.b))


@dataclass(frozen=True)
class WorkloadSpec:
    """A workload's text, once it has been read and checked."""

    kind: str  # the library's operator, such as "conv2d"
    keys: Mapping[str, Any]  # the value of every key, defaults included
    epilogue: tuple[str, ...]
    name: str  # the canonical spelling

    @property
    def is_quantised(self) -> bool:
        """Whether scales follow its operands."""
        return any(self.keys.get(key, "none") != "none" for key in ("weights", "scaling"))

    @property
    def row_scales(self) -> tuple[str, ...]:
        """These inputs belong to the second operand, though only the epilogue reads them."""
        return ("w_scales",) if self.keys.get("scaling") == "row" else ()


@dataclass(frozen=True)
class Operator:
    """output[spatial] = epilogue(the sum over `reduce` of combine(a, b)), with producers inlined.

    The casts of `a` and `b` to `dtype`, and of the epilogue to the output's type, are implied.
    """

    name: str  # It is only shown and stored. Code that needs its parts reads `workload`.
    inputs: tuple[Tensor, ...]  # A call passes them in this order.
    output: Tensor
    spatial: tuple[Loop, ...]  # one for each axis of the output
    reduce: tuple[Loop, ...]
    a: Expr
    b: Expr
    dtype: str  # what the instruction multiplies
    accumulate: str
    combine: str = "mul"  # Single bits also allow "xor", and their "mul" is an "and".
    epilogue: Expr = SUM
    earlier: tuple[Reduction, ...] = ()  # They must run in this order.
    workload: WorkloadSpec | None = field(default=None, compare=False)  # A user's own operator has none.
    is_frozen: bool = False  # The tensors of `b` are constants, which a kernel may lay out once.
    # If there are any, `a` and `b` each have one: a float that multiplies it after its cast, and that stays the
    # same for whole instructions along the sum. The sums of such blocks are scaled, and then added in fp32.
    scales: tuple[Expr, ...] = ()

    @property
    def sum_type(self) -> str:
        """That of the whole sum. `accumulate` is the instruction's."""
        return "fp32" if self.scales else self.accumulate

    @property
    def frozen_inputs(self) -> tuple[Tensor, ...]:
        """Those that `b` alone reads, if they are constants."""
        own, others = (
            {load.tensor.name for each in exprs for load in loads(each)}
            for exprs in ((self.b, *self.scales[1:]), (self.a, *self.scales[:1], self.epilogue))
        )
        names = (own - others).union(self.workload.row_scales if self.workload else ())
        return tuple(tensor for tensor in self.inputs if self.is_frozen and tensor.name in names)

    @property
    def reduce_length(self) -> int:
        return math.prod(loop.extent for loop in self.reduce)

    @property
    def operations(self) -> int:
        """Each term of each contraction counts twice. Zeros that a transposed stride inserts do not."""
        strides = [found[1] for guard in split_guards(self.a)[0] if (found := exact_division(guard))]
        earlier_terms = sum(each.terms for each in self.earlier if each.is_contraction and not each.is_main)
        return 2 * (self.output.size * self.reduce_length // math.prod(strides) + earlier_terms)

    @property
    def traffic_bytes(self) -> int:
        """The bytes that move if each input is read once and the output is written once."""
        return sum(tensor.size_bytes for tensor in (*self.inputs, self.output))
