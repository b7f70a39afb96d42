"""The reference on the GPU: naive kernels, printed from the operator's own expressions."""

import math
from collections.abc import Sequence

from ..core import TYPES, Tensor
from ..ir import (
    LOWEST_SCORE,
    RANDOM_INT32_BITS,
    SUM,
    ChainOperator,
    Expr,
    Loop,
    Operator,
    Reduction,
    apply,
    largest_finite,
)
from ._chain_cuda import chain_body
from ._cuda_loops import block, coordinates, index_type_for, loop_values, pointers
from ._cuda_prelude import PRELUDE
from ._cuda_printer import CPrinter, CValue, pointer_name, rounded
from ._inputs import most_keys
from ._tolerance import (
    NORM,
    earlier_term,
    expected_expression,
    is_exact_in,
    operands,
    stored_reductions,
    tolerance_expression,
)

_FEW_OUTPUTS = 1 << 14  # Fewer outputs do not fill a GPU with 8 lanes each.
_C_TYPES = {"fp32": "float", "fp64": "double", "int32": "int"}


def reference_program(operator: Operator) -> str:
    """CUDA source with no headers. Each kernel takes blocks of 256 threads, and any number of them.

    With `tensors` for the inputs and then the results of `stored_reductions`:

    earlier_<i>(tensors...)
        This computes that earlier sum. Run them in order, before `reference`.
    reference(tensors..., double* expected, float* tolerance, long long first, long long count)
        This writes expected[0..count) and tolerance[0..count) for the flat outputs from `first` on.
    compare(output, expected, tolerance, first, count, unsigned long long* result)
        `output` is the whole output. This adds the number of wrong elements to result[0], and
        lowers result[1] to the first wrong flat index.
    fill_<i>(void* data, unsigned long long seed)
        This fills that input with random values. Inputs differ even when they share a seed.
    """
    kernels = [
        *(
            _earlier_kernel(operator, position, reduction)
            for position, reduction in enumerate(stored_reductions(operator))
        ),
        _reference_kernel(operator),
        _compare_kernel(operator.output),
        *(
            _fill_kernel(position, tensor, most_keys(operator, tensor))
            for position, tensor in enumerate(operator.inputs)
        ),
    ]
    return "\n\n".join([PRELUDE.strip(), *("\n".join(lines) for lines in kernels)]) + "\n"


def _summing(
    spatial: Sequence[Loop],
    reduce: Sequence[Loop],
    term: Expr,
    index_type: str,
    real: str,
    finish: Sequence[str],
    reducer: str = "sum",
) -> list[str]:
    """A body that runs `finish` with `sum` and `squares` for each `item` in [0, count).

    Neighbouring lanes share an output, so that their loads are neighbours too.
    """
    length = math.prod(loop.extent for loop in reduce)
    few = math.prod(loop.extent for loop in spatial) < _FEW_OUTPUTS
    lanes = 1 if length < 32 else 32 if few and length >= 256 else 8
    printer = CPrinter(loop_values([*spatial, *reduce], index_type), index_type, real)
    value = printer.value(term)
    is_integer = value.c_type not in ("float", "double")
    step = [
        *coordinates("step", reduce, index_type),
        *printer.lines,
        f"sum += {value.text};" if reducer == "sum" else f"if ({value.text} > sum) sum = {value.text};",
        *([] if is_integer else [f"squares += {value.text} * {value.text};"]),
    ]
    body = [
        f"const long long item = slot / {lanes};",
        *coordinates("(first + item)", spatial, index_type),
        f"{'long long' if is_integer else 'double'} sum = {0 if reducer == 'sum' else LOWEST_SCORE};",
        f"{real} squares = 0;",
        f"const unsigned steps = item < count ? {length}u : 0u;",
        "#pragma unroll 4",
        *block(f"for (unsigned step = threadIdx.x % {lanes}; step < steps; step += {lanes})", step),
        f"sum = {'across_lanes' if reducer == 'sum' else 'largest_of_lanes'}<{lanes}>(sum);",
        f"squares = across_lanes<{lanes}>(squares);",
        *block(f"if (item < count && threadIdx.x % {lanes} == 0)", finish),
    ]
    return [
        "// Whole warps stay in the loop, because they shuffle.",
        f"const long long slots = (count * {lanes} + 31) / 32 * 32;",
        *block("for (long long slot = THREAD; slot < slots; slot += THREADS)", body),
    ]


def _earlier_kernel(operator: Operator, position: int, reduction: Reduction) -> list[str]:
    result, term = reduction.result, earlier_term(reduction, operator)
    index_type = index_type_for(operator, [term], [*reduction.spatial, *reduction.reduce])
    c_type = _C_TYPES[result.dtype]
    store = [f"(({c_type}*){pointer_name(result)})[item] = ({c_type})sum;"]
    body = [
        f"const long long first = 0, count = {result.size};",
        *_summing(reduction.spatial, reduction.reduce, term, index_type, "double", store, reduction.reducer),
    ]
    return block(f"KERNEL earlier_{position}({', '.join(pointers(operator))})", body)


def _reference_kernel(operator: Operator) -> list[str]:
    results = ["double* expected", "float* tolerance", "long long first", "long long count"]
    body = chain_body(operator) if isinstance(operator, ChainOperator) else _reference_body(operator)
    return block(f"KERNEL reference({', '.join([*pointers(operator), *results])})", body)


def _reference_body(operator: Operator) -> list[str]:
    term = apply(operator.combine, *operands(operator))
    index_type = index_type_for(operator, [term, operator.epilogue], [*operator.spatial, *operator.reduce])
    exact_in_fp32 = operator.dtype in ("fp16", "bf16", "fp8") and all(
        is_exact_in(side, operator.dtype) for side in (operator.a, operator.b)
    )
    sum_type = "double" if TYPES[operator.sum_type].is_float else "long long"
    totals = {SUM.name: CValue("total", sum_type), NORM.name: CValue("norm", "double")}
    printer = CPrinter(loop_values(operator.spatial, index_type) | totals, index_type, "double")
    expected = expected_expression(operator)
    tolerance = tolerance_expression(operator, expected)
    stores = [
        f"expected[item] = {printer.value(expected).text};",
        f"tolerance[item] = {printer.value(tolerance).text};",
    ]
    finish = [f"const {sum_type} total = sum;", "const double norm = sqrt((double)squares);"]
    finish += [*printer.lines, *stores]
    real = "float" if exact_in_fp32 else "double"
    return _summing(operator.spatial, operator.reduce, term, index_type, real, finish)


def _compare_kernel(output: Tensor) -> list[str]:
    largest = repr(largest_finite(output.dtype)) if TYPES[output.dtype].is_float else "infinity()"
    judge = [
        f"const double got = read_{output.dtype}(output, first + item);",
        "const double wanted = expected[item], allowed = tolerance[item];",
        "const bool close = fabs(got) == infinity()",
        f"    ? (got > 0 ? wanted : -wanted) + allowed >= {largest}",
        "    : fabs(got - wanted) <= allowed;",
        "if (!(close || got == wanted) && wrong++ == 0) first_wrong = first + item;",
    ]
    body = [
        "unsigned long long wrong = 0, first_wrong = 0;",
        *block("for (long long item = THREAD; item < count; item += THREADS)", judge),
        *block("if (wrong)", ["atomicAdd(result, wrong);", "atomicMin(result + 1, first_wrong);"]),
    ]
    return block(
        "KERNEL compare(const void* output, const double* expected, const float* tolerance, "
        "long long first, long long count, unsigned long long* result)",
        body,
    )


def _random_element(tensor: Tensor) -> tuple[str, str]:
    """The C type of a stored element, and a random one made from `bits`."""
    dtype = tensor.dtype
    if tensor.holds_fields:
        return "int", "(int)(bits >> 32)"
    if dtype == "int32":
        return "int", f"(int)(bits >> {64 - RANDOM_INT32_BITS}) - {1 << (RANDOM_INT32_BITS - 1)}"
    if dtype in _C_TYPES:
        return _C_TYPES[dtype], "normal(bits)"
    mantissa_bits = TYPES[dtype].mantissa_bits
    if mantissa_bits is not None:
        layout = f"{tensor.bits - 1 - mantissa_bits}, {mantissa_bits}"
        c_type = "unsigned short" if tensor.bits == 16 else "unsigned char"
        return c_type, f"encode<{layout}>((float){rounded('normal(bits)', dtype)})"
    row_bytes, used_bits = tensor.storage_shape[-1], tensor.shape[-1] * tensor.bits % 8 or 8
    return "unsigned char", f"bits & (item % {row_bytes} == {row_bytes - 1} ? {(1 << used_bits) - 1} : 255)"


def _fill_kernel(position: int, tensor: Tensor, keys: int | None) -> list[str]:
    c_type, element = _random_element(tensor)
    if keys:  # Kernels are timed on these inputs, and should be fastest where they take longest.
        element = f"{keys} - (int)(bits % {keys // 8 + 1})"
    body = [
        f"const unsigned long long bits = random_bits(seed, {position}, item);",
        f"const {c_type} element = {element};",
        "// A tensor of zeros would hide any fault.",
        f"const bool is_first_and_zero = item == 0 && read_{tensor.dtype}(&element, 0) == 0;",
        f"(({c_type}*)data)[item] = is_first_and_zero ? element + 1 : element;",
    ]
    size = math.prod(tensor.storage_shape)
    return block(
        f"KERNEL fill_{position}(void* data, unsigned long long seed)",
        block(f"for (long long item = THREAD; item < {size}LL; item += THREADS)", body),
    )
