"""The call that replaces attention or a gated layer. Its kernel takes contiguous tensors, which the graph makes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ..importers import (
    HEADS_INSIDE,
    SAME_AXES,
    AttentionMatch,
    GatedMatch,
    LayerMatch,
    gated_workload,
)
from ..runtime import Kernel, dense
from ._kernel_call import KernelCall, launcher


class ChainCall(KernelCall):
    """Attention has fixed sizes, and a gated layer any number of rows."""

    def __init__(
        self, name: str, match: LayerMatch, kernel_for: Callable[[str], Kernel], origin: object
    ) -> None:
        self._launchers: dict[Any, Any] = {}
        self._activation = match.activation if isinstance(match, GatedMatch) else ""
        if isinstance(match, AttentionMatch):
            (q, _, v), axes = match.values, SAME_AXES if match.layout == "bhsd" else HEADS_INSIDE
            self._workload, self._result_axes = match.workload(int), match.result_axes
            self._shape = tuple((*q.shape[:3], v.shape[3])[axis] for axis in axes)
        super().__init__(name, match, kernel_for, (origin, self._activation or self._result_axes))

    def laid_out(self, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [tensor.contiguous() for tensor in tensors]

    def empty_result(
        self, result_size: Sequence[Any] | None, a: torch.Tensor, w: torch.Tensor
    ) -> torch.Tensor:
        if not self._activation:
            return a.new_empty(self._shape).permute(self._result_axes)
        result = a.new_empty((math.prod(a.shape[:-1]), w.shape[0]))
        return result if result_size is None else result.view(result_size)

    def __call__(self, result_size: tuple[int, ...] | None, *tensors: torch.Tensor) -> torch.Tensor:
        a, w = tensors[0], tensors[1 % len(tensors)]
        if (sizes := (a.shape, w.shape)) not in self._launchers:
            workload = gated_workload(*sizes, self._activation) if self._activation else self._workload
            self._launchers[sizes] = launcher(self._kernel_for(workload), a)
        launch, current_stream = self._launchers[sizes]
        inputs, result = list(map(dense, tensors)), self.empty_result(result_size, a, w)
        launch(tuple(each.data_ptr() for each in (*inputs, result)), current_stream())
        return result


def head_axes(match: AttentionMatch) -> list[tuple[int, ...]]:
    """For the queries, the keys and the values, the order of axes that the kernel takes."""
    axes = SAME_AXES if match.layout == "bhsd" else HEADS_INSIDE
    return [axes, tuple((0, 1, 3, 2)[axis] for axis in axes) if match.has_turned_keys else axes, axes]


def put_in_kernel_form(graph: Graph, match: AttentionMatch) -> None:
    """Inductor can fuse these copies into whatever makes their tensors."""

    def add(function: Callable[..., torch.Tensor], *arguments: Any) -> Node:
        with graph.inserting_before(match.nodes[-1]):
            return graph.call_function(function, arguments)

    if match.layout != "packed":
        match.operands[:3] = (
            add(torch.permute, *pair) for pair in zip(match.heads, head_axes(match), strict=True)
        )
    if match.mask:
        match.operands[-1] = add(additive_mask, match.mask, *mask_form(match))


def mask_form(match: AttentionMatch) -> tuple[Any, ...]:
    """The further arguments of `additive_mask`."""
    q, k, _ = match.values
    is_kept = tuple(name in match.mask_axes for name in "bhqk")
    return (*q.shape[:3], k.shape[2]), is_kept, q.dtype, match.true_hides


def additive_mask(
    mask: torch.Tensor, shape: Sequence[int], is_kept: Sequence[bool], dtype: torch.dtype, true_hides: bool
) -> torch.Tensor:
    mask = mask.expand(shape)[tuple(slice(None) if kept else 0 for kept in is_kept)]
    if mask.dtype != torch.bool:
        return mask
    return torch.zeros_like(mask, dtype=dtype).masked_fill(mask if true_hides else ~mask, -math.inf)
