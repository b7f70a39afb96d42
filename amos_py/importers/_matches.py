"""A layer that has been found in an ATen graph."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._network import Unsupported
from ._spelling import FilterWindow, Sizes, convolution, product

Form = tuple[Sizes, Sizes]  # a tensor's shape and strides
RESHAPES = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)


@dataclass
class Recipe:
    """A layer without its sizes."""

    window: FilterWindow | None = None  # a matrix product has none
    is_batched: bool = False
    transposes_w: bool = False  # it takes [n, k] and not [k, n]
    steps: list[str] = field(default_factory=list)
    permutation: tuple[int, ...] | None = None  # of a product's result, and so of its residual

    def workload(self, a: Form, w: Form) -> str:
        if self.window:
            return convolution(a[0], w[0], self.window, self.steps)
        w_shape = w[0][::-1] if self.transposes_w else w[0][1:] if self.shares_w(w) else w[0]
        return product(a[0], w_shape, self.layout(a, w), self.steps)

    def shares_w(self, w: Form) -> bool:
        """Whether the batch is one matrix, expanded."""
        return self.is_batched and w[1][0] == 0

    def layout(self, a: Form, w: Form) -> str:
        """Choose the layout in which the operands already lie, if there is one."""
        a_shape, a_strides = a
        is_matrix = len(a_shape) == 2 + self.is_batched and not self.shares_w(w)
        is_a_turned = is_matrix and a_strides[-2] == 1 and min(a_shape[-2:]) > 1
        return ("t" if is_a_turned else "n") + ("t" if self.turns_w(w) != self.transposes_w else "n")

    def turns_w(self, w: Form) -> bool:
        """Whether the kernel takes its last two axes swapped."""
        k_axis = -1 if self.transposes_w else -2
        return (1 in (w[0][k_axis], w[1][k_axis])) != self.transposes_w


@dataclass(frozen=True)
class Norm:
    """A batch normalisation, which becomes the steps norm_scale and norm_shift."""

    tensors: tuple[Node, ...]  # weight, bias, mean and variance come before the convolution's own bias
    epsilon: float


@dataclass
class LayerMatch:
    recipe: Recipe
    operands: list[Node]  # they are the kernel's inputs, in order; a norm's two follow the first two
    nodes: list[Node]  # the kernel replaces these, and the last gives its result
    norm: Norm | None = None
    result_size: tuple[Any, ...] | None = None  # only a reshaped result has one
    is_chain: bool = False  # It has several products, and a recipe that says nothing.

    @property
    def name(self) -> str:
        return layer_name(self.nodes[0])

    @property
    def axis_order(self) -> list[int]:
        """The axes of the result as the kernel lays them out. The last has the channels."""
        axes = list(range(value_of(self.nodes[-1]).dim()))
        if self.recipe.window:
            return [0, *axes[2:], 1]
        return list(map(self.recipe.permutation.index, axes)) if self.recipe.permutation else axes

    @property
    def type_name(self) -> str:
        return str(value_of(self.nodes[0]).dtype).removeprefix("torch.")

    def workload(self, evaluate: Callable[[Any], int | None]) -> str:
        """`evaluate` gives the value of a symbolic size."""
        values = map(value_of, self.operands[:2])
        a, w = ((known_sizes(each.shape, evaluate), known_sizes(each.stride(), evaluate)) for each in values)
        return self.recipe.workload(a, w)


def known_sizes(sizes: Sequence[Any], evaluate: Callable[[Any], int | None]) -> list[int]:
    numbers = [size if isinstance(size, int) else evaluate(size) for size in sizes]
    if None in numbers:
        raise Unsupported("one of its sizes depends on data")
    return numbers  # type: ignore[return-value]


def value_of(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else None


def layer_name(node: Node) -> str:
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    path = re.sub(r"\._modules\['(\w+)'\]", r".\1", paths[-1]) if paths else ""  # PyTorch 2.6 spells it so.
    # Dynamo starts at the variable that holds the model, which under a decorator is L['args'][0].
    return re.sub(r"^L\['\w+'\](\[0\])?\.?", "", path) or node.name


def operator_name(node: Node) -> str:
    return getattr(node.target, "__name__", str(node.target)).partition(".")[0]


def are_equal(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether the sizes are equal for every value of their symbols."""
    return len(first) == len(second) and all(map(statically_known_true, map(operator.eq, first, second)))
