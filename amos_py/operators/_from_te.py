"""From a TVM tensor expression to an operator."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..core import MOST_EPILOGUE_DEPTH, MOST_OPERAND_DEPTH, TYPES, InputError, Tensor
from ..ir import (
    ACCUMULATORS,
    OUTPUT_TYPES,
    SUM,
    Cast,
    ChainOperator,
    Const,
    Expr,
    Load,
    Loop,
    Operator,
    Reduction,
    Var,
    apply,
    check_reads,
    depth,
    describe,
    fingerprint,
    guarded,
    loads,
    operand_type,
    replaced,
    side_types,
    variables,
)
from ._block_scales import with_block_scales
from ._chain_reader import has_a_maximum, with_chain
from ._packed_words import inputs_with_fields_marked

if TYPE_CHECKING:
    from tvm import te

    from ._te_reader import Scope, TeReader


def from_te(
    output: te.Tensor,
    *,
    dtype: str | None = None,
    inputs: Sequence[te.Tensor] | None = None,
    name: str | None = None,
) -> Operator:
    """The operator that computes `output`: sums of products and maxima, with elementwise work around them.

    `dtype` is what the instruction multiplies; by default, the narrowest type that holds the factors.
    `inputs` orders the placeholders; by default the operands' come first, each at its first use.
    """
    try:
        operator = with_block_scales(lambda wanted: _read_with_chain(output, wanted, inputs), dtype)
    except RecursionError:
        raise _too_deep("the expression", MOST_OPERAND_DEPTH) from None
    if (
        max(map(depth, (operator.a, operator.b, *(each.term for each in operator.earlier))))
        > MOST_OPERAND_DEPTH
    ):
        raise _too_deep("an operand", MOST_OPERAND_DEPTH)
    if depth(operator.epilogue) > MOST_EPILOGUE_DEPTH:
        raise _too_deep("the work after the sum", MOST_EPILOGUE_DEPTH)
    operator = dataclasses.replace(operator, inputs=inputs_with_fields_marked(operator))
    return dataclasses.replace(operator, name=f"custom:{fingerprint(operator)}" if name is None else name)


def _too_deep(what: str, most: int) -> InputError:
    return InputError(
        f"{what} is nested more than {most} operations deep, which is the limit; tune it in parts"
    )


def _read_with_chain(output: te.Tensor, dtype: str | None, inputs: Sequence[te.Tensor] | None) -> Operator:
    operator = with_chain(_read(output, dtype, inputs))
    if not (isinstance(operator, ChainOperator) and has_a_maximum(operator)):
        return operator
    # The weights of a softmax lie between 0 and 1, so they take the type of the tensors, as they do in PyTorch.
    chain = operator.chain
    narrow = {chain.product.dtype, *(load.tensor.dtype for load in loads(chain.value))}
    if dtype is None and len(narrow) == 1 and TYPES[chain.product.dtype].bits == 16:
        operator = with_chain(_read(output, chain.product.dtype, inputs))
    return dataclasses.replace(operator, accumulate=ACCUMULATORS[operator.dtype][0])


def _read(output: te.Tensor, dtype: str | None, inputs: Sequence[te.Tensor] | None) -> Operator:
    from tvm import te

    from ._te_reader import TeReader, element_type

    if not isinstance(output, te.Tensor):
        raise InputError(f"an operator is a te.Tensor, not a {type(output).__name__}; pass its output tensor")
    if not isinstance(output.op, te.ComputeOp):
        raise InputError(f"tensor {output.name!r} is no te.compute; pass the operator's output tensor")
    if element_type(output) not in OUTPUT_TYPES:
        raise InputError(
            f"the output {output.name!r} cannot be in {element_type(output)}; cast it to int8 or int32"
        )

    reader = TeReader()
    spatial = reader.loops(output.op.axis, {})
    value = reader.load(output, [Var(loop.name) for loop in spatial])
    total = _main_sum(output, value, spatial, reader)
    source = _source(total.tensor, reader)
    scope = {axis.var: index for axis, index in zip(source.op.axis, total.indices, strict=False)}
    reduce, term = reader.term(source, scope)

    product = _product(term, reduce, source, dtype, reader)
    earlier_sums = _EarlierSums(total, reader, product.dtype)
    epilogue = replaced(value, total, product.epilogue)
    if isinstance(epilogue, Cast) and epilogue.dtype == element_type(output):
        epilogue = epilogue.value
    for expr in (product.a, product.b, epilogue):
        earlier_sums.collect(expr)
    if source.same_as(output):
        result = dataclasses.replace(total.tensor, dtype=element_type(source))
    else:
        result = reader.declare(output, element_type(output))
    placeholders = earlier_sums.placeholders
    return dataclasses.replace(
        product,
        inputs=tuple(placeholders) if inputs is None else _ordered_inputs(inputs, placeholders, reader),
        output=result,
        spatial=spatial,
        epilogue=epilogue,
        earlier=tuple(earlier_sums.found.values()),
    )


def _product(
    term: Expr, reduce: tuple[Loop, ...], source: te.Tensor, dtype: str | None, reader: TeReader
) -> Operator:
    """A sum as an operator, which still lacks its inputs and its spatial loops."""
    from ._factors import check_operand, infer_operand_type, split_term, strip_implied_casts
    from ._te_reader import element_type

    sum_type = element_type(source)
    factors = split_term(term, {loop.name for loop in reduce}, sum_type, reader)
    dtype = infer_operand_type(factors, sum_type, reader) if dtype is None else operand_type(dtype)
    if TYPES[dtype].is_float != TYPES[sum_type].is_float or (factors.combine == "xor" and dtype != "bin1"):
        raise InputError(f"the {sum_type} sum {source.name!r} cannot take {dtype} factors; leave dtype out")
    sides = list(zip((factors.a, factors.b), side_types(dtype), strict=True))
    for operand, side_type in sides:
        check_operand(operand, side_type, reader)
    a, b = (strip_implied_casts(operand, side_type, reader) for operand, side_type in sides)

    finished: Expr = SUM
    for factor in factors.outside:
        finished = apply("mul", finished, factor)
    finished = guarded(factors.outside_guards, finished, Const(0.0 if TYPES[sum_type].is_float else 0))
    # A factor that has moved to the epilogue may be what kept an fp16 sum in range.
    keeps_sum_type = sum_type in ACCUMULATORS[dtype] and not factors.outside
    accumulate = sum_type if keeps_sum_type else ACCUMULATORS[dtype][0]
    return Operator(
        "", (), reader.tensor(source), (), reduce, a, b, dtype, accumulate, factors.combine, finished
    )


def _source(tensor: Tensor, reader: TeReader) -> te.Tensor:
    return next(source for source, declared in reader.tensors.items() if declared == tensor)


def _main_sum(output: te.Tensor, value: Expr, spatial: tuple[Loop, ...], reader: TeReader) -> Load:
    """The longest of the sums that the output reads once for each of its elements."""
    from ._te_reader import is_maximum, is_sum

    sums = [load for load in loads(value) if is_sum(_source(load.tensor, reader))]
    sums = [load for load in sums if not is_maximum(_source(load.tensor, reader))] or sums
    if not sums:
        raise InputError(f"{output.name!r} has no reduction loop, so nothing feeds a Tensor Core; use te.sum")
    wanted = sorted(loop.name for loop in spatial if loop.extent > 1)

    def is_elementwise(load: Load) -> bool:
        names = [index.name for index in load.indices if isinstance(index, Var)]
        plain = all(isinstance(index, Var) or index == Const(0) for index in load.indices)
        return plain and sorted(name for name in names if reader.extents[name] > 1) == wanted

    def length(load: Load) -> int:
        axes = _source(load.tensor, reader).op.reduce_axis
        return math.prod(getattr(axis.dom.extent, "value", 1) for axis in axes)

    candidates = [load for load in sums if is_elementwise(load)]
    if not candidates:
        raise InputError(
            f"the read {describe(sums[0])} cannot be fused into {output.name!r}; index the sum with each "
            f"of the loops {', '.join(loop.name for loop in spatial)} once, and with nothing else"
        )
    total = max(candidates, key=length)
    check_reads(value, reader.extents)
    return total


class _EarlierSums:
    """It checks the reads of expressions, and lists the placeholders and the reductions behind them."""

    def __init__(self, total: Load, reader: TeReader, dtype: str) -> None:
        self.found: dict[Tensor, Reduction] = {}
        self.placeholders: list[Tensor] = []
        self._total, self._reader, self._dtype = total, reader, dtype

    def collect(self, expr: Expr, is_in_a_reduction: bool = False) -> None:
        from ._te_reader import is_maximum, is_sum

        reader = self._reader
        check_reads(expr, reader.extents)
        for load in loads(expr):
            tensor, source = load.tensor, _source(load.tensor, reader)
            is_main = tensor == self._total.tensor
            if is_main and not is_in_a_reduction:
                raise InputError(
                    f"the read {describe(load)} needs other elements of the sum than the output's own; "
                    "compute the sum as an operator of its own"
                )
            if tensor in self.found or tensor in self.placeholders:
                continue
            if not is_sum(source):
                self.placeholders.append(tensor)
                continue
            scope: Scope = {}
            spatial, reducer = reader.loops(source.op.axis, scope), "max" if is_maximum(source) else "sum"
            reduce, term = (reader.maximised if reducer == "max" else reader.term)(source, scope)
            self.collect(term, is_in_a_reduction=True)
            found = Reduction(
                tensor, spatial, reduce, term, reducer, main_place=self._total.indices * is_main
            )
            self.found[tensor] = dataclasses.replace(found, product=self._as_product(found, source))

    def _as_product(self, reduction: Reduction, source: te.Tensor) -> Operator | None:
        """None where an instruction would round its factors more than the user has allowed."""
        along = {loop.name for loop in reduction.reduce}
        try:
            product = _product(reduction.term, reduction.reduce, source, None, self._reader)
        except InputError:
            return None
        sides = (product.a, product.b)
        is_rounded = product.dtype == "tf32" and self._dtype != "tf32"
        if reduction.reducer != "sum" or is_rounded or not all(variables(side) & along for side in sides):
            return None
        read = (load.tensor for expr in (*sides, product.epilogue) for load in loads(expr))
        return dataclasses.replace(
            product,
            inputs=tuple(dict.fromkeys(read)),
            spatial=reduction.spatial,
            accumulate=ACCUMULATORS[product.dtype][0],
        )


def _ordered_inputs(inputs: Sequence[te.Tensor], used: list[Tensor], reader: TeReader) -> tuple[Tensor, ...]:
    from tvm import te

    if not isinstance(inputs, Iterable):
        raise InputError(f"inputs is a {type(inputs).__name__}; give a list of placeholders")
    if not all(isinstance(item, te.Tensor) and isinstance(item.op, te.PlaceholderOp) for item in inputs):
        raise InputError("inputs holds something other than a te.placeholder; list only placeholders")
    ordered = tuple(reader.tensor(item) for item in inputs)
    for tensor in (*used, *ordered):
        if ordered.count(tensor) != 1:
            raise InputError(f"inputs names {tensor.name!r} {ordered.count(tensor)} times; list it once")
    return ordered
