"""The flags that commands share."""

from typing import Annotated

from typer import Argument, Option

from ..core import InputError
from ..tasks import DEFAULT_TRIALS


def _option(name: str, value: str | None, text: str) -> object:
    return Option(f"--{name}", metavar=value, help=text)


def _load_each(files: list[str] | None) -> None:
    """The flag does its work as it is parsed, so a command has only to declare it."""
    for file in files or ():
        from ..core import load_file  # Its imports would slow every command's start.

        load_file(file)


Workload = Annotated[str, Argument(metavar="WORKLOAD", help="Such as dense:m=32,n=1000,k=2048.")]
WorkloadOrFile = Annotated[
    str,
    Argument(
        metavar="WORKLOAD_OR_FILE", help="Such as dense:m=32,n=1000,k=2048, a table, a model or a network."
    ),
]
Suite = Annotated[str, Argument(metavar="FILE", help="A table, a model or a built-in network.")]

Dtype = Annotated[
    str | None,
    _option(
        "dtype",
        "TYPE",
        "fp16 (default), bf16, tf32, fp64, fp8, int8, int4 or bin1; on the CPU fp32, bf16, u8s8 or int8.",
    ),
]
Accumulate = Annotated[str | None, _option("accumulate", "TYPE", "The type of the sum; fp32 for fp16.")]
OutDtype = Annotated[str | None, _option("out-dtype", "TYPE", "The type of the output.")]
Device = Annotated[
    str,
    _option(
        "device", "DEVICE", "auto, cuda:N, cpu, a model such as model:h100, replay:SPACE or surrogate:SPACE."
    ),
]
Devices = Annotated[
    str,
    _option(
        "device",
        "DEVICE",
        "auto, cuda:N, several as in cuda:0,1, cpu, a model such as model:h100, replay:SPACE or surrogate:SPACE.",
    ),
]
Threads = Annotated[
    int | None, _option("threads", "N", "Of a kernel for the CPU; by default one for each core.")
]
Frozen = Annotated[bool, _option("frozen", None, "The second operand is constant, and laid out once.")]
Ray = Annotated[
    str | None,
    _option("ray", "ADDRESS", "Build and measure on a Ray cluster: HOST:PORT, auto, or local to start one."),
]

Intrinsic = Annotated[str | None, _option("intrinsic", "NAME", "Only this family (wmma), DAG, or DAG:shape.")]
Rule = Annotated[str, _option("rule", "all|amos", "Which mappings count; amos leaves out the gathers.")]
Strict = Annotated[bool, _option("strict", None, "Drop mappings that do not fill one tile.")]
Fix = Annotated[
    list[str] | None,
    _option("fix", "KNOB=VALUE[,VALUE]", "Narrow a knob; may be repeated. A mapping goes by its index."),
]

Trials = Annotated[int, _option("trials", "N", "For each workload. With 0, the analytic model picks.")]
Time = Annotated[float | None, _option("time", "SECONDS", "Stop sooner, after this long on a workload.")]
TuneTrials = Annotated[
    int | None,
    _option(
        "trials",
        "N",
        f"For each workload; {DEFAULT_TRIALS} by default. With 0, the analytic model picks. See also --scheduler.",
    ),
]
Scheduler = Annotated[
    str | None,
    _option(
        "scheduler",
        "NAME",
        "round-robin, gradient, gta, familyseer or FILE.py:CLASS. --trials and --time are then for all the "
        f"workloads together, and --trials is by default {DEFAULT_TRIALS} times their number.",
    ),
]
Strategy = Annotated[
    str,
    _option(
        "strategy",
        "NAME",
        "auto, amos, heron, bayesian, pomo, pomo-heron, gta, genetic, random, prior-only, prior-heron "
        "or FILE.py:CLASS.",
    ),
]
Set = Annotated[list[str] | None, _option("set", "KEY=VALUE", "An option of the strategy; may be repeated.")]
Prior = Annotated[str, _option("prior", "analytic|none", "Whether the strategy gets the analytic model.")]
Features = Annotated[
    str | None,
    _option("features", "NAME", "analytic, knobs, primitives, loop-tree, per-store or FILE.py:CLASS."),
]
CostModel = Annotated[str | None, _option("cost-model", "NAME", "xgboost, lstm, gp or FILE.py:CLASS.")]
Profile = Annotated[bool, _option("profile", None, "Time each stage of the run; --csv and --trace imply it.")]
Seed = Annotated[int, _option("seed", "N", "Of every random choice.")]
Jobs = Annotated[int | None, _option("jobs", "N", "Worker processes; by default as the cores allow.")]
Fresh = Annotated[bool, _option("fresh", None, "Start a new run. The old one stays in the records.")]
Db = Annotated[str | None, _option("db", "FILE", "The records; by default in the cache folder.")]
Load = Annotated[
    list[str] | None,
    Option(
        "--load",
        metavar="FILE.py",
        help="Run this first, for its operators and instructions; may be repeated.",
        callback=_load_each,
    ),
]
Json = Annotated[bool, _option("json", None, "Print one JSON object.")]

Samples = Annotated[int, _option("samples", "N", "Random schedules for each workload.")]
Emulate = Annotated[
    int, _option("emulate", "N", "Also compare N programs between the device and the emulator.")
]
Stage = Annotated[str, _option("stage", "STAGE", "mapping, plan, tir, cuda or resources; for the CPU, llvm.")]
Only = Annotated[list[str] | None, _option("only", "GROUP[,GROUP]", "Only these groups; may be repeated.")]
Untuned = Annotated[bool, _option("untuned", None, "Also time the analytic model's pick.")]
Triton = Annotated[bool, _option("triton", None, "Also time Triton, on dense and batch_matmul.")]
Out = Annotated[str | None, _option("out", "FILE", "Write the JSON here after every case.")]


def parse_fixes(texts: list[str] | None) -> dict[str, list[str]]:
    fixes: dict[str, list[str]] = {}
    for text in texts or ():
        knob, values = _split_pair("--fix", text)
        # A mapping's name has commas of its own, and is told from a list by its equals signs.
        fixes.setdefault(knob, []).extend([values] if "=" in values else split_list([values]))
    return fixes


def parse_settings(texts: list[str] | None) -> dict[str, str]:
    return dict(_split_pair("--set", text) for text in texts or ())


def split_list(texts: list[str] | None) -> list[str]:
    return [part.strip() for text in texts or () for part in text.split(",")]


def _split_pair(flag: str, text: str) -> tuple[str, str]:
    name, _, value = (part.strip() for part in text.partition("="))
    if not name or not value:
        raise InputError(f"{flag} {text!r} lacks a name or a value; write {flag} name=value")
    return name, value
