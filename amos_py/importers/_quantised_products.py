"""PyTorch's products of 8-bit matrices, `torch._int_mm` and `torch._scaled_mm`, as layers."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from ..ir import joined_type
from ..operators import SCALE_BLOCK
from ._matches import Form, LayerMatch, Recipe, are_equal, value_of
from ._network import Unsupported
from ._spelling import spell

_FLOAT8_TYPES = {torch.float8_e4m3fn: "fp8", torch.float8_e5m2: "e5m2"}
_OUTPUT_TYPES = {torch.float16: "fp16", torch.bfloat16: "bf16", torch.float32: "fp32"}


@dataclass
class QuantisedRecipe(Recipe):
    """Its operands are a[m,k] and w[k,n], then any scales and bias. It takes in no step that follows."""

    dtype: str = "int8"
    out_dtype: str | None = None  # Sums of integers have the default.
    scaling: str = "none"

    def workload(self, a: Form, w: Form) -> str:
        (m, k), n = a[0], w[0][1]
        return spell("dense", self.steps, m=m, n=n, k=k, layout=self.layout(a, w), scaling=self.scaling)

    def layout(self, a: Form, w: Form) -> str:
        return super().layout(a, w) if self.scaling == "none" else "nt"


def quantised_match(node: Node) -> LayerMatch:
    given = dict(zip((each.name for each in node.target._schema.arguments), node.args, strict=False))
    given |= node.kwargs
    operands = [given["self"], given["mat2"]]
    types = [value_of(each).dtype for each in operands]
    if "scale_a" not in given:
        if types != [torch.int8] * 2:
            raise Unsupported("its operands are not both int8")
        return LayerMatch(QuantisedRecipe(), operands, [node])

    dtype, output = joined_type(*(_FLOAT8_TYPES.get(each, "") for each in types)), value_of(node).dtype
    if dtype is None or output not in _OUTPUT_TYPES or given.get("scale_result") is not None:
        raise Unsupported("only 8-bit floats with a wider result are read")
    operands += [given["scale_a"], given["scale_b"]]
    scaling = _scaling(*map(value_of, operands))
    if scaling == "row" and not given.get("use_fast_accum"):
        raise Unsupported("our kernel would sum as use_fast_accum=True does, which this call does not allow")
    if (bias := given.get("bias")) is not None:
        if value_of(bias).dtype != output or value_of(bias).dim() != 1:
            raise Unsupported("its bias is no vector in the result's type")
        operands.append(bias)
    recipe = QuantisedRecipe(
        steps=["bias"] * (bias is not None), dtype=dtype, out_dtype=_OUTPUT_TYPES[output], scaling=scaling
    )
    return LayerMatch(recipe, operands, [node])


def _scaling(a: Any, w: Any, of_a: Any, of_w: Any) -> str:
    """One scale for a whole matrix stands for that of each row."""
    (m, k), n = a.shape, w.shape[1]
    blocks_k, blocks_n = ((size + SCALE_BLOCK - 1) // SCALE_BLOCK for size in (k, n))
    if of_a.dtype == of_w.dtype == torch.float32:
        are_single = all(are_equal([math.prod(each.shape)], [1]) for each in (of_a, of_w))
        if are_single or (are_equal(of_a.shape, (m, 1)) and are_equal(of_w.shape, (1, n))):
            return "row"
        if are_equal(of_a.shape, (m, blocks_k)) and are_equal(of_w.shape, (blocks_k, blocks_n)):
            return "block"
    raise Unsupported(
        "its scales are not float32 for whole matrices, for rows, or for 1x128 and 128x128 blocks"
    )
