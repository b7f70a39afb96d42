"""Who writes and who reads each tensor of an ONNX graph."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ._onnx_shapes import Tensors


class Chain(NamedTuple):
    workload: str
    nodes: list[Any]  # One kernel replaces them all. The first is a product, which gives the chain its name.
    operand: str  # The chain has this tensor's type.


class Graph:
    def __init__(self, graph: Any, tensors: Tensors) -> None:
        self.nodes = list(graph.node)
        self.tensors = tensors
        self.outputs = {each.name for each in graph.output}
        self.weights = {each.name for each in graph.initializer}
        self.readers = defaultdict(list)
        for node in self.nodes:
            if node.op_type not in ("Shape", "Size"):
                for name in dict.fromkeys(name for each in (node, *nested(node)) for name in each.input):
                    self.readers[name].append(node)
        self.writers = {name: node for node in self.nodes for name in node.output}

    def only_reader(self, value: str) -> Any:
        readers = self.readers[value]
        return readers[0] if len(readers) == 1 and value not in self.outputs else None

    def following(self, value: str, *operators: str) -> list[Any]:
        """Find nodes of these types, each the only reader of the one before. The list is empty if one is missing."""
        nodes = []
        for operator in operators:
            if (node := self.only_reader(value)) is None or node.op_type != operator:
                return []
            nodes.append(node)
            value = node.output[0]
        return nodes

    def preceding(self, value: str, *operators: str) -> list[Any]:
        """Find nodes of these types, each the writer of the first input of the one before. Or find none."""
        nodes = []
        for operator in operators:
            if (node := self.writers.get(value)) is None or node.op_type != operator:
                return []
            nodes.append(node)
            value = node.input[0]
        return nodes

    def scalar(self, value: str) -> float | None:
        known = self.tensors.values.get(value)
        return float(known.item()) if known is not None and known.size == 1 else None


def nested(node: Any) -> Iterator[Any]:
    """Yield the nodes in the branches or the loop body of a node."""
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield inner
            yield from nested(inner)
