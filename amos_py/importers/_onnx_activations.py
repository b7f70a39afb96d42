"""The activation that follows a tensor of an ONNX graph, as one operator or written out in several."""

import math
from typing import Any

import numpy as np

from ._onnx_graph import Graph
from ._onnx_shapes import attributes

# Each row has an epilogue step, the operator that computes it, and the settings that it must have.
ACTIVATIONS: dict[str, tuple[str, dict[str, float | bytes]]] = {
    "relu": ("Relu", {}),
    "relu6": ("Clip", {"min": 0, "max": 6}),
    "gelu": ("Gelu", {"approximate": b"none"}),
    "gelu_tanh": ("Gelu", {"approximate": b"tanh"}),
    "silu": ("Swish", {"alpha": 1}),
    "hardswish": ("HardSwish", {}),
    "sigmoid": ("Sigmoid", {}),
    "tanh": ("Tanh", {}),
}
# Exporters also write these steps as the value times an operator of the value.
_GATES: dict[str, tuple[str, dict[str, float | bytes]]] = {
    "silu": ("Sigmoid", {}),
    "hardswish": ("HardSigmoid", {"alpha": 1 / 6, "beta": 0.5}),
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "Gelu": {"approximate": b"none"},
    "Swish": {"alpha": 1},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
}
_ARITHMETIC: dict[str, Any] = {"Add": np.add, "Mul": np.multiply, "Pow": np.power, "Tanh": np.tanh}
_MOST_NODES = 12
_SAMPLES = np.linspace(-4, 4, 17)
_GELU_TANH = _SAMPLES * (1 + np.tanh(math.sqrt(2 / math.pi) * (_SAMPLES + 0.044715 * _SAMPLES**3))) / 2


def find_activation(graph: Graph, value: str) -> tuple[str, list[Any]] | None:
    """The epilogue step, and the nodes that it replaces. Nothing else reads the value."""
    if value in graph.outputs:
        return None
    for step, (operator, settings) in ACTIVATIONS.items():
        if (nodes := graph.following(value, operator)) and _is(graph, nodes[0], operator, settings):
            return step, nodes
    # An activation that an exporter has written out has two readers of the value.
    readers = graph.readers[value]
    for first, other in (readers, readers[::-1]) if len(readers) == 2 else ():
        for step, gate in _GATES.items():
            if _is(graph, first, *gate) and graph.following(first.output[0], "Mul") == [other]:
                return step, [first, other]
        rest = graph.following(first.output[0], "Erf", "Add", "Mul")
        if rest and _scales(graph, first, math.sqrt(0.5)) and _has_constant(graph, rest[1], 1):
            if _scales(graph, other, 0.5) and graph.following(other.output[0], "Mul") == rest[2:]:
                return "gelu", [first, other, *rest]
            last = graph.following(rest[2].output[0], "Mul")
            if last and rest[2] is other and _scales(graph, last[0], 0.5):
                return "gelu", [first, *rest, *last]
            if last and last[0] is other and _scales(graph, rest[2], 0.5):
                return "gelu", [first, *rest, *last]
    return _gelu_with_tanh(graph, value)


def _gelu_with_tanh(graph: Graph, value: str) -> tuple[str, list[Any]] | None:
    """Models and exporters order its factors in many ways, so it is known by its values."""
    known: dict[str, Any] = {value: _SAMPLES}
    nodes: list[Any] = []

    def operands(node: Any) -> list[Any]:
        return [known.get(name, graph.scalar(name)) for name in node.input]

    while len(nodes) < _MOST_NODES:
        readers = (node for name in known for node in graph.readers[name] if node.op_type in _ARITHMETIC)
        ready = (node for node in readers if all(each is not None for each in operands(node)))
        if (node := next((each for each in ready if each.output[0] not in known), None)) is None:
            break
        nodes.append(node)
        with np.errstate(all="ignore"):
            result = known[node.output[0]] = _ARITHMETIC[node.op_type](*operands(node))
        *inner, _ = known
        is_closed = all(each.output[0] in known for name in inner for each in graph.readers[name])
        # The tolerance is that of constants in bf16.
        if is_closed and graph.outputs.isdisjoint(inner) and np.allclose(result, _GELU_TANH, 0, 2e-3):
            return "gelu_tanh", nodes
    return None


def _is(graph: Graph, node: Any, operator: str, wanted: dict[str, float | bytes]) -> bool:
    if node.op_type != operator:
        return False
    settings = _DEFAULTS.get(operator, {}) | attributes(node)
    # From opset 11 on, Clip takes its bounds as inputs.
    for key, name in zip(("min", "max"), node.input[1:], strict=False):
        if (bound := graph.tensors.values.get(name)) is not None and bound.size == 1:
            settings[key] = bound.item()
    return all(_matches(settings.get(key), each) for key, each in wanted.items())


def _scales(graph: Graph, node: Any, factor: float) -> bool:
    constant = {"Mul": factor, "Div": 1 / factor}.get(node.op_type)
    return constant is not None and _has_constant(graph, node, constant)


def _has_constant(graph: Graph, node: Any, wanted: float) -> bool:
    known = map(graph.scalar, node.input)
    return any(each is not None and math.isclose(each, wanted, rel_tol=1e-2) for each in known)


def _matches(given: Any, wanted: float | bytes) -> bool:
    """A file holds 1/6 rounded, perhaps to half precision."""
    if isinstance(given, float) and not isinstance(wanted, bytes):
        return math.isclose(given, wanted, rel_tol=1e-3)
    return bool(given == wanted)
