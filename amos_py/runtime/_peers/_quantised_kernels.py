"""PyTorch's kernels for `dense` with scales. Each lays out its operands beforehand, which is not timed."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...ir import Operator, WorkloadSpec, is_float8
from ._torch_kernels import Run, VendorKernel, kernels, torch_dtype

_INT4_GROUPS = (32, 64, 128, 256)
_INNER_K_TILES = (8, 4, 2)


def quantised_kernels(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    keys = workload.keys
    if keys["scaling"] != "none":
        yield from _scaled(keys["scaling"], operator)
        return
    yield from _on_wide_weights(workload, operator)
    if keys["weights"] == "int4" and keys["group"] in _INT4_GROUPS and keys["k"] % keys["group"] == 0:
        for tiles in _INNER_K_TILES:
            yield VendorKernel(f"int4:int4pack_mm_{tiles}", _int4(workload, tiles), has_own_type=True)


def _once(prepare: Callable[..., Any]) -> Callable[..., Any]:
    """The tensors are kept with their result, so that no others take their addresses."""
    known: dict[tuple[int, ...], Any] = {}

    def prepared(*tensors: torch.Tensor) -> Any:
        if (addresses := tuple(map(torch.Tensor.data_ptr, tensors))) not in known:
            known[addresses] = prepare(*tensors), tensors
        return known[addresses][0]

    return prepared


def _values(workload: WorkloadSpec, w: torch.Tensor) -> torch.Tensor:
    if workload.keys["weights"] != "int4":
        return w.float()
    signed = w.view(torch.int8)
    return torch.stack([signed << 4 >> 4, signed >> 4], -1).flatten(1)[:, : workload.keys["k"]].float()


def _on_wide_weights(workload: WorkloadSpec, operator: Operator) -> Iterator[VendorKernel]:
    """The same layer as it runs unquantised."""
    keys, count = workload.keys, 2 + workload.keys["zeros"]

    @_once
    def widened(w: torch.Tensor, *groups: torch.Tensor) -> torch.Tensor:
        scales, *zeros = (
            each.repeat_interleave(min(keys["group"], keys["k"]), 1)[:, : keys["k"]] for each in groups
        )
        return (_values(workload, w) - sum(zeros)).to(scales.dtype) * scales

    def through(run: Run) -> Run:
        return lambda a, *others: run(a, widened(*others[:count]), *others[count:])

    for kernel in kernels(dataclasses.replace(workload, keys={**keys, "weights": "none"}), operator):
        yield dataclasses.replace(kernel, name=f"{operator.dtype}:{kernel.name}", run=through(kernel.run))


def _int4(workload: WorkloadSpec, inner_k_tiles: int) -> Run:
    """PyTorch's kernel has only bf16, so it gets its activations in that. Its weight is (q - 8) x scale + shift."""

    @_once
    def prepared(
        a: torch.Tensor, w: torch.Tensor, scales: torch.Tensor, *zeros: torch.Tensor
    ) -> tuple[Any, ...]:
        unsigned = (_values(workload, w) + 8).to(torch.uint8)
        packed = torch._convert_weight_to_int4pack(unsigned[:, ::2] << 4 | unsigned[:, 1::2], inner_k_tiles)
        groups = torch.stack([scales.mT, (-sum(zeros) * scales.float()).mT], -1).bfloat16().contiguous()
        return a.bfloat16(), packed, workload.keys["group"], groups

    return lambda *tensors: torch._weight_int4pack_mm(*prepared(*tensors))


def _scaled(scaling: str, operator: Operator) -> Iterator[VendorKernel]:
    if not is_float8(operator.dtype):
        if scaling == "row" and operator.dtype == "int8":
            yield VendorKernel(
                "int_mm_then_scales", lambda a, w, x, y: torch._int_mm(a, w.mT) * x[:, None] * y
            )
        return

    @_once
    def laid_out(of_a: torch.Tensor, of_w: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return (of_a[:, None], of_w[None]) if scaling == "row" else (of_a.mT.contiguous().mT, of_w.mT)

    def run(a: torch.Tensor, w: torch.Tensor, *scales: torch.Tensor, **options: Any) -> torch.Tensor:
        return torch._scaled_mm(a, w.mT, *laid_out(*scales), **options)

    # Some releases scale rows only into bf16, which costs as much as fp16 does.
    for output in dict.fromkeys([operator.output.dtype, *["bf16"] * (operator.output.bits == 16)]):
        for suffix, is_fast in (("", False), ("_fast_accum", True)):
            call = functools.partial(run, out_dtype=torch_dtype(output), use_fast_accum=is_fast)
            yield VendorKernel(f"scaled_mm{suffix}_to_{output}", call, has_own_type=True)
