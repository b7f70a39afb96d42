"""Products of one input with several constant weights, such as q, k and v, become one product."""

import operator
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from ..importers import RESHAPES, operator_name, value_of
from ._frozen import is_constant, mark_constant
from ._rewrite import takes_any_strides

aten = torch.ops.aten
_ALIGNMENT_BYTES = 16  # Fused attention needs each row of a piece to start on a multiple of it.


def merge_projections(graph: Graph, in_chains: Container[Node] = ()) -> dict[str, str]:
    """It gives the name of the node that each merged product has become a part of."""
    groups: dict[tuple[Any, ...], list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.target in (aten.mm.default, aten.addmm.default) and not node.kwargs and node not in in_chains:
            *biases, a, w = node.args
            has_plain_bias = all(value_of(each).shape == value_of(w).shape[1:] for each in biases)
            is_frozen = w.target is aten.t.default and all(map(is_constant, (w, *biases)))
            if (
                is_frozen
                and has_plain_bias
                and value_of(w).shape[1] * value_of(w).itemsize % _ALIGNMENT_BYTES == 0
            ):
                # Each projection flattens the input anew.
                source = (a.args[0], str(value_of(a).shape)) if a.target in RESHAPES else a
                groups[source, node.target].append(node)
    merged: dict[str, str] = {}
    for products in groups.values():
        if len(products) > 1:
            merged |= dict.fromkeys((each.name for each in products), _merge(graph, products).name)
    return merged


def _merge(graph: Graph, products: Sequence[Node]) -> Node:
    first = products[0]

    def add(target: Any, *arguments: Any, **options: Any) -> Node:
        with graph.inserting_before(first):
            node = graph.call_function(target, arguments, options)
        with value_of(first).fake_mode:
            node.meta = first.meta | {"val": target(*map_arg(arguments, value_of), **options)}
        return node

    def moved_up(node: Node) -> Node:
        """A later product's weights may be made only after the first product."""
        if node.op == "placeholder":
            return node
        return add(node.target, *map_arg(node.args, moved_up), **node.kwargs)

    def joined(nodes: Sequence[Node]) -> Node:
        return mark_constant(add(aten.cat.default, list(map(moved_up, nodes))))

    biases = [joined([each.args[0] for each in products])] if len(first.args) == 3 else []
    weights = joined([each.args[-1].args[0] for each in products])
    merged, start = add(first.target, *biases, first.args[-2], add(aten.t.default, weights)), 0
    for product in products:
        end = start + value_of(product).shape[1]
        piece, start = add(aten.slice.Tensor, merged, 1, start, end), end
        if not _may_be_strided(product):
            piece = add(aten.clone.default, piece, memory_format=torch.contiguous_format)
        product.replace_all_uses_with(piece)
    for product in products:
        graph.erase_node(product)
    return merged


def _may_be_strided(node: Node) -> bool:
    """Whether all that reads it, through any views, takes whatever strides it has."""

    def allows(user: Node) -> bool:
        name = operator_name(user)
        if user.target in (*RESHAPES, operator.getitem) or getattr(user.target, "is_view", False):
            return name != "as_strided" and _may_be_strided(user)
        return takes_any_strides(user) or "attention" in name or name in ("mm", "addmm", "bmm")

    return all(map(allows, node.users))
