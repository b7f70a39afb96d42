"""Whether one kernel for a chain beats all that could run in its place."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch.fx.node import map_arg

from ..importers import AttentionMatch, LayerMatch, Unsupported, value_of
from ..runtime import Kernel
from ._chain_call import additive_mask, head_axes, mask_form
from ._race import CLEAR_GAP, Call, Random, kept_times_us, like, our_call, their_call, times_us
from ._rewrite import hint, is_reordered


class Part(NamedTuple):
    """A product of a chain that is not fused."""

    match: LayerMatch
    kernel: Kernel | None  # With none, the vendor's call runs it.

    def call(self, random: Random) -> Call:
        return our_call(self.kernel, random) if self.kernel else their_call(self.match, False, random)


def require_a_clear_win(chain: LayerMatch, kernel: Kernel, parts: Sequence[Part], device_name: str) -> None:
    """A tie goes to what runs without the chain."""
    is_attention = isinstance(chain, AttentionMatch)
    if not is_attention and sum(_size(each.match) for each in parts) != 2 * _size(chain):
        raise Unsupported("its two products are one with a third")
    tensors = [value_of(node) for node in (*chain.operands, *getattr(chain, "heads", ()), chain.nodes[-1])]
    forms = [(each.dtype, *map(hint, each.stride())) for each in tensors]
    rivals = [str(chain.nodes[0].target), *(each.kernel and each.kernel.program for each in parts)]
    key = (kernel.program, device_name, torch.__version__, forms, rivals)
    ours_us, *rivals_us = kept_times_us(key, partial(_race, chain, kernel, parts))
    if CLEAR_GAP * ours_us > min(rivals_us):
        raise Unsupported(f"it took {ours_us:.1f} us so, and {min(rivals_us):.1f} otherwise")


def _size(match: LayerMatch) -> int:
    return torch.Size(hint(size) or 0 for size in value_of(match.nodes[-1]).shape).numel()


def _race(chain: LayerMatch, kernel: Kernel, parts: Sequence[Part]) -> list[float]:
    def contenders(random: Random) -> list[Call]:
        ours, products = our_call(kernel, random), [each.call(random) for each in parts]
        if isinstance(chain, AttentionMatch):
            return [_with_copies(chain, ours, random), *_attention_rivals(chain, products, random)]
        return [ours, partial(_gate, products, _size(chain))]

    return times_us(contenders, kernel, value_of(chain.operands[0]).device)


def _gate(products: Sequence[Call], size: int) -> None:
    """Inductor needs one pass after the two products, or after the one that they were merged into."""
    results = [call().view(-1) for call in products]
    results[0][:size].mul_(results[-1][-size:])


def _with_copies(chain: AttentionMatch, ours: Call, random: Random) -> Call:
    """Our kernel is charged a copy of each tensor that lies otherwise than it takes or gives them."""
    heads = zip(chain.heads, head_axes(chain), strict=True) if chain.layout != "packed" else ()
    views = [like(node, chain, random).permute(axes) for node, axes in heads]
    mask, form = (like(chain.mask, chain, random), mask_form(chain)) if chain.mask else (None, ())
    copies_result = is_reordered(chain)

    def call() -> None:
        for each in views if mask is None else [*views, additive_mask(mask, *form)]:
            each.contiguous()
        result = ours()
        if copies_result:
            result.clone()

    return call


def _attention_rivals(chain: AttentionMatch, products: Sequence[Call], random: Random) -> list[Call]:
    """Inductor may turn attention that is written out into one of PyTorch's fused kernels."""
    if not chain.is_written_out:
        node = chain.nodes[0]
        arguments, options = map_arg((node.args, node.kwargs), lambda each: like(each, chain, random))
        return [partial(node.target, *arguments, **options)]
    q, k, v = (like(node, chain, random) for node in chain.heads)
    k, mask = k.mT if chain.has_turned_keys else k, None
    if chain.mask:
        shape, is_kept, *_ = mask_form(chain)
        mask = random([size if kept else 1 for size, kept in zip(shape, is_kept, strict=True)], q.dtype)
    # PyTorch's fused kernels take only features that are neighbours.
    heads = [each if each.stride(-1) == 1 else each.contiguous() for each in (q, k, v)]
    fused = partial(torch.nn.functional.scaled_dot_product_attention, *heads, mask, scale=chain.scale)
    return [fused, lambda: (products[0]().softmax(-1), products[1]())] if len(products) == 2 else [fused]
