"""Attention that an ONNX graph writes out, as two products around a softmax."""

import math
from typing import Any

import numpy as np

from ._onnx_attention import spell_attention
from ._onnx_graph import Chain, Graph
from ._onnx_shapes import attributes
from ._onnx_views import Views

_FLOATS = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52}  # and their precision
_TURNED = (0, 1, 3, 2)
_HIDING = -65504  # Exporters hide a key with this, or with anything lower.


def find_written_attention(graph: Graph, views: Views, softmax: Any) -> Chain | None:
    shape = graph.tensors.shape(softmax.output[0]) or ()
    if len(shape) != 4 or attributes(softmax).get("axis", graph.tensors.softmax_axis) not in (3, -1):
        return None
    if not (after := _up_to_second_product(graph, softmax)):
        return None
    scores = _Trail(graph, softmax.input[0])
    scores.pass_copies()
    mask = scores.pass_mask()
    scores.pass_copies(and_factors=True)
    if not (first := graph.preceding(scores.value, "MatMul")) or scores.own != scores.passed:
        return None
    trails = queries, keys, values = [_Trail(graph, each) for each in (*first[0].input, after[-1].input[1])]
    for trail in trails:
        trail.pass_copies(and_factors=trail is not values)
    axes = keys.pass_turn()
    keys.pass_copies(and_factors=True)
    q, k, v = (views[each.value] for each in trails)
    has_one_type = len({graph.tensors.type_name(each.value) for each in trails}) == 1
    has_heads = all(len(each.shape) == 4 for each in (q, k, v)) and tuple(q.shape[:3]) == shape[:3]
    if not (has_one_type and has_heads and graph.only_reader(scores.value)):
        return None
    is_causal = bool(mask) and _is_causal(graph, mask, shape[2:])
    workload = spell_attention(
        q,
        k.permuted(axes).permuted(_TURNED),
        v,
        views[mask] if mask and not is_causal else None,
        _unrounded_scale([scores, queries, keys], q.shape[3]),
        causal=int(is_causal),
    )
    inner = [node for each in (scores, *trails) for node in each.own]
    return Chain(workload, [*first, *inner, *after], queries.value)


def _up_to_second_product(graph: Graph, softmax: Any) -> list[Any]:
    nodes = [softmax]
    for _ in graph.nodes:  # A damaged graph may have a cycle.
        value = nodes[-1].output[0]
        if (product := graph.following(value, "MatMul")) and product[0].input[0] == value:
            return nodes + product
        reader = graph.only_reader(value)
        if not (more := [reader] if reader and _keeps_values(graph, reader) else _nan_guard(graph, value)):
            break
        nodes += more
    return []


def _nan_guard(graph: Graph, value: str) -> list[Any]:
    """These nodes give zeros for a row with every score masked, as our kernels do."""
    readers = sorted(graph.readers[value], key=lambda each: each.op_type)
    if [each.op_type for each in readers] != ["IsNaN", "Where"] or value in graph.outputs:
        return []
    test, choice = readers
    is_guard = graph.only_reader(test.output[0]) is choice and graph.scalar(choice.input[1]) == 0
    return readers if is_guard else []


def _keeps_values(graph: Graph, node: Any) -> bool:
    if node.op_type not in ("Cast", "CastLike", "Identity", "Dropout") or any(
        map(graph.scalar, node.input[2:])
    ):
        return False
    return all(graph.tensors.type_name(name) in _FLOATS for name in (node.input[0], node.output[0]))


class _Trail:
    """The way back from a tensor to what it was made of."""

    def __init__(self, graph: Graph, value: str) -> None:
        self._graph, self.value = graph, value
        self.factor, self.rounding = 1.0, 0.0  # The second bounds the relative error of the first.
        self.passed: list[Any] = []

    @property
    def own(self) -> list[Any]:
        """The nodes on the way that nothing else needs."""
        shared = (at for at, node in enumerate(self.passed) if not self._graph.only_reader(node.output[0]))
        return self.passed[: next(shared, None)]

    def pass_copies(self, and_factors: bool = False) -> None:
        """A cast to a narrower type ends the way."""
        graph = self._graph
        for _ in graph.nodes:
            if (node := graph.writers.get(self.value)) is None:
                return
            if _keeps_values(graph, node) and self._precision(node.input[0]) >= self._precision(self.value):
                self._go_to([node], node.input[0])
            elif not (and_factors and self._pass_factor(node)):
                return

    def pass_mask(self) -> str:
        """Return the tensor that is added to the scores, or that says which are hidden."""
        graph, node = self._graph, self._graph.writers.get(self.value)
        if node is None or node.op_type not in ("Add", "Where"):
            return ""
        for scores, other in (node.input[-2:], node.input[-2:][::-1]):
            behind = _Trail(graph, scores)
            behind.pass_copies(and_factors=True)
            mask = other if node.op_type == "Add" else node.input[0]
            is_mask = node.op_type == "Add" or graph.scalar(other) == -math.inf
            is_whole = graph.tensors.shape(scores) == graph.tensors.shape(self.value)
            has_shape = graph.tensors.shape(mask) is not None
            if is_mask and is_whole and has_shape and graph.preceding(behind.value, "MatMul"):
                self._go_to([node], scores)
                return str(mask)
        return ""

    def pass_turn(self) -> tuple[int, ...]:
        """Pass a permutation of the axes, and return it. One exporter flattens the batch around it."""
        graph = self._graph
        if (turn := graph.preceding(self.value, "Transpose")) and (axes := attributes(turn[0]).get("perm")):
            self._go_to(turn, turn[0].input[0])
            return tuple(axes)
        turn = graph.preceding(self.value, "Reshape", "Transpose", "Reshape")
        if turn and attributes(turn[1]).get("perm") == [0, 2, 1]:
            new, flat, old = (
                graph.tensors.shape(each) or () for each in (self.value, turn[1].output[0], turn[2].input[0])
            )
            if len(new) == 4 and flat[1:] == new[2:] and old == (*new[:2], new[3], new[2]):
                self._go_to(turn, turn[2].input[0])
                return _TURNED
        return (0, 1, 2, 3)

    def _pass_factor(self, node: Any) -> bool:
        orders = {"Mul": [node.input, node.input[::-1]], "Div": [node.input]}.get(node.op_type, [])
        for value, constant in orders:
            if number := self._graph.scalar(constant):
                self.factor *= number if node.op_type == "Mul" else 1 / number
                self.rounding += self._precision(constant)
                self._go_to([node], value)
                return True
        return False

    def _precision(self, value: str) -> float:
        return _FLOATS.get(self._graph.tensors.type_name(value), 0.0)

    def _go_to(self, nodes: list[Any], value: str) -> None:
        self.passed += nodes
        self.value = value


def _unrounded_scale(trails: list[_Trail], depth: int) -> float:
    """A file rounds each factor to the tensors' type, so this prefers a scale of the forms that models have."""
    scale, rounding = math.prod(each.factor for each in trails), sum(each.rounding for each in trails)
    if not (depth and 1e-100 < scale < 1e100):
        return scale
    usual = 1 / math.sqrt(depth)
    forms = (usual / max(round(usual / scale), 1), 1 / math.sqrt(max(round(scale**-2), 1)))
    return next((each for each in forms if math.isclose(each, scale, rel_tol=rounding)), scale)


def _is_causal(graph: Graph, mask: str, shape: tuple[int, ...]) -> bool:
    """Whether it is what the exporters write for `is_causal`. They fold a small one into a constant."""
    if graph.tensors.shape(mask) != shape or graph.tensors.type_name(mask) not in _FLOATS:
        return False
    if (known := graph.tensors.values.get(mask)) is not None:
        known = known.astype(np.float64)
        return bool(np.where(np.tri(shape[0], shape[1], dtype=bool), known == 0, known <= _HIDING).all())
    if not (nodes := graph.preceding(mask, "Where", "Equal", "Trilu")):
        return False
    choice, test, triangle = nodes
    hidden, seen, zero = map(graph.scalar, (*choice.input[1:], test.input[1]))
    is_lower = attributes(triangle).get("upper") == 0 and not triangle.input[1:]
    filled = graph.preceding(triangle.input[0], "Expand")
    is_of_ones = graph.scalar(filled[0].input[0]) == 1 if filled else triangle.input[0] in graph.weights
    return is_lower and is_of_ones and seen == zero == 0 and (hidden or 0) <= _HIDING
