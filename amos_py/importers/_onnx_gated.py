"""A gated layer of an ONNX graph: one product goes through an activation, and multiplies another."""

import math
from typing import Any

from ._onnx_activations import find_activation
from ._onnx_graph import Chain, Graph
from ._onnx_shapes import attributes, is_standard
from ._spelling import spell


def find_gated(graph: Graph, gate: Any) -> Chain | None:
    sizes = _sizes_of_plain_linear(graph, gate)
    if not sizes or not (activation := find_activation(graph, gate.output[0])):
        return None
    step, nodes = activation
    if not (meeting := graph.following(nodes[-1].output[0], "Mul")):
        return None
    others = [name for name in meeting[0].input if name != nodes[-1].output[0] and graph.only_reader(name)]
    up = graph.writers.get(others[0]) if others else None
    if up is None or _sizes_of_plain_linear(graph, up) != sizes or up.input[0] != gate.input[0]:
        return None
    return Chain(
        spell("gated_dense", (), activation=step, **sizes), [gate, up, *nodes, *meeting], gate.input[0]
    )


def _sizes_of_plain_linear(graph: Graph, node: Any) -> dict[str, int] | None:
    """None unless the node multiplies rows by one matrix, and adds nothing."""
    if not is_standard(node) or node.op_type not in ("MatMul", "Gemm") or any(node.input[2:]):
        return None
    x, w, settings = *(graph.tensors.shape(name) for name in node.input[:2]), attributes(node)
    if not x or not w or len(w) != 2 or settings.get("transA") or settings.get("alpha", 1) != 1:
        return None
    k, n = w[::-1] if settings.get("transB") else w
    return {"m": math.prod(x[:-1]), "n": n, "k": k} if x[-1] == k else None
