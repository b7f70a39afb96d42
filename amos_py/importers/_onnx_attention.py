"""The workload of ONNX's operator Attention, and of any attention whose heads have been found."""

from typing import Any

from ._network import Unsupported
from ._onnx_graph import Chain, Graph
from ._onnx_shapes import attributes
from ._onnx_views import View, Views, dense_view
from ._spelling import MOST_HEAD_SIZE, attention


def spell_attention(q: View, k: View, v: View, mask: View | None, scale: float | None, **keys: int) -> str:
    """The heads are [b, h, length, d]. As for a PyTorch model, the layout follows the keys."""
    (b, _, _, d), (*shared, dv) = q.shape, v.shape
    if [b, *shared[1:], d] != list(k.shape) or shared[0] != b:
        raise Unsupported("the shapes of its queries, keys and values do not fit each other")
    if max(d, dv) > MOST_HEAD_SIZE:
        raise Unsupported(f"its heads have more than {MOST_HEAD_SIZE} features")
    has_heads_inside = k.strides[1] < k.strides[2]
    layout = "packed" if _are_packed(q, k, v) else "bshd" if has_heads_inside else "bhsd"
    return attention(q.shape, v.shape, scale, layout=layout, mask=_mask_axes(mask), **keys)


def _are_packed(q: View, k: View, v: View) -> bool:
    """Whether one tensor has each token's queries, keys and values side by side."""
    (_, h, length, d), kv_h = q.shape, k.shape[1]
    pitch = (h + 2 * kv_h) * d
    wanted = (length * pitch, d, pitch, 1)
    return all(
        (each.base, each.offset, *each.shape[2:]) == (q.base, first_head * d, length, d)
        and all(size == 1 or a == b for size, a, b in zip(each.shape, each.strides, wanted, strict=True))
        for each, first_head in ((q, 0), (k, h), (v, h + kv_h))
    )


def _mask_axes(mask: View | None) -> str:
    if mask is None:
        return "none"
    changes = [size > 1 and stride > 0 for size, stride in zip(mask.shape, mask.strides, strict=True)]
    changes = [False] * (4 - len(changes)) + changes
    return "".join(name for name, does in zip("bhq", changes, strict=False) if does) + "k"


def read_attention(graph: Graph, views: Views, node: Any) -> Chain:
    tensors, settings = graph.tensors, attributes(node)
    inputs: list[str] = [*node.input, "", "", "", ""]  # The last four may be left out.
    heads, (mask, past_keys, _, lengths) = inputs[:3], inputs[3:7]
    for name in filter(None, node.input):
        if tensors.shape(name) is None:
            raise Unsupported(f"the shape of an operand could not be inferred: {tensors.loss(name)}")
    if any(name and (graph.readers[name] or name in graph.outputs) for name in node.output[3:]):
        raise Unsupported("its scores are an output too")
    if len({tensors.type_name(name) for name in heads}) > 1:
        raise Unsupported("its queries, keys and values differ in type")
    if not (softcap := float(settings.get("softcap", 0))).is_integer():
        raise Unsupported("its softcap is no whole number")
    counts = (settings.get(name) for name in ("q_num_heads", "kv_num_heads", "kv_num_heads"))
    q, k, v = (_by_heads(views[name], count) for name, count in zip(heads, counts, strict=True))
    past = views[past_keys].shape[2] if past_keys else 0
    keys = _seen_keys(settings) | {"softcap": int(softcap), "lengths": int(bool(lengths))}
    if past or lengths:
        # ONNX then lines up the last query with the last key, where our workload lines up the first ones.
        is_one_step = q.shape[2] == 1 and (lengths or k.shape[2] == 1)
        if keys["window"] or (keys["causal"] and not is_one_step):
            raise Unsupported("its causal mask or its window is shifted by a cache")
        keys["causal"] = 0
    if past_keys:
        k, v = (dense_view("", [*each.shape[:2], past + each.shape[2], each.shape[3]]) for each in (k, v))
    workload = spell_attention(q, k, v, views[mask] if mask else None, settings.get("scale"), **keys)
    return Chain(workload, [node], heads[0])


def _by_heads(view: View, count: int | None) -> View:
    if len(view.shape) == 4:
        return view
    if len(view.shape) != 3 or not all(view.shape) or not count or count < 0 or view.shape[2] % count:
        raise Unsupported(f"an operand of the shape {tuple(view.shape)} does not divide into its heads")
    d, step = view.shape[2] // count, view.strides[2]
    shape, strides = (*view.shape[:2], count, d), (*view.strides[:2], d * step, step)
    return view._replace(shape=shape, strides=strides).permuted((0, 2, 1, 3))


def _seen_keys(settings: dict[str, Any]) -> dict[str, int]:
    left, right = (settings.get(f"{side}_window_size", -1) for side in ("left", "right"))
    is_causal = bool(settings.get("is_causal")) or right == 0
    if not is_causal and left != right:
        raise Unsupported("its window reaches further to one side")
    return {"causal": int(is_causal), "window": left + 1}
