"""The shape of each tensor of an ONNX graph, without its weights.

Exporters compute sizes inside the graph, and ONNX's own inference gives up at a Where or an Expand among
them. So this goes node by node, and evaluates each one whose inputs are all small and known.
"""

import contextlib
import math
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ._network import Dims, check_dims, require_dims
from ._onnx_quantized import RUNTIME_DOMAIN, as_float_node, float_form_of

_MOST_EVALUATED_ELEMENTS = 1024


def is_standard(node: Any) -> bool:
    return node.domain in ("", "ai.onnx")


def attributes(node: Any) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def node_name(node: Any) -> str:
    return str(node.name or next(iter(node.output), ""))  # protobuf gives bytes for what is no UTF-8


class Tensors:
    def __init__(self, model: Any, dims: Dims) -> None:
        graph = model.graph
        self._opsets = {"" if is_standard(each) else each.domain: each.version for each in model.opset_import}
        self._opset_imports = [helper.make_opsetid(*pair) for pair in self._opsets.items()]
        self.softmax_axis = -1 if self._opsets.get("", 0) >= 13 else 1  # where a node names none
        self._types: dict[str, Any] = {}
        self._losses: dict[str, str] = {}
        self.values: dict[str, np.ndarray] = {}
        for weight in graph.initializer:
            self._types[weight.name] = helper.make_tensor_type_proto(weight.data_type, weight.dims)
            if weight.data_location != weight.EXTERNAL and math.prod(weight.dims) <= _MOST_EVALUATED_ELEMENTS:
                with contextlib.suppress(Exception):  # the weights may have been stripped
                    self.values[weight.name] = numpy_helper.to_array(weight)
        self._set_inputs([each for each in graph.input if each.name not in self._types], dims)
        declared = {each.name: _with_dims(each.type, dims) for each in (*graph.value_info, *graph.output)}
        for node in graph.node:
            # An operator that ONNX does not know, or refuses, leaves the shapes that the file declares.
            is_refused = False
            try:
                is_foreign = node.domain == RUNTIME_DOMAIN
                self._types |= self._infer_as_float(node) if is_foreign else self._infer(node, self._types)
                self._evaluate(node)
            except Exception as error:
                is_refused = isinstance(error, onnx.shape_inference.InferenceError)
            for name in node.output:
                if self.shape(name) is None and name in declared:
                    self._types[name] = declared[name]
                if self.shape(name) is None:
                    self._losses[name] = self._loss_at(node, is_refused)

    def shape(self, name: str) -> tuple[int, ...] | None:
        tensor = self._types[name].tensor_type if name in self._types else None
        if tensor is None or not tensor.HasField("shape") or not all(map(_is_fixed, tensor.shape.dim)):
            return None
        return tuple(axis.dim_value for axis in tensor.shape.dim)

    def loss(self, name: str) -> str:
        """Say where the shapes that lead to this tensor were last known."""
        return self._losses.get(name, f"the file gives none for {name}")

    def _loss_at(self, node: Any, is_refused: bool) -> str:
        shapes = {name: self.shape(name) for name in node.input if name}
        for name, shape in shapes.items():
            if shape is None:
                return self.loss(name)
        place = f"{node.op_type} {node_name(node)}"
        if is_refused:
            return f"{place} cannot take {' and '.join(map(str, shapes.values()))}"
        return f"it is unknown from {place} on"

    def type_name(self, name: str) -> str:
        kind = self._types[name].tensor_type.elem_type if name in self._types else None
        return helper.tensor_dtype_to_np_dtype(kind).name if kind else "an unknown type"

    def _set_inputs(self, inputs: list[Any], dims: Dims) -> None:
        symbols: dict[str, None] = {}
        for each in inputs:
            for position, axis in enumerate(each.type.tensor_type.shape.dim):
                if not _is_fixed(axis):
                    if axis.dim_param in ("", "?"):
                        axis.dim_param = f"{each.name}.{position}"
                    symbols[axis.dim_param] = None
        check_dims(dims, symbols, smallest=0)  # a decoder's cache starts empty
        require_dims([name for name in symbols if name not in dims])
        self._types |= {each.name: _with_dims(each.type, dims) for each in inputs}

    def _infer(self, node: Any, visible: dict[str, Any]) -> dict[str, Any]:
        domain = "" if is_standard(node) else node.domain
        schema = onnx.defs.get_schema(node.op_type, self._opsets[domain], domain)
        # A branch or a loop reads the tensors around it too.
        has_body = any(each.HasField("g") for each in node.attribute)
        types = visible if has_body else {name: visible[name] for name in node.input if name}
        known = {
            name: numpy_helper.from_array(self.values[name]) for name in node.input if name in self.values
        }
        return onnx.shape_inference.infer_node_outputs(schema, node, types, known, None, self._opset_imports)

    def _infer_as_float(self, node: Any) -> dict[str, Any]:
        if not (form := float_form_of(node)):
            return {}
        plain, kinds = as_float_node(node), onnx.TensorProto
        if plain.op_type == "MatMul":
            del plain.input[2:]
        floats = {}
        for name in plain.input:
            is_mask = self._types[name].tensor_type.elem_type == kinds.BOOL
            floats[name] = helper.make_tensor_type_proto(
                kinds.BOOL if is_mask else kinds.FLOAT, self.shape(name)
            )
        results = self._infer(plain, floats)
        if zero_point := "".join(node.input[form.zero_point :][:1] if form.zero_point else ()):
            results[node.output[0]].tensor_type.elem_type = self._types[zero_point].tensor_type.elem_type
        return results

    def _evaluate(self, node: Any) -> None:
        shapes = [self.shape(name) for name in node.output]
        if any(shape is None or math.prod(shape) > _MOST_EVALUATED_ELEMENTS for shape in shapes):
            return
        if not is_standard(node) or any(each.HasField("g") or _is_external(each) for each in node.attribute):
            return
        if node.op_type in ("Shape", "Size") and (shape := self.shape(node.input[0])) is not None:
            inputs = {node.input[0]: np.broadcast_to(np.int8(0), shape)}
        elif node.op_type == "CastLike":  # It needs only the type of its second input.
            like = np.zeros((), self.type_name(node.input[1]))
            inputs = {node.input[1]: like, node.input[0]: self.values[node.input[0]]}
        elif node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            inputs = {name: self.values[name] for name in node.input if name}
        else:
            return
        # A bare node would be run as the newest opset defines it.
        ends = (
            [helper.make_empty_tensor_value_info(name) for name in names] for names in (inputs, node.output)
        )
        graph = helper.make_graph([node], "one node", *ends)
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, inputs)
        self.values |= {name: np.asarray(value) for name, value in zip(node.output, results, strict=True)}


def _is_fixed(axis: Any) -> bool:
    return axis.HasField("dim_value") and axis.dim_value >= 0


def _is_external(attribute: Any) -> bool:
    return attribute.t.data_location == attribute.t.EXTERNAL


def _with_dims(tensor_type: Any, dims: Dims) -> Any:
    for axis in tensor_type.tensor_type.shape.dim:
        if axis.dim_param in dims:
            axis.dim_value = dims[axis.dim_param]
    return tensor_type
