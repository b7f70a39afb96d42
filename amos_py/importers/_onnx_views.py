"""How the tensors of an ONNX graph would lie in memory, if it copied as little as PyTorch does.

ONNX has no strides, but they decide the layout of attention and the axes of its mask.
"""

import math
from typing import Any, NamedTuple

from ._onnx_graph import Graph
from ._onnx_shapes import attributes
from ._spelling import Sizes

_RESHAPES = ("Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity")
_KEEP_ORDER = ("Add", "Sub", "Mul", "Div", "Neg", "Cast", "Relu", "Sigmoid", "Tanh", "RotaryEmbedding")


class View(NamedTuple):
    base: str  # the tensor that holds the elements
    shape: Sizes
    strides: Sizes
    offset: int = 0

    def permuted(self, axes: Sizes) -> "View":
        return self._replace(shape=[self.shape[at] for at in axes], strides=[self.strides[at] for at in axes])

    def reshaped(self, shape: Sizes) -> "View | None":
        """None if that takes a copy."""
        axes = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        strides, left, stride = [], 1, 1  # So many places are left of the run that is being dealt out.
        for size in reversed(shape):
            while left % size:
                if not axes or (left > 1 and axes[-1][1] != left * stride):
                    return None
                more, its_stride = axes.pop()
                left, stride = left * more, stride if left > 1 else its_stride
            strides.append(stride)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=strides[::-1])


def dense_view(name: str, shape: Sizes, like: Sizes = ()) -> View:
    """A tensor of its own, whose axes lie in the order of the strides `like`."""
    order = sorted(range(len(shape)), key=lambda axis: -like[axis] if like else 0)
    strides = {axis: math.prod(shape[inner] for inner in order[at + 1 :]) for at, axis in enumerate(order)}
    return View(name, shape, [strides[axis] for axis in range(len(shape))])


class Views:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._views: dict[str, View] = {}
        for node in graph.nodes:
            shapes = [graph.tensors.shape(name) for name in (*node.input[:1], *node.output)]
            if node.input and all(shape is not None and all(shape) for shape in shapes):
                for name in node.output:
                    if view := self._of_output(node, name):
                        self._views[name] = view

    def __getitem__(self, name: str) -> View:
        return self._views.get(name) or dense_view(name, self._shape(name))

    def _shape(self, name: str) -> Sizes:
        return self._graph.tensors.shape(name) or ()

    def _of_output(self, node: Any, name: str) -> View | None:
        source, shape, values = self[node.input[0]], self._shape(name), self._graph.tensors.values
        if node.op_type in _RESHAPES:
            return source.reshaped(shape)
        if node.op_type in _KEEP_ORDER:
            whole = (self[each].strides for each in node.input if self._shape(each) == shape)
            return dense_view(name, shape, next(filter(all, whole), ()))
        if node.op_type == "Transpose":
            return source.permuted(attributes(node).get("perm", range(len(shape))[::-1]))
        if node.op_type == "Expand":
            kept = [stride * (size > 1) for size, stride in zip(source.shape, source.strides, strict=True)]
            return source._replace(shape=shape, strides=[0] * (len(shape) - len(kept)) + kept)
        if node.op_type == "Split":
            axis, earlier = attributes(node).get("axis", 0), node.output[: list(node.output).index(name)]
            return _piece(source, shape, {axis: sum(self._shape(each)[axis] for each in earlier)})
        if node.op_type == "Slice" and node.input[1:] and all(each in values for each in node.input[1:]):
            starts, _, *rest = (values[each].tolist() for each in node.input[1:])
            if all(step == 1 for steps in rest[1:] for step in steps):
                axes = rest[0] if rest else range(len(starts))
                return _piece(source, shape, dict(zip(axes, starts, strict=True)))
        if node.op_type == "Gather" and (index := values.get(node.input[1])) is not None and not index.ndim:
            axis, kept = attributes(node).get("axis", 0), list(source.strides)
            del kept[axis]
            return _piece(source, shape, {axis: int(index)})._replace(strides=kept)
        return None


def _piece(whole: View, shape: Sizes, starts: dict[int, int]) -> View:
    offset = sum(start % whole.shape[axis] * whole.strides[axis] for axis, start in starts.items())
    return whole._replace(shape=shape, offset=whole.offset + offset)
