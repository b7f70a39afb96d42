"""The workloads of an ONNX model: its chains, and its products and convolutions with the steps that follow."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import inliner

from ..core import MOST_ONNX_BYTES, InputError
from ._network import NO_PRODUCT, Dims, Layer, Network, Unsupported, require_node_count
from ._onnx_activations import ACTIVATIONS, find_activation
from ._onnx_attention import read_attention
from ._onnx_gated import find_gated
from ._onnx_graph import Chain, Graph, nested
from ._onnx_quantized import as_float_node, common_type, float_form_of
from ._onnx_shapes import Tensors, attributes, is_standard, node_name
from ._onnx_views import Views
from ._onnx_written_attention import find_written_attention
from ._spelling import FilterWindow, Sizes, convolution, product

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_HINTS_OF_PRODUCTS = ("Conv", "Gemm", "MatMul", "Attention", "Einsum", "LSTM", "GRU", "RNN")
_INTEGER_STEPS = {"bias", "relu"}  # a positive scale may come after these
# These only move or pick values, so a dequantised tensor stays on its grid of integers.
_KEEP_VALUES = {
    *("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast"),
    *("Pad", "Slice", "Split", "Expand", "MaxPool", "Gather", "Tile", "Dropout", "Relu"),
    *("DepthToSpace", "SpaceToDepth"),
}


def read_onnx(path: str, dtype: str | None, dims: Dims, default_dtype: str) -> Network:
    try:
        if os.path.getsize(path) > MOST_ONNX_BYTES:
            raise InputError(
                f"it is larger than {MOST_ONNX_BYTES >> 30} GiB, ONNX's limit; save its weights as external data"
            )
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}; check the path") from None
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise InputError("it is no ONNX model, or is cut short; export or download it again")
    try:
        require_node_count(_inlined_node_count(model))
        if model.functions:
            model = inliner.inline_local_functions(model)
        network = _GraphReader(Graph(model.graph, Tensors(model, dims))).read(dtype, default_dtype)
    except InputError:
        raise
    except Exception as error:
        raise InputError("it is no valid ONNX model; `onnx.checker.check_model` may say why") from error
    empty = [name for name, size in dims.items() if size == 0]
    if empty and not network.layers:
        raise InputError(f"--dim {empty[0]} is 0, which leaves it no layer; give a whole number from 1")
    return network


def _inlined_node_count(model: Any) -> int:
    """Functions that call each other can expand exponentially."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}

    def count(nodes: Any) -> int:
        every = (each for node in nodes for each in (node, *nested(node)))
        return sum(expanded((each.domain, each.op_type, each.overload)) for each in every)

    @functools.cache
    def expanded(key: tuple[str, str, str]) -> int:
        return max(count(functions[key].node), 1) if key in functions else 1

    return count(model.graph.node)


class _GraphReader:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._tensors = graph, graph.tensors
        self._fused: set[int] = set()  # nodes are not hashable, so this holds their identities

    def read(self, dtype: str | None, default_dtype: str) -> Network:
        network = Network(default_dtype=default_dtype)
        chains = {id(chain.nodes[0]): chain for chain in self._written_chains(dtype, network)}
        for node in self._graph.nodes:
            if id(node) in chains:
                self._add_chain(chains[id(node)], dtype, network)
            is_constant = node.op_type == "Constant" or all(
                name in self._tensors.values for name in node.output
            )
            if id(node) in self._fused or is_constant:
                continue
            try:
                self._fused.update(map(id, self._add_layer(node, dtype, network)))
            except Unsupported as error:
                network.skip(node_name(node), node.op_type, str(error))
            for inner in nested(node):
                if as_float_node(inner).op_type in _PRODUCTS:
                    network.skip(node_name(inner), inner.op_type, f"it is in the body of {node.op_type}")
        return network

    @functools.cached_property
    def _views(self) -> Views:
        return Views(self._graph)

    def _written_chains(self, dtype: str | None, network: Network) -> list[Chain]:
        """They take their nodes before any epilogue can. The products of one that is not fused stay apart."""
        chains = []
        for node in self._graph.nodes:
            chain = None
            with contextlib.suppress(Unsupported):
                chain = (
                    find_written_attention(self._graph, self._views, node)
                    if node.op_type == "Softmax"
                    else find_gated(self._graph, node)
                )
            if not chain or not self._fused.isdisjoint(map(id, chain.nodes)):
                continue
            products = (each for each in chain.nodes if each.op_type in _PRODUCTS)
            is_float = dtype or not any(self._quantized_type(each, network) for each in products)
            if is_float and network.fuses_chains(self._tensors.type_name(chain.operand), dtype):
                chains.append(chain)
                self._fused.update(map(id, chain.nodes))
        return chains

    def _add_chain(self, chain: Chain, dtype: str | None, network: Network) -> None:
        name, type_name = node_name(chain.nodes[0]), self._tensors.type_name(chain.operand)
        network.add_from_model(name, chain.workload, type_name, dtype)
        if chain.workload.startswith("gated"):
            network.note("Gated layers are listed with weights of the shape [n, k], whatever the model's.")

    def _add_layer(self, node: Any, dtype: str | None, network: Network) -> list[Any]:
        """Add the node's layer, and return the nodes that its epilogue stands for."""
        if is_standard(node) and node.op_type == "Attention":
            chain = read_attention(self._graph, self._views, node)
            if not network.fuses_chains(self._tensors.type_name(chain.operand), dtype):
                raise Unsupported("it is one kernel only on a GPU, in fp16 or bf16")
            self._add_chain(chain, dtype, network)
            return []
        plain = as_float_node(node)
        spell, steps, fused = self._read_product(plain)
        operand = None if dtype else self._quantized_type(node, network)
        if not operand:
            network.add_from_model(
                node_name(node), spell(steps), self._tensors.type_name(plain.input[0]), dtype
            )
            return fused
        result_type, out_dtype = self._tensors.type_name(node.output[0]), None
        # Any other step needs the real values, and so the scale before it.
        if "float" in result_type and operand != "fp8" and not set(steps) <= _INTEGER_STEPS:
            steps = ["scale", *(step for step in steps if step != "scale")]
            out_dtype = "bf16" if result_type == "bfloat16" else "fp16"
        network.add(Layer(node_name(node), spell(steps), operand, out_dtype=out_dtype))
        network.note(
            "Quantised layers are listed without their zero points and requantisation, and unsigned ones as signed."
        )
        return fused

    def _quantized_type(self, node: Any, network: Network) -> str | None:
        """A layer has a quantised type only if both of its operands do."""
        if form := float_form_of(node):
            a, b = (self._tensors.type_name(name) for name in form.input_names(node)[:2])
            if operand := common_type(b if node.op_type == "DynamicQuantizeMatMul" else a, b):
                return operand
            raise Unsupported(f"Tensor Cores do not multiply {a} by {b}; name a --dtype")
        stored = [self._type_before_dequantizing(name) for name in node.input[:2]]
        operand = common_type(*stored)
        if any(stored) and not operand:
            network.note(
                "A layer with one quantised operand, with scales by block, or with quantised types "
                "that Tensor Cores do not multiply, is listed in its float type."
            )
        return operand

    def _type_before_dequantizing(self, value: str) -> str:
        """A float tensor gives an empty name. Scales by block change along the sum, which rules out integers."""
        for _ in self._graph.nodes:  # a damaged graph may have a cycle
            if (writer := self._graph.writers.get(value)) is None or writer.op_type not in _KEEP_VALUES:
                break
            value = writer.input[0]
        if writer is None or writer.op_type != "DequantizeLinear":
            return ""
        return "blocks" if attributes(writer).get("block_size") else self._tensors.type_name(writer.input[0])

    def _read_product(self, node: Any) -> tuple[Callable[[Sequence[str]], str], list[str], list[Any]]:
        """Return a function that spells the product with an epilogue, the steps that follow, and their nodes."""
        if not is_standard(node) or node.op_type not in _PRODUCTS:
            is_product = any(hint in node.op_type for hint in _HINTS_OF_PRODUCTS)
            raise Unsupported(
                f"only ONNX's own Attention, {', '.join(_PRODUCTS)} and their quantised forms are read"
                if is_product
                else NO_PRODUCT
            )
        x, w, out = map(self._tensors.shape, (*node.input[:2], node.output[0]))
        if x is None or w is None:
            loss = self._tensors.loss(node.input[0 if x is None else 1])
            raise Unsupported(f"the shape of an operand could not be inferred: {loss}")
        misfit = Unsupported(f"its operands' shapes {x} and {w} do not fit each other or its attributes")
        if out is None:
            raise misfit
        settings, addend = attributes(node), node.input[2] if len(node.input) > 2 else ""
        if node.op_type in ("Conv", "ConvTranspose"):
            steps = ["bias"] if addend else []
            fused = self._fuse(node.output[0], out, 1, steps)
            window = _window(node.op_type, settings, x[2:], w[2:])
            return functools.partial(convolution, x, w, window), steps, fused
        layout = "".join("t" if settings.get(flag) else "n" for flag in ("transA", "transB"))
        x, w = (
            (*shape[:-2], *shape[-2:][::-1]) if letter == "t" else shape
            for shape, letter in zip((x, w), layout, strict=True)
        )
        # Where ONNX refuses a node, as it does a Gemm above rank 2, the output's shape is the file's word.
        if not x or not w or x[-1] != w[-2:][0]:
            raise misfit
        steps = ["scale"] * (settings.get("alpha", 1) != 1)
        if addend and settings.get("beta", 1):
            steps.append("bias" if math.prod((self._tensors.shape(addend) or ())[:-1]) == 1 else "residual")
        fused = self._fuse(node.output[0], out, len(out) - 1 if len(w) > 1 else None, steps)
        return functools.partial(product, x, w, layout), steps, fused

    def _fuse(self, value: str, shape: Sizes, channel_axis: int | None, steps: list[str]) -> list[Any]:
        """Add to `steps` what only this value feeds, up to an activation."""
        fused: list[Any] = []
        while value not in self._graph.outputs and not (steps and steps[-1] in ACTIVATIONS):
            reshape = self._reshape(value, shape) if channel_axis == len(shape) - 1 else []
            if reshape:
                value = reshape[0].output[0]
                shape = self._tensors.shape(value) or ()
                channel_axis = len(shape) - 1
            step, nodes = (
                find_activation(self._graph, value) or self._addition(value, shape, channel_axis) or ("", [])
            )
            is_norm = bool(nodes) and nodes[0].op_type == "BatchNormalization"
            # A normalisation's factor goes into the weights, which cannot scale a residual.
            fits = "residual" not in steps if is_norm else step not in steps
            if not step or not fits or any(id(node) in self._fused for node in nodes):
                break
            steps += [step] * (step not in steps)
            fused += reshape + nodes
            value = nodes[-1].output[0]
        return fused

    def _reshape(self, value: str, shape: Sizes) -> list[Any]:
        """Find a reshape that only regroups a product's rows, as after a Gemm on flattened tokens."""
        nodes = self._graph.following(value, "Reshape")
        if not nodes or nodes[0].output[0] in self._graph.outputs:
            return []
        return nodes if (self._tensors.shape(nodes[0].output[0]) or ())[-1:] == shape[-1:] else []

    def _addition(self, value: str, shape: Sizes, channel_axis: int | None) -> tuple[str, list[Any]] | None:
        if channel_axis == 1 and (nodes := self._graph.following(value, "BatchNormalization")):
            return "bias", nodes
        if not (nodes := self._graph.following(value, "Add")) or nodes[0].input[0] == nodes[0].input[1]:
            return None
        other = self._tensors.shape(next(name for name in nodes[0].input if name != value))
        channels = tuple(size if axis == channel_axis else 1 for axis, size in enumerate(shape))
        if other is not None and (1,) * (len(shape) - len(other)) + other == channels:
            return ("residual" if other == shape and len(other) > 1 else "bias"), nodes
        return ("residual", nodes) if other == shape else None


def _window(operator: str, settings: dict[str, Any], image: Sizes, taps: Sizes) -> FilterWindow:
    rank, is_transposed = len(image), operator == "ConvTranspose"
    stride, dilation = (settings.get(name, [1] * rank) for name in ("strides", "dilations"))
    output_pad = settings.get("output_padding", [0] * rank)
    mode = settings.get("auto_pad", b"NOTSET")
    pads = [0] * 2 * rank if mode == b"VALID" else settings.get("pads", [0] * 2 * rank)
    outputs: Sequence[int] | None = settings.get("output_shape")
    if mode.startswith(b"SAME") or outputs:
        totals = []
        for axis, (size, step) in enumerate(zip(image, stride, strict=True)):
            span = dilation[axis] * (taps[axis] - 1) + 1
            if is_transposed:
                wanted = outputs[axis - rank] if outputs else size * step
                totals.append(step * (size - 1) + output_pad[axis] + span - wanted)
            else:
                totals.append(max((-(-size // step) - 1) * step + span - size, 0))
        # An output longer than the filter reaches grows at its end.
        output_pad = [more - min(total, 0) for more, total in zip(output_pad, totals, strict=True)]
        totals = [max(total, 0) for total in totals]
        starts = [total // 2 if mode == b"SAME_UPPER" else total - total // 2 for total in totals]
        pads = starts + [total - start for total, start in zip(totals, starts, strict=True)]
    groups = settings.get("group", 1)
    return FilterWindow(
        stride, pads[:rank], pads[rank:], dilation, groups, output_pad if is_transposed else None
    )
