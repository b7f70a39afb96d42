"""Where our kernels may compute otherwise than eager PyTorch: in tf32, and beside an infinity."""

import os
from collections.abc import Mapping, Sequence

import torch

from ..importers import AttentionMatch, LayerMatch, Unsupported, value_of
from ..space import Value
from ._kernel_call import has_symbolic_sizes
from ._rewrite import hint
from ._supply import KernelRequest

_DTYPES = {"float16": "fp16", "bfloat16": "bf16", "float32": "tf32", "float64": "fp64"}
# This turns tf32 off in cuBLAS and cuDNN, whatever PyTorch asks of them.
_IS_TF32_OVERRIDDEN = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"


def operand_type(match: LayerMatch, is_cpu: bool) -> str:
    # Attention has checked its own types, and its mask may hold truth values.
    tensors = () if isinstance(match, AttentionMatch) else (*match.operands, match.nodes[0])
    types = {value_of(node).dtype for node in tensors}
    if match.type_name not in _DTYPES or len(types) > 1:
        raise Unsupported(f"it is in {' and '.join(sorted(map(str, types)))}, not in one float type")
    if match.type_name == "float32" and is_cpu:
        return "fp32"
    if match.type_name == "float32" and not allows_tf32(match.recipe.window is not None):
        raise Unsupported("it is in float32, and PyTorch's settings do not allow it tf32")
    return _DTYPES[match.type_name]


def allows_tf32(is_convolution: bool) -> bool:
    if _IS_TF32_OVERRIDDEN:
        return False
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    uses_cudnn = is_convolution and cudnn.enabled  # without cuDNN, PyTorch convolves with cuBLAS
    if hasattr(cudnn, "conv"):  # PyTorch has this from 2.9, where the older flag may raise
        return (cudnn.conv if uses_cudnn else matmul).fp32_precision == "tf32"
    return (cudnn if uses_cudnn else matmul).allow_tf32


def zero_filling_knobs(match: LayerMatch, request: KernelRequest) -> dict[str, int]:
    """The knobs with which a kernel of this layer may multiply an operand by zeros, each with its safe value.

    An infinity times such a zero is a NaN, in an output that eager PyTorch leaves finite.
    """
    window = match.recipe.window
    can_merge = window.groups > 1 if window else request.workload.startswith("batch_matmul")
    knobs = {"merge": 1} if can_merge and request.device != "cpu" and not request.keeps_groups_apart else {}
    if window and window.output_pad is not None:
        filter_shape = [hint(size) or 1 for size in value_of(match.operands[1]).shape[2:]]
        axes = zip(filter_shape, window.stride, window.dilation, strict=True)
        if any(stride > 1 and (dilation > 1 or taps % stride) for taps, stride, dilation in axes):
            knobs["phases"] = 0
    return knobs


def spreads_infinities(match: LayerMatch, request: KernelRequest, schedule: Mapping[str, Value]) -> bool:
    """A layer with symbolic sizes may get any schedule later."""
    knobs = zero_filling_knobs(match, request)
    return any(has_symbolic_sizes(match) or schedule.get(name, safe) != safe for name, safe in knobs.items())


def spreading_note(layer_names: Sequence[str]) -> str:
    others = f" and {len(layer_names) - 1} more" * (len(layer_names) > 1)
    return (
        f"In the layer {layer_names[0]!r}{others}, an infinity or a NaN in an operand can turn other channels, "
        "pixels or batch entries into NaN, where eager PyTorch gives none. "
        "The option contain_infinities=True leaves such layers to PyTorch."
    )
