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
    rewrite,
    side_types,
)
from ._block_scales import with_block_scales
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
    """The operator that computes `output`: one sum of products, with elementwise work around it.

    `dtype` is what the instruction multiplies; by default, the narrowest type that holds the factors.
    `inputs` orders the placeholders; by default the operands' come first, each at its first use.
    """
    try:
        operator = with_block_scales(lambda wanted: _read(output, wanted, inputs), dtype)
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


def _read(output: te.Tensor, dtype: str | None, inputs: Sequence[te.Tensor] | None) -> Operator:
    from tvm import te

    from ._factors import check_operand, infer_operand_type, split_term, strip_implied_casts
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
    epilogue = rewrite(value, lambda node: finished if node == total else node)
    if isinstance(epilogue, Cast) and epilogue.dtype == element_type(output):
        epilogue = epilogue.value

    # A factor that has moved to the epilogue may be what kept an fp16 sum in range.
    keeps_sum_type = sum_type in ACCUMULATORS[dtype] and not factors.outside
    earlier: dict[Tensor, Reduction] = {}
    placeholders: list[Tensor] = []
    for expr in (a, b, epilogue):
        _collect_reads(expr, total.tensor, reader, earlier, placeholders)
    if source.same_as(output):
        result = dataclasses.replace(total.tensor, dtype=sum_type)
    else:
        result = reader.declare(output, element_type(output))
    return Operator(
        name="",
        inputs=tuple(placeholders) if inputs is None else _ordered_inputs(inputs, placeholders, reader),
        output=result,
        spatial=spatial,
        reduce=reduce,
        a=a,
        b=b,
        dtype=dtype,
        accumulate=sum_type if keeps_sum_type else ACCUMULATORS[dtype][0],
        combine=factors.combine,
        epilogue=epilogue,
        earlier=tuple(earlier.values()),
    )


def _source(tensor: Tensor, reader: TeReader) -> te.Tensor:
    return next(source for source, declared in reader.tensors.items() if declared == tensor)


def _main_sum(output: te.Tensor, value: Expr, spatial: tuple[Loop, ...], reader: TeReader) -> Load:
    """The longest of the sums that the output reads once for each of its elements."""
    from ._te_reader import is_sum

    sums = [load for load in loads(value) if is_sum(_source(load.tensor, reader))]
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


def _collect_reads(
    expr: Expr, total: Tensor, reader: TeReader, earlier: dict[Tensor, Reduction], placeholders: list[Tensor]
) -> None:
    """Check the reads of `expr`, and list the placeholders and the earlier sums behind them."""
    from ._te_reader import is_sum

    check_reads(expr, reader.extents)
    for load in loads(expr):
        source = _source(load.tensor, reader)
        if load.tensor == total:
            raise InputError(
                f"the read {describe(load)} needs other elements of the sum than the output's own; "
                "compute the sum as an operator of its own"
            )
        if load.tensor in earlier or load.tensor in placeholders:
            continue
        if not is_sum(source):
            placeholders.append(load.tensor)
            continue
        scope: Scope = {}
        spatial = reader.loops(source.op.axis, scope)
        reduce, term = reader.term(source, scope)
        _collect_reads(term, total, reader, earlier, placeholders)
        earlier[load.tensor] = Reduction(load.tensor, spatial, reduce, term)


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
