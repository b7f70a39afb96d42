"""`scaled_dot_product_attention` on each of PyTorch's back ends, on views of our layouts."""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...ir import Operator
from ...operators import Values

# The two strongest are peers with times of their own, so that a result shows when one of them refused.
_BACKENDS = {
    "sdpa_math": SDPBackend.MATH,
    "cudnn:sdpa_cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash:sdpa_flash": SDPBackend.FLASH_ATTENTION,
    "sdpa_efficient": SDPBackend.EFFICIENT_ATTENTION,
}
_MOST_UNFUSED_SCORE_BYTES = 64 << 20


def attention_calls(keys: Values, operator: Operator) -> dict[str, Callable[..., torch.Tensor]]:
    """None of them caps its scores."""
    has_room = operator.earlier[0].result.size_bytes <= _MOST_UNFUSED_SCORE_BYTES
    return {
        name: functools.partial(_attend, keys, backend)
        for name, backend in _BACKENDS.items()
        if not keys["softcap"] and (has_room or backend != SDPBackend.MATH)
    }


def _attend(keys: Values, backend: SDPBackend, *tensors: torch.Tensor) -> torch.Tensor:
    def turned(tensor: torch.Tensor) -> torch.Tensor:
        return tensor if keys["layout"] == "bhsd" else tensor.transpose(1, 2)

    if keys["layout"] == "packed":
        tensors = (*tensors[0].split([keys["h"], keys["kv_h"], keys["kv_h"]], dim=2), *tensors[1:])
    mask = _mask(keys, tensors[0].device, tensors[3:])
    options = {"is_causal": bool(keys["causal"]) and mask is None, "enable_gqa": keys["kv_h"] < keys["h"]}
    q, k, v = map(turned, tensors[:3])
    with sdpa_kernel(backend):
        return turned(functional.scaled_dot_product_attention(q, k, v, mask, scale=keys["scale"], **options))


def _mask(keys: Values, device: torch.device, tensors: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """A window and the lengths become a mask, which each call makes anew."""
    added = None
    if keys["mask"] != "none":
        sizes = zip("bhqk", ("b", "h", "q", "kv"), strict=True)
        added = tensors[-1].view([keys[key] if axis in keys["mask"] else 1 for axis, key in sizes])
    if not (keys["window"] or keys["lengths"] or (keys["causal"] and added is not None)):
        return added
    i, j = torch.arange(keys["q"], device=device)[:, None], torch.arange(keys["kv"], device=device)
    conditions = [j <= i] if keys["causal"] else []
    conditions += [(i - j).abs() < keys["window"]] if keys["window"] else []
    conditions += [j < tensors[0].view(-1, 1, 1, 1)] if keys["lengths"] else []
    seen = functools.reduce(torch.logical_and, conditions)
    return seen if added is None else torch.where(seen, added, -math.inf)
