"""For each library operator, PyTorch's kernels, on views of our layouts."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch.nn import functional

from ...core import TYPES
from ...ir import Operator, WorkloadSpec, stored_as
from ...operators import EPILOGUE_STEPS, Values, is_channels_last
from . import _cublaslt
from ._torch_attention import attention_calls

Run = Callable[..., torch.Tensor]
_BY_SCALED_MM_ALONE = ("e4m3e5m2", "e5m2e4m3")
Views = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class VendorKernel:
    name: str
    run: Run  # takes the operands, then the tensors of the steps that it fuses
    fuses: tuple[str, ...] = ()  # the first steps of an epilogue
    library: str = ""  # "cublaslt" or "native" in place of PyTorch's own choice
    has_own_type: bool = False  # It is not charged for turning its result into the output's type.


def torch_dtype(name: str) -> torch.dtype:
    return getattr(torch, TYPES[name].numpy_name)


def kernels(workload: WorkloadSpec, operator: Operator) -> list[VendorKernel]:
    name = workload.kind
    if any(EPILOGUE_STEPS[step].int8_only for step in workload.epilogue):
        return []
    if workload.is_quantised:
        from ._quantised_kernels import quantised_kernels

        return list(quantised_kernels(workload, operator))
    if operator.dtype in _BY_SCALED_MM_ALONE and name == "dense":
        return [
            each
            for each in _through(_matrix_views(workload.keys["layout"]), _fp8_products(operator))
            if not each.fuses
        ]
    if TYPES[operator.dtype].bits == 8 and not _has_8_bit_kernel(name, workload.keys, operator):
        return []
    found = list(_FAMILIES[name](workload, operator))
    # A fused call wants its bias in the type of its result.
    result_type = ("fp16", "bf16") if operator.dtype == "fp8" else (stored_as(operator.dtype),)
    return [kernel for kernel in found if not kernel.fuses or operator.output.dtype in result_type]


def _has_8_bit_kernel(name: str, keys: Values, operator: Operator) -> bool:
    if operator.dtype not in ("fp8", "int8", "u8s8"):
        return False
    if name in ("conv1d", "conv2d", "conv3d"):
        return _is_pointwise(keys) and is_channels_last(keys)
    return name == "dense" or (name == "scan" and operator.dtype == "int8")


def _matrix_views(layout: str) -> Views:
    """The operands as [m, k] and [k, n]."""
    return lambda a, w: (a.mT if layout[0] == "t" else a, w.mT if layout[1] == "t" else w)


def _through(views: Views, found: Iterator[VendorKernel], prefix: str = "") -> Iterator[VendorKernel]:
    def viewed(run: Run) -> Run:
        return lambda a, w, *others: run(*views(a, w), *others)

    return (dataclasses.replace(each, name=prefix + each.name, run=viewed(each.run)) for each in found)


def _float_products(operator: Operator) -> Iterator[VendorKernel]:
    def activated(use_gelu: bool) -> Run:
        return lambda a, b, bias: torch._addmm_activation(bias, a, b, use_gelu=use_gelu)

    def with_residual(a: torch.Tensor, b: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        return torch.addmm(residual.view(a.shape[0], b.shape[1]), a, b)

    yield VendorKernel("matmul", torch.matmul)
    yield VendorKernel("matmul_cublaslt", torch.matmul, library="cublaslt")
    yield VendorKernel("linear", lambda a, b, bias: functional.linear(a, b.mT, bias), ("bias",))
    yield VendorKernel("addmm", with_residual, ("residual",))
    yield VendorKernel("addmm_relu", activated(False), ("bias", "relu"))
    yield VendorKernel("addmm_gelu", activated(True), ("bias", "gelu"))  # cuBLASLt's gelu is the tanh form
    if operator.dtype in ("fp16", "bf16") and operator.output.dtype == "fp32":
        yield VendorKernel("mm_to_fp32", functools.partial(torch.mm, out_dtype=torch.float32))


def _padded(run: Run, fewest_rows: int, multiple: int) -> Run:
    """cuBLASLt's 8-bit kernels refuse other sizes, and want k innermost in both operands."""

    def pad(matrix: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
        if rows or columns:
            return (
                functional.pad(matrix.view(torch.int8), (0, columns, 0, rows)).view(matrix.dtype).contiguous()
            )
        return matrix.contiguous()

    def padded_run(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        (m, k), n = a.shape, b.shape[1]
        more_k = -k % multiple
        return run(pad(a, max(fewest_rows - m, 0), more_k), pad(b.mT, -n % multiple, more_k).mT)[:m, :n]

    return padded_run


@functools.cache
def _unit_scale(device: torch.device) -> torch.Tensor:
    return torch.ones((), device=device)


def _fp8_products(operator: Operator) -> Iterator[VendorKernel]:
    output = operator.output.dtype
    result_type = torch_dtype(output if output in ("fp16", "bf16") else "fp32")

    def scaled(
        a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None, *, fast: bool
    ) -> torch.Tensor:
        one = _unit_scale(a.device)
        return torch._scaled_mm(
            a.contiguous(), b.mT.contiguous().mT, one, one, bias, out_dtype=result_type, use_fast_accum=fast
        )

    for name, fast in (("scaled_mm", False), ("scaled_mm_fast_accum", True)):
        run = functools.partial(scaled, fast=fast)
        yield VendorKernel(name, _padded(run, 1, 16))
        yield VendorKernel(f"{name}_bias", run, ("bias",))


def _tuned_products(operator: Operator, steps: tuple[str, ...] = ()) -> Iterator[VendorKernel]:
    """Each algorithm of cuBLASLt's, alone and with as many of `steps` as it can fuse."""
    output, operand = operator.output.dtype, stored_as(operator.dtype)
    if operator.dtype == "fp8":
        result = output if output in ("fp16", "bf16") else "fp32"
    else:
        is_sum_kept = operator.dtype == "int8" or output == operator.accumulate
        result = operator.accumulate if is_sum_kept else operand
    # PyTorch also sums fp8 in fp32, whatever our accumulator is.
    types = torch_dtype("fp32" if operator.dtype == "fp8" else operator.accumulate), torch_dtype(result)
    fusions = dict.fromkeys([(), _cublaslt.fusable(steps) if operator.dtype != "int8" else ()])
    speeds = (False, True) if operator.dtype == "fp8" else (False,)
    for fuses, is_fast, rank in itertools.product(fusions, speeds, range(_cublaslt.MAX_ALGORITHMS)):
        run: Run = _cublaslt.LtMatmul(*types, fuses, is_fast, rank)
        if TYPES[operator.dtype].bits == 8 and not fuses:
            run = _padded(run, 1, 16)
        name = "_".join(["cublaslt", *fuses, *["fast_accum"] * is_fast, f"algorithm_{rank}"])
        yield VendorKernel(name, run, fuses, library="cublaslt")


def _products(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    """Kernels for [m, k] times [k, n]."""
    if operator.dtype == "int8":
        yield VendorKernel("int_mm", torch._int_mm)
        yield VendorKernel("int_mm_padded", _padded(torch._int_mm, 32, 16))
    else:
        yield from _fp8_products(operator) if operator.dtype == "fp8" else _float_products(operator)
    yield from _tuned_products(operator, workload.epilogue)


def _dense(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    views = _matrix_views(workload.keys["layout"])
    yield from _through(views, _products(workload, operator))
    if workload.keys["m"] == 1 and TYPES[operator.dtype].bits > 8:
        yield from _through(views, iter([VendorKernel("mv", lambda a, b: torch.mv(b.mT, a[0]))]))


def _batched_products(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    yield VendorKernel("bmm", torch.bmm)
    yield VendorKernel("bmm_cublaslt", torch.bmm, library="cublaslt")
    yield VendorKernel("baddbmm_bias", lambda a, b, bias: torch.baddbmm(bias, a, b), ("bias",))
    yield VendorKernel("baddbmm", lambda a, b, residual: torch.baddbmm(residual, a, b), ("residual",))
    if operator.dtype in ("fp16", "bf16") and operator.output.dtype == "fp32":
        yield VendorKernel("bmm_to_fp32", functools.partial(torch.bmm, out_dtype=torch.float32))
    yield from _tuned_products(operator, workload.epilogue)


def _batch_matmul(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    return _through(_matrix_views(workload.keys["layout"]), _batched_products(workload, operator))


def _gemv(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    yield VendorKernel("mv", torch.mv)
    yield from _through(lambda a, x: (x[None], a.mT), _products(workload, operator))


def _grouped_dense(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    def strided(multiply: Run) -> Run:
        def strided_run(a: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
            result = a.new_empty(operator.output.shape)
            multiply(a.transpose(0, 1), w.mT, out=result.transpose(0, 1))
            return result

        return strided_run

    yield VendorKernel("einsum", functools.partial(torch.einsum, "mgk,gnk->mgn"))
    for kernel in (VendorKernel("bmm", torch.bmm), *_tuned_products(operator)):
        yield dataclasses.replace(kernel, run=strided(kernel.run))


def _einsum(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    keys = workload.keys
    yield VendorKernel(
        "einsum", functools.partial(torch.einsum, f"{keys['lhs']},{keys['rhs']}->{keys['out']}")
    )


def _in_layout(keys: Values, run: Run) -> Run:
    """Adapt `run`, which takes and gives channels first, by views. A line becomes a one-row image."""
    last, is_line = is_channels_last(keys), len(keys["stride"]) == 1

    def view(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dim() == 1:
            return tensor
        if is_line:
            tensor = tensor.unsqueeze(1 if last else 2)
        return tensor.movedim(-1, 1) if last else tensor

    # PyTorch pads both ends alike. What one end has more is a copy before, or if transposed a crop after.
    uneven = [side for extra in reversed(keys["extra_pad"]) for side in (max(-extra, 0), max(extra, 0))]
    is_uneven, is_transposed = any(uneven), "output_pad" in keys

    def adapted(*tensors: torch.Tensor) -> torch.Tensor:
        x, *others = map(view, tensors)
        result = run(functional.pad(x, uneven) if is_uneven and not is_transposed else x, *others)
        if is_uneven and is_transposed:
            result = functional.pad(result, [-side for side in uneven])
        return result.movedim(1, -1) if last else result

    return adapted


def _window(keys: Values) -> tuple[tuple[int, ...], ...]:
    """Stride, the padding that both ends have, and dilation."""
    pad = tuple(start + min(extra, 0) for start, extra in zip(keys["pad"], keys["extra_pad"], strict=True))
    if len(keys["stride"]) == 1:
        return (1, *keys["stride"]), (0, *pad), (1, *keys["dilation"])
    return keys["stride"], pad, keys["dilation"]


def _is_pointwise(keys: Values) -> bool:
    ones = [keys.get(name, 1) for name in ("t", "r", "s", "groups")] + list(keys["stride"])
    return "k" in keys and set(ones) == {1} and not any(keys["pad"] + keys["extra_pad"])


def _sliding(keys: Values, groups: int) -> Iterator[VendorKernel]:
    convolve = functional.conv3d if len(keys["stride"]) == 3 else functional.conv2d
    window = (*_window(keys), groups)

    def plain(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        return convolve(x, w, bias, *window)

    def relu(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        return torch.cudnn_convolution_relu(x, w, bias, *window)

    def add_relu(x: torch.Tensor, w: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
        bias = others[0] if len(others) == 2 else None
        return torch.cudnn_convolution_add_relu(x, w, others[-1], 1, bias, *window)

    yield VendorKernel("conv", _in_layout(keys, plain))
    yield VendorKernel("conv_bias", _in_layout(keys, plain), ("bias",))
    for first in ((), ("bias",)):
        name = "_".join(("cudnn", *first))
        yield VendorKernel(f"{name}_relu", _in_layout(keys, relu), (*first, "relu"))
        yield VendorKernel(f"{name}_add_relu", _in_layout(keys, add_relu), (*first, "residual", "relu"))
    if groups == keys["c"] > 1:
        yield VendorKernel("conv_without_cudnn", _in_layout(keys, plain), library="native")


def _convolution(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    keys = workload.keys
    channels = keys["c"]
    if TYPES[operator.dtype].bits > 8:
        yield from _sliding(keys, keys.get("groups", channels))
    if _is_pointwise(keys) and is_channels_last(keys):
        yield from _through(
            lambda x, w: (x.view(-1, channels), w.view(-1, channels).mT), _products(workload, operator)
        )
    elif _is_pointwise(keys):
        yield from _through(
            lambda x, w: (w.view(1, -1, channels).expand(len(x), -1, -1), x.flatten(2)),
            iter([VendorKernel("bmm", torch.bmm), *_tuned_products(operator)]),
        )


def _transposed(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    keys = workload.keys
    convolve = functional.conv_transpose3d if len(keys["stride"]) == 3 else functional.conv_transpose2d

    def run(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        stride, pad, dilation = _window(keys)
        return convolve(x, w, bias, stride, pad, keys["output_pad"], keys["groups"], dilation)

    yield VendorKernel("conv_transpose", _in_layout(keys, run))
    yield VendorKernel("conv_transpose_bias", _in_layout(keys, run), ("bias",))


def _capsule(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    """A convolution with a filter for each capsule of each channel."""

    def merged(run: Run) -> Run:
        def merged_run(x: torch.Tensor, w: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
            return run(x, w.flatten(0, 1), *(other.flatten(-2) for other in others))

        return merged_run

    return (dataclasses.replace(kernel, run=merged(kernel.run)) for kernel in _sliding(workload.keys, 1))


def _batched_convolution(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    """One image with a group for each sample. With channels last, that takes a copy on each side."""
    keys = workload.keys
    samples, last = keys["n"], is_channels_last(keys)
    convolve = _in_layout(keys, lambda x, w: functional.conv2d(x, w, None, *_window(keys), samples))

    def run(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        if not last:
            return convolve(x.flatten(0, 1)[None], w.flatten(0, 1))
        result = convolve(x.movedim(0, 2).flatten(2)[None], w.flatten(0, 1))
        return result[0].unflatten(2, (samples, -1)).movedim(2, 0)

    yield VendorKernel("grouped_conv", run)


def _mean(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    yield VendorKernel("mean", lambda x: x.mean(1))


def _variance(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    yield VendorKernel("var", lambda x: x.var(1, correction=0))


def _scan(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    yield VendorKernel(
        "cumsum", lambda x: x.cumsum(1, dtype=torch.int32 if operator.dtype == "int8" else None)
    )


def _attention(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    for name, run in attention_calls(workload.keys, operator).items():
        yield VendorKernel(name, run)


def _gated_dense(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    step = EPILOGUE_STEPS[workload.keys["activation"]]

    def run(a: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return getattr(torch.ops.aten, f"{step.aten_name}_")(a @ gate.mT, **step.aten_options).mul_(a @ up.mT)

    yield VendorKernel("matmuls", run)
    yield VendorKernel("matmuls_cublaslt", run, library="cublaslt")


_FAMILIES: dict[str, Callable[[WorkloadSpec, Operator], Iterator[VendorKernel]]] = {
    "dense": _dense,
    "batch_matmul": _batch_matmul,
    "gemv": _gemv,
    "grouped_dense": _grouped_dense,
    "einsum": _einsum,
    "conv1d": _convolution,
    "conv2d": _convolution,
    "conv3d": _convolution,
    "depthwise_conv2d": _convolution,
    "conv2d_transpose": _transposed,
    "conv3d_transpose": _transposed,
    "capsule_conv2d": _capsule,
    "batched_conv2d": _batched_convolution,
    "mean": _mean,
    "variance": _variance,
    "scan": _scan,
    "attention": _attention,
    "gated_dense": _gated_dense,
}
