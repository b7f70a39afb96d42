"""Puts our layers into a functional ATen graph."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from ..importers import RESHAPES, AttentionMatch, LayerMatch, Norm, operator_name, value_of
from ._chain_call import put_in_kernel_form
from ._frozen import is_constant, lay_out_weights, mark_constant, with_axis_order
from ._kernel_call import KernelCall

# Beside the pointwise operators, these take any strides. Others may rely on those that were traced.
_TAKES_ANY_STRIDES = (
    "pool",
    "batch_norm",
    "upsample",
    "convolution",
    "constant_pad",
    "mean",
    "sum",
    "sym_size",
)


def rewrite(graph: Any, layers: Sequence[tuple[LayerMatch, KernelCall]]) -> None:
    _fold_norms(graph, [match for match, _ in layers if match.norm])
    lay_out_weights(graph, [match for match, _ in layers if not match.is_chain])
    reordered = set()
    for match, layer in layers:
        if isinstance(match, AttentionMatch):
            put_in_kernel_form(graph, match)
        # The last node becomes the call, since later layers hold it as an operand.
        *inner, last = match.nodes
        last.target, last.args, last.kwargs = layer, (match.result_size, *match.operands), {}
        for node in sorted(inner, reverse=True):
            graph.erase_node(node)
        if is_reordered(match):
            reordered.add(last)
    _restore_strides(graph, reordered)
    for node in reversed(graph.nodes):
        if not node.users and getattr(node.target, "is_view", False):  # a layer now reads this view's base
            graph.erase_node(node)
        elif node.target in RESHAPES:
            # A view could fail: strides of axes of size 1, which we do not restore, steer PyTorch's layouts.
            node.target = torch.reshape
    graph.lint()


def is_reordered(match: LayerMatch) -> bool:
    """Whether our result lies in memory otherwise than the traced one."""
    last = match.nodes[-1]
    return _without_units(last, _axis_order(last)) != _without_units(last, match.axis_order)


def hint(size: Any) -> int | None:
    """The value that a size had when it was traced. Unlike `int`, this adds no guard on that value."""
    return size if isinstance(size, int) else size.node.hint


def _fold_norms(graph: Any, matches: list[LayerMatch]) -> None:
    """Unless they are frozen, every call folds the norms afresh. It folds them together, in a few launches."""
    alike: dict[tuple[Any, ...], list[tuple[LayerMatch, Norm]]] = defaultdict(list)
    for match in matches:
        assert match.norm
        result = value_of(match.nodes[0])
        is_frozen = all(map(is_constant, match.norm.tensors))
        alike[match.norm.epsilon, is_frozen, len(match.norm.tensors), result.dtype, result.device].append(
            (match, match.norm)
        )
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        for (epsilon, is_frozen, _, dtype, _), members in alike.items():
            columns = [list(column) for column in zip(*(norm.tensors for _, norm in members), strict=True)]
            folded = graph.call_function(_scales_and_shifts, (epsilon, dtype, *columns))
            if is_frozen:
                mark_constant(folded)
            for position, (match, _) in enumerate(members):
                places = (position, position + len(members))
                match.operands[2:2] = [graph.call_function(operator.getitem, (folded, at)) for at in places]


def _scales_and_shifts(epsilon: float, dtype: Any, *columns: list[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """They stay in fp32 or fp64, since either may leave the range of fp16 where the layer's result does not."""
    joined = torch.cat([tensor for column in columns for tensor in column]).view(len(columns), -1)
    weight, bias, mean, variance, *own_bias = joined.to(torch.promote_types(dtype, torch.float32))
    scale = weight * torch.rsqrt(variance + epsilon)
    shift = torch.addcmul(bias, mean - own_bias[0] if own_bias else mean, scale, value=-1)
    sizes = [tensor.shape[0] for tensor in columns[0]]
    return (*scale.split_with_sizes(sizes), *shift.split_with_sizes(sizes))


def _restore_strides(graph: Any, reordered: set[Node]) -> None:
    """Channels stay last from one layer to the next, and return to the traced order where that may matter."""
    for node in list(graph.nodes):
        if node not in reordered:
            continue
        readers = [user for user in node.users if not isinstance(user.target, KernelCall)]
        strict = [user for user in readers if not takes_any_strides(user)]
        reordered.update(user for user in readers if user not in strict)
        if strict and isinstance(value_of(node), torch.Tensor):
            with graph.inserting_after(node):
                restored = graph.call_function(with_axis_order, (node, _axis_order(node)))
            for user in strict:
                user.replace_input_with(node, restored)


def takes_any_strides(node: Node) -> bool:
    if node.target is operator.getitem:
        return True
    if getattr(node.target, "namespace", None) != "aten":
        return False
    name = operator_name(node)
    is_listed = name in ("cat", "_to_copy") or any(part in name for part in _TAKES_ANY_STRIDES)
    return is_listed or torch.Tag.pointwise in node.target.tags


def _axis_order(node: Node) -> list[int]:
    """The axes as they lay in memory when the graph was traced, the outermost first."""
    strides = [hint(stride) or 0 for stride in value_of(node).stride()]
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def _without_units(node: Node, order: list[int]) -> list[int]:
    shape = value_of(node).shape
    return [axis for axis in order if not isinstance(shape[axis], int) or shape[axis] != 1]
