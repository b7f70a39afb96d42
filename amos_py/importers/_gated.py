"""A gated layer: one product goes through an activation, and multiplies another of the same input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from ._activations import ACTIVATIONS
from ._matches import LayerMatch, Recipe, are_equal, known_sizes, value_of
from ._spelling import spell


@dataclass(kw_only=True)
class GatedMatch(LayerMatch):
    """The operands are the input, the gate's weights and the others."""

    activation: str
    is_chain: bool = True

    def workload(self, evaluate: Callable[[Any], int | None]) -> str:
        a, gate = (known_sizes(value_of(each).shape, evaluate) for each in self.operands[:2])
        return gated_workload(a, gate, self.activation)


def gated_workload(a: Sequence[int], gate: Sequence[int], activation: str) -> str:
    return spell("gated_dense", m=torch.Size(a[:-1]).numel(), n=gate[0], k=gate[1], activation=activation)


def find_gated(node: Node, matches: Sequence[LayerMatch]) -> tuple[GatedMatch, list[LayerMatch]] | None:
    """If `node` multiplies the results of two of the matches so, the match of it all, and those two."""
    if node.target is not torch.ops.aten.mul.Tensor:
        return None
    parts = [each for each in matches if each.nodes[-1] in node.args and len(each.nodes[-1].users) == 1]
    if len(parts) != 2 or not all(map(_is_plain_linear, parts)):
        return None
    up, gate = sorted(parts, key=lambda each: len(each.recipe.steps))
    if up.recipe.steps or len(gate.recipe.steps) != 1 or gate.recipe.steps[0] not in ACTIVATIONS:
        return None
    pairs = ((gate.operands[1], up.operands[1]), (gate.nodes[-1], up.nodes[-1]))
    if gate.operands[0] is not up.operands[0] or not all(
        are_equal(*(value_of(each).shape for each in pair)) for pair in pairs
    ):
        return None
    operands, nodes = [*gate.operands, up.operands[1]], [*gate.nodes, *up.nodes, node]
    return GatedMatch(
        Recipe(), operands, nodes, result_size=gate.result_size, activation=gate.recipe.steps[0]
    ), parts


def _is_plain_linear(match: LayerMatch) -> bool:
    recipe = match.recipe
    return recipe.transposes_w and not recipe.permutation and value_of(match.operands[1]).is_contiguous()
