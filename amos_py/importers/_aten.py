"""Products and convolutions in a functional ATen graph, each with the steps that follow it.

The importer lists what is found here and the PyTorch back end runs it, so both name the same workloads.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.fx import Node

from ._activations import ACTIVATIONS, find_activation
from ._attention import find_attention
from ._gated import find_gated
from ._matches import RESHAPES, LayerMatch, Norm, Recipe, are_equal, layer_name, operator_name, value_of
from ._network import NO_PRODUCT, Network, Unsupported
from ._quantised_products import quantised_match
from ._spelling import FilterWindow

aten = torch.ops.aten

_PLAIN, _WITH_ADDEND = (aten.mm.default, aten.bmm.default), (aten.addmm.default, aten.baddbmm.default)
_QUANTISED = (aten._int_mm.default, aten._scaled_mm.default)
_NORMS = (
    "_native_batch_norm_legit_no_training",
    "_batch_norm_no_update",
    "native_batch_norm",
    "cudnn_batch_norm",
)
_REASONS = {
    **dict.fromkeys(
        ("transformer", "multi_head"),
        "it is one operator of PyTorch's, which torch.backends.mha.set_fastpath_enabled(False) takes apart",
    ),
    "attention": "PyTorch keeps this attention, as one fused kernel",
    "dropout": "it is active, as in training; call eval() on the model",
    "batch_norm": "it is fused only in eval mode, with its own weights, right after a convolution",
    **dict.fromkeys(
        ("rnn", "lstm", "gru", "mm_", "mv_", "dot_", "convolution", "conv_", "__trilinear"),
        "this form of product is not read",
    ),
}


def find_matches(
    graph: Any, network: Network, wants_chain: Callable[[LayerMatch], bool] = lambda match: False
) -> list[LayerMatch]:
    """A node that computes and is in no match is added to `network` as skipped.

    The products of a chain that is not wanted are matches of their own.
    """
    matches: list[LayerMatch] = []
    attention = {match.nodes[0]: match for match in find_attention(graph) if wants_chain(match)}
    taken = {node for match in attention.values() for node in match.nodes}
    for node in graph.nodes:
        if node in attention:
            matches.append(attention[node])
        if node in taken or not _computes(node):
            continue
        if (gated := find_gated(node, matches)) and wants_chain(gated[0]):
            matches = [*(each for each in matches if each not in gated[1]), gated[0]]
            taken.add(node)
            continue
        try:
            match = _start(node, taken)
        except Unsupported as error:
            network.skip(layer_name(node), operator_name(node), str(error))
            for inner in _nested(node):
                if inner.target in (aten.convolution.default, *_PLAIN, *_WITH_ADDEND):
                    reason = f"it is in the body of {operator_name(node)}"
                    network.skip(layer_name(inner), operator_name(inner), reason)
            continue
        while node.target not in _QUANTISED and _extend(match, taken):
            pass
        matches.append(match)
        taken.update(match.nodes)
    return matches


def _nested(node: Node) -> Iterator[Node]:
    """Yield the nodes in the branches or the loop body of a node."""
    for argument in node.all_input_nodes:
        if argument.op == "get_attr":
            body = operator.attrgetter(str(argument.target))(node.graph.owning_module)
            for inner in body.graph.nodes if isinstance(body, torch.fx.GraphModule) else ():
                yield inner
                yield from _nested(inner)


def _reason_to_skip(node: Node) -> str:
    name = f"_{operator_name(node)}_"
    is_known = getattr(node.target, "namespace", "aten") in ("aten", "prims")
    otherwise = NO_PRODUCT if is_known else "what it does inside is not read"
    return next((reason for word, reason in _REASONS.items() if word in name), otherwise)


def _computes(node: Node) -> bool:
    if node.op != "call_function" or node.target in (operator.getitem, *RESHAPES):
        return False
    return isinstance(value_of(node), torch.Tensor | tuple | list) and not getattr(
        node.target, "is_view", False
    )


def _start(node: Node, taken: set[Node]) -> LayerMatch:
    if node.target in _QUANTISED:
        return quantised_match(node)
    if node.target is aten.convolution.default:
        x, w, bias, *settings, is_transposed, output_pad, groups = node.args
        if not all(
            isinstance(each, int) for each in (groups, *output_pad, *(n for s in settings for n in s))
        ):
            raise Unsupported("its stride, padding or groups are symbolic")
        rank = value_of(w).dim() - 2
        stride, pad, dilation, output_pad = (
            list(each) * (rank // len(each)) for each in (*settings, output_pad)
        )
        window = FilterWindow(stride, pad, pad, dilation, groups, output_pad if is_transposed else None)
        return LayerMatch(Recipe(window, steps=["bias"] * bool(bias)), [x, w, *filter(None, [bias])], [node])
    if node.target not in (*_PLAIN, *_WITH_ADDEND):
        raise Unsupported(_reason_to_skip(node))
    if any(value != 1 for value in node.kwargs.values()):
        raise Unsupported("its alpha or beta is not 1")
    *addends, a, w = node.args
    recipe = Recipe(is_batched=value_of(node).dim() == 3)
    if not recipe.is_batched:
        # The kernel reads through these views, which saves PyTorch's microseconds for each.
        if w.target is aten.t.default:
            w, recipe.transposes_w = w.args[0], True
        is_flattened = a.target in RESHAPES and a not in taken and value_of(a.args[0]).dim() > 1
        if is_flattened and are_equal(value_of(a.args[0]).shape[-1:], value_of(a).shape[-1:]):
            a = a.args[0]
    match = LayerMatch(recipe, [a, w], [node])
    if addends and not _combine(match, addends[0]):
        raise Unsupported("what it adds is neither a bias nor of the result's shape")
    return match


def _extend(match: LayerMatch, taken: set[Node]) -> bool:
    """Take in the next step, if it alone reads the result so far. An activation is the last."""
    last, recipe = match.nodes[-1], match.recipe
    is_activated = any(step in ACTIVATIONS for step in recipe.steps)
    if not is_activated and (activation := find_activation(last)):
        recipe.steps.append(activation[0])
        match.nodes += activation[1]
        return True
    if len(last.users) != 1 or (node := next(iter(last.users))) in taken or node.op != "call_function":
        return False
    if node.target in RESHAPES and not (recipe.window or recipe.permutation):
        match.result_size = tuple(node.args[1])
    elif node.target is aten.clone.default:
        pass  # this is all that is left of a dropout
    elif is_activated:
        return False
    elif operator_name(node) in _NORMS:
        return _normalise(match, node)
    elif node.target is aten.permute.default:
        return _look_past_permutation(match, node, taken)
    elif node.target not in (aten.add.Tensor, aten.mul.Tensor) or node.kwargs.get("alpha", 1) != 1:
        return False
    else:
        other = next((each for each in node.args if each is not last), None)
        if not _combine(match, other, is_product=node.target is aten.mul.Tensor):
            return False
    match.nodes.append(node)
    return True


def _look_past_permutation(match: LayerMatch, node: Node, taken: set[Node]) -> bool:
    """Take it in only for the sake of a step behind it, as where ConvNeXt puts its channels first again."""
    recipe, rank = match.recipe, value_of(node).dim()
    if recipe.window or recipe.permutation or "residual" in recipe.steps or rank < 2:
        return False
    beyond = replace(match, operands=[*match.operands], nodes=[*match.nodes, node])
    permutation = tuple(axis % rank for axis in node.args[1])
    beyond.recipe = replace(recipe, steps=[*recipe.steps], permutation=permutation)
    if not _extend(beyond, taken) or beyond.recipe.steps == recipe.steps:
        return False
    match.recipe, match.operands, match.nodes = beyond.recipe, beyond.operands, beyond.nodes
    return True


def _combine(match: LayerMatch, operand: Any, *, is_product: bool = False) -> bool:
    """Add the step that adds the operand to the result, or multiplies by it, if there is one."""
    result, other = value_of(match.nodes[-1]), value_of(operand)
    if not isinstance(other, torch.Tensor) or (other.dtype, other.device) != (result.dtype, result.device):
        return False
    axis = match.axis_order[-1] if result.dim() else -1
    channels = [1] * result.dim()
    if channels:
        channels[axis] = value_of(match.nodes[0]).shape[1 if match.recipe.window else -1]
    shape = [1] * (result.dim() - other.dim()) + list(other.shape)
    is_per_channel = are_equal(shape, channels) and are_equal(shape[axis:][:1], result.shape[axis:][:1])
    is_per_output = are_equal(other.shape, result.shape)
    # With one row both hold. Two results that meet are spelled as in every other batch size.
    fits = {"bias": is_per_channel, "residual": is_per_output}
    if is_product:
        fits = {"scale": is_per_channel and not is_per_output}
    for step in sorted(fits, reverse=other.dim() > 1):
        if fits[step] and step not in match.recipe.steps:
            match.recipe.steps.append(step)
            match.operands.append(operand)
            return True
    return False


def _normalise(match: LayerMatch, node: Node) -> bool:
    tensors, readers = (*node.args[1:5], *match.operands[2:]), list(node.users)
    is_training = len(node.args) == 8 and node.args[5]
    follows_directly = match.recipe.window and len(match.nodes) == 1
    are_given = all(isinstance(each, Node) and each.op == "placeholder" for each in tensors)
    if is_training or not follows_directly or not are_given or [each.args[1:] for each in readers] != [(0,)]:
        return False
    match.norm = Norm(tensors, node.args[-1])
    match.recipe.steps[:] = ["norm_scale", "norm_shift"]
    del match.operands[2:]
    match.nodes += [node, readers[0]]
    return True
