"""Eight public models in fp16 under CUDA graphs: our back end, eager PyTorch, and Inductor with freezing.

It needs `pip install timm transformers`. With no GPU it runs small forms of them in the emulator, and
compares only the outputs.
"""

import argparse
import copy
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

try:
    import torch
except ImportError:
    from amos_py.core._extras import install_hint

    raise SystemExit(f"run_networks: it needs PyTorch; {install_hint('torch')}") from None
from _common import ACCENT, FAINT, OURS, VENDOR, Study, make_parser, markdown_table, plain, run_experiment
from _model_timing import capture, time_calls, time_in_turn, with_inductor
from _public_models import MODELS, Built, build
from _turns import Turns
from matplotlib.figure import Figure
from torch.utils._pytree import tree_leaves

import amos_py as amos
from amos_py.pytorch import _backend

# Two fp16 runs differ by their roundings. Ours matches if it is no further than this, in eager's own errors,
# from the same network in fp32.
MOST_ERROR_RATIO = 2.0
TUNED_AFTER = {"llama-512": "llama-8"}  # It then meets records that are far from its own sizes.
Contender = Callable[[torch.Tensor], Any]
STARTED_AGAIN = ("resnet50", "bert-base")  # A second process times their start, with all caches full.
STARTERS = ("frozen", "inductor", "default", "plain")  # Each of ours stands before its peer.
OUR_CONTENDERS = ("frozen", "default")
CHAINS = {"none": False, "exact": True, "all": "all"}
COLOURS = {"frozen": OURS, "default": "#8fb8dc", "eager": FAINT, "inductor": VENDOR, "max-autotune": ACCENT}


def flat(outputs: Any) -> torch.Tensor:
    return torch.cat([each.flatten().float() for each in tree_leaves(outputs) if each is not None])


def warmed_up(name: str, device: str, turns: Turns) -> Built:
    """cuDNN times its algorithms in the first call, so that call has the card to itself."""
    if not device.startswith("cuda"):
        return build(name, "cpu", is_tiny=True)
    torch.cuda.set_device(torch.device(device).index or 0)
    model, x = build(name, device, is_tiny=False)
    model(x)  # This loads the libraries.
    torch.backends.cudnn.benchmark = True
    with turns.alone():
        model(x)
        torch.cuda.synchronize()
    return model, x


@torch.no_grad()
def run_in_turns(name: str, device: str, folder: Path, flags: argparse.Namespace) -> dict[str, Any]:
    """Our back end has the machine to itself while it searches. All other compiling goes on beside other models."""
    forward = _backend._put_in_our_layers
    with Turns(folder, name, TUNED_AFTER.get(name)) as turns:
        tuning_seconds: list[float] = []

        def tune_alone(module: Any, network: Any, options: Any) -> Any:
            with turns.alone(to_tune=True) if options.time else nullcontext():
                started = time.perf_counter()
                layers = forward(module, network, options)
                tuning_seconds.append(time.perf_counter() - started)
            return layers

        with mock.patch.object(_backend, "_put_in_our_layers", tune_alone):
            return run_network(name, device, folder, flags, turns, tuning_seconds)


def run_network(
    name: str, device: str, folder: Path, flags: argparse.Namespace, turns: Turns, tuning_seconds: list[float]
) -> dict[str, Any]:
    on_gpu = device.startswith("cuda")
    model, x = warmed_up(name, device, turns)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        exact = flat(copy.deepcopy(model).float()(x.float() if x.is_floating_point() else x))
    summaries: dict[str, list[dict[str, Any]]] = {key: [] for key in OUR_CONTENDERS}
    contenders: dict[str, Contender] = {"eager": model}
    if on_gpu and flags.inductor:
        peers = ["inductor", *["max-autotune"] * (name in flags.max_autotune)]
        contenders |= {key: compiled(model, key) for key in peers}
    for key, options in our_options(name, folder, flags).items():
        options |= {"summary": summaries[key].append} | ({} if on_gpu else {"emulate": device})
        contenders[key] = compiled(model, key, options)

    case: dict[str, Any] = {"name": name}
    graphs = {}
    torch._dynamo.reset()
    for key, contender in contenders.items():
        print(f"{name}: compiling {key}", file=sys.stderr)
        tuning_seconds.clear()
        outputs = contender(x)
        if key in OUR_CONTENDERS:
            case[key] = describe(summaries[key]) | {"seconds": sum(tuning_seconds)}
        if on_gpu:
            graphs[key], outputs = capture(contender, x)
        case[f"{key}_error"] = ((flat(outputs) - exact).norm() / exact.norm()).item()
    case["matches_eager"] = bool(case["frozen"]["workloads"]) and all(
        case[f"{key}_error"] <= MOST_ERROR_RATIO * case["eager_error"] for key in OUR_CONTENDERS
    )
    with turns.alone():
        return case | (time_in_turn(graphs) if on_gpu else {})


@torch.no_grad()
def seconds_to_start(name: str, key: str, device: str, folder: Path, flags: argparse.Namespace) -> float:
    """How long the first call takes in a new process, which searches no more."""
    with Turns(folder, f"{name} {key}") as turns:
        model, x = warmed_up(name, device, turns)
        options = our_options(name, folder, flags).get(key)
        contender = compiled(model, key, options and options | {"trials": 0, "time": None})
        started = time.perf_counter()
        contender(x)
        torch.cuda.synchronize()
        return time.perf_counter() - started


def compiled(model: torch.nn.Module, key: str, options: dict[str, Any] | None = None) -> Contender:
    if options:
        return torch.compile(model, backend=amos.torch_backend, options=options)
    if key == "plain":
        return torch.compile(model)
    return with_inductor(model, "max-autotune-no-cudagraphs" if key == "max-autotune" else None)


def our_options(name: str, folder: Path, flags: argparse.Namespace) -> dict[str, dict[str, Any]]:
    quiet = {"progress": False, "summary": None}
    tuned = {"trials": flags.trials, "time": flags.seconds, "db": flags.db or folder / "tuned.db"}
    tuned |= {"frozen": True, "inductor": flags.inductor, "chains": CHAINS[flags.chains]}
    return {
        "frozen": quiet | tuned,
        "default": quiet | {"db": folder / f"{name}.db"},  # It must find no record.
    }


def describe(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """What the back end says of a model's graphs. Its latencies go, since other models may have shared the card."""
    return {
        "rest": sorted({each["rest"] for each in summaries}),
        "notes": [note for each in summaries for note in each["notes"]],
        **{
            kind: [
                {
                    key: value
                    for key, value in row.items()
                    if key not in ("layers", "latency_us", "latency_source")
                }
                for each in summaries
                for row in each[kind]
            ]
            for kind in ("workloads", "skipped")
        },
    }


def study(flags: argparse.Namespace) -> Iterable[Study]:
    device = flags.device
    if device == "auto":
        device = "cuda:0" if torch.cuda.is_available() else "model:h100"
    on_gpu = device.startswith("cuda")
    results: Study = {"device": torch.cuda.get_device_name(device) if on_gpu else device, "on_gpu": on_gpu}
    results |= {"torch": torch.__version__, "seconds": flags.seconds, "chains": flags.chains}
    results |= {"cases": [], "failed": []}
    restarted = [name for name in flags.only if name in STARTED_AGAIN and on_gpu and flags.inductor]
    process_count = max(len(flags.only) + len(restarted), len(restarted) * len(STARTERS))
    pool = ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool, torch.no_grad():
        run = partial(run_in_turns, device=device, folder=Path(folder), flags=flags)
        start = partial(seconds_to_start, device=device, folder=Path(folder), flags=flags)
        for name in restarted:
            pool.submit(start, name, "plain")  # This fills its cache.
        outcomes = [pool.submit(run, name).result if on_gpu else partial(run, name) for name in flags.only]
        for name, outcome in zip(flags.only, outcomes, strict=True):
            try:
                results["cases"].append(outcome())
            except RuntimeError as error:  # The other models' minutes must not be lost.
                print(f"{name} failed: {error}", file=sys.stderr)
                results["failed"].append(name)
            yield results
        starts = {name: {key: pool.submit(start, name, key) for key in STARTERS} for name in restarted}
        results["start_seconds"] = {
            name: {key: future.result() for key, future in futures.items()}
            for name, futures in starts.items()
        }
        yield results
        if on_gpu:
            yield results | {"call_us": time_calls(device, Path(folder, "calls.db"))}


def present(results: Study) -> Figure:
    cases, on_gpu = results["cases"], results["on_gpu"]
    title = (
        f"measured on {results['device']}, under CUDA graphs" if on_gpu else "small models in the emulator"
    )
    figure_key, unit = ("us", "us") if on_gpu else ("error", "error against fp32")
    names = [name for name in COLOURS if any(f"{name}_{figure_key}" in case for case in cases)]
    spell = "{:.0f}" if on_gpu else "{:.1e}"
    rows = [
        [
            case["name"],
            case["frozen"]["seconds"],
            case["matches_eager"],
            *(spell.format(case[key]) if (key := f"{name}_{figure_key}") in case else None for name in names),
        ]
        for case in cases
    ]
    print(f"fp16, {title}: {unit}\n")
    print(markdown_table(["model", "tuning s", "matches eager", *names], rows), end="\n\n")
    for name in OUR_CONTENDERS if "inductor" in names else ():
        ratios = [case["inductor_us"] / case[f"{name}_us"] for case in cases]
        print(
            f"Inductor / {name}: {statistics.geometric_mean(ratios):.2f} over all, {min(ratios):.2f} at least"
        )
    if results["failed"]:
        print(f"These failed, and do not count: {', '.join(results['failed'])}")
    for name, seconds in results.get("start_seconds", {}).items():
        print(
            f"{name} starts in a second process: {', '.join(f'{key} {each:.1f} s' for key, each in seconds.items())}"
        )
    if "call_us" in results:
        line = "a call outside a graph: {ours:.1f} us a layer, of which the launch {launch:.1f}; eager {eager:.1f}"
        print(line.format(**results["call_us"]))

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    axes, width = plain(figure.add_subplot(title=title, ylabel=unit)), 0.8 / len(names)
    for offset, name in enumerate(names):
        places = [at + offset * width for at in range(len(cases))]
        heights = [case.get(f"{name}_{figure_key}", 0) for case in cases]
        axes.bar(places, heights, width, align="edge", color=COLOURS[name], label=name)
    axes.set_xticks([at + 0.4 for at in range(len(cases))], [case["name"] for case in cases], rotation=15)
    axes.legend(frameon=False, fontsize=8)
    return figure


if __name__ == "__main__":
    parser = make_parser(__doc__, MODELS, trials=256)
    parser.add_argument("--seconds", type=float, default=25, help="to tune each model (default %(default)s)")
    parser.add_argument(
        "--inductor",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="as a peer, and between our layers",
    )
    parser.add_argument(
        "--max-autotune",
        nargs="*",
        choices=MODELS,
        default=["bert-base", "llama-8"],
        metavar="CASE",
        help="the models that Inductor also tunes (default %(default)s)",
    )
    parser.add_argument(
        "--chains",
        choices=CHAINS,
        default="all",
        help="those that the tuned contender may fuse (default %(default)s)",
    )
    try:
        run_experiment("run_networks", parser.parse_args(), study, present)
    except ModuleNotFoundError as error:
        raise SystemExit(f"run_networks: {error}; run pip install timm transformers") from None
