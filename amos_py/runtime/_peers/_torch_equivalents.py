"""The PyTorch calls that compute a library workload: the vendor baseline."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from ...core import TYPES
from ...ir import Operator, Var, loads
from ...operators import EPILOGUE_STEPS, StepTensor

if TYPE_CHECKING:
    import torch

    from ._torch_kernels import VendorKernel

# One benchmark of cuDNN's can settle on an engine that is twice as slow as another's. PyTorch keeps a choice for
# each setting of `deterministic` and `allow_tf32`, so these are chosen apart, and all are timed.
_CUDNN_CHOICES = {
    "": {"benchmark": True, "deterministic": False, "allow_tf32": True},
    "_second_benchmark": {"benchmark": True, "deterministic": False, "allow_tf32": False},
    "_deterministic": {"benchmark": True, "deterministic": True, "allow_tf32": True},
    "_by_heuristics": {"benchmark": False, "deterministic": True, "allow_tf32": False},
}


def torch_calls(operator: Operator, *, is_on_gpu: bool = True) -> dict[str, Callable[..., torch.Tensor]]:
    """Named ways to compute `operator`, the plain one first; none if PyTorch has no such call.

    Each takes our inputs and returns our output, row-major. Some run only on a GPU, or only for some
    sizes, and raise elsewhere. Call one once before capturing it in a CUDA graph.
    """
    workload = operator.workload
    if workload is None or TYPES[operator.dtype].bits < 8:
        return {}
    from ._torch_kernels import kernels

    steps = workload.epilogue
    return {
        kernel.name + suffix: _whole_call(operator, kernel, steps, cudnn_flags)
        for kernel in kernels(workload, operator)
        if steps[: len(kernel.fuses)] == kernel.fuses and (is_on_gpu or kernel.library != "cublaslt")
        for suffix, cudnn_flags in _CUDNN_CHOICES.items()
        if not suffix or (is_on_gpu and "conv" in workload.kind and not kernel.library)
    }


def _whole_call(
    operator: Operator, kernel: VendorKernel, steps: tuple[str, ...], cudnn_flags: dict[str, bool]
) -> Callable[..., torch.Tensor]:
    """`kernel`, then the steps that it does not fuse, in place."""
    import torch

    from ._torch_kernels import torch_dtype

    output_type = torch_dtype(operator.output.dtype)
    working_type = torch_dtype(_working_type(operator))
    broadcast_shapes = {
        load.tensor.name: [loop.extent if Var(loop.name) in load.indices else 1 for loop in operator.spatial]
        for load in loads(operator.epilogue)
    }
    positions = {tensor.name: position for position, tensor in enumerate(operator.inputs)}
    unfused = steps[len(kernel.fuses) :]
    taken = len(operator.inputs) - sum(step in positions for step in unfused)

    def call(*tensors: torch.Tensor) -> torch.Tensor:
        with _settings(operator, kernel, cudnn_flags):
            result = kernel.run(*tensors[:taken]).reshape(operator.output.shape)
        if unfused:
            result = result.to(working_type)
        for name in unfused:
            step, operands = EPILOGUE_STEPS[name], []
            if step.tensor:
                operand = tensors[positions[name]].view(broadcast_shapes[name])
                operands = [
                    operand if step.tensor is StepTensor.WIDE_PER_CHANNEL else operand.to(working_type)
                ]
            result = getattr(torch.ops.aten, f"{step.aten_name}_")(result, *operands, **step.aten_options)
        return (result if kernel.has_own_type else result.to(output_type)).contiguous()

    return call


def _working_type(operator: Operator) -> str:
    output = operator.output.dtype
    if not TYPES[output].is_float:
        return "int32"
    if output != "fp64" and (output == "fp8" or operator.accumulate == "int32"):
        return "fp32"
    return output


@contextlib.contextmanager
def _settings(operator: Operator, kernel: VendorKernel, cudnn_flags: dict[str, bool]) -> Iterator[None]:
    """PyTorch takes these choices from global flags, so set them for one call and put them back."""
    import torch

    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    flags = [(cudnn, flag, value) for flag, value in cudnn_flags.items()]
    flags.append((cudnn, "enabled", kernel.library != "native"))
    if operator.dtype == "tf32":
        flags.append((cuda.matmul, "allow_tf32", True))
    if operator.accumulate == "fp16":
        flags.append((cuda.matmul, "allow_fp16_accumulation", True))
    with contextlib.ExitStack() as restore:
        for owner, flag, value in flags:
            restore.callback(setattr, owner, flag, getattr(owner, flag))
            setattr(owner, flag, value)
        if kernel.library == "cublaslt":
            restore.callback(cuda.preferred_blas_library, cuda.preferred_blas_library())
            cuda.preferred_blas_library("cublaslt")
        yield
