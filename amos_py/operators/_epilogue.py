"""The steps of an epilogue. The parser, the builder and PyTorch's baselines all read this one table."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any


class StepTensor(Enum):
    """The tensor that a step takes, which becomes an input of the kernel."""

    PER_CHANNEL = "one value for each channel, in the output's type (int32 for an integer output)"
    WIDE_PER_CHANNEL = "one value for each channel, in the type in which the epilogue computes"
    FP32_PER_CHANNEL = "one value for each channel, in fp32"
    PER_OUTPUT = "one value for each output, in the output's type"


@dataclass(frozen=True)
class EpilogueStep:
    # It takes the module `tvm.te`, the value so far, and the element of the step's tensor if there is one.
    write: Callable[..., Any]
    aten_name: str  # the PyTorch operator that computes the same
    aten_options: Mapping[str, str] = field(default_factory=dict)
    tensor: StepTensor | None = None
    floats_only: bool = False
    int8_only: bool = False


def _add(te: Any, y: Any, element: Any) -> Any:
    return y + element


def _multiply(te: Any, y: Any, element: Any) -> Any:
    return y * element


def _relu(te: Any, y: Any) -> Any:
    return te.max(y, te.const(0, y.ty))


def _relu6(te: Any, y: Any) -> Any:
    return te.min(_relu(te, y), te.const(6, y.ty))


def _gelu(te: Any, y: Any) -> Any:
    return y * te.const(0.5, y.ty) * (te.erf(y * te.const(math.sqrt(0.5), y.ty)) + 1)


def _gelu_tanh(te: Any, y: Any) -> Any:
    """(1 + tanh(u)) / 2 equals sigmoid(2u), which is faster and does not cancel for negative u."""
    slope = 2 * math.sqrt(2 / math.pi)
    return y * te.sigmoid(y * (y * y * te.const(0.044715 * slope, y.ty) + te.const(slope, y.ty)))


def _hardswish(te: Any, y: Any) -> Any:
    return y * (_relu6(te, y + 3) * te.const(1 / 6, y.ty))


def _requantise(te: Any, y: Any, scale: Any) -> Any:
    rounded = te.round(y.astype("float32") * scale)
    return te.min(te.max(rounded, te.const(-128, "float32")), te.const(127, "float32"))


EPILOGUE_STEPS = {
    "bias": EpilogueStep(_add, "add", tensor=StepTensor.PER_CHANNEL),
    "scale": EpilogueStep(_multiply, "mul", tensor=StepTensor.PER_CHANNEL),
    "residual": EpilogueStep(_add, "add", tensor=StepTensor.PER_OUTPUT),
    # A folded batch norm's values may lie far outside the range of the output's type.
    "norm_scale": EpilogueStep(_multiply, "mul", tensor=StepTensor.WIDE_PER_CHANNEL, floats_only=True),
    "norm_shift": EpilogueStep(_add, "add", tensor=StepTensor.WIDE_PER_CHANNEL, floats_only=True),
    "relu": EpilogueStep(_relu, "relu"),
    "relu6": EpilogueStep(_relu6, "relu6"),
    "gelu": EpilogueStep(_gelu, "gelu", floats_only=True),
    "gelu_tanh": EpilogueStep(_gelu_tanh, "gelu", {"approximate": "tanh"}, floats_only=True),
    "silu": EpilogueStep(lambda te, y: y * te.sigmoid(y), "silu", floats_only=True),
    "hardswish": EpilogueStep(_hardswish, "hardswish", floats_only=True),
    "sigmoid": EpilogueStep(lambda te, y: te.sigmoid(y), "sigmoid", floats_only=True),
    "tanh": EpilogueStep(lambda te, y: te.tanh(y), "tanh", floats_only=True),
    "requantise": EpilogueStep(_requantise, "mul", tensor=StepTensor.FP32_PER_CHANNEL, int8_only=True),
}
