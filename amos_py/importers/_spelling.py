"""From the sizes of a model's layer to its workload."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..core import InputError
from ..operators import read_workload
from ._network import Unsupported

Sizes = Sequence[int]
MOST_HEAD_SIZE = 256  # of attention that is one kernel
_BATCH_LETTERS = "abcdefghijlopqrs"


@dataclass(frozen=True)
class FilterWindow:
    """A filter slides over an image by these settings, which have a value for each axis."""

    stride: Sizes
    pad: Sizes
    pad_end: Sizes
    dilation: Sizes
    groups: int = 1
    output_pad: Sizes | None = None  # only a transposed convolution has one


def spell(operator: str, steps: Sequence[str] = (), **keys: int | str | Sizes) -> str:
    pairs = [
        f"{key}={value if isinstance(value, int | str) else 'x'.join(map(str, value))}"
        for key, value in keys.items()
    ]
    try:
        return read_workload(f"{operator}:{','.join(pairs)},epilogue={'+'.join(steps) or 'none'}").name
    except InputError as error:
        raise Unsupported(str(error).partition(";")[0]) from None


def product(a: Sizes, b: Sizes, layout: str, steps: Sequence[str]) -> str:
    """Spell [..., m, k] times [..., k, n], broadcast as in NumPy. `layout` says how they are stored."""
    a, b = [1, *a] if len(a) == 1 else a, [*b, 1] if len(b) == 1 else b
    (*a_batch, m, k), (*b_batch, _, n) = a, b
    # The batch joins the rows only where they follow it in memory.
    if math.prod(b_batch) == 1 and (layout[0] == "n" or math.prod(a_batch) == 1):
        return spell("dense", steps, m=math.prod(a_batch) * m, n=n, k=k, layout=layout)
    rank = max(len(a_batch), len(b_batch))
    a_batch, b_batch = ([1] * (rank - len(batch)) + batch for batch in (a_batch, b_batch))
    if a_batch == b_batch:
        return spell("batch_matmul", steps, b=math.prod(a_batch), m=m, n=n, k=k, layout=layout)
    if rank > len(_BATCH_LETTERS):
        raise Unsupported(f"it broadcasts over more than {len(_BATCH_LETTERS)} axes")
    axes = list(zip(_BATCH_LETTERS, a_batch, b_batch, strict=False))
    batch = {letter: max(sizes) for letter, *sizes in axes if max(sizes) > 1}
    lhs = "".join(letter for letter, size, _ in axes if size > 1) + ("mk" if layout[0] == "n" else "km")
    rhs = "".join(letter for letter, _, size in axes if size > 1) + ("kn" if layout[1] == "n" else "nk")
    return spell("einsum", steps, lhs=lhs, rhs=rhs, out="".join(batch) + "mn", m=m, n=n, k=k, **batch)


def attention(q: Sizes, v: Sizes, scale: float | None, **keys: int | str) -> str:
    """The queries and the values are [b, h, length, d]. No scale stands for the usual one."""
    (b, h, length, d), (_, kv_h, kv, dv) = q, v
    if scale is not None:
        keys["scale"] = f"{scale:.7g}"  # A file may hold it in fp32, as the kernel does.
    return spell("attention", (), b=b, h=h, kv_h=kv_h, q=length, kv=kv, d=d, dv=dv, **keys)


def convolution(x: Sizes, w: Sizes, window: FilterWindow, steps: Sequence[str]) -> str:
    """The shapes have channels first, as ONNX and PyTorch give them. The workload has them last."""
    (n, c, *image), (filters, group_filters, *taps) = x, w
    rank, is_transposed = len(image), window.output_pad is not None
    if rank > 3:
        raise Unsupported(f"the library has no {'transposed ' * is_transposed}convolution over {rank} axes")
    axes = {"stride": window.stride, "pad": window.pad, "dilation": window.dilation}
    axes |= _transposed_ends(window) if is_transposed else {"extra_pad": _extra_pads(image, taps, window)}
    if is_transposed and rank == 1:  # a line is an image of one row
        axes = {key: [int(key in ("stride", "dilation")), *values] for key, values in axes.items()}
        image, taps, rank = [1, *image], [1, *taps], 2
    keys: dict[str, int | Sizes] = {"n": n, "c": c, **axes}
    keys |= dict(zip("dhw"[-rank:] + "trs"[-rank:], image + taps, strict=True))
    if is_transposed:
        k = group_filters * window.groups
        return spell(f"conv{rank}d_transpose", steps, k=k, groups=window.groups, **keys)
    if rank == 2 and window.groups == c > 1 and filters % c == 0:
        return spell("depthwise_conv2d", steps, multiplier=filters // c, **keys)
    return spell(f"conv{rank}d", steps, k=filters, groups=window.groups, **keys)


def _extra_pads(image: Sizes, taps: Sizes, window: FilterWindow) -> list[int]:
    """An extra pad is 0 wherever even padding gives the same outputs, so that equal layers are spelled alike."""
    extras = []
    for size, count, stride, start, end, dilation in zip(
        image, taps, window.stride, window.pad, window.pad_end, window.dilation, strict=True
    ):
        room = size + start - dilation * (count - 1) - 1
        extras.append(0 if stride > 0 and (room + end) // stride == (room + start) // stride else end - start)
    return extras


def _transposed_ends(window: FilterWindow) -> dict[str, Sizes]:
    """Less padding at the end is more `output_pad`, as far as that key goes."""
    ends = []
    for stride, start, end, more in zip(
        window.stride, window.pad, window.pad_end, window.output_pad or (), strict=True
    ):
        ends.append((0, more + start - end) if 0 <= more + start - end < stride else (end - start, more))
    return dict(zip(("extra_pad", "output_pad"), zip(*ends, strict=True), strict=True))
