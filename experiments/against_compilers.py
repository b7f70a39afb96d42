"""Variants of attention beside FlexAttention, and gated layers beside Inductor."""

import argparse
import json
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from _model_timing import capture, time_in_turn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from tvm import te

import amos_py as amos
from amos_py.core._files import write_whole

Peer = Callable[..., torch.Tensor]
_MOST_RELATIVE_ERROR = 5e-3
_MOST_SETS = 256
_CAP = 50


class Sizes(NamedTuple):
    heads: int = 32
    key_heads: int = 8
    length: int = 2048
    depth: int = 128
    window: int = 512
    columns: int = 8192
    width: int = 2048


TINY = Sizes(2, 1, 32, 16, 8, 32, 32)


class Case(NamedTuple):
    workload: Any  # its text, or the output of an expression
    peer_name: str
    make_peer: Callable[[str], Peer]  # It takes the device of the tensors.
    inputs: list[Any] | None = None


def alibi(sizes: Sizes) -> tuple[Any, list[Any]]:
    """Causal attention whose scores fall with the distance, at a slope for each head. The library has no such key."""
    heads, key_heads, length, depth = sizes[:4]
    q = te.placeholder((1, heads, length, depth), "float16", "q")
    k, v = (te.placeholder((1, key_heads, length, depth), "float16", name) for name in "kv")
    rows, c = (1, heads, length), te.reduce_axis((0, depth), "c")

    def shared(tensor: Any, b: Any, h: Any, *rest: Any) -> Any:
        return tensor(b, h // (heads // key_heads), *rest).astype("float32")

    products = te.compute(
        (*rows, length),
        lambda b, h, i, j: te.sum(q[b, h, i, c].astype("float32") * shared(k, b, h, j, c), axis=c),
    )

    def score(b: Any, h: Any, i: Any, j: Any) -> Any:
        slope = te.exp((h + 1).astype("float32") * (-8 * math.log(2) / heads))
        biased = products[b, h, i, j] / math.sqrt(depth) + slope * (j - i).astype("float32")
        return te.if_then_else(j <= i, biased, -math.inf)

    j1, j2, j3 = (te.reduce_axis((0, length), "j") for _ in range(3))
    top = te.compute(rows, lambda b, h, i: te.max(score(b, h, i, j1), axis=j1))
    terms = te.compute(products.shape, lambda b, h, i, j: te.exp(score(b, h, i, j) - top[b, h, i]))
    total = te.compute(rows, lambda b, h, i: te.sum(terms[b, h, i, j2], axis=j2))
    sums = te.compute(
        q.shape, lambda b, h, i, d: te.sum(terms[b, h, i, j3] * shared(v, b, h, j3, d), axis=j3)
    )
    return te.compute(q.shape, lambda b, h, i, d: (sums[b, h, i, d] / total[b, h, i]).astype("float16")), [
        q,
        k,
        v,
    ]


def cases(sizes: Sizes) -> dict[str, Case]:
    def flex(score_mod: Any = None, window: int = 0) -> Callable[[str], Peer]:
        def is_seen(b: Any, h: Any, i: Any, j: Any) -> Any:
            return (j <= i) & (i - j < window) if window else j <= i

        def make(device: str) -> Peer:
            blocks = create_block_mask(is_seen, None, None, sizes.length, sizes.length, device=device)
            return lambda q, k, v: flex_attention(q, k, v, score_mod, blocks, enable_gqa=True)

        return make

    def capped(score: Any, b: Any, h: Any, i: Any, j: Any) -> Any:
        return _CAP * torch.tanh(score / _CAP)

    def sloped(score: Any, b: Any, h: Any, i: Any, j: Any) -> Any:
        return score + torch.exp2((h + 1) * (-8 / sizes.heads)) * (j - i)

    def gated(a: torch.Tensor, gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.silu(a @ gate.mT) * (a @ up.mT)

    causal = "attention:b=1,h={0},kv_h={1},q={2},kv={2},d={3},causal=1".format(*sizes)
    output, inputs = alibi(sizes)
    return {
        "window": Case(f"{causal},window={sizes.window}", "FlexAttention", flex(window=sizes.window)),
        "softcap": Case(f"{causal},softcap={_CAP}", "FlexAttention", flex(capped)),
        "alibi": Case(output, "FlexAttention", flex(sloped), inputs),
        **{
            f"gated-{m}": Case(
                f"gated_dense:m={m},n={sizes.columns},k={sizes.width}", "Inductor", lambda device: gated
            )
            for m in (16, 512)
        },
    }


def measure(case: Case, flags: argparse.Namespace) -> dict[str, Any]:
    """Each side runs in a CUDA graph over more inputs than L2 holds. On a model device nothing is timed."""
    options = {"inputs": case.inputs, "trials": flags.trials, "device": flags.device, "db": flags.db}
    result = amos.tune(case.workload, **options, progress=False)
    kernel, is_measured = result.kernel, result.latency_source == "measured"
    device = (flags.device if flags.device.startswith("cuda:") else "cuda") if is_measured else "cpu"
    shapes, peer = [each.shape for each in kernel.program.inputs], case.make_peer(device)
    draw = partial(torch.randn, dtype=torch.half, device=device)
    # The factor keeps a gated layer's results within fp16.
    factor = 1 if case.peer_name == "FlexAttention" else shapes[0][-1] ** -0.25
    first = [draw(shape) * factor for shape in shapes]
    row: dict[str, Any] = {
        "workload": result.workload,
        "peer": case.peer_name,
        "device": result.device,
        "schedule": result.schedule,
    }
    if is_measured:
        torch._dynamo.reset()
        peer = torch.compile(peer, mode=flags.peer_mode, dynamic=False)
    ours = (
        kernel(*first) if is_measured else torch.from_numpy(kernel.emulate(*(each.numpy() for each in first)))
    )
    theirs = peer(*first).float()
    row["relative_error"] = float((ours - theirs).norm() / theirs.norm())
    if not row["relative_error"] <= _MOST_RELATIVE_ERROR:
        raise amos.AmosError(
            f"{result.workload} differs from {case.peer_name} by {row['relative_error']:.2g}"
        )
    if not is_measured:
        return row | {"predicted_us": result.latency_us}

    cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size
    count = min(2 * cache_bytes // sum(each.nbytes for each in first) + 1, _MOST_SETS)
    sets = [first, *([draw(shape) * factor for shape in shapes] for _ in range(count - 1))]

    def on_every_set(call: Peer, _: object) -> list[torch.Tensor]:
        return [call(*each) for each in sets]

    with torch.cuda.device(device):
        graphs = {
            name: capture(partial(on_every_set, call), ours)
            for name, call in (("ours", kernel), ("peer", peer))
        }
        times_us = time_in_turn({name: graph for name, (graph, _) in graphs.items()})
    row |= {name: time_us / count for name, time_us in times_us.items()}
    return row | {"speedup": row["peer_us"] / row["ours_us"]}


def describe(name: str, row: dict[str, Any]) -> str:
    if "speedup" not in row:
        return f"{name}: agrees with {row['peer']}; predicted {row['predicted_us']:.1f} us on {row['device']}"
    times = f"{row['ours_us']:.1f} us, {row['peer']} {row['peer_us']:.1f} us"
    return f"{name}: {times}, {row['speedup']:.2f}x, measured on {row['device']}"


def main() -> None:
    names = list(cases(TINY))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=names, default=names, metavar="CASE", help=f"some of {', '.join(names)}")
    add("--trials", type=int, default=256, help="for each case (default %(default)s)")
    add("--peer-mode", default="max-autotune-no-cudagraphs", help="of torch.compile (default %(default)s)")
    add("--tiny", action="store_true", help="sizes that the emulator runs whole")
    add("--device", default="auto", help="auto, cuda:N, or with --tiny a model such as model:h100")
    add("--db", help="the records, from which tuning resumes")
    add("--out", type=Path, default=Path(__file__).parent / "results", help="the folder for the JSON")
    flags = parser.parse_args()
    if not flags.tiny and (flags.device.startswith("model:") or not torch.cuda.is_available()):
        sys.exit(
            "against_compilers: these sizes need a GPU and a CUDA build of PyTorch; add --tiny to do without"
        )
    chosen, rows = cases(TINY if flags.tiny else Sizes()), {}
    try:
        flags.out.mkdir(parents=True, exist_ok=True)
        for name in flags.only:
            with torch.no_grad():
                rows[name] = measure(chosen[name], flags)
            print(describe(name, rows[name]), flush=True)
            results = {
                "torch": torch.__version__,
                "peer_mode": flags.peer_mode,
                "trials": flags.trials,
                "cases": rows,
            }
            write_whole(flags.out / "against_compilers.json", json.dumps(results, indent=1).encode() + b"\n")
    except (amos.AmosError, OSError) as error:
        sys.exit(f"against_compilers: {error}")


if __name__ == "__main__":
    main()
