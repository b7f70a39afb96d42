"""Attention in a functional ATen graph: one of PyTorch's fused operators, or two products around a softmax."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._matches import RESHAPES, LayerMatch, Recipe, known_sizes, operator_name, value_of
from ._spelling import MOST_HEAD_SIZE, attention

aten = torch.ops.aten
SAME_AXES, HEADS_INSIDE = (0, 1, 2, 3), (0, 2, 1, 3)
_SCALINGS = (aten.mul.Tensor, aten.mul.Scalar, aten.div.Tensor, aten.div.Scalar)


@dataclass(kw_only=True)
class AttentionMatch(LayerMatch):
    """The operands are the three `heads`, or the one tensor that holds them all, and then any mask."""

    heads: Sequence[Node]  # the queries, the keys and the values, each [b, h, length, d]
    has_turned_keys: bool = False  # they are [b, h, d, length]
    scale: float | None = None  # None stands for the usual one.
    is_causal: bool = False
    mask: Node | None = None
    true_hides: bool = False  # This is about a mask of truth values.
    layout: str = "bhsd"
    result_axes: tuple[int, ...] = SAME_AXES  # They put the kernel's output in the order of the last node's.
    is_chain: bool = True
    recipe: Recipe = field(default_factory=Recipe)
    operands: list[Node] = field(default_factory=list)

    @property
    def values(self) -> list[Any]:
        q, k, v = map(value_of, self.heads)
        return [q, k.mT if self.has_turned_keys else k, v]

    @property
    def axis_order(self) -> list[int]:
        return list(self.result_axes)

    @property
    def type_name(self) -> str:
        return str(value_of(self.heads[0]).dtype).removeprefix("torch.")

    @property
    def is_written_out(self) -> bool:
        return self.nodes[0].target is aten.bmm.default

    @property
    def is_widened(self) -> bool:
        """Whether the graph computes a product in a wider type than the heads have."""
        products = (node for node in self.nodes if node.target is aten.bmm.default)
        return any(value_of(node).dtype != value_of(self.heads[0]).dtype for node in products)

    @property
    def mask_axes(self) -> str:
        """Those along which the mask changes. The keys always count."""
        mask = value_of(self.mask)
        sizes, strides = ([0] * (4 - mask.dim()) + list(each) for each in (mask.shape, mask.stride()))
        is_same = [
            any(map(statically_known_true, (size <= 1, step == 0)))
            for size, step in zip(sizes, strides, strict=True)
        ]
        return "".join(name for name, same in zip("bhq", is_same, strict=False) if not same) + "k"

    def workload(self, evaluate: Callable[[Any], int | None]) -> str:
        q, _, v = (known_sizes(each.shape, evaluate) for each in self.values)
        mask = self.mask_axes if self.mask else "none"
        return attention(q, v, self.scale, causal=int(self.is_causal), layout=self.layout, mask=mask)


def find_attention(graph: Any) -> Iterator[AttentionMatch]:
    for node in graph.nodes:
        name = operator_name(node) if getattr(node.target, "namespace", None) == "aten" else ""
        is_fused = "scaled_dot_product" in name and "attention" in name
        found = (
            _fused(node)
            if is_fused
            else _written_out(node)
            if name in ("_softmax", "_safe_softmax")
            else None
        )
        if found and _has_our_form(found):
            yield _laid_out(found)


def _fused(node: Node) -> AttentionMatch | None:
    given = (
        dict(zip((each.name for each in node.target._schema.arguments), node.args, strict=False))
        | node.kwargs
    )
    nodes = [node]
    if not isinstance(value_of(node), torch.Tensor):  # The other results serve the backward pass.
        results = [user for user in node.users if user.users]
        if [(each.target, each.args[1:]) for each in results] != [(operator.getitem, (0,))]:
            return None
        nodes += [*(user for user in node.users if not user.users), *results]
    if given.get("dropout_p") or not {"query", "key", "value"} <= given.keys():
        return None
    heads, mask = (
        [given[name] for name in ("query", "key", "value")],
        given.get("attn_mask") or given.get("attn_bias"),
    )
    return AttentionMatch(
        nodes=nodes, heads=heads, scale=given.get("scale"), is_causal=bool(given.get("is_causal")), mask=mask
    )


def _written_out(softmax: Node) -> AttentionMatch | None:
    if value_of(softmax).dim() != 4 or softmax.args[1] not in (3, -1):
        return None
    after = [softmax]
    while (user := _only_user(after[-1])) and (_keeps_values(user) or user.target in RESHAPES):
        after.append(user)
    if not (user and user.target is aten.bmm.default and user.args[0] is after[-1]):
        return None
    second, result = user, _only_user(user)
    if not (
        result and result.target in RESHAPES and value_of(result).shape[:-1] == value_of(softmax).shape[:-1]
    ):
        return None

    before = _Trail(softmax.args[0])
    match = AttentionMatch(nodes=[], heads=(), has_turned_keys=True)
    before.pass_copies()
    before.pass_mask(match)
    before.pass_copies(and_factors=True)
    if not before.pass_reshape() or before.node.target is not aten.bmm.default:
        return None
    first, passed = before.node, [*before.passed, before.node]
    trails = [_Trail(each) for each in (*first.args, second.args[1])]
    if not all(map(_only_user, passed)) or not all(each.pass_reshape() for each in trails):
        return None
    for trail in trails:
        trail.pass_copies(and_factors=trail is not trails[-1])
    if trails[1].pass_turn():
        match.has_turned_keys = False
        trails[1].pass_copies(and_factors=True)
    match.heads = [each.node for each in trails]
    if any(value_of(each).shape[:2] != value_of(softmax).shape[:2] for each in match.heads):
        return None
    # PyTorch takes attention apart in fp32, and rounds only its result.
    while value_of(result).dtype != value_of(match.heads[0]).dtype:
        after.append(result)
        if not ((result := _only_user(result)) and _keeps_values(result)):
            return None
    inner = {*(node for each in trails for node in each.own), *passed, *after, second}
    inner |= {user for node in inner for user in node.users if _is_assertion(user)}
    match.nodes = [first, *sorted(inner - {first}), result]
    match.scale = math.prod(each.factor for each in (before, *trails))
    return match


class _Trail:
    """The way back from a node to what it was made of."""

    def __init__(self, node: Any) -> None:
        self.node, self.factor = node, 1.0
        self.passed: list[Node] = []

    @property
    def own(self) -> list[Node]:
        """The nodes on the way that nothing else needs."""
        shared = next((at for at, node in enumerate(self.passed) if not _only_user(node)), len(self.passed))
        return self.passed[:shared]

    def pass_reshape(self) -> bool:
        """Pass the view between heads and one flat batch."""
        if self.node.target not in RESHAPES:
            return False
        new, old = value_of(self.node), value_of(self.node.args[0])
        self._go_to(self.node.args[0])
        return {new.dim(), old.dim()} == {3, 4} and new.shape[-2:] == old.shape[-2:]

    def pass_turn(self) -> bool:
        """Pass an exchange of the last two axes."""
        if is_turn := _exchanges(self.node, [2, 3]):
            self._go_to(self.node.args[0])
        return is_turn

    def pass_copies(self, and_factors: bool = False) -> None:
        while True:
            if and_factors and self.node.target in _SCALINGS and isinstance(self.node.args[1], int | float):
                number = self.node.args[1]
                self.factor *= number if operator_name(self.node) == "mul" else 1 / (number or math.nan)
            elif not _keeps_values(self.node) or _narrows(self.node):
                return
            self._go_to(self.node.args[0])

    def pass_mask(self, match: AttentionMatch) -> None:
        node = self.node
        is_added = node.target is aten.add.Tensor and not node.kwargs and isinstance(node.args[1], Node)
        match.true_hides = node.target is aten.masked_fill.Scalar and node.args[2] == -math.inf
        if (is_added or match.true_hides) and value_of(node.args[0]).shape == value_of(node).shape:
            match.mask = node.args[1]
            self._go_to(node.args[0])

    def _go_to(self, node: Any) -> None:
        self.passed.append(self.node)
        self.node = node


def _only_user(node: Node) -> Any:
    readers = [user for user in node.users if not _is_assertion(user)]
    return readers[0] if len(readers) == 1 else None


def _is_assertion(node: Node) -> bool:
    """torch.export puts one before each cast."""
    return operator_name(node) == "_assert_tensor_metadata"


def _exchanges(node: Node, axes: list[int]) -> bool:
    return node.target is aten.transpose.int and sorted(axis % 4 for axis in node.args[1:]) == axes


def _keeps_values(node: Node) -> bool:
    if node.target not in (aten.clone.default, aten._to_copy.default, aten.expand.default):
        return False
    new, old = value_of(node), value_of(node.args[0])
    return (
        new.shape == old.shape
        and new.device == old.device
        and new.is_floating_point()
        and old.is_floating_point()
    )


def _narrows(node: Node) -> bool:
    new, old = value_of(node), value_of(node.args[0])
    return new.dtype != old.dtype and new.itemsize <= old.itemsize


def _has_our_form(match: AttentionMatch) -> bool:
    if any(value_of(each).dim() != 4 for each in match.heads):
        return False
    q, k, v = match.values
    sizes = (q.shape[1], k.shape[1], q.shape[3], v.shape[3])
    if not all(isinstance(size, int) and size > 0 for size in sizes) or max(sizes[2:]) > MOST_HEAD_SIZE:
        return False
    fits = q.shape[0] == k.shape[0] and k.shape[:3] == v.shape[:3] and sizes[0] % sizes[1] == 0
    has_scale = match.scale is None or (isinstance(match.scale, int | float) and 0 < match.scale < math.inf)
    has_mask = not match.mask or value_of(match.mask).dtype in (q.dtype, torch.bool)
    return fits and has_scale and has_mask and q.dtype == k.dtype == v.dtype


def _laid_out(match: AttentionMatch) -> AttentionMatch:
    """The layout follows the keys, which in a cache are too many to copy."""
    keys, holder = match.values[1], _holder(match)
    match.operands = [*([holder] if holder else match.heads), *filter(None, [match.mask])]
    if holder or statically_known_true(keys.stride(1) < keys.stride(2)):
        match.layout, match.result_axes = "packed" if holder else "bshd", HEADS_INSIDE
        turn = _only_user(match.nodes[-1])
        if turn and _exchanges(turn, [1, 2]):
            copy = _only_user(turn)
            match.nodes += [turn, copy] if copy and copy.target is aten.clone.default else [turn]
            match.result_axes = SAME_AXES
    return match


def _holder(match: AttentionMatch) -> Node | None:
    """The contiguous tensor that has each token's queries, keys and values side by side."""
    q, k, v = match.values
    if not all(isinstance(size, int) for size in (*q.shape, *k.shape)) or q.shape[2:] != v.shape[2:]:
        return None
    (b, h, length, d), kv_h = q.shape, k.shape[1]
    pitch = (h + 2 * kv_h) * d
    lineages = [list(_viewed(each)) for each in match.heads]
    for node in lineages[0]:
        whole = value_of(node)
        if (
            all(node in each for each in lineages)
            and isinstance(whole, torch.Tensor)
            and whole.is_contiguous()
        ):
            starts = [each.storage_offset() - whole.storage_offset() for each in (q, k, v)]
            has_strides = all(
                size == 1 or stride == wanted
                for each in (q, k, v)
                for size, stride, wanted in zip(
                    each.shape, each.stride(), (length * pitch, d, pitch, 1), strict=True
                )
            )
            is_packed = (
                has_strides and starts == [0, h * d, (h + kv_h) * d] and whole.numel() == b * length * pitch
            )
            return node if is_packed else None
    return None


def _viewed(node: Any) -> Iterator[Node]:
    """The node, and those of which it is a view."""
    yield node
    is_piece = node.target is operator.getitem and getattr(node.args[0].target, "is_view", False)
    if is_piece or node.target in RESHAPES or getattr(node.target, "is_view", False):
        yield from _viewed(node.args[0])
