"""Triton as a second peer: Inductor's max-autotune, with cuBLAS taken out of its choices.

It compiles on its first call. That cannot happen in the background: Inductor times its candidates on the
GPU, which would spoil both its figures and ours.
"""

from collections.abc import Callable

import torch

from ...core import TYPES
from ...ir import Operator
from ...operators import EPILOGUE_STEPS

_OPERATORS = ("dense", "batch_matmul")
_TYPES = ("fp16", "bf16", "tf32", "int8", "fp8")  # those that Inductor has templates for
_OPTIONS = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
_OPTIONS_WHERE_KNOWN = {
    "triton.enable_persistent_tma_matmul": True,
    "triton.num_decompose_k_splits": 0,  # this way of splitting k calls cuBLAS
}

Call = Callable[..., torch.Tensor]


def triton_call(operator: Operator) -> Call | None:
    """It takes our inputs and returns our output. None for an operator that Triton is not asked to do."""
    if operator.workload is None or operator.workload.kind not in _OPERATORS or operator.dtype not in _TYPES:
        return None
    if operator.workload.is_quantised or any(
        EPILOGUE_STEPS[step].int8_only for step in operator.workload.epilogue
    ):
        return None
    import torch._inductor

    known = torch._inductor.list_options()
    options = _OPTIONS | {name: value for name, value in _OPTIONS_WHERE_KNOWN.items() if name in known}
    torch.compiler.reset()  # or the ninth shape would exceed the limit on recompiling one function
    compiled = torch.compile(plain_call(operator), fullgraph=True, dynamic=False, options=options)

    def call(*tensors: torch.Tensor) -> torch.Tensor:
        usual = torch.backends.cuda.matmul.allow_tf32
        torch.backends.cuda.matmul.allow_tf32 = operator.dtype == "tf32"
        try:
            return compiled(*tensors)
        finally:
            torch.backends.cuda.matmul.allow_tf32 = usual

    return call


def plain_call(operator: Operator) -> Call:
    """The operator as a user would write it for `torch.compile`."""
    assert operator.workload is not None
    layout, dtype = operator.workload.keys["layout"], operator.dtype
    steps = [
        (getattr(torch.ops.aten, step.aten_name), bool(step.tensor), dict(step.aten_options))
        for step in map(EPILOGUE_STEPS.__getitem__, operator.workload.epilogue)
    ]
    output_type = getattr(torch, TYPES[operator.output.dtype].numpy_name)

    def call(a: torch.Tensor, w: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
        a, b = a.mT if layout[0] == "t" else a, w.mT if layout[1] == "t" else w
        if dtype == "int8":
            result = torch._int_mm(a, b)
        elif dtype == "fp8":
            one = torch.ones((), device=a.device)
            result = torch._scaled_mm(a, b, one, one, out_dtype=output_type, use_fast_accum=True)
        else:
            result = torch.matmul(a, b)
        tensors = list(others)
        for function, takes_tensor, options in steps:
            result = function(result, tensors.pop(0)) if takes_tensor else function(result, **options)
        return result.to(output_type)

    return call
