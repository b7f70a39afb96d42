"""The reference on the CPU: the operator's own expressions, evaluated with NumPy in float64."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..core import TYPES, InputError, Tensor
from ..ir import (
    LOWEST_SCORE,
    SUM,
    ChainOperator,
    Const,
    Expr,
    Loop,
    Operator,
    Reduction,
    children,
    convert,
    evaluate,
    largest_finite,
    loads,
    numpy_dtype,
    unpack,
    variables,
)
from ._chain_reference import chain_reference
from ._tolerance import NORM, expected_expression, operands, sampled_products, tolerance_expression, wrapped

Arrays = dict[str, np.ndarray]

_OUTPUTS_AT_ONCE = 1 << 18
_EPILOGUES_AT_ONCE = 1 << 14
_OPERAND_ELEMENTS_AT_ONCE = 1 << 20
# A matrix product is this many times faster for each term, so it may compute that many unwanted pairs.
_MATMUL_ADVANTAGE = 32


def reference(
    operator: Operator, inputs: Sequence[np.ndarray], flat_indices: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The exact outputs at `flat_indices`, or all of them, and how far correct ones may be from them."""
    tensors = _flat_inputs(operator, inputs)
    wanted = (
        np.arange(operator.output.size) if flat_indices is None else np.ravel(flat_indices).astype(np.int64)
    )
    if isinstance(operator, ChainOperator):
        return chain_reference(operator, tensors, _coordinates(operator.spatial, wanted))
    for reduction in operator.earlier:
        result = reduction.result
        is_sampled = flat_indices is not None and reduction in sampled_products(operator)
        needed = _places_read(operator, result, wanted) if is_sampled else np.arange(result.size)
        tensors[result.name] = np.zeros(result.size, np.float64 if TYPES[result.dtype].is_float else np.int64)
        for points in _chunks(needed, _OUTPUTS_AT_ONCE):
            sums = _earlier_results(reduction, operator, _coordinates(reduction.spatial, points), tensors)
            tensors[result.name][points] = convert(sums, result.dtype)

    a, b = operands(operator)
    value = expected_expression(operator)
    allowance = tolerance_expression(operator, value)
    is_float_sum = TYPES[operator.sum_type].is_float
    expected = np.empty(wanted.size, np.float64 if TYPES[operator.output.dtype].is_float else np.int64)
    tolerance = np.empty(wanted.size)
    # Neighbouring outputs share operands.
    for places in _chunks(np.argsort(wanted, kind="stable"), _OUTPUTS_AT_ONCE):
        at = _coordinates(operator.spatial, wanted[places])
        total, squares = _sums(a, b, operator.combine, at, operator.reduce, tensors)
        at |= {SUM.name: total if is_float_sum else total.astype(np.int64), NORM.name: np.sqrt(squares)}
        for part in _chunks(np.arange(places.size), _EPILOGUES_AT_ONCE):
            values = {name: array[part] for name, array in at.items()}
            expected[places[part]] = evaluate(value, values, tensors)
            tolerance[places[part]] = evaluate(allowance, values, tensors)
    return expected, tolerance


def count_wrong(
    operator: Operator,
    inputs: Sequence[np.ndarray],
    got_values: np.ndarray,
    flat_indices: np.ndarray | None = None,
) -> int:
    """How many of `got_values`, the outputs at `flat_indices` or all of them, are outside the tolerance."""
    expected, tolerance = reference(operator, inputs, flat_indices)
    got = np.ravel(got_values)
    if got.size != expected.size:
        raise InputError(f"{got.size} values were given for {expected.size} outputs; pass one for each")
    return int(np.count_nonzero(~are_right(operator, got, expected, tolerance)))


def are_right(
    operator: Operator, values: np.ndarray, expected: np.ndarray, tolerance: np.ndarray
) -> np.ndarray:
    """Which of the values are within the tolerance of the reference's."""
    got = values.astype(np.float64)
    with np.errstate(invalid="ignore"):
        right = (got == expected) | (np.isfinite(got) & (np.abs(got - expected) <= tolerance))
        if TYPES[operator.output.dtype].is_float:
            right |= np.isinf(got) & (
                np.sign(got) * expected + tolerance >= largest_finite(operator.output.dtype)
            )
    return right


def _places_read(operator: Operator, tensor: Tensor, outputs: np.ndarray) -> np.ndarray:
    """The flat indices at which the epilogue of these outputs may read the tensor."""
    at = _coordinates(operator.spatial, outputs)
    places = [
        np.ravel_multi_index(
            [evaluate(index, at, {}) for index in load.indices], tensor.shape, mode="clip"
        ).ravel()
        for load in loads(operator.epilogue)
        if load.tensor == tensor
    ]
    return np.unique(np.concatenate(places))


def _earlier_results(reduction: Reduction, operator: Operator, at: Arrays, tensors: Arrays) -> np.ndarray:
    term, product = wrapped(reduction.term, operator), reduction.product
    if product and reduction.is_matrix_product:
        total = _sums(*operands(product), product.combine, at, reduction.reduce, tensors)[0]
        total = total if TYPES[product.accumulate].is_float else total.astype(np.int64)
        return evaluate(wrapped(product.epilogue, product), at | {SUM.name: total}, tensors)
    if reduction.reducer == "sum":
        return _sums(term, Const(1), "mul", at, reduction.reduce, tensors)[0]
    rows = {name: values[:, None] for name, values in at.items()}
    largest = np.full(len(next(iter(at.values()))), LOWEST_SCORE)
    length = reduction.terms // reduction.result.size
    for terms in _chunks(np.arange(length), max(_OPERAND_ELEMENTS_AT_ONCE // largest.size, 1)):
        values = evaluate(term, rows | _coordinates(reduction.reduce, terms), tensors)
        largest = np.maximum(largest, np.broadcast_to(values, (largest.size, terms.size)).max(axis=1))
    return largest


def _flat_inputs(operator: Operator, inputs: Sequence[np.ndarray]) -> Arrays:
    if len(inputs) != len(operator.inputs):
        names = ", ".join(tensor.name for tensor in operator.inputs)
        raise InputError(
            f"{operator.name} takes {len(operator.inputs)} arrays, not {len(inputs)}; pass {names}"
        )
    tensors = {}
    for tensor, array in zip(operator.inputs, inputs, strict=True):
        if array.shape != tensor.storage_shape or array.dtype != numpy_dtype(tensor.dtype):
            raise InputError(
                f"{tensor.name} is {array.dtype} of shape {array.shape}; "
                f"pass {numpy_dtype(tensor.dtype)} of shape {tensor.storage_shape}"
            )
        tensors[tensor.name] = np.ravel(
            unpack(array, tensor.dtype, tensor.shape[-1]) if tensor.bits < 8 else array
        )
    return tensors


def _chunks(array: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (array[start : start + size] for start in range(0, array.size, size))


def _coordinates(loops: Sequence[Loop], flat: np.ndarray) -> Arrays:
    parts = np.unravel_index(flat, [loop.extent for loop in loops])
    return {loop.name: part for loop, part in zip(loops, parts, strict=True)}


def _spatial_parts(expr: Expr, at: Arrays) -> Iterator[Expr]:
    """The largest index expressions over spatial loops alone. Outputs that agree on them share a row."""
    names = variables(expr)
    if names and names <= at.keys() and not loads(expr):
        yield expr
    else:
        for child in children(expr):
            yield from _spatial_parts(child, at)


def _distinct_rows(operand: Expr, at: Arrays) -> tuple[Arrays, int, np.ndarray]:
    """The loops of one output for each distinct row of `operand`, their number, and each output's row."""
    first = np.zeros(1, np.int64)
    row = np.zeros(len(next(iter(at.values()))), np.int64)
    for part in dict.fromkeys(_spatial_parts(operand, at)):
        distinct, rank = np.unique(evaluate(part, at, {}), return_inverse=True)
        _, first, row = np.unique(row * distinct.size + rank, return_index=True, return_inverse=True)
    return {name: values[first, None] for name, values in at.items()}, first.size, row


def _sums(
    a: Expr, b: Expr, combine: str, at: Arrays, reduce: Sequence[Loop], tensors: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of the terms and of their squares, for the outputs `at`. Integer sums are exact in float64."""
    (a_at, a_count, a_row), (b_at, b_count, b_row) = _distinct_rows(a, at), _distinct_rows(b, at)
    all_pairs = a_count * b_count <= _MATMUL_ADVANTAGE * a_row.size
    width = max(1, _OPERAND_ELEMENTS_AT_ONCE // (max(a_count, b_count) if all_pairs else a_row.size))
    shape = (a_count, b_count) if all_pairs else a_row.shape
    total, squares = np.zeros(shape), np.zeros(shape)
    length = math.prod(loop.extent for loop in reduce)
    for start in range(0, length, width):
        terms = np.arange(start, min(start + width, length))
        inner = _coordinates(reduce, terms)
        left, right = (
            np.broadcast_to(evaluate(side, rows | inner, tensors), (count, terms.size)).astype(np.float64)
            for side, rows, count in ((a, a_at, a_count), (b, b_at, b_count))
        )
        if combine == "xor":
            left, right = np.hstack([left, 1 - left]), np.hstack([1 - right, right])
        with np.errstate(all="ignore"):
            if all_pairs:
                total += left @ right.T
                squares += np.square(left) @ np.square(right).T
            else:
                products = left[a_row] * right[b_row]
                total += products.sum(axis=1)
                squares += np.einsum("ij,ij->i", products, products)
    return (total[a_row, b_row], squares[a_row, b_row]) if all_pairs else (total, squares)
